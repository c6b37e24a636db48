"""Each signal's residuals in a block's rows, from the coefficients of their groups. See `group_layout`."""

from __future__ import annotations

from typing import NamedTuple

from numba import uint64
from numpy import ndarray

from fwl.kernels.group_layout import LANES, VECTOR, SortedRows
from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import double_at, fetch_ahead, load, madd, splat, store

# So many rows get their fitted values together. It is a multiple of four vectors.
TILE_ROWS = 320


class SignalFits(NamedTuple):
    """What turns the rows of some groups into residuals."""

    origins: ndarray  # by signal and cell
    effects: ndarray  # by signal and cell
    slopes: ndarray  # by group, signal and lane


@kernel
def write_residuals(
    columns: ndarray, shared: ndarray, rows: SortedRows, fits: SignalFits, tile: ndarray, starts: ndarray, out: ndarray
) -> None:
    """Put each signal's residuals in `out[starts[signal] + rows.order]`, with NaN where it is missing.

    `tile` is scratch space, with a row of `TILE_ROWS` values for each control and one for the fitted values.
    """
    controls, signals = len(tile) - 1, len(columns)
    fitted = tile[controls]
    for e in range(len(rows.extents)):
        g, start, stop = rows.extents[e, 0], rows.extents[e, 1], rows.extents[e, 2]
        for low in range(start, stop, TILE_ROWS):
            high = min(low + TILE_ROWS, stop)
            fill_tile(tile, shared, low, high - low)
            for j in range(signals):
                fit_tile(tile, high - low, fits.slopes[g, j], fitted)
                column, next_column = columns[j], columns[min(j + 1, signals - 1)]
                origin, effect, first = fits.origins[j], fits.effects[j], uint64(starts[j])
                for i in range(uint64(low), uint64(high)):
                    fetch_ahead(next_column, rows.order[i])
                    value = double_at(column, rows.order[i]) - origin[rows.cells[i]]
                    residual = value - effect[rows.cells[i]] - fitted[i - uint64(low)]
                    nan_if_infinite = value - value
                    out[first + rows.order[i]] = nan_if_infinite + residual


@helper
def fill_tile(tile: ndarray, shared: ndarray, first: int, size: int) -> None:
    """Copy the controls of `size` rows of `shared`, from `first` on, into the rows of a tile."""
    for i in range(uint64(size)):
        for c in range(uint64(len(tile) - 1)):
            tile[c, i] = shared[uint64(first) + i, c]


@helper
def fit_tile(tile: ndarray, size: int, slopes: ndarray, fitted: ndarray) -> None:
    """The controls times their slopes in the first `size` rows of a tile, four vectors of rows at a time."""
    for row in range(0, size, 4 * LANES):
        a = b = c = d = splat(VECTOR, 0.0)
        for control in range(len(tile) - 1):
            slope, at = slopes[control], control * TILE_ROWS + row
            a = madd(a, slope, load(VECTOR, tile, at))
            b = madd(b, slope, load(VECTOR, tile, at + LANES))
            c = madd(c, slope, load(VECTOR, tile, at + 2 * LANES))
            d = madd(d, slope, load(VECTOR, tile, at + 3 * LANES))
        store(fitted, row, a)
        store(fitted, row + LANES, b)
        store(fitted, row + 2 * LANES, c)
        store(fitted, row + 3 * LANES, d)
