"""Plain loops over columns that are given by address: sorting, picking and scanning their rows. See `groups`."""

from __future__ import annotations

import math

from numba import uint64
from numpy import ndarray

from fwl.kernels.jit import kernel
from fwl.kernels.lanes import double_at, fetch_ahead, value_at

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
        target, start = out[targets[c]], address + 8 * targets[c] * out.shape[1]
        for i in range(len(rows)):
            fetch_ahead(start, rows[uint64(min(i + _AHEAD, len(rows) - 1))])
            target[uint64(rows[i])] = values[c, places[i]]


@kernel
def find_origins(
    columns: ndarray, order: ndarray, cells: ndarray, runs: ndarray, first: ndarray, origins: ndarray
) -> None:
    """Replace each NaN in `origins[column, cell]` by the cell's first finite value."""
    for r in range(len(runs)):
        for c in range(len(columns)):
            origin, ahead = origins[c], columns[min(c + 2, len(columns) - 1)]
            wanted = first[runs[r, 0] + 1] - first[runs[r, 0]]
            for i in range(uint64(runs[r, 1]), uint64(runs[r, 2])):
                fetch_ahead(ahead, order[i])
                if math.isnan(origin[cells[i]]):
                    value = double_at(columns[c], order[i])
                    if math.isfinite(value):
                        origin[cells[i]] = value
                        wanted -= 1
                        if wanted == 0:
                            break


@kernel
def find_gaps(columns: ndarray, order: ndarray, gappy: ndarray) -> None:
    """Mark the columns that lack a value."""
    for c in range(len(columns)):
        for i in range(0 if gappy[c] else len(order)):
            if not math.isfinite(double_at(columns[c], order[i])):
                gappy[c] = True
                break


@kernel
def rescale(out: ndarray, groups: ndarray, values: int, kept: float, centres: ndarray, scales: ndarray) -> None:
    """out = scales[group] * ((1 - kept) * out + kept * (values - centres[group])), with values at an address."""
    for i in range(len(out)):
        g = groups[i]
        out[i] = scales[g] * ((1 - kept) * out[i] + kept * (value_at(values, i) - centres[g]))
