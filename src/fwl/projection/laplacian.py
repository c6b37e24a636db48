"""An approximate inverse of a graph's Laplacian, for use as a preconditioner."""

from __future__ import annotations

import numpy as np

from fwl.kernels import laplacian as kernels
from fwl.kernels.layout import lanes_of
from fwl.kernels.schur import Csr
from fwl.projection.schur import room

# The room that the factor is first given, as a multiple of the Laplacian's entries.
_FILL = 4


class ApproximateCholesky:
    """A sparse factor whose product is near the Laplacian. It is the same on every run."""

    def __init__(self, laplacian: Csr) -> None:
        nodes, entries = len(laplacian.starts) - 1, len(laplacian.columns)
        self._inverse_pivots = np.empty(nodes)
        fill, done = _FILL, False
        while not done:
            # Along a chain of neighbours, the errors of elimination would add up.
            self._order = np.random.default_rng(0).permutation(nodes)
            self._factor = room(rows=nodes, entries=fill * entries)
            links, halves, sums = np.zeros(nodes), np.empty(nodes, np.int64), np.empty(nodes)
            done = kernels.factorise(
                _graph_of(laplacian), self._order, links, halves, sums, self._factor, self._inverse_pivots
            )
            fill *= 2

    def solve(self, table: np.ndarray) -> None:
        """Replace each column of a padded table by its approximate solution."""
        kernels.solve(lanes_of(table), self._order, self._factor, self._inverse_pivots, table)


def _graph_of(laplacian: Csr) -> kernels.Graph:
    nodes, entries = len(laplacian.starts) - 1, len(laplacian.columns)
    graph = kernels.Graph(
        heads=np.full(nodes, kernels.END),
        degrees=np.zeros(nodes, np.int64),
        following=np.empty(entries, np.int64),
        ends=np.empty(entries, np.uint32),
        weights=np.empty(entries // 2),
    )
    kernels.list_edges(laplacian, graph)
    return graph
