"""A spanning forest of the graph of two effects.

Its nodes are the second effect's levels. Each level of the first has one anchor cell, and every other cell of
that level is an edge from its own node to the anchor's.
"""

from __future__ import annotations

from numpy import ndarray

from fwl.kernels.jit import helper, kernel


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


@kernel
def trace_cycles(
    cells: ndarray,
    anchors: ndarray,
    second: ndarray,
    lower: ndarray,
    upper: ndarray,
    heights: ndarray,
    cycles: ndarray,
    plus: ndarray,
    minus: ndarray,
) -> tuple[int, int]:
    """List the edges of the cycle that each cell closes, as a `plus` and a `minus` cell, while there is room.

    `lower[node]` and `upper[node]` are the two cells of the node's edge upwards, its own first. Returns the number
    of cycles and of edges.
    """
    size = 0
    for cycle in range(cells.size):
        if size + heights.size >= cycles.size:
            return cycle, size
        cycles[size], plus[size], minus[size] = cycle, cells[cycle], anchors[cycle]
        size += 1
        a, b = second[cells[cycle]], second[anchors[cycle]]
        while a != b:
            if heights[a] < heights[b]:
                cycles[size], plus[size], minus[size] = cycle, upper[a], lower[a]
                a = second[upper[a]]
            else:
                cycles[size], plus[size], minus[size] = cycle, lower[b], upper[b]
                b = second[upper[b]]
            size += 1
    return cells.size, size
