"""Several fits as one summary, and as the contents of a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fwl.errors import listing
from fwl.estimation.separation.terms import NOT_FINITE
from fwl.inference.family import AdjustedFamily
from fwl.models.many.record import ManyModels
from fwl.present.formats import Columns
from fwl.present.summary import Summary, dropped_rows_line, headings
from fwl.present.tables.column import TableColumn, TableContents
from fwl.sample.scan import EXCLUDED

_LEGEND_LETTERS = 29
_MOST_LINES = 12  # on single models, beneath a summary


def summarise_many(columns: Columns, about: Mapping[str, Any], level: float) -> Summary:
    """The rows of `tidy()` under headings for reading, and what `to_dict()` says besides."""
    labels, models = columns["model"], about["models"]
    heading_of = headings((df for model in models for df in model["df"].values()), level)
    starts = [row == 0 or label != labels[row - 1] for row, label in enumerate(labels)]
    shown: dict[str, Any] = {"model": [label if start else "" for label, start in zip(labels, starts, strict=True)]}
    shown |= {heading: columns[name] for name, heading in heading_of.items() if name in columns}
    shown["observations"] = [f"{nobs:,}" if start else "" for nobs, start in zip(columns["nobs"], starts, strict=True)]
    formulas = {model["formula"].partition("~")[2] for model in models}
    family = f"{models[0]['family'].title()} " if "family" in models[0] else ""
    title = f"{len(models):,} {family}model{'s' * (len(models) > 1)}"
    if len(formulas) == 1:
        outcomes = dict.fromkeys(columns["outcome"])
        title += f": {' + '.join(outcomes) if len(outcomes) <= 3 else 'each outcome'} ~{formulas.pop()}"
    return Summary.of(shown, title, [*_lines_on_models(models), *about["notes"]])


def rows_lost(dropped: Mapping[str, int]) -> dict[str, int]:
    """The rows that a model dropped, less those of other subsamples and those that a condition left out."""
    return {reason: count for reason, count in dropped.items() if reason != EXCLUDED}


def legends(models: ManyModels) -> list[str]:
    """What each fit is called in a plot, numbered as in the table if the legend would cut off what differs."""
    names = [name.legend for name in models.names]
    if len({name[:_LEGEND_LETTERS] for name in names}) == len(names):
        return names
    return [f"({place}) {name}" for place, name in enumerate(names, 1)]


def _lines_on_models(models: list[Mapping[str, Any]]) -> list[str]:
    """Each thing that is to be said of single models, once, with the models that it is true of."""
    true_of: dict[str, list[str]] = {}
    for model in models:
        lines = [f"Standard errors: {model['vcov']}", *dropped_rows_line(rows_lost(model["dropped_rows"]))]
        infinite = [term for term, reason in model["dropped_terms"].items() if reason.startswith(NOT_FINITE)]
        if collinear := [term for term in model["dropped_terms"] if term not in infinite]:
            lines.append(f"Dropped as collinear: {listing(collinear, 3)}")
        if infinite:
            lines.append(f"Separation leaves {NOT_FINITE}: {listing(infinite, 3)}")
        if model.get("correction") == "analytic":
            lines.append("Bias correction: analytic (Fernandez-Val and Weidner)")
        if model.get("offset"):
            lines.append(f"Offset: {model['offset']}")
        for line in (*lines, *model["notes"]):
            true_of.setdefault(line, []).append(model["label"])
    lines = [line if len(own) == len(models) else f"In {listing(own, 2)}: {line}" for line, own in true_of.items()]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"And {len(lines) - _MOST_LINES:,} more such lines: see each fit's own summary."]
    return lines


def table_contents(models: ManyModels, columns: list[TableColumn], family: AdjustedFamily | None) -> TableContents:
    """Subsamples head the columns if nothing else differs. Otherwise they have a row, under numbered columns."""
    samples = [name.sample for name in models.names]
    notes = [*models.failure_notes, *models.split_notes]
    if models.differing_rows(lambda name: name.sample):
        notes.append("The models do not all use the same rows.")
    if family is not None:
        notes.append(f"Adjusted p-values in square brackets, which their stars follow: {family.described}.")
    if [name.label for name in models.names] == samples:
        return TableContents(samples, columns, {}, notes)
    numbers = [f"({place})" for place in range(1, len(columns) + 1)]
    return TableContents(numbers, columns, {"Sample": samples} if any(samples) else {}, notes)
