"""How an experiment was randomised: its strata, the clusters, and what to do where a stratum is small.

A cell is one arm of one stratum. Where cells hold a single row or cluster, as in matched pairs, nothing within them
shows the variance. Such strata are merged into one, in which each row is weighted by the inverse of its chance of its
arm, and the variance comes from how the strata differ.

The same is done where weights or the sizes of clusters are uneven and cells hold few of them. A cell's mean is then a
ratio of sums, whose bias stays as strata are added while the standard error shrinks.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.level_values import shown
from fwl.errors import FwlError, NotEstimable, listing
from fwl.formula.spec import Key, key_name
from fwl.linalg.arrays import reciprocal
from fwl.models.randomised.arms import Arms
from fwl.sample.labels import own_names
from fwl.sample.sample import Sample

LACKING_AN_ARM = "in a stratum that lacks an arm"
# Small strata are merged if they carry more than this share of the variance. Below it, they borrow the others'.
_NOTABLE_SHARE = 0.1
# Over S like strata with n to an arm, the squared bias over the variance grows as S * unevenness / n. A stratum is
# small if n is below this many times S * unevenness, which keeps the bias near a fifth of a standard error or less.
_BIAS_MARGIN = 2
# Fewer strata than this are not merged for their bias, since they would leave too few degrees of freedom.
_MANY = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Assignment:
    """The rows of an experiment, and how they are grouped. Every array is by sample row."""

    sample: Sample
    arms: Arms
    clusters: np.ndarray | None  # the rows whose errors may be correlated
    strata: np.ndarray | None = None  # after merging; None if there is only one
    weights: np.ndarray | None = None  # the user's, times the inverse chance of the arm in small strata
    stratum_count: int = 0  # before merging
    small: np.ndarray | None = None  # the row's stratum among the small ones, or -1; None if none was merged
    balanced: bool = True  # whether each small stratum's arms have equal weight
    nested: bool = True  # whether each cluster lies in one cell
    notes: tuple[str, ...] = ()

    @property
    def small_count(self) -> int:
        """The number of strata that were merged."""
        return 0 if self.small is None else int(self.small.max()) + 1


def find_assignment(sample: Sample, arms: Arms, strata: Key, cluster: Key) -> Assignment:
    """Drop the strata that lack an arm, and merge the small ones."""
    notes: list[str] = []
    if strata:
        sample, arms, notes = _with_every_arm(sample, arms, strata)
    clusters = _codes(sample, cluster) if cluster else None
    mixed = clusters is not None and count_clusters(clusters, arms.codes, arms.size).sum() > clusters.max() + 1
    if mixed:
        notes.append(
            f"'{arms.name}' varies within '{key_name(cluster)}', so rows are taken as assigned one by one, and the "
            "clusters only for the errors. If whole clusters were assigned, use the arm that each was assigned to."
        )
    weights = sample.partition().weights
    plain = Assignment(
        sample=sample, arms=arms, clusters=clusters, weights=weights, nested=not mixed, notes=tuple(notes)
    )
    if not strata:
        return plain
    codes = _codes(sample, strata)
    count = int(codes.max()) + 1
    stratified = replace(plain, strata=codes if count > 1 else None, stratum_count=count)
    return stratified if count == 1 else _with_small_merged(stratified, codes, rows_assigned=mixed or not cluster)


def _codes(sample: Sample, key: Key) -> np.ndarray:
    (levels,) = sample.levels([key])
    return sample.partition().codes(levels).view(np.int32)


def cell_codes(strata: np.ndarray, arms: Arms) -> np.ndarray:
    """Each row's cell, with the arm changing fastest."""
    cells = np.multiply(strata, arms.size, dtype=np.intp)
    cells += arms.codes
    return cells


