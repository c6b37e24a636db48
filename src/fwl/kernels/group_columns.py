"""Sums and residuals of a few signals in groups of one cell, taken column by column. See `group_layout`.

They give what `group_sums` and `group_residuals` give, without laying the shared columns out row by row, which for so
few signals would be most of the work. Group g is cell g. A *tile* has a row of `TILE_ROWS` values for each column.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from numba import uint64
from numpy import ndarray

from fwl.kernels.group_layout import COUNT_LANE, LANES, SQUARES_LANE, VECTOR, SortedRows, SumTables, clear
from fwl.kernels.group_residuals import TILE_ROWS, SignalFits, fit_tile
from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import double_at, fetch_ahead, load, load_at, madd, splat, store, total, value_at

# A column is multiplied by so many others at once. Their sums are the vectors a, b, c and d.
PARTNERS = 4


class ColumnSpace(NamedTuple):
    """Scratch space. The tile's columns are a one, the shared columns and the signals, and `PARTNERS` more of zeros."""

    tile: ndarray
    products: ndarray  # by two of the tile's columns; only the lower triangle is complete
    all_rows: ndarray  # 0, 1, 2, ... for the block's rows
    gap_rows: ndarray  # as long, and of the same type


@kernel
def add_columns(columns: ndarray, origins: ndarray, rows: SortedRows, space: ColumnSpace, sums: SumTables) -> None:
    """Fill new tables with the sums of whole groups. `columns` has the shared columns and then the signals."""
    count, products = sums.gram.shape[1], space.products
    for e in range(len(rows.extents)):
        g, start, stop = rows.extents[e, 0], rows.extents[e, 1], rows.extents[e, 2]
        # First all the group's rows, and then those that each signal lacks.
        has_gaps = False
        for j in range(-1, len(sums.signals)):
            picks, cell_sums, gram = space.all_rows[start:stop], sums.shared[g], sums.gram[g]
            if j >= 0:
                gaps = _list_gaps(columns[count + j], origins[count + j, g], rows, picks, space) if has_gaps else 0
                if not gaps:
                    continue
                picks, cell_sums, gram = space.gap_rows[:gaps], sums.lost_shared[j, g], sums.lost_gram[g, j]
                sums.gaps[g, j] = gaps
            has_gaps |= _multiply(columns[: len(columns) if j < 0 else count], count, origins[:, g], rows, picks, space)
            _put_shared(products, len(picks), cell_sums, gram)
            if j < 0:
                _put_signals(products, g, sums)


@helper
def _list_gaps(column: int, origin: float, rows: SortedRows, picks: ndarray, space: ColumnSpace) -> int:
    """List those of some rows in which a signal is missing, and return their number."""
    gaps = 0
    for i in picks:
        space.gap_rows[uint64(gaps)] = i
        gaps += not abs(double_at(column, rows.order[i]) - origin) < math.inf
    return gaps


