"""Columns that are mostly zero, such as a category's, held as a few entries in each row.

A row has one entry for each ordinary column, and one for each family of indicators, however many columns that has.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.columns.column import Column, Indicator
from fwl.kernels.layout import DOUBLE_BYTES, Component, Dummies, address
from fwl.sample import sample as samples
from fwl.sample.partition import BlockRange, SamplePartition

# With no more columns than this, writing them all out is as fast.
_FEW_COLUMNS = 8
# Indicators whose index has more values than this, most of them unused, count as ordinary columns.
_MOST_PLACES = 1_000_000


@dataclass(frozen=True, eq=False)
class _Family:
    """Indicators that share an index and a value, and of which at most one is not zero in any row."""

    first: Indicator
    positions: np.ndarray  # for each value of the index, the position of its column
    present: np.ndarray  # for each value of the index, 1 if it has a column and else 0

    def times(self, coefficients: np.ndarray, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        """Its part of `columns @ coefficients`, in a range of the partition's rows."""
        by_index = coefficients.take(self.positions) * self.present
        part, value = by_index.take(self.first.index(partition, start, stop)), self.first.value(partition, start, stop)
        return part if value is None else part * value


@dataclass(frozen=True, eq=False)
class Entries:
    """Which entries make up the rows of some columns."""

    columns: tuple[Column, ...]
    ordinary: list[int]  # the positions of the columns that are in no family
    families: list[_Family]

    @property
    def block_rows(self) -> int:
        """The rows whose entries fit a block, for a pass that writes out no column."""
        return samples.BLOCK_BYTES // (DOUBLE_BYTES * (len(self.ordinary) + 2 * len(self.families)))

    def rows(self, block_range: BlockRange, centres: np.ndarray) -> RowEntries:
        """The entries in a range of sample rows. Ordinary columns are centred; indicators have no centre."""
        partition, (start, stop) = block_range.partition, block_range.window
        places = block_range.in_window
        used = slice(None) if places is None else places
        values = np.empty((len(self.ordinary), block_range.stop - block_range.start))
        for position, target in zip(self.ordinary, values, strict=True):
            np.subtract(self.columns[position].window(partition, start, stop)[used], centres[position], out=target)
        components = []
        for family in self.families:
            index, value = family.first.index(partition, start, stop)[used], family.first.value(partition, start, stop)
            index = index.astype(np.intp)  # numpy would convert it for each use
            present = family.present.take(index)
            if value is not None:
                present *= value[used]
            components.append(Component(family.positions.take(index), present, offset=0))
        return RowEntries(self.ordinary, values, components)


class RowEntries:
    """X, the columns in some rows, as the kernels take them."""

    def __init__(self, positions: list[int], ordinary: np.ndarray, families: list[Component]) -> None:
        self._positions, self._ordinary = positions, ordinary
        self._size = ordinary.shape[1]
        first = np.zeros(self._size, np.uint32)
        self._all = Dummies([*families, *(Component(first, *one) for one in zip(ordinary, positions, strict=True))])
        self.index = self._all.index
        self._families = len(families)

    def add_level_sums(self, sums: np.ndarray, dummies: Dummies, start: int, weights: np.ndarray | None) -> None:
        """sums += dummies[start:]' W X."""
        from fwl.kernels.entries import add_cross_products

        add_cross_products(dummies.index, start, self.index, self._size, address(weights), sums)

    def half_products(self, width: int, weights: np.ndarray | None) -> np.ndarray:
        """A square table whose sum with its transpose is X'WX."""
        from fwl.kernels.entries import add_cross_products

        families, ordinary = self.index[: self._families], self.index[self._families :]
        halved = np.full(self._size, 0.5) if weights is None else weights / 2
        half = np.zeros((width, width))
        add_cross_products(families, 0, families, self._size, address(halved), half)
        add_cross_products(families, 0, ordinary, self._size, address(weights), half)
        half[np.ix_(self._positions, self._positions)] += (self._ordinary * halved) @ self._ordinary.T
        return half


def entries_of(columns: Sequence[Column]) -> Entries | None:
    """How to hold some columns as entries; None unless that at least halves the length of a row."""
    if len(columns) <= _FEW_COLUMNS:
        return None
    entries = all_entries(columns)
    return entries if 2 * (len(entries.ordinary) + len(entries.families)) <= len(columns) else None


def all_entries(columns: Sequence[Column]) -> Entries:
    """Some columns as entries, however little that saves."""
    ordinary: list[int] = []
    families: dict[object, list[_Family]] = {}
    for position, column in enumerate(columns):
        if isinstance(column, Indicator) and _count_places(column) <= _MOST_PLACES:
            family = _family_with_room(families.setdefault(column.family, []), column)
            family.positions[column.places] = position
            family.present[column.places] = 1.0
        else:
            ordinary.append(position)
    return Entries(tuple(columns), ordinary, [family for alike in families.values() for family in alike])


def _count_places(column: Indicator) -> int:
    return math.prod(levels.size for levels, _ in column.lookups)


def _family_with_room(alike: list[_Family], column: Indicator) -> _Family:
    """The first family in which no column overlaps this one. If there is none, a new one joins the list."""
    for family in alike:
        if not family.present[column.places].any():
            return family
    size = _count_places(column)
    alike.append(_Family(column, positions=np.zeros(size, np.uint32), present=np.zeros(size)))
    return alike[-1]
