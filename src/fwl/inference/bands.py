"""Simultaneous confidence bands: intervals that all hold their coefficients at once."""

from __future__ import annotations

import numpy as np

from fwl.inference.distributions import check_share, t_critical
from fwl.inference.normal_draws import absolute_draws, symmetric_root

# Enough for a critical value to be right to about 0.01.
_DRAWS = 50_000


def simultaneous_critical(level: float, df: np.ndarray, matrix: np.ndarray | None, seed: int | None = 0) -> np.ndarray:
    """For each estimate, the multiple of its standard error that gives a sup-t band at this level.

    The largest of normal variables that have the correlations of `matrix` sets one pointwise level for all the
    estimates, and each takes Student's t at that level on its own degrees of freedom. If there is no matrix, or it is
    no valid covariance, the level is Šidák's, which suffices under any correlation. An estimate that has no variance
    or no degrees of freedom plays no part, and gets NaN.
    """
    check_share("level", level)
    tested = ~np.isnan(df) if matrix is None else ~np.isnan(df) & (matrix.diagonal() > 0)
    pointwise = level ** (1 / max(int(tested.sum()), 1))
    root = None if matrix is None or tested.sum() < 2 else _root_of_correlations(matrix[np.ix_(tested, tested)])
    if root is not None:
        # The truth lies between the two, whatever the draws say.
        pointwise = float(np.clip(_pointwise_level(level, root, seed), level, pointwise))
    return np.where(tested, t_critical(pointwise, df), np.nan)


def _root_of_correlations(matrix: np.ndarray) -> np.ndarray | None:
    """R such that R'R holds the correlations; None if the matrix is indefinite, as a multiway one may be."""
    errors = np.sqrt(matrix.diagonal())
    correlations = matrix / errors / errors[:, None]
    if not np.isfinite(correlations).all():
        return None
    values, vectors = np.linalg.eigh(correlations)
    if values[0] < -1e-8 * values[-1]:
        return None
    return symmetric_root(values, vectors)


def _pointwise_level(level: float, root: np.ndarray, seed: int | None) -> float:
    """The level of intervals that hold all of some correlated normal variables with probability `level`."""
    from scipy import special

    largest = [draws.max(axis=1) for draws in absolute_draws(root, _DRAWS, seed)]
    return float(1 - 2 * special.ndtr(-np.quantile(np.concatenate(largest), level)))
