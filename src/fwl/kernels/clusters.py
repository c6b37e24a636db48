"""Sums of scores by cluster."""

from __future__ import annotations

from numpy import ndarray, uint64

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import fetch_ahead, flat_at, load, madd, prefetch, splat, store, value_at

# The rows whose products with the matrix stay in the first cache.
TILE_ROWS = 128
# How many rows ahead a cluster's sums are fetched: shuffled rows miss the cache on every one.
_AHEAD = 16
_FAR_AHEAD = 64  # where a row takes only a few instructions
_LINE = 8  # doubles in a line of the cache


@helper
def _multiply(lanes: tuple, block: ndarray, start: int, stop: int, matrix: ndarray, tile: ndarray) -> None:
    """tile = block[start:stop] @ matrix, for a matrix one vector wide. Two rows share each read of the matrix."""
    stride, width = block.shape[1], len(lanes)
    for j in range(start, stop, 2):
        here, below = j * stride, min(j + 1, stop - 1) * stride
        a = b = splat(lanes, 0.0)
        for c in range(len(matrix)):
            row = load(lanes, matrix, c * width)
            a, b = madd(a, flat_at(block, here + c), row), madd(b, flat_at(block, below + c), row)
        store(tile, (j - start) * width, a)
        store(tile, (j - start + 1) * width, b)


@kernel
def add_scores(
    lanes: tuple,
    block: ndarray,
    matrix: ndarray,
    count: int,
    weights: int,
    codes: ndarray,
    first_code: int,
    units: ndarray,
    tile: ndarray,
    sums: ndarray,
) -> None:
    """Add each row of a block to its cluster's sums, which are in row `code - first_code` of a table.

    A row of `block @ matrix` holds the row's influence on `count` estimates and then its residual. That product is one
    vector wide and passes through `tile`; if `matrix` has no rows, the block is the product already, of any width.
    The first half of a row of `sums` gains influence times residual. The second gains the squared influence times
    `units[0]`, and the row's weight times `units[1]`. Weights are read at the address `weights`, or are 1 if that is 0.
    """
    width = sums.shape[1] // 2
    for start in range(0, len(codes), TILE_ROWS):
        stop = min(start + TILE_ROWS, len(codes))
        if len(matrix):
            _multiply(lanes, block, start, stop, matrix, tile)
        products, first_row = (tile, start) if len(matrix) else (block, 0)
        for panel in range(0, width, len(lanes)):
            unit, j = load(lanes, units, panel), start
            while j < stop:
                ahead = (codes[min(j + _AHEAD, len(codes) - 1)] - first_code) * 2 * width + panel
                prefetch(lanes, sums, ahead)
                prefetch(lanes, sums, ahead + width)
                # Consecutive rows of one cluster are summed in registers.
                code, mass = codes[j], 0.0
                score = square = splat(lanes, 0.0)
                while True:
                    at = (j - first_row) * width
                    influence = load(lanes, products, at + panel)
                    score = madd(score, flat_at(products, at + count), influence)
                    square = madd(square, influence, influence)
                    mass += value_at(weights, j)
                    j += 1
                    if j == stop or codes[j] != code:
                        break
                at = (code - first_code) * 2 * width + panel
                store(sums, at, madd(load(lanes, sums, at), 1.0, score))
                shares = madd(load(lanes, sums, at + width), unit, square)
                store(sums, at + width, madd(shares, mass, load(lanes, units, width + panel)))


@kernel
def add_moments(columns: tuple, rows: ndarray, codes: ndarray, sums: ndarray) -> None:
    """Add to `sums[code]` the upper triangle of each row's products with itself, with a one put before the row.

    `columns` is any tuple as long as a row. The compiler knows its length, and so unrolls the loops.
    """
    width, start = len(columns), sums.ctypes.data
    size = (width + 1) * (width + 2) // 2
    for i in range(len(codes)):
        ahead = codes[uint64(min(i + _FAR_AHEAD, len(codes) - 1))] * size
        for line in range(0, size, _LINE):
            fetch_ahead(start, ahead + line)
        fetch_ahead(start, ahead + size - 1)
        own, at = sums[codes[i]], width + 1
        own[0] += 1.0
        for left in range(width):
            value = rows[uint64(i), left]
            own[left + 1] += value
            for right in range(left, width):
                own[at] += value * rows[uint64(i), right]
                at += 1
