"""One pass over the scores that sums them by cluster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.inference.covariance.effective_clusters import share_moments
from fwl.inference.scores import Scores
from fwl.kernels.layout import WIDEST, address, lanes_of, padded, zeros
from fwl.projection.reader import Block, add_by_level
from fwl.projection.sweep import Swept
from fwl.sample.partition import Levels

# Tables of up to this many clusters stay in a core's cache.
_CACHED_CLUSTERS = 4096
_CACHED_VALUES = 1 << 16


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
class ClusterSums:
    """A row of sums for each cluster, kept together because shuffled rows reach the clusters in no order."""

    count: int  # of the estimates
    table: np.ndarray  # two padded halves: the scores; the shares and then the mass

    @property
    def scores(self) -> np.ndarray:
        """The sum of the rows' scores."""
        return self.table[:, : self.count]

    @property
    def shares(self) -> np.ndarray:
        """The cluster's share of each estimate's squared influence."""
        return self.table[:, self.table.shape[1] // 2 :][:, : self.count]

    @property
    def masses(self) -> np.ndarray:
        """The sum of the rows' weights, in units of a typical one."""
        return self.table[:, self.table.shape[1] // 2 + self.count]

    def totals(self) -> ClusterTotals:
        """The sums over the clusters, taken a few thousand at a time so that they stay in the cache."""
        starts = range(0, max(len(self.table), 1), max(_CACHED_VALUES // self.table.shape[1], 256))
        pieces = [ClusterSums(self.count, self.table[start : start + starts.step]) for start in starts]
        totals = [ClusterTotals.of(piece.scores, piece.shares, piece.masses) for piece in pieces]
        return sum(totals[1:], totals[0])


class _Summer:
    """Adds blocks to tables of sums. It is small enough to send to a worker."""

    def __init__(self, scores: Scores) -> None:
        self.count, self.width = scores.count, padded(scores.count + 1)
        # What squared influence and weights are multiplied by. Near one, their squares neither overflow nor vanish.
        self.units = np.zeros((2, self.width))
        self.units[0, : self.count] = 1 / scores.bread.diagonal()
        self.units[1, self.count] = 1 / scores.sample.typical_weight
        # Each turns a row of swept columns into its influence on each estimate, and then its residual.
        self.matrices = [zeros(len(product.residual), self.width) for product in scores.products]
        for matrix, product in zip(self.matrices, scores.products, strict=True):
            matrix[:, : self.count] = product.influence
            matrix[:, self.count] = product.residual
        self.premultiplied = len(self.matrices) == 1 and scores.swept.reader.entries is not None

    def source(self, swept: Swept) -> Swept:
        """What to pass over: the swept columns, or their product with the matrix if that can be had for less."""
        if not self.premultiplied:
            return swept
        return replace(swept, reader=swept.reader.combined(self.matrices[0], swept.sample.threads))

    def empty(self, clusters: int) -> np.ndarray:
        """The table of `ClusterSums` before any row is added."""
        return zeros(clusters, 2 * self.width)

    def add(self, table: np.ndarray, block: Block, codes: np.ndarray, first_code: int = 0) -> None:
        """Add a block's rows to the sums of their clusters, which are numbered from `first_code`."""
        for matrix in self.matrices:
            if block.padded is None:
                self._add_uncompiled(ClusterSums(self.count, table), block, matrix, codes.astype(np.intp) - first_code)
                continue
            from fwl.kernels.clusters import TILE_ROWS, add_scores

            rows, tile, weights = block.padded, np.empty((TILE_ROWS, WIDEST)), address(block.range.weights)
            if self.premultiplied:
                matrix = matrix[:0]
            elif self.width > WIDEST:  # beyond one vector, BLAS forms the product faster than the kernel
                rows, matrix = block.values @ matrix, matrix[:0]
            add_scores(lanes_of(matrix), rows, matrix, self.count, weights, codes, first_code, self.units, tile, table)

    def _add_uncompiled(self, sums: ClusterSums, block: Block, matrix: np.ndarray, clusters: np.ndarray) -> None:
        """Add a block with numpy alone: a fit that needs no kernel for its sweep loads no compiler."""
        count, weights = self.count, block.range.weights
        products = (matrix[:, : count + 1].T @ block.values.T).T
        influence = products[:, :count]
        add_by_level(sums.scores, clusters, influence * products[:, count:])
        add_by_level(sums.shares, clusters, np.square(influence) * self.units[0, :count])
        np.add.at(sums.masses, clusters, 1.0 if weights is None else weights * self.units[1, count])


def cluster_sums(scores: Scores, groupings: Sequence[Levels]) -> list[ClusterSums]:
    """For each grouping, the sums in each of its levels."""
    summer = _Summer(scores)

    def work(blocks: Iterator[Block]) -> list[np.ndarray]:
        tables = [summer.empty(levels.size) for levels in groupings]
        for block in blocks:
            for table, levels in zip(tables, groupings, strict=True):
                summer.add(table, block, block.range.codes(levels))
        return tables

    ids = [variable for levels in groupings for variable in levels.key]
    tables = summer.source(scores.swept).reduce(work, also=ids, levels=sum(levels.size for levels in groupings))
    return [ClusterSums(scores.count, table) for table in tables]


def cluster_totals(scores: Scores, groupings: Sequence[Levels]) -> list[ClusterTotals]:
    """For each grouping, the totals over its levels."""
    if len(groupings) == 1 and _is_long_and_sorted(scores, groupings[0]):
        return [_totals_in_order(scores, groupings[0])]
    return [sums.totals() for sums in cluster_sums(scores, groupings)]


def _is_long_and_sorted(scores: Scores, levels: Levels) -> bool:
    """Whether there are many clusters, whose rows come one cluster after another."""
    sample = scores.sample
    if levels.size <= _CACHED_CLUSTERS or sample.streamed or not scores.effects:
        return False
    return sample.partition().tally(levels.key).ascending


# The totals of some inner clusters, and the code and the row of sums of each cluster at an end.
_Summed = tuple[list[ClusterTotals], list[tuple[int, np.ndarray]]]


class _SortedRun:
    """Sums consecutive blocks of sorted rows in a small table, whose finished clusters move on to the totals.

    The first and the last cluster may go on in other runs, so their sums are kept apart.
    """

    def __init__(self, summer: _Summer, first_code: int, block_rows: int) -> None:
        self._summer, self._open = summer, summer.empty(_CACHED_CLUSTERS + block_rows + 1)
        self._first_open = self._last_open = first_code
        self.totals: list[ClusterTotals] = []
        self.ends: list[tuple[int, np.ndarray]] = []

    def add(self, block: Block, codes: np.ndarray) -> None:
        """Take in the next block."""
        if self._last_open - self._first_open > _CACHED_CLUSTERS:
            self._move_on()
        self._summer.add(self._open, block, codes, self._first_open)
        self._last_open = int(codes[-1])

    def close(self) -> _Summed:
        """All that the run has summed."""
        self._move_on()
        return self.totals, [*self.ends, (self._last_open, self._open[0].copy())]

    def _move_on(self) -> None:
        """Empty the table of all but its last cluster, which then comes first."""
        finished, first_inner = self._last_open - self._first_open, 0
        if finished and not self.ends:
            self.ends.append((self._first_open, self._open[0].copy()))
            first_inner = 1
        inner = ClusterSums(self._summer.count, self._open[first_inner:finished])
        self.totals = [sum(self.totals, inner.totals())]
        self._open[0] = self._open[finished]
        self._open[1 : finished + 1] = 0.0
        self._first_open = self._last_open


def _totals_in_order(scores: Scores, levels: Levels) -> ClusterTotals:
    """The totals of sorted rows, for which no table of all the clusters is made."""
    summer = _Summer(scores)
    swept = summer.source(scores.swept)
    block_rows = min(swept.reader.block_rows, levels.size)

    def work(blocks: Iterator[Block]) -> _Summed:
        run = None
        for block in blocks:
            codes = block.range.codes(levels)
            run = run or _SortedRun(summer, int(codes[0]), block_rows)
            run.add(block, codes)
        return run.close() if run else ([], [])

    totals, ends = swept.reduce(work, merge=lambda a, b: (a[0] + b[0], a[1] + b[1]))
    starts = np.flatnonzero(np.diff([code for code, _ in ends], prepend=-1))
    joined = np.add.reduceat([sums for _, sums in ends], starts)
    return sum(totals, ClusterSums(scores.count, joined).totals())
