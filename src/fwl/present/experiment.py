"""The result of `experiment` as a summary and as plain data."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from fwl.columns.level_values import label_of
from fwl.errors import listing
from fwl.formula.spec import Absorbed, key_name
from fwl.models.randomised.experiment import RandomisedTrial
from fwl.present.formats import format_value, plain_label, records_of
from fwl.present.summary import Summary, coefficient_records, dropped_rows_line, headed
from fwl.present.tables.column import TableColumn, general_column
from fwl.sample.scan import MISSING

_MOST_ARMS_SHOWN = 6


def summarise(trial: RandomisedTrial, level: float) -> Summary:
    """The effects, the variance saved, the arms and strata, and what was left out and why."""
    protocol, effects = trial.protocol, trial.adjusted
    columns, df = headed(effects.table, level), f"t({effects.variance.df:,})"
    if effects.variance.scores is not None:
        columns["df"], df = [f"{one:,.1f}" for one in effects.table.df], "Satterthwaite degrees of freedom"
    if protocol.covariates:
        columns["unadjusted"] = trial.unadjusted.estimates.tolist()
        columns["variance saved"] = [f"{share:.1%}" if share <= 1 else None for share in trial.variance_saved]
    lines = [
        f"Control arm: {protocol.treatment.plain.name} = {label_of(trial.arms['arm'][0])}, in which the mean "
        f"of {protocol.outcome.name} is {format_value(trial.arms['mean'][0])}",
        f"Standard errors: {effects.label}; {df}",
        f"Observations: {trial.nobs:,}; by arm, {_arm_sizes(trial)}",
    ]
    if protocol.covariates:
        lines.append(f"Covariates, with a slope in each arm: {listing(term.name for term in protocol.covariates)}")
    if trial.missing_covariates:
        counts = ", ".join(f"'{name}' in {count:,}" for name, count in trial.missing_covariates.items())
        lines.append(f"Missing covariates, whose rows are kept with an indicator: {counts}")
    if protocol.strata:
        small = f"; {trial.small_strata:,} are small, and their variance comes from how they differ"
        lines.append(f"Strata: {trial.strata:,} of {key_name(protocol.strata)}{small if trial.small_strata else ''}")
    lines += [f"{name}: {text}" for name, text in (("Where", trial.where), ("Weights", trial.weights)) if text]
    lines += dropped_rows_line(trial.dropped_rows, {MISSING: f" (in {listing(trial.missing)})"})
    return Summary.of(columns, f"Experiment, the average effect: {protocol.formula}", [*lines, *trial.notes])


def _arm_sizes(trial: RandomisedTrial) -> str:
    arms = zip(trial.arms["arm"], trial.arms["nobs"], strict=True)
    sizes = [f"{label_of(label)}: {count:,}" for label, count in arms]
    more = len(sizes) - _MOST_ARMS_SHOWN
    return ", ".join(sizes[:_MOST_ARMS_SHOWN]) + (f" and {more} more" if more > 0 else "")


def as_dict(trial: RandomisedTrial, level: float) -> dict[str, Any]:
    """The experiment as plain Python data."""
    table, unadjusted = trial.adjusted.table, trial.unadjusted
    more = {
        "df": table.df,
        "unadjusted": unadjusted.estimates,
        "unadjusted_std_error": unadjusted.variance.matrix.diagonal() ** 0.5,
        "variance_saved": trial.variance_saved,
    }
    return {
        "formula": trial.protocol.formula,
        "coefficients": coefficient_records(table.columns(level) | more),
        "arms": records_of(trial.arms | {"arm": plain_label(trial.arms["arm"])}),
        "control_mean": trial.arms["mean"][0],
        "nobs": trial.nobs,
        "covariates": [term.name for term in trial.protocol.covariates],
        "strata": trial.strata,
        "small_strata": trial.small_strata,
        "vcov": trial.adjusted.label,
        "level": float(level),
        "dropped_rows": dict(trial.dropped_rows),
        "missing_covariates": dict(trial.missing_covariates),
        "notes": list(trial.notes),
    }


def table_column(trial: RandomisedTrial) -> TableColumn:
    """How `fwl.table` shows the effects."""
    protocol = trial.protocol
    strata = (Absorbed(protocol.strata),) if protocol.strata else ()
    column = general_column(
        trial.adjusted.table,
        as_dict(trial, 0.95),
        method="Lin" if protocol.covariates else "Difference in means",
        spec=replace(protocol.spec, controls=protocol.covariates, effects=strata),
        weights=trial.weights,
    )
    terms, saved = trial.adjusted.terms, trial.variance_saved.tolist()
    more = {"clusters": trial.clusters, "variance_saved": dict(zip(terms, saved, strict=True))}
    return replace(column, statistics={**column.statistics, **more})
