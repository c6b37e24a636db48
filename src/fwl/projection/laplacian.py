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
        # Nodes with few neighbours go first, and ties in random order: along a chain the errors would add up.
        self._order = np.argsort(np.diff(laplacian.starts) + np.random.default_rng(0).random(nodes))
        turns = np.empty(nodes, np.int64)
        turns[self._order] = np.arange(nodes)
        self._inverse_pivots = np.empty(nodes)
        fill, done = _FILL, False
        while not done:
            self._factor = room(rows=nodes, entries=fill * entries)
            edges = Csr(laplacian.starts, laplacian.columns.copy(), laplacian.values.copy())
            heads, following = np.full(nodes, kernels.END), np.empty(entries, np.int64)
            links, sums = np.zeros((2, nodes))
            done = kernels.factorise(
                edges, self._order, turns, heads, following, links, sums, self._factor, self._inverse_pivots
            )
            fill *= 2

    def solve(self, table: np.ndarray) -> None:
        """Replace each column of a padded table by its approximate solution."""
        kernels.solve(lanes_of(table), self._order, self._factor, self._inverse_pivots, table)
