"""The rank of the absorbed effects' dummy matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.kernels import forest
from fwl.projection.peeling import Peeling
from fwl.sample.cells import Effect

# The rank that peeling may leave to dense elimination in one connected set: in any design, and in one whose pairs of
# effects show that it cannot be more.
QUICK_DENSE_RANK, MOST_DENSE_RANK = 250, 2000
# Up to this many cells are all peeled. Of more, a sample is tried first.
_FEW_CELLS = 6000
# The sample holds this many cells for each level beyond the two largest effects, and this share of all cells.
_CELLS_PER_LEVEL, _SAMPLED_SHARE = 8, 0.01
# Multiplying by it spreads consecutive codes evenly over all 32 bits.
_SCRAMBLER = np.uint32(2654435761)


@dataclass(frozen=True)
class Rank:
    """A rank, or where that is out of reach an upper bound, which makes standard errors slightly too large."""

    value: int
    exact: bool = True


class Forest:
    """A spanning forest of the graph that rows make of two effects' levels; see `kernels.forest`."""

    def __init__(self, first: np.ndarray, second: np.ndarray, sizes: tuple[int, int], *, all_anchors: bool) -> None:
        """`first` and `second` are each row's codes, and `sizes` the numbers of levels."""
        self.anchors = np.full(sizes[0], -1)
        edges = np.empty(sizes[1], np.int64)
        self._parents = np.arange(sizes[1])
        count = forest.span(first, second, all_anchors, self.anchors, self._parents, edges)
        self.edges = edges[:count]
        self.sets = sizes[1] - count  # how many connected sets there are

    @classmethod
    def of(cls, first: Effect, second: Effect, *, all_anchors: bool = False) -> Forest:
        """The forest of all the cells."""
        return cls(first.codes, second.codes, (first.size, second.size), all_anchors=all_anchors)

    def roots(self) -> np.ndarray:
        """For each level of the second effect, the level that stands for its connected set."""
        roots = self._parents
        while (roots[roots] != roots).any():
            roots = roots[roots]
        return roots


def connected_sets(first: Effect, second: Effect) -> tuple[np.ndarray, np.ndarray]:
    """The connected set, numbered from 0, of each level of two effects."""
    graph = Forest.of(first, second, all_anchors=True)
    numbers = np.unique(graph.roots(), return_inverse=True)[1]
    return numbers[second.codes[graph.anchors]], numbers


def intercept_rank(effects: Sequence[Effect]) -> Rank:
    """The rank of some effects' intercepts. A level of the largest effect counts even if no cell has it."""
    levels = sum(effect.size for effect in effects)
    if len(effects) < 2:
        return Rank(levels)
    effects = sorted(effects, key=lambda effect: -effect.size)
    if len(effects) == 2:
        return Rank(levels - Forest.of(effects[0], effects[1]).sets)
    nullity = _nullity_from_sample(effects)
    if nullity is not None:
        return Rank(levels - nullity)
    peeling = Peeling(effects)
    if peeling.settle(most_rank=QUICK_DENSE_RANK):
        return Rank(levels - peeling.nullity)
    least = _least_nullity(effects)
    if peeling.nullity - least > MOST_DENSE_RANK:
        return Rank(levels - least, exact=False)
    peeling.settle()
    return Rank(levels - peeling.nullity)


def _nullity_from_sample(effects: Sequence[Effect]) -> int | None:
    """The exact nullity of three or more effects, found by peeling few of the cells; None if that does not pay."""
    first, second, *further = effects
    cells = len(first.codes)
    further_levels = sum(effect.size for effect in further)
    share = _SAMPLED_SHARE + _CELLS_PER_LEVEL * further_levels / max(cells, 1)
    if cells <= _FEW_CELLS or share > 0.5:
        return None
    # Whole levels of the first effect peel far better than as many scattered cells.
    chosen = first.codes * _SCRAMBLER < np.uint32(share * 2**32)
    least = len(effects) - 1
    if second.size > 2 * further_levels:  # the sample is too small to link its levels
        graph = Forest.of(first, second, all_anchors=True)
        chosen[graph.edges] = True
        chosen[graph.anchors[first.codes[graph.edges]]] = True
        least = graph.sets + len(further)
    peeling = Peeling(effects, np.flatnonzero(chosen))
    if not peeling.settle(most_rank=QUICK_DENSE_RANK):
        return None
    if peeling.nullity == least:
        return least
    broken_levels = peeling.broken_levels()
    if not broken_levels.any():
        return peeling.nullity
    # The cells that the sample's solution satisfies follow from the sample, so these complete it.
    chosen |= broken_levels.take(first.codes)
    peeling = Peeling(effects, np.flatnonzero(chosen))
    return peeling.nullity if peeling.settle(most_rank=QUICK_DENSE_RANK) else None


def _least_nullity(effects: Sequence[Effect]) -> int:
    """A lower bound: an effect shares a dimension with an earlier one for each connected set of their graph."""
    return sum(
        max(Forest.of(earlier, effects[position]).sets for earlier in effects[:position])
        for position in range(1, len(effects))
    )
