"""Adding a block's rows to the sums of their groups. `group_layout` describes the arrays."""

from __future__ import annotations

import math
from typing import Any

from numba import uint64
from numpy import ndarray

from fwl.kernels.group_layout import COUNT_LANE, LANES, SQUARES_LANE, VECTOR, SortedRows, SumTables, add_scaled, clear
from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import double_at, fetch_ahead, load, madd, scale, splat, store, value_at

# So many signals, or rows of a Gram matrix, share one read of `shared`. Their sums are the vectors a, b, c and d.
BUNDLE = 4
# So many rows of `shared` stay in the nearest cache.
_HOT_ROWS = 128


@kernel
def gather_shared(columns: ndarray, rows: SortedRows, origins: ndarray, shared: ndarray) -> None:
    """Fill `shared` from the shared columns."""
    width = shared.shape[1]
    for i in range(len(rows.order)):
        clear(shared, i * width, width)
        for c in range(len(columns)):
            shared[i, c] = double_at(columns[c], rows.order[i]) - origins[c, rows.cells[i]]
        shared[i, len(columns)] = 1.0


@kernel
def add_shared(shared: ndarray, rows: SortedRows, sums: SumTables, with_gram: bool) -> None:
    """Add the shared columns to `sums.shared` and, if `with_gram`, their cross products to `sums.gram`."""
    count, width = sums.gram.shape[1], shared.shape[1]
    no_list = shared[0]  # of the right type, and never read
    for e in range(len(rows.extents)):
        g, start, stop = rows.extents[e, 0], rows.extents[e, 1], rows.extents[e, 2]
        if sums.first_cells[g + 1] - sums.first_cells[g] == 1:  # sums in registers need not wait for one another
            cell = sums.first_cells[g]
            for lane in range(0, width, LANES):
                totals = load(VECTOR, sums.shared, cell * width + lane)
                for i in range(start, stop):
                    totals = madd(totals, value_at(rows.weights, i), load(VECTOR, shared, i * width + lane))
                store(sums.shared, cell * width + lane, totals)
            sums.shared[cell, count + COUNT_LANE] += stop - start
        else:
            for i in range(start, stop):
                at = rows.cells[uint64(i)] * width
                add_scaled(sums.shared, at, value_at(rows.weights, i), shared, i * width, width)
            for i in range(uint64(start), uint64(stop)):
                sums.shared[rows.cells[i], count + COUNT_LANE] += 1.0
        if with_gram:
            for low in range(start, stop, _HOT_ROWS):
                high = min(low + _HOT_ROWS, stop)
                _add_gram(sums.gram, g * count, count, shared, rows.weights, (low, high), no_list, False)


@kernel
def add_signals(
    columns: ndarray, origins: ndarray, shared: ndarray, rows: SortedRows, sums: SumTables, scratch: ndarray
) -> None:
    """Add the signals to `sums.signals` and `sums.cross`, and the rows that they lack to the tables of gaps.

    `scratch` has `BUNDLE + 1` rows as long as the block: weighted values of a bundle of signals, and a list of gaps.
    """
    count, signals = sums.gram.shape[1], len(columns)
    gap_rows = scratch[BUNDLE]
    for e in range(len(rows.extents)):
        g, start, stop = rows.extents[e, 0], rows.extents[e, 1], rows.extents[e, 2]
        for j in range(signals):
            slot = j % BUNDLE
            column, next_column = columns[j], columns[min(j + 1, signals - 1)]
            origin, totals, weighted = origins[j], sums.signals[j], scratch[slot]
            squares, gaps = 0.0, uint64(0)
            for i in range(uint64(start), uint64(stop)):
                fetch_ahead(next_column, rows.order[i])
                value = double_at(column, rows.order[i]) - origin[rows.cells[i]]
                if math.isfinite(value):
                    weighted[i] = product = value * value_at(rows.weights, i)
                    totals[rows.cells[i]] += product
                    squares += product * value
                else:
                    weighted[i] = 0.0
                    gap_rows[gaps] = i
                    gaps += uint64(1)
            sums.cross[g, j, count + SQUARES_LANE] += squares
            if slot == BUNDLE - 1 or j == signals - 1:
                _add_products(sums.cross, g * signals + j - slot, slot + 1, scratch, shared, (start, stop))
            if gaps and len(sums.lost_shared):
                _add_gaps(sums, g, j, shared, rows, gap_rows, int(gaps))


