"""Sums by period and level from rows in any order, and values by row from coefficients by period.

Every value is taken less its *origin*, which is the first value of its period. A row of sums holds the columns, then
the weight, then zeros up to a whole number of vectors. The levels of all effects are numbered through, widest effect
first. Throughout, t is a period.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from numba import uint64
from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import code_at, double_at, flat_at, load, madd, scale, store, value_at

LANES = 4
_VECTOR = (0,) * LANES
# So many rows are laid out side by side at a time, which stay in the nearest cache.
TILE_ROWS = 96


class PeriodRows(NamedTuple):
    """A block of sample rows."""

    columns: ndarray  # the address of each column
    caps: int  # the address of the column under which effects sum to zero; 0 for the weights
    places: ndarray  # by row: its position in those columns
    periods: ndarray  # by row
    weights: int  # the address of each row's weight; 0 for none
    codes: ndarray  # by effect: the address of each row's code
    first_levels: ndarray  # by effect: the number of its first level; and then the count of all levels


class PeriodTables(NamedTuple):
    """Weighted sums. Every array's first axis is the period."""

    rows: ndarray  # their count
    origins: ndarray  # by lane; 0 beyond the columns
    gram: ndarray  # by lane and lane; only the upper triangle is complete
    levels: ndarray  # by level and lane
    caps: ndarray  # by level, and not weighted
    pairs: ndarray  # by level, and level of a later effect counted from the end of the widest: their common weight


@kernel
def add_period_rows(rows: PeriodRows, tables: PeriodTables, tile: ndarray, weighted: ndarray) -> None:
    """Add a block to the tables. `tile` and `weighted` are scratch space, and `tile` holds ones in the weight lane."""
    for low in range(0, len(rows.periods), TILE_ROWS):
        size = min(TILE_ROWS, len(rows.periods) - low)
        periods = rows.periods[low : low + size]
        _fill_tile(rows.columns, rows.places[low : low + size], tile)
        _centre_tile(rows, low, periods, tables, tile, weighted)
        for effect in range(len(rows.codes)):
            _add_levels(rows, effect, low, periods, tables, weighted)
        start = 0
        for stop in range(1, size + 1):
            if stop == size or periods[uint64(stop)] != periods[uint64(start)]:
                _add_products(tables.gram, periods[uint64(start)], tile, weighted, start, stop)
                start = stop


@helper
def _fill_tile(columns: ndarray, places: ndarray, tile: ndarray) -> None:
    """Lay some rows of the columns side by side."""
    for c in range(uint64(len(columns))):
        address = columns[c]
        for i in range(uint64(len(places))):
            tile[i, c] = double_at(address, places[i])


@helper
def _centre_tile(
    rows: PeriodRows, low: int, periods: ndarray, tables: PeriodTables, tile: ndarray, weighted: ndarray
) -> None:
    """Take the origins from the tile, whose first row is the block's row `low`, and fill `weighted`."""
    width = tile.shape[1]
    for i in range(len(periods)):
        t = periods[uint64(i)]
        if tables.rows[t] == 0:
            for c in range(len(rows.columns)):
                tables.origins[t, c] = tile[i, c]
        tables.rows[t] += 1
        weight = value_at(rows.weights, low + i)
        for lane in range(0, width, LANES):
            values = madd(load(_VECTOR, tile, i * width + lane), -1.0, load(_VECTOR, tables.origins, t * width + lane))
            store(tile, i * width + lane, values)
            store(weighted, i * width + lane, scale(weight, values))


