"""Coefficients, residuals, rank and the iid, HC0 and HC1 covariances against the oracle, on random designs."""

import designs
import numpy as np
import pytest
from checks import assert_close, assert_covariance, assert_estimates

import fwl


@pytest.mark.parametrize("seed", range(75))
def test_random_design(seed):
    design = designs.draw(seed)
    fit, ref = design.fit(), design.reference()
    assert_estimates(fit, ref)
    assert_close(fit.fitted(), design.frame.y - ref.resid)
    assert_close(fit.r2, ref.r2)
    if design.absorb:
        assert_close(fit.r2_within, ref.r2_within)
    assert sum(fit.dropped_rows.values()) == len(design.frame) - len(set(ref.rows))
    assert not fit.dropped_terms
    assert_covariance(fit, ref.iid())
    assert_covariance(design.fit(vcov="hc0"), ref.hc(0))
    assert_covariance(fit.with_vcov(vcov="hc1"), ref.hc(1))


@pytest.mark.parametrize("seed", range(6))
def test_singletons_kept(seed):
    design = designs.draw(seed, shape="sparse", effects=1 + seed % 3)
    fit, ref = design.fit(singletons="keep", vcov="hc1"), design.reference(singletons="keep")
    assert_estimates(fit, ref)
    assert_covariance(fit, ref.hc(1))


@pytest.mark.parametrize("absorb", [("c^d",), ("a", "c^d"), ("b^d", "c^d"), ("c", "d", "c^d"), ("a", "cl^c^d")])
def test_cells(absorb):
    design = designs.draw(1, shape="crossed", rows=600, effects=1, missing=True).but(absorb=absorb)
    ref = design.reference()
    assert_estimates(design.fit(), ref)
    colons = design.but(absorb=tuple(effect.replace("^", ":") for effect in absorb))
    assert_estimates(colons.fit(), ref)


@pytest.mark.parametrize("seed", range(10))
def test_projection_gives_the_residuals_of_a_regression(seed):
    design = designs.draw(seed, weighting="analytic" if seed % 2 else None, missing=False).but(intercept=True)
    model = {
        "controls": list(design.controls) or None,
        "absorb": " + ".join(design.absorb) or None,
        "weights": "w" if design.weighting else None,
    }
    expected = design.but(terms=()).reference().resid
    out = fwl.residualize(design.frame, ["y", "x0"], **model)
    assert list(out.columns) == ["y", "x0"]
    assert out.index.equals(design.frame.index)
    assert_close(out.y, expected)
    projection = fwl.Projection(design.frame, **model)
    assert_close(projection.residualize(["y", "x0"]), out, 1e-10)
    assert_close(projection.residualize(design.frame[["y", "x0"]].to_numpy()), out)
    assert_close(projection.residualize(np.asarray(out)), out)
