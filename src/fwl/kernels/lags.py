"""A table of the row that each unit has in each period, and look-ups in it. Codes are uint32; -1 is no row."""

from __future__ import annotations

import math

from numba import uint64
from numpy import ndarray

from fwl.kernels.jit import kernel
from fwl.kernels.lanes import double_at, fetch_ahead

# How many rows ahead a read is announced.
_AHEAD = 64


@kernel
def place_rows(units: ndarray, times: ndarray, periods: ndarray, table: ndarray) -> int:
    """table[unit, periods[time]] = row. Returns the first row whose place is taken, or -1."""
    for i in range(len(units)):
        if table[units[i], periods[times[i]]] >= 0:
            return i
        table[units[i], periods[times[i]]] = i
    return -1


@kernel
def find_rows(units: ndarray, times: ndarray, periods: ndarray, table: ndarray, out: ndarray) -> None:
    """out[row] = table[unit, periods[time]]."""
    for i in range(len(units)):
        out[i] = table[units[i], periods[times[i]]]


@kernel
def gather(values: int, rows: ndarray, out: ndarray) -> None:
    """out = values[rows] of the doubles at an address, with NaN for no row."""
    for i in range(len(rows)):
        fetch_ahead(values, max(rows[uint64(min(i + _AHEAD, len(rows) - 1))], 0))
        value = double_at(values, max(rows[i], 0))
        out[i] = value if rows[i] >= 0 else math.nan
