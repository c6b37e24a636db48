"""The projection on a set of absorbed effects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from fwl.errors import FwlError, listing
from fwl.kernels.layout import Dummies, zeros
from fwl.kernels.levels import find_parents
from fwl.model.cells import Effect, cells_of
from fwl.model.chunk import Chunk, Levels
from fwl.model.columns import is_rounded
from fwl.model.sample import Sample
from fwl.model.spec import Absorbed
from fwl.model.variable import Variable
from fwl.projection.cg import Goal
from fwl.projection.rank import Rank, blocks, intercept_rank
from fwl.projection.reduced import ReducedSolver
from fwl.projection.schur import Schur
from fwl.projection.slopes import Basis, orthogonalise, reciprocal
from fwl.threads import map_threads, worth

# Errors in the fitted values, relative to the column: of an iterative solve, and of a second one on its residuals.
_TOLERANCE, _TIGHT = 1e-11, 1e-13
# Cells times random probes that may be spent on the rank of varying slopes.
_MOST_PROBED = 2e8


@dataclass(frozen=True, eq=False)
class Layout:
    """Which row of a table of effects belongs to which level. It is small enough to send to a worker."""

    absorbed: tuple[Absorbed, ...]
    levels: tuple[Levels, ...]
    bases: tuple[Basis, ...]
    offsets: tuple[int, ...]  # of each effect, then the total; an effect's intercepts come first, then each slope

    @property
    def variables(self) -> list[Variable]:
        """What it reads."""
        return [variable for effect in self.absorbed for variable in (*effect.key, *effect.slopes)]

    def dummies(self, chunk: Chunk) -> Dummies:
        """The dummy matrix of a chunk's rows."""

        def make() -> Dummies:
            codes = [chunk.codes(levels) for levels in self.levels]
            slopes = [[chunk.number(slope) for slope in effect.slopes] for effect in self.absorbed]
            return self.join(codes, list(map(Basis.values, self.bases, codes, slopes)))

        return chunk.remember(self, make)

    def unseen_slopes(self, chunk: Chunk) -> np.ndarray:
        """Which of a chunk's rows move a slope that did not vary in their level."""
        components, moved = iter(self.dummies(chunk).components), np.zeros(chunk.size, bool)
        for levels, basis in zip(self.levels, self.bases, strict=True):
            moved |= basis.unseen(chunk.codes(levels), [next(components)[1] for _ in basis.masses])
        return moved

    def join(self, codes: Sequence[np.ndarray], values: Sequence[Sequence[np.ndarray | None]]) -> Dummies:
        """The dummy matrix from each effect's codes and components."""
        return Dummies(
            [
                (codes[e], component, self.offsets[e] + s * levels.size)
                for e, levels in enumerate(self.levels)
                for s, component in enumerate(values[e])
            ]
        )


def effects_of(sample: Sample, absorbed: Sequence[Absorbed]) -> Effects:
    """The projection on some of a sample's effects (at least one), built once."""
    return sample.remember((Effects, frozenset(absorbed)), lambda: Effects(sample, absorbed))


def rank_of_intercepts(sample: Sample, absorbed: Sequence[Absorbed]) -> int:
    """The rank of some of a sample's effects, leaving their slopes aside."""

    def count() -> int:
        effects = [cells_of(sample).effects[one] for one in absorbed]
        plain = [replace(effect, absorbed=Absorbed(effect.absorbed.key), slopes=()) for effect in effects]
        return intercept_rank(_irredundant(plain)).value

    return sample.remember((Rank, frozenset(absorbed)), count)


