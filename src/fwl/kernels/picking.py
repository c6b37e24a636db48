"""Sorting, picking and scanning the rows of columns that are given by address. See `group_layout`."""

from __future__ import annotations

import math

from numba import uint64
from numpy import ndarray

from fwl.kernels.group_layout import SortedRows
from fwl.kernels.jit import kernel
from fwl.kernels.lanes import double_at, fetch_ahead, value_at
from fwl.kernels.layout import DOUBLE_BYTES

# How many rows ahead a read is announced.
_AHEAD = 64


@kernel
def sort_rows(groups: ndarray, next_place: ndarray, rows: ndarray) -> None:
    """Counting sort: list each row at its group's next place. Groups whose place is negative are left out."""
    for i in range(len(groups)):
        place = next_place[groups[i]]
        if place >= 0:
            rows[place] = i
            next_place[groups[i]] = place + 1


@kernel
def pick(columns: ndarray, rows: ndarray, places: ndarray, out: ndarray) -> None:
    """out[c, places] = these rows of the column at the address `columns[c]`."""
    for c in range(len(columns)):
        address, target = columns[c], out[c]
        for i in range(len(rows)):
            fetch_ahead(address, rows[uint64(min(i + _AHEAD, len(rows) - 1))])
            target[places[i]] = double_at(address, rows[i])


@kernel
def put_back(values: ndarray, rows: ndarray, places: ndarray, targets: ndarray, address: int, out: ndarray) -> None:
    """out[targets[c], rows] = values[c, places]. `address` is that of `out`."""
    for c in range(len(targets)):
        target = out[targets[c]]
        start = address + DOUBLE_BYTES * targets[c] * out.shape[1]
        for i in range(len(rows)):
            fetch_ahead(start, rows[uint64(min(i + _AHEAD, len(rows) - 1))])
            target[uint64(rows[i])] = values[c, places[i]]


@kernel
def find_origins(columns: ndarray, rows: SortedRows, first_cells: ndarray, origins: ndarray) -> None:
    """Replace each NaN in `origins[column, cell]` by the cell's first finite value."""
    for e in range(len(rows.extents)):
        g, start, stop = rows.extents[e, 0], rows.extents[e, 1], rows.extents[e, 2]
        for c in range(len(columns)):
            origin, later_column = origins[c], columns[min(c + 2, len(columns) - 1)]
            cells_left = first_cells[g + 1] - first_cells[g]
            for i in range(uint64(start), uint64(stop)):
                fetch_ahead(later_column, rows.order[i])
                if math.isnan(origin[rows.cells[i]]):
                    value = double_at(columns[c], rows.order[i])
                    if math.isfinite(value):
                        origin[rows.cells[i]] = value
                        cells_left -= 1
                        if cells_left == 0:
                            break


@kernel
def find_gaps(columns: ndarray, order: ndarray, gappy: ndarray) -> None:
    """Set `gappy[column]` if it lacks a value at one of the positions in `order`."""
    for c in range(len(columns)):
        if gappy[c]:
            continue
        for i in range(len(order)):
            if not math.isfinite(double_at(columns[c], order[i])):
                gappy[c] = True
                break


@kernel
def rescale(out: ndarray, groups: ndarray, values: int, kept: float, centres: ndarray, scales: ndarray) -> None:
    """out = scales[group] * ((1 - kept) * out + kept * (values - centres[group])), with values at an address."""
    for i in range(len(out)):
        g = groups[i]
        out[i] = scales[g] * ((1 - kept) * out[i] + kept * (value_at(values, i) - centres[g]))
