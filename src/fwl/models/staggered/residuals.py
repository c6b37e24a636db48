"""What stands for each row's error in the covariance of an average effect.

A row's gap is measured from the mean of its *peers*: the rows of its cohort and period, or the comparison rows of its
period. That mean holds the row's own cluster, so among few clusters the residual is too small, and in one it is zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.data.ids import factorize
from fwl.linalg.arrays import reciprocal

# A cluster that keeps less than this share of its error's variance is alone among its peers.
_LEAST_KEPT = 1e-12


@dataclass(frozen=True)
class WeightedClusters:
    """Each row's weight, and its cluster in each way of clustering."""

    weights: np.ndarray
    ways: Sequence[np.ndarray]

    def at(self, rows: np.ndarray) -> WeightedClusters:
        """Some of the rows."""
        return WeightedClusters(self.weights[rows], [codes[rows] for codes in self.ways])

    def means(self, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """For each row, the weighted mean of its group."""
        totals = np.bincount(groups, self.weights)
        return (np.bincount(groups, self.weights * values) * reciprocal(totals)).take(groups)

    def kept(self, groups: np.ndarray, *, one_row_each: bool = False) -> np.ndarray:
        """The share of a cluster's variance that is left once its group's mean is taken out; 0 if it is alone.

        With h for the clusters' shares of the group's weight it is 1 - 2h + sum(h²), if clusters vary alike.
        `one_row_each` promises that no cluster has two rows in one group.
        """
        row_shares = reciprocal(np.bincount(groups, self.weights)).take(groups)
        row_shares *= self.weights
        least = None
        for clusters in self.ways:
            shares = row_shares
            if not one_row_each:
                pairs = factorize(groups.astype(np.int64) * (int(clusters.max()) + 1) + clusters).codes
                shares = np.bincount(pairs, row_shares).take(pairs)
            kept = (1 + np.bincount(groups, row_shares * shares)).take(groups)
            kept -= 2 * shares
            least = kept if least is None else np.minimum(least, kept)
        assert least is not None
        least[least < _LEAST_KEPT] = 0.0
        return least


def pooled_by_event(gaps: np.ndarray, events: np.ndarray, rows: WeightedClusters) -> np.ndarray:
    """Gaps measured from the mean of all cohorts at their event time, and scaled to their errors' size.

    An event time that one cluster has alone joins the nearest that several share. Differences between the cohorts'
    effects then count as noise, which errs on the large side.
    """
    pools = events - events.min()
    shared = np.unique(pools[rows.kept(pools) > 0])
    pools = ((shared[1:] + shared[:-1]) / 2).searchsorted(pools)
    return (gaps - rows.means(gaps, pools)) * np.sqrt(reciprocal(rows.kept(pools)))
