"""How the kernels for sums within groups lay out their rows and tables.

Columns are given by their addresses: first the K *shared* ones (the controls, then any outcome), then the signals.
Every value is taken less its *origin*, which is one of its own cell's values. Little then cancels, and a column that is
constant within cells becomes exactly zero.

The array `shared` holds the shared columns row by row, then a one, then zeros up to a whole number of vectors. A row of
sums has the same layout, so lane K is the weight. Lane K + 1 counts rows, or holds a signal's sum of squares.
Positions called `at` or `start` count through an array as if it were flat.

The kernel cache notices a change only in a kernel's own file: after editing this one, delete `kernels/__pycache__`.
"""

from __future__ import annotations

from typing import NamedTuple

from numpy import ndarray

from fwl.kernels.jit import helper
from fwl.kernels.lanes import load, madd, splat, store

LANES = 16
# What `load` and `splat` take, to make a vector of so many lanes.
VECTOR = (0,) * LANES
# The lanes that follow the shared columns, counted from K.
WEIGHT_LANE, COUNT_LANE, SQUARES_LANE = 0, 1, 1
EXTRA_LANES = 2


class SortedRows(NamedTuple):
    """The rows of a block, sorted by group."""

    order: ndarray  # each row's position in the columns
    cells: ndarray  # each row's cell
    weights: int  # the address of each row's weight; 0 for none
    extents: ndarray  # for each group that has rows here: the group, its first row, and the row after its last


class SumTables(NamedTuple):
    """Weighted sums of some signals in some groups."""

    first_cells: ndarray  # group g owns the cells from first_cells[g] to first_cells[g + 1]
    shared: ndarray  # by cell and lane
    gram: ndarray  # by group, shared column and lane: cross products
    signals: ndarray  # by signal and cell
    cross: ndarray  # by group, signal and lane: products with the shared columns
    gaps: ndarray  # by group and signal: the rows in which it is missing
    # What those rows added to `shared` and `gram`. They hold anything where there is no gap.
    lost_shared: ndarray  # by signal, cell and lane
    lost_gram: ndarray  # by group, signal, shared column and lane


@helper
def add_scaled(target: ndarray, at: int, factor: float, source: ndarray, start: int, size: int) -> None:
    """target[at : at + size] += factor * source[start : start + size]."""
    for lane in range(0, size, LANES):
        store(target, at + lane, madd(load(VECTOR, target, at + lane), factor, load(VECTOR, source, start + lane)))


@helper
def clear(target: ndarray, at: int, size: int) -> None:
    """target[at : at + size] = 0."""
    for lane in range(0, size, LANES):
        store(target, at + lane, splat(VECTOR, 0.0))
