"""Wald tests written as text."""

import designs
import numpy as np
import pytest
import statsmodels.formula.api as smf

import fwl


@pytest.fixture(scope="module")
def frame():
    return designs.draw(0, missing=False).frame


@pytest.mark.parametrize("text", ["x0 = 0", "x0 = 1, x1 = -2*c0", "x0 + x1/2 = 0.5 - Intercept", "x0 = x1 = c0", "c0"])
@pytest.mark.parametrize("vcov", ["iid", "hc1", "hc3"])
def test_against_statsmodels(frame, text, vcov):
    formula = "y ~ x0 + x1 + c0"
    expected = smf.ols(formula, frame).fit(cov_type="nonrobust" if vcov == "iid" else vcov.upper()).f_test(text)
    test = fwl.regress(formula, frame, vcov=vcov).test(text)
    assert (test.df_num, test.df_den) == (expected.df_num, expected.df_denom)
    assert (test.statistic, test.pvalue) == pytest.approx((expected.fvalue, expected.pvalue), rel=1e-8)
    assert test.rejects(0.05) == (test.statistic > test.critical_value(0.05))


def test_awkward_names_and_whole_terms(frame):
    odd = frame.rename(columns={"x1": "a, b = c"})
    fit = fwl.regress("y ~ x0 + `a, b = c` + np.log(w) + C(d) + x0:c0 + I(x0**2) | a", odd, cluster="cl2")
    for name in ("`a, b = c`", "np.log(w)", "C(d)[T.2]", "x0:c0", "I(x0 ** 2)"):
        assert fit.test(f"{name} = 0").statistic == pytest.approx(fit.tstat()[name.strip("`")] ** 2)
    assert fit.test("I(x0**2) = 0").df_num == 1
    assert fit.test("C(d)").statistic == fit.test([f"C(d)[T.{level}] = 0" for level in (1, 2, 3)]).statistic


def test_implied_restrictions_count_once(frame):
    fit = fwl.regress("y ~ x0 + x1", frame)
    test = fit.test("x0 = 1, x1 = 2, x0 + x1 = 3")
    assert (test.statistic, test.df_num) == (fit.test("x0 = 1, x1 = 2").statistic, 2)


def test_cr2_gives_a_combination_its_own_degrees_of_freedom(frame):
    test = fwl.regress("y ~ x0 + x1 | a", frame, vcov="cr2", cluster="cl").test("x0 + x1 = 0")
    same = fwl.regress("y ~ x0 + I(x1 - x0) | a", frame, vcov="cr2", cluster="cl")
    assert test.pvalue == pytest.approx(same.pvalue()["x0"], rel=1e-8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x00 = 0", "Did you mean 'x0'"),
        ("x0 * x1 = 0", "linear"),
        ("x0 = ", "Cannot read"),
        ("x0 > 0", "Cannot read"),
        ("", "Cannot read"),
        ("x0 / 0 = 1", "Cannot read"),
        ("x0 = x0", "says nothing"),
        ("x0 = 1, 2*x0 = 1", "contradict"),
    ],
)
def test_refusals(frame, text, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.regress("y ~ x0 + x1", frame).test(text)


def test_a_term_with_no_standard_error_does_not_spoil_the_others(frame):
    with pytest.warns(fwl.FwlWarning):
        fit = fwl.regress("y ~ x0 + one", frame.assign(one=np.arange(len(frame)) == 0), vcov="hc3")
    assert fit.test("x0").statistic == pytest.approx(fit.tstat()["x0"] ** 2)
    with pytest.raises(fwl.FwlError, match="leverage one"):
        fit.test("one = 0")
