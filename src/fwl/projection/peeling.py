"""The nullity of several effects' dummies, found by peeling.

Each cell is an equation: the effects of its levels sum to zero. An equation with one unknown level resolves it, and
when there is none a level is declared a free *seed*. The nullity is the number of seeds less the rank of the leftover
equations, which is small. Arithmetic is modulo a prime, so there is no rounding and no tolerance. An equation that does
not follow from the others passes for one that does with a chance of one in that prime.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np

from fwl.kernels import peeling as kernels
from fwl.kernels.layout import Dummies
from fwl.kernels.levels import regroup
from fwl.kernels.peeling import FIRST_SEED, PRIME, STACKS, UNKNOWN
from fwl.sample.cells import Effect
from fwl.threads import checkpoint

# A round takes up this many broken equations of each connected set, and more as the rank grows.
_NEW_EQUATIONS = 23
# The most values in a table of every level's value under several probes.
_MOST_VALUES = 4_000_000


class Peeling:
    """The equations of some cells, or of all, in the order that resolves their levels.

    Attributes:
        nullity: An upper bound until `settle` succeeds. Levels of the first effect that no cell has are not counted.
    """

    def __init__(self, effects: Sequence[Effect], cells: np.ndarray | slice = slice(None)) -> None:
        self._effects = effects
        *self._offsets, self._levels = [0, *accumulate(effect.size for effect in effects)]
        equations = np.empty((len(effects[0].codes[cells]), len(effects)), np.uint32)
        for column, (effect, offset) in enumerate(zip(effects, self._offsets, strict=True)):
            np.add(effect.codes[cells], offset, out=equations[:, column])
        positions, self._order, self._causes = _peel(equations, self._levels)
        self._equations = positions.take(equations)  # from here on a level goes by its position
        self._seeds = np.flatnonzero(self._causes < 0)
        # Connected sets are resolved one after the other.
        self._set_starts = np.flatnonzero(self._causes == FIRST_SEED)
        absent = np.count_nonzero(positions[effects[0].size :] == UNKNOWN)
        self.nullity = len(self._seeds) + int(absent)
        # The leftover equations that are known to be independent, and values of the seeds that satisfy them.
        self._independent = np.empty(0, np.intp)
        self._solution: np.ndarray | None = None

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def settle(self, most_rank: float = math.inf) -> bool:
        """Make `nullity` exact; False if the leftover equations of a connected set exceed `most_rank`."""
        # In each connected set, every effect but one has a free constant.
        least_seeds = len(self._set_starts) * (len(self._effects) - 1)
        rank = 0
        while len(self._seeds) - len(self._independent) > least_seeds:
            checkpoint()
            broken = np.flatnonzero(_residuals(self._equations, self._solved_values()))
            if not len(broken):
                break
            if rank >= most_rank:
                return False
            rank = self._impose(broken, most=_NEW_EQUATIONS + rank // 2)
        return True

    def broken_levels(self) -> np.ndarray:
        """Once it is settled: which levels of the first effect have cells that do not follow from the peeled ones."""
        first, *others = self._effects
        values = self._draw(self._levels)
        values[self._order] = self._solved_values()[:, 0]
        dummies = Dummies((other.codes, None, offset) for other, offset in zip(others, self._offsets[1:], strict=True))
        broken = np.zeros(first.size, bool)
        kernels.mark_broken(first.codes, dummies.unrolled, values, np.full(first.size, UNKNOWN, np.int32), broken)
        return broken

    def _impose(self, broken: np.ndarray, most: int) -> int:
        """Take up at `most` so many broken equations of each connected set. Returns the largest rank of such a set."""
        broken = self._random.permutation(broken)
        broken, sets = self._by_set(broken)
        place_in_set = np.arange(len(sets)) - np.searchsorted(sets, sets)
        chosen, sets = self._by_set(np.concatenate([self._independent, broken[place_in_set < most]]))
        counts = np.bincount(sets, minlength=len(self._set_starts))
        probes = self._draw(len(self._seeds), int(counts.max()) + 1)
        step = max(1, _MOST_VALUES // len(self._order))
        equations = self._equations[chosen]
        panels = (probes[:, start : start + step] for start in range(0, probes.shape[1], step))
        rows = np.hstack([_residuals(equations, self._values(panel)) for panel in panels])

        row_starts = [0, *accumulate(counts.tolist())]
        seed_starts = [*np.searchsorted(self._seeds, self._set_starts).tolist(), len(self._seeds)]
        independent = np.zeros(len(chosen), bool)
        solution = self._solution = probes[:, 0].copy()
        for number in np.flatnonzero(counts).tolist():
            own_rows = slice(row_starts[number], row_starts[number + 1])
            own_seeds = slice(seed_starts[number], seed_starts[number + 1])
            row = np.empty(counts[number] + 1, np.int64)
            kernels.eliminate(rows[own_rows], probes[own_seeds], row, independent[own_rows], solution[own_seeds])
        self.nullity -= int(independent.sum()) - len(self._independent)
        self._independent = chosen[independent]
        return int(np.bincount(sets[independent], minlength=1).max())

    def _by_set(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some equations in the order of their connected sets, and the number of each one's set."""
        sets = np.searchsorted(self._set_starts, self._equations[chosen, 0], side="right") - 1
        order = np.argsort(sets, kind="stable")
        return chosen[order], sets[order]

    def _solved_values(self) -> np.ndarray:
        """A column of random values, by position, that satisfy the equations taken up so far."""
        if self._solution is None:
            self._solution = self._draw(len(self._seeds))
        return self._values(self._solution[:, None])

    def _values(self, of_seeds: np.ndarray) -> np.ndarray:
        """The value at each position, for each column of values of the seeds."""
        values = np.zeros((len(self._order), of_seeds.shape[1]), np.uint32)
        values[self._seeds] = of_seeds
        kernels.substitute(self._equations, self._causes, values)
        return values

    def _draw(self, *shape: int) -> np.ndarray:
        return self._random.integers(PRIME, size=shape, dtype=np.uint32)


def _peel(equations: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The position of each level, the level at each position, and its cause; see `kernels.peeling.peel`."""
    entries = equations.ravel()
    starts = np.zeros(levels + 1, np.int64)
    np.cumsum(np.bincount(entries, minlength=levels), out=starts[1:])
    members = np.empty_like(entries)
    owners = np.arange(len(entries), dtype=np.uint32) // equations.shape[1]
    regroup(entries, starts[:-1].astype(np.uint32), owners, members)
    positions = np.full(levels, UNKNOWN, np.int32)
    order, causes = np.empty((2, levels), np.int64)
    stacks, heights = np.empty((STACKS, levels), np.int32), np.zeros(STACKS, np.int64)
    scores = np.zeros(levels, np.int32)
    count = kernels.peel(equations, starts, members, scores, stacks, heights, positions, order, causes)
    return positions, order[:count], causes[:count]


def _residuals(equations: np.ndarray, values: np.ndarray) -> np.ndarray:
    """What each column of values leaves of each equation."""
    total = np.zeros((len(equations), values.shape[1]), np.int64)
    for positions in equations.T:
        total += values.take(positions, axis=0)
    return (total % PRIME).astype(np.uint32)
