"""CR2 with Satterthwaite degrees of freedom, and the CR3 jackknife, against the oracle."""

import designs
import pytest
from checks import assert_covariance

# `cl` nests the effect a; `cl2` cuts across every effect.
pytestmark = [pytest.mark.parametrize("cluster", ["cl", "cl2"]), pytest.mark.parametrize("seed", range(25))]


def test_cr2(seed, cluster):
    design = designs.draw(seed)
    assert_covariance(design.fit(vcov="cr2", cluster=cluster), design.reference().cr2(cluster))


def test_cr3(seed, cluster):
    design = designs.draw(seed)
    assert_covariance(design.fit(vcov="cr3", cluster=cluster), design.reference().cr3(cluster))
