"""Sums by cluster of the products of residuals, from which each signal's scores follow. See `group_layout`.

With x and y for the residuals of a signal and of the outcome, a row's score is w x (y - b x). The slope b is not known
until every group is solved, so w x y and w x x are summed apart.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from numba import uint64
from numpy import ndarray

from fwl.kernels.group_layout import SortedRows
from fwl.kernels.group_residuals import TILE_ROWS, SignalFits, fill_tile, fit_tile
from fwl.kernels.group_solve import OutcomeFits
from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import double_at, fetch_ahead, value_at

# What a row adds to its cluster: w x y, w x x and w.
XY, XX, MASS = range(3)
PRODUCTS = 3
# The rows of scratch space are those three and the outcome's residuals.
_OUTCOME = PRODUCTS
SCRATCH_ROWS = PRODUCTS + 1


class ScoreTables(NamedTuple):
    """Sums over each signal's own rows."""

    by_cluster: ndarray  # by signal, cluster and product; the clusters of all groupings are numbered in one series
    by_row: ndarray  # by signal: the sums of (w x y)², of w x y times w x x, and of (w x x)²


class ScoredBlock(NamedTuple):
    """A block's rows, and the regressions of their groups."""

    columns: ndarray  # the signals' addresses
    shared: ndarray
    clusters: ndarray  # by grouping and row
    gaps: ndarray  # by group and signal


@kernel
def add_products(
    block: ScoredBlock,
    rows: SortedRows,
    fits: SignalFits,
    outcome: OutcomeFits,
    tile: ndarray,
    scratch: ndarray,
    tables: ScoreTables,
) -> None:
    """Add a block's rows to the tables. A signal skips its gaps, and the cells in which its effect is NaN.

    `tile` is as in `write_residuals`, and `scratch` has `SCRATCH_ROWS` rows of `TILE_ROWS` values.
    """
    controls, signals = len(tile) - 1, len(block.columns)
    fitted, outcome_left = tile[controls], scratch[_OUTCOME]
    for e in range(len(rows.extents)):
        g, start, stop = rows.extents[e, 0], rows.extents[e, 1], rows.extents[e, 2]
        for low in range(start, stop, TILE_ROWS):
            size, first = min(TILE_ROWS, stop - low), uint64(low)
            fill_tile(tile, block.shared, low, size)
            for j in range(signals):
                if j == 0 or block.gaps[g, j] or block.gaps[g, j - 1]:  # complete signals share the outcome's fit
                    fit_tile(tile, size, outcome.slopes[g, j], fitted)
                    effect = outcome.effects[j]
                    for i in range(uint64(size)):
                        outcome_left[i] = block.shared[first + i, controls] - effect[rows.cells[first + i]] - fitted[i]
                fit_tile(tile, size, fits.slopes[g, j], fitted)
                _find_products(block.columns, j, rows, low, size, fits, fitted, scratch, tables.by_row[j])
                for grouping in range(len(block.clusters)):
                    _add_to_clusters(block.clusters[grouping, low : low + size], scratch, tables.by_cluster[j])


@helper
def _find_products(
    columns: ndarray,
    j: int,
    rows: SortedRows,
    low: int,
    size: int,
    fits: SignalFits,
    fitted: ndarray,
    scratch: ndarray,
    by_row: ndarray,
) -> None:
    """Put signal j's products in a tile's rows in `scratch`, and add their squares to `by_row`."""
    column, next_column = columns[j], columns[min(j + 1, len(columns) - 1)]
    origin, effect = fits.origins[j], fits.effects[j]
    xy_xy = xy_xx = xx_xx = 0.0
    for i in range(uint64(size)):
        row = uint64(low) + i
        position, cell = rows.order[row], rows.cells[row]
        fetch_ahead(next_column, position)
        left = double_at(column, position) - origin[cell] - effect[cell] - fitted[i]
        xy = xx = mass = 0.0
        if math.isfinite(left):
            mass = value_at(rows.weights, row)
            xy, xx = mass * left * scratch[_OUTCOME, i], mass * left * left
        scratch[XY, i], scratch[XX, i], scratch[MASS, i] = xy, xx, mass
        xy_xy += xy * xy
        xy_xx += xy * xx
        xx_xx += xx * xx
    by_row[0] += xy_xy
    by_row[1] += xy_xx
    by_row[2] += xx_xx


@helper
def _add_to_clusters(clusters: ndarray, scratch: ndarray, sums: ndarray) -> None:
    """Add the products of a tile's rows to `sums[cluster]`."""
    for i in range(uint64(len(clusters))):
        cluster = clusters[i]
        sums[cluster, XY] += scratch[XY, i]
        sums[cluster, XX] += scratch[XX, i]
        sums[cluster, MASS] += scratch[MASS, i]
