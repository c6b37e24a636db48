"""Seeded panels so thin that most groups have singletons, empty levels, collinear controls or no spare row."""

import numpy as np
import panels
import pytest
import sources
from checks import assert_close
from panels import MODELS, SIGNALS

import fwl

pytestmark = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
POOLED = {
    "constant": (None, "date"),
    "controls": ("C(date):a + C(date):b", "date"),
    "effect": ("C(date):a + C(date):b", "date^sector"),
    "two effects": ("C(date):a", "date^sector + date^country"),
    "cells": (None, "date^sector^country"),
}


def ragged(seed):
    """Dates of 1 to about 25 rows; on every third, the controls are zero or one."""
    rng, frame = (
        np.random.default_rng(seed),
        panels.draw(seed, dates=12, stocks=30, order=["date", "shuffled"][seed % 2]),
    )
    frame = frame[rng.random(len(frame)) < ((frame.date % 100) / 12) ** 1.5 + 0.03]
    coarse = frame.date % 3 == 0
    return frame.assign(a=frame.a.mask(coarse, (frame.a > 1) * 1.0), b=frame.b.mask(coarse, (frame.b > 5.5) * 1.0))


@pytest.mark.parametrize("seed", range(40))
def test_residuals(seed, tmp_path, monkeypatch):
    frame, name, weights = ragged(seed), list(MODELS)[seed // 2 % len(MODELS)], "w" if seed % 3 else None
    data = sources.build("parquet", frame, tmp_path, monkeypatch) if seed >= 20 else frame
    out = fwl.residualize(data, SIGNALS, by="date", weights=weights, **MODELS[name][0])
    for signal in SIGNALS:
        assert_close(out[signal], panels.residuals(frame, name, signal, "date", weights))


@pytest.mark.parametrize("seed", range(20))
def test_pooled_slopes(seed):
    frame, name, vcov = ragged(seed), list(POOLED)[seed % len(POOLED)], ["cr1", "iid", "hc1"][seed % 3]
    controls, effects = POOLED[name]
    options = {"weights": "w", "vcov": vcov, "cluster": "date" if vcov == "cr1" else None}
    for _, row in fwl.screen(frame, "y", SIGNALS[:2], by="date", **MODELS[name][0], **options).iterrows():
        fit = fwl.regress(f"y ~ {row.term} | {effects}", frame, controls=controls, **options)
        assert row.nobs == fit.nobs
        np.testing.assert_allclose([row.estimate, row.p_value], [fit.coef()[row.term], fit.pvalue()[row.term]], 1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_fama_macbeth_reports_just_the_slopes_that_are_identified(seed):
    frame, name = ragged(seed), list(MODELS)[seed // 2 % len(MODELS)]
    model, expected = MODELS[name][0], {}
    for date, rows in panels.usable(frame, name, ["s1"]).groupby("date"):
        others, w = np.column_stack(MODELS[name][1](rows)), panels.ones(rows)
        _, slopes, rank = panels.least_squares(np.column_stack([rows.s1, others]), rows.y, w)
        if rank > panels.least_squares(others, rows.y, w)[2]:
            expected[date] = slopes[0]
    formula = "y ~ s1" + (f" | {model['absorb']}" if "absorb" in model else "")
    result = fwl.fama_macbeth(formula, frame, time="date", controls=model.get("controls"))
    assert list(result.by_period().index) == list(expected)
    assert_close(result.by_period().s1, list(expected.values()))
    assert {*result.skipped, *expected} == set(frame.date)