class Effects:
    """Solves for the absorbed effects of any columns, given their sums by level."""

    def __init__(self, sample: Sample, absorbed: Sequence[Absorbed]) -> None:
        cells = cells_of(sample)
        self.absorbed, self.weights, self._threads = tuple(absorbed), cells.weights, sample.threads
        # Largest first, and without those that a finer one spans.
        self.effects = _irredundant([cells.effects[one] for one in absorbed])
        threads = worth(sample.threads, sample.size * (cells.weights is not None))
        found = map_threads(
            lambda e: orthogonalise(e, cells.weights, is_rounded(sample, e.absorbed)), self.effects, threads
        )
        bases, values = zip(*found, strict=True)
        self.layout = Layout(
            tuple(effect.absorbed for effect in self.effects),
            tuple(effect.levels for effect in self.effects),
            bases,
            (0, *accumulate(effect.width for effect in self.effects)),
        )
        self.dummies = self.layout.join([effect.codes for effect in self.effects], values)  # of the cells
        if not sample.streamed:
            sample.chunk().remember(self.layout, lambda: self.dummies)
        self.masses = np.concatenate([mass for basis in bases for mass in basis.masses])
        self.has_slopes = any(effect.slopes for effect in self.effects)
        # Adding the same value many times over makes rounding errors that do not cancel.
        longest_sum = (
            max(effect.tally.sizes.max() for effect in self.effects) * sample.size / len(self.effects[0].codes)
        )
        self._noise = max(1e-14, 5e-17 * longest_sum)

    @cached_property
    def solver(self) -> ReducedSolver:
        """For the effects that remain once the largest is eliminated."""
        schur = Schur(self.effects[0], self.dummies, self.weights, self.masses, self._threads)
        return ReducedSolver(schur, self.effects[1:], not self.has_slopes)

    @property
    def accuracy(self) -> float:
        """The error of one solve, relative to the column."""
        iterative = len(self.effects) > 1 and not self.solver.direct
        return max(self._noise, _TOLERANCE * iterative)

    def solve(self, sums: np.ndarray, squares: np.ndarray, tight: bool = False) -> np.ndarray:
        """Effects whose fitted values have these sums. `squares` is infinite for columns that are only padding.

        `tight` is for the sums of residuals, whose rounding errors do cancel.
        """
        if len(self.effects) == 1:
            return np.multiply(sums, reciprocal(self.masses)[:, None], out=sums)
        own, solver, goal = self.effects[0].width, self.solver, self._goal(squares, tight)
        table = zeros(*sums.shape)
        for attempt in range(8):
            residual = sums[own:] - solver.schur.multiply(table[own:], sums[:own], table[:own])
            if attempt and (np.einsum("ij,ij,i->j", residual, residual, solver.inverse_mass) <= goal.acceptable).all():
                return table
            table[own:] += solver.solve(residual, goal)
        raise FwlError(
            f"The effects {listing(e.name for e in self.absorbed)} could not be solved accurately. "
            "Weights or slopes that span very many orders of magnitude can cause this."
        )

    def _goal(self, squares: np.ndarray, tight: bool) -> Goal:
        tolerance, noise = (_TIGHT, 2e-15) if tight else (_TOLERANCE, self._noise)
        return Goal(tolerance**2 * squares, noise**2 * squares, (20 * max(_TOLERANCE, self._noise)) ** 2 * squares)

    @cached_property
    def rank(self) -> Rank:
        """The rank of the dummy matrix."""
        columns = int(np.count_nonzero(self.masses))
        nullity = self._probed_nullity() if self.has_slopes and len(self.effects) > 1 else None
        if nullity is not None:
            return Rank(columns - nullity)
        intercepts = intercept_rank(sorted(self.effects, key=lambda effect: -effect.size))
        slopes = columns - sum(effect.size for effect in self.effects)
        return Rank(intercepts.value + slopes, intercepts.exact and (not slopes or len(self.effects) == 1))

    def _probed_nullity(self) -> int | None:
        """The connected blocks, plus the rank of random null vectors net of those; None if that takes too many."""
        schur, first = self.solver.schur, self.effects[0]
        known = [
            (start - first.width, blocks(first, effect)[1])
            for effect, start in zip(self.effects[1:], self.layout.offsets[1:], strict=False)
        ]
        probes = 8
        while probes == 8 or probes * max(schur.cells, 10 * schur.size) <= _MOST_PROBED:
            null = self.null_vectors(probes)
            for start, numbers in known:
                rows = null[start : start + len(numbers)]
                order = np.argsort(schur.masses[start : start + len(numbers)])
                heaviest = np.empty(numbers.max() + 1, np.intp)
                heaviest[numbers[order]] = order
                rows -= rows[heaviest[numbers]]
            further = int((np.linalg.svd(null * np.sqrt(schur.masses)[:, None], compute_uv=False) > 1e-4).sum())
            if further <= probes - 3:
                return further + sum(int(numbers.max()) + 1 for _, numbers in known)
            probes *= 4
        return None

    def null_vectors(self, count: int) -> np.ndarray:
        """Random solutions of S x = 0, where `count` is a padded width: ways to move the effects that no row sees."""
        solver = self.solver
        vectors = np.random.default_rng(0).standard_normal((solver.schur.size, count))
        vectors *= np.sqrt(solver.inverse_mass)[:, None]
        squares = np.full(count, float(solver.schur.size))
        return vectors - self.solve_others(solver.schur.multiply(vectors), squares)

    def solve_others(self, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """The effects but the largest, for columns whose sums over the largest are zero. `sums` is overwritten."""
        return self.solver.solve(sums, self._goal(squares, tight=False))

    @cached_property
    def free_directions(self) -> np.ndarray:
        """Two random ways to move the whole table of effects that change no fitted value."""
        own, free = self.effects[0].width, np.zeros((len(self.masses), 2))
        if len(self.effects) > 1:
            free[own:] = self.null_vectors(2)
            self.solver.schur.multiply(free[own:], np.zeros((own, 2)), free[:own])
        free[self.masses == 0] = 0.0
        return free

    def parents(self, effects: Sequence[Effect]) -> list[tuple[Levels, Levels, np.ndarray]]:
        """For each of `effects` that a finer one spans: the two, and the coarse level of each fine one."""
        spanned = [effect for effect in effects if effect.absorbed not in self.layout.absorbed]
        pairs = ((finer, effect, _parents(finer, effect)) for effect in spanned for finer in self.effects)
        return [(finer.levels, effect.levels, found) for finer, effect, found in pairs if found is not None]


def _irredundant(effects: list[Effect]) -> list[Effect]:
    kept: list[Effect] = []
    for effect in sorted(effects, key=lambda effect: -effect.width):
        if all(_parents(finer, effect) is None for finer in kept):
            kept.append(effect)
    return kept


def _parents(finer: Effect, coarser: Effect) -> np.ndarray | None:
    """The coarse level of each fine one; None unless the finer effect spans the coarser."""
    parents = np.full(finer.size, -1)
    covered = set(coarser.absorbed.slopes) <= set(finer.absorbed.slopes)
    return parents if covered and find_parents(finer.codes, coarser.codes, parents) else None
