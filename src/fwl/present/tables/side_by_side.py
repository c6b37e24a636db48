"""The rows that several results make together, whatever the format."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.errors import FwlError
from fwl.present.tables.column import TableColumn
from fwl.present.tables.numbers import Numeral, Rounding, count, fixed
from fwl.present.tables.statistics import TITLES, statistic_rows
from fwl.present.term_names import INTERCEPT, Choice, Label, Labeller, choose

Cell = Numeral | Label | None

# More controls, effects or instruments than this are counted instead of listed.
_MOST_LISTED = 8
_NO_CELLS = (None, None, math.nan, None)
_PVALUE_DECIMALS = 3
# Each way of clustering in the name of a covariance.
_CLUSTERS = re.compile(r"(?:(?<=clustered by )|(?<=clusters\) and )).+?(?= \([\d,]+ clusters\))")


@dataclass(frozen=True)
class TableRow:
    """A title, and a cell for each result."""

    title: Label
    cells: Sequence[Cell]


@dataclass(frozen=True, kw_only=True)
class TermRows:
    """A coefficient in each result."""

    title: Label
    estimates: Sequence[Cell]
    errors: Sequence[Cell]
    pvalues: Sequence[float]
    adjusted: Sequence[Cell]  # p-values, of which there are none unless the term is in a family of tests

    @property
    def rows(self) -> list[TableRow]:
        """The estimates over their standard errors and any adjusted p-values."""
        below = [self.errors, self.adjusted] if any(self.adjusted) else [self.errors]
        return [TableRow(self.title, self.estimates), *(TableRow(Label.of(""), cells) for cells in below)]


@dataclass(frozen=True, kw_only=True)
class SideBySide:
    """A whole table, from top to bottom."""

    caption: str
    anchor: str  # the name by which a document refers to it
    headings: Sequence[Label]
    outcomes: TableRow
    terms: Sequence[TermRows]
    model: Sequence[TableRow]  # what each result holds besides
    statistics: Sequence[TableRow]
    notes: Sequence[str]

    @property
    def blocks(self) -> list[Sequence[TableRow]]:
        """The groups of rows below the outcomes, between which a rule is drawn."""
        coefficients = [row for term in self.terms for row in term.rows]
        return [block for block in (coefficients, self.model, self.statistics) if block]


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """What the user chose to show, and how."""

    keep: Choice | None
    drop: Choice | None
    order: Choice | None
    labeller: Labeller
    rounding: Rounding
    stars: Sequence[float]  # falling; a p-value gets a star for each that it is below
    statistics: Sequence[str]
    rows: Mapping[str, Sequence[str | float | None]]
    notes: Sequence[str]
    caption: str
    anchor: str


def side_by_side(headings: Sequence[str], columns: Sequence[TableColumn], options: TableOptions) -> SideBySide:
    """Estimates over standard errors, what each result holds besides, its statistics, and the notes."""
    labeller = options.labeller
    variables = {variable for column in columns for variable in column.variables}
    own_rows = [
        TableRow(labeller.name(title), [_own_cell(value, options) for value in values])
        for title, values in options.rows.items()
    ]
    return SideBySide(
        caption=options.caption,
        anchor=options.anchor,
        headings=[labeller.variable(heading) for heading in headings],
        outcomes=TableRow(labeller.name("Outcome"), [labeller.variable(column.outcome) for column in columns]),
        terms=_term_rows(columns, variables, options),
        model=[*_model_rows(columns, variables, labeller), *own_rows],
        statistics=_statistic_rows(columns, variables, options),
        notes=[*_notes(headings, columns, options), *options.notes],
    )


def _shown_terms(columns: Sequence[TableColumn], options: TableOptions) -> list[str]:
    known = list(dict.fromkeys(term for column in columns for term in column.coefficients.terms))
    owners = {name: owner for column in columns for name, owner in column.owners.items()}
    if options.keep is None:
        shown = sorted(known, key=lambda name: name == INTERCEPT)
    else:
        shown = choose(options.keep, "keep", known, owners)
    if options.drop is not None:
        dropped = set(choose(options.drop, "drop", known, owners))
        shown = [name for name in shown if name not in dropped]
        if not shown:
            raise FwlError("drop leaves no term to show.")
    if options.order is not None:
        place = {name: place for place, name in enumerate(choose(options.order, "order", known, owners))}
        shown.sort(key=lambda name: place.get(name, len(place)))
    return shown


def _term_rows(columns: Sequence[TableColumn], variables: set[str], options: TableOptions) -> list[TermRows]:
    by_term = []
    for column in columns:
        table = column.coefficients
        figures = zip(table.estimates, table.errors, table.pvalues, map(column.adjusted.get, table.terms), strict=True)
        by_term.append(dict(zip(table.terms, figures, strict=True)))
    terms = []
    for term in _shown_terms(columns, options):
        cells = [_coefficient_cells(*own[term], options) if term in own else _NO_CELLS for own in by_term]
        estimates, errors, pvalues, adjusted = zip(*cells, strict=True)
        title = options.labeller.term(term, variables)
        terms.append(TermRows(title=title, estimates=estimates, errors=errors, pvalues=pvalues, adjusted=adjusted))
    return terms


def _coefficient_cells(
    estimate: float, error: float, pvalue: float, adjusted: float | None, options: TableOptions
) -> tuple[Cell, Cell, float, Cell]:
    """The estimate, its standard error, its p-value, and the adjusted one, which the stars then go by."""
    if math.isnan(estimate):
        return options.labeller.name("dropped"), None, math.nan, None
    stars = sum(bool((pvalue if adjusted is None else adjusted) < size) for size in options.stars)
    above = replace(options.rounding.numeral(float(estimate)), stars=stars)
    below = None if math.isnan(error) else replace(options.rounding.numeral(float(error)), brackets="()")
    in_family = None if adjusted is None else replace(fixed(adjusted, _PVALUE_DECIMALS), brackets="[]")
    return above, below, float(pvalue), in_family


def _model_rows(columns: Sequence[TableColumn], variables: set[str], labeller: Labeller) -> list[TableRow]:
    rows = []
    methods = [column.method for column in columns]
    if len(set(methods)) > 1 or "loglik" in columns[0].statistics:  # a reader takes least squares for granted
        rows.append(TableRow(labeller.name("Method"), [labeller.name(method) for method in methods]))
    parts = {
        "Control": [column.controls for column in columns],
        "Absorbed": _in_one_spelling([column.effects for column in columns]),
        "Instrument": [column.instruments for column in columns],
    }
    for kind, held in parts.items():
        names = list(dict.fromkeys(name for own in held for name in own))
        if len(names) > _MOST_LISTED:
            rows.append(TableRow(labeller.name(f"{kind} terms"), [Label.of(str(len(own))) for own in held]))
            continue
        for name in names:
            subject = labeller.effect(name) if kind == "Absorbed" else labeller.term(name, variables)
            cells = [labeller.name("yes") if name in own else None for own in held]
            rows.append(TableRow(_title(kind, name, subject, labeller), cells))
    if any(column.weights for column in columns):
        rows.append(TableRow(labeller.name("Weights"), [labeller.name(column.weights) for column in columns]))
    if any(column.offset for column in columns):
        rows.append(TableRow(labeller.name("Offset"), [labeller.name(column.offset) for column in columns]))
    return rows


def _in_one_spelling(effects: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Each result's effects, with `b^a` spelt `a^b` if that came first."""
    spellings: dict[frozenset[str], str] = {}

    def spelt(name: str) -> str:
        key, bracket, slope = name.partition("[")
        return spellings.setdefault(frozenset(key.split("^")), key) + bracket + slope

    return [[spelt(name) for name in own] for own in effects]


