"""The routes that only larger designs take: Lanczos in big clusters, and the sparse inverse for leverage."""

import designs
import numpy as np
import pytest
from checks import assert_close, assert_covariance

import fwl


@pytest.mark.parametrize("vcov", ["cr2", "cr3"])
@pytest.mark.parametrize("cluster", ["cl", "cl2"])
@pytest.mark.parametrize(("shape", "weighting"), [("mixed", None), ("mobility", "analytic"), ("gravity", "analytic")])
def test_few_large_clusters(shape, weighting, cluster, vcov):
    design = designs.draw(0, shape=shape, rows=720, effects=3, weighting=weighting, missing=False)
    design = design.but(frame=design.frame.assign(cl=design.frame.cl % 4, cl2=design.frame.cl2 % 4))
    assert_covariance(design.fit(vcov=vcov, cluster=cluster), design.reference().covariance(vcov, cluster))


@pytest.mark.parametrize("weighting", [None, "analytic"])
def test_many_small_clusters_crossed_by_the_largest_effect(weighting):
    design = designs.draw(0, shape="mixed", rows=600, effects=2, weighting=weighting, missing=False)
    design = design.but(frame=design.frame.assign(cl=np.arange(600) % 151))
    assert_covariance(design.fit(vcov="cr2", cluster="cl"), design.reference().covariance("cr2", "cl"))


@pytest.mark.parametrize("rows", [240, 1200])
def test_a_term_that_one_cluster_identifies(rows):
    design = designs.draw(0, shape="crossed", rows=rows, weighting=None, missing=False).but(absorb=("c",))
    frame = design.frame.assign(cl2=design.frame.cl2 % 6, treated=lambda d: (d.cl2 == 0) * 1.0)
    design = design.but(frame=frame, terms=("x0", "treated"))
    ref = design.reference()
    assert_covariance(design.fit(vcov="cr2", cluster="cl2"), ref.cr2("cl2"))
    with pytest.warns(fwl.FwlWarning, match="'treated'"):
        errors = design.fit(vcov="cr3", cluster="cl2").se()
    assert_close(errors, [ref.cr3("cl2").se[0], np.nan])


@pytest.mark.parametrize("absorb", [("a", "b", "c"), ("a[t]", "b"), ("a", "b[t]", "c")])
@pytest.mark.parametrize("shape", ["chain", "mobility"])
def test_leverage_through_several_rounds_of_elimination(shape, absorb):
    design = designs.draw(1, shape=shape, rows=2400, missing=False).but(absorb=absorb, intercept=True)
    fit, ref = design.fit(), design.reference()
    assert fit.df_resid == ref.df_resid
    assert_close(fit.leverage(), ref.leverage)


def test_limits_name_the_alternative(monkeypatch):
    design = designs.draw(0, shape="mixed", rows=2400, effects=3, missing=False)
    monkeypatch.setattr("fwl.projection.inverse.MOST_CORE_LEVELS", 50)
    monkeypatch.setattr("fwl.inference.covariance.hat.MOST_DENSE_COLUMNS", 50)
    with pytest.raises(fwl.FwlError, match="hc1"):
        design.fit(vcov="hc3")
    with pytest.raises(fwl.FwlError, match="cr1"):
        design.fit(vcov="cr2", cluster="cl2")
