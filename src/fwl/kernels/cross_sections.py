"""Sums by period and level from rows in any order, and values by row from coefficients by period.

Every value is taken less its *origin*, which is the first value of its period. A row of sums holds the columns, then
the weight, then zeros up to a whole number of vectors. The levels of all effects are numbered through, widest effect
first. Throughout, t is a period.
"""

from __future__ import annotations

from typing import NamedTuple

from numba import uint64
from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import (
    code_at,
    double_at,
    fetch_ahead,
    flat_at,
    gather,
    load,
    madd,
    prefetch,
    scale,
    splat,
    store,
    value_at,
)

LANES = 4
# What `load` and `splat` take, to make so many lanes.
_SCALAR, _VECTOR, _TWO_VECTORS = (0,), (0,) * LANES, (0,) * (2 * LANES)
# So many rows are laid out side by side at a time, which stay in the nearest cache.
TILE_ROWS = 64


class PeriodRows(NamedTuple):
    """A block of sample rows."""

    columns: ndarray  # the address of each column
    caps: int  # the address of the column under which effects sum to zero; 0 for the weights
    weights: int  # the address of their column; 0 for none
    places: ndarray  # by row: its position in those columns
    periods: ndarray  # by row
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


class Tile(NamedTuple):
    """Scratch space for up to `TILE_ROWS` rows, side by side."""

    values: ndarray  # by row and lane: the columns less their origins, and then a one
    weighted: ndarray  # the same, times the row's weight
    cells: ndarray  # by row: its period and level, as a row of the flattened tables
    is_column: ndarray  # by lane: 1 or 0
    is_weight: ndarray  # likewise


@kernel
def add_period_rows(rows: PeriodRows, tables: PeriodTables, tile: Tile) -> None:
    """Add a block to the tables."""
    width = tile.values.shape[1]
    for low in range(0, len(rows.periods), TILE_ROWS):
        periods = rows.periods[low : low + TILE_ROWS]
        one_period = _count_rows(rows, low, periods, tables)
        if not one_period:
            _fetch_sums(rows, low, periods, tables)
        for lane in range(0, width, LANES):
            _fill_lanes(rows, low, periods, tables.origins, tile, lane)
        for effect in range(len(rows.codes)):
            _add_levels(rows, effect, low, periods, tables, tile)
        if one_period:
            _add_products(tables.gram, periods[0], tile, len(periods))
        else:
            _add_scattered_products(tables.gram, periods, tile)


@helper
def _count_rows(rows: PeriodRows, low: int, periods: ndarray, tables: PeriodTables) -> bool:
    """Count a tile that starts at the block's row `low`, and note new origins. It says if all lie in one period."""
    differences = 0
    for i in range(uint64(len(periods))):
        differences |= periods[i] ^ periods[0]
    step = 1 if differences else len(periods)
    for i in range(0, len(periods), step):
        t = periods[uint64(i)]
        if tables.rows[t] == 0:
            for c in range(len(rows.columns)):
                tables.origins[t, c] = double_at(rows.columns[c], rows.places[low + i])
        tables.rows[t] += step
    return differences == 0


@helper
def _fetch_sums(rows: PeriodRows, low: int, periods: ndarray, tables: PeriodTables) -> None:
    """Announce the sums to which a tile of many periods will add, as they lie all over the tables."""
    _, level_count, width = tables.levels.shape
    _, paired, dummies = tables.pairs.shape
    for effect in range(len(rows.codes)):
        codes, first = rows.codes[effect], rows.first_levels[effect]
        for i in range(len(periods)):
            t, level = periods[uint64(i)], first + code_at(codes, low + i)
            prefetch(_SCALAR, tables.levels, (t * level_count + level) * width)
            prefetch(_SCALAR, tables.levels, (t * level_count + level + 1) * width - 1)
            prefetch(_SCALAR, tables.caps, t * level_count + level)
            if effect:
                row = t * paired + code_at(rows.codes[0], low + i)
                prefetch(_SCALAR, tables.pairs, row * dummies + level - rows.first_levels[1])


@helper
def _fill_lanes(rows: PeriodRows, low: int, periods: ndarray, origins: ndarray, tile: Tile, lane: int) -> None:
    """Fill one vector of each of the tile's rows. Lanes beyond the columns read the last one, times zero."""
    width, last, columns = tile.values.shape[1], len(rows.columns) - 1, rows.columns
    a, b = columns[min(lane, last)], columns[min(lane + 1, last)]
    c, d = columns[min(lane + 2, last)], columns[min(lane + 3, last)]
    is_column, is_weight = load(_VECTOR, tile.is_column, lane), load(_VECTOR, tile.is_weight, lane)
    for i in range(len(periods)):
        place = rows.places[uint64(low + i)]
        values = madd(is_weight, is_column, gather(_VECTOR, (a, b, c, d), place))
        values = madd(values, -1.0, load(_VECTOR, origins, periods[uint64(i)] * width + lane))
        store(tile.values, i * width + lane, values)
        store(tile.weighted, i * width + lane, scale(value_at(rows.weights, place), values))


