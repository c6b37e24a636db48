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
