"""A spanning forest of the graph of two effects.

Its nodes are the second effect's levels. Each level of the first has one anchor cell, and every other cell of
that level is an edge from its own node to the anchor's.
"""

from __future__ import annotations

from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import code_at


@helper
def _root(parents: ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def span(first: ndarray, second: ndarray, all_anchors: bool, anchors: ndarray, parents: ndarray, edges: ndarray) -> int:
    """Fill `anchors` (from -1) and the forest's `edges`, and return how many edges there are.

    `parents` starts as 0, 1, 2, ... Once all nodes are joined it goes on only if `all_anchors`.
    """
    count = 0
    for cell in range(first.size):
        anchor = anchors[first[cell]]
        if anchor < 0:
            anchors[first[cell]] = cell
        elif count == parents.size - 1:
            if not all_anchors:
                break
        elif parents[second[anchor]] != parents[second[cell]]:
            a, b = _root(parents, second[anchor] + 0), _root(parents, second[cell] + 0)
            if a != b:
                parents[max(a, b)] = min(a, b)
                edges[count] = cell
                count += 1
    return count


@kernel
def orient(heads: ndarray, tails: ndarray, degrees: ndarray, uplinks: ndarray, heights: ndarray) -> None:
    """Root the forest by peeling leaves: each node gets its edge upwards and a height below its parent's.

    `degrees` and `uplinks` start as zeros; `heights` starts as the node count, which roots keep.
    """
    for edge in range(heads.size):
        degrees[heads[edge]] += 1
        degrees[tails[edge]] += 1
        uplinks[heads[edge]] ^= edge
        uplinks[tails[edge]] ^= edge
    height = 0
    for start in range(degrees.size):
        node = start
        while degrees[node] == 1:
            edge = uplinks[node]
            degrees[node], heights[node] = 0, height
            height += 1
            node = heads[edge] + tails[edge] - node
            degrees[node] -= 1
            uplinks[node] ^= edge


@kernel
def descend(order: ndarray, above: ndarray, potentials: ndarray) -> None:
    """Turn each node's step from the node `above` it into its sum from the root. `order` lists parents first."""
    for i in range(order.size):
        potentials[order[i]] += potentials[above[order[i]]]


@helper
def _add_step(dummies: ndarray, plus: int, minus: int, out: ndarray, row: int) -> None:
    for c in range(dummies.shape[0]):
        out[row, dummies[c, 2] + code_at(dummies[c, 0], plus)] += 1.0
        out[row, dummies[c, 2] + code_at(dummies[c, 0], minus)] -= 1.0


@kernel
def trace_cycles(
    cells: ndarray,
    anchors: ndarray,
    second: ndarray,
    lower: ndarray,
    upper: ndarray,
    heights: ndarray,
    dummies: ndarray,
    out: ndarray,
) -> None:
    """Sum the further effects' `dummies`, with alternating signs, round the cycle that each cell closes.

    `lower[node]` and `upper[node]` are the two cells of the node's edge upwards, its own first.
    """
    for row in range(cells.size):
        _add_step(dummies, cells[row], anchors[row], out, row)
        a, b = second[cells[row]], second[anchors[row]]
        while a != b:
            if heights[a] < heights[b]:
                _add_step(dummies, upper[a], lower[a], out, row)
                a = second[upper[a]]
            else:
                _add_step(dummies, lower[b], upper[b], out, row)
                b = second[upper[b]]
