"""The fast way to the residual products of ranks: each block of whole groups is ranked while it is in the cache.

Like the sums that it feeds, it only saves time, and says where its answer is in doubt.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fwl.columns.column import variables_of
from fwl.data.needs import Role
from fwl.kernels.group_solve import Moments
from fwl.kernels.ranks import rank_where_present
from fwl.projection.grouped.blocks import GroupedBlock, PartitionColumns
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.engine import SignalProjector
from fwl.projection.grouped.results import GroupResults
from fwl.projection.grouped.signal import Signal
from fwl.sample.partition import SamplePartition
from fwl.sample.ranking import rank_columns, sort_column
from fwl.sample.sample import Sample

# A signal with gaps needs its ranks, the outcome's on its rows, and their sum.
COLUMNS_WITH_GAPS = 3
# Stands for a column that only the blocks hold.
_RANKS = Signal("ranks")


class Products(NamedTuple):
    """The sums of squares and products of a signal's and an outcome's residuals, by group and signal."""

    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray

    @classmethod
    def of_moments(cls, moments: Moments) -> Products:
        """From a projection beside the outcome."""
        return cls(moments.xx, moments.xy, moments.yy)

    @classmethod
    def of_squares(cls, *, xx: np.ndarray, yy: np.ndarray, of_sums: np.ndarray) -> Products:
        """From projections of the signal, of the outcome and of their sum."""
        return cls(xx, (of_sums - xx - yy) / 2, yy)

    def correlations(self) -> np.ndarray:
        """NaN where nothing of either residual is left."""
        both_vary = (self.xx > 0) & (self.yy > 0)
        return self.xy / np.sqrt(np.where(both_vary, self.xx, np.nan)) / np.sqrt(np.where(both_vary, self.yy, np.nan))


def rank_products(
    sample: Sample, grouped: GroupedDesign, signals: Sequence[Signal], *, gappy: bool, are_ranks: bool
) -> Products | None:
    """Those of the ranks of some signals and of the design's outcome, with NaN where they are in doubt.

    Unless `gappy`, they hold only where a signal lacks no row. `are_ranks` saves ranking the signals. The result is
    None if the sums do not serve the design, or if some group does not fit in a block.
    """
    columns = [_RANKS] * (len(signals) * (COLUMNS_WITH_GAPS if gappy else 1))
    projector = SignalProjector(replace(grouped, outcome=() if gappy else (_RANKS,)), columns)
    if not projector.summed or projector.merged.mask.any():
        return None
    threads = 1 if sample.streamed else sample.threads

    def project(partition: SamplePartition) -> list[GroupResults]:
        if not partition.size:
            return []
        source = PartitionColumns(grouped, [signal.tied(partition) for signal in signals], partition)
        make_block = partial(_ranked_block, source, gappy=gappy, are_ranks=are_ranks)
        local = projector.groups_in(partition)
        return projector.by_sums(
            partition, columns, local, out=None, scores=None, threads=threads, make_block=make_block
        )

    results = GroupResults.zeros(len(grouped.sizes), len(columns))
    for found in sample.map(project, [*grouped.variables, *variables_of(signals)], Role.NUMBER):
        for some in found:
            results.put(some)
    if not gappy:
        return Products.of_moments(results.moments)
    xx, yy, of_sums = np.split(results.moments.xx, COLUMNS_WITH_GAPS, axis=1)
    return Products.of_squares(xx=xx, yy=yy, of_sums=of_sums)


def _ranked_block(
    source: PartitionColumns, members: np.ndarray, *, gappy: bool, are_ranks: bool, **layout: np.ndarray
) -> GroupedBlock:
    """A block with ranks in place of the outcome and the signals. If `gappy`, it has no outcome but more signals."""
    block = GroupedBlock(source, members, **layout)
    order, starts = block.rows.order, np.append(block.rows.extents[:, 1], block.size)
    controls, outcome, signals = block.shared_addresses[:-1], block.shared_addresses[-1:], block.signal_addresses
    span = int(order.max()) + 1

    def ranked(columns: np.ndarray) -> np.ndarray:
        ranks = np.empty((len(columns), span))
        rank_columns(columns, order, starts, ranks)
        return block.hold(ranks)

    signals = signals if are_ranks else ranked(signals)
    if not gappy:
        block.read_from(np.concatenate([controls, ranked(outcome)]), signals)
        return block
    room = int(np.diff(starts).max()) + 1
    ties, counted = np.empty((2, room), np.uint32), np.empty(room, np.uint32)
    outcomes, sums = np.empty((2, len(signals), span))
    rank_where_present(sort_column(int(outcome[0]), order, starts), signals, ties, counted, outcomes, sums)
    block.read_from(controls, np.concatenate([signals, block.hold(outcomes), block.hold(sums)]))
    return block
