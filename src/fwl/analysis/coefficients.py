"""A fit's coefficients on any of its regressors, controls included."""

from __future__ import annotations

from fwl.estimation.solve import Estimate, solve
from fwl.inference.reliable import covariance_of
from fwl.inference.table import CoefficientTable
from fwl.models.regress import Result


def estimate_of(result: Result, columns: list[int]) -> Estimate:
    """The fit's own regression, reporting these columns."""
    return solve(result.design, result.roles.outcome, result.estimate.regressors, columns)


def coefficients_of(result: Result, columns: list[int]) -> CoefficientTable:
    """The table of some columns under the fit's covariance. Rows are read only if a control is among them."""
    if set(columns) <= set(result.estimate.reported):
        return result.table.select([result.design.columns[column].name for column in columns])
    estimate = estimate_of(result, columns)
    return CoefficientTable.of(estimate, covariance_of(estimate, result.estimator))
