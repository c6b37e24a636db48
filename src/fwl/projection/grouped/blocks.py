"""A partition's rows, cut into pieces that are sorted by group and small enough to work on in cache."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fwl.columns.column import Column
from fwl.data.numbers import doubles_at
from fwl.kernels.layout import address
from fwl.kernels.picking import pick, sort_rows
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.signal import Signal
from fwl.sample.partition import SamplePartition


def sorted_rows(groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The positions of the rows, group by group. `sizes` is 0 for a group that is to be left out."""
    rows = np.empty(int(sizes.sum()), np.uint32)
    sort_rows(groups, np.where(sizes > 0, sizes.cumsum() - sizes, -1), rows)
    return rows


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where each of consecutive stretches starts, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


class GroupedBlock:
    """Some sample rows in the form that `kernels.groups` takes.

    `members` are sorted by group, with `sizes[i]` of them in the i-th group of a table whose cells start at `first`.
    """

    def __init__(
        self,
        grouped: GroupedDesign,
        partition: SamplePartition,
        members: np.ndarray,
        sizes: np.ndarray,
        first: np.ndarray,
    ) -> None:
        members = members.astype(np.intp)
        self.partition, bounds = partition, starts_of(sizes)
        self.runs = np.column_stack([np.arange(len(sizes)), bounds[:-1], bounds[1:]])[sizes > 0]
        self.cells = grouped.cell_places.take(grouped.cells(partition).take(members))
        self.cells += np.repeat(first[:-1].astype(np.uint32), sizes)
        self.weights = None if partition.weights is None else partition.weights.take(members)
        rows = members if partition.rows is None else partition.rows.take(members)
        self.start, self.stop = int(rows.min()), int(rows.max()) + 1
        # Rows that lie close together are read where they are. Others are picked in rising order, and sorted.
        self.picked: np.ndarray | None = None
        if self.stop - self.start <= 2 * len(rows):
            self.order = (rows - self.start).astype(np.uint32)
        else:
            rising = np.argsort(rows, kind="stable")
            self.picked, self._members = rows.take(rising), members.take(rising)
            self.order, self.places = np.arange(len(rows), dtype=np.uint32), rising.astype(np.uint32)
        self._held: list[np.ndarray] = []

    def addresses(self, columns: Sequence[Column], direct: np.ndarray) -> np.ndarray:
        """Where the values of some columns are. `direct` are the addresses of whole columns, or 0."""
        found = direct + 8 * self.start
        if self.picked is not None and direct.any():
            copies = np.empty((np.count_nonzero(direct), len(self.picked)))
            pick(direct[direct != 0], self.picked, self.places, copies)
            found[direct != 0] = address(copies) + copies.strides[0] * np.arange(len(copies))
            self._held.append(copies)
        for j in np.flatnonzero(direct == 0).tolist():
            self._held.append(self._values(columns[j]))
            found[j] = address(self._held[-1])
        return found

    def _values(self, column: Column) -> np.ndarray:
        if self.picked is None:
            return column.window(self.partition, self.start, self.stop)
        values = np.empty(len(self.picked))
        values[self.places] = values_at(column, self.partition, self._members, self.picked)
        return values


def values_at(column: Column, partition: SamplePartition, members: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A column in some sample rows, in rising order. `rows` are their positions among all the partition's."""
    if isinstance(column, Signal):
        return doubles_at(column.raw(partition), rows)
    factors = [doubles_at(partition.values.raw(variable)[suffix], rows) for variable, suffix in column.numbers]
    for levels, contrast in column.lookups:
        codes = partition.codes(levels).take(members)
        factors.append((codes == contrast).astype(np.float64) if isinstance(contrast, int) else contrast[codes])
    with np.errstate(all="ignore"):
        return math.prod(factors[1:], start=factors[0]) if factors else np.ones(len(rows))


def direct_addresses(columns: Sequence[Column], partition: SamplePartition) -> np.ndarray:
    """The address of each column that kernels can read where it lies, and 0 for the others."""
    return np.array([address(column.direct(partition)) for column in columns], np.int64)
