"""Separated rows and the terms that they leave with no finite estimate."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sources
from choices import OUTCOMES, choice_panel, written_out
from separated import plain_fit, verdict_on

import fwl
from fwl.errors import NotEstimable
from fwl.estimation.separation import search

pytestmark = pytest.mark.filterwarnings("ignore::fwl.errors.FwlWarning")
FOLDER = os.environ.get("FWL_SEPARATION_DIR")


@pytest.mark.skipif(FOLDER is None, reason="FWL_SEPARATION_DIR does not name the folder of ppmlhdfe's data sets")
@pytest.mark.parametrize("number", range(1, 19))
def test_the_marked_rows_of_ppmlhdfes_data_sets(number):
    frame = pd.read_csv(Path(FOLDER) / f"{number:02}.csv")
    terms, ids = (" + ".join(frame.filter(regex=f"^{prefix}").columns) for prefix in ("x", "id"))
    fit = fwl.poisson(f"y ~ {terms or 1}" + (f" | {ids}" if ids else ""), frame)
    assert fit.separated.tolist() == (frame.separated == 1).tolist()
    assert fit.dropped_rows.get("separated", 0) == frame.separated.sum()


@pytest.mark.parametrize("family", OUTCOMES)
def test_random_designs_agree_with_a_linear_programme(family):
    verdicts = [verdict_on(family, seed) for seed in range(10)]
    assert set(verdicts) <= {"none", "some", "nothing left"}
    assert verdicts.count("none") and verdicts.count("some") >= 3


@pytest.mark.parametrize("seed", [108, 203, 257])
def test_designs_with_no_finite_term_or_with_slopes_in_tiny_units(seed):
    assert verdict_on("poisson", seed) == "some"


@pytest.fixture
def panel():
    """In kind 2, and wherever `a` exceeds `z`, both outcomes are zero."""
    frame = choice_panel()
    rare = np.arange(len(frame)) % 37 == 0
    frame["a"], frame["rare"] = frame.z + rare * frame.w, rare
    frame.loc[rare | (frame.kind == 2), ["count", "chose"]] = 0
    return frame


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.parametrize("effects", ["", " | unit"])
def test_every_term_of_a_separating_combination_is_nan(family, effects, panel):
    with pytest.warns(fwl.FwlWarning, match="'z' is without a finite estimate.*together with 'a' it varies only"):
        fit = plain_fit(family, f"{OUTCOMES[family]} ~ z + x + a + C(kind){effects}", panel)
    separated = panel.rare | (panel.kind == 2)
    assert fit.separated.equals(separated.rename("separated"))
    assert fit.dropped_rows == {"separated": separated.sum()}
    assert set(fit.dropped_terms) == {"z", "a", "C(kind)[T.2]"}
    expected = written_out(family, "z + x + C(kind)" + (" + C(unit)" if effects else ""), panel[~separated])
    finite = fit.coef().dropna()
    assert len(finite) == (2 if effects else 3)
    np.testing.assert_allclose(finite, expected.params[finite.index], rtol=1e-7)
    np.testing.assert_allclose(fit.with_vcov("iid").se().dropna(), expected.bse[finite.index], rtol=1e-6)
    assert (fit.fitted()[separated] == 0).all() and (fit.resid()[separated] == 0).all()


@pytest.mark.parametrize("term", ["C(kind, contr.treatment(2))", "i(kind, ref=2)"])
def test_a_separated_base_takes_the_other_levels_and_the_intercept_with_it(term, panel):
    fit = fwl.poisson(f"count ~ x + {term}", panel)
    assert len(fit.coef()) == 4 and fit.coef().dropna().index.tolist() == ["x"]


def test_the_intercept_goes_only_if_the_combination_needs_it(panel):
    panel["one"], panel["far"] = 1.0 - panel.rare, panel.z + 1e6
    assert fwl.poisson("count ~ x + one", panel).coef().isna().tolist() == [True, False, True]
    assert fwl.poisson("count ~ far + a", panel).coef().isna().tolist() == [True, True, True]
    assert fwl.poisson("count ~ far + I(a + 1e6)", panel).coef().isna().tolist() == [False, True, True]


def test_a_term_that_was_collinear_anyway_keeps_its_reason(panel):
    fit = fwl.poisson("count ~ x + I(2 * x) + rare | unit", panel)
    assert fit.dropped_terms["I(2 * x)"].startswith("collinear with 'x'") and np.isfinite(fit.coef()["x"])
    assert fit.dropped_terms["rare"].startswith("without a finite estimate")


def test_a_regressor_that_spans_twenty_orders_of_magnitude(panel):
    panel["wide"] = 0.0
    panel.loc[panel.rare, "wide"] = np.logspace(-15, 5, panel.rare.sum())
    assert fwl.poisson("count ~ x + wide | unit", panel).separated.tolist() == panel.rare.tolist()


def test_a_near_miss_is_not_separation(panel):
    panel["near"] = 1.0 * panel.rare
    panel.loc[panel["count"].idxmax(), "near"] = -1e-5
    fit = fwl.poisson("count ~ x + near | unit", panel)
    assert not fit.separated.any() and fit.coef().notna().all()


def test_constant_levels_go_repeatedly(panel):
    # Unit 0 chose only in period 0, in which all chose.
    panel.loc[panel.unit == 0, "chose"] = 0
    panel.loc[panel.period == 0, "chose"] = 1
    panel.loc[5, "x"] = np.nan
    fit = fwl.logit("chose ~ x | unit + period", panel, weights="times", weight_kind="frequency")
    expected = ((panel.unit == 0) | (panel.period == 0)) & panel.x.notna()
    assert fit.separated.tolist() == expected.tolist()
    assert fit.nobs == panel.times[~expected & panel.x.notna()].sum()


@pytest.mark.parametrize(("singletons", "dropped"), [("drop", {"singleton": 1}), ("keep", {})])
def test_the_singletons_that_separation_leaves(singletons, dropped, panel):
    panel.loc[(panel.unit == 0) & ~panel.rare, "x"] = np.nan
    panel.loc[1, ["x", "count"]] = 0.0, 3
    fit = fwl.poisson("count ~ x + rare | unit", panel, singletons=singletons)
    assert fit.dropped_rows == {"missing or infinite": 28, "separated": panel.rare.sum(), **dropped}


@pytest.mark.parametrize(
    "formula", ["I(x + z > 0) ~ x + z", "I(x > 0) ~ x | unit", "I(unit > 3) ~ x | unit", "I(x > 9) ~ x"]
)
def test_perfect_prediction_leaves_nothing(formula, panel):
    with pytest.raises(NotEstimable, match=r"No rows are left.*predicted perfectly in 720 rows"):
        fwl.logit(formula, panel)


def test_streamed_data(panel, tmp_path, monkeypatch):
    panel.loc[panel.unit == 3, "count"] = 0
    formula = "count ~ x + z + a + C(kind) | unit + half"
    expected = fwl.poisson(formula, panel)
    fit = fwl.poisson(formula, sources.build("parquet", panel, tmp_path, monkeypatch, sizes=[0, 1, 400]))
    assert np.asarray(sources.to_pandas(fit.separated)).tolist() == expected.separated.tolist()
    assert fit.dropped_terms == expected.dropped_terms
    np.testing.assert_allclose(fit.coef(), expected.coef(), rtol=1e-7)


@pytest.mark.parametrize("family", OUTCOMES)
def test_a_separating_dummy_takes_one_linear_fit(family, monkeypatch):
    fits, residuals = [], search._Span.residuals
    monkeypatch.setattr(search._Span, "residuals", lambda *arguments: fits.append(1) or residuals(*arguments))
    outcome = OUTCOMES[family]
    frame = choice_panel().assign(never=lambda rows: (rows[outcome] == 0) & (rows.kind == 0))
    assert plain_fit(family, f"{outcome} ~ x + never | unit + half", frame).separated.equals(frame.never)
    assert len(fits) == 1
