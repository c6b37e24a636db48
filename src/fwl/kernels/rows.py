"""Passes over a block of rows. `dummies` is a `Dummies.index`; `weights` and `rows` are addresses, or 0 for none."""

from __future__ import annotations

import math

from numpy import ndarray

from fwl.kernels.jit import kernel
from fwl.kernels.lanes import code_at, gather, index_at, load, madd, scale, splat, store, value_at


@kernel
def sweep(
    lanes: tuple,
    columns: ndarray,
    centres: ndarray,
    rows: int,
    start: int,
    dummies: ndarray,
    effects: ndarray,
    weights: int,
    out: ndarray,
) -> None:
    """out = sqrt(weights) * (columns[rows] - centres - dummies @ effects), for the rows from `start` on."""
    stride = out.shape[1]
    for panel in range(0, stride, len(lanes)):
        centre = load(lanes, centres, panel)
        for j in range(out.shape[0]):
            i = start + j
            value = madd(gather(lanes, columns, panel, index_at(rows, i) if rows else i), -1.0, centre)
            for c in range(dummies.shape[0]):
                level = dummies[c, 2] + code_at(dummies[c, 0], i)
                value = madd(value, -value_at(dummies[c, 1], i), load(lanes, effects, level * stride + panel))
            if weights:
                value = scale(math.sqrt(value_at(weights, i)), value)
            store(out, j * stride + panel, value)


@kernel
def scatter(
    lanes: tuple, block: ndarray, weights: int, start: int, dummies: ndarray, sums: ndarray, squares: ndarray
) -> None:
    """sums += dummies[start:]' (weights * block), and squares += the weighted sum of squares of each column."""
    stride = block.shape[1]
    for panel in range(0, stride, len(lanes)):
        square = splat(lanes, 0.0)
        for j in range(block.shape[0]):
            value = load(lanes, block, j * stride + panel)
            weighted = scale(value_at(weights, j), value)
            square = madd(square, weighted, value)
            for c in range(dummies.shape[0]):
                at = (dummies[c, 2] + code_at(dummies[c, 0], start + j)) * stride + panel
                store(sums, at, madd(load(lanes, sums, at), value_at(dummies[c, 1], start + j), weighted))
        store(squares, panel, madd(load(lanes, squares, panel), 1.0, square))
