"""Passes over a block of rows. `dummies` is a `Dummies.unrolled`; `weights` and `rows` are addresses, or 0 for none."""

from __future__ import annotations

import math

from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import (
    code_at,
    flat_at,
    gather,
    index_at,
    load,
    madd,
    prefetch,
    scale,
    splat,
    store,
    total,
    value_at,
)
from fwl.kernels.layout import WIDEST

# How many rows ahead the widest effect's table is fetched: shuffled rows miss the cache on every one.
_AHEAD = 24
# Rows of a block that stay in the first cache.
_TILE_ROWS = 128


@kernel
def sweep(
    lanes: tuple,
    columns: tuple,
    panel: int,
    centres: ndarray,
    rows: int,
    start: int,
    dummies: tuple,
    effects: ndarray,
    weights: int,
    out: ndarray,
) -> None:
    """out[:, panel:] = sqrt(weights) * (columns[rows] - centres - dummies @ effects), for the rows from `start` on."""
    size = len(out)
    stride = len(lanes) if len(lanes) < WIDEST else out.shape[1]  # a constant where it can be
    centre = load(lanes, centres, panel)
    for j in range(size):
        i = start + j
        value = madd(gather(lanes, columns, index_at(rows, i) if rows else i), -1.0, centre)
        ahead = i + _AHEAD if j + _AHEAD < size else i
        prefetch(lanes, effects, code_at(dummies[0][0], ahead) * stride + panel)
        for codes, values, offset in dummies:
            effect = load(lanes, effects, (offset + code_at(codes, i)) * stride + panel)
            value = madd(value, -value_at(values, i), effect)
        if weights:
            value = scale(math.sqrt(value_at(weights, i)), value)
        store(out, j * stride + panel, value)


@kernel
def sum_columns(
    lanes: tuple,
    columns: tuple,
    panel: int,
    centres: ndarray,
    rows: int,
    start: int,
    stop: int,
    dummies: tuple,
    weights: int,
    sums: ndarray,
    squares: ndarray,
) -> None:
    """sums[:, panel:] += dummies' (weights * (columns[rows] - centres)), for the rows from `start` to `stop`.

    `squares` gains the weighted sum of squares of each centred column.
    """
    stride = len(lanes) if len(lanes) < WIDEST else sums.shape[1]
    centre, square = load(lanes, centres, panel), splat(lanes, 0.0)
    for i in range(start, stop):
        ahead = i + _AHEAD if i + _AHEAD < stop else i
        prefetch(lanes, sums, code_at(dummies[0][0], ahead) * stride + panel)
        value = madd(gather(lanes, columns, index_at(rows, i) if rows else i), -1.0, centre)
        weighted = scale(value_at(weights, i), value)
        square = madd(square, weighted, value)
        for codes, values, offset in dummies:
            at = (offset + code_at(codes, i)) * stride + panel
            store(sums, at, madd(load(lanes, sums, at), value_at(values, i), weighted))
    store(squares, panel, madd(load(lanes, squares, panel), 1.0, square))


@kernel
def scatter(
    lanes: tuple, block: ndarray, weights: int, start: int, dummies: tuple, sums: ndarray, squares: ndarray
) -> None:
    """sums += dummies[start:]' (weights * block), and squares += the weighted sum of squares of each column."""
    size, stride = block.shape
    for panel in range(0, stride, len(lanes)):
        square = splat(lanes, 0.0)
        for j in range(size):
            prefetch(lanes, sums, code_at(dummies[0][0], start + min(j + _AHEAD, size - 1)) * stride + panel)
            value = load(lanes, block, j * stride + panel)
            weighted = scale(value_at(weights, j), value)
            square = madd(square, weighted, value)
            for codes, values, offset in dummies:
                at = (offset + code_at(codes, start + j)) * stride + panel
                store(sums, at, madd(load(lanes, sums, at), value_at(values, start + j), weighted))
        store(squares, panel, madd(load(lanes, squares, panel), 1.0, square))


@kernel
def add_effects(lanes: tuple, dummies: tuple, effects: ndarray, out: ndarray) -> None:
    """out += dummies @ effects, for tables one vector wide."""
    width = len(lanes)
    for i in range(len(out)):
        value = load(lanes, out, i * width)
        for codes, values, offset in dummies:
            value = madd(value, value_at(values, i), load(lanes, effects, (offset + code_at(codes, i)) * width))
        store(out, i * width, value)


@kernel
def combine(lanes: tuple, block: ndarray, combination: ndarray, out: ndarray) -> None:
    """out = block @ combination, for a block one vector wide."""
    factors = load(lanes, combination, 0)
    for j in range(out.size):
        out[j] = total(madd(splat(lanes, 0.0), factors, load(lanes, block, j * len(lanes))))


@kernel
def gram(lanes: tuple, block: ndarray, factors: int, columns: int, out: ndarray) -> None:
    """Scale the rows of a block in place, then put the products of its first `columns` in `out`, a square of zeros.

    `lanes` has four entries, or two for a block of that width.
    """
    size, width = block.shape
    step = len(lanes)
    for start in range(0, size, _TILE_ROWS):
        stop = min(start + _TILE_ROWS, size)
        for j in range(start, stop if factors else start):
            for at in range(j * width, j * width + columns, step):
                store(block, at, scale(value_at(factors, j), load(lanes, block, at)))
        for top in range(0, columns, step):
            for left in range(top, columns, step):
                # Two rows at a time give the processor eight sums that do not wait for one another.
                zero = splat(lanes, 0.0)
                even = odd = (zero, zero, zero, zero)
                for j in range(start, stop - 1, 2):
                    even = _add_outer(lanes, even, block, j * width + top, j * width + left)
                    odd = _add_outer(lanes, odd, block, (j + 1) * width + top, (j + 1) * width + left)
                if (stop - start) % 2:
                    even = _add_outer(lanes, even, block, (stop - 1) * width + top, (stop - 1) * width + left)
                for i in range(step):
                    at = (top + i) * width + left
                    store(out, at, madd(load(lanes, out, at), 1.0, madd(even[i], 1.0, odd[i])))
    for top in range(columns):
        for left in range(top):
            out[top, left] = out[left, top]


@helper
def _add_outer(lanes: tuple, sums: tuple, block: ndarray, factors_at: int, row_at: int) -> tuple:
    """Four vectors, plus the outer product of the block's entries from `factors_at` and from `row_at` on."""
    row = load(lanes, block, row_at)
    a, b, c, d = sums
    a, b = madd(a, flat_at(block, factors_at), row), madd(b, flat_at(block, factors_at + 1), row)
    if len(lanes) > 2:
        c, d = madd(c, flat_at(block, factors_at + 2), row), madd(d, flat_at(block, factors_at + 3), row)
    return a, b, c, d
