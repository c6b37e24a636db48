"""Passes over a block of rows. `dummies` is a `Dummies.unrolled`; `weights` and `rows` are addresses, or 0 for none."""

from __future__ import annotations

import math

from numpy import ndarray

from fwl.kernels.jit import kernel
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

# How many rows ahead the largest effect's table is fetched: shuffled rows miss the cache on every one.
_AHEAD = 24


@kernel
def sweep(
    lanes: tuple,
    columns: tuple,
    panel: int,
    centres: ndarray,
    rows: int,
    start: int,
    dummies: tuple | None,
    effects: ndarray,
    weights: int,
    out: ndarray,
) -> None:
    """out[:, panel:] = sqrt(weights) * (columns[rows] - centres - dummies @ effects), for the rows from `start` on."""
    size, stride = out.shape
    centre = load(lanes, centres, panel)
    for j in range(size):
        i = start + j
        value = madd(gather(lanes, columns, index_at(rows, i) if rows else i), -1.0, centre)
        if dummies is not None:
            prefetch(lanes, effects, code_at(dummies[0][0], start + min(j + _AHEAD, size - 1)) * stride + panel)
            for codes, values, offset in dummies:
                effect = load(lanes, effects, (offset + code_at(codes, i)) * stride + panel)
                value = madd(value, -value_at(values, i), effect)
        if weights:
            value = scale(math.sqrt(value_at(weights, i)), value)
        store(out, j * stride + panel, value)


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
def combine(lanes: tuple, block: ndarray, combination: ndarray, out: ndarray) -> None:
    """out = block @ combination, for a block one vector wide."""
    factors = load(lanes, combination, 0)
    for j in range(out.size):
        out[j] = total(madd(splat(lanes, 0.0), factors, load(lanes, block, j * len(lanes))))


@kernel
def gram(lanes: tuple, block: ndarray, factors: int, columns: int, out: ndarray) -> None:
    """Scale the rows of a block one vector wide, then add `columns` rows of block' block to `out`, which has 16."""
    width = len(lanes)
    for start in range(0, block.shape[0], 128):  # tiles that stay in the first cache
        stop = min(start + 128, block.shape[0])
        for j in range(start, stop if factors else start):
            store(block, j * width, scale(value_at(factors, j), load(lanes, block, j * width)))
        for first in range(0, columns, 4):
            a = b = c = d = splat(lanes, 0.0)
            for j in range(start, stop):
                row, at = load(lanes, block, j * width), j * width
                a = madd(a, flat_at(block, at + first), row)
                b = madd(b, flat_at(block, at + first + 1), row)
                if width > 2:
                    c = madd(c, flat_at(block, at + first + 2), row)
                    d = madd(d, flat_at(block, at + first + 3), row)
            for i, sums in enumerate((a, b, c, d)):
                store(out, (first + i) * width, madd(load(lanes, out, (first + i) * width), 1.0, sums))
