"""The correction of the bias that absorbed effects give logit and probit."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sources
from choices import written_out
from numpy.testing import assert_allclose
from reference.freeze_alpaca import dynamic_panel
from separated import random_design

import fwl

PANEL = dynamic_panel(units=60)
PANEL["times"], PANEL["w"] = np.arange(len(PANEL)) % 3 + 1, np.linspace(0.5, 2, len(PANEL)) % 0.37 + 0.2
BINARY = ["logit", "probit"]


def static_panel(units, periods, slope):
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(units), periods)
    effects = 0.7 * rng.normal(size=units)[unit]
    x = rng.normal(size=len(unit)) + effects / 2
    return pd.DataFrame({"unit": unit, "x": x, "y": slope * x + effects + rng.logistic(size=len(unit)) > 0})


@pytest.mark.parametrize(("periods", "slope", "error"), [(10, 1, 0.04), (3, 2, 0.2), (2, 2, 0.2)])
def test_most_of_the_bias_goes_however_few_the_periods(periods, slope, error):
    fit = fwl.logit("y ~ x | unit", static_panel(30_000 // periods, periods, slope))
    assert abs(fit.coef()["x"] / slope - 1) < error < (fit.to_dict()["uncorrected"]["x"] / slope - 1) / 3
    assert ("iterated" in fit.summary()) == (periods < 10)
    assert fit.confint().conf_low["x"] < slope < fit.confint().conf_high["x"] and fit.pvalue()["x"] < 0.05


@pytest.mark.parametrize("cluster", [None, "unit", ["unit", "group"]])
def test_every_test_and_covariance_allows_for_the_bias_that_is_left(cluster):
    frame = static_panel(3000, 4, 1).assign(group=lambda d: d.index % 41, z=lambda d: np.sin(d.index))
    fit, plain = (fwl.logit("y ~ x + z | unit", frame, cluster=cluster, correction=one) for one in ("analytic", "none"))
    assert "widened for bias" in fit.summary() and "widened" not in plain.summary()
    assert fit.se()["x"] > 1.5 * plain.se()["x"] and fit.se()["z"] < plain.se()["z"]
    assert_allclose(fit.with_vcov("hc1").with_vcov(None if cluster else "iid", cluster).se(), fit.se())
    assert_allclose(fit.test("x").statistic, fit.tstat()["x"] ** 2)
    assert_allclose(fit.combine("x + z").std_error, np.sqrt(fit.vcov().to_numpy().sum()))
    assert "widened for bias" in fit.marginal_effects().summary()


def test_intervals_allow_for_a_bias_that_has_no_correction():
    frame = static_panel(4000, 6, 1).assign(a=lambda d: d.index % 7, b=lambda d: d.index % 11)
    fit, plain = (fwl.logit("y ~ x | unit + a + b", frame, correction=kind) for kind in ("analytic", "none"))
    assert fit.confint().conf_low["x"] < 1 < plain.confint().conf_low["x"]


@pytest.mark.parametrize("periods", [2, 3])
def test_so_few_rows_give_no_marginal_effect(periods):
    frame = static_panel(500, periods, 1)
    with pytest.raises(fwl.FwlError, match=f"not identified by {periods}.0 rows"):
        fwl.logit("y ~ x | unit", frame).marginal_effects()
    assert fwl.logit("y ~ x | unit", frame, correction="none").marginal_effects().coef()["x"] > 0


@pytest.mark.parametrize("family", BINARY)
def test_effects_predictions_and_likelihood_are_those_at_the_reported_coefficients(family):
    fit = getattr(fwl, family)("y ~ x + d | unit + period", PANEL)
    used = PANEL[~fit.separated]
    known = used[["x", "d"]] @ fit.coef()
    expected = written_out(family, "C(unit) + C(period)", used, outcome="y", offset=known)
    assert_allclose(fit.fitted()[used.index], expected.fittedvalues, rtol=1e-6)
    assert_allclose(fit.predict(used), expected.fittedvalues, rtol=1e-6)
    assert_allclose(fit.loglik, expected.llf, rtol=1e-9)
    effects = sum(used[name].map(values) for name, values in fit.fixef().items())
    assert_allclose(known + effects, fit.fitted("link")[used.index], atol=1e-6)
    assert_allclose(fit.test("x").statistic, fit.tstat()["x"] ** 2)


def test_the_plain_estimate_is_shown_and_is_that_of_partial():
    fit, plain = (fwl.logit("y ~ x + d | unit", PANEL, correction=kind) for kind in ("analytic", "none"))
    assert fit.to_dict()["uncorrected"] == pytest.approx(plain.coef().to_dict())
    assert "uncorrected" in fit.summary() and "Bias correction: none." in plain.summary()
    assert "Logit, corrected" in fwl.table([fit, plain])
    assert_allclose(fit.partial("x").table().slope, plain.coef()["x"], rtol=1e-6)
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()


@pytest.mark.parametrize(
    ("effects", "obstacle"), [("unit + period + times", "more than two"), ("period[w]", "varying")]
)
def test_none_is_known(effects, obstacle):
    fit, plain = (fwl.logit(f"y ~ x | {effects}", PANEL, correction=kind) for kind in ("analytic", "none"))
    assert f"none is known for {obstacle}" in fit.summary() and fit.coef().equals(plain.coef())


def test_an_effect_that_another_spans_does_not_count():
    frame = PANEL.assign(group=PANEL.unit // 2)
    expected = fwl.logit("y ~ x | unit + period", frame).coef()
    assert_allclose(fwl.logit("y ~ x | group + period + unit", frame).coef(), expected, rtol=1e-7)


@pytest.mark.parametrize("family", BINARY)
def test_frequencies_count_as_rows_and_other_weights_have_no_unit(family):
    fit, formula = getattr(fwl, family), "y ~ x + d | unit + period"
    repeated = fit(formula, PANEL.loc[PANEL.index.repeat(PANEL.times)])
    counted = fit(formula, PANEL, weights="times", weight_kind="frequency")
    assert_allclose(counted.coef(), repeated.coef(), rtol=1e-6)
    assert_allclose(
        counted.marginal_effects().tidy().iloc[:, 1:3], repeated.marginal_effects().tidy().iloc[:, 1:3], rtol=1e-6
    )
    assert_allclose(fit(formula, PANEL.assign(w=1e5), weights="w").coef(), fit(formula, PANEL).coef(), rtol=1e-6)
    assert_allclose(fit(formula, PANEL, weights="w").coef(), fit(formula, PANEL, weights="w * 1e-9").coef(), rtol=1e-6)


def test_a_lagged_outcome_is_found_in_the_data_or_the_formula():
    later = PANEL[PANEL.period > 0]
    expected = fwl.logit("y ~ before + x | unit + period", later, correction_lags=1).coef()
    assert expected.iloc[0] > fwl.logit("y ~ before + x | unit + period", later, correction_lags=0).coef().iloc[0] + 0.3
    for fit in (
        fwl.logit("y ~ before + x | period + unit", later.sample(frac=1, random_state=0)),
        fwl.logit("y ~ before + x | period + unit", later.sample(frac=1, random_state=0), unit="unit", time="period"),
        fwl.logit("y ~ lag(y) + x | period + unit", PANEL.sample(frac=1, random_state=0), unit="unit", time="period"),
    ):
        assert "1 earlier outcome of each unit" in fit.summary()
        assert_allclose(fit.coef(), expected, rtol=1e-6)


@pytest.mark.parametrize(("code", "step"), [("2 * before - 1", 2), ("1 - before", -1), ("before / 3 + 7", 1 / 3)])
def test_a_lagged_outcome_in_any_coding(code, step):
    expected = fwl.logit("y ~ before + x | unit + period", PANEL).tidy().iloc[0]
    found = fwl.logit("y ~ coded + x | unit + period", PANEL.assign(coded=PANEL.eval(code))).tidy().iloc[0]
    assert_allclose([found.estimate * step, found.p_value], [expected.estimate, expected.p_value], rtol=1e-6)


def test_the_lags_follow_the_formula_and_the_unit():
    frame, order = PANEL.assign(name=PANEL.unit.astype(str)), {"unit": "unit", "time": "period"}
    assert "2 earlier outcomes of each name" in fwl.logit("y ~ lag(y, 1:2) | name", frame, **order).summary()
    assert "earlier" not in fwl.logit("y ~ lag(y) | times", frame, **order).summary()
    with pytest.raises(fwl.FwlError, match="over half"):
        fwl.logit("y ~ before | unit", frame, correction_lags=8, **order)
    uncorrected = fwl.logit(
        "y ~ before + x | unit + period + times", dynamic_panel(2000).assign(times=lambda d: d.index % 3)
    )
    assert uncorrected.confint().conf_high["before"] > 2


@pytest.mark.parametrize("rows", [PANEL, PANEL.sample(frac=1, random_state=0), PANEL.sample(frac=0.9, random_state=1)])
def test_a_lagged_outcome_with_no_order_in_time_is_refused(rows):
    for effects in ("unit", "unit + times", "unit + text"):
        with pytest.raises(fwl.FwlError, match="'before' looks like the lagged outcome of each 'unit'"):
            fwl.logit(f"y ~ x + before | {effects}", rows.assign(text="p" + rows.period.astype(str)))
    with pytest.raises(fwl.FwlError, match="correction_lags needs"):
        fwl.logit("y ~ x | period + unit", rows, correction_lags=1)
    assert "earlier" not in fwl.logit("y ~ x + before | unit", rows, correction_lags=0).summary()


@pytest.mark.parametrize("periods", [2, 3, 6])
def test_other_dummies_are_not_taken_for_a_lagged_outcome(periods):
    frame = static_panel(1500, periods, 3).assign(d=lambda d: d.x > 0, half=lambda d: d.index % 2)
    frame["chosen"], frame["first"] = frame.x == frame.groupby("unit").x.transform("max"), frame.index % periods == 0
    assert "earlier" not in fwl.logit("y ~ d + half + first | unit", frame).summary()
    assert "earlier" not in fwl.logit("chosen ~ first | unit", frame).summary()


@pytest.mark.filterwarnings("ignore::fwl.errors.FwlWarning")
def test_beside_separated_and_collinear_terms():
    frame = PANEL.assign(rare=(PANEL.index % 50 == 0) & (PANEL.y == 1))
    fit = fwl.logit("y ~ rare + x + I(2 * x) | unit", frame)
    assert_allclose(fit.coef(), [np.nan, fwl.logit("y ~ x | unit", frame[~frame.rare]).coef()["x"], np.nan], rtol=1e-6)


def test_streamed_data(tmp_path, monkeypatch):
    formula, options = "y ~ before + x | unit + period", {"weights": "w", "cluster": "unit"}
    expected = fwl.probit(formula, PANEL, **options)
    effects = expected.marginal_effects().tidy().iloc[:, 1:3]
    fit = fwl.probit(formula, sources.build("parquet", PANEL, tmp_path, monkeypatch, sizes=[0, 1, 400]), **options)
    assert_allclose([fit.coef(), fit.se()], [expected.coef(), expected.se()], rtol=1e-6)
    assert_allclose(fit.marginal_effects().tidy().iloc[:, 1:3], effects, rtol=1e-6)


@pytest.mark.parametrize("options", [{"correction": "jackknife"}, {"correction": True}, {"correction_lags": -1}])
def test_bad_options(options):
    with pytest.raises(fwl.FwlError, match="correction"):
        fwl.logit("y ~ x | unit", PANEL, **options)


@pytest.mark.parametrize("family", BINARY)
def test_a_coefficient_that_rests_on_few_rows_is_shrunk_but_keeps_its_sign(family):
    formula, frame, _ = random_design(90, binary=True)
    fit = getattr(fwl, family)(formula, frame)
    assert (fit.coef() / pd.Series(fit.to_dict()["uncorrected"])).between(0, 1.2).all()


@pytest.mark.parametrize("family", BINARY)
def test_no_term_is_identified(family):
    with pytest.raises(fwl.FwlError, match="No term is identified"):
        getattr(fwl, family)("y ~ group | unit", PANEL.assign(group=PANEL.unit % 3))


@pytest.mark.parametrize("order", [{"time": "period"}, {"unit": "unit", "time": "period"}])
def test_rows_with_no_order_in_time_need_none_without_a_lagged_outcome(order):
    twice = pd.concat([PANEL, PANEL])
    assert fwl.logit("y ~ d | unit", twice, **order).coef().equals(fwl.logit("y ~ d | unit", twice).coef())
