"""CR3: the jackknife that leaves out one cluster at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.errors import NotEstimable
from fwl.inference.covariance.clustered import cluster_label, cluster_levels
from fwl.inference.covariance.estimator import Covariance, estimate_behind
from fwl.inference.covariance.hat import LeverageCorrected
from fwl.inference.covariance.leave_out import changes_without
from fwl.inference.scores import Scores


@dataclass(frozen=True)
class Jackknife(LeverageCorrected):
    """(G - 1) / G times the sum of squares of the changes in the coefficients."""

    kind = "cr3"

    def compute(self, scores: Scores) -> Covariance:
        (cluster,) = cluster_levels(scores.sample, self.keys)
        found = changes_without(estimate_behind(scores), cluster, "CR3")
        if found.no_instruments.any():
            raise NotEstimable(
                f"CR3 is not defined: the instruments identify nothing without one '{cluster.name}'. Use 'cr1'."
            )
        size = cluster.size
        covariance = Covariance(
            matrix=found.changes.T @ found.changes * ((size - 1) / size),
            label=cluster_label(self.kind, self.keys, [size]),
            df=size - 1,
            most_restrictions=size - 1,
        )
        return covariance.without(np.asarray(found.lost.any(axis=0)), "it is not identified without one cluster")
