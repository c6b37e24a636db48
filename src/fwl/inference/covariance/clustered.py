"""One-way and multiway cluster-robust covariances."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeVar

import numpy as np

from fwl.errors import NotEstimable
from fwl.formula.spec import Absorbed, Key, crossed_key, key_name
from fwl.inference.covariance.cluster_sums import ClusterTotals, cluster_sums, cluster_totals
from fwl.inference.covariance.effective_clusters import effective_clusters, effective_df, joint_df
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.scores import Scores
from fwl.sample.cells import cells_of, one_row_each
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.sample import Sample
from fwl.threads import single_blas

T = TypeVar("T")

MOST_DIMENSIONS = 6

_INDEFINITE = (
    "The multiway covariance matrix is indefinite: it gives some combinations of terms a negative variance. Standard "
    "errors and test() are not affected, but build nothing else on vcov()."
)


@dataclass(frozen=True)
class Clustered(Estimator):
    """CR0, and CR1, which multiplies it by (N - 1) / (N - K') x G / (G - 1).

    With `effective`, each test takes its degrees of freedom from the clusters that carry it; without, from all G.
    With `keep_overlap`, several ways' covariances are added up, and their overlap is not taken away.
    """

    kind: str
    clusters: tuple[Key, ...]
    effective: bool = False
    keep_overlap: bool = False

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.clusters

    @property
    def clusters_within(self) -> tuple[Key, ...]:
        return self.clusters

    @property
    def ways(self) -> tuple[Estimator, ...]:
        if len(self.clusters) == 1:
            return (self,)
        return tuple(replace(self, clusters=(key,)) for key in self.clusters)

    def compute(self, scores: Scores) -> Covariance:
        clusters = cluster_levels(scores.sample, self.clusters)
        with single_blas(scores.sample.size * len(scores.swept.reader.columns)):
            if self.keep_overlap:
                totals, overlap = cluster_totals(scores, clusters), None
            else:
                totals, overlap = _totals_and_overlap(scores, clusters)
        return self.from_totals(
            totals,
            overlap,
            sizes=[levels.size for levels in clusters],
            nobs=scores.sample.nobs,
            parameters=counted_parameters(scores, clusters) if self.kind == "cr1" else 0,
        )

    def from_totals(
        self,
        totals: Sequence[ClusterTotals],
        overlap: np.ndarray | None,
        *,
        sizes: Sequence[int],
        nobs: int,
        parameters: int,
    ) -> Covariance:
        """The covariance from each way's totals and number of clusters, and any correction for their overlap."""
        fewest = min(sizes)
        factor = cr1_factor(nobs, parameters, fewest) if self.kind == "cr1" else 1.0
        label = cluster_label(self.kind, self.clusters, sizes)
        if len(totals) > 1 and overlap is None:
            label += ", overlap left in"

        def covariance(matrix: np.ndarray, carrying: np.ndarray) -> Covariance:
            return Covariance(
                matrix=matrix,
                label=label,
                df=fewest - 1,
                term_df=effective_df(carrying) if self.effective else None,
                effective_clusters=carrying,
                most_restrictions=fewest - 1,
                factor=factor,
            )

        counts = [effective_clusters(way.moments) for way in totals]
        ways = tuple(covariance(way.meat * factor, count) for way, count in zip(totals, counts, strict=True))
        if len(ways) == 1:
            return ways[0]
        summed = np.sum([way.matrix for way in ways], axis=0)
        unrepaired = summed if overlap is None else summed + overlap * factor
        negative = unrepaired.diagonal() < 0
        matrix = np.where(negative & negative[:, None], summed, unrepaired)
        together = covariance(matrix, np.min(counts, axis=0))
        return replace(together, ways=ways, unrepaired=unrepaired, note_if_indefinite=_INDEFINITE)

    def joint_df(self, scores: Scores) -> float:
        clusters = cluster_levels(scores.sample, self.clusters)
        found = []
        for levels, sums in zip(clusters, cluster_sums(scores, clusters), strict=True):
            shares = sums.shares.sum(axis=1)
            found.append(joint_df(scores, levels, shares, sums.masses))
        return min(found)


def cluster_levels(sample: Sample, keys: Sequence[Key]) -> list[Levels]:
    """The clusters of each way, of which there must be at least two."""
    clusters = sample.levels(keys)
    for levels in clusters:
        if levels.size < 2:
            raise NotEstimable(
                f"'{levels.name}' has only one cluster in the rows used, and clustering needs at least two. "
                "Cluster on something finer, or use vcov='hc1'."
            )
    return clusters


def cluster_label(kind: str, keys: Sequence[Key], sizes: Sequence[int]) -> str:
    """How a clustered covariance is named in a summary."""
    ways = (f"{key_name(key)} ({size:,} clusters)" for key, size in zip(keys, sizes, strict=True))
    return f"{kind.upper()} clustered by {' and '.join(ways)}"


def cr1_factor(nobs: int, parameters: int, clusters: int) -> float:
    """The small-sample factor of CR1."""
    return (nobs - 1) / (nobs - parameters) * clusters / (clusters - 1)


def counted_parameters(scores: Scores, clusters: Sequence[Levels]) -> int:
    """K', the rank of the design in which all intercepts that are nested in a cluster count as one."""
    nested = nested_effects(scores.sample, scores.effects, clusters)
    if not nested:
        return scores.rank
    if len(nested) == 1:  # every level is in use, so the intercepts of one effect are independent
        (levels,) = scores.sample.levels([nested[0].key])
        return scores.rank - levels.size + 1
    from fwl.projection.structure import rank_of_intercepts

    return scores.rank - rank_of_intercepts(scores.sample, nested) + 1


def nested_effects(sample: Sample, effects: Sequence[Absorbed], clusters: Sequence[Levels]) -> list[Absorbed]:
    """The effects whose levels each lie inside one cluster, in some way of clustering."""
    return [effect for effect in effects if any(_inside(sample, effect.key, one) for one in clusters)]


def _inside(sample: Sample, key: Key, cluster: Levels) -> bool:
    from fwl.kernels.levels import find_parents

    (fine,) = sample.levels([key])
    if set(cluster.key) <= set(key) or fine.size < cluster.size:
        return set(cluster.key) <= set(key)

    # A table of each level's cluster, or None once a level has been seen in two.
    def work(partitions: Iterator[SamplePartition]) -> np.ndarray | None:
        parents = np.full(fine.size, -1)
        conflicts = sum(
            not find_parents(partition.codes(fine), partition.codes(cluster), parents) for partition in partitions
        )
        return None if conflicts else parents

    def merge(a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray | None:
        return None if a is None or b is None or ((a != b) & (a >= 0) & (b >= 0)).any() else np.maximum(a, b)

    def check() -> bool:
        effects = cells_of(sample).effects.values() if sample.rules.effects else ()
        codes = {effect.levels: effect.codes for effect in effects}
        if cluster in codes and fine in codes:
            return bool(find_parents(codes[fine], codes[cluster], np.full(fine.size, -1)))
        return sample.fold(work, merge, [*key, *cluster.key]) is not None

    return sample.remember(("nested", key, cluster.key), check)


def _totals_and_overlap(scores: Scores, clusters: Sequence[Levels]) -> tuple[list[ClusterTotals], np.ndarray | None]:
    """Each way's totals, and the inclusion-exclusion correction for the overlap of several ways."""
    overlaps = signed_overlaps(scores.sample, clusters)
    cells = [levels for _, levels in overlaps]
    groupings = list(dict.fromkeys([*clusters, *filter(None, cells)]))
    totals = dict(zip(groupings, cluster_totals(scores, groupings), strict=True))
    meats: dict[Levels | None, np.ndarray] = {levels: own.meat for levels, own in totals.items()}
    if None in cells:
        meats[None] = scores.squares(repeats=False)
    overlap = np.sum([sign * meats[levels] for sign, levels in overlaps], axis=0) if overlaps else None
    return [totals[levels] for levels in clusters], overlap


def signed_subsets(ways: Sequence[T]) -> list[tuple[int, tuple[T, ...]]]:
    """Every two or more ways of clustering, after the sign that inclusion-exclusion gives their overlap."""
    return [((-1) ** (size + 1), subset) for size in range(2, len(ways) + 1) for subset in combinations(ways, size)]


def signed_overlaps(sample: Sample, clusters: Sequence[Levels]) -> list[tuple[int, Levels | None]]:
    """The cells in which ways of clustering overlap, each after its sign. None stands for cells of one row each."""
    return [(sign, _overlap_cells(sample, subset)) for sign, subset in signed_subsets(clusters)]


def _overlap_cells(sample: Sample, crossed: Sequence[Levels]) -> Levels | None:
    """The cells of several ways of clustering; None if each row is its own, when no table of sums is needed."""
    if one_row_each(sample, crossed):
        return None
    (cells,) = sample.levels([crossed_key(levels.key for levels in crossed)])
    return cells if cells.size < sample.size else None
