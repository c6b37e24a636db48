"""What a Poisson, logit or probit fit says of itself: its summary, its plain data and its column of a table."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from fwl.models.likelihood import Likelihood
from fwl.present import summary
from fwl.present.correction import correction_figures, correction_lines, plain_estimates
from fwl.present.formats import format_value
from fwl.present.summary import Summary
from fwl.present.tables.column import TableColumn, regression_column


def summarise(likelihood: Likelihood, level: float = 0.95) -> Summary:
    """The table, the covariance, the fit's statistics, and what was dropped and why."""
    regression, goodness, problem = likelihood.regression, likelihood.goodness, likelihood.maximum.problem
    figures = [
        f"Log likelihood: {goodness.loglik:,.8g}; deviance: {goodness.deviance:,.8g}; "
        f"pseudo R²: {format_value(goodness.pseudo_r2)}"
    ]
    if problem.offset is not None:
        figures.append(f"Offset: {problem.offset.name}")
    errors, counts, *rest = summary.describe(regression, shares={})
    title = f"{problem.family.name}: {regression.spec.formula}"
    columns = summary.summary_columns(regression, level)
    if likelihood.correction is not None:
        columns["uncorrected"] = plain_estimates(likelihood)
    return Summary.of(
        columns, title, [*correction_lines(likelihood, regression.covariance), errors, counts, *figures, *rest]
    )


def statistics(likelihood: Likelihood) -> dict[str, float]:
    """The figures that take the place of sums of squares and R²."""
    goodness = likelihood.goodness
    return {"loglik": goodness.loglik, "deviance": goodness.deviance, "pseudo_r2": goodness.pseudo_r2}


def as_dict(likelihood: Likelihood, level: float = 0.95) -> dict[str, Any]:
    """The fit as plain Python data."""
    maximum = likelihood.maximum
    figures = {
        "family": maximum.problem.family.name.lower(),
        "offset": None if maximum.problem.offset is None else maximum.problem.offset.name,
        **statistics(likelihood),
        "null_deviance": likelihood.goodness.null_deviance,
        "iterations": maximum.steps,
        **correction_figures(likelihood),
    }
    return summary.as_dict(likelihood.regression, level, figures=figures)


def table_column(likelihood: Likelihood) -> TableColumn:
    """The column of `fwl.table`."""
    column = regression_column(likelihood.regression)
    shared = {name: column.statistics[name] for name in ("nobs", "df_resid", "clusters")}
    figures = shared | statistics(likelihood) | {"mean": likelihood.goodness.outcome_mean}
    weight = likelihood.maximum.sample.rules.weight
    method = likelihood.options.family.name + (", corrected" if likelihood.correction else "")
    offset = likelihood.maximum.problem.offset
    return replace(
        column,
        method=method,
        statistics=figures,
        weights=weight.name if weight else "",
        offset=offset.name if offset else "",
    )
