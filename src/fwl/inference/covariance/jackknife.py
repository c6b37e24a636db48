"""CR3: the jackknife that leaves out one cluster at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.errors import NotEstimable
from fwl.estimation.solve import Estimate
from fwl.estimation.wild import refitted_changes
from fwl.inference.covariance.clustered import cluster_label, cluster_levels
from fwl.inference.covariance.estimator import Covariance, estimate_behind
from fwl.inference.covariance.hat import LeverageCorrected
from fwl.inference.covariance.leave_out import Changes, changes_without
from fwl.inference.scores import Scores
from fwl.sample.partition import Levels


@dataclass(frozen=True)
class Jackknife(LeverageCorrected):
    """(G - 1) / G times the sum of squares of the changes in the coefficients."""

    kind = "cr3"

    def compute(self, scores: Scores) -> Covariance:
        (cluster,) = cluster_levels(scores.sample, self.keys)
        estimate = estimate_behind(scores)
        found = changes_without(estimate, cluster, "CR3")
        _refit_wild_clusters(found, estimate, cluster)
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


def _refit_wild_clusters(found: Changes, estimate: Estimate, cluster: Levels) -> None:
    """Replace the changes that downdating cannot give."""
    codes = estimate.design.sample.partition().codes(cluster)
    for code, places, changes in refitted_changes(estimate, codes):
        found.changes[code, places] = changes
        found.lost[code, places] = found.no_instruments[code] = False
