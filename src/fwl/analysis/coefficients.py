"""A fit's coefficients on any of its regressors, controls included."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.estimation.solve import Estimate, solve
from fwl.inference.covariance import Covariance, Estimator
from fwl.inference.reliable import covariance_of
from fwl.inference.result import Result


@dataclass(frozen=True)
class Coefficients:
    """Estimates, with standard errors and degrees of freedom under the fit's covariance."""

    values: np.ndarray
    std_errors: np.ndarray
    df: np.ndarray
    covariance: Covariance


def estimate_of(result: Result, columns: list[int]) -> Estimate:
    """The fit's own regression, reporting these columns."""
    return solve(result.design, result.design.outcome, result.estimate.regressors, columns)


def coefficients_of(result: Result, columns: list[int]) -> Coefficients:
    """Rows are read only if a control is among the columns."""
    estimate, covariance = result.estimate, result.covariance
    if not set(columns) <= set(estimate.reported):
        estimate = estimate_of(result, columns)
        covariance = covariance_of(estimate, result.estimator)
    rows = [estimate.reported.index(column) for column in columns]
    df = covariance.each_df[rows]
    return Coefficients(estimate.coefficients[rows], np.sqrt(covariance.matrix.diagonal()[rows]), df, covariance)


def uses_leverage(estimator: Estimator) -> bool:
    """Whether a covariance corrects each row or cluster, and not by one factor for all."""
    return estimator.without_leverage != estimator
