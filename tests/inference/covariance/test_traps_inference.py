"""Cases where the textbook formula gives a number that means nothing."""

import designs
import numpy as np
import oracle
import pandas as pd
import pytest
from checks import assert_close, assert_covariance

import fwl


@pytest.fixture
def frame():
    return designs.draw(0, shape="crossed", missing=False).frame.reset_index(drop=True)


@pytest.mark.parametrize("formula", ["y ~ x + z + I(x**2)", "y ~ x + I(x**2) | z"])
def test_no_residual_degrees_of_freedom(four_rows, formula):
    with pytest.raises(fwl.FwlError, match="degrees of freedom"):
        fwl.regress(formula, four_rows)


@pytest.mark.parametrize("cluster", ["only", ["cl", "only"]], ids=str)
def test_one_cluster(frame, cluster):
    frame["only"] = np.where(frame.index < 5, "dropped", "kept")
    frame.loc[:4, "y"] = np.nan
    with pytest.raises(fwl.FwlError, match="'only'"):
        fwl.regress("y ~ x0", frame, cluster=cluster)


def test_a_negative_weight(frame):
    frame.loc[7, "w"] = -1
    with pytest.raises(fwl.FwlError, match=r"(?s)'w'.*negative|negative.*'w'"):
        fwl.regress("y ~ x0 | b", frame, weights="w")


def test_a_negative_two_way_variance_is_repaired_in_any_units():
    candidates = (designs.draw(seed, shape="crossed", effects=0, weighting=None) for seed in range(100))
    design = next(design for design in candidates if np.diag(design.reference().cr0("c", "d").matrix).min() < 0)
    f = design.frame
    with pytest.warns(fwl.FwlWarning, match=r"(?i)negative|definite"):
        fit = design.fit(cluster=["c", "d"])
    with pytest.warns(fwl.FwlWarning):
        rescaled = design.fit(f.assign(x0=f.x0 * 1e4, x1=f.x1 * 1e-3), cluster=["c", "d"])
    assert (fit.se() > 0).all()
    assert np.linalg.eigvalsh(fit.vcov() / np.outer(fit.se(), fit.se())).min() > -1e-10
    np.testing.assert_allclose(rescaled.tstat(), fit.tstat(), rtol=1e-8)


@pytest.mark.parametrize("kind", [2, 3])
def test_rows_of_leverage_one_add_nothing(kind):
    design = designs.draw(0, shape="chain", rows=240, effects=2, weighting=None, missing=False)
    ref = design.reference()
    assert (ref.h > 1 - 1e-9).any()
    assert_covariance(design.fit(vcov=f"hc{kind}"), ref.hc(kind))


@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
@pytest.mark.parametrize("kind", [2, 3])
def test_a_term_that_rests_on_one_row_has_no_standard_error(frame, kind):
    frame["event"] = (frame.index == 9).astype(float)
    fit = fwl.regress("y ~ x0 + event | b", frame, vcov=f"hc{kind}")
    ref = oracle.fit(frame, "y", ["x0", "event"], absorb=["b"])
    assert_close(fit.coef(), ref.coef)
    assert_close(fit.se(), [ref.hc(kind).se[0], np.nan])


TIMES = {
    "numbers": lambda days: days,
    "datetimes": lambda days: pd.to_datetime(days, unit="D"),
    "iso_text": lambda days: pd.to_datetime(days, unit="D").dt.strftime("%Y-%m-%d"),
    "month_first_text": lambda days: pd.to_datetime(days, unit="D").dt.strftime("%m/%d/%Y"),
    "day_first_text": lambda days: pd.to_datetime(days, unit="D").dt.strftime("%d/%m/%Y"),
    "named_months": lambda days: pd.to_datetime(days, unit="D").dt.strftime("%d %b %Y"),
    "numbers_as_text": lambda days: days.astype(str),
}


@pytest.mark.parametrize("written", TIMES)
def test_newey_west_follows_time_not_rows_or_spelling(frame, written):
    frame["day"] = frame.index * 5
    expected = oracle.fit(frame, "y", ["x0"]).newey_west("day", lags=4)
    shuffled = frame.assign(day=TIMES[written](frame.day)).sample(frac=1, random_state=0)
    assert_covariance(fwl.regress("y ~ x0", shuffled, vcov=fwl.NeweyWest("day", lags=4)), expected)


def test_more_restrictions_than_the_clusters_can_test(frame):
    terms = ["x0", "x1", "c0", "c1", "z0", "z1"]
    fit = fwl.regress(f"y ~ {' + '.join(terms)}", frame, cluster="d")
    with pytest.raises(fwl.FwlError, match="cluster"):
        fit.test(", ".join(f"{term} = 0" for term in terms))


def test_the_only_instrument_is_absorbed(frame):
    frame["rule"] = np.sqrt(frame.a) + frame.b / 7
    with pytest.raises(fwl.FwlError, match="rule"):
        fwl.regress("y ~ x0 + [d0 ~ rule] | a + b", frame)


def test_predictions_that_are_not_identified():
    design = designs.draw(0, shape="disconnected", effects=2, weighting=None, missing=False).but(controls=())
    fit, frame = design.fit(), design.frame
    here, there = frame[frame.b == 0].iloc[0], frame[frame.b == 15].iloc[0]
    new = frame.loc[[here.name] * 3].reset_index(drop=True)
    new.loc[1, "a"], new.loc[2, "b"] = 999, int(there.b)
    assert_close(fit.predict(new), [fit.fitted()[here.name], np.nan, np.nan])
