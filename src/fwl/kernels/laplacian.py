"""An approximate Cholesky factor of a graph's Laplacian, by the sampling of Gao, Kyng and Spielman.

Eliminating a node links all its neighbours to one another. A random tree with the same expected weights stands in for
those links, so the graph never gains edges.
"""

from __future__ import annotations

import numpy as np
from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import load, madd, scale, store
from fwl.kernels.schur import Csr

# The end of a list of edges.
END = -1
# Steps of this size round the unit circle stand in for random draws.
_GOLDEN = 0.6180339887498949


@helper
def _sort_by_weight(nodes: ndarray, start: int, stop: int, weights: ndarray) -> None:
    """Shell's sort of `nodes[start:stop]`, the lightest first."""
    gap = stop - start
    while gap > 1:
        gap = (gap + 1) // 3
        for at in range(start + gap, stop):
            node, hole = nodes[at], at
            while hole >= start + gap and weights[nodes[hole - gap]] > weights[node]:
                nodes[hole] = nodes[hole - gap]
                hole -= gap
            nodes[hole] = node


@kernel
def factorise(
    laplacian: Csr,
    order: ndarray,
    turns: ndarray,
    heads: ndarray,
    following: ndarray,
    links: ndarray,
    sums: ndarray,
    factor: Csr,
    inverse_pivots: ndarray,
) -> bool:
    """Eliminate the nodes in `order`, in which each has its place in `turns`. False if `factor` is too small.

    Row t of `factor` gets the neighbours of the t-th node and their shares of its pivot. An edge is kept in a list at
    the end that goes first, by `heads` (from END) and `following`, and overwrites an entry of the `laplacian`. `links`
    (zeros) and `sums` are scratch, with an entry for each node.
    """
    starts, ends, weights = laplacian
    factor_starts, neighbours, shares = factor
    for node in range(len(order)):
        for edge in range(starts[node], starts[node + 1]):
            if turns[ends[edge]] > turns[node]:
                weights[edge] = -weights[edge]
                following[edge], heads[node] = heads[node], edge
    stop, draw = 0, 0.0
    for turn in range(len(order)):
        start = stop
        if start + len(order) > len(neighbours):
            return False
        edge = spare = heads[order[turn]]
        while edge != END:
            if links[ends[edge]] == 0:
                neighbours[stop] = ends[edge]
                stop += 1
            links[ends[edge]] += weights[edge] + 1e-300  # never zero
            edge = following[edge]
        factor_starts[turn + 1] = stop
        _sort_by_weight(neighbours, start, stop, links)
        pivot = 0.0
        for at in range(stop - 1, start - 1, -1):
            pivot += links[neighbours[at]]
            sums[at - start] = pivot  # of this neighbour and the heavier ones
        inverse_pivots[turn] = 1 / pivot if pivot else 0.0
        for at in range(start, stop):
            near = neighbours[at]
            shares[at], links[near] = links[near] / pivot, 0.0
            if at == stop - 1:
                break
            # Link it to one heavier neighbour, drawn in proportion to its weight.
            heavier = sums[at + 1 - start]
            draw += _GOLDEN - (draw + _GOLDEN >= 1)
            low, high = at + 1, stop - 1
            while low < high:
                middle = (low + high + 1) >> 1
                if sums[middle - start] > draw * heavier:
                    low = middle
                else:
                    high = middle - 1
            far = neighbours[low]
            if turns[far] < turns[near]:
                near, far = far, near
            edge, spare = spare, following[spare]
            ends[edge], weights[edge] = far, shares[at] * heavier
            following[edge], heads[near] = heads[near], edge
    return True


@kernel
def solve(lanes: tuple, order: ndarray, factor: Csr, inverse_pivots: ndarray, table: ndarray) -> None:
    """Solve for all the columns of a padded table, in place. The last node of each connected set gets zero."""
    starts, neighbours, shares = factor
    stride = table.shape[1]
    for panel in range(0, stride, len(lanes)):
        for turn in range(len(order)):
            value = load(lanes, table, order[turn] * stride + panel)
            for entry in range(np.uint64(starts[turn]), np.uint64(starts[turn + 1])):
                at = neighbours[entry] * stride + panel
                store(table, at, madd(load(lanes, table, at), shares[entry], value))
        for turn in range(len(order) - 1, -1, -1):
            at = order[turn] * stride + panel
            value = scale(inverse_pivots[turn], load(lanes, table, at))
            for entry in range(np.uint64(starts[turn]), np.uint64(starts[turn + 1])):
                value = madd(value, shares[entry], load(lanes, table, neighbours[entry] * stride + panel))
            store(table, at, value)
