"""Groups that are too large for one piece, or that straddle partitions: their sums are added up over a pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.column import Column, variables_of
from fwl.kernels.picking import find_gaps
from fwl.projection.grouped import sums
from fwl.projection.grouped.blocks import GroupedBlock, direct_addresses, sorted_rows, starts_of
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.moments import GroupResults
from fwl.projection.grouped.signal import Signal
from fwl.projection.precision import noise_bounds
from fwl.sample.partition import BlockRange, SamplePartition
from fwl.sample.sample import Sample
from fwl.threads import map_threads, split, useful_threads


def _pieces(
    grouped: GroupedDesign, merged: np.ndarray, signals: Sequence[Signal], block_ranges: Iterable[BlockRange]
) -> Iterator[tuple[GroupedBlock, np.ndarray]]:
    """The merged groups' rows in each span, with the addresses of the shared columns and the signals."""
    columns: list[Column] = [*grouped.shared, *signals]
    first, partition = starts_of(grouped.cell_counts[merged]), None
    for block_range in block_ranges:
        if block_range.partition is not partition:
            partition, direct = block_range.partition, direct_addresses(columns, block_range.partition)
        codes = grouped.groups(block_range.partition)[block_range.start : block_range.stop]
        sizes = np.bincount(codes, minlength=len(merged)) * merged
        if sizes.any():
            piece = GroupedBlock(
                grouped,
                block_range.partition,
                sorted_rows(codes, sizes) + np.uint32(block_range.start),
                sizes[merged],
                first,
            )
            yield piece, piece.addresses(columns, direct)


class FirstLook:
    """What a first look at the merged groups shows: the origins, and which signals have gaps or only 32 bits."""

    def __init__(self, grouped: GroupedDesign, merged: np.ndarray, signals: int) -> None:
        self.origins = sums.no_origins(grouped, np.flatnonzero(merged), signals)
        self.gappy, self.single = np.zeros(signals, bool), np.zeros(signals, bool)

    def look(
        self, grouped: GroupedDesign, merged: np.ndarray, signals: Sequence[Signal], block_ranges: Iterable[BlockRange]
    ) -> FirstLook:
        """Take in some rows."""
        first = starts_of(grouped.cell_counts[merged])
        for piece, addresses in _pieces(grouped, merged, signals, block_ranges):
            sums.find_origins(piece, addresses, first, self.origins)
            find_gaps(addresses[len(grouped.shared) :], piece.order, self.gappy)
            self.single |= [signal.is_single(piece.partition) for signal in signals]
        return self

    def merge(self, other: FirstLook) -> FirstLook:
        """Take in what was seen of later rows."""
        np.copyto(self.origins, other.origins, where=np.isnan(self.origins))
        self.gappy, self.single = self.gappy | other.gappy, self.single | other.single
        return self


@dataclass(frozen=True)
class SignalSet:
    """Signals whose sums in the merged groups fit in memory together. It is small enough to send to a worker."""

    grouped: GroupedDesign
    merged: np.ndarray
    numbers: np.ndarray
    signals: Sequence[Signal]
    origins: np.ndarray
    gappy: bool
    coefficients: sums.GroupCoefficients | None = None

    def add_up(self, block_ranges: Iterable[BlockRange]) -> sums.GroupSums:
        """The sums of some rows."""
        tables = sums.GroupSums(self.grouped, np.flatnonzero(self.merged), len(self.signals), self.gappy).clear_lost()
        for piece, addresses in _pieces(self.grouped, self.merged, self.signals, block_ranges):
            tables.add(piece, addresses, self.origins, sums.shared_rows(self.grouped, piece, addresses, self.origins))
        return tables

    def write(self, partition: SamplePartition, out: np.ndarray, threads: int) -> None:
        """Put the residuals in `out[numbers]`."""

        def fill(run: tuple[int, int]) -> None:
            assert self.coefficients is not None
            block_ranges = partition.block_ranges(sums.piece_rows(self.grouped, len(self.signals)), *run)
            for piece, addresses in _pieces(self.grouped, self.merged, self.signals, block_ranges):
                z = sums.shared_rows(self.grouped, piece, addresses, self.origins)
                self.coefficients.write(piece, addresses, z, out, self.numbers)

        runs = useful_threads(threads, partition.size * len(self.origins))
        map_threads(fill, split(partition.size, runs), runs)


def merged_sums(
    sample: Sample, grouped: GroupedDesign, merged: np.ndarray, signals: Sequence[Signal], seen: FirstLook | None
) -> Iterator[tuple[GroupResults, SignalSet]]:
    """Project in the merged groups, with a pass for each batch of signals, and one more if they are not yet `seen`."""
    count, groups = len(grouped.shared), np.flatnonzero(merged)
    runs = useful_threads(sample.threads, sample.size * (count + len(signals)))

    def look(block_ranges: Iterator[BlockRange]) -> FirstLook:
        return FirstLook(grouped, merged, len(signals)).look(grouped, merged, signals, block_ranges)

    if seen is None:
        seen = sample.reduce(
            look, (), block_rows=sums.piece_rows(grouped, len(signals)), runs=runs, merge=FirstLook.merge
        )
    own, more = (int(sizes[merged].sum()) for sizes in sums.table_sizes(grouped))
    for gappy in (False, True):
        alike = np.flatnonzero(seen.gappy == gappy)
        step = max(1, max(sums.PIECE_VALUES, more) // (own + more * gappy))
        for numbers in (alike[start : start + step] for start in range(0, len(alike), step)):
            some = [replace(signals[j], single_precision=bool(seen.single[j])) for j in numbers]
            batch = SignalSet(grouped, merged, numbers, some, seen.origins[[*range(count), *(count + numbers)]], gappy)
            variables, rows = [*grouped.variables, *variables_of(some)], sums.piece_rows(grouped, len(some))
            tables = sample.reduce(batch.add_up, variables, block_rows=rows, runs=runs, merge=sums.GroupSums.merge)
            stored = noise_bounds([*grouped.shared, *some])
            found, coefficients = tables.solve(grouped, groups, numbers, batch.origins, stored)
            yield found, replace(batch, coefficients=coefficients)
