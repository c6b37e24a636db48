"""Newey-West and Driscoll-Kraay against the oracle."""

import designs
import numpy as np
import pytest
from checks import assert_covariance, assert_matrix

import fwl

EFFECTS = [(), ("unit",), ("unit", "time"), ("unit", "time", "c")]


def draw_panel(seed):
    weighting = "analytic" if seed % 3 == 1 else None
    return designs.panel(seed, gaps=seed % 5 > 0, absorb=EFFECTS[seed % 4], weighting=weighting, controls=("c0",))


@pytest.mark.parametrize("lags", [0, 1, 5])
@pytest.mark.parametrize("seed", range(8))
def test_panel(seed, lags):
    design = draw_panel(seed)
    ref = design.reference()
    fit = design.fit(vcov=fwl.NeweyWest("time", unit="unit", lags=lags))
    assert_covariance(fit, ref.newey_west("time", "unit", lags=lags))
    assert_covariance(fit.with_vcov(vcov=fwl.DriscollKraay("time", lags=lags)), ref.driscoll_kraay("time", lags=lags))


@pytest.mark.parametrize("seed", range(6))
def test_series(seed):
    weighting, absorb = designs.WEIGHTINGS[seed % 2], ("c",) * (seed > 2)
    design = designs.panel(seed, units=1, periods=120, weighting=weighting, absorb=absorb)
    assert_covariance(
        design.fit(vcov=fwl.NeweyWest("time", lags=seed)), design.reference().newey_west("time", lags=seed)
    )


def test_driscoll_kraay_with_frequency_weights():
    design = designs.panel(0, weighting="frequency", absorb=("unit",))
    assert_covariance(
        design.fit(vcov=fwl.DriscollKraay("time", lags=2)), design.reference().driscoll_kraay("time", lags=2)
    )


def test_a_dropped_period_leaves_a_gap():
    design = designs.panel(0, units=1, periods=60, gaps=False)
    design.frame.loc[[10, 11, 30], "y"] = np.nan
    expected = design.reference().newey_west("time", lags=3, periods=design.frame.time)
    assert_matrix(design.fit(vcov=fwl.NeweyWest("time", lags=3)).vcov(), expected.matrix)


def test_rows_of_one_unit_at_one_time_are_refused():
    design = draw_panel(0)
    with pytest.raises(fwl.FwlError, match="time"):
        design.fit(vcov=fwl.NeweyWest("time", lags=2))
    with pytest.raises(fwl.FwlError, match="time"):
        design.fit(vcov=fwl.NeweyWest("time", unit="d", lags=2))