def count_clusters(clusters: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    """How many clusters have rows in each of `size` groups."""
    clusters = clusters.astype(np.intp)
    some_group = np.zeros(clusters.max() + 1, np.int32)
    some_group[clusters] = groups
    others = some_group.take(clusters) != groups
    further = np.unique(clusters[others].astype(np.int64) * size + groups[others]) % size
    return np.bincount(np.concatenate([some_group, further]), minlength=size)


def _with_every_arm(sample: Sample, arms: Arms, strata: Key) -> tuple[Sample, Arms, list[str]]:
    """The rows of the strata that have every arm. In any other, the arm is confounded with the stratum."""
    (levels,) = sample.levels([strata])
    codes = _codes(sample, strata)
    occurs = np.zeros((levels.size, arms.size), bool)
    occurs.ravel()[cell_codes(codes, arms)] = True
    complete = occurs.all(axis=1)
    if complete.all():
        return sample, arms, []
    advice = " To keep them for the arms that they have, choose those with where=." if arms.size > 2 else ""
    if not complete.any():
        raise NotEstimable(
            f"No stratum of '{levels.name}' has every arm of '{arms.name}'. If whole groups were assigned together, "
            f"they are clusters: write cluster='{levels.name}'.{advice}"
        )
    kept = complete.take(codes)
    sizes = np.bincount(arms.codes)
    if arms.size > 2 and np.count_nonzero(~kept) > sizes.min() and not occurs[:, sizes.argmin()].all():
        raise NotEstimable(
            f"The arm '{arms.labels[sizes.argmin()]}' of '{arms.name}' has {sizes.min():,} rows, and to compare all "
            f"arms, {np.count_nonzero(~kept):,} rows in strata that lack one would have to go. Use where= to choose "
            "the arms or the strata to compare."
        )
    names = own_names(sample.source, levels)
    lost = listing((shown(names[code]) for code in np.flatnonzero(~complete)), 3)
    note = (
        f"{np.count_nonzero(~complete):,} of {levels.size:,} strata of '{levels.name}' lack an arm ({lost}). Their "
        f"{np.count_nonzero(~kept):,} rows are dropped, and the effect is that in the other strata.{advice}"
    )
    return sample.where(lambda _: kept, [], reason=LACKING_AN_ARM), replace(arms, codes=arms.codes[kept]), [note]


def _with_small_merged(assignment: Assignment, strata: np.ndarray, *, rows_assigned: bool) -> Assignment:
    arms, clusters, weights = assignment.arms, assignment.clusters, assignment.weights
    frequency = assignment.sample.rules.frequency
    cells, shape = cell_codes(strata, arms), (assignment.stratum_count, arms.size)
    rows = np.bincount(cells, weights if frequency else None).reshape(shape)
    masses = rows if weights is None else np.bincount(cells, weights).reshape(shape)
    independent = rows if clusters is None else count_clusters(clusters, cells, rows.size).reshape(shape)
    assigned = rows if rows_assigned else independent
    unevenness = 0.0
    if len(masses) >= _MANY and (not rows_assigned or (weights is not None and not frequency)):
        typical = masses.sum(axis=1) / assigned.sum(axis=1)
        unevenness = _unevenness(reciprocal(typical).take(strata), weights, None if rows_assigned else clusters)
    is_small = _small_strata(masses, independent, unevenness)
    if not is_small.any():
        return replace(assignment, nested=clusters is None or independent.sum() == clusters.max() + 1)
    if frequency:
        raise FwlError(
            "Many strata have few observations or clusters in some arm, as matched pairs do, and frequency weights "
            "cannot be used with those. Repeat each row as often as it counts."
        )

    inverse_chances = np.where(is_small[:, None], assigned.mean(axis=1, keepdims=True) / assigned, 1.0)
    if (inverse_chances != 1).any():
        weights = inverse_chances.take(cells) * (1.0 if weights is None else weights)
    weighted = (masses * inverse_chances)[is_small]
    small = np.where(is_small, np.cumsum(is_small) - 1, -1).take(strata)
    return replace(
        assignment,
        clusters=_joined(clusters, small),
        strata=None if is_small.all() else np.where(is_small, 0, np.cumsum(~is_small)).take(strata),
        weights=weights,
        small=small,
        nested=False,
        balanced=np.allclose(weighted, weighted[:, :1], rtol=1e-9, atol=0),
    )


def _unevenness(scales: np.ndarray, weights: np.ndarray | None, clusters: np.ndarray | None) -> float:
    """The variance of the weights of rows, or of `clusters`. By row, `scales` bring their mean in a stratum to one."""
    relative = scales if weights is None else scales * weights
    return float(np.var(relative if clusters is None else np.bincount(clusters, relative)))


def _small_strata(masses: np.ndarray, independent: np.ndarray, unevenness: float) -> np.ndarray:
    """The strata to merge, from each cell's weight and its number of independent rows or clusters."""
    sizes, fewest = masses.sum(axis=1), independent.min(axis=1)
    variances = np.square(sizes) * reciprocal(independent).sum(axis=1)
    lone = fewest < 2
    biased = fewest < _BIAS_MARGIN * unevenness * sizes.sum() / sizes
    for is_small, least_count in ((lone | biased, _MANY), (lone, 2)):
        if is_small.sum() >= least_count and variances[is_small].sum() > _NOTABLE_SHARE * variances.sum():
            return is_small
    return np.zeros(len(masses), bool)


def _joined(clusters: np.ndarray | None, small: np.ndarray) -> np.ndarray:
    """Clusters in which each small stratum lies whole. Any other row keeps its cluster, or is one."""
    inside, count = small >= 0, int(small.max()) + 1
    if clusters is None:
        return np.where(inside, small, count + np.cumsum(~inside) - 1)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = count + int(clusters.max()) + 1
    links = coo_array((np.ones(inside.sum(), bool), (small[inside], count + clusters[inside])), (nodes, nodes))
    return np.asarray(connected_components(links, directed=False)[1]).take(count + clusters)
