"""The projection on a set of absorbed effects, under some weights.

D is the dummy matrix, with a row per cell, and W holds the cells' weights. A *table of effects* has a row for each
column of D, laid out as `EffectsLayout` says, and a column for each column that is fitted.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fwl.errors import Unsolvable, listing
from fwl.kernels.layout import pad, padded, unpad, zeros
from fwl.linalg.arrays import reciprocal
from fwl.linalg.cg import Goal
from fwl.projection.dummies import level_sums, moved_rows, times_table
from fwl.projection.layout import EffectsLayout
from fwl.projection.light_rows import count_sweeps, rests_on_light_rows
from fwl.projection.null_space import NullSpace, probe_null_space, random_directions
from fwl.projection.rank import Rank
from fwl.projection.reduced import ReducedSolver
from fwl.projection.schur import Schur
from fwl.projection.slopes import Basis, orthogonalise
from fwl.sample.cells import Effect
from fwl.threads import map_threads, useful_threads

if TYPE_CHECKING:
    from fwl.projection.structure import EffectsStructure

# Errors in the fitted values, as shares of the column: of an iterative solve, and of a second one on its residuals.
TOLERANCE, TIGHT = 1e-11, 1e-13
# The rounding error in the sums of residuals, which does not grow with the rows as they have both signs.
_RESIDUALS_NOISE = 2e-15
# A solution passes its final check if what it leaves of the sums is within this multiple of the tolerance.
_CHECK_SLACK = 20
_MOST_ATTEMPTS = 8
# The error allowed in a light row, as a share of the column: usually, and where a slope's rounding adds to it.
_ROW_TOLERANCE, _ROW_TOLERANCE_IF_ROUNDED = 1e-6, 1e-4
# The rounding error of a squared length of about one that is found from the reduced system.
_SQUARES_NOISE = 1e-14
_FREE_DIRECTIONS = 2
# A free direction is constant over an effect's levels if it varies by no more than this share of its size.
_SAME_CONSTANT = 1e-10


class Effects:
    """Multiplies by D and D', and solves D'WD table = sums. `EffectsStructure.weighted` makes it.

    `apply`, `adjoint`, `fit` and `solve` take a vector, or several as a matrix's columns, and return the same kind.
    Slopes are made orthogonal under the weights, so their rows of a table mean something only with this `layout`.
    """

    def __init__(self, structure: EffectsStructure, weights: np.ndarray | None) -> None:
        self.structure = structure
        self.weights = weights
        # Covariances count the intercepts of these, so slopes without intercepts are not among them.
        self.absorbed = tuple(effect for effect in structure.absorbed if effect.intercepts)
        self.effects = structure.effects

        def basis_of(effect: Effect) -> tuple[Basis, list[np.ndarray | None]]:
            rounded = not structure.single_precision.isdisjoint(effect.absorbed.slopes)
            return orthogonalise(effect, weights, rounded=rounded)

        threads = 1 if weights is None else useful_threads(structure.threads, structure.rows)
        bases, values = zip(*map_threads(basis_of, self.effects, threads), strict=True)
        self.layout = EffectsLayout(
            absorbed=tuple(effect.absorbed for effect in self.effects),
            levels=tuple(effect.levels for effect in self.effects),
            bases=bases,
            offsets=structure.offsets,
        )
        self.dummies = self.layout.join([effect.codes for effect in self.effects], values)
        # The diagonal of D'WD.
        self.masses = np.concatenate([mass for basis in bases for mass in basis.masses])
        self.rounded_slopes = self.layout.rounded_slopes(structure.slope_errors)

    def apply(self, table: np.ndarray) -> np.ndarray:
        """D table: what the effects add up to in each cell."""
        _require_rows(table, self.layout.height)
        return times_table(self.dummies, table)

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        """D' values: the sums by level of values by cell. It applies no weights."""
        _require_rows(values, self.structure.cells)
        return level_sums(self.dummies, values, height=self.layout.height)[0]

    def fit(self, values: np.ndarray, *, of_residuals: bool = False) -> np.ndarray:
        """The table of effects that best fits values by cell. Residuals of an earlier fit get a tighter solve."""
        _require_rows(values, self.structure.cells)
        sums, squares = level_sums(self.dummies, values, height=self.layout.height, weights=self.weights)
        return self.solve(sums, squares, tolerance=TIGHT if of_residuals else TOLERANCE)

    def solve(
        self,
        sums: np.ndarray,
        squares: np.ndarray | float,
        *,
        start: np.ndarray | None = None,
        tolerance: float = TOLERANCE,
    ) -> np.ndarray:
        """A table of effects with D'WD table = sums. It checks the solution, and refuses if it cannot find one.

        Args:
            sums: D'W y, for the columns y to be fitted.
            squares: y'W y for each column, or one value for all. Errors are measured against its root.
            start: A table near the solution, which saves iterations.
            tolerance: The error allowed in the fitted values. One below the default is only for the sums of residuals.
        """
        _require_rows(sums, self.layout.height)
        if start is not None:
            start = pad(start.reshape(sums.shape))
        table = self.solve_padded(pad(sums), _pad_squares(squares, sums), start=start, tolerance=tolerance)
        return unpad(table, like=sums)

    def solve_others(self, sums: np.ndarray, squares: np.ndarray | float) -> np.ndarray:
        """`solve`, unchecked, where the widest effect's sums are zero. Its rows are left out of both tables."""
        table = self.solver.solve(pad(sums), self._goal(_pad_squares(squares, sums), TOLERANCE))
        return unpad(table, like=sums)

    def solve_roughly(self, sums: np.ndarray, squares: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """`solve_others` to a loose tolerance, and the sums that its table really has."""
        left = pad(sums)
        table = self.solver.solve(left, self._goal(_pad_squares(squares, sums), tolerance))
        return unpad(table, like=sums), sums if self.solver.direct else sums - unpad(left, like=sums)

    def solve_padded(
        self, sums: np.ndarray, squares: np.ndarray, *, start: np.ndarray | None = None, tolerance: float = TOLERANCE
    ) -> np.ndarray:
        """`solve` on tables as the kernels hold them, which it may overwrite. `squares` is infinite in the padding."""
        if len(self.effects) == 1:
            return np.multiply(sums, reciprocal(self.masses)[:, None], out=sums)
        solver, goal = self.solver, self._goal(squares, tolerance)
        table = zeros(*sums.shape) if start is None else start
        widest = self.effects[0].width
        for attempt in range(_MOST_ATTEMPTS):
            reached = solver.schur.fit_widest(table[widest:], sums=sums[:widest], out=table[:widest])
            left = solver.solvable(sums[widest:] - reached)
            if attempt and (np.einsum("ij,ij,i->j", left, left, solver.inverse_mass) <= goal.acceptable).all():
                return table
            table[widest:] += solver.solve(left, goal)
        if self.delicate:
            raise self.too_light("The effects")
        raise Unsolvable(
            f"The effects {listing(effect.name for effect in self.structure.absorbed)} could not be solved accurately. "
            "Weights or slopes that span very many orders of magnitude can cause this, as can a slope that the "
            "other effects span but for its rounding."
        )

    def _goal(self, squares: np.ndarray, tolerance: float) -> Goal:
        noise = _RESIDUALS_NOISE if tolerance < TOLERANCE else self.structure.noise
        acceptable = _CHECK_SLACK * max(tolerance, TOLERANCE, self.structure.noise)
        return Goal(error=tolerance**2 * squares, noise=noise**2 * squares, acceptable=acceptable**2 * squares)

    @property
    def accuracy(self) -> float:
        """The error of one solve, as a share of the column."""
        return max(self.structure.noise, TOLERANCE if self.iterative else 0.0)

    @property
    def iterative(self) -> bool:
        """Whether a solve is only as accurate as its tolerance."""
        return len(self.effects) > 1 and not self.solver.direct

    @cached_property
    def solver(self) -> ReducedSolver:
        """The solver for the effects that remain once the widest is eliminated.

        Exact ages in `person[age] + month` would make one dummy redundant. Rounded ones leave a direction that fits
        nothing but their rounding, and the solver is kept out of it.
        """
        solver = self._unrestricted_solver
        null_space = self._null_space if self.rounded_slopes else None
        if null_space is not None and null_space.further.size and self._fit_only_rounding(null_space.further):
            solver.excluded = null_space.further
        return solver

    @cached_property
    def _unrestricted_solver(self) -> ReducedSolver:
        plain = not self.structure.has_slopes
        schur = Schur(self.structure, self.dummies, self.weights, self.masses)
        rank = self.rank.value - self.effects[0].size if plain and self.delicate else None
        return ReducedSolver(schur, self.effects, plain=plain, rank=rank)

    def _fit_only_rounding(self, directions: np.ndarray) -> bool:
        """Whether the slopes' rounding accounts for the fitted values of some directions of the reduced system."""
        table, squares = self._unrestricted_solver.schur.offset_by_widest(directions)
        rounding = sum(slope.noise(table) for slope in self.rounded_slopes)
        return bool(squares <= np.square(rounding).sum() + directions.shape[1] * _SQUARES_NOISE)

    @cached_property
    def rank(self) -> Rank:
        """The rank of D."""
        columns = int(np.count_nonzero(self.masses))
        if self._null_space is not None:
            return Rank(columns - self._null_space.dimension)
        intercepts = self.structure.intercept_rank
        slopes = columns - sum(effect.size for effect in self.structure.with_intercepts)
        return Rank(intercepts.value + slopes, exact=intercepts.exact and (not slopes or len(self.effects) == 1))

    @cached_property
    def _null_space(self) -> NullSpace | None:
        """The null space, where slopes make the rank more than a matter of the graph and it is within reach."""
        if not self.structure.has_slopes or len(self.effects) == 1:
            return None
        solver = self._unrestricted_solver

        def null_vectors(count: int) -> np.ndarray:
            vectors, squares = random_directions(solver.inverse_mass, count)
            for tolerance in self._null_tolerances:
                vectors -= solver.solve(solver.schur.multiply(vectors), self._goal(squares, tolerance))
            return vectors

        return probe_null_space(self.structure, solver.schur, null_vectors)

    @cached_property
    def free_directions(self) -> np.ndarray:
        """A table of two random ways to move the effects that change no fitted value."""
        table = np.zeros((self.layout.height, _FREE_DIRECTIONS))
        if len(self.effects) == 1:
            return table
        no_sums = table.copy()
        table[self.effects[0].width :], squares = random_directions(self.solver.inverse_mass, _FREE_DIRECTIONS)
        # A solve for columns of zeros keeps just that part of its start which no row sees.
        for tolerance in self._null_tolerances:
            table = self.solve(no_sums, squares, start=table, tolerance=tolerance)
        table[self.masses == 0] = 0.0
        return table

    @property
    def only_constants_are_free(self) -> bool:
        """Whether a fit pins down every combination of levels, which spares looking at the rows."""
        if self.structure.has_slopes:
            return False
        free, layout = self.free_directions, self.layout
        spreads = [np.ptp(free[layout.rows(effect)], axis=0).max(initial=0.0) for effect in layout.absorbed]
        return bool(max(spreads) <= _SAME_CONSTANT * np.abs(free).max(initial=0.0))

    @property
    def least_movement(self) -> float:
        """The size in a row of a free direction that trades two effects' constants; 0 if there is such a direction."""
        if len(self.structure.with_intercepts) > 1:
            return 0.0
        return float(1 / np.sqrt(self.layout.bases[-1].weights.sum()))

    @property
    def _null_tolerances(self) -> tuple[float, ...]:
        """The solves that turn a random direction into a null one. The first misses what only light rows see."""
        return (TOLERANCE, TIGHT, TIGHT) if self.delicate else (TOLERANCE,)

    @cached_property
    def delicate(self) -> bool:
        """Whether rows of tiny weight may be all that ties some of the effects to the rest."""
        if self.weights is None or len(self.effects) == 1:
            return False
        return rests_on_light_rows(self.structure, self.weights, [basis.weights for basis in self.layout.bases])

    @cached_property
    def sweeps(self) -> int:
        """How often a column must be swept for its residuals to be right in every row. It refuses if none will do."""
        if not self.delicate:
            return 1
        tolerance = _ROW_TOLERANCE if self.solver.excluded is None else _ROW_TOLERANCE_IF_ROUNDED
        count = count_sweeps(self, tolerance)
        if count is None or self._lost_rank(10 * tolerance):
            raise self.too_light("The effects")
        return count

    def _lost_rank(self, tolerance: float) -> bool:
        """Whether a direction that only light rows see was taken for a null one."""
        if self._null_space is None or not self._null_space.further.size:
            return False
        further, _ = self.solver.schur.offset_by_widest(self._null_space.further)
        return bool(
            moved_rows(self.dummies, np.hstack([further, self.free_directions]), tolerance, self.least_movement).any()
        )

    def too_light(self, subject: str) -> Unsolvable:
        """The refusal of effects that rest on light rows. `subject` is what cannot be found."""
        assert self.weights is not None
        names = listing(effect.name for effect in self.structure.absorbed)
        return Unsolvable(
            f"{subject} {names} cannot be found accurately: some of their levels "
            f"are tied to the rest only by rows of tiny weight. The weights run from {self.weights.min():.2g} to "
            f"{self.weights.max():.2g}; give the lightest rows a weight of 0, or a larger one."
        )


def _require_rows(array: np.ndarray, rows: int) -> None:
    """The kernels check no index, so a wrong shape must not reach them."""
    if array.ndim not in (1, 2) or len(array) != rows:
        raise ValueError(f"Expected a vector or a matrix of {rows:,} rows, but the shape is {array.shape}.")


def _pad_squares(squares: np.ndarray | float, sums: np.ndarray) -> np.ndarray:
    """The squares of each column of `pad(sums)`. Padding gets infinity, so that it counts as solved."""
    count = 1 if sums.ndim == 1 else sums.shape[1]
    result = np.full(padded(count), np.inf)
    result[:count] = squares
    return result
