"""A Fama-MacBeth regression as a summary and as plain data."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np

from fwl.errors import listing
from fwl.models.fama_macbeth import FamaMacBethRecord
from fwl.present.formats import format_value
from fwl.present.summary import Summary, coefficient_records, dropped_rows_line, headed


def _label(label: Any) -> str:
    midnight = isinstance(label, datetime.datetime) and label.time() == datetime.time()
    return str(label.date() if midnight else label)


def summarise(record: FamaMacBethRecord, level: float) -> Summary:
    """The table, the standard errors used, and what was left out."""
    columns, count, spec = headed(record.table, level), len(record.periods.labels), record.spec
    uneven = (record.counts != count).any()
    if uneven:
        columns["periods"] = record.counts.tolist()
    df = "each term over its own periods" if uneven else f"t({record.table.df[0]:,.0f})"
    if len(set(filter(None, record.covariances))) > 1:
        columns["df"] = [None if np.isnan(count) else int(count) for count in record.table.df]
        df = "each term on its own degrees of freedom"
    first, last = (_label(record.periods.labels[end]) for end in (0, -1))
    lines = [
        f"Standard errors: {record.covariance}; {df}",
        f"Periods: {count:,} of {record.time}, {first} to {last}",
        f"Observations: {record.periods.rows.sum():,}; mean R²: {format_value(record.mean_r2) or 'none'}",
    ]
    for name, parts in (("Controls", spec.controls), ("Absorbed", spec.effects)):
        if parts:
            lines.append(f"{name} in each period: {listing(part.name for part in parts)}")
    if record.weights:
        lines.append(f"Weights: {record.weights}")
    lines += dropped_rows_line(record.dropped_rows)
    for reason in dict.fromkeys(record.periods.skipped.values()):
        labels = [_label(label) for label, own in record.periods.skipped.items() if own == reason]
        lines.append(f"Skipped {len(labels):,} period{'s' * (len(labels) > 1)}, {reason}: {listing(labels, 4)}")
    return Summary.of(columns, f"Fama-MacBeth: {spec.formula}", lines)


def as_dict(record: FamaMacBethRecord, level: float) -> dict[str, Any]:
    """The result as plain Python data."""
    table = record.table.columns(level) | {"df": record.table.df, "periods": record.counts}
    return {
        "formula": record.spec.formula,
        "coefficients": coefficient_records(table),
        "nobs": int(record.periods.rows.sum()),
        "periods": len(record.periods.labels),
        "r2": record.mean_r2,
        "vcov": record.covariance,
        "level": level,
        "skipped": {_label(label): reason for label, reason in record.periods.skipped.items()},
        "dropped_rows": dict(record.dropped_rows),
    }