@helper
def _fill(target: ndarray, column: int, origin: float, order: ndarray, picks: ndarray) -> None:
    """Put a column less its origin, in some of a block's rows, at the start of `target`."""
    first, size, done = order[picks[0]], len(picks), 0
    if order[picks[-1]] - first == size - 1:  # adjacent rows are read as vectors, and the next tile's announced
        done = size - size % LANES
        for k in range(0, done, LANES):
            fetch_ahead(column, first + k + TILE_ROWS)
            fetch_ahead(column, first + k + TILE_ROWS + LANES // 2)
            store(target, k, madd(splat(VECTOR, -origin), 1.0, load_at(VECTOR, column, first + k)))
    for k in range(uint64(done), uint64(size)):
        target[k] = double_at(column, order[picks[k]]) - origin


@helper
def _multiply(
    columns: ndarray, shared: int, origins: ndarray, rows: SortedRows, picks: ndarray, space: ColumnSpace
) -> bool:
    """Find the weighted products of the tile's columns in some rows. Gaps count as 0; say if there are any."""
    tile, products, roots = space.tile, space.products, space.tile[0]
    for top in range(len(products)):
        for other in range(len(products)):
            products[top, other] = 0.0
    has_gaps = False
    for low in range(0, len(picks), TILE_ROWS):
        own = picks[low : low + TILE_ROWS]
        padded = -(-len(own) // LANES) * LANES
        for k in range(uint64(len(own))):
            roots[k] = math.sqrt(value_at(rows.weights, own[k])) if rows.weights else 1.0
        for c in range(len(columns)):
            values = tile[c + 1]
            _fill(values, columns[c], origins[c], rows.order, own)
            if c >= shared:
                for k in range(uint64(len(own))):
                    is_finite = abs(values[k]) < math.inf
                    has_gaps |= not is_finite
                    values[k] = values[k] if is_finite else 0.0
            if rows.weights:
                for k in range(0, padded, LANES):
                    store(values, k, madd(splat(VECTOR, 0.0), load(VECTOR, roots, k), load(VECTOR, values, k)))
        for c in range(len(columns) + 1):
            for k in range(len(own), padded):
                tile[c, k] = 0.0
        _add_products(tile, len(columns) + 1, len(own), products)
    return has_gaps


@helper
def _add_products(tile: ndarray, count: int, size: int, products: ndarray) -> None:
    """Add the products of a tile's first `count` columns, which hold zeros from `size` up to a whole vector."""
    for top in range(count):
        for other in range(0, top + 1, PARTNERS):
            a = b = c = d = splat(VECTOR, 0.0)
            for k in range(0, size, LANES):
                values, at = load(VECTOR, tile, top * TILE_ROWS + k), other * TILE_ROWS + k
                a = madd(a, values, load(VECTOR, tile, at))
                b = madd(b, values, load(VECTOR, tile, at + TILE_ROWS))
                c = madd(c, values, load(VECTOR, tile, at + 2 * TILE_ROWS))
                d = madd(d, values, load(VECTOR, tile, at + 3 * TILE_ROWS))
            products[top, other] += total(a)
            products[top, other + 1] += total(b)
            products[top, other + 2] += total(c)
            products[top, other + 3] += total(d)


@helper
def _put_shared(products: ndarray, size: int, cell_sums: ndarray, gram: ndarray) -> None:
    """Copy the products of the shared columns in so many rows to a cell's sums and to its group's Gram matrix."""
    count, width = gram.shape
    clear(cell_sums, 0, width)
    clear(gram, 0, count * width)
    cell_sums[count], cell_sums[count + COUNT_LANE] = products[0, 0], size
    for c in range(count):
        cell_sums[c] = gram[c, count] = products[c + 1, 0]
        for other in range(c + 1):
            gram[c, other] = gram[other, c] = products[c + 1, other + 1]


@helper
def _put_signals(products: ndarray, g: int, sums: SumTables) -> None:
    """Copy the products of the signals to the tables of group g."""
    count = sums.gram.shape[1]
    for j in range(len(sums.signals)):
        own, cross = products[1 + count + j], sums.cross[g, j]
        sums.signals[j, g] = cross[count] = own[0]
        cross[count + SQUARES_LANE] = own[1 + count + j]
        for c in range(count):
            cross[c] = own[c + 1]


@kernel
def write_columns(
    controls: ndarray,
    origins: ndarray,
    signals: ndarray,
    rows: SortedRows,
    fits: SignalFits,
    space: ColumnSpace,
    starts: ndarray,
    out: ndarray,
) -> None:
    """Do as `write_residuals` does, from the controls' own columns and origins."""
    tile, values = space.tile[: len(controls) + 1], space.tile[len(controls) + 1]
    fitted = tile[len(controls)]
    for e in range(len(rows.extents)):
        g, start, stop = rows.extents[e, 0], rows.extents[e, 1], rows.extents[e, 2]
        for low in range(start, stop, TILE_ROWS):
            own = space.all_rows[low : min(low + TILE_ROWS, stop)]
            for c in range(len(controls)):
                _fill(tile[c], controls[c], origins[c, g], rows.order, own)
            for j in range(len(signals)):
                fit_tile(tile, len(own), fits.slopes[g, j], fitted)
                _fill(values, signals[j], fits.origins[j, g], rows.order, own)
                effect, first = fits.effects[j, g], uint64(starts[j])
                for k in range(uint64(len(own))):
                    nan_if_infinite = values[k] - values[k]
                    out[first + rows.order[own[k]]] = nan_if_infinite + (values[k] - effect - fitted[k])
