"""The covariances that a likelihood model can have."""

from __future__ import annotations

import math
from dataclasses import dataclass

from fwl.errors import FwlError
from fwl.inference.covariance.estimator import Covariance, Estimator, Iid
from fwl.inference.covariance.serial import NeweyWest
from fwl.inference.scores import Scores


@dataclass(frozen=True)
class Information(Iid):
    """The inverse of the observed information, which is right if the likelihood is the true one."""

    def compute(self, scores: Scores) -> Covariance:
        return Covariance(matrix=scores.bread, label="inverse information", df=math.inf)


def for_likelihood(estimator: Estimator) -> Estimator:
    """The estimator as a likelihood model takes it, or a refusal of one that is only for least squares."""
    if estimator.without_leverage != estimator:
        raise FwlError(
            "HC2, HC3, CR2 and CR3 correct for the leverage of least squares, which is not exact in a likelihood "
            "model. Use vcov='hc1', or cluster= alone, whose degrees of freedom allow for few or uneven clusters."
        )
    if isinstance(estimator, NeweyWest):
        raise FwlError(
            "Newey-West errors are only for least squares. In a panel, cluster by unit. For a single series, "
            "fwl.DriscollKraay(time) has the same kernel."
        )
    return Information() if isinstance(estimator, Iid) else estimator
