"""Slopes by level without intercepts, `g[[t]]`, against least squares with every dummy written out."""

import numpy as np
import oracle
import pytest
import sources
from checks import assert_close, assert_covariance, assert_estimates, assert_same_fit
from events import event_panel

import fwl

EFFECTS = [
    "unit[[t]]",
    "state[[t, s]]",
    "unit[[t]] + year",
    "unit + state[[year]]",
    "state[[year]] + unit + year",
    "unit[[t]] + year[[t]]",
    "unit[[t]] + state[[t]] + region",
    "unit[[sparse]] + state[s]",
    "unit[[treat]] + year",
]


@pytest.fixture(scope="module")
def panel():
    """Units 100 to 102 have one row, in which `sparse` is zero for only the first."""
    frame = event_panel(units=30)
    frame["sparse"] = frame.t * (frame.unit % 5 > 0)
    frame.loc[[0, 9, 20], "unit"] = [100, 101, 102]
    return frame.assign(x=frame.x + 50, y=frame.y - 20, one=1.0)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", EFFECTS)
def test_they_equal_their_dummies(panel, effects, weights):
    fit = fwl.regress(f"y ~ x | {effects}", panel, weights=weights)
    ref = oracle.fit(panel, "y", ["x"], absorb=effects.split(" + "), weights=weights)
    assert_estimates(fit, ref)
    assert_close([fit.r2], [ref.r2])
    assert_close(fit.leverage(), ref.leverage)
    assert_close(fit.predict(panel)[ref.rows], fit.fitted()[ref.rows])
    reduced = [("cr2", "region")] if weights else [("cr2", "state"), ("cr2", "unit")]
    for vcov, cluster in [("hc3", None), ("cr1", "unit"), ("cr1", "state"), *reduced]:
        assert_covariance(fit.with_vcov(vcov, cluster), ref.covariance(vcov, cluster))


@pytest.mark.parametrize("effects", EFFECTS[2:6])
def test_the_iterative_solver(panel, effects, monkeypatch):
    for name in ("_FEW_LEVELS", "_FEW_LEVELS_IF_FEW_CELLS"):
        monkeypatch.setattr(f"fwl.projection.reduced.{name}", 0)
    fit = fwl.regress(f"y ~ x | {effects}", panel)
    ref = oracle.fit(panel, "y", ["x"], absorb=effects.split(" + "))
    assert_estimates(fit, ref)
    assert_close(fit.leverage(), ref.leverage)


def test_without_any_intercept(panel):
    fit = fwl.regress("y ~ 0 + x | unit[[t]]", panel)
    ref = oracle.fit(panel, "y", ["x"], absorb=["unit[[t]]"], intercept=False)
    assert_estimates(fit, ref)
    assert_close([fit.r2, fit.r2_within], [ref.r2, ref.r2_within])
    dummies, centred = (fwl.regress(f"y ~ {start}C(region) | unit[[t]]", panel) for start in ("0 + ", ""))
    assert len(dummies.coef()) == 3
    assert_close([dummies.r2, dummies.r2_adjusted], [centred.r2, centred.r2_adjusted])


def test_beside_their_own_intercepts(panel):
    assert_same_fit(fwl.regress("y ~ x | unit[[t]] + unit", panel), fwl.regress("y ~ x | unit[t]", panel))


@pytest.mark.parametrize("effects", ["state[[t]]", "state[[t]] + year"])
def test_the_effects_add_up_to_the_prediction(panel, effects):
    fit = fwl.regress(f"y ~ x | {effects}", panel)
    found, new = fit.fixef(), panel.assign(t=panel.s)
    assert list(found["state[[t]]"].columns) == ["t"]
    constant = new.year.map(found["year"]) if "year" in found else fit.coef()["Intercept"]
    assert_close(fit.predict(new), constant + fit.coef()["x"] * new.x + new.state.map(found["state[[t]]"].t) * new.t)


def test_a_slope_that_was_zero_throughout_predicts_nothing(panel):
    fit = fwl.regress("y ~ x | unit[[sparse]]", panel)
    new = panel[panel.unit < 100].assign(sparse=1.0)
    np.testing.assert_array_equal(fit.predict(new).isna(), new.unit % 5 == 0)


@pytest.mark.parametrize("effects", ["unit[[sparse]]", "unit[[t]] + year"])
def test_streamed(panel, effects, tmp_path, monkeypatch):
    expected = fwl.regress(f"y ~ x | {effects}", panel, cluster="state")
    fit = fwl.regress(f"y ~ x | {effects}", sources.build("parquet", panel, tmp_path, monkeypatch), cluster="state")
    assert_same_fit(fit, expected)
    assert_close(fit.r2, expected.r2)


@pytest.mark.parametrize("by", [None, "year"])
def test_signals(panel, by):
    found = fwl.residualize(panel, ["y"], controls="x", absorb="one + region[[t]]", by=by)
    assert_close(found, fwl.residualize(panel, ["y"], controls="x + C(region):t", by=by))


@pytest.mark.parametrize("offset", [1e3, 2e4])
def test_a_slope_far_from_zero(panel, offset):
    far = fwl.regress("y ~ x | unit + state[[t]]", panel.assign(t=panel.year + offset, state=panel.unit % 7))
    assert_same_fit(far, fwl.regress("y ~ x | unit + state[year]", panel.assign(state=panel.unit % 7)), 1e-7)
    with pytest.raises(fwl.FwlError, match="too far from zero"):
        fwl.regress("y ~ x | unit + state[[t]]", panel.assign(t=panel.t + 1e7))


@pytest.mark.parametrize("effect", ["unit[[]]", "unit[]", "unit[[t]][s]", "unit[[t], s]", "unit[[C(t)]]"])
def test_misspelt(panel, effect):
    with pytest.raises(fwl.FwlError, match="slope"):
        fwl.regress(f"y ~ x | {effect}", panel)


@pytest.mark.parametrize(("small", "big"), [("state[[t]]", "state[t]"), ("state[[t]] + year", "state[t, s] + year")])
def test_comparing_them_with_slopes_that_have_intercepts(panel, small, big):
    test = fwl.compare(*(fwl.regress(f"y ~ x | {effects}", panel) for effects in (small, big)))
    inner, outer = (oracle.fit(panel, "y", ["x"], absorb=effects.split(" + ")) for effects in (small, big))
    restrictions = inner.df_resid - outer.df_resid
    assert test.df_num == restrictions
    assert_close([test.statistic], [(inner.rss - outer.rss) / restrictions / (outer.rss / outer.df_resid)])
