"""Preconditioned conjugate gradients on many columns at once, for systems that may be singular."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fwl.kernels import vectors
from fwl.kernels.layout import address, lanes_of, zeros
from fwl.linalg.arrays import reciprocal
from fwl.threads import checkpoint

# A column has begun to diverge if its squared residual is this many times the best so far, which was itself this many
# times smaller than is acceptable.
_DIVERGENCE = 100


@dataclass(frozen=True)
class Goal:
    """When a column is solved. All three are squared norms, one per column."""

    error: np.ndarray  # of the error in the fitted values
    noise: np.ndarray  # of the rounding error in the right-hand side, which no solution can remove
    acceptable: np.ndarray  # of a true residual that passes the final check


def column_dots(a: np.ndarray, b: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The inner product of each pair of columns of two padded tables."""
    out = np.empty(a.shape[1])
    vectors.dots(lanes_of(a), a, address(weights), b, out)
    return out


def conjugate_gradients(
    multiply: Callable[[np.ndarray], np.ndarray],
    residual: np.ndarray,
    goal: Goal,
    *,
    inverse_mass: np.ndarray,
    precondition: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    patience: float = np.inf,
) -> tuple[np.ndarray, bool]:
    """A solution, and whether it met the goal.

    Args:
        multiply: The system's matrix times a padded table.
        residual: The right-hand sides as a padded table, which is overwritten with what is left of them.
        goal: When to stop.
        inverse_mass: By row, the weights of the norm in which residuals are measured.
        precondition: An approximate solution, given residuals and which columns are still active. Without one,
            residuals are scaled by `inverse_mass`.
        patience: It gives up once the present rate would need more than this many further iterations.
    """
    width, lanes = residual.shape[1], lanes_of(residual)
    solution = np.zeros(residual.shape)
    direction = zeros(*residual.shape)
    ones = np.ones(width)
    active = np.ones(width, bool)
    previous = np.zeros(width)
    best = np.full(width, np.inf)
    # `reach` sums the reciprocal Ritz values, so reach * r'z estimates the squared error from above.
    reach, growth = np.zeros(width), np.zeros(width)
    for iteration in range(1000 + 20 * len(residual)):
        checkpoint()
        size = energy = column_dots(residual, residual, inverse_mass)
        best = np.minimum(best, size)
        # On a singular system, iterating on rounding noise diverges.
        diverging = (best <= goal.acceptable / _DIVERGENCE) & (size > _DIVERGENCE * best)
        active &= (size > goal.noise) & ~diverging
        scaled, scaling = residual, address(inverse_mass)
        if precondition is not None and active.any():
            scaled, scaling = precondition(residual, active), 0
            energy = column_dots(residual, scaled)
        active &= (energy > 0) & ((energy * reach > goal.error) | (iteration == 0))
        if not active.any():
            return solution, True
        ratio = energy * reciprocal(previous) * active
        if iteration > 1 and _too_slow(ratio[active], (energy * reach)[active], goal.error[active], patience):
            break
        vectors.blend(lanes, direction, ratio, scaled, scaling, ones * active)
        product = multiply(direction)
        step = energy * reciprocal(column_dots(direction, product)) * active
        growth = 1 + ratio * growth
        reach += step * growth
        vectors.blend(lanes, solution, ones, direction, 0, step)
        vectors.blend(lanes, residual, ones, product, 0, -step)
        previous = energy
    return solution, False


def _too_slow(ratio: np.ndarray, error: np.ndarray, goal: np.ndarray, patience: float) -> bool:
    """Whether most errors would miss their goals after shrinking by `ratio` for `patience` more iterations."""
    if patience == np.inf:
        return False
    shortfall = np.log(error) - np.log(np.maximum(goal, np.finfo(float).tiny))
    return bool(np.median(shortfall + patience * np.log(ratio)) > 0)
