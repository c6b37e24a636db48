"""The rank of the absorbed effects' dummy matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from fwl.kernels import forest
from fwl.sample.cells import Effect

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The rank is exact while the effects beyond the two largest hold no more levels than this.
MOST_FURTHER_LEVELS = 2000
# Every so-manyth cell is tried before all are.
_QUICK_LOOK = 37
# Room for the edges of a round's cycles, by cycle. Those that do not fit wait for the next round.
_EDGES_PER_CYCLE = 200
# Up to this many further levels, the sums round the cycles are held densely.
_MOST_DENSE_LEVELS = 100


@dataclass(frozen=True)
class Rank:
    """A rank, or where that is out of reach an upper bound, which makes standard errors slightly too large."""

    value: int
    exact: bool = True


class _Forest:
    """A spanning forest of two effects' graph; see `kernels.forest`."""

    def __init__(self, first: Effect, second: Effect, all_anchors: bool = False) -> None:
        self.first, self.second = first.codes, second.codes
        self.anchors = np.full(first.size, -1)
        edges = np.empty(second.size, np.int64)
        self.parents = np.arange(second.size)
        count = forest.span(first.codes, second.codes, all_anchors, self.anchors, self.parents, edges)
        self.edges = edges[:count]
        self.sets = second.size - count  # how many connected sets there are


def connected_sets(first: Effect, second: Effect) -> tuple[np.ndarray, np.ndarray]:
    """The connected set, numbered from 0, of each level of two effects."""
    graph = _Forest(first, second, all_anchors=True)
    roots = graph.parents
    while (roots[roots] != roots).any():
        roots = roots[roots]
    numbers = np.unique(roots, return_inverse=True)[1]
    return numbers[second.codes[graph.anchors]], numbers


def intercept_rank(effects: Sequence[Effect]) -> Rank:
    """The rank of some effects' intercepts."""
    levels = sum(effect.size for effect in effects)
    if len(effects) < 2:
        return Rank(levels)
    effects = sorted(effects, key=lambda effect: -effect.size)
    first, second, *further = effects
    if sum(effect.size for effect in further) > MOST_FURTHER_LEVELS:
        # An effect shares at least one dimension with an earlier one for each connected set of their graph.
        shared = 0
        for position in range(1, len(effects)):
            shared += max(_Forest(earlier, effects[position]).sets for earlier in effects[:position])
        return Rank(levels - shared, exact=False)
    graph = _Forest(first, second, all_anchors=bool(further))
    spanned = _Cycles(graph, further).nullity() if further else 0
    return Rank(levels - graph.sets - spanned)


class _Cycles:
    """Counts the combinations of further effects that the first two span.

    A combination is spanned exactly when it sums to zero, with alternating signs, round every cycle of the first
    two's graph. Starting from all combinations, each round keeps those that pass some more cycles.
    """

    def __init__(self, graph: _Forest, further: Sequence[Effect]) -> None:
        self.graph = graph
        nodes = len(graph.parents)
        *offsets, self.size = [0, *accumulate(effect.size for effect in further)]
        self.further = [(effect.codes, offset) for effect, offset in zip(further, offsets, strict=True)]
        # The two cells that make each edge of the forest.
        heads, tails = graph.edges, graph.anchors[graph.first[graph.edges]]
        uplinks, self.heights = np.zeros(nodes, np.int64), np.full(nodes, nodes)
        ends = [graph.second[cells].astype(np.int64) for cells in (heads, tails)]
        forest.orient(*ends, np.zeros(nodes, np.int64), uplinks, self.heights)
        self.children = np.flatnonzero(self.heights < nodes)
        edge = uplinks[self.children]
        is_head = ends[0][edge] == self.children
        # The cells of each node's edge upwards: the one in the node itself, and the one in its parent.
        self.lower, self.upper = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64)
        self.lower[self.children] = np.where(is_head, heads[edge], tails[edge])
        self.upper[self.children] = np.where(is_head, tails[edge], heads[edge])

    def nullity(self) -> int:
        """How many independent combinations of the further effects the first two span."""
        random = np.random.default_rng(0)
        count = len(self.graph.first)
        most = 3 * self.size + 100  # cycles in a round
        spanned = _null_space(self._sums(random.integers(count, size=most)))
        for _ in range(self.size):
            if spanned.shape[1] <= len(self.further):  # each effect's constant is always spanned
                break
            combination = spanned @ random.standard_normal(spanned.shape[1])
            cells = self._violations(combination, np.arange(0, count, _QUICK_LOOK))
            if not len(cells):
                cells = self._violations(combination, np.arange(count))
            if not len(cells):
                break
            sums = self._sums(random.choice(cells, min(most, len(cells)), replace=False)) @ spanned
            spanned = spanned @ _null_space(sums / np.linalg.norm(sums, axis=1, keepdims=True))
        return spanned.shape[1]

    def _sums(self, cells: np.ndarray) -> np.ndarray | csr_array:
        """A row per cycle: the further effects' dummies summed round it. It is sparse unless it is narrow."""
        graph = self.graph
        # For each edge: its cycle, the cell that is added, and the cell that is subtracted.
        edges = np.empty((3, len(self.heights) + _EDGES_PER_CYCLE * len(cells)), np.int64)
        anchors = graph.anchors[graph.first[cells]]
        count, used = forest.trace_cycles(cells, anchors, graph.second, self.lower, self.upper, self.heights, *edges)
        rows = np.tile(edges[0, :used], 2 * len(self.further))
        columns = np.concatenate([codes[edges[1:, :used]].ravel() + offset for codes, offset in self.further])
        signs = np.tile(np.repeat([1.0, -1.0], used), len(self.further))
        if self.size <= _MOST_DENSE_LEVELS:
            return np.bincount(rows * self.size + columns, signs, count * self.size).reshape(count, -1)
        from scipy import sparse

        return sparse.csr_array((signs, (rows, columns)), (count, self.size))

    def _violations(self, combination: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Those of some cells whose cycles a combination fails."""
        graph = self.graph

        def values(at: np.ndarray) -> np.ndarray:
            return np.sum([combination[offset:].take(codes.take(at)) for codes, offset in self.further], axis=0)

        potentials = np.zeros(len(self.heights))
        potentials[self.children] = values(self.upper[self.children]) - values(self.lower[self.children])
        downwards = self.children[np.argsort(-self.heights[self.children])]
        forest.descend(downwards, graph.second[self.upper], potentials)
        anchors = graph.anchors.take(graph.first.take(cells))
        own, anchored = (values(at) + potentials.take(graph.second.take(at)) for at in (cells, anchors))
        return cells[np.abs(own - anchored) > 1e-7 * (1 + np.abs(potentials).max())]


def _null_space(constraints: np.ndarray | csr_array) -> np.ndarray:
    """An orthonormal basis. A weak constraint that slips through is met again, well scaled, in the next round."""
    from scipy.linalg import lapack

    gram = constraints.T @ constraints
    gram = gram if isinstance(gram, np.ndarray) else gram.toarray()
    factor, pivots, rank, _ = lapack.dpstrf(gram, tol=1e-6 * gram.diagonal().max())
    basis = np.zeros((len(gram), len(gram) - rank))
    basis[pivots[rank:] - 1] = np.eye(len(gram) - rank)
    if 0 < rank < len(gram):
        basis[pivots[:rank] - 1] = -lapack.dtrtrs(factor[:rank, :rank], factor[:rank, rank:])[0]
    return np.linalg.qr(basis)[0]
