"""Conjugate gradients on the singular Laplacian of a path."""

import numpy as np
import pytest
from checks import assert_close

from fwl.linalg.cg import Goal, conjugate_gradients

pytestmark = pytest.mark.filterwarnings("error")
STEPS = np.diff(np.eye(60), axis=0)
LAPLACIAN = STEPS.T @ STEPS


def solve(patience, precondition=None):
    """A real column, one of zeros with a goal of zero, and two of padding."""
    truth = np.zeros((60, 4))
    truth[:, 0] = np.random.default_rng(0).normal(size=60)
    squares = np.array([60, 0, np.inf, np.inf])
    goal = Goal(error=1e-22 * squares, noise=1e-28 * squares, acceptable=1e-20 * squares)
    inverse_mass = 1 / LAPLACIAN.diagonal()
    solution, done = conjugate_gradients(
        LAPLACIAN.__matmul__,
        LAPLACIAN @ truth,
        goal,
        inverse_mass=inverse_mass,
        precondition=precondition,
        patience=patience,
    )
    return STEPS @ solution, STEPS @ truth, done


def test_every_column_is_solved():
    found, expected, done = solve(patience=np.inf)
    assert done
    assert_close(found, expected, 1e-10)


def test_it_gives_up_when_progress_is_slow():
    assert not solve(patience=3)[2]


def test_an_exact_preconditioner_needs_no_patience():
    inverse = np.linalg.pinv(LAPLACIAN, 1e-10)
    found, expected, done = solve(3, lambda residual: inverse @ residual)
    assert done
    assert_close(found, expected, 1e-10)


def test_it_stops_before_noise_that_no_solution_can_fit_makes_it_diverge():
    truth = np.random.default_rng(0).normal(size=(60, 2))
    goal = Goal(error=np.zeros(2), noise=np.zeros(2), acceptable=np.full(2, 1e-16))
    sums = LAPLACIAN @ truth + 1e-12
    solution, _ = conjugate_gradients(LAPLACIAN.__matmul__, sums, goal, inverse_mass=1 / LAPLACIAN.diagonal())
    assert_close(STEPS @ solution, STEPS @ truth, 1e-6)  # an acceptable residual, times the condition number
