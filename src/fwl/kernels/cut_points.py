"""The connected sets of a graph and the nodes that hold them together, by Hopcroft and Tarjan's depth-first search."""

from __future__ import annotations

from numpy import ndarray

from fwl.kernels.jit import kernel


@kernel
def search(
    starts: ndarray, neighbours: ndarray, alive: ndarray, sets: ndarray, cuts: ndarray, scratch: ndarray
) -> None:
    """Give each `alive` node the first node of its set in `sets` (from -1), and mark in `cuts` those that split one.

    The neighbours of node i are `neighbours[starts[i] : starts[i + 1]]`. `scratch` has four rows like `sets`.
    """
    # The path from the root; each node's place on it; the least place that its subtree links to; its next edge.
    path, depths, reach, cursors = scratch[0], scratch[1], scratch[2], scratch[3]
    for root in range(sets.size):
        if not alive[root] or sets[root] >= 0:
            continue
        depth = branches = 0
        path[0], sets[root], depths[root], reach[root], cursors[root] = root, root, 0, 0, starts[root]
        while depth >= 0:
            node = path[depth]
            if cursors[node] < starts[node + 1]:
                near = neighbours[cursors[node]]
                cursors[node] += 1
                if sets[near] >= 0:
                    reach[node] = min(reach[node], depths[near])
                elif alive[near]:
                    branches += depth == 0
                    depth += 1
                    path[depth], sets[near], cursors[near] = near, root, starts[near]
                    depths[near] = reach[near] = depth
                continue
            depth -= 1
            if depth >= 0:
                parent = path[depth]
                reach[parent] = min(reach[parent], reach[node])
                cuts[parent] |= reach[node] >= depth
        cuts[root] = branches > 1
