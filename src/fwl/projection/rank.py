"""The rank of the absorbed effects' dummy matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from fwl.kernels import forest
from fwl.sample.cells import Effect

# The rank is exact while the effects beyond the two largest hold no more levels than this.
MOST_FURTHER_LEVELS = 2000


@dataclass(frozen=True)
class Rank:
    """A rank, or where that is out of reach an upper bound, which makes standard errors slightly too large."""

    value: int
    exact: bool = True


class _Forest:
    """A spanning forest of two effects' graph; see `kernels.forest`."""

    def __init__(self, first: Effect, second: Effect, all_anchors: bool = False) -> None:
        self.first, self.second = first.codes, second.codes
        self.anchors, edges = np.full(first.size, -1), np.empty(second.size, np.int64)
        self.parents = np.arange(second.size)
        count = forest.span(first.codes, second.codes, all_anchors, self.anchors, self.parents, edges)
        self.edges, self.components = edges[:count], second.size - count


def blocks(first: Effect, second: Effect) -> tuple[np.ndarray, np.ndarray]:
    """The connected block, numbered from 0, of each level of two effects."""
    graph = _Forest(first, second, all_anchors=True)
    roots = graph.parents
    while (roots[roots] != roots).any():
        roots = roots[roots]
    numbers = np.unique(roots, return_inverse=True)[1]
    return numbers[second.codes[graph.anchors]], numbers


def intercept_rank(effects: Sequence[Effect]) -> Rank:
    """The rank of some effects' intercepts. They come largest first."""
    levels = sum(effect.size for effect in effects)
    if len(effects) < 2:
        return Rank(levels)
    if sum(effect.size for effect in effects[2:]) > MOST_FURTHER_LEVELS:
        # An effect shares at least one dimension with an earlier one for each component of their graph.
        shared = (max(_Forest(a, b).components for a in effects[:i]) for i, b in enumerate(effects) if i)
        return Rank(levels - sum(shared), exact=False)
    graph = _Forest(effects[0], effects[1], all_anchors=len(effects) > 2)
    return Rank(
        levels - graph.components - (_Cycles(graph, effects[1].size, effects[2:]).nullity() if effects[2:] else 0)
    )


class _Cycles:
    """Counts the combinations of further effects that the first two span.

    A combination is spanned exactly when it sums to zero, with alternating signs, round every cycle of the first
    two's graph. Starting from all combinations, each round keeps those that pass some more cycles.
    """

    def __init__(self, graph: _Forest, nodes: int, further: Sequence[Effect]) -> None:
        self.graph = graph
        *offsets, self.size = [0, *accumulate(effect.size for effect in further)]
        self.further = [(effect.codes, offset) for effect, offset in zip(further, offsets, strict=True)]
        heads, tails = graph.edges, graph.anchors[graph.first[graph.edges]]
        uplinks, self.heights = np.zeros(nodes, np.int64), np.full(nodes, nodes)
        ends = [graph.second[cells].astype(np.int64) for cells in (heads, tails)]
        forest.orient(*ends, np.zeros(nodes, np.int64), uplinks, self.heights)
        self.children = np.flatnonzero(self.heights < nodes)
        edge = uplinks[self.children]
        is_head = ends[0][edge] == self.children
        self.lower, self.upper = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64)
        self.lower[self.children] = np.where(is_head, heads[edge], tails[edge])
        self.upper[self.children] = np.where(is_head, tails[edge], heads[edge])

    def nullity(self) -> int:
        random, most, count = np.random.default_rng(0), 3 * self.size + 100, len(self.graph.first)
        spanned = _null_space(self._sums(random.integers(count, size=most)))
        for _ in range(self.size):
            if spanned.shape[1] <= len(self.further):  # each effect's constant is always spanned
                break
            combination = spanned @ random.standard_normal(spanned.shape[1])
            cells = self._violations(combination, np.arange(0, count, 37))
            if not len(cells) and not len(cells := self._violations(combination, np.arange(count))):
                break
            sums = self._sums(random.choice(cells, min(most, len(cells)), replace=False)) @ spanned
            spanned = spanned @ _null_space(sums / np.linalg.norm(sums, axis=1, keepdims=True))
        return spanned.shape[1]

    def _sums(self, cells: np.ndarray) -> Any:
        """A row per cycle: the further effects' dummies summed round it. It is sparse unless it is narrow."""
        graph, edges = self.graph, np.empty((3, len(self.heights) + 200 * len(cells)), np.int64)
        anchors = graph.anchors[graph.first[cells]]
        count, used = forest.trace_cycles(cells, anchors, graph.second, self.lower, self.upper, self.heights, *edges)
        rows = np.tile(edges[0, :used], 2 * len(self.further))
        columns = np.concatenate([codes[edges[1:, :used]].ravel() + offset for codes, offset in self.further])
        signs = np.tile(np.repeat([1.0, -1.0], used), len(self.further))
        if self.size <= 100:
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


def _null_space(constraints: Any) -> np.ndarray:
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
