"""A least-squares coefficient without each group, all at once, with no dense column for any absorbed level.

Without a group, the normal matrix is N less what the group adds. Conjugate gradients solve that system for the term's
own unit vector, with a rough inverse of N as preconditioner. A step is one pass over the rows for all groups together,
and a few steps suffice where no group is a large part of the data.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.inference.covariance.hat import MOST_VALUES
from fwl.inference.covariance.leave_out import MOST_GROWTH, Changes
from fwl.kernels.layout import Dummies, address, empty, whole_vectors, zeros
from fwl.linalg.arrays import places_in
from fwl.projection.reader import Block
from fwl.sample.partition import Levels
from fwl.threads import checkpoint, map_threads, single_blas, split, useful_threads

# The error left in a change is about this share of a standard error.
_TOLERANCE = 1e-10
# A residual within this multiple of the tolerance may be left to the last step, which reads no rows.
_LAST_STEP = 100
# The error of a solve for the further effects, as a share of its right side. Later steps make up for it.
_ROUGH = 0.07
# A thread solves for as many groups at once as keep a table in its cache, and for no fewer than fill a vector.
_CACHED_VALUES, _FEWEST_AT_ONCE = 16_000, 8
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
        self._starts = np.append(np.arange(0, sample.size, _STRETCH_ROWS), sample.size)
        self._dummies, self._further, order = Dummies([]), 0, None
        if self._effects is not None:
            widest, height = self._effects.effects[0], self._effects.layout.height
            self._dummies, self._further = self._effects.dummies.between(widest.width, height), height - widest.width
            cell_order = self._effects.structure.cell_order
            self._starts = cell_order.starts
            if not widest.tally.ascending:
                (order,) = cell_order.arrange([np.arange(sample.size, dtype=np.uint32)])[1]
                self._groups, self._dummies = self._groups.take(order), self._dummies.at(order)
                self._weights = None if self._weights is None else self._weights.take(order)
        self._columns = _columns_in_order(estimate, order)
        self._threads = useful_threads(sample.threads, self._columns.size)

    def each(self, of_columns: np.ndarray) -> np.ndarray:
        """The same vector for every group, zero at the dummies."""
        vectors = np.zeros((self._further + len(of_columns), self._count))
        vectors[self._further :] = of_columns[:, None]
        return vectors

    def added(self, vectors: np.ndarray) -> np.ndarray:
        """What each group adds to N, times its vector. The residuals' row is left at zero: it is no unknown."""
        from fwl.kernels.downdate import GROUP_LANES, GroupVectors, LevelSpace, RowsByLevel, add_group_products

        further, count, width = self._further, self._count, len(vectors) - self._further
        stride, others = whole_vectors(count, GROUP_LANES), self._dummies.unrolled
        at_dummies, by_column = vectors[:further].any(axis=0), zeros(count, self._columns.shape[1])
        by_dummy = zeros(further if at_dummies.any() else 0, stride)
        by_dummy[:, :count], by_column[:, :width] = vectors[: len(by_dummy)], vectors[further:].T
        given, wanted = GroupVectors(by_dummy, by_column), at_dummies | by_column.any(axis=1)
        rows = RowsByLevel(self._groups, address(self._weights), self._columns)

        def run(levels: tuple[int, int]) -> GroupVectors:
            starts = self._starts[levels[0] : levels[1] + 1]
            longest = np.diff(starts).max()
            listed = np.zeros(longest * len(others), np.uint32), np.zeros(longest * len(others))
            space = LevelSpace(np.zeros(longest), *listed, np.zeros(count, np.uint32), *zeros(5, stride))
            out = GroupVectors(zeros(further, stride), zeros(*by_column.shape))
            add_group_products(starts, self._effects is not None, rows, others or None, wanted, given, space, out)
            return out

        products = np.zeros_like(vectors)
        for out in map_threads(run, split(len(self._starts) - 1, self._threads), self._threads):
            products[:further] += out.by_dummy[:, :count]
            products[further:-1] += out.by_column.T[: width - 1]
        return products

    def precondition(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Roughly a generalised inverse of N times some vectors, and exactly N times that."""
        solved, reached, further, effects = vectors.copy(), vectors.copy(), self._further, self._effects
        unsettled = np.flatnonzero(vectors[:further].any(axis=0))
        if effects is None or not len(unsettled):
            return solved, reached

        def solve(some: np.ndarray) -> None:
            sums = vectors[:further, some]
            squares = effects.solver.inverse_mass @ np.square(sums) + _TOLERANCE**2
            solved[:further, some], reached[:further, some] = effects.solve_roughly(sums, squares, _ROUGH)

        pieces = math.ceil(len(unsettled) / max(_FEWEST_AT_ONCE, _CACHED_VALUES // further))
        map_threads(solve, np.array_split(unsettled, pieces), self._threads)
        return solved, reached


def _columns_in_order(estimate: Estimate, order: np.ndarray | None) -> np.ndarray:
    """The orthonormal regressors and the residuals, padded for the kernel, in some order of the sample rows."""
    from fwl.kernels.downdate import LANES

    size, combinations = estimate.design.sample.size, np.column_stack([estimate.basis, estimate.residual])
    combinations = np.pad(combinations, [(0, 0), (0, -combinations.shape[1] % LANES)])
    columns, places = empty(size, combinations.shape[1]), None if order is None else places_in(order)

    def fill(blocks: Iterator[Block]) -> int:
        for block in blocks:
            rows = slice(block.range.start, block.range.stop)
            columns[rows if places is None else places[rows]] = block.values @ combinations
        return 0

    estimate.design.swept.reduce(fill, weighted=False)
    return columns


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


def _solve(system: _System, left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's solution for right sides of length one, and whether it failed to settle at a moderate size."""
    direction, n_direction = system.precondition(left)  # a name with n_ is N times the other
    solved, growth = np.zeros_like(left), np.zeros(left.shape[1])  # the latter is solved' N solved
    squares = _dots(left, direction)
    failed, active = np.zeros(len(squares), bool), np.ones(len(squares), bool)
    for _ in range(_MOST_STEPS):
        checkpoint()
        product = n_direction - system.added(direction)
        curvature = _dots(direction, product)
        failed |= active & (curvature <= 0)
        step = np.divide(squares, curvature, out=np.zeros_like(squares), where=active & ~failed)
        growth += step * (2 * _dots(solved, n_direction) + step * _dots(direction, n_direction))
        solved += step * direction
        left -= step * product
        failed |= growth > MOST_GROWTH
        left[:, failed | ~active] = 0.0
        preconditioned, n_preconditioned = system.precondition(left)
        previous, squares = squares, _dots(left, preconditioned)
        gain = np.divide(squares, previous, out=np.ones_like(squares), where=previous > 0)
        active = squares * np.clip(gain, _LAST_STEP**-2.0, 1.0) > _TOLERANCE**2
        # With N's inverse for that of the smaller matrix, the last step gains about as much as the one before.
        settled = np.flatnonzero(~active & (squares != 0))
        solved[:, settled] += preconditioned[:, settled]
        preconditioned[:, settled] = n_preconditioned[:, settled] = 0.0
        if not active.any():
            break
        # The preconditioner varies from step to step, so the direction is made conjugate to the last one outright.
        kept = np.divide(-_dots(preconditioned, product), curvature, out=np.zeros_like(squares), where=active)
        for old, new in ((direction, preconditioned), (n_direction, n_preconditioned)):
            old *= kept
            old += new
    return solved, failed | active
