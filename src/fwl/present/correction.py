"""What a summary says of the correction of a logit or probit model's bias."""

from __future__ import annotations

from typing import Any

from fwl.estimation.incidental.correction import why_no_correction
from fwl.inference.covariance.estimator import Covariance
from fwl.inference.covariance.widened import WIDENED
from fwl.models.likelihood import Likelihood

_IF_WIDENED = (
    "The bias that may be left is not small beside the noise, so standard errors, tests and intervals allow for both."
)


def correction_lines(likelihood: Likelihood, covariance: Covariance) -> list[str]:
    """The summary's lines on the correction; none for a model that has no such bias."""
    return _method_lines(likelihood) + [_IF_WIDENED] * covariance.label.endswith(WIDENED)


def _method_lines(likelihood: Likelihood) -> list[str]:
    correction, maximum = likelihood.correction, likelihood.maximum
    if not maximum.problem.family.binary or not maximum.problem.effects or not maximum.problem.regressors:
        return []
    if correction is None:
        obstacle = why_no_correction(maximum)
        cause = f"none is known for {obstacle}" if obstacle else "none"
        return [f"Bias correction: {cause}. Levels with few rows bias the coefficients, most often away from zero."]
    line = "Bias correction: analytic (Fernandez-Val and Weidner)"
    if (history := correction.history) is not None:
        line += f", allowing for {history.lags} earlier outcome{'s' * (history.lags > 1)} of each {history.unit.name}"
    if correction.iterated:
        line += ", iterated because the bias is large"
    return [line]


def plain_estimates(likelihood: Likelihood) -> list[float]:
    """Each reported term's coefficient before any correction."""
    regression, correction = likelihood.regression, likelihood.correction
    if correction is None:
        return regression.table.estimates.tolist()
    return regression.by_term(correction.plain.coefficients[regression.estimate.reported]).tolist()


def correction_figures(likelihood: Likelihood) -> dict[str, Any]:
    """The correction's part of `to_dict()`."""
    if likelihood.correction is None:
        return {"correction": "none"}
    plain = dict(zip(likelihood.regression.terms, plain_estimates(likelihood), strict=True))
    return {"correction": "analytic", "uncorrected": plain}
