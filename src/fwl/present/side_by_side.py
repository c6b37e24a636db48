"""Several fits in one table."""

from __future__ import annotations

import math
from collections.abc import Sequence

from fwl.errors import unknown
from fwl.inference.result import Result
from fwl.model.formula import split_outside
from fwl.present.formats import format_value
from fwl.present.sections import Section

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))


def side_by_side(results: dict[str, Result], terms: str | Sequence[str] | None, stars: bool) -> Section:
    """A column per fit: estimates over standard errors, what each fit holds besides, and its statistics."""
    fits = list(results.values())
    known = list(dict.fromkeys(term for result in fits for term in result.terms))
    terms = None if terms is None else _chosen(fits, known, terms)
    rows = [["Outcome", *(result.design.spec.outcome.name for result in fits)]]
    tables = [result.table() for result in fits]
    for term in sorted(known, key=lambda name: name == "Intercept") if terms is None else terms:
        estimates, errors = zip(*(_cells(table, term, stars) for table in tables), strict=True)
        rows += [[term, *estimates], ["", *errors]]
    for label, part in (("Control", "controls"), ("Absorbed", "effects"), ("Instrument", "instruments")):
        held = [[one.name for one in getattr(result.design.spec, part)] for result in fits]
        names = list(dict.fromkeys(name for own in held for name in own))
        if len(names) > 8:
            rows.append([f"{label} terms", *(str(len(own)) for own in held)])
        else:
            rows += [[f"{label}: {name}", *("yes" if name in own else "" for own in held)] for name in names]
    weights = [result.design.sample.recipe.weight for result in fits]
    figures = {
        "Weights": [weight.name if weight else "" for weight in weights],
        "Observations": [f"{result.estimate.nobs:,}" for result in fits],
        "R²": [format_value(result.r2) for result in fits],
        "Within R²": [format_value(result.r2_within) for result in fits],
    }
    rows += [[name, *cells] for name, cells in figures.items() if any(cells)]
    kinds: dict[str, list[str]] = {}
    for name, result in results.items():
        kinds.setdefault(result.covariance.label, []).append(name)
    notes = [
        f"Standard errors in brackets{'' if len(kinds) == 1 else ' for ' + ', '.join(names)}: {label}."
        for label, names in kinds.items()
    ]
    notes += [", ".join(f"{mark} p < {size:g}" for size, mark in reversed(_STARS))] * stars
    return Section("", dict(zip(["", *results], map(list, zip(*rows, strict=True)), strict=True)), notes)


def _chosen(fits: list[Result], known: list[str], terms: str | Sequence[str]) -> list[str]:
    """Reported columns, named one by one or by their term, in a list or joined by +."""
    if isinstance(terms, str):
        terms = [terms] if terms in known else [name.strip("`") for name in split_outside(terms, "+")]
    owners = {column.name: column.term.name for result in fits for column in result.design.columns if column.term}
    chosen = []
    for term in terms:
        chosen += (found := [name for name in known if term in (name, owners.get(name))])
        if not found:
            raise unknown("reported term", term, known)
    return chosen


def _cells(table: dict, term: str, stars: bool) -> tuple[str, str]:
    if term not in table["term"]:
        return "", ""
    estimate, error, p = (table[name][table["term"].index(term)] for name in ("estimate", "std_error", "p_value"))
    if math.isnan(estimate):
        return "dropped", ""
    mark = next((mark for size, mark in _STARS if stars and p < size), "")
    return format_value(estimate) + mark, "" if math.isnan(error) else f"({format_value(error)})"
