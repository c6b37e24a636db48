"""One-way and multiway cluster-robust covariances."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fwl.errors import FwlError
from fwl.estimation.design import Design
from fwl.estimation.solve import Estimate
from fwl.inference.covariance import Covariance, Estimator
from fwl.inference.scores import score_squares, score_sums
from fwl.model.cells import cells_of, one_row_each
from fwl.model.chunk import Chunk, Levels
from fwl.model.spec import Absorbed, Key
from fwl.threads import single_blas

MOST_DIMENSIONS = 6


@dataclass(frozen=True)
class Clustered(Estimator):
    """CR0, and CR1, which multiplies it by (N - 1) / (N - K') x G / (G - 1)."""

    kind: str
    clusters: tuple[Key, ...]

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.clusters

    @property
    def unstreamable(self) -> str | None:
        return self.kind.upper() if self.kind in ("cr2", "cr3") else None

    @property
    def plain(self) -> Estimator:
        return Clustered("cr0", self.clusters)

    def compute(self, estimate: Estimate) -> Covariance:
        clusters = cluster_levels(estimate.design, self.clusters)
        fewest = min(levels.size for levels in clusters)
        with single_blas(estimate.design.sample.size * len(estimate.residual)):
            one_way, overlap = _meats(estimate, clusters)
        matrix, notes = one_way + overlap, []
        if len(clusters) > 1 and (matrix.diagonal() < 0).any():
            matrix = one_way
            notes.append(
                "Multiway clustering gave a negative variance. It is repaired by leaving out the correction for the "
                "overlap between dimensions, which errs on the large side."
            )
        factor = cr1_factor(estimate, clusters) if self.kind == "cr1" else 1.0
        label = cluster_label(self.kind, clusters)
        return Covariance(matrix * factor, label, fewest - 1, None, fewest - 1, tuple(notes), factor)


def cluster_levels(design: Design, keys: Sequence[Key]) -> list[Levels]:
    """The clusters of each dimension, of which there must be at least two."""
    clusters = design.sample.levels(keys)
    for levels in clusters:
        if levels.size < 2:
            raise FwlError(
                f"'{levels.name}' has only one cluster in the rows used, and clustering needs at least two. "
                "Cluster on something finer, or use vcov='hc1'."
            )
    return clusters


def cluster_label(kind: str, clusters: Sequence[Levels]) -> str:
    """How a clustered covariance is named in a summary."""
    return f"{kind.upper()} clustered by " + " and ".join(f"{one.name} ({one.size:,} clusters)" for one in clusters)


def cr1_factor(estimate: Estimate, clusters: Sequence[Levels]) -> float:
    """The small-sample factor. Intercepts nested in a cluster cost no degrees of freedom beyond the constant."""
    design, fewest = estimate.design, min(levels.size for levels in clusters)
    nested, parameters = nested_effects(design, clusters), estimate.rank
    if nested:
        from fwl.projection.effects import rank_of_intercepts

        parameters -= rank_of_intercepts(design.sample, nested) - 1
    return (estimate.nobs - 1) / (estimate.nobs - parameters) * fewest / (fewest - 1)


def nested_effects(design: Design, clusters: Sequence[Levels]) -> list[Absorbed]:
    """The absorbed effects of which each level lies inside one cluster, in some dimension."""
    return [effect for effect in design.spec.effects if any(_inside(design, effect.key, one) for one in clusters)]


def _inside(design: Design, key: Key, cluster: Levels) -> bool:
    from fwl.kernels.levels import find_parents

    sample = design.sample
    (fine,) = sample.levels([key])
    if set(cluster.key) <= set(key) or fine.size < cluster.size:
        return set(cluster.key) <= set(key)

    # A table of each level's cluster, or None once a level has been seen in two.
    def work(chunks: Iterator[Chunk]) -> np.ndarray | None:
        parents = np.full(fine.size, -1)
        conflicts = sum(not find_parents(chunk.codes(fine), chunk.codes(cluster), parents) for chunk in chunks)
        return None if conflicts else parents

    def merge(a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray | None:
        return None if a is None or b is None or ((a != b) & (a >= 0) & (b >= 0)).any() else np.maximum(a, b)

    def check() -> bool:
        codes = {effect.levels: effect.codes for effect in cells_of(sample).effects.values()}
        if cluster in codes:
            return bool(find_parents(codes[fine], codes[cluster], np.full(fine.size, -1)))
        return sample.fold(work, merge, [*key, *cluster.key]) is not None

    return sample.remember(("nested", key, cluster.key), check)


def _meats(estimate: Estimate, clusters: Sequence[Levels]) -> tuple[np.ndarray, np.ndarray | float]:
    """The sum of the one-way covariances, and the inclusion-exclusion correction for their overlap."""
    sample = estimate.design.sample
    subsets = [subset for size in range(1, len(clusters) + 1) for subset in combinations(clusters, size)]
    # Where every row is its own cell, no table of sums is needed.
    keys = [
        None if s[1:] and one_row_each(sample, s) else tuple(dict.fromkeys(v for one in s for v in one.key))
        for s in subsets
    ]
    found = iter(sample.levels([key for key in keys if key]))
    cells = [next(found) if key else None for key in keys]
    grouped = [levels for levels in dict.fromkeys(cells) if levels and levels.size < sample.size]
    meats: dict[Levels | None, np.ndarray] = {
        one: sums.T @ sums for one, sums in zip(grouped, score_sums(estimate, grouped) if grouped else [], strict=True)
    }
    by_row = score_squares(estimate, repeats=False) if set(cells) - set(grouped) else None
    signed = [
        (-1) ** (len(subset) + 1) * meats.get(levels, by_row) for subset, levels in zip(subsets, cells, strict=True)
    ]
    return np.sum(signed[: len(clusters)], axis=0), np.sum(signed[len(clusters) :], axis=0)
