"""Residuals of the rows outside the universe, from the coefficients that were fitted inside it.

The sums serve where they show that the controls have full rank: then a row is identified if its cell has rows of the
signal. Anywhere else the factors are found again, with the singletons, and `OutsideWriter` judges each row.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from fwl.projection.grouped import sums
from fwl.projection.grouped.blocks import GroupedBlock, PartitionColumns, sorted_rows, starts_of
from fwl.projection.grouped.engine import Projected, SolvedBlock
from fwl.projection.grouped.merged import MergedWriter
from fwl.projection.grouped.outside_rows import OutsideRows
from fwl.projection.grouped.results import ResidualWriter
from fwl.projection.grouped.signal import Signal
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample


class OutsideProjector:
    """Applies some signals' fits to the rows outside the universe. It is small enough to send to a worker.

    Arrays called `out` have a row for each signal and a column for each of a partition's rows.
    """

    def __init__(self, projected: Projected, rows: OutsideRows) -> None:
        self.rows, self._projector = rows, projected.projector
        self._grouped, moments = projected.projector.grouped, projected.results.moments
        merged = self._projector.merged.mask
        # Both are by group and signal. Where nothing of a signal is left inside, there is no result outside.
        self._wanted = (moments.xx > 0) & (moments.rows >= self._grouped.model.min_size)
        self._summed = np.zeros_like(self._wanted)
        self._by_sums = [writer for writer in self._projector.writers if isinstance(writer, MergedWriter)]
        for writer in self._by_sums:
            self._summed[np.ix_(merged, writer.coefficients.signals)] = writer.coefficients.full_rank
        left = self._wanted & ~self._summed & merged[:, None]
        self._by_factors = self._factor(projected.sample, self._projector.signals, left)

    def write(self, partition: SamplePartition, out: np.ndarray, threads: int) -> None:
        """Put in `out`, which holds NaN there, the residuals of the identified rows beside a partition's sample."""
        outside = self.rows.in_partition(partition).known
        if not outside.size:
            return
        grouped, groups = self._grouped, self._grouped.groups(outside)
        signals = [signal.tied(partition) for signal in self._projector.signals]
        sizes = np.bincount(groups, minlength=len(grouped.sizes)) * ~self._projector.merged.mask
        local, summed = sizes > 0, self._summed.copy()
        if self._projector.summed and local.any():
            source = PartitionColumns(grouped, signals, outside)
            write = partial(_write_block, source, sorted_rows(groups, sizes), starts_of(sizes), out, summed)
            self._projector.by_sums(partition, signals, local, out=None, scores=None, threads=threads, then=write)
        for merged_writer in self._by_sums:
            merged_writer.write(outside, out, threads)
        trusted = summed & self._wanted
        for j in np.flatnonzero(~trusted.all(axis=0)).tolist():
            out[j, outside.positions(np.flatnonzero(~trusted[groups, j]))] = np.nan

        left = self._wanted & ~summed & local[:, None]
        writers = self._by_factors
        if left.any():
            writers = writers + self._factor(Sample.of_partition(partition, grouped.rules, threads), signals, left)
        for writer in writers:
            writer.write(outside, out, threads)

    def _factor(self, sample: Sample, signals: Sequence[Signal], wanted: np.ndarray) -> list[ResidualWriter]:
        if not wanted.any():
            return []
        from fwl.projection.grouped.qr import project_by_factors

        return [writer for _, writer in project_by_factors(sample, self._grouped, signals, wanted, for_outside=True)]


def _write_block(
    source: PartitionColumns,
    rows: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
    full_rank: np.ndarray,
    solved: SolvedBlock,
) -> None:
    """Write the outside rows of a block's groups, and mark where the sums serve. `rows` are sorted by group."""
    groups = solved.groups
    members = rows[starts[groups[0]] : starts[groups[-1] + 1]]
    first_cells = starts_of(source.grouped.cell_counts[groups])
    block = GroupedBlock(source, members, sizes=starts[groups + 1] - starts[groups], first_cells=first_cells)
    solved.coefficients.write(block, sums.shared_rows(block, solved.origins), out)
    full_rank[groups] = solved.coefficients.full_rank
