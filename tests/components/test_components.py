"""Variance components: random projections, the peer's values, bias, the sample, and what users see."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from components.freeze_components import CASES, PATH, SEEDS, panel
from mobility import careers

import fwl
from fwl.errors import NotEstimable, TooLarge

FORMULA = "y ~ x | worker + firm + year"


@pytest.fixture(scope="module")
def data():
    return careers(workers=900, firms=140, years=5, moves=0.15)


@pytest.fixture(scope="module")
def fit(data):
    return fwl.regress(FORMULA, data, weights="w", connected="leave-out")


@pytest.mark.parametrize("case", CASES)
def test_values_frozen_from_hdfe_stream(case):
    (formula, weights, leave_out), frozen = CASES[case], json.loads(PATH.read_text())[case]
    fit = fwl.regress(formula, panel(), weights=weights, connected="leave-out")
    table = fit.variance_components(leave_out, stayers="independent").table()
    assert fit.nobs == frozen["nobs"]
    np.testing.assert_allclose(table.plug_in, frozen["plug_in"], rtol=1e-6)
    errors = np.array(frozen["error_of_one_run"]) / np.sqrt(SEEDS)
    np.testing.assert_array_less(np.abs(table.corrected - frozen["corrected"]), 3 * errors)


@pytest.mark.parametrize("leave_out", ["match", "row"])
def test_projections_centre_on_the_exact_values_with_the_error_that_they_report(fit, leave_out):
    exact = fit.variance_components(leave_out).table()
    runs = [fit.variance_components(leave_out, draws=40, seed=seed).table() for seed in range(24)]
    errors = np.array([run.corrected - exact.corrected for run in runs])
    reported = np.sqrt(np.mean([run.simulation_error**2 for run in runs], axis=0))
    np.testing.assert_array_less(np.abs(errors.mean(axis=0)), 3 * reported / np.sqrt(len(runs)))
    np.testing.assert_allclose(errors.std(axis=0), reported, rtol=0.4)
    assert not exact.simulation_error.any()


@pytest.mark.parametrize("draws", [None, 50])
def test_no_order_or_container_matters(data, fit, draws, split_finely):
    expected = fit.variance_components(draws=draws).table()
    split_finely()
    other = pl.from_pandas(data[::-1])
    again = fwl.regress("y ~ x | year + firm + worker", other, weights="w", connected="leave-out", threads=3)
    pd.testing.assert_frame_equal(again.variance_components(draws=draws).table(), expected, rtol=1e-8)


def test_past_the_limit_of_exact_leverage_it_draws(fit, monkeypatch):
    monkeypatch.setattr("fwl.projection.inverse.MOST_CORE_LEVELS", 5)
    found = fit.variance_components()
    assert found.to_dict() == fit.variance_components(draws=200).to_dict()
    assert "200 random projections, seed 0" in found.summary()


def test_the_correction_is_unbiased_with_errors_correlated_within_a_match():
    data, rng = careers(workers=300, firms=30, years=4, moves=0.25), np.random.default_rng(0)
    data = data[fwl.regress(FORMULA, data, connected="leave-out").resid().notna()]
    truth = data[["skill", "pay"]].cov(ddof=0).to_numpy()[[0, 1, 0], [0, 1, 1]]
    match, errors = data.groupby(["worker", "firm"]).ngroup().to_numpy(), []
    for _ in range(25):
        noise = 0.4 * rng.normal(size=match.max() + 1)[match] + 0.3 * rng.normal(size=len(data))
        for sign in (-1, 1):  # the pair cancels the part of the error that is linear in the noise
            table = fwl.regress(FORMULA, data.assign(y=data["mean"] + sign * noise)).variance_components().table()
            errors.append(table[["plug_in", "corrected"]].to_numpy().T - truth)
    pairs = np.reshape(errors, (-1, 2, 2, 3)).mean(axis=1)
    plug_in, corrected = np.abs(pairs.mean(axis=0)) / (pairs.std(axis=0) / np.sqrt(len(pairs)))
    assert plug_in.min() > 6
    assert corrected.max() < 3


def test_other_rows_are_fitted_again_on_the_leave_out_set(data, fit):
    for connected in (None, "largest"):
        with pytest.warns(fwl.FwlWarning, match=f"fitted again on its {fit.nobs:,} observations"):
            found = fwl.regress(FORMULA, data, weights="w", connected=connected).variance_components()
        pd.testing.assert_frame_equal(found.table(), fit.variance_components().table(), rtol=1e-8)
        assert found.dropped_rows == fit.dropped_rows
        assert "fitted again" in found.summary()


def test_what_it_shows(data):
    named = data.rename(columns={"worker": "person", "firm": "plant"})
    fit = fwl.regress("y ~ x | plant + person", named, connected="leave-out")
    found = pickle.loads(pickle.dumps(fit.variance_components()))
    table, rows = found.table(), fit.fixef_rows().dropna()
    assert list(table.index) == ["var(person)", "var(plant)", "cov(person, plant)"]
    moments = [rows.person.var(ddof=0), rows.plant.var(ddof=0), rows.person.cov(rows.plant, ddof=0)]
    np.testing.assert_allclose(table.plug_in, moments)
    np.testing.assert_allclose(table.corrected_share, table.corrected * [1, 1, 2] / data.y[rows.index].var(ddof=0))
    assert found.correlation["plug_in"] == pytest.approx(rows.person.corr(rows.plant))
    plain = json.loads(json.dumps(found.to_dict()))
    assert plain["components"][1]["corrected"] == table.corrected.iloc[1]
    assert (plain["worker"], plain["nobs"], plain["draws"]) == ("person", len(rows), None)
    assert "leaving out each match; exact" in repr(found)


def test_the_firm_is_remembered_when_few_are_left_and_can_be_named():
    data = careers(workers=60, firms=5, years=8)
    alone = pd.DataFrame({"worker": range(100, 106), "firm": range(100, 106), "year": 0, "x": 0.0, "y": 0.0})
    pruned = fwl.regress(FORMULA, pd.concat([data, alone]), connected="leave-out").variance_components()
    named = fwl.regress(FORMULA, data).variance_components(firm="firm")
    pd.testing.assert_frame_equal(pruned.table(), named.table())
    assert named.table().index[1] == "var(firm)"


def test_controls_that_cloud_the_components_are_told_of(data):
    mover = data.groupby("worker").firm.nunique().idxmax()
    data = data.assign(age=data.year + data.worker % 30, once=data.index == data.index[data.worker == mover][0])
    with pytest.warns(fwl.FwlWarning, match="age"):
        fit = fwl.regress("y ~ x + age | worker + firm + year", data, connected="leave-out")
    with pytest.warns(fwl.FwlWarning, match="those of the model without 'age'"):
        fit.variance_components()
    for leave_out in ("match", "row"):
        fit = fwl.regress("y ~ x + once | worker + firm", data, connected="leave-out")
        with pytest.warns(fwl.FwlWarning, match="1 rows or matches alone decide"):
            assert fit.variance_components(leave_out).table().corrected.abs().max() < 1


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {}, "needs two absorbed effects"),
        ("y ~ x | worker + firm + worker^firm", {}, "needs two absorbed effects"),
        ("y ~ x | worker + firm[z]", {}, "takes no slopes"),
        ("y ~ 1 | worker + firm | x ~ z", {}, "without instruments"),
        (FORMULA, {"firm": "frim"}, "frim"),
        (FORMULA, {"firm": "firm", "worker": "firm"}, "different effects"),
        ("y ~ x | worker + firm + sector", {"firm": "sector"}, "a finer effect"),
        (FORMULA, {"leave_out": "obs"}, "leave_out must be 'match' or 'row'"),
        (FORMULA, {"draws": 5}, "at least 32"),
        (FORMULA, {"seed": None}, "seed must be"),
    ],
)
def test_refusals(data, formula, options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.regress(formula, data.assign(sector=data.firm % 3)).variance_components(**options)


def test_further_effects_that_overlap_the_firms_are_refused_and_nested_ones_change_nothing(data, fit, monkeypatch):
    data = data.assign(sector=data.firm % 3)
    with pytest.raises(NotEstimable, match="variance of 'firm' is not identified"):
        fwl.regress("y ~ x | worker + firm + sector^year", data, connected="leave-out").variance_components()
    nested = fwl.regress(FORMULA + " + sector", data, weights="w", connected="leave-out")
    pd.testing.assert_frame_equal(nested.variance_components().table(), fit.variance_components().table())
    monkeypatch.setattr("fwl.estimation.components.further.MOST_FURTHER_LEVELS", 3)
    with pytest.raises(TooLarge, match="fixef_rows"):
        fit.variance_components()


def test_data_that_it_cannot_use(data, tmp_path):
    data.to_parquet(tmp_path / "pay.parquet")
    with pytest.raises(fwl.FwlError, match="needs all rows in memory"):
        fwl.regress(FORMULA, fwl.File(tmp_path / "pay.parquet", stream=True)).variance_components()
    star = pd.DataFrame({"worker": [0, 0, 0, 0, 1, 1, 2, 2, 3, 3], "firm": [0, 0, 1, 1, 0, 0, 1, 1, 1, 1]})
    for connected in (None, "leave-out"):
        fit = fwl.regress("y ~ 1 | worker + firm", star.assign(y=np.arange(10) ** 2), connected=connected)
        with pytest.raises(NotEstimable, match="only one level of 'firm'"):
            fit.variance_components()


def test_projections_with_a_few_firms_of_one_size():
    worker, firm = np.divmod(np.arange(120), 6)
    data = {"worker": worker, "firm": firm, "y": np.random.default_rng(0).normal(size=120) + firm}
    fit = fwl.regress("y ~ 1 | worker + firm", data)
    exact, drawn = (fit.variance_components(draws=draws).table().corrected for draws in (None, 400))
    np.testing.assert_allclose(drawn, exact, atol=0.02)