def _statistic_rows(columns: Sequence[TableColumn], variables: set[str], options: TableOptions) -> list[TableRow]:
    labeller, rows = options.labeller, []
    for name in options.statistics:
        kind = TITLES.get(name, name)
        for subject, cells in statistic_rows(name, columns, options.rounding).items():
            label = labeller.effect(subject) if name == "clusters" else labeller.term(subject, variables)
            rows.append(TableRow(_title(kind, subject, label, labeller) if subject else labeller.name(kind), cells))
    return rows


def _title(kind: str, subject: str, subject_label: Label, labeller: Labeller) -> Label:
    """A title such as "Absorbed: firm", under its own label or else those of its halves."""
    whole = f"{kind}: {subject}"
    return labeller.name(whole) if labeller.has(whole) else Label.joined(": ", [labeller.name(kind), subject_label])


def _own_cell(value: str | float | None, options: TableOptions) -> Cell:
    if isinstance(value, bool):
        return options.labeller.name("yes") if value else None
    if isinstance(value, str):
        return options.labeller.name(value)
    if value is None or math.isnan(value):
        return None
    return count(value) if isinstance(value, int) else options.rounding.numeral(value)


def _notes(headings: Sequence[str], columns: Sequence[TableColumn], options: TableOptions) -> list[str]:
    headings_by_covariance: dict[str, list[str]] = {}
    for heading, column in zip(headings, columns, strict=True):
        headings_by_covariance.setdefault(column.covariance, []).append(options.labeller.variable(heading))
    notes = []
    for covariance, names in headings_by_covariance.items():
        where = f" for {', '.join(names)}" if len(headings_by_covariance) > 1 else ""
        labelled = _CLUSTERS.sub(lambda way: options.labeller.effect(way[0]), covariance)
        notes.append(f"Standard errors in brackets{where}{': ' if covariance else ''}{labelled}.")
    if options.stars:
        sizes = (np.format_float_positional(size) for size in options.stars)
        notes.append(", ".join(f"{'*' * stars} p < {size}" for stars, size in enumerate(sizes, 1)))
    return notes
