"""Preconditioned conjugate gradients on many columns at once, for systems that may be singular."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fwl.kernels import vectors
from fwl.kernels.layout import address, lanes_of, zeros
from fwl.threads import checkpoint


@dataclass(frozen=True)
class Goal:
    """When a column is solved. All three are squared norms, one per column."""

    error: np.ndarray  # of the error in the fitted values
    noise: np.ndarray  # of the rounding error in the right-hand side, which no solution can remove
    acceptable: np.ndarray  # of a true residual that passes the final check


def conjugate_gradients(
    multiply: Callable[[np.ndarray], np.ndarray],
    residual: np.ndarray,
    goal: Goal,
    *,
    inverse_mass: np.ndarray,
    precondition: Callable[[np.ndarray], np.ndarray] | None = None,
    patience: float = np.inf,
) -> tuple[np.ndarray, bool]:
    """A solution, and whether it met the goal.

    Args:
        multiply: The system's matrix times a padded table.
        residual: The right-hand sides as a padded table, which is overwritten with what is left of them.
        goal: When to stop.
        inverse_mass: By row, the weights of the norm in which residuals are measured.
        precondition: An approximate solution for some residuals. Without one, they are scaled by `inverse_mass`.
        patience: It gives up once most columns would, at their present rate, need more further iterations than this.
    """
    width, lanes = residual.shape[1], lanes_of(residual)
    solution = np.zeros(residual.shape)
    direction = zeros(*residual.shape)
    state = np.zeros((vectors.STATE_ROWS, width))
    state[vectors.ACTIVE], state[vectors.BEST] = 1.0, np.inf
    rows = list(state)
    ones, norm = np.ones(width), address(inverse_mass)
    for iteration in range(1000 + 20 * len(residual)):
        checkpoint()
        vectors.dots(lanes, residual, norm, residual, rows[vectors.SIZE])
        if precondition is None:
            scaled, scaling = residual, norm
            state[vectors.ENERGY] = rows[vectors.SIZE]
        else:
            scaled, scaling = precondition(residual), 0
            vectors.dots(lanes, residual, 0, scaled, rows[vectors.ENERGY])
        active, slow = vectors.judge(state, goal.error, goal.noise, goal.acceptable, float(patience))
        if not active:
            return solution, True
        if iteration > 1 and patience < np.inf and 2 * slow > active:
            break
        vectors.blend(lanes, direction, rows[vectors.RATIO], scaled, scaling, rows[vectors.ACTIVE])
        product = multiply(direction)
        vectors.dots(lanes, direction, 0, product, rows[vectors.CURVATURE])
        vectors.choose_steps(state)
        vectors.blend(lanes, solution, ones, direction, 0, rows[vectors.STEP])
        vectors.blend(lanes, residual, ones, product, 0, rows[vectors.BACK])
    return solution, False
