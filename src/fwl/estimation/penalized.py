"""Penalized least squares from cross products, by scikit-learn's solvers. No row is needed.

With X the columns and y the outcome, both centred or swept and weighted as the caller wishes, `gram` is X'X, `cross`
is X'y and `total` is y'y.
"""

from __future__ import annotations

import numpy as np

# The duality gap, as a share of y'y, and the last step, as a share of the largest coefficient, at which a lasso stops.
TIGHT = 1e-12
_MOST_SWEEPS = 100_000


def lasso(gram: np.ndarray, cross: np.ndarray, total: float, penalty: np.ndarray) -> np.ndarray:
    """The b that minimizes |y - Xb|² / 2 + sum of penalty[j] x |b[j]|."""
    return lasso_path(gram, cross, total, penalty, np.ones(1))[:, 0]


def lasso_path(
    gram: np.ndarray,
    cross: np.ndarray,
    total: float,
    loadings: np.ndarray,
    levels: np.ndarray,
    tolerance: float = TIGHT,
) -> np.ndarray:
    """A column of coefficients for each of the falling `levels`: the lasso whose penalty is level x `loadings`.

    A column with no length or no loading keeps a coefficient of zero.
    """
    from sklearn import linear_model

    coefficients = np.zeros((len(cross), len(levels)))
    used = np.flatnonzero((np.diag(gram) > 0) & (loadings > 0))
    if not len(used) or total <= 0:
        return coefficients
    # In these units every column has the same penalty and y has length one, so the data's units cannot matter.
    typical = np.median(loadings[used] / np.sqrt(np.diag(gram)[used]))
    units, length = loadings[used] / typical, np.sqrt(total)
    # Given cross products, the solver reads only the shape of X and the length of y, so one row stands for all.
    _, path, _ = linear_model.lasso_path(
        np.zeros((1, len(used)), order="F"),
        np.ones(1),
        alphas=levels * typical / length,
        precompute=np.ascontiguousarray(gram[np.ix_(used, used)] / np.outer(units, units)),
        Xy=cross[used] / (units * length),
        check_input=False,
        tol=tolerance,
        max_iter=_MOST_SWEEPS,
    )
    coefficients[used] = path * (length / units)[:, None]
    return coefficients


def ridge_path(gram: np.ndarray, cross: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """By column of X, level and column of `cross`: the b that minimizes |y - Xb|² + level x sum of (|X[j]| b[j])².

    Every column must have some length.
    """
    from sklearn.linear_model import ridge_regression

    lengths = np.sqrt(np.diag(gram))[:, None]
    squares, directions = np.linalg.eigh(gram / lengths / lengths.T)
    spanned = squares > squares[-1] * len(squares) * np.finfo(float).eps
    roots, directions = np.sqrt(squares[spanned])[:, None], directions[:, spanned]
    # A few rows with the data's cross products, in the directions in which its columns are orthogonal.
    outcomes = directions.T @ (cross / lengths) / roots
    alphas = np.repeat(levels, cross.shape[1])
    turned = ridge_regression(np.diagflat(roots), np.tile(outcomes, len(levels)), alphas, solver="svd")
    return (directions @ turned.reshape(len(alphas), -1).T / lengths).reshape(len(gram), len(levels), -1)
