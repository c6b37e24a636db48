"""One pass over the scores that sums them by cluster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fwl.inference.effective_clusters import share_moments
from fwl.inference.scores import ScoreProduct, Scores
from fwl.kernels.layout import WIDEST, address, lanes_of, padded, zeros
from fwl.model.chunk import Levels
from fwl.model.sample import add
from fwl.projection.sweep import Block, add_by_level

# Tables of up to this many clusters stay in a core's cache.
_CACHED_CLUSTERS = 4096


@dataclass(frozen=True)
class ClusterTotals:
    """All that a clustered covariance needs of one way of clustering."""

    meat: np.ndarray  # the sum over clusters of score times score'
    moments: np.ndarray  # see `share_moments`

    @classmethod
    def of(cls, scores: np.ndarray, shares: np.ndarray, masses: np.ndarray) -> ClusterTotals:
        """From each cluster's scores, its shares of the squared influence, and its weight."""
        return cls(scores.T @ scores, share_moments(shares, masses))

    def __add__(self, other: ClusterTotals) -> ClusterTotals:
        return ClusterTotals(self.meat + other.meat, self.moments + other.moments)


@dataclass(frozen=True)
class _Units:
    """Factors that bring squared influence and weights near one, so that their squares neither overflow nor vanish."""

    per_square: np.ndarray
    per_mass: float

    @classmethod
    def of(cls, scores: Scores) -> _Units:
        return cls(1 / scores.bread.diagonal(), 1 / scores.typical_weight)


@dataclass(frozen=True)
class ClusterSums:
    """A row per cluster. The first `count` columns of `scores` and `squares` belong to the estimates."""

    count: int
    scores: np.ndarray
    squares: np.ndarray  # of the rows' influence
    masses: np.ndarray  # the sum of the rows' weights

    @classmethod
    def empty(cls, clusters: int, count: int) -> ClusterSums:
        """Zeros, laid out for the kernel."""
        width = padded(count + 1)
        return cls(count, zeros(clusters, width), zeros(clusters, width), np.zeros(clusters))

    @property
    def tables(self) -> list[np.ndarray]:
        """The three arrays."""
        return [self.scores, self.squares, self.masses]

    def __getitem__(self, clusters: slice | list[int]) -> ClusterSums:
        return ClusterSums(self.count, *(table[clusters] for table in self.tables))

    def __iadd__(self, other: ClusterSums) -> ClusterSums:
        add(self.tables, other.tables)
        return self

    def totals(self, units: _Units) -> ClusterTotals:
        """The sums over the clusters."""
        count, total = self.count, None
        for start in range(0, max(len(self.masses), 1), _CACHED_CLUSTERS):
            some = self[start : start + _CACHED_CLUSTERS]
            shares = some.squares[:, :count] * units.per_square
            more = ClusterTotals.of(some.scores[:, :count], shares, some.masses * units.per_mass)
            total = more if total is None else total + more
        assert total is not None
        return total


def cluster_sums(scores: Scores, groupings: Sequence[Levels]) -> list[ClusterSums]:
    """For each grouping, the sums in each of its levels."""
    matrices, count = [_matrix(product) for product in scores.products], scores.count

    def work(blocks: Iterator[Block]) -> list[ClusterSums]:
        tables = [ClusterSums.empty(levels.size, count) for levels in groupings]
        for block in blocks:
            for sums, levels in zip(tables, groupings, strict=True):
                _add_block(sums, block, matrices, block.span.codes(levels))
        return tables

    ids = [variable for levels in groupings for variable in levels.key]
    return scores.swept.reduce(work, also=ids, levels=sum(levels.size for levels in groupings))


def cluster_totals(scores: Scores, groupings: Sequence[Levels]) -> list[ClusterTotals]:
    """For each grouping, the totals over its levels."""
    found = {levels: _totals_in_order(scores, levels) for levels in groupings if _is_long_and_sorted(scores, levels)}
    rest = [levels for levels in groupings if levels not in found]
    if rest:
        for levels, sums in zip(rest, cluster_sums(scores, rest), strict=True):
            found[levels] = sums.totals(_Units.of(scores))
    return [found[levels] for levels in groupings]


def _is_long_and_sorted(scores: Scores, levels: Levels) -> bool:
    """Whether there are many clusters, whose rows come one cluster after another."""
    sample = scores.sample
    if levels.size <= _CACHED_CLUSTERS or sample.streamed or not scores.effects:
        return False
    return sample.chunk().tally(levels.key).ascending


@dataclass
class _SortedRun:
    """The totals of the clusters that lie inside one block, and the sums of those at either end of a block."""

    inner: list[ClusterTotals] = field(default_factory=list)
    end_codes: list[int] = field(default_factory=list)
    ends: list[ClusterSums] = field(default_factory=list)

    def __iadd__(self, later: _SortedRun) -> _SortedRun:
        return _SortedRun(self.inner + later.inner, self.end_codes + later.end_codes, self.ends + later.ends)


def _totals_in_order(scores: Scores, levels: Levels) -> ClusterTotals:
    """The totals of sorted rows. Most clusters end in the block where they begin, so no table of them all is made."""
    matrices, count = [_matrix(product) for product in scores.products], scores.count
    units = _Units.of(scores)

    def work(blocks: Iterator[Block]) -> _SortedRun:
        run, inner = _SortedRun(), None
        for block in blocks:
            codes = block.span.codes(levels)
            first, last = int(codes[0]), int(codes[-1])
            sums = ClusterSums.empty(last - first + 1, count)
            _add_block(sums, block, matrices, codes, first)
            totals = sums[1:-1].totals(units)
            inner = totals if inner is None else inner + totals
            run.end_codes += sorted({first, last})
            run.ends.append(sums[sorted({0, last - first})])
        run.inner += [] if inner is None else [inner]
        return run

    run = scores.swept.reduce(work)
    starts = np.flatnonzero(np.diff(run.end_codes, prepend=-1))
    pieces = zip(*(ends.tables for ends in run.ends), strict=True)
    joined = ClusterSums(count, *(np.add.reduceat(np.concatenate(piece), starts) for piece in pieces))
    return sum(run.inner, joined.totals(units))


def _matrix(product: ScoreProduct) -> np.ndarray:
    """What turns a row of swept columns into its influence on each estimate, and then its residual."""
    columns, count = product.influence.shape
    matrix = zeros(columns, padded(count + 1))
    matrix[:, :count] = product.influence
    matrix[:, count] = product.residual
    return matrix


def _add_block(
    sums: ClusterSums, block: Block, matrices: Sequence[np.ndarray], codes: np.ndarray, first_code: int = 0
) -> None:
    """Add a block's rows to the sums of their clusters, which are numbered from `first_code`."""
    count, weights = sums.count, block.span.weights
    for matrix in matrices:
        if block.padded is None:  # a fit with nothing absorbed compiles nothing
            products = (matrix[:, : count + 1].T @ block.values.T).T
            influence, positions = products[:, :count], codes.astype(np.intp) - first_code
            add_by_level(sums.scores, positions, influence * products[:, count:])
            add_by_level(sums.squares, positions, np.square(influence))
            np.add.at(sums.masses, positions, 1.0 if weights is None else weights)
            continue
        from fwl.kernels.clusters import add_scores

        # Beyond one vector, BLAS forms the product faster than the kernel.
        narrow = matrix.shape[1] <= WIDEST
        rows, factor = (block.padded, matrix) if narrow else (block.values @ matrix, None)
        scratch = np.empty(WIDEST)
        add_scores(lanes_of(matrix), rows, factor, count, address(weights), codes, first_code, scratch, *sums.tables)
