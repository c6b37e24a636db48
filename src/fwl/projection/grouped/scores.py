"""Each signal's scores summed by cluster, as a by-product of the grouped sums."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fwl.formula.variable import Variable
from fwl.kernels import picking
from fwl.kernels.group_residuals import TILE_ROWS, SignalFits
from fwl.kernels.group_scores import PRODUCTS, SCRATCH_ROWS, ScoredBlock, ScoreTables, add_products
from fwl.kernels.group_solve import OutcomeFits
from fwl.kernels.layout import zeros
from fwl.projection.grouped.blocks import GroupedBlock, starts_of
from fwl.sample.partition import Levels

# The values in one thread's tables.
_MOST_VALUES = 1 << 22
# The pairs of a block's rows that are searched for a level which lies in two clusters.
_MOST_PAIRS = 128


@dataclass(frozen=True, kw_only=True)
class Groupings:
    """The clusters by which scores are to be summed. It is small enough to send to a worker."""

    levels: tuple[Levels, ...]
    # So many of the first are asked whether some level of the absorbed effect lies in two of their clusters.
    checked: int

    @property
    def starts(self) -> np.ndarray:
        """Where each grouping's clusters start in the tables, and where the last one's end."""
        return starts_of(np.array([levels.size for levels in self.levels], np.int64))

    @property
    def variables(self) -> list[Variable]:
        """What a pass reads for them."""
        return [variable for levels in self.levels for variable in levels.key]

    @property
    def signals_at_once(self) -> int:
        """How many signals' tables take little memory together."""
        return max(1, _MOST_VALUES // (PRODUCTS * max(1, int(self.starts[-1]))))


class ScoredFits(NamedTuple):
    """The regressions of some signals and of the outcome in some groups."""

    signals: SignalFits  # with an effect of NaN in each cell whose rows are no observations of that signal
    outcome: OutcomeFits
    gaps: np.ndarray  # by group and signal
    cells_are_levels: bool  # whether the absorbed effect's levels are the cells, and not the groups


class ScoreSums:
    """The sums of some signals. They hold only for a signal that the grouped sums have settled in every group."""

    def __init__(self, groupings: Groupings, signals: int) -> None:
        self.groupings = groupings
        by_cluster = np.zeros((signals, int(groupings.starts[-1]), PRODUCTS))
        self.tables = ScoreTables(by_cluster=by_cluster, by_row=np.zeros((signals, 3)))
        self.in_doubt = np.zeros(signals, bool)
        # By signal and checked grouping: whether a level of the effect was seen in two clusters. False proves nothing.
        self.seen_in_two = np.zeros((signals, groupings.checked), bool)

    def merge(self, other: ScoreSums, signals: np.ndarray | slice = slice(None)) -> ScoreSums:
        """Take in the sums of other rows, which may be those of only some signals."""
        with np.errstate(all="ignore"):
            for own, theirs in zip(self.tables, other.tables, strict=True):
                own[signals] += theirs
        self.in_doubt[signals] |= other.in_doubt
        self.seen_in_two[signals] |= other.seen_in_two
        return self

    def add(self, block: GroupedBlock, shared: np.ndarray, fits: ScoredFits) -> None:
        """Take in a block, whose `shared_rows` are `shared`."""
        clusters = np.empty((len(self.groupings.levels), block.size), np.uint32)
        for own, levels, start in zip(clusters, self.groupings.levels, self.groupings.starts, strict=False):
            np.add(block.partition.codes(levels).take(block.members), np.uint32(start), out=own)
        controls = len(block.shared_addresses) - 1
        tile, scratch = zeros(controls + 1, TILE_ROWS), np.empty((SCRATCH_ROWS, TILE_ROWS))
        scored = ScoredBlock(columns=block.signal_addresses, shared=shared, clusters=clusters, gaps=fits.gaps)
        add_products(scored, block.rows, fits.signals, fits.outcome, tile, scratch, self.tables)
        for grouping in np.flatnonzero(~self.seen_in_two.all(axis=0)).tolist():
            self.seen_in_two[:, grouping] |= _has_level_in_two(block, clusters[grouping], fits)


def _has_level_in_two(block: GroupedBlock, clusters: np.ndarray, fits: ScoredFits) -> np.ndarray:
    """By signal: whether it has both of a pair of rows that share a level but not a cluster, among a few such pairs."""
    groups, starts, stops = block.rows.extents.T
    levels = block.rows.cells if fits.cells_are_levels else np.repeat(groups, stops - starts)
    a_row_of = np.empty(int(levels.max()) + 1, np.intp)
    a_row_of[levels] = np.arange(block.size)
    partners = a_row_of[levels]
    apart = np.flatnonzero(clusters != clusters[partners])
    apart = apart[:: len(apart) // _MOST_PAIRS + 1]

    rows = np.concatenate([apart, partners[apart]])
    values = np.empty((len(block.signal_addresses), len(rows)))
    positions, places = block.rows.order[rows].astype(np.intp), np.arange(len(rows), dtype=np.uint32)
    picking.pick(block.signal_addresses, positions, places, values)
    observed = np.isfinite(values) & ~np.isnan(fits.signals.effects[:, block.rows.cells[rows]])
    return (observed[:, : len(apart)] & observed[:, len(apart) :]).any(axis=1)
