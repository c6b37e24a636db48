"""An approximate Cholesky factor of a graph's Laplacian, by the sampling of Gao, Kyng and Spielman.

Eliminating a node links all its neighbours to one another. A random tree with the same expected weights stands in for
those links, so the graph never gains edges.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import load, madd, scale, store
from fwl.kernels.schur import LEAST_LINK, Csr

# The end of a list of edges.
END = -1
# Steps of this size round the unit circle stand in for random draws.
_GOLDEN = 0.6180339887498949
# The limit on the degree rises when a round eliminates less than this share of the nodes that remain.
_LEAST_ROUND = 1 / 64


class Graph(NamedTuple):
    """Weighted edges, perhaps several between two nodes. Edge e has the halves 2e and 2e + 1, one at each end."""

    heads: ndarray  # the first half in each node's list
    degrees: ndarray  # of each node
    following: ndarray  # the next half in the same list
    ends: ndarray  # the node that each half leads to
    weights: ndarray  # of each edge; 0 once it is gone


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


@helper
def _last_above(falling: ndarray, low: int, high: int, value: float) -> int:
    """The last position from `low` to `high` that holds more than `value`, or else `low`."""
    while low < high:
        middle = (low + high + 1) >> 1
        if falling[middle] > value:
            low = middle
        else:
            high = middle - 1
    return low


@kernel
def list_edges(laplacian: Csr, graph: Graph) -> None:
    """Fill a graph, whose `heads` start as END and `degrees` as zeros, with the edges of a Laplacian."""
    starts, columns, values = laplacian
    heads, degrees, following, ends, weights = graph
    half = 0
    for node in range(len(heads)):
        for entry in range(starts[node], starts[node + 1]):
            other = columns[entry]
            if other > node:
                weights[half >> 1] = -values[entry]
                ends[half], following[half], heads[node] = other, heads[node], half
                ends[half + 1], following[half + 1], heads[other] = node, heads[other], half + 1
                degrees[node] += 1
                degrees[other] += 1
                half += 2


@kernel
def factorise(
    graph: Graph, order: ndarray, links: ndarray, halves: ndarray, sums: ndarray, factor: Csr, inverse_pivots: ndarray
) -> bool:
    """Eliminate a graph's nodes, those of low degree first, which is exact on a tree. False if `factor` is too small.

    `order` lists the nodes at random, and is left listing them as they went. Row t of `factor` gets the neighbours of
    the t-th and their shares of its pivot. `links` (zeros), `halves` and `sums` are scratch, with an entry per node.
    """
    heads, degrees, following, ends, weights = graph
    starts, neighbours, shares = factor
    nodes, most_degree, draw = len(order), 2, 0.0
    turn = stop = 0
    while turn < nodes:
        first_turn = turn
        for place in range(first_turn, nodes):
            node, start = order[place], stop
            if degrees[node] > most_degree:
                continue
            if start + degrees[node] > len(neighbours):
                return False
            order[place], order[turn] = order[turn], node

            # Take the node's edges out, summed by neighbour. One edge to each is kept for reuse.
            half = heads[node]
            while half != END:
                if weights[half >> 1]:
                    near = ends[half]
                    if links[near] == 0:
                        neighbours[stop], halves[near] = near, half
                        stop += 1
                    links[near] += weights[half >> 1]
                    weights[half >> 1] = 0.0
                    degrees[near] -= 1
                half = following[half]
            _sort_by_weight(neighbours, start, stop, links)
            pivot = 0.0
            for at in range(stop - 1, start - 1, -1):
                pivot += links[neighbours[at]]
                sums[at - start] = pivot  # of this neighbour and the heavier ones
            inverse_pivots[turn] = 1 / pivot if pivot else 0.0
            turn += 1
            starts[turn] = stop

            # Link each neighbour to a heavier one, drawn in proportion to its weight.
            for at in range(start, stop):
                near = neighbours[at]
                shares[at], links[near] = links[near] / pivot, 0.0
                if at == stop - 1:
                    break
                heavier = sums[at + 1 - start]
                draw += _GOLDEN - (draw + _GOLDEN >= 1)
                far = neighbours[start + _last_above(sums, at + 1 - start, stop - 1 - start, draw * heavier)]
                half = halves[near]
                weights[half >> 1], ends[half ^ 1] = shares[at] * heavier + LEAST_LINK, far
                following[half], heads[far] = heads[far], half
                degrees[near] += 1
                degrees[far] += 1
        if turn - first_turn < _LEAST_ROUND * (nodes - first_turn):
            most_degree += 1 + most_degree // 4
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
