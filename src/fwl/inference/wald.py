"""Wald tests of linear restrictions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fwl.errors import FwlError
from fwl.estimation.solve import Estimate
from fwl.inference.covariance import Covariance, Estimator
from fwl.inference.test import Test


def wald_test(
    coefficients: np.ndarray, covariance: Covariance, matrix: np.ndarray, values: np.ndarray, null: str
) -> Test:
    """The F test of `matrix @ coefficients = values`, whose rows are independent.

    Where each coefficient has its own degrees of freedom, the test takes the smallest of those involved.
    """
    used = matrix.any(axis=0)
    variance = matrix[:, used] @ covariance.matrix[np.ix_(used, used)] @ matrix[:, used].T
    statistic = quadratic_form(matrix @ coefficients - values, variance, covariance) / len(matrix)
    df = covariance.df if covariance.term_df is None else float(covariance.term_df[used].min())
    return Test(statistic, len(matrix), df, null, f"Wald test, {covariance.label}")


def quadratic_form(distances: np.ndarray, variance: np.ndarray, covariance: Covariance) -> float:
    """distances' variance^-1 distances, refused where the covariance cannot support it."""
    if len(distances) > covariance.most_restrictions:
        raise FwlError(
            f"{len(distances)} restrictions are too many for this covariance, {covariance.label}, which supports at "
            f"most {covariance.most_restrictions:g}. Test fewer, or use more clusters or periods."
        )
    if (variance.diagonal() > 0).all():
        unit = np.sqrt(variance.diagonal())
        values, vectors = np.linalg.eigh(variance / unit / unit[:, None])
        if values[0] > 1e-13 * values[-1]:
            return float((np.square(distances / unit @ vectors) / values).sum())
    cause = " ".join(covariance.notes) or "Test fewer restrictions, or use another covariance."
    raise FwlError(f"These restrictions have no positive definite covariance under {covariance.label}. {cause}")


def restriction_test(
    estimate: Estimate, estimator: Estimator, covariance: Covariance, matrix: np.ndarray, values: np.ndarray, null: str
) -> Test:
    """The Wald test of any restrictions on an estimate. Those that others imply are left out."""
    # In units of each restriction's own standard error, so that those of the terms do not matter.
    spreads = matrix @ estimate.loadings
    kept: list[int] = []
    for row, length in enumerate(np.linalg.norm(spreads, axis=1)):
        units = np.linalg.norm(spreads[kept], axis=1)
        weights = np.linalg.lstsq(spreads[kept].T / units, spreads[row])[0] / units
        if np.linalg.norm(spreads[row] - weights @ spreads[kept]) > 1e-11 * length:
            kept.append(row)
        elif abs(values[row] - weights @ values[kept]) > 1e-9 * (
            abs(values[row]) + np.abs(weights * values[kept]).sum()
        ):
            raise FwlError(f"The restrictions '{null}' contradict one another.")
    matrix, values = matrix[kept], values[kept]
    test = wald_test(estimate.coefficients, covariance, matrix, values, null)
    if covariance.term_df is not None and (np.count_nonzero(matrix, axis=1) > 1).any():
        own_df = estimator.compute(replace(estimate, loadings=spreads[kept])).term_df
        assert own_df is not None
        return replace(test, df_den=float(own_df.min()))
    return test
