"""The rank of the absorbed effects' dummy matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from fwl.kernels import forest
from fwl.kernels.layout import Dummies
from fwl.model.cells import Effect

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
        self.dummies = Dummies([(effect.codes, None, offset) for effect, offset in zip(further, offsets, strict=True)])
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
        spanned, random = np.eye(self.size), np.random.default_rng(0)
        cells, most = np.arange(0), 3 * self.size + 200
        for attempt in range(self.size + 2):
            # Each effect's constant is always spanned.
            if spanned.shape[1] <= len(self.dummies.components):
                break
            if attempt == 0:
                cells = random.integers(len(self.graph.first), size=most)
            elif not len(cells := self._violations(spanned @ random.standard_normal(spanned.shape[1]))):
                break
            spanned = spanned @ self._passing(random.permutation(cells)[:most], spanned, attempt > 0)
        return spanned.shape[1]

    def _passing(self, cells: np.ndarray, spanned: np.ndarray, reduced: bool) -> np.ndarray:
        graph, sums = self.graph, np.zeros((len(cells), self.size))
        anchors = graph.anchors[graph.first[cells]]
        forest.trace_cycles(
            cells, anchors, graph.second, self.lower, self.upper, self.heights, self.dummies.index, sums
        )
        sums = sums @ spanned if reduced else sums
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-300)
        values, vectors = np.linalg.eigh(sums.T @ sums)
        # A weak constraint that slips through here is met again, alone and so well scaled, in the next round.
        return vectors[:, values <= 1e-6 * values[-1]]

    def _violations(self, combination: np.ndarray) -> np.ndarray:
        """The cells whose cycles a combination fails."""
        graph = self.graph
        values = sum(combination[offset:].take(codes) for codes, _, offset in self.dummies.components)
        potentials = np.zeros(len(self.heights))
        potentials[self.children] = values[self.upper[self.children]] - values[self.lower[self.children]]  # type: ignore[index]
        downwards = self.children[np.argsort(-self.heights[self.children])]
        forest.descend(downwards, graph.second[self.upper], potentials)
        totals = values + potentials.take(graph.second)
        totals -= totals[graph.anchors].take(graph.first)
        return np.flatnonzero(np.abs(totals) > 1e-7 * (1 + np.abs(potentials).max()))
