"""Products of matrices that are held as a few entries in each row. Each is given as a `Dummies.index`."""

from __future__ import annotations

import math

from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import code_at, load, madd, prefetch, scale, splat, store, value_at

# How many rows ahead the widest effect's table is fetched: shuffled rows miss the cache on every one.
_AHEAD = 8
# The rows that stay in the first cache while each pair of components is added to them.
_TILE_ROWS = 32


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


@helper
def _add_rows(
    lanes: tuple,
    components: ndarray,
    c: int,
    start: int,
    table: ndarray,
    sign: float,
    overwrite: bool,
    first: int,
    last: int,
    out: ndarray,
) -> None:
    """out[first:last] += sign * components[start:] @ table, for component c and the next, if there is one."""
    size, stride = out.shape
    other = min(c + 1, len(components) - 1)
    other_sign = sign if other > c else 0.0
    codes, values, offset = components[c, 0], components[c, 1], components[c, 2]
    other_codes, other_values, other_offset = components[other, 0], components[other, 1], components[other, 2]
    for j in range(first, last):
        at = (offset + code_at(codes, start + j)) * stride
        other_at = (other_offset + code_at(other_codes, start + j)) * stride
        ahead = (offset + code_at(codes, start + min(j + _AHEAD, size - 1))) * stride
        factor, other_factor = sign * value_at(values, start + j), other_sign * value_at(other_values, start + j)
        for panel in range(0, stride, len(lanes)):
            if ahead != at and overwrite:
                prefetch(lanes, table, ahead + panel)
            value = splat(lanes, 0.0) if overwrite else load(lanes, out, j * stride + panel)
            value = madd(value, factor, load(lanes, table, at + panel))
            store(out, j * stride + panel, madd(value, other_factor, load(lanes, table, other_at + panel)))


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
    used = len(entries) if len(matrix) else 0
    for first in range(0, size, _TILE_ROWS):
        last = min(first + _TILE_ROWS, size)
        if not len(dummies):
            for at in range(first * stride, last * stride, len(lanes)):
                store(out, at, splat(lanes, 0.0))
        for d in range(0, len(dummies), 2):
            _add_rows(lanes, dummies, d, start, effects, -1.0, d == 0, first, last, out)
        for e in range(0, used, 2):
            _add_rows(lanes, entries, e, 0, matrix, 1.0, False, first, last, out)
        for e in range(used, len(entries)):
            for j in range(first, last):
                out[j, entries[e, 2] + code_at(entries[e, 0], j)] += value_at(entries[e, 1], j)
        for j in range(first, last if weights else first):
            root = math.sqrt(value_at(weights, j))
            for at in range(j * stride, (j + 1) * stride, len(lanes)):
                store(out, at, scale(root, load(lanes, out, at)))