@helper
def _add_levels(rows: PeriodRows, effect: int, low: int, periods: ndarray, tables: PeriodTables, tile: Tile) -> None:
    """Add a tile to the sums of one effect's levels."""
    _, level_count, width = tables.levels.shape
    codes, first, cells = rows.codes[effect], rows.first_levels[effect], tile.cells
    for i in range(len(periods)):
        cells[uint64(i)] = periods[uint64(i)] * level_count + first + code_at(codes, low + i)
    for lane in range(0, width, LANES):
        for i in range(len(periods)):
            # The next tile's rows are fetched here, where memory would otherwise idle.
            column = rows.columns[uint64(min(lane + (i & (LANES - 1)), len(rows.columns) - 1))]
            fetch_ahead(column, rows.places[uint64(low + i)] + TILE_ROWS)
            at, more = cells[uint64(i)] * width + lane, load(_VECTOR, tile.weighted, i * width + lane)
            store(tables.levels, at, madd(load(_VECTOR, tables.levels, at), 1.0, more))
    if rows.caps:
        for i in range(len(periods)):
            _add_at(tables.caps, cells[uint64(i)], double_at(rows.caps, rows.places[uint64(low + i)]))
    _, paired, dummies = tables.pairs.shape
    for later in range(effect + 1, len(rows.codes)):
        later_codes, later_first = rows.codes[later], rows.first_levels[later] - rows.first_levels[1]
        for i in range(len(periods)):
            row = periods[uint64(i)] * paired + first + code_at(codes, low + i)
            at = row * dummies + later_first + code_at(later_codes, low + i)
            _add_at(tables.pairs, at, value_at(rows.weights, rows.places[uint64(low + i)]))


@helper
def _add_at(table: ndarray, at: int, value: float) -> None:
    """Add to the number at a flat index."""
    store(table, at, splat(_SCALAR, flat_at(table, at) + value))


@helper
def _add_products(gram: ndarray, t: int, tile: Tile, size: int) -> None:
    """Add the cross products of a tile's rows to those of period t."""
    width = tile.values.shape[1]
    for top in range(0, width, LANES):
        lane = top
        while lane + len(_TWO_VECTORS) <= width:
            _add_patch(_TWO_VECTORS, gram, (t * width + top) * width + lane, tile, size, top, lane)
            lane += len(_TWO_VECTORS)
        if lane < width:
            _add_patch(_VECTOR, gram, (t * width + top) * width + lane, tile, size, top, lane)


@helper
def _add_patch(lanes: tuple[int, ...], gram: ndarray, at: int, tile: Tile, size: int, top: int, lane: int) -> None:
    """Add the products of four columns from `top` with some from `lane` to `gram`, from the flat index `at`."""
    width = tile.values.shape[1]
    a, b = load(lanes, gram, at), load(lanes, gram, at + width)
    c, d = load(lanes, gram, at + 2 * width), load(lanes, gram, at + 3 * width)
    for i in range(size):
        row, factors = load(lanes, tile.weighted, i * width + lane), i * width + top
        a = madd(a, flat_at(tile.values, factors), row)
        b = madd(b, flat_at(tile.values, factors + 1), row)
        c = madd(c, flat_at(tile.values, factors + 2), row)
        d = madd(d, flat_at(tile.values, factors + 3), row)
    store(gram, at, a)
    store(gram, at + width, b)
    store(gram, at + 2 * width, c)
    store(gram, at + 3 * width, d)


@helper
def _add_scattered_products(gram: ndarray, periods: ndarray, tile: Tile) -> None:
    """Add the cross products of each of a tile's rows to those of its own period."""
    width = tile.values.shape[1]
    for top in range(0, width, LANES):
        for lane in range(top, width, LANES):
            for i in range(len(periods)):
                row, first = load(_VECTOR, tile.weighted, i * width + lane), periods[uint64(i)] * width + top
                for k in range(LANES):
                    at, factor = (first + k) * width + lane, flat_at(tile.values, i * width + top + k)
                    store(gram, at, madd(load(_VECTOR, gram, at), factor, row))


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
