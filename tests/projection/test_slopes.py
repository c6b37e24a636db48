"""Varying slopes, g[t], against the oracle."""

import designs
import pytest
from checks import assert_close, assert_covariance, assert_estimates

EFFECTS = [("a[t]",), ("b[t]",), ("a[t]", "c"), ("a", "c[t]"), ("b[t]", "c[t]"), ("a", "b[t]", "d[z0]")]


def draw(seed):
    shape = ["crossed", "disconnected", "nested"][seed // len(EFFECTS) % 3]
    weighting = designs.WEIGHTINGS[(seed + seed // len(EFFECTS)) % 3]
    return designs.draw(seed, shape=shape, effects=1, weighting=weighting).but(absorb=EFFECTS[seed % len(EFFECTS)])


@pytest.mark.parametrize("seed", range(18))
def test_random_design(seed):
    design = draw(seed)
    fit, ref = design.fit(), design.reference()
    assert_estimates(fit, ref)
    for vcov, cluster in [("iid", None), ("hc1", None), ("cr1", "cl"), ("cr1", "cl2")]:
        assert_covariance(fit.with_vcov(vcov=vcov, cluster=cluster), ref.covariance(vcov, cluster))


@pytest.mark.parametrize("seed", range(6))
def test_small_sample_corrections(seed):
    design = draw(seed)
    fit, ref = design.fit(), design.reference()
    assert_close(fit.leverage(), ref.leverage)
    for vcov, cluster in [("hc3", None), ("cr2", "cl"), ("cr3", "cl")]:
        assert_covariance(fit.with_vcov(vcov=vcov, cluster=cluster), ref.covariance(vcov, cluster))


@pytest.mark.parametrize("gaps", [False, True])
def test_unit_trends_share_one_direction_with_the_time_effects(gaps):
    design = designs.panel(0, gaps=gaps, absorb=("unit[time]", "time"))
    fit = design.fit()
    assert fit.df_resid == fit.nobs - (2 + 2 * 14 + 18 - 2)
    assert_estimates(fit, design.but(frame=design.frame.assign(time=design.frame.time - 200000)).reference())


def test_a_level_whose_slope_variable_is_constant_costs_one_degree_of_freedom():
    design = designs.panel(0, absorb=("unit[t]",))
    design.frame.loc[design.frame.unit < 3, "t"] = 0.1
    fit = design.fit()
    assert fit.df_resid == fit.nobs - (2 + 2 * 14 - 3)
    assert_estimates(fit, design.reference())
