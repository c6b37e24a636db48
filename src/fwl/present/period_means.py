"""Means over periods as a summary and as plain data."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np

from fwl.errors import listing
from fwl.models.period_means import PeriodMeans
from fwl.present.formats import format_value
from fwl.present.summary import Summary, coefficient_records, dropped_rows_line, headed


def period_text(label: Any) -> str:
    """A period's label, without the time of day if that is midnight."""
    midnight = isinstance(label, datetime.datetime) and label.time() == datetime.time()
    return str(label.date() if midnight else label)


def summarise_fama_macbeth(record: PeriodMeans, level: float) -> Summary:
    """A Fama-MacBeth regression's table, the standard errors used, and what was left out."""
    effects = listing(effect.name for effect in record.spec.effects)
    model_lines = [f"Absorbed in each period: {effects}"] if effects else []
    return summarise_means(record, level, title="Fama-MacBeth", model_lines=model_lines)


def summarise_means(record: PeriodMeans, level: float, *, title: str, model_lines: list[str]) -> Summary:
    """The summary of any means over periods. `model_lines` say what is particular to the model."""
    columns, count, spec = headed(record.table, level), len(record.periods.labels), record.spec
    uneven = (record.counts != count).any()
    if uneven:
        columns["periods"] = record.counts.tolist()
    df = "each term over its own periods" if uneven else f"t({record.table.df[0]:,.0f})"
    errors = [f"Standard errors: {record.covariance}; {df}" if count > 1 else "Standard errors: none from one period"]
    if len(record.covariance_kinds) > 1:
        columns["df"] = [None if np.isnan(count) else int(count) for count in record.table.df]
        errors = ["Standard errors: each term on its own degrees of freedom"]
        errors += [f"  {kind}" for kind in record.covariance_kinds]
    first, last = (period_text(record.periods.labels[end]) for end in (0, -1))
    lines = [
        *errors,
        f"Periods: {count:,} of {record.time}, {first} to {last}",
        f"Observations: {record.periods.rows.sum():,}; mean R²: {format_value(record.mean_r2) or 'none'}",
    ]
    if spec.controls:
        lines.append(f"Controls in each period: {listing(term.name for term in spec.controls)}")
    lines += model_lines
    if record.weights:
        lines.append(f"Weights: {record.weights}")
    lines += dropped_rows_line(record.dropped_rows)
    for reason in dict.fromkeys(record.periods.skipped.values()):
        labels = [period_text(label) for label, own in record.periods.skipped.items() if own == reason]
        lines.append(f"Skipped {len(labels):,} period{'s' * (len(labels) > 1)}, {reason}: {listing(labels, 4)}")
    return Summary.of(columns, f"{title}: {spec.formula}", lines)


def as_dict(record: PeriodMeans, level: float) -> dict[str, Any]:
    """The result as plain Python data."""
    table = record.table.columns(level) | {"df": record.table.df, "periods": record.counts}
    return {
        "formula": record.spec.formula,
        "coefficients": coefficient_records(table),
        "nobs": int(record.periods.rows.sum()),
        "periods": len(record.periods.labels),
        "r2": record.mean_r2,
        "vcov": record.covariance,
        "level": float(level),
        "skipped": {period_text(label): reason for label, reason in record.periods.skipped.items()},
        "dropped_rows": dict(record.dropped_rows),
    }
