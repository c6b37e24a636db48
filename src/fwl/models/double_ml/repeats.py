"""One result from the regressions of several splits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fwl.models.regress import Regression

# The error is read off the median end of an interval of this many standard errors, as DoubleML reads it.
_CRITICAL = 1.96


def median_of(regressions: Sequence[Regression]) -> Regression:
    """The middle split's regression, with the median coefficients and their covariance in the place of its own."""
    middle = regressions[middle_split(regressions, 0)]
    if len(regressions) == 1:
        return middle
    estimates = np.array([one.estimate.coefficients for one in regressions])
    matrices = np.array([one.covariance.matrix for one in regressions])
    errors = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
    coefficients = np.median(estimates, axis=0)
    error = (np.median(estimates + _CRITICAL * errors, axis=0) - coefficients) / _CRITICAL
    units = np.where(errors > 0, errors, 1.0)
    correlations = (matrices / units[:, :, None] / units[:, None, :]).mean(axis=0)
    covariance = replace(
        middle.covariance,
        matrix=correlations * np.outer(error, error),
        term_df=None if middle.covariance.term_df is None else _median([one.covariance.each_df for one in regressions]),
        adaptive=False,  # a joint test must keep the medians
        effective_clusters=_median([one.covariance.effective_clusters for one in regressions]),
        unrepaired=None,
        ways=(),
    )
    model = replace(middle.model, estimate=replace(middle.estimate, coefficients=coefficients))
    return replace(middle, model=model, covariance=covariance)


def middle_split(regressions: Sequence[Regression], position: int) -> int:
    """The split whose estimate of one coefficient is the median, or of an even number the one just below it."""
    order = np.argsort([one.estimate.coefficients[position] for one in regressions], kind="stable")
    return int(order[(len(order) - 1) // 2])


def _median(by_split: Sequence[np.ndarray | None]) -> np.ndarray | None:
    return None if by_split[0] is None else np.median(np.array(by_split), axis=0)
