"""Two-stage least squares against the oracle."""

import designs
import pytest
from checks import assert_covariance, assert_estimates, assert_same_fit

import fwl

MODELS = [
    {"endogenous": ("d0",), "instruments": ("z0",)},
    {"endogenous": ("d0",), "instruments": ("z0", "z2"), "terms": ()},
    {"endogenous": ("d0", "d1"), "instruments": ("z0", "z1")},
    {"endogenous": ("d0", "d1"), "instruments": ("z0", "z1", "z2")},
]


def draw(seed):
    design = designs.draw(seed).but(**MODELS[seed % 4])
    return design if design.terms else design.but(intercept=True)


@pytest.mark.parametrize("seed", range(25))
def test_random_design(seed):
    design = draw(seed)
    fit, ref = design.fit(), design.reference()
    assert_estimates(fit, ref)
    assert_covariance(fit, ref.iid(), ref.terms)
    for vcov, cluster in [("hc0", None), ("hc1", None), ("cr0", "cl2"), ("cr1", "cl")]:
        assert_covariance(fit.with_vcov(vcov=vcov, cluster=cluster), ref.covariance(vcov, cluster), ref.terms)


@pytest.mark.parametrize(("vcov", "cluster"), [("hc2", None), ("hc3", None), ("cr2", "cl"), ("cr3", "cl2")])
@pytest.mark.parametrize("seed", range(8))
def test_small_sample_corrections(seed, vcov, cluster):
    design = draw(seed)
    ref = design.reference()
    assert_covariance(design.fit(vcov=vcov, cluster=cluster), ref.covariance(vcov, cluster), ref.terms)


def test_serial_correlation():
    design = designs.panel(0, absorb=("unit",), weighting="analytic", **MODELS[3])
    ref = design.reference()
    within_units = design.fit(vcov=fwl.NeweyWest("time", "unit", lags=2))
    assert_covariance(within_units, ref.newey_west("time", "unit", lags=2), ref.terms)
    assert_covariance(design.fit(vcov=fwl.DriscollKraay("time", lags=2)), ref.driscoll_kraay("time", lags=2), ref.terms)


def test_both_spellings():
    frame = designs.draw(0).frame
    brackets = fwl.regress("y ~ x0 + [d0 + d1 ~ z0 + z1 + z2] | a + b", frame)
    assert_same_fit(fwl.regress("y ~ x0 | a + b | d0 + d1 ~ z0 + z1 + z2", frame), brackets)


def test_a_missing_instrument_drops_the_row_from_both_stages():
    design = draw(3)
    design = design.but(frame=design.frame.assign(z2=design.frame.z2.mask(design.frame.cl2 == 3)))
    assert_estimates(design.fit(), design.reference())


def test_too_few_instruments_are_refused():
    with pytest.raises(fwl.FwlError, match="instrument"):
        fwl.regress("y ~ x0 + [d0 + d1 ~ z0]", designs.draw(0).frame)
