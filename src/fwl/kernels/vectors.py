"""The steps of conjugate gradients on padded tables, a column per lane."""

from __future__ import annotations

import math

from numpy import ndarray

from fwl.kernels.jit import kernel
from fwl.kernels.lanes import flat_at, load, madd, scale, splat, store, value_at

# The rows of the state of conjugate gradients, which has an entry for each column that is solved for.
(
    SIZE,  # the squared residual
    ENERGY,  # the residual times its preconditioned self
    CURVATURE,  # the direction times its product with the matrix
    ACTIVE,  # 1 until the column is solved, and then 0
    RATIO,  # of the energy to the previous one
    STEP,  # along the direction
    BACK,  # the step's negative
    BEST,  # the least size so far
    PREVIOUS,  # the last iteration's energy
    REACH,  # the sum of the reciprocal Ritz values: times the energy, it estimates the squared error from above
    GROWTH,  # what a unit step adds to the reach
) = range(STATE_ROWS := 11)
# A column has begun to diverge if its squared residual is this many times the best so far, which was itself this many
# times smaller than is acceptable.
_DIVERGENCE = 100


@kernel
def judge(state: ndarray, error: ndarray, noise: ndarray, acceptable: ndarray, patience: float) -> tuple[int, int]:
    """Retire the columns that meet their goal (see `linalg.cg.Goal`), and set the others' RATIO.

    Returns how many are active, and how many of those would at this rate need more iterations than `patience`.
    """
    active = slow = 0
    for column in range(state.shape[1]):
        size, energy, previous = state[SIZE, column], state[ENERGY, column], state[PREVIOUS, column]
        if size < state[BEST, column]:
            state[BEST, column] = size
        best, estimate = state[BEST, column], energy * state[REACH, column]
        # On a singular system, iterating on rounding noise diverges.
        diverging = (best <= acceptable[column] / _DIVERGENCE) & (size > _DIVERGENCE * best)
        unsolved = (size > noise[column]) & (energy > 0) & ((previous == 0) | (estimate > error[column]))
        state[ACTIVE, column] *= unsolved & (not diverging)
        state[RATIO, column], state[PREVIOUS, column] = 0.0, energy
        if state[ACTIVE, column]:
            active += 1
            if previous:
                state[RATIO, column] = energy / previous
                slow += math.log(estimate / (error[column] + 1e-308)) + patience * math.log(energy / previous) > 0
    return active, slow


@kernel
def choose_steps(state: ndarray) -> None:
    """Set each column's STEP and BACK from its CURVATURE, and bring its REACH up to date."""
    for column in range(state.shape[1]):
        step = 0.0
        if state[ACTIVE, column] and state[CURVATURE, column] > 0:
            step = state[ENERGY, column] / state[CURVATURE, column]
        state[STEP, column], state[BACK, column] = step, -step
        state[GROWTH, column] = 1 + state[RATIO, column] * state[GROWTH, column]
        state[REACH, column] += step * state[GROWTH, column]


@kernel
def dots(lanes: tuple, a: ndarray, weights: int, b: ndarray, out: ndarray) -> None:
    """out = the sum down each column of a * weights * b. `weights` is an address, or 0 for ones."""
    size, stride = a.shape
    for panel in range(0, stride, len(lanes)):
        sums = splat(lanes, 0.0)
        for i in range(size):
            at = i * stride + panel
            sums = madd(sums, scale(value_at(weights, i), load(lanes, a, at)), load(lanes, b, at))
        store(out, panel, sums)


@kernel
def blend(lanes: tuple, out: ndarray, keep: ndarray, other: ndarray, weights: int, factors: ndarray) -> None:
    """out = out * keep + other * factors * weights, with `keep` and `factors` by column and `weights` by row."""
    size, stride = out.shape
    for panel in range(0, stride, len(lanes)):
        kept, factor = load(lanes, keep, panel), load(lanes, factors, panel)
        for i in range(size):
            at = i * stride + panel
            value = madd(splat(lanes, -0.0), kept, load(lanes, out, at))
            store(out, at, madd(value, factor, scale(value_at(weights, i), load(lanes, other, at))))


@kernel
def add_sparse_product(
    lanes: tuple, starts: ndarray, columns: ndarray, values: ndarray, table: ndarray, out: ndarray
) -> None:
    """out += a CSR matrix times `table`."""
    stride = out.shape[1]
    for panel in range(0, stride, len(lanes)):
        for row in range(starts.size - 1):
            sums = load(lanes, out, row * stride + panel)
            for entry in range(starts[row], starts[row + 1]):
                sums = madd(sums, flat_at(values, entry), load(lanes, table, columns[entry] * stride + panel))
            store(out, row * stride + panel, sums)
