"""What stands for each row's error in the covariance of an average effect.

A row's gap is measured from the mean of its *peers*: the rows of its cohort and period, or the comparison rows of its
period. That mean holds the row's own cluster, so among few clusters the residual is too small, and in one it is zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fwl.data.ids import factorize
from fwl.estimation.free_parts import noise_in_row
from fwl.inference.covariance.clustered import nested_effects
from fwl.linalg.arrays import reciprocal
from fwl.linalg.noise import DOUBLE
from fwl.models.staggered.counterfactual import Counterfactual
from fwl.models.staggered.panel import StaggeredPanel
from fwl.sample.partition import Levels

# A cluster that keeps less than this share of its error's variance is alone among its peers.
_LEAST_KEPT = 1e-12


class RowErrors(NamedTuple):
    """Arrays by row."""

    residuals: np.ndarray
    unseen: np.ndarray  # the share of the row's part in a variance that no residual shows
    kept: np.ndarray | None = None  # if the residuals were scaled: the share of the error's variance that they had


def row_errors(
    panel: StaggeredPanel,
    fit: Counterfactual,
    clusters: Sequence[Levels],
    *,
    targets: np.ndarray,
    peers: np.ndarray,
    scaled: bool,
) -> RowErrors:
    """Each row's residual: as the textbook has it, or `scaled` to the size of its error. See `Comparison`."""
    rows = _WeightedClusters(panel.weights, [panel.sample.partition().codes(levels) for levels in clusters])
    by_unit = all(levels.key == panel.study.unit for levels in clusters)
    kept = rows.kept(peers, one_row_each=by_unit and not panel.has_repeats)
    alone, is_comparison = kept == 0, peers < panel.adoption.never
    residuals = fit.gaps - rows.means(fit.gaps, peers) * targets
    if np.abs(residuals).max() <= noise_in_row(fit.design, fit.estimate.residual) + DOUBLE * np.abs(fit.gaps).max():
        residuals[:] = 0.0
    if not scaled:
        return RowErrors(residuals, unseen=alone & (targets | is_comparison))

    kept[alone] = 1.0
    unseen = alone & is_comparison
    for levels in _further_levels(panel, clusters):
        codes = panel.sample.partition().codes(levels).astype(np.intp)
        fitted = slice(None) if fit.fitted is None else fit.fitted
        own = np.ones(len(codes))
        own[fitted] = rows.at(fitted).kept(codes[fitted])
        kept *= np.where(own > 0, own, 1.0)
        if fit.fitted is not None:
            # The only comparison of m treated rows has m² times their part, of which their own gaps show m.
            served = np.bincount(codes, targets).take(codes)
            unseen = np.maximum(unseen, (own == 0) * (1 - 1 / np.maximum(served, 1)))
    residuals /= np.sqrt(kept)
    if (alone & targets).any():
        events = (panel.periods - panel.starts)[targets]
        residuals[alone & targets] = _pooled_by_event(fit.gaps[targets], events, rows.at(targets))[alone[targets]]
    return RowErrors(residuals, unseen, kept)


def _further_levels(panel: StaggeredPanel, clusters: Sequence[Levels]) -> list[Levels]:
    """The levels of the effects beyond the unit and the time, unless they lie inside clusters."""
    further = panel.study.spec.effects[2:]
    nested = nested_effects(panel.sample, further, clusters)
    return panel.sample.levels([effect.key for effect in further if effect not in nested])


@dataclass(frozen=True)
class _WeightedClusters:
    """Each row's weight, and its cluster in each way of clustering."""

    weights: np.ndarray
    ways: Sequence[np.ndarray]

    def at(self, rows: np.ndarray | slice) -> _WeightedClusters:
        """Some of the rows."""
        return _WeightedClusters(self.weights[rows], [codes[rows] for codes in self.ways])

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


def _pooled_by_event(gaps: np.ndarray, events: np.ndarray, rows: _WeightedClusters) -> np.ndarray:
    """Gaps measured from the mean of all cohorts at their event time, and scaled to their errors' size.

    An event time that one cluster has alone joins the nearest that several share. Differences between the cohorts'
    effects then count as noise, which errs on the large side.
    """
    pools = events - events.min()
    shared = np.unique(pools[rows.kept(pools) > 0])
    pools = ((shared[1:] + shared[:-1]) / 2).searchsorted(pools)
    return (gaps - rows.means(gaps, pools)) * np.sqrt(reciprocal(rows.kept(pools)))
