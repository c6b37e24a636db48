"""A regression's covariance, with nothing reported that the data cannot support."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fwl.errors import listing
from fwl.estimation.solve import Estimate
from fwl.inference.covariance.cancelling import cancelling
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.scores import Scores

# The least eigenvalue of a matrix of correlations that is still only rounding error.
_ROUNDING = -1e-9


def covariance_of(estimate: Estimate, estimator: Estimator) -> Covariance:
    """The covariance of the reported coefficients. Its notes say why any has no standard error or no test."""
    covariance = estimator.compute(Scores.of(estimate))
    if estimate.rss == 0:
        return replace(covariance, matrix=np.zeros_like(covariance.matrix), notes=(_exact_fit(estimate),))

    def named(mask: np.ndarray) -> str:
        return listing(np.array(estimate.names)[mask], 4)

    cancelled = cancelling(estimate, estimator, covariance)
    covariance = covariance.without(cancelled, "the scores cancel under this covariance")
    for mask, reason in covariance.withheld:
        covariance = covariance.noting(f"No standard error for {named(mask)}: {reason}.")
    known = ~np.isnan(covariance.matrix.diagonal())
    if covariance.unrepaired is not None:
        repaired = known & (covariance.unrepaired.diagonal() < 0)
        if repaired.any():
            covariance = covariance.noting(
                f"Multiway clustering gave {named(repaired)} a negative variance. It is repaired by leaving out the "
                "correction for the overlap between the ways, which errs on the large side."
            )
    if covariance.note_if_indefinite and _is_indefinite(covariance.matrix[np.ix_(known, known)]):
        covariance = covariance.noting(covariance.note_if_indefinite)
    untested = known & np.isnan(covariance.each_df)
    if untested.any():
        covariance = covariance.noting(
            f"No p-value or interval for {named(untested)}, which rests on {covariance.untested_rests_on}."
        )
    return covariance


def _exact_fit(estimate: Estimate) -> str:
    design, outcome = estimate.design, estimate.outcome_column
    name = design.columns[outcome].name
    absorbed = np.linalg.norm(design.factor.r[:, outcome]) <= design.factor.noise[outcome]
    cause = "the absorbed effects" if absorbed and design.effects else "the model"
    return f"The outcome '{name}' is wholly explained by {cause}: the fit is exact, so there are no t statistics."


def _is_indefinite(matrix: np.ndarray) -> bool:
    errors = np.sqrt(matrix.diagonal())
    return len(matrix) > 1 and bool(np.linalg.eigvalsh(matrix / errors / errors[:, None])[0] < _ROUNDING)
