"""Newey-West and Driscoll-Kraay without `lags`, where scores persist and where they do not."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from scipy.signal import lfilter

import fwl

DK, SERIES, PANEL = fwl.DriscollKraay("t"), fwl.NeweyWest("t"), fwl.NeweyWest("t", "unit")


def draw(seed, units=1, periods=500, overlap=21):
    """An outcome that sums several shocks. x, z, i and j are slow, and `quick` is new each period."""
    rng = np.random.default_rng(seed)

    def series(overlap, memory):
        return lfilter(np.ones(overlap), [1, -memory], rng.normal(size=(units, periods + 99)))[:, 99:].ravel()

    frame = pd.DataFrame({name: series(1, 0.95) for name in "xzij"} | {"y": series(overlap, 0), "quick": series(1, 0)})
    return frame.assign(unit=frame.index // periods, t=frame.index % periods, d=frame.i + frame.j + series(1, 0))


def cosine_by_hand(frame, terms):
    """The slopes of y on x and z, and their covariance from so many cosines."""
    design = np.column_stack([np.ones(len(frame)), frame.x, frame.z])
    weights = np.linalg.pinv(design).T
    slopes = frame.y.to_numpy() @ weights
    scores = pd.DataFrame(weights * (frame.y.to_numpy() - design @ slopes)[:, None]).groupby(frame.t).sum().to_numpy()
    waves = np.cos(np.pi * np.outer(np.arange(1, terms + 1), np.arange(len(scores)) + 0.5) / len(scores)) @ scores
    return slopes[1:], (2 * waves.T @ waves / terms * (len(frame) - 1) / (len(frame) - 3))[1:, 1:]


@pytest.mark.parametrize(("vcov", "units", "lags"), [(SERIES, 1, 5), (DK, 5, 4), (PANEL, 5, 4)], ids=str)
def test_without_persistence_it_is_the_rule_of_thumb(vcov, units, lags):
    fit = fwl.regress("y ~ x + z", draw(0, units, overlap=1), vcov=vcov)
    ruled = fit.with_vcov(type(vcov)(**vars(vcov) | {"lags": lags}))
    assert fit.vcov().equals(ruled.vcov()) and fit.summary() == ruled.summary()
    assert fit.test("x, z") == ruled.test("x, z")


@pytest.mark.parametrize(("vcov", "units"), [(SERIES, 1), (DK, 5), (PANEL, 2)], ids=str)
def test_persistent_scores_take_the_cosine_estimator(vcov, units):
    frame = draw(1, units)
    fit = fwl.regress("y ~ x + z", frame.sample(frac=1, random_state=0), vcov=vcov)
    df = fit.df()[["x", "z"]].astype(int)
    assert df.max() <= 25 and "the cosine estimator where scores persist; t on each term's" in fit.summary()
    for position, term in enumerate("xz"):
        assert_close(fit.se()[term] ** 2, cosine_by_hand(frame, df[term])[1][position, position])
    assert np.linalg.eigvalsh(fit.vcov())[0] > 0

    test = pickle.loads(pickle.dumps(fit)).test("x, z")
    terms = test.df_den + 1
    assert test.df_num == 2 and terms <= df.min()
    slopes, matrix = cosine_by_hand(frame, terms)
    assert_close(test.statistic, slopes @ np.linalg.solve(matrix, slopes) * (terms - 1) / (2 * terms))


@pytest.mark.parametrize(("vcov", "units"), [(SERIES, 1), (DK, 5), (PANEL, 2), (PANEL, 40)], ids=str)
def test_a_sum_may_persist_though_its_terms_do_not(vcov, units):
    frame = draw(7, units).assign(near=lambda frame: frame.x + 0.3 * frame.quick)
    fit, direct = (fwl.regress(f"y ~ x + {other}", frame, vcov=vcov) for other in ("near", "quick"))
    assert (fit.df()[["x", "near"]] == 499).all() and direct.df()["x"] < 40
    assert_close(fit.combine("x + near").iloc[0, 1:].astype(float), direct.tidy().iloc[1, 1:].astype(float))
    assert_close(fit.test("x + near = 0").pvalue, direct.pvalue()["x"])
    assert fit.test("x, near").df_den < 40


def test_streamed_rows_give_the_same():
    frame = draw(8, units=3).sample(frac=1, random_state=0)
    fit, streamed = (
        fwl.regress("y ~ x + z | unit", data, vcov=DK) for data in (frame, dd.from_pandas(frame, 4, sort=False))
    )
    assert fit.df().max() < 40 and fit.df().equals(streamed.df())
    assert_close(streamed.vcov(), fit.vcov())
    assert_close(streamed.test("x, z").pvalue, fit.test("x, z").pvalue)


def test_many_units_are_clustered():
    frame = draw(2, units=80, periods=30, overlap=5)
    fit, clustered = (fwl.regress("y ~ x + z | unit", frame, **how) for how in ({"vcov": PANEL}, {"cluster": "unit"}))
    assert_close(fit.tidy().iloc[:, 1:], clustered.tidy().iloc[:, 1:])
    assert fit.test("x, z") == clustered.test("x, z") and "clustered by unit where scores persist" in fit.summary()


def test_each_term_is_judged_alone_and_in_any_units():
    frame = draw(3)
    fit = fwl.regress("y ~ x + quick", frame, vcov=SERIES)
    assert fit.df()["quick"] == 499 > fit.df()["x"]
    assert fit.se()["quick"] == fit.with_vcov(fwl.NeweyWest("t", lags=5)).se()["quick"]
    alone = fwl.regress("y ~ x", frame.assign(y=frame.y * 1e-60), controls="quick", vcov=SERIES)
    assert_close(alone.pvalue()["x"], fit.pvalue()["x"])


def test_a_brief_dummy_loses_no_variance_to_long_cycles():
    frame = draw(4, periods=2000).assign(event=lambda frame: frame.t.between(900, 915) * 1.0)
    fit = fwl.regress("y ~ event + x", frame, vcov=SERIES)
    assert (fit.se() >= fit.with_vcov(fwl.NeweyWest("t", lags=7)).se()).all()


def test_overlapping_returns_are_rarely_rejected():
    fits = [fwl.regress("y ~ x", draw(seed, units=3), vcov=DK) for seed in range(100)]
    assert sum(fit.pvalue()["x"] < 0.05 for fit in fits) <= 13
    assert sum(fit.with_vcov(fwl.DriscollKraay("t", 4)).pvalue()["x"] < 0.05 for fit in fits) >= 22


def test_the_anderson_rubin_set_ends_where_its_test_rejects():
    fit = fwl.regress("y ~ [d ~ i + j]", draw(5, periods=1500), vcov=SERIES)
    ((low, high),) = fit.anderson_rubin().conf_set
    assert_close([fit.anderson_rubin(value).pvalue for value in (low, high)], [0.05, 0.05], 1e-6)
    assert "cosine" in fit.anderson_rubin().method and "cosine" in fit.overid().method


def test_more_restrictions_than_cosines_are_refused():
    fit = fwl.regress("y ~ x + z + i + j", draw(6, periods=150, overlap=60), vcov=SERIES)
    with pytest.raises(fwl.FwlError, match="too many for this covariance, equal-weighted cosine"):
        fit.test("Intercept, x, z, i, j")