@helper
def _add_levels(
    rows: PeriodRows, effect: int, low: int, periods: ndarray, tables: PeriodTables, weighted: ndarray
) -> None:
    """Add a tile to the sums of one effect's levels."""
    _, level_count, width = tables.levels.shape
    codes, first, weight_lane = rows.codes[effect], rows.first_levels[effect], uint64(len(rows.columns))
    for i in range(len(periods)):
        t, level = periods[uint64(i)], first + code_at(codes, low + i)
        at = (t * level_count + level) * width
        for lane in range(0, width, LANES):
            total = madd(load(_VECTOR, tables.levels, at + lane), 1.0, load(_VECTOR, weighted, i * width + lane))
            store(tables.levels, at + lane, total)
        if rows.caps:
            tables.caps[t, uint64(level)] += double_at(rows.caps, rows.places[uint64(low + i)])
    for later in range(effect + 1, len(rows.codes)):
        later_codes, later_first = rows.codes[later], rows.first_levels[later] - rows.first_levels[1]
        for i in range(len(periods)):
            level, other = first + code_at(codes, low + i), later_first + code_at(later_codes, low + i)
            tables.pairs[periods[uint64(i)], uint64(level), uint64(other)] += weighted[uint64(i), weight_lane]


@helper
def _add_products(gram: ndarray, t: int, tile: ndarray, weighted: ndarray, start: int, stop: int) -> None:
    """Add the cross products of some rows of a tile to those of period t, four rows of the matrix at a time."""
    width = tile.shape[1]
    for top in range(0, width, LANES):
        for lane in range(top, width, LANES):
            at = (t * width + top) * width + lane
            a, b = load(_VECTOR, gram, at), load(_VECTOR, gram, at + width)
            c, d = load(_VECTOR, gram, at + 2 * width), load(_VECTOR, gram, at + 3 * width)
            for i in range(start, stop):
                row, factors = load(_VECTOR, weighted, i * width + lane), i * width + top
                a = madd(a, flat_at(tile, factors), row)
                b = madd(b, flat_at(tile, factors + 1), row)
                c = madd(c, flat_at(tile, factors + 2), row)
                d = madd(d, flat_at(tile, factors + 3), row)
            store(gram, at, a)
            store(gram, at + width, b)
            store(gram, at + 2 * width, c)
            store(gram, at + 3 * width, d)


@kernel
def eliminate(matrices: ndarray, active: ndarray) -> None:
    """Gauss-Jordan on the columns in `active[t]` of each matrix of cross products, whose rows are whole vectors.

    It leaves their inverse, the slopes of later columns on them, and what is left of those. A pivot that is not
    positive spreads NaN. The rows and columns of the inactive ones must be zero, and stay so.
    """
    _, count, width = matrices.shape
    for t in range(len(matrices)):
        matrix = matrices[t]
        for c in range(active.shape[1]):
            if not active[t, c]:
                continue
            reciprocal = 1 / matrix[c, c] if matrix[c, c] > 0 else math.nan
            matrix[c, c] = 1.0
            for lane in range(0, width, LANES):
                store(matrix, c * width + lane, scale(reciprocal, load(_VECTOR, matrix, c * width + lane)))
            for other in range(count):
                factor = flat_at(matrix, other * width + c)
                if other != c and factor != 0:
                    for lane in range(0, width, LANES):
                        at = other * width + lane
                        pivot_row = load(_VECTOR, matrix, c * width + lane)
                        store(matrix, at, madd(load(_VECTOR, matrix, at), -factor, pivot_row))
                    matrix[other, c] = -factor * reciprocal


@kernel
def combine_columns(rows: PeriodRows, origins: ndarray, slopes: ndarray, effects: ndarray, out: ndarray) -> None:
    """out = the columns, less `origins[t]`, times `slopes[t]`, plus `effects[t]` at each of a row's levels."""
    for i in range(uint64(len(out))):
        t, value = rows.periods[i], 0.0
        for c in range(uint64(len(rows.columns))):
            value += slopes[t, c] * (double_at(rows.columns[c], rows.places[i]) - origins[t, c])
        for effect in range(uint64(len(rows.codes))):
            value += effects[t, uint64(rows.first_levels[effect] + code_at(rows.codes[effect], i))]
        out[i] = value
