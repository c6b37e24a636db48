"""CR0 and CR1, one-way and multiway, against the oracle."""

import designs
import numpy as np
import pytest
from checks import assert_covariance, assert_same_fit


@pytest.mark.parametrize("seed", range(45))
def test_one_way(seed):
    design = designs.draw(seed)
    cluster = ["cl", "cl2", "a", "c^d"][seed % 4]
    fit, ref = design.fit(cluster=cluster), design.reference(needs=[cluster])
    assert_covariance(fit, ref.cr1(cluster))
    assert_covariance(fit.with_vcov(vcov="cr1", cluster=cluster), ref.cr1(cluster, textbook=True))
    assert_covariance(fit.with_vcov(vcov="cr0", cluster=cluster), ref.cr0(cluster))


@pytest.mark.parametrize("clusters", [["cl", "cl2"], ["a", "cl2"], ["a", "cl"], ["a", "cl2", "c^d"]], ids="+".join)
def test_multiway(clusters):
    compared = 0
    for seed in range(15):
        design = designs.draw(seed)
        ref = design.reference(needs=clusters)
        if np.linalg.eigvalsh(ref.cr0(*clusters).matrix).min() > 0:  # otherwise it is repaired: see the traps
            assert_covariance(design.fit(cluster=clusters), ref.cr1(*clusters))
            assert_covariance(design.fit(vcov="cr0", cluster=clusters), ref.cr0(*clusters))
            compared += 1
    assert compared >= 8


@pytest.mark.parametrize("shape", ["nested", "disconnected"])
@pytest.mark.parametrize("clusters", [["b"], ["a", "b"]], ids="+".join)
def test_several_nested_effects_come_off_by_their_joint_rank(shape, clusters):
    design = designs.draw(3, shape=shape, rows=600, effects=4).but(terms=("x0",))
    assert_covariance(design.fit(cluster=clusters), design.reference().cr1(*clusters))


def test_spellings():
    design = designs.draw(2).but(terms=("x0",))
    assert_same_fit(design.fit(vcov="hetero"), design.fit(vcov="hc1"))
    assert_same_fit(design.fit(vcov="HC1"), design.fit(vcov="hc1"))
    assert_same_fit(design.fit(vcov="CR1", cluster=["cl"]), design.fit(cluster="cl"))
    assert_same_fit(design.fit(vcov={"CRV1": "cl + cl2"}), design.fit(cluster=["cl", "cl2"]))


def test_with_vcov_leaves_the_first_fit_alone():
    design = designs.draw(2)
    fit, ref = design.fit(cluster="cl"), design.reference()
    assert_covariance(fit.with_vcov(vcov="iid"), ref.iid())
    assert_covariance(fit.with_vcov(cluster="cl2"), ref.cr1("cl2"))
    assert_covariance(fit, ref.cr1("cl"))
