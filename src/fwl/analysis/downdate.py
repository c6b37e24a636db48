"""A least-squares coefficient without each group, all at once, with no dense column for any absorbed level.

Without a group, the normal matrix is N less what the group adds. Conjugate gradients solve that system for the term's
own unit vector, with a rough inverse of N as preconditioner. A step is one pass over the rows for all groups together,
and a few steps suffice where no group is a large part of the data.
"""

from __future__ import annotations

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.inference.covariance.hat import MOST_VALUES
from fwl.inference.covariance.leave_out import MOST_GROWTH, Changes
from fwl.kernels.layout import Dummies, address
from fwl.projection.sweep import rows_of
from fwl.sample.partition import Levels
from fwl.threads import checkpoint, map_threads, single_blas, split, useful_threads

# The error left in a change is about this share of a standard error.
_TOLERANCE = 1e-10
# A residual within this multiple of the tolerance may be left to the last step, which reads no rows.
_LAST_STEP = 100
# The error of a solve for the further effects, as a share of its right side. Later steps make up for it.
_ROUGH = 0.1
_MOST_STEPS = 200
# Unknowns times groups. About ten arrays of this size are held.
_MOST_UNKNOWNS = 30_000_000
_STRETCH_ROWS = 4096


def can_downdate(estimate: Estimate, groups: Levels) -> bool:
    """Whether `downdated` takes this model."""
    design, effects = estimate.design, estimate.design.swept.effects
    width, further = estimate.basis.shape[1] + 1, 0
    if effects is not None:
        widest = effects.effects[0]
        further = effects.layout.height - widest.width
        if widest.slopes or effects.delicate or effects.rounded_slopes:
            return False
    fits = (width + further) * groups.size <= _MOST_UNKNOWNS and 2 * width * design.sample.size <= MOST_VALUES
    return fits and estimate.instruments is None


def downdated(estimate: Estimate, groups: Levels) -> Changes:
    """The changes in an estimate's one reported coefficient. Where the solve fails, it is lost and in doubt."""
    (loadings,) = estimate.loadings
    scale = np.linalg.norm(loadings)
    with single_blas():
        system = _System(estimate, groups)
        solved, failed = _solve(system, system.each(np.append(loadings / scale, 0.0)))
    with_residuals = system.added(system.each(np.append(np.zeros_like(loadings), 1.0)))
    changes = -scale * _dots(solved, with_residuals)
    return Changes(changes[:, None], failed[:, None], np.where(failed, np.inf, 0.0), np.zeros(groups.size, bool))


class _System:
    """Vectors have a column for each group. Their rows are the further dummies, the regressors and the residuals.

    The regressors are orthonormal and net of the effects, so their part of N is the identity.
    """

    def __init__(self, estimate: Estimate, groups: Levels) -> None:
        sample, swept = estimate.design.sample, estimate.design.swept
        partition, self._effects = sample.partition(), swept.effects
        self._count, self._groups, self._weights = groups.size, partition.codes(groups), partition.weights
        combinations = np.column_stack([estimate.basis, estimate.residual])
        self._columns = rows_of(swept.reader, partition, combinations, sample.threads)
        self._starts = np.append(np.arange(0, sample.size, _STRETCH_ROWS), sample.size)
        self._dummies, self._further = Dummies([]), 0
        self._threads = useful_threads(sample.threads, self._columns.size)
        if self._effects is None:
            return
        widest, height = self._effects.effects[0], self._effects.layout.height
        self._dummies, self._further = self._effects.dummies.between(widest.width, height), height - widest.width
        cell_order = self._effects.structure.cell_order
        self._starts = cell_order.starts
        if not widest.tally.ascending:
            (order,) = cell_order.arrange([np.arange(sample.size)])[1]
            self._columns, self._groups = self._columns.take(order, axis=0), self._groups.take(order)
            self._weights = None if self._weights is None else self._weights.take(order)
            self._dummies = self._dummies.at(order)

    def each(self, of_columns: np.ndarray) -> np.ndarray:
        """The same vector for every group, zero at the dummies."""
        return np.tile(np.append(np.zeros(self._further), of_columns)[:, None], self._count)

    def added(self, vectors: np.ndarray) -> np.ndarray:
        """What each group adds to N, times its vector. The residuals' row is left at zero: it is no unknown."""
        from fwl.kernels.downdate import GroupVectors, LevelSpace, RowsByLevel, add_group_products

        further, count = self._further, self._count
        by_dummy = vectors[:further] if vectors[:further].any() else vectors[:0]
        given, wanted = GroupVectors(by_dummy, np.ascontiguousarray(vectors[further:].T)), vectors.any(axis=0)
        rows = RowsByLevel(self._groups, address(self._weights), self._dummies.index, self._columns)

        def run(levels: tuple[int, int]) -> np.ndarray:
            starts, products = self._starts[levels[0] : levels[1] + 1], np.zeros_like(vectors)
            space = LevelSpace(np.zeros(np.diff(starts).max()), np.zeros(count, np.uint32), *np.zeros((5, count)))
            out = GroupVectors(products[:further], np.zeros_like(given.by_column))
            add_group_products(starts, self._effects is not None, rows, wanted, given, space, out)
            products[further:-1] = out.by_column.T[:-1]
            return products

        first, *later = map_threads(run, split(len(self._starts) - 1, self._threads), self._threads)
        return sum(later, first)

    def precondition(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Roughly a generalised inverse of N times some vectors, and exactly N times that."""
        solved, reached, further = vectors.copy(), vectors.copy(), self._further
        unsettled = np.flatnonzero(vectors[:further].any(axis=0))
        if self._effects is not None and len(unsettled):
            sums = vectors[:further, unsettled]
            squares = self._effects.solver.inverse_mass @ np.square(sums) + _TOLERANCE**2
            solved[:further, unsettled], reached[:further, unsettled] = self._effects.solve_roughly(
                sums, squares, _ROUGH
            )
        return solved, reached


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


def _solve(system: _System, left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's solution for right sides of length one, and whether it failed to settle at a moderate size."""
    solved, n_solved = np.zeros_like(left), np.zeros_like(left)  # a name with n_ is N times the other
    direction, n_direction = system.precondition(left)
    squares = _dots(left, direction)
    failed, active = np.zeros(len(squares), bool), np.ones(len(squares), bool)
    for _ in range(_MOST_STEPS):
        checkpoint()
        product = n_direction - system.added(direction)
        curvature = _dots(direction, product)
        failed |= active & (curvature <= 0)
        step = np.divide(squares, curvature, out=np.zeros_like(squares), where=active & ~failed)
        solved += step * direction
        n_solved += step * n_direction
        left -= step * product
        failed |= _dots(solved, n_solved) > MOST_GROWTH
        left[:, failed | ~active] = 0.0
        preconditioned, n_preconditioned = system.precondition(left)
        previous, squares = squares, _dots(left, preconditioned)
        gain = np.divide(squares, previous, out=np.ones_like(squares), where=previous > 0)
        active = squares * np.clip(gain, _LAST_STEP**-2.0, 1.0) > _TOLERANCE**2
        # With N's inverse for that of the smaller matrix, the last step gains about as much as the one before.
        solved += preconditioned * ~active
        if not active.any():
            break
        # The preconditioner varies from step to step, so the direction is made conjugate to the last one outright.
        kept = np.divide(-_dots(preconditioned, product), curvature, out=np.zeros_like(squares), where=active)
        direction = (preconditioned + kept * direction) * active
        n_direction = (n_preconditioned + kept * n_direction) * active
    return solved, failed | active
