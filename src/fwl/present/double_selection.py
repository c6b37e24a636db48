"""The summary of a double selection, and its column in a table."""

from __future__ import annotations

from dataclasses import replace

from fwl.errors import listing
from fwl.models.double_selection import Lassos
from fwl.models.regress import Regression
from fwl.present.summary import Summary, describe, summary_columns
from fwl.present.tables.column import TableColumn, regression_column

_MOST_NAMES = 20


def summarise_selection(regression: Regression, lassos: Lassos, level: float) -> Summary:
    """The fit's summary, with what each lasso chose in place of the line on controls."""
    method = "Two-stage least squares" if regression.spec.instruments else "Least squares"
    penalty = f"clustered by {' and '.join(lassos.clusters)}" if lassos.clusters else "robust"
    lines = [line for line in describe(regression) if not line.startswith("Controls: ")]
    lines.append(f"Selected: {len(lassos.selected):,} of {lassos.candidates:,} candidates; plug-in penalty, {penalty}")
    lines += [
        f"Chosen for {target}: {listing(names, _MOST_NAMES) or 'none'}" for target, names in lassos.chosen.items()
    ]
    if lassos.kept:
        lines.append(f"Always kept: {listing(lassos.kept, _MOST_NAMES)}")
    if lassos.redundant:
        lines.append(f"Candidates that add nothing to the model or to another: {listing(lassos.redundant)}")
    title = f"{method} after double selection: {regression.spec.formula}"
    return Summary.of(summary_columns(regression, level), title, lines)


def selection_column(regression: Regression, lassos: Lassos) -> TableColumn:
    """The fit's column in `fwl.table`. It counts the chosen controls, of which many are only part of a term."""
    column, in_part = regression_column(regression), {term.name for term, _ in regression.spec.chosen}
    return replace(
        column,
        method=f"{column.method} after double selection",
        controls=[name for name in column.controls if name not in in_part],
        statistics={**column.statistics, "selected": len(lassos.selected), "candidates": lassos.candidates},
    )
