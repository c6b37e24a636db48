"""Designs large enough to reach each solver, which is chosen from the structure of the effects."""

from functools import cache

import designs
import pytest
from checks import assert_close, assert_covariance, assert_estimates

GRAPHS = {
    "mixed": {"effects": 3, "weighting": "analytic", "missing": True},
    "chain": {"effects": 2, "weighting": None, "missing": False},
    "mobility": {"effects": 4, "weighting": "analytic", "missing": True},
    "gravity": {"effects": 3, "weighting": None, "missing": True},
}


@cache
def solved(shape):
    design = designs.draw(7, shape=shape, rows=3600, **GRAPHS[shape])
    return design, design.reference()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shape", GRAPHS)
def test_estimates(shape, threads, split_finely):
    design, ref = solved(shape)
    if threads > 1:
        split_finely()
    fit = design.fit(threads=threads)
    assert_estimates(fit, ref)
    assert_covariance(fit, ref.iid())
    assert_covariance(fit.with_vcov(vcov="hc1"), ref.hc(1))
    assert_covariance(fit.with_vcov(cluster="cl"), ref.cr1("cl"))


@pytest.mark.parametrize("shape", GRAPHS)
def test_leverage(shape):
    design, ref = solved(shape)
    fit = design.fit(vcov="hc3")
    assert_close(fit.leverage(), ref.leverage)
    assert_covariance(fit, ref.hc(3))


@pytest.mark.parametrize("shape", ["mobility", "gravity"])
def test_cr2(shape):
    design, ref = solved(shape)
    assert_covariance(design.fit(vcov="cr2", cluster="cl"), ref.cr2("cl"))
