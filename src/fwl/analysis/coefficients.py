"""A fit's coefficients on any of its regressors, controls included."""

from __future__ import annotations

from fwl.estimation.solve import Estimate, solve
from fwl.inference.covariance.reliable import covariance_of
from fwl.inference.table import CoefficientTable
from fwl.models.regress import Regression


def estimate_of(regression: Regression, columns: list[int]) -> Estimate:
    """The fit's own regression, reporting these columns."""
    estimate = regression.estimate
    return solve(regression.design, regression.roles.outcome, estimate.regressors, columns, estimate.instruments)


def coefficients_of(regression: Regression, columns: list[int]) -> CoefficientTable:
    """The table of some columns under the fit's covariance. Rows are read only if a control is among them."""
    if set(columns) <= set(regression.estimate.reported):
        return regression.table.select([regression.design.columns[column].name for column in columns])
    estimate = estimate_of(regression, columns)
    return CoefficientTable.of(estimate, covariance_of(estimate, regression.estimator))
