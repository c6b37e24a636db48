"""What average marginal effects say of themselves."""

from __future__ import annotations

from typing import Any

from fwl.analysis.marginal.effects import MarginalAverages
from fwl.models.likelihood import Likelihood
from fwl.present.correction import correction_lines
from fwl.present.summary import Summary, coefficient_records, headed


def summarise(likelihood: Likelihood, effects: MarginalAverages, level: float) -> Summary:
    """The table, with what each change is, and the rows that are averaged over."""
    regression, covariance = likelihood.regression, effects.covariance
    columns = headed(effects.table, level)
    columns["change"] = [
        None if term in effects.dropped else effects.discrete.get(term, "derivative") for term in effects.table.terms
    ]
    rows = f"Averaged over {regression.estimate.nobs:,} observations"
    if effects.separated_share:
        rows += f" and the separated rows, {effects.separated_share:.1%} of all, in which every effect is zero"
    notes = [
        *correction_lines(likelihood, covariance),
        f"Standard errors: {covariance.label}",
        rows,
        *(f"No effect of '{name}': it is {reason}" for name, reason in effects.dropped.items()),
        *(f"Some effects have no standard error: {reason}" for _, reason in covariance.withheld),
    ]
    title = f"Average marginal effects, {likelihood.options.family.name}: {regression.spec.formula}"
    return Summary.of(columns, title, notes)


def as_dict(likelihood: Likelihood, effects: MarginalAverages, level: float) -> dict[str, Any]:
    """The effects as plain Python data."""
    return {
        "formula": likelihood.regression.spec.formula,
        "family": likelihood.options.family.name.lower(),
        "coefficients": coefficient_records(effects.table.columns(level)),
        "vcov": effects.covariance.label,
        "correction": "none" if likelihood.correction is None else "analytic",
        "nobs": likelihood.regression.estimate.nobs,
        "separated_share": float(effects.separated_share),
        "level": float(level),
        "discrete": dict(effects.discrete),
        "dropped_terms": dict(effects.dropped),
    }
