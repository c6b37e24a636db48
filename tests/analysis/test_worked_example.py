"""The four rows that can be worked by hand."""

import pytest
from checks import assert_close

import fwl

SPELLINGS = [("y ~ x + z", {}), ("y ~ x", {"controls": "z"}), ("y ~ x | z", {})]


@pytest.fixture(params=SPELLINGS, ids=["term", "control", "absorbed"])
def fit(request, four_rows):
    return fwl.regress(request.param[0], four_rows, **request.param[1])


def test_partial(fit):
    partial = fit.partial("x")
    assert_close(partial.rx, [-1, -1, 1, 1])
    assert_close(partial.ry, [-1, -3, 1, 3])
    assert_close([partial.slope, partial.vif, partial.surviving, partial.partial_r2], [2, 1.25, 0.8, 0.8])
    assert partial.vif_within == pytest.approx(1 if "|" in fit.formula else 1.25)


def test_routes(fit):
    explanation = fit.explain("x")
    table = explanation.table()
    assert list(table.index) == ["full", "both", "both_naive_df", "outcome_only", "regressor_only"]
    assert_close(table.slope, [2, 2, 2, 1.6, 2])
    assert_close(table.std_error, [1, 1, 3**-0.5, 0.72**0.5, 3.625**0.5])
    assert table.intercept["outcome_only"] == pytest.approx(-2.4)
    assert list(table.df) == [1, 1, 3, 2, 2]
    assert list(table.same_slope) == [True, True, True, False, True]
    assert list(table.same_residuals) == [True, True, True, False, False]
    robust = explanation.robust_table()
    assert_close(robust.full, [0.5, 1, 1, 2])
    assert list(robust.same) == [True, False, False, False]
    assert str(explanation).count("cause and effect") == 1


def test_dropping_z(fit, four_rows):
    for test in (fit.f_test("z"), fwl.compare(fwl.regress("y ~ x", four_rows), fit)):
        assert isinstance(test, fwl.Test)
        assert (test.statistic, test.df_num, test.df_den) == (pytest.approx(1.8), 1, 1)
        assert test.pvalue == pytest.approx(0.4078, abs=5e-5)
        assert test.critical_value(0.05) == pytest.approx(161.4476, abs=1e-4)
        assert test.rejects(0.5) and not test.rejects(0.05)
        assert_close(test.table().loc["x"], [2.6, 2, 0.6, 1.25])
    assert "at 50%" in str(fit.f_test("z", alpha=0.5))


def test_bias(fit):
    bias = fit.omitted_bias("x", omit="z")
    assert_close([bias.short, bias.long, bias.bias, bias.table().share["z"]], [2.6, 2, 0.6, 0.6])
    assert bias.std_error == pytest.approx(0.92**0.5)  # 3² x 0.08 + 0.2² x 5
    assert "up by 0.6" in " ".join(str(bias).split())


def test_the_factor_is_a_slope_and_not_a_correlation(four_rows):
    row = fwl.regress("y ~ x + z", four_rows).omitted_bias("x", "z").table().loc["z"]
    assert_close([row.slope_on_term, row.coefficient], [four_rows.x.cov(four_rows.z) / four_rows.x.var(), 3])
