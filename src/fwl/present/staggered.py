"""The results of `did` as summaries and as plain data."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fwl.errors import listing
from fwl.formula.spec import key_name
from fwl.models.staggered.bacon import KINDS
from fwl.models.staggered.comparison import Averages
from fwl.models.staggered.did import IMPUTATION, SUN_ABRAHAM, StaggeredEffect
from fwl.models.staggered.events import EVENT, EffectPath
from fwl.present.formats import format_value
from fwl.present.summary import (
    Summary,
    coefficient_records,
    count_cells,
    errors_line,
    headed,
    sample_losses_line,
)
from fwl.present.tables.column import TableColumn, general_column

METHOD_NAMES = {IMPUTATION: "Imputation", SUN_ABRAHAM: "Sun-Abraham"}
_BASES = {
    IMPUTATION: "Leads come from the untreated rows alone, and are measured from earlier periods",
    SUN_ABRAHAM: "Each cohort is measured from its last period before adoption",
}


def summarise(record: StaggeredEffect, level: float) -> Summary:
    """The average effect, the units and rows behind it, and what was left out and why."""
    panel, counts = record.main.panel, _counts(record)
    spec, sample, unit = panel.study.spec, panel.sample, key_name(panel.study.unit)
    lines = [
        errors_line(record.overall.covariance),
        f"Observations: {counts['nobs']:,}, of which {counts['treated_rows']:,} are treated; "
        f"{counts['periods']:,} periods of {panel.study.time.name}",
        f"Units: {counts['units']:,} of {unit}, of which {counts['treated_units']:,} adopt, in {counts['cohorts']:,} "
        f"cohort{'s' * (counts['cohorts'] > 1)}",
    ]
    for label, parts in (("Further effects", spec.effects[2:]), ("Controls", spec.controls)):
        if parts:
            lines.append(f"{label}: {listing(part.name for part in parts)}")
    if sample.rules.beforehand.where:
        lines.append(f"Where: {sample.rules.beforehand.where.name}")
    if sample.rules.weight:
        lines.append(f"Weights: {sample.rules.weight.name}")
    lines += sample_losses_line(sample)
    if spanned := _spanned_controls(record):
        lines.append(f"Dropped {listing(spanned)}: collinear with the effects or other controls")
    title = f"{METHOD_NAMES[record.method]}, the average effect on the treated: {spec.formula}"
    return Summary.of(_columns(record.overall, level), title, [*lines, *record.notes])


def summarise_path(record: StaggeredEffect, path: EffectPath, level: float) -> Summary:
    """The averages by event time or by cohort."""
    averages, is_by_event = path.averages, path.levels.variable == EVENT
    lines = [errors_line(averages.covariance)]
    if is_by_event and min(path.values) < 0:
        lines.append(_BASES[record.method])
    title = f"{METHOD_NAMES[record.method]} by {'event time' if is_by_event else 'cohort'}"
    columns = _columns(averages, level) | {"rows": averages.rows.tolist()}
    return Summary.of(columns, f"{title}: {record.whole.study.spec.formula}", [*lines, *averages.covariance.notes])


def as_dict(record: StaggeredEffect, averages: Averages, level: float) -> dict[str, Any]:
    """Some averages as plain Python data."""
    table = averages.table
    notes = record.notes if averages is record.overall else averages.covariance.notes
    return {
        "formula": record.whole.study.spec.formula,
        "method": record.method,
        "coefficients": coefficient_records(table.columns(level) | {"df": table.df, "rows": averages.rows}),
        **_counts(record),
        "vcov": averages.covariance.label,
        "level": float(level),
        "dropped_rows": record.main.panel.sample.dropped_rows,
        "dropped_controls": _spanned_controls(record),
        "notes": list(notes),
    }


def table_column(record: StaggeredEffect, averages: Averages) -> TableColumn:
    """How `fwl.table` shows some averages."""
    panel = record.main.panel
    weight = panel.sample.rules.weight
    column = general_column(
        averages.table,
        as_dict(record, averages, 0.95),
        method=METHOD_NAMES[record.method],
        spec=panel.study.spec,
        weights=weight.name if weight else None,
    )
    clusters = {levels.name: levels.size for levels in record.main.clusters}
    return replace(column, statistics={**column.statistics, "clusters": clusters})


def comparison_columns(record: StaggeredEffect, labels: list[Any]) -> dict[str, list[Any]]:
    """Goodman-Bacon's comparisons, a row each. `labels` names each period, and then "never"."""
    found = record.decomposition
    return {
        "kind": [KINDS[kind] for kind in found.kinds],
        "treated": [labels[period] for period in found.treated],
        "control": [labels[period] for period in found.control],
        "weight": found.weights.tolist(),
        "estimate": found.estimates.tolist(),
    }


def kind_columns(record: StaggeredEffect) -> dict[str, list[Any]]:
    """Goodman-Bacon's comparisons, summed by kind."""
    found = record.decomposition
    present, kinds, counts = np.unique(found.kinds, return_inverse=True, return_counts=True)
    weights = np.bincount(kinds, found.weights)
    return {
        "kind": [KINDS[kind] for kind in present],
        "comparisons": counts.tolist(),
        "weight": weights.tolist(),
        "estimate": (np.bincount(kinds, found.weights * found.estimates) / weights).tolist(),
    }


def summarise_decomposition(record: StaggeredEffect) -> Summary:
    """The weight and the mean estimate of each kind of comparison."""
    found, spec = record.decomposition, record.whole.study.spec
    against_treated = found.weights[found.control < found.treated].sum()
    lines = [
        f"Two-way estimate: {format_value(found.two_way)}, the weighted mean of these",
        f"Comparisons with units that are already treated carry {against_treated:.1%} of it. They mislead if effects "
        "change over time.",
    ]
    if spec.controls or spec.effects[2:] or any(effect.slopes for effect in spec.effects):
        lines.append("Outcomes are net of the controls and further effects, as the two-way regression fits them")
    return Summary.of(kind_columns(record), f"Goodman-Bacon decomposition: {spec.formula}", lines)


def _columns(averages: Averages, level: float) -> dict[str, list[Any]]:
    columns, covariance = headed(averages.table, level), averages.covariance
    if covariance.term_df is not None and covariance.effective_clusters is not None:
        columns["clusters"] = count_cells(covariance.effective_clusters)
    return columns


def _counts(record: StaggeredEffect) -> dict[str, int]:
    panel = record.main.panel
    treated_units = panel.units_with(panel.treated)
    return {
        "nobs": panel.sample.nobs,
        "treated_rows": int(record.overall.rows[0]),
        "units": int(np.count_nonzero(np.bincount(panel.units))),
        "treated_units": int(treated_units.sum()),
        "cohorts": len(np.unique(panel.adoption.starts[treated_units & panel.adoption.is_dated])),
        "periods": int(np.count_nonzero(np.bincount(panel.periods))),
    }


def _spanned_controls(record: StaggeredEffect) -> list[str]:
    fit = record.main.fit
    return [fit.design.columns[control].name for control in fit.estimate.dependent]
