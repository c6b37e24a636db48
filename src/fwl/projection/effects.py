"""The projection on a set of absorbed effects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from fwl.columns.expansion import is_rounded
from fwl.errors import FwlError, listing
from fwl.formula.spec import Absorbed
from fwl.kernels.layout import padded, zeros
from fwl.kernels.levels import find_parents
from fwl.linalg.arrays import reciprocal
from fwl.linalg.cg import Goal
from fwl.projection.layout import EffectsLayout
from fwl.projection.light_rows import count_sweeps, moves_a_row, rests_on_light_rows
from fwl.projection.null_space import NullSpace, probe_null_space
from fwl.projection.rank import Rank, intercept_rank
from fwl.projection.reduced import ReducedSolver
from fwl.projection.schur import Schur
from fwl.projection.slopes import RoundedSlope, orthogonalise, rounding_of
from fwl.sample.cells import Effect, cells_of
from fwl.sample.partition import Levels
from fwl.sample.sample import Sample
from fwl.threads import map_threads, useful_threads

# Errors in the fitted values, relative to the column: of an iterative solve, and of a second one on its residuals.
_TOLERANCE, _TIGHT = 1e-11, 1e-13
# The error allowed in a light row, relative to the column; and the same where a slope's rounding adds to it.
_ROW_TOLERANCE, _ROW_TOLERANCE_IF_ROUNDED = 1e-6, 1e-4
# Tight solves that null vectors get where light rows matter.
_LIGHT_PASSES = 2
# The rounding error of a squared length of about one that is found from the reduced system.
_SQUARES_NOISE = 1e-14


class Unsolvable(FwlError):
    """Absorbed effects that double precision cannot solve for."""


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
        threads = useful_threads(sample.threads, sample.size * (cells.weights is not None))
        found = map_threads(
            lambda e: orthogonalise(e, cells.weights, is_rounded(sample, e.absorbed)), self.effects, threads
        )
        bases, values = zip(*found, strict=True)
        self.layout = EffectsLayout(
            tuple(effect.absorbed for effect in self.effects),
            tuple(effect.levels for effect in self.effects),
            bases,
            (0, *accumulate(effect.width for effect in self.effects)),
        )
        self.dummies = self.layout.join([effect.codes for effect in self.effects], values)  # of the cells
        if not sample.streamed:
            sample.partition().remember(self.layout, lambda: self.dummies)
        self.masses = np.concatenate([mass for basis in bases for mass in basis.masses])
        self.has_slopes = any(effect.slopes for effect in self.effects)
        self.rounded_slopes = list(self._rounded_slopes(sample))
        # Adding the same value many times over makes rounding errors that do not cancel.
        longest_sum = (
            max(effect.tally.sizes.max() for effect in self.effects) * sample.size / len(self.effects[0].codes)
        )
        self._noise = max(1e-14, 5e-17 * longest_sum)

    def _rounded_slopes(self, sample: Sample) -> Iterator[RoundedSlope]:
        for effect, basis, start in zip(self.effects, self.layout.bases, self.layout.offsets, strict=False):
            for variable, values in zip(effect.absorbed.slopes, effect.slopes, strict=True):
                start += effect.size
                shape = sample.shape(variable)
                if error := rounding_of(values, single=shape is not None and shape.single_precision):
                    yield RoundedSlope(variable.columns, error, slice(start, start + effect.size), basis.masses[0])

    @cached_property
    def solver(self) -> ReducedSolver:
        """For the effects that remain once the largest is eliminated.

        Exact ages in `person[age] + month` would make one dummy redundant. Rounded ones leave a direction that fits
        nothing but their rounding, and the solver is kept out of it.
        """
        solver = self._whole_solver
        null_space = self._null_space if self.rounded_slopes else None
        if null_space is not None and null_space.further.size and self._fit_only_rounding(null_space.further):
            solver.excluded = null_space.further
        return solver

    @cached_property
    def _whole_solver(self) -> ReducedSolver:
        schur = Schur(self.effects[0], self.dummies, self.weights, self.masses, self._threads)
        rank = self.rank.value - self.effects[0].size if self.delicate and not self.has_slopes else None
        return ReducedSolver(schur, self.effects[1:], plain=not self.has_slopes, rank=rank)

    def _fit_only_rounding(self, directions: np.ndarray) -> bool:
        """Whether the slopes' rounding accounts for the fitted values of some directions of the reduced system."""
        table, squares = self._whole_table(directions)
        rounding = sum(slope.noise(table) for slope in self.rounded_slopes)
        return bool(squares <= np.square(rounding).sum() + directions.shape[1] * _SQUARES_NOISE)

    def _whole_table(self, directions: np.ndarray) -> tuple[np.ndarray, float]:
        """Directions of the reduced system with the largest effect set to offset them, and the squares that remain."""
        own, count = self.effects[0].width, directions.shape[1]
        table = zeros(len(self.masses), padded(count))
        table[own:, :count] = directions
        products = self._whole_solver.schur.multiply(table[own:], zeros(own, table.shape[1]), table[:own])
        return table[:, :count], float(np.vdot(table[own:], products))

    @cached_property
    def delicate(self) -> bool:
        """Whether rows of tiny weight may be all that ties some of the effects to the rest."""
        if self.weights is None or len(self.effects) == 1:
            return False
        level_weights = [basis.masses[0] for basis in self.layout.bases]
        return rests_on_light_rows(self.effects, self.weights, level_weights, lambda: self._intercept_rank)

    @cached_property
    def sweeps(self) -> int:
        """How often a column must be swept for its residuals to be right in every row. It refuses if none will do."""
        if self.weights is None or not self.delicate:
            return 1
        tolerance = _ROW_TOLERANCE if self.solver.excluded is None else _ROW_TOLERANCE_IF_ROUNDED
        count = count_sweeps(self.dummies, self.weights, self.masses, self.solve, tolerance)
        if count is None or self._lost_rank(10 * tolerance):
            raise self.too_light("The effects")
        return count

    def _lost_rank(self, tolerance: float) -> bool:
        """Whether a direction that only light rows see was taken for a null one."""
        if self._null_space is None or not self._null_space.further.size:
            return False
        further, _ = self._whole_table(self._null_space.further)
        return moves_a_row(self.dummies, np.hstack([further, self.free_directions]), tolerance)

    def too_light(self, subject: str) -> Unsolvable:
        """The refusal of effects that rest on light rows. `subject` is what cannot be found."""
        assert self.weights is not None
        return Unsolvable(
            f"{subject} {listing(e.name for e in self.absorbed)} cannot be found accurately: some of their levels "
            f"are tied to the rest only by rows of tiny weight. The weights run from {self.weights.min():.2g} to "
            f"{self.weights.max():.2g}; give the lightest rows a weight of 0, or a larger one."
        )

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
            residual = solver.solvable(sums[own:] - solver.schur.multiply(table[own:], sums[:own], table[:own]))
            if attempt and (np.einsum("ij,ij,i->j", residual, residual, solver.inverse_mass) <= goal.acceptable).all():
                return table
            table[own:] += solver.solve(residual, goal)
        if self.delicate:
            raise self.too_light("The effects")
        raise Unsolvable(
            f"The effects {listing(e.name for e in self.absorbed)} could not be solved accurately. "
            "Weights or slopes that span very many orders of magnitude can cause this, as can a slope that the "
            "other effects span but for its rounding."
        )

    def _goal(self, squares: np.ndarray, tight: bool) -> Goal:
        tolerance, noise = (_TIGHT, 2e-15) if tight else (_TOLERANCE, self._noise)
        return Goal(tolerance**2 * squares, noise**2 * squares, (20 * max(_TOLERANCE, self._noise)) ** 2 * squares)

    @cached_property
    def rank(self) -> Rank:
        """The rank of the dummy matrix."""
        columns = int(np.count_nonzero(self.masses))
        if self._null_space is not None:
            return Rank(columns - self._null_space.dimension)
        intercepts = self._intercept_rank
        slopes = columns - sum(effect.size for effect in self.effects)
        return Rank(intercepts.value + slopes, intercepts.exact and (not slopes or len(self.effects) == 1))

    @cached_property
    def _intercept_rank(self) -> Rank:
        return intercept_rank(sorted(self.effects, key=lambda effect: -effect.size))

    @cached_property
    def _null_space(self) -> NullSpace | None:
        """Where slopes make the rank more than a matter of the graph, and it is within reach."""
        if not self.has_slopes or len(self.effects) == 1:
            return None
        return probe_null_space(self.effects, self._whole_solver.schur, self._null_vectors)

    def _null_vectors(self, count: int) -> np.ndarray:
        """Random solutions of S x = 0, where `count` is a padded width: ways to move the effects that no row sees."""
        solver = self._whole_solver
        vectors = np.random.default_rng(0).standard_normal((solver.schur.size, count))
        vectors *= np.sqrt(solver.inverse_mass)[:, None]
        squares = np.full(count, float(solver.schur.size))
        vectors -= solver.solve(solver.schur.multiply(vectors), self._goal(squares, tight=False))
        # A direction that only light rows see is still among them.
        for _ in range(_LIGHT_PASSES if self.delicate else 0):
            vectors -= solver.solve(solver.schur.multiply(vectors), self._goal(squares, tight=True))
        return vectors

    def solve_others(self, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """The effects but the largest, for columns whose sums over the largest are zero. `sums` is overwritten."""
        return self.solver.solve(sums, self._goal(squares, tight=False))

    @cached_property
    def free_directions(self) -> np.ndarray:
        """Two random ways to move the whole table of effects that change no fitted value."""
        if len(self.effects) == 1:
            return np.zeros((len(self.masses), 2))
        free, _ = self._whole_table(self._null_vectors(2))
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
