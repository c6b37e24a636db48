"""One pass that sums the scores of several regressions on the same swept columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.inference.covariance.cluster_sums import ClusterTotals
from fwl.kernels.layout import address, zeros
from fwl.projection.reader import Block
from fwl.projection.sweep import Swept
from fwl.sample.partition import Levels
from fwl.sample.sample import add

_NARROW, _WIDE = 4, 8  # the kernel's vectors


class Siblings:
    """Regressions that differ only in their outcome, as the kernel takes them. It is small enough to send to a worker.

    With Z for the swept, weighted columns, `Z @ influence` is each row's weight in each estimate, and `Z @ residuals`
    has a column for each outcome. `variances` is the diagonal of the bread.
    """

    def __init__(self, influence: np.ndarray, residuals: np.ndarray, variances: np.ndarray) -> None:
        self.count, self.outcomes = len(variances), residuals.shape[1]
        self.lanes = (0,) * (_NARROW if self.count < _NARROW else _WIDE)
        self.width = self._in_vectors(self.count + 1)
        # In these units the squared influence is a share, whose square neither overflows nor vanishes.
        self.units = np.sqrt(variances)
        whole = np.column_stack([influence / self.units, np.zeros(len(influence)), residuals])
        self.used = np.flatnonzero(whole.any(axis=1))
        self.matrix = zeros(len(self.used), self._in_vectors(whole.shape[1]))
        self.matrix[:, : whole.shape[1]] = whole[self.used]

    def _in_vectors(self, values: int) -> int:
        return -(-values // len(self.lanes)) * len(self.lanes)

    def table(self, clusters: int) -> np.ndarray:
        """The sums of some clusters before any row is added."""
        return zeros(clusters, self.outcomes + 1, self.width)


@dataclass(frozen=True)
class _Grouping:
    """How rows are put together."""

    levels: Levels | None  # None if each row is alone
    in_order: bool
    repeats: bool  # whether a row with a frequency weight is that many separate rows


@dataclass
class _Sums:
    """What some rows add up to, for one set of siblings in one grouping."""

    meats: np.ndarray  # of the clusters that are finished
    moments: np.ndarray
    table: np.ndarray  # the sums of every cluster, unless the rows are in order
    ends: list[tuple[int, np.ndarray]]  # if they are: the code and the sums of each cluster at the end of a block

    @classmethod
    def empty(cls, siblings: Siblings, grouping: _Grouping) -> _Sums:
        """The sums of no rows."""
        clusters = 0 if grouping.levels is None or grouping.in_order else grouping.levels.size
        meats, moments = zeros(siblings.outcomes, siblings.count, siblings.width), zeros(4, siblings.width)
        return cls(meats, moments, siblings.table(clusters), [])

    def __add__(self, later: _Sums) -> _Sums:
        arrays = add([self.meats, self.moments, self.table], [later.meats, later.moments, later.table])
        return _Sums(arrays[0], arrays[1], arrays[2], self.ends + later.ends)

    def add(self, siblings: Siblings, grouping: _Grouping, block: Block, typical_weight: float) -> None:
        """Take in a block."""
        from fwl.kernels import shared_scores as kernels

        rows = np.ascontiguousarray(block.values) if block.padded is None else block.padded
        codes = np.arange(len(rows), dtype=np.uint32) if grouping.levels is None else block.range.codes(grouping.levels)
        table = siblings.table(kernels.INNER + 1) if grouping.in_order else self.table
        weights = address(block.range.weights)
        kernels.add_shared_scores(
            siblings.lanes,
            rows,
            siblings.used,
            siblings.matrix,
            weights,
            typical_weight,
            weights if grouping.repeats else 0,
            codes,
            grouping.in_order,
            zeros(kernels.TILE_ROWS, siblings.matrix.shape[1]),
            table,
            self.meats,
            self.moments,
        )
        if grouping.levels is None:
            kernels.add_totals(siblings.lanes, table, self.meats, self.moments)
        elif grouping.in_order:
            self.ends += [(int(codes[0]), table[kernels.FIRST]), (int(codes[-1]), table[kernels.LAST])]

    def totals(self, siblings: Siblings) -> list[ClusterTotals]:
        """Those of each outcome, once every row has been added."""
        from fwl.kernels.shared_scores import add_totals

        table = self.table
        if self.ends:
            starts = np.flatnonzero(np.diff([code for code, _ in self.ends], prepend=-1))
            table = np.add.reduceat([sums for _, sums in self.ends], starts)
        add_totals(siblings.lanes, table, self.meats, self.moments)
        upper = np.triu(self.meats[:, :, : siblings.count]) * siblings.units * siblings.units[:, None]
        return [ClusterTotals(meat + np.triu(meat, 1).T, self.moments[:, : siblings.count]) for meat in upper]


def shared_totals(
    swept: Swept, sibling_sets: Sequence[Siblings], clusters: Sequence[Levels | None], *, repeats: bool
) -> list[list[list[ClusterTotals]]]:
    """By way of clustering, set of siblings and outcome, the totals over the clusters. None stands for each row alone.

    With `repeats`, such a row counts as many times as its frequency weight says, and only the meat has a meaning.
    """
    typical_weight, repeats = swept.sample.typical_weight, repeats and swept.sample.rules.frequency
    groupings = [_Grouping(levels, comes_in_order(swept, levels), repeats and levels is None) for levels in clusters]

    def work(blocks: Iterator[Block]) -> list[list[_Sums]]:
        found = [[_Sums.empty(siblings, grouping) for siblings in sibling_sets] for grouping in groupings]
        for block in blocks:
            for grouping, own in zip(groupings, found, strict=True):
                for siblings, sums in zip(sibling_sets, own, strict=True):
                    sums.add(siblings, grouping, block, typical_weight)
        return found

    ids = [variable for levels in clusters if levels for variable in levels.key]
    tabled = sum(one.levels.size for one in groupings if one.levels and not one.in_order)
    summed = swept.reduce(work, also=ids, levels=tabled)
    return [[sums.totals(siblings) for siblings, sums in zip(sibling_sets, own, strict=True)] for own in summed]


def comes_in_order(swept: Swept, levels: Levels | None) -> bool:
    """Whether the rows come one cluster after another, so that no table of all the clusters is needed."""
    sample = swept.sample
    return levels is None or (not sample.streamed and sample.partition().tally(levels.key).ascending)
