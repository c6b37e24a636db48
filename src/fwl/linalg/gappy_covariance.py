"""The covariance matrix of series that have gaps, with no negative variance for any combination of them."""

from __future__ import annotations

import numpy as np

from fwl.linalg.noise import DOUBLE

_BISECTIONS = 60
# The range of the ridge that is searched, in powers of ten.
_LEAST_RIDGE, _MOST_RIDGE = -16.0, 8.0


def gappy_covariance(series: np.ndarray) -> np.ndarray:
    """The covariance of the columns, in which NaN is a gap. One with under two values has a row and column of NaN.

    Each pair has its sample covariance over the rows that they share, or 0 if those are under two. Such a matrix need
    not be positive semi-definite. So the series are taken from the longest to the shortest, and each one's correlations
    with those before it are moved to the nearest that are possible. No variance changes, nor any covariance between
    series without gaps.
    """
    counts = np.count_nonzero(~np.isnan(series), axis=0)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]
    matrix = np.full((len(counts), len(counts)), np.nan)
    if not len(order):
        return matrix
    pairwise = _pairwise_covariance(series[:, order])
    deviations = np.sqrt(pairwise.diagonal())
    units = np.where(deviations > 0, deviations, 1.0)
    correlations = pairwise / np.outer(units, units)
    if np.linalg.eigvalsh(correlations)[0] < -DOUBLE * len(order):
        complete = int(np.count_nonzero(counts == len(series)))
        for at in range(max(1, complete), len(order)):
            possible = _nearest_possible(correlations[:at, :at], correlations[at, :at])
            correlations[at, :at] = correlations[:at, at] = possible
    matrix[np.ix_(order, order)] = correlations * np.outer(deviations, deviations)
    return matrix


def _pairwise_covariance(series: np.ndarray) -> np.ndarray:
    """Each pair's sample covariance over the rows in which both have values; 0 with under two such rows."""
    present = (~np.isnan(series)).astype(float)
    centred = np.nan_to_num(series - np.nanmean(series, axis=0))
    shared, sums = present.T @ present, centred.T @ present
    products = centred.T @ centred - sums * sums.T / np.maximum(shared, 1)
    np.fill_diagonal(products, np.maximum(products.diagonal(), 0.0))
    return np.where(shared > 1, products / np.maximum(shared - 1, 1), 0.0)


def _nearest_possible(earlier: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The correlations nearest to `wanted` that one more series can have with series of these correlations.

    They are possible if the earlier series would explain at most all its variance. The nearest such are those that a
    ridge regression implies, with the least ridge that is enough.
    """
    variances, components = np.linalg.eigh(earlier)
    real = variances > DOUBLE * len(earlier)
    variances, components = variances[real], components[:, real]
    loadings = wanted @ components

    def explained(ridge: float) -> float:
        return float(variances @ (loadings / (variances + ridge)) ** 2)

    if explained(0.0) <= 1:
        return components @ loadings
    too_small, enough = _LEAST_RIDGE, _MOST_RIDGE
    for _ in range(_BISECTIONS):
        middle = (too_small + enough) / 2
        if explained(10**middle) > 1:
            too_small = middle
        else:
            enough = middle
    return components @ (loadings * variances / (variances + 10**enough))
