"""Sums of scores by cluster, for several outcomes that have the same regressors.

A cluster's sums are a small table whose rows are whole vectors: influence times residual for each outcome, and last the
squared influence, followed by the cluster's weight. Only the first `count` entries of a row belong to estimates.
"""

from __future__ import annotations

import math

from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import flat_at, load, madd, prefetch, scale, splat, store, value_at

# The rows whose products with the matrix stay in the first cache.
TILE_ROWS = 64
# For rows that come in order, the places of the sums of a block's first cluster, its last, and any between.
FIRST, LAST, INNER = 0, 1, 2
# How many rows ahead a cluster's sums are fetched: shuffled rows miss the cache on every one.
_AHEAD = 16


@helper
def _multiply(
    lanes: tuple, block: ndarray, start: int, stop: int, used: ndarray, matrix: ndarray, tile: ndarray
) -> None:
    """tile = block[start:stop, used] @ matrix. Four rows share each read of the matrix."""
    stride, width = block.shape[1], matrix.shape[1]
    for j in range(start, stop, 4):
        rows = (j * stride, min(j + 1, stop - 1) * stride, min(j + 2, stop - 1) * stride, min(j + 3, stop - 1) * stride)
        for panel in range(0, width, len(lanes)):
            a = b = c = d = splat(lanes, 0.0)
            for k in range(len(used)):
                row, at = load(lanes, matrix, k * width + panel), used[k]
                a, b = madd(a, flat_at(block, rows[0] + at), row), madd(b, flat_at(block, rows[1] + at), row)
                c, d = madd(c, flat_at(block, rows[2] + at), row), madd(d, flat_at(block, rows[3] + at), row)
            at = (j - start) * width + panel
            store(tile, at, a)
            store(tile, at + width, b)
            store(tile, at + 2 * width, c)
            store(tile, at + 3 * width, d)


@helper
def _add(lanes: tuple, table: ndarray, at: int, factor: float, vector: object) -> None:
    store(table, at, madd(load(lanes, table, at), factor, vector))


@helper
def _add_rows(lanes: tuple, tile: ndarray, start: int, stop: int, count: int, sums: ndarray, place: int) -> None:
    """Add some rows of a tile to one cluster's sums."""
    stride, outcomes, width = tile.shape[1], sums.shape[1] - 1, sums.shape[2]
    for panel in range(0, width, len(lanes)):
        at = place * (outcomes + 1) * width + panel
        for outcome in range(outcomes):
            score = splat(lanes, 0.0)
            for j in range(start, stop):
                residual = flat_at(tile, j * stride + count + 1 + outcome)
                score = madd(score, residual, load(lanes, tile, j * stride + panel))
            _add(lanes, sums, at + outcome * width, 1.0, score)
        square = splat(lanes, 0.0)
        for j in range(start, stop):
            influence = load(lanes, tile, j * stride + panel)
            square = madd(square, influence, influence)
        _add(lanes, sums, at + outcomes * width, 1.0, square)


@helper
def _add_scattered(
    lanes: tuple, tile: ndarray, top: int, bottom: int, count: int, codes: ndarray, sums: ndarray
) -> None:
    """Add each row of a tile, which holds the block's rows from `top` on, to `sums[code]`."""
    stride, outcomes, width = tile.shape[1], sums.shape[1] - 1, sums.shape[2]
    area = (outcomes + 1) * width
    for j in range(top, bottom):
        row, ahead = (j - top) * stride, codes[min(j + _AHEAD, len(codes) - 1)] * area
        for at in range(ahead, ahead + area, 8):
            prefetch((0,), sums, at)
        for panel in range(0, width, len(lanes)):
            at, influence = codes[j] * area + panel, load(lanes, tile, row + panel)
            for outcome in range(outcomes):
                _add(lanes, sums, at + outcome * width, flat_at(tile, row + count + 1 + outcome), influence)
            at += outcomes * width
            store(sums, at, madd(load(lanes, sums, at), influence, influence))


@helper
def _move_to_totals(lanes: tuple, sums: ndarray, place: int, meats: ndarray, moments: ndarray) -> None:
    """Add a finished cluster to each outcome's meat and to the moments of `share_moments`, and clear its sums."""
    outcomes, count, width = meats.shape
    first = place * (outcomes + 1) * width
    mass = flat_at(sums, first + outcomes * width + count)
    for panel in range(0, width, len(lanes)):
        for outcome in range(outcomes):
            at = first + outcome * width
            scores = load(lanes, sums, at + panel)
            for k in range(min(count, panel + len(lanes))):  # the upper triangle
                _add(lanes, meats, (outcome * count + k) * width + panel, flat_at(sums, at + k), scores)
        shares = load(lanes, sums, first + outcomes * width + panel)
        squares = madd(splat(lanes, 0.0), shares, shares)
        _add(lanes, moments, panel, 1.0, shares)
        _add(lanes, moments, width + panel, mass, shares)
        _add(lanes, moments, 2 * width + panel, 1.0, squares)
        _add(lanes, moments, 3 * width + panel, mass * mass, squares)
    for at in range(first, first + (outcomes + 1) * width, len(lanes)):
        store(sums, at, splat(lanes, 0.0))


@kernel
def add_totals(lanes: tuple, sums: ndarray, meats: ndarray, moments: ndarray) -> None:
    """Move the sums of finished clusters to the totals."""
    for place in range(len(sums)):
        _move_to_totals(lanes, sums, place, meats, moments)


@kernel
def add_shared_scores(
    lanes: tuple,
    block: ndarray,
    used: ndarray,
    matrix: ndarray,
    weights: int,
    typical_weight: float,
    copies: int,
    codes: ndarray,
    in_order: bool,
    tile: ndarray,
    sums: ndarray,
    meats: ndarray,
    moments: ndarray,
) -> None:
    """Add each row of a block to its cluster's sums, `sums[code]`.

    A row of `block[:, used] @ matrix` holds the influence on each estimate, a zero, and each outcome's residual. If the
    rows are `in_order`, the sums have the places FIRST, LAST and INNER, and an inner cluster moves on to the totals as
    it ends. `weights` and `copies` are addresses, or 0 for none; a row's scores are divided by the root of its copies.
    """
    size, count, stride = len(codes), meats.shape[1], tile.shape[1]
    for top in range(0, size, TILE_ROWS):
        bottom = min(top + TILE_ROWS, size)
        _multiply(lanes, block, top, bottom, used, matrix, tile)
        for j in range(top, bottom):
            tile[j - top, count] = math.sqrt(value_at(weights, j) / typical_weight) if weights else 1.0
            for at in range((j - top) * stride, (j - top + 1) * stride if copies else 0, len(lanes)):
                store(tile, at, scale(1 / math.sqrt(math.sqrt(value_at(copies, j))), load(lanes, tile, at)))
        if not in_order:
            _add_scattered(lanes, tile, top, bottom, count, codes, sums)
            continue
        start = top
        while start < bottom:
            code, stop = codes[start], start + 1
            while stop < bottom and codes[stop] == code:
                stop += 1
            place = FIRST if code == codes[0] else LAST if code == codes[size - 1] else INNER
            _add_rows(lanes, tile, start - top, stop - top, count, sums, place)
            if place == INNER and codes[stop] != code:
                _move_to_totals(lanes, sums, INNER, meats, moments)
            start = stop
