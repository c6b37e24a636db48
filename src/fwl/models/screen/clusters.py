"""A screen's clustered covariance from the scores that the grouped sums add up, which saves a fit for each signal."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fwl.formula.spec import Key
from fwl.formula.variable import Variable
from fwl.inference.covariance.cluster_sums import ClusterTotals
from fwl.inference.covariance.clustered import Clustered, nested_effects
from fwl.inference.covariance.estimator import Covariance
from fwl.kernels.group_scores import MASS, XX, XY
from fwl.kernels.group_solve import Moments
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.scores import Groupings, ScoreSums
from fwl.sample.cells import one_row_each
from fwl.sample.sample import Sample

# A variance below this share of the classical one is left to a fit, which checks whether the scores cancel.
# It is above any share at which that check begins.
SUSPECT_SHARE = 0.25
# The rows' squared scores are a difference of sums, of which so much must survive in the variance ...
_SURVIVING = 1e-5
# ... and which must be large enough that none of their terms that matter has underflowed.
_LEAST_SQUARES = 1e-250

# Ids whose combinations are clusters, in no order.
_Ids = frozenset[Variable]


class SignalScores(NamedTuple):
    """One signal's part of `ScoreSums`."""

    by_cluster: np.ndarray
    by_row: np.ndarray
    seen_in_two: np.ndarray

    @classmethod
    def of(cls, sums: ScoreSums | None, signal: int) -> SignalScores | None:
        """The part, if there is one that holds."""
        if sums is None or sums.in_doubt[signal]:
            return None
        return cls(sums.tables.by_cluster[signal], sums.tables.by_row[signal], sums.seen_in_two[signal])


@dataclass(frozen=True, kw_only=True)
class ScreenClusters:
    """The ways of clustering and their intersections, and where the sums of each are found."""

    estimator: Clustered
    groupings: Groupings
    stretches: dict[_Ids, slice]  # of the tables, for each that is among the groupings
    groups: _Ids  # these have their sums in the moments; in any others, each row is a cluster of its own
    nested: bool  # whether the absorbed effect is nested in one way in the whole panel, and so for every signal

    def covariance(self, scores: SignalScores, moments: Moments, *, estimate: float, rss: float) -> Covariance | None:
        """The covariance of one signal's slope, or None if only a fit can be trusted with it."""
        xx, nobs = moments.xx.sum(), int((moments.rows - moments.singletons).sum())
        columns = int(moments.control_rank.sum()) + 1
        rank = columns + int(moments.absorbed_rank.sum())
        # An effect that is not nested in the panel may still be nested in this signal's rows.
        if nobs <= rank or not scores.seen_in_two.all():
            return None

        ways = [self._sums(frozenset(key), scores, moments) for key in self.estimator.clusters]
        sizes = [int(np.count_nonzero(way[MASS])) for way in ways]
        if min(sizes) < 2:
            return None
        with np.errstate(all="ignore"):
            totals = [_totals(way, estimate=estimate, xx=xx) for way in ways]
            overlap, lost = self._overlap(scores, moments, estimate=estimate)
            covariance = self.estimator.from_totals(
                totals,
                np.array([[overlap]]) if len(ways) > 1 else None,
                sizes=sizes,
                nobs=nobs,
                parameters=columns + 1 if self.nested else rank,
            )
            least = SUSPECT_SHARE * rss / (nobs - rank) / xx
        variances = np.array([one.matrix[0, 0] for one in (covariance, *covariance.ways)])
        is_plain = np.isfinite([overlap, *variances]).all() and variances.min() > least and variances[0] > lost
        return covariance if is_plain else None

    def _sums(self, ids: _Ids, scores: SignalScores, moments: Moments) -> np.ndarray:
        """By product and cluster."""
        if ids == self.groups:
            return np.array([moments.xy, moments.xx, moments.fitted_weight * (moments.rows > moments.singletons)])
        return scores.by_cluster[self.stretches[ids]].T

    def _overlap(self, scores: SignalScores, moments: Moments, *, estimate: float) -> tuple[float, float]:
        """The inclusion-exclusion correction, and the variance below which it has too few digits."""
        xx, overlap, lost = moments.xx.sum(), 0.0, 0.0
        for crossed in _intersections(self.estimator.clusters):
            ids = frozenset().union(*crossed)
            if ids == self.groups or ids in self.stretches:
                sums = self._sums(ids, scores, moments)
                meat = np.square((sums[XY] - estimate * sums[XX]) / xx).sum()
            else:
                xy_xy, xy_xx, xx_xx = scores.by_row
                meat = (xy_xy - 2 * estimate * xy_xx + estimate**2 * xx_xx) / xx / xx
                lost = _SURVIVING * xy_xy / xx / xx if min(xy_xy, xx_xx) > _LEAST_SQUARES else np.inf
            overlap += (-1) ** (len(crossed) + 1) * meat
        return overlap, lost


def _totals(sums: np.ndarray, *, estimate: float, xx: float) -> ClusterTotals:
    scores = (sums[XY] - estimate * sums[XX]) / xx
    return ClusterTotals.of(scores[:, None], sums[XX, :, None] / xx, sums[MASS] / sums[MASS].max())


def _intersections(ways: tuple[Key, ...]) -> list[tuple[Key, ...]]:
    return [crossed for size in range(2, len(ways) + 1) for crossed in combinations(ways, size)]


def screen_clusters(sample: Sample, grouped: GroupedDesign, estimator: Clustered) -> ScreenClusters:
    """Find once, in the whole panel, what all signals' clusters have in common."""
    groups, ways = frozenset(grouped.model.by), sample.levels(estimator.clusters)
    tabled = {frozenset(way.key): way for way in ways if frozenset(way.key) != groups}
    effects = grouped.rules.effects
    nested = bool(nested_effects(sample, effects, ways))
    checked = len(tabled) if effects and not nested else 0
    for crossed in _intersections(estimator.clusters):
        key = tuple(dict.fromkeys(variable for way in crossed for variable in way))
        ids = frozenset(key)
        if ids != groups and ids not in tabled and not one_row_each(sample, sample.levels(crossed)):
            (cells,) = sample.levels([key])
            if cells.size < sample.size:
                tabled[ids] = cells
    groupings = Groupings(levels=tuple(tabled.values()), checked=checked)
    stretches = dict(zip(tabled, map(slice, groupings.starts[:-1], groupings.starts[1:]), strict=True))
    return ScreenClusters(estimator=estimator, groupings=groupings, stretches=stretches, groups=groups, nested=nested)
