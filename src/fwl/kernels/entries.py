"""Products of matrices that are held as a few entries in each row. Each is given as a `Dummies.index`."""

from __future__ import annotations

import math

from numpy import ndarray

from fwl.kernels.jit import kernel
from fwl.kernels.lanes import code_at, load, madd, prefetch, scale, splat, store, value_at

# How many rows ahead the widest effect's table is fetched: shuffled rows miss the cache on every one.
_AHEAD = 8


@kernel
def add_cross_products(left: ndarray, start: int, right: ndarray, size: int, weights: int, out: ndarray) -> None:
    """out += left[start:]' (weights * right), for a `right` with `size` rows."""
    for a in range(len(left)):
        left_codes, left_values, left_offset = left[a, 0], left[a, 1], left[a, 2]
        for b in range(len(right)):
            codes, values, offset = right[b, 0], right[b, 1], right[b, 2]
            for j in range(size):
                product = value_at(weights, j) * value_at(left_values, start + j) * value_at(values, j)
                out[left_offset + code_at(left_codes, start + j), offset + code_at(codes, j)] += product


@kernel
def sweep_entries(
    lanes: tuple,
    entries: ndarray,
    matrix: ndarray,
    dummies: ndarray,
    start: int,
    effects: ndarray,
    weights: int,
    out: ndarray,
) -> None:
    """out = sqrt(weights) * (entries @ matrix - dummies[start:] @ effects). A matrix with no rows is the identity."""
    size, stride = out.shape
    for j in range(size):
        root = math.sqrt(value_at(weights, j))
        for panel in range(0, stride, len(lanes)):
            value = splat(lanes, 0.0)
            for e in range(len(entries) if len(matrix) else 0):
                at = (entries[e, 2] + code_at(entries[e, 0], j)) * stride + panel
                value = madd(value, value_at(entries[e, 1], j), load(lanes, matrix, at))
            for d in range(len(dummies)):
                at = (dummies[d, 2] + code_at(dummies[d, 0], start + j)) * stride + panel
                value = madd(value, -value_at(dummies[d, 1], start + j), load(lanes, effects, at))
            if len(dummies):
                prefetch(lanes, effects, code_at(dummies[0, 0], start + min(j + _AHEAD, size - 1)) * stride + panel)
            store(out, j * stride + panel, scale(root, value))
        for e in range(0 if len(matrix) else len(entries)):
            out[j, entries[e, 2] + code_at(entries[e, 0], j)] += root * value_at(entries[e, 1], j)
