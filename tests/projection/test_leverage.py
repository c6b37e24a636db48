"""Leverage of the whole design, HC2 and HC3 against the oracle."""

import designs
import pytest
from checks import assert_close, assert_covariance


@pytest.mark.parametrize("seed", range(45))
def test_random_design(seed):
    design = designs.draw(seed)
    fit, ref = design.fit(vcov="hc2"), design.reference()
    assert_close(fit.leverage(), ref.leverage)
    assert_covariance(fit, ref.hc(2))
    assert_covariance(fit.with_vcov(vcov="hc3"), ref.hc(3))


def test_kept_singletons_add_nothing():
    design = designs.draw(4, shape="sparse", effects=2, weighting="analytic")
    fit, ref = design.fit(vcov="hc3", singletons="keep"), design.reference(singletons="keep")
    assert_close(fit.leverage(), ref.leverage)
    assert_covariance(fit, ref.hc(3))
