"""A partition's rows, cut into blocks that are sorted by group and small enough to work on in cache."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fwl.columns.column import Column
from fwl.kernels import picking
from fwl.kernels.group_layout import SortedRows
from fwl.kernels.layout import DOUBLE_BYTES, address
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.signal import Signal
from fwl.sample.partition import SamplePartition

# A block's rows are read where they lie if they are spread over at most this many times as many.
_MOST_SPREAD = 2


def sorted_rows(groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The positions of the rows, group by group. `sizes` is 0 for a group that is to be left out."""
    rows = np.empty(int(sizes.sum()), np.uint32)
    picking.sort_rows(groups, np.where(sizes > 0, sizes.cumsum() - sizes, -1), rows)
    return rows


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where each of consecutive stretches starts, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


class PartitionColumns:
    """The shared columns and then the signals, in one partition."""

    def __init__(self, grouped: GroupedDesign, signals: Sequence[Signal], partition: SamplePartition) -> None:
        self.grouped, self.partition = grouped, partition
        self.columns: list[Column] = [*grouped.summed_shared, *signals]
        self.cells = grouped.cells(partition)
        # The address of each column that kernels can read where it lies, and 0 for the others.
        self.direct = np.array([address(column.direct(partition)) for column in self.columns], np.int64)


class GroupedBlock:
    """Some sample rows in the form that `kernels.group_layout` describes.

    Args:
        source: The columns to read.
        members: The rows' positions among the partition's sample rows, sorted by group.
        sizes: How many of them lie in each group of some tables.
        first_cells: Where each group's cells start in those tables.
    """

    def __init__(
        self, source: PartitionColumns, members: np.ndarray, *, sizes: np.ndarray, first_cells: np.ndarray
    ) -> None:
        partition, members = source.partition, members.astype(np.intp)
        self.partition, self.size, self.first_cells = partition, len(members), first_cells
        self.members = members
        self.weights = None if partition.weights is None else partition.weights.take(members)
        self._copies: list[np.ndarray] = []  # keeps alive what the addresses point to

        # Rows that lie close together are read where they are. Others are picked in rising order, and sorted.
        rows = partition.positions(members)
        self.start, stop = int(rows.min()), int(rows.max()) + 1
        self.picked: np.ndarray | None = None
        if stop - self.start <= _MOST_SPREAD * self.size:
            order = (rows - self.start).astype(np.uint32)
            addresses = self._in_place(source, stop)
        else:
            order, rising = np.arange(self.size, dtype=np.uint32), np.argsort(rows, kind="stable")
            self.picked, self.places = rows.take(rising), rising.astype(np.uint32)
            addresses = self._pick(source, members.take(rising))
        shared = len(source.grouped.summed_shared)
        self.read_from(addresses[:shared], addresses[shared:])

        cells = np.repeat(first_cells[:-1].astype(np.uint32), sizes)
        if not source.grouped.cells_are_groups:
            cells += source.grouped.cell_places.take(source.cells.take(members))
        bounds = starts_of(sizes)
        extents = np.column_stack([np.arange(len(sizes)), bounds[:-1], bounds[1:]])[sizes > 0]
        self.rows = SortedRows(order=order, cells=cells, weights=address(self.weights), extents=extents)

    def read_from(self, shared: np.ndarray, signals: np.ndarray) -> None:
        """Take the shared columns and the signals from these addresses."""
        self.shared_addresses, self.signal_addresses = shared, signals
        self.addresses = np.concatenate([shared, signals])

    def hold(self, columns: np.ndarray) -> np.ndarray:
        """The addresses of the rows of an array, which then lives as long as the block."""
        self._copies.append(columns)
        return address(columns) + columns.strides[0] * np.arange(len(columns))

    def _in_place(self, source: PartitionColumns, stop: int) -> np.ndarray:
        """The address of each column's values in the partition's rows from `start` to `stop`."""
        addresses = source.direct + DOUBLE_BYTES * self.start
        for c in np.flatnonzero(source.direct == 0).tolist():
            values = source.columns[c].window(source.partition, self.start, stop)
            self._copies.append(values)
            addresses[c] = address(values)
        return addresses

    def _pick(self, source: PartitionColumns, rising_members: np.ndarray) -> np.ndarray:
        """The address of a copy of each column's values in the picked rows, sorted by group."""
        is_direct = source.direct != 0
        copies = np.empty((len(is_direct), self.size))
        # The direct columns come first among the copies.
        slots = np.concatenate([np.flatnonzero(is_direct), np.flatnonzero(~is_direct)])
        if is_direct.any():
            picking.pick(source.direct[is_direct], self.picked, self.places, copies)
        for slot in range(np.count_nonzero(is_direct), len(slots)):
            column = source.columns[slots[slot]]
            copies[slot, self.places] = column.at(source.partition, rising_members)
        return self.hold(copies)[np.argsort(slots)]

    def find_origins(self, origins: np.ndarray) -> None:
        """Fill in those of `origins[column, cell]` that are NaN and that these rows can supply."""
        picking.find_origins(self.addresses, self.rows, self.first_cells, origins)
