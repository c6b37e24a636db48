"""Sums of scores by cluster."""

from __future__ import annotations

from numpy import ndarray

from fwl.kernels.jit import kernel
from fwl.kernels.lanes import flat_at, load, madd, splat, store, value_at


@kernel
def add_scores(
    lanes: tuple,
    block: ndarray,
    matrix: ndarray | None,
    count: int,
    weights: int,
    codes: ndarray,
    first_code: int,
    scratch: ndarray,
    scores: ndarray,
    squares: ndarray,
    masses: ndarray,
) -> None:
    """Add each row of a block to its cluster's sums, which are in row `code - first_code` of three tables.

    A row of `block @ matrix` holds the row's influence on `count` estimates and then its residual. Without `matrix`,
    the block is that product already; with it, the product is one vector wide and passes through `scratch`.
    `scores` gains influence times residual, `squares` the squared influence, and `masses` the row's weight, which is
    read at the address `weights`, or is 1 where that is 0.
    """
    stride, width = block.shape[1], scores.shape[1]
    for j in range(len(codes)):
        cluster = codes[j] - first_code
        masses[cluster] += value_at(weights, j)
        for panel in range(0, width, len(lanes)):
            if matrix is None:
                influence = load(lanes, block, j * stride + panel)
                residual = flat_at(block, j * stride + count)
            else:
                influence = splat(lanes, 0.0)
                for c in range(len(matrix)):
                    influence = madd(influence, flat_at(block, j * stride + c), load(lanes, matrix, c * width))
                store(scratch, 0, influence)
                residual = flat_at(scratch, count)
            at = cluster * width + panel
            store(scores, at, madd(load(lanes, scores, at), residual, influence))
            store(squares, at, madd(load(lanes, squares, at), influence, influence))
