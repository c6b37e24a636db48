"""The lasso and the ridge from cross products, against scikit-learn on the rows."""

import numpy as np
import pytest
from checks import assert_close
from sklearn.linear_model import Lasso, Ridge

from fwl.estimation.penalized import lasso, lasso_path, ridge_path


def rows_and_outcome(rows=60, columns=9):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return x, x[:, :3].sum(axis=1) + rng.normal(size=rows)


def test_the_lasso_is_that_of_the_rows_in_any_units():
    x, y = rows_and_outcome()
    penalty = np.linspace(3, 12, 9)
    expected = Lasso(1 / len(y), fit_intercept=False, tol=1e-14, max_iter=10**5).fit(x / penalty, y).coef_ / penalty
    assert 0 < np.count_nonzero(expected) < 9
    units = 10.0 ** np.arange(-8, 10, 2)
    x, y = x * units, y * 1e-7
    assert_close(lasso(x.T @ x, x.T @ y, y @ y, penalty * units * 1e-7) * units * 1e7, expected)


def test_the_ridge_is_that_of_the_rows_even_with_more_columns_than_rows():
    x, y = rows_and_outcome(rows=8, columns=12)
    outcomes, levels, lengths = np.column_stack([y, y**2]), np.array([2.0, 0.01]), np.linalg.norm(x, axis=0)
    found = ridge_path(x.T @ x, x.T @ outcomes, levels)
    for place, level in enumerate(levels):
        assert_close(found[:, place], (Ridge(level, fit_intercept=False).fit(x / lengths, outcomes).coef_ / lengths).T)


@pytest.mark.parametrize("design", ["correlated", "copies", "balanced dummies", "wide"])
def test_every_lasso_on_the_path_meets_the_conditions_of_a_minimum(design):
    x, y = rows_and_outcome()
    cells = np.column_stack([np.eye(6)[np.arange(60) % 6], np.eye(2)[np.arange(60) // 30]])
    x, y = {
        "correlated": (x + 30 * x[:, :1], y),
        "copies": (np.column_stack([x, -3 * x[:, :4], x[:, 0] + x[:, 1]]), y),
        "balanced dummies": (cells - cells.mean(axis=0), np.sign(y)),
        "wide": (x[:6], y[:6]),
    }[design]
    levels = np.logspace(0, -5, 21)
    path, refitted = lasso_path(x.T @ x, x.T @ y, y @ y, levels, 1000)
    pulls = x.T @ (y[:, None] - x @ path) / np.outer(np.linalg.norm(x, axis=0) * np.linalg.norm(y), levels)
    assert np.abs(pulls).max() < 1 + 1e-6
    inside = np.abs(path) > 1e-12
    assert_close(pulls[inside], np.sign(path[inside]), 1e-6)
    for kept, slopes in zip(inside.T[1:], refitted.T[1:], strict=True):
        assert_close(x @ slopes, x[:, kept] @ np.linalg.lstsq(x[:, kept], y)[0])
    start, _ = lasso_path(x.T @ x, x.T @ y, y @ y, levels, 2)
    assert 0 < start.shape[1] < len(levels)
    assert_close(start, path[:, : start.shape[1]])
