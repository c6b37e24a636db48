"""Penalized least squares from cross products. The lasso's solvers are scikit-learn's. No row is needed.

With X the columns and y the outcome, both centred or swept and weighted as the caller wishes, `gram` is X'X, `cross`
is X'y and `total` is y'y.
"""

from __future__ import annotations

import warnings

import numpy as np

# The duality gap, as a share of y'y, and the last step, as a share of the largest coefficient, at which a lasso stops.
_TIGHT = 1e-12
_MOST_SWEEPS = 100_000
# Least angle regression loses its way where columns tie, as copies do, so their penalties differ by up to this share.
_UNTYING = 1e-7
# It also takes a small absolute penalty for zero, so y is given this length.
_LONG = 1e3


def lasso(gram: np.ndarray, cross: np.ndarray, total: float, penalty: np.ndarray) -> np.ndarray:
    """The b that minimizes |y - Xb|² / 2 + sum of penalty[j] x |b[j]|, by coordinate descent.

    A column with no length or no penalty keeps a coefficient of zero.
    """
    from sklearn import linear_model

    coefficients = np.zeros(len(cross))
    used = np.flatnonzero((np.diag(gram) > 0) & (penalty > 0))
    if not len(used) or total <= 0:
        return coefficients
    # In these units every column has the same penalty and y has length one, so the data's units cannot matter.
    typical = np.median(penalty[used] / np.sqrt(np.diag(gram)[used]))
    units, length = penalty[used] / typical, np.sqrt(total)
    # Given cross products, the solver reads only the shape of X and the length of y, so one row stands for all.
    _, path, _ = linear_model.lasso_path(
        np.zeros((1, len(used)), order="F"),
        np.ones(1),
        alphas=np.array([typical / length]),
        precompute=np.ascontiguousarray(gram[np.ix_(used, used)] / np.outer(units, units)),
        Xy=cross[used] / (units * length),
        check_input=False,
        tol=_TIGHT,
        max_iter=_MOST_SWEEPS,
    )
    coefficients[used] = path[:, 0] * length / units
    return coefficients


def lasso_path(gram: np.ndarray, cross: np.ndarray, total: float, levels: np.ndarray, most_steps: int) -> np.ndarray:
    """The lasso whose penalty is level x |X[j]| x |y|, and then least squares on the columns that it keeps.

    Each has a column of coefficients for each of the falling `levels`. Small penalties on correlated columns would
    take coordinate descent hours, so this is least angle regression, in each step of which a column enters or leaves.
    Levels beyond `most_steps` are left off. Every column must have some length.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lars_path_gram

    if not len(cross) or total <= 0:
        return np.zeros((2, len(cross), len(levels)))
    units = np.sqrt(np.diag(gram)) * (1 + _UNTYING * np.sin(np.arange(len(cross))))
    unit = np.sqrt(total) / _LONG
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # it says that the path ends where the digits do
        knots, _, path, steps = lars_path_gram(
            cross / (units * unit),
            gram / np.outer(units, units),
            n_samples=1,
            max_iter=most_steps,
            alpha_min=levels[-1] * _LONG,
            method="lasso",
            copy_Gram=False,
            return_n_iter=True,
        )
    knots = np.minimum.accumulate(knots) / _LONG
    reached = levels if steps < most_steps else levels[levels >= knots[-1]]
    # Between two knots the path is straight, and if it went on to no penalty it would end at least squares.
    after = np.searchsorted(-knots, -reached).clip(max=len(knots) - 1)
    before = (after - 1).clip(min=0)
    spans = knots[before] - knots[after]
    rates = (path[:, after] - path[:, before]) / np.where(spans > 0, spans, np.inf)
    penalized = path[:, after] - rates * (reached - knots[after]).clip(min=0)
    refitted = path[:, after] + rates * knots[after]
    return np.stack([penalized, refitted]) * (unit / units)[:, None]


def ridge_path(gram: np.ndarray, cross: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """By column of X, level and column of `cross`: the b that minimizes |y - Xb|² + level x sum of (|X[j]| b[j])².

    Every column must have some length.
    """
    lengths = np.sqrt(np.diag(gram))[:, None]
    squares, directions = np.linalg.eigh(gram / lengths / lengths.T)
    spanned = squares > squares[-1] * len(squares) * np.finfo(float).eps
    squares, directions = squares[spanned], directions[:, spanned]
    # In these directions the columns are orthogonal, so that each slope is a ratio.
    slopes = (directions.T @ (cross / lengths))[:, None] / np.add.outer(squares, levels)[:, :, None]
    return np.tensordot(directions / lengths, slopes, axes=1)