@helper
def _add_gaps(sums: SumTables, g: int, j: int, shared: ndarray, rows: SortedRows, gap_rows: ndarray, gaps: int) -> None:
    """Record the first `gaps` of `gap_rows` as lost to signal j in group g."""
    signals, cells = sums.signals.shape
    count, width = sums.gram.shape[1], shared.shape[1]
    gram_row = (g * signals + j) * count
    if sums.gaps[g, j] == 0:
        low, high = sums.first_cells[g], sums.first_cells[g + 1]
        clear(sums.lost_shared, (j * cells + low) * width, (high - low) * width)
        clear(sums.lost_gram, gram_row * width, count * width)
    sums.gaps[g, j] += gaps
    for gap in range(uint64(gaps)):
        i = int(gap_rows[gap])
        at = (j * cells + rows.cells[i]) * width
        add_scaled(sums.lost_shared, at, value_at(rows.weights, i), shared, i * width, width)
    for gap in range(uint64(gaps)):
        sums.lost_shared[j, rows.cells[uint64(gap_rows[gap])], count + COUNT_LANE] += 1.0
    _add_gram(sums.lost_gram, gram_row, count, shared, rows.weights, (0, gaps), gap_rows, True)


@helper
def _add_products(
    cross: ndarray, first_row: int, count: int, weighted: ndarray, shared: ndarray, bounds: tuple[int, int]
) -> None:
    """Add `weighted[:count] @ shared`, over the rows within `bounds`, to the rows of `cross` from `first_row`."""
    width = shared.shape[1]
    for lane in range(0, width, LANES):
        a = b = c = d = splat(VECTOR, 0.0)
        for i in range(bounds[0], bounds[1]):
            row = load(VECTOR, shared, i * width + lane)
            a = madd(a, weighted[0, uint64(i)], row)
            b = madd(b, weighted[1, uint64(i)], row)
            c = madd(c, weighted[2, uint64(i)], row)
            d = madd(d, weighted[3, uint64(i)], row)
        _add_bundle(cross, first_row * width + lane, width, count, a, b, c, d)


@helper
def _add_gram(
    gram: ndarray,
    first_row: int,
    count: int,
    shared: ndarray,
    weights: int,
    bounds: tuple[int, int],
    row_list: ndarray,
    listed: bool,
) -> None:
    """Add the weighted cross products of `count` shared columns to the rows of `gram` from `first_row`.

    They are taken over the rows within `bounds` or, if `listed`, over that stretch of `row_list`.
    """
    width = shared.shape[1]
    for top in range(0, count, BUNDLE):
        for lane in range(0, width, LANES):
            a = b = c = d = splat(VECTOR, 0.0)
            for place in range(bounds[0], bounds[1]):
                i = int(row_list[uint64(place)]) if listed else place
                row = scale(value_at(weights, i), load(VECTOR, shared, i * width + lane))
                a = madd(a, shared[uint64(i), uint64(top)], row)
                b = madd(b, shared[uint64(i), uint64(top + 1)], row)
                c = madd(c, shared[uint64(i), uint64(top + 2)], row)
                d = madd(d, shared[uint64(i), uint64(top + 3)], row)
            _add_bundle(gram, (first_row + top) * width + lane, width, count - top, a, b, c, d)


@helper
def _add_bundle(target: ndarray, at: int, step: int, count: int, a: Any, b: Any, c: Any, d: Any) -> None:
    """Add the first `count` of four vectors to `target`, `step` apart."""
    for k in range(min(count, BUNDLE)):
        vector = a if k == 0 else b if k == 1 else c if k == 2 else d
        store(target, at + k * step, madd(load(VECTOR, target, at + k * step), 1.0, vector))
