"""F tests of nested models."""

import designs
import numpy as np
import pytest
import statsmodels.formula.api as smf
from checks import assert_close

import fwl


@pytest.fixture
def data():
    return designs.draw(3, shape="nested", weighting="analytic", missing=False).frame.assign(
        g=lambda frame: frame.d.map(dict(enumerate("pqrs")))
    )


@pytest.mark.parametrize("seed", range(20))
def test_any_block_against_the_oracle(seed):
    design = designs.draw(seed).but(controls=("c0", "c1"))
    dropped = design.absorb[: seed % 3]
    big = design.reference()
    rows = design.frame.iloc[np.unique(big.rows)]
    kept = tuple(effect for effect in design.absorb if effect not in dropped)
    small = design.but(frame=rows, terms=("x0",), controls=("c1",), absorb=kept).reference(singletons="keep")
    test = design.fit().f_test(["x1", "c0", *dropped])
    count = big.rank - small.rank
    assert (test.df_num, test.df_den) == (count, big.df_resid)
    assert_close(test.statistic, (small.rss - big.rss) / count / (big.rss / big.df_resid))
    variances = [ref.iid().se[ref.terms.index("x0")] ** 2 * ref.df_resid / ref.rss for ref in (small, big)]
    costs = test.table().loc["x0"]
    assert_close([costs["shift"], costs.variance_inflation], [small.coef.x0 - big.coef.x0, variances[1] / variances[0]])


@pytest.mark.filterwarnings("ignore:covariance of constraints")
@pytest.mark.parametrize(
    ("small", "big", "small_dummies", "big_dummies"),
    [
        ("x0", "x0 + x1 | d", "x0", "x0 + x1 + C(d)"),
        ("x0 | b", "x0 | a", "x0 + C(b)", "x0 + C(a)"),
        ("x0 | g", "x0 + x1 + C(d)", "x0 + C(d)", "x0 + x1 + C(d)"),
        ("x0 + g", "x0 + x1 | d", "x0 + C(d)", "x0 + x1 + C(d)"),
        ("I(x0 + x1)", "x0 + x1", "I(x0 + x1)", "x0 + x1"),
        ("0 + x0", "x0 + x1", "0 + x0", "x0 + x1"),
        ("x0", "0 + x0 + g", "x0", "x0 + g"),
        ("x0 | d", "x0 | d[t]", "x0 + C(d)", "x0 + C(d) * t"),
        ("x0 + t | d", "x0 | d[t]", "x0 + t + C(d)", "x0 + C(d) * t"),
        ("x0", "poly(x0, 3)", "x0", "x0 + I(x0**2) + I(x0**3)"),
        ("x0:g", "x0 * g", "x0:g", "x0 * g"),
    ],
)
def test_nesting_is_about_spans(data, small, big, small_dummies, big_dummies):
    fits = [fwl.regress(f"y ~ {terms}", data, weights="w", singletons="keep") for terms in (small, big)]
    inner, outer = (smf.wls(f"y ~ {terms}", data, weights=data.w).fit() for terms in (small_dummies, big_dummies))
    statistic, pvalue, count = outer.compare_f_test(inner)
    for test in (fwl.compare(*fits), fwl.compare(*fits[::-1])):
        assert (test.df_num, test.df_den) == (count, outer.df_resid)
        np.testing.assert_allclose([test.statistic, test.pvalue], [statistic, pvalue], rtol=1e-7)


def test_a_column_that_only_the_smaller_fit_has(data):
    small = fwl.regress("y ~ total", data.assign(total=data.x0 + data.x1))
    big = fwl.regress("y ~ x0 + x1", data, cluster="cl")
    test = fwl.compare(small, big)
    assert_close(test.robust.statistic, big.test("x0 = x1").statistic)


def test_a_robust_fit_is_decided_by_the_wald_test(data):
    fit = fwl.regress("y ~ x0 + x1 | b", data, controls="c0", cluster="cl")
    test, wald = fit.f_test("x1 + c0"), fwl.regress("y ~ x0 + x1 + c0 | b", data, cluster="cl").test("x1 = 0, c0 = 0")
    assert_close([test.robust.statistic, test.robust.pvalue], [wald.statistic, wald.pvalue])
    assert (test.statistic, test.pvalue, test.rejects()) == (test.robust.statistic, test.robust.pvalue, wald.rejects())
    assert_close(test.classical.statistic, fit.with_vcov("iid").f_test("x1 + c0").statistic)
    assert "assumes iid" in str(test)
    assert fit.with_vcov("iid").f_test("x1").robust is None


def test_a_small_effect_has_the_robust_test_of_its_dummies(data):
    for options in ({"vcov": "hc1"}, {"cluster": "cl2"}):
        test = fwl.regress("y ~ x0 | a + d", data, **options).f_test("d")
        wald = fwl.regress("y ~ x0 + C(d) | a", data, **options).test("C(d)")
        assert_close([test.statistic, test.df_num, test.df_den], [wald.statistic, wald.df_num, wald.df_den])


def test_no_decision_without_a_robust_test(data):
    test = fwl.regress("y ~ x0 + x1 | a", data, cluster="cl").f_test("a")
    assert test.robust is None and test.rejects() is None and np.isnan([test.statistic, test.pvalue]).all()
    assert test.classical.rejects() and "no decision" in str(test) and "absorbed" in test.notes[0]


def test_redundant_columns_are_not_counted(data):
    fit = fwl.regress("y ~ x0 | a + b", data.assign(twice=2 * data.c0), controls="c0 + twice")
    assert fit.f_test("c0 + twice").df_num == 1
    for block in ("c0", "b"):
        with pytest.raises(fwl.FwlError, match="nothing to test"):
            fit.f_test(block)


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("y ~ c0", None, {}, "not nested.*'c0'"),
        ("y ~ x0 | cl2", None, {}, "not nested"),
        ("c1 ~ x0", None, {}, "different outcomes"),
        ("I(y + x0) ~ x0", None, {}, "different outcomes"),
        ("y ~ x0", None, {"weights": "w"}, "different weights"),
        ("y ~ x0", lambda d: d.iloc[1:], {}, "different rows, 239 and 240"),
        ("y ~ x0", lambda d: d.assign(x0=d.c0), {}, "different values"),
        ("y ~ x0", lambda d: d.assign(y=-d.y), {}, "different values"),
    ],
)
def test_refusals_point_to_f_test(data, formula, change, options, message):
    small = fwl.regress(formula, change(data) if change else data, **options)
    with pytest.raises(fwl.FwlError, match=f"{message}.*f_test"):
        fwl.compare(small, fwl.regress("y ~ x0 + x1", data))


def test_equally_many_but_other_rows(data):
    with pytest.raises(fwl.FwlError, match="different rows"):
        fwl.compare(fwl.regress("y ~ x0", data.iloc[1:]), fwl.regress("y ~ x0 + x1", data.iloc[:-1]))


def test_different_singletons(data):
    data.loc[0, "a"] = 999
    with pytest.raises(fwl.FwlError, match="singletons='keep'"):
        fwl.compare(fwl.regress("y ~ x0", data), fwl.regress("y ~ x0 | a", data))
