"""Several fits in one table."""

from __future__ import annotations

import math
from collections.abc import Sequence

from fwl.checks import name_list
from fwl.errors import unknown
from fwl.formula.parse import split_outside
from fwl.formula.spec import Spec, key_name
from fwl.formula.variable import Variable
from fwl.models.regress import Regression
from fwl.present.formats import format_value
from fwl.present.sections import Section


def side_by_side(results: dict[str, Regression], terms: str | Sequence[str] | None, stars: Sequence[float]) -> Section:
    """A column per fit: estimates over standard errors, what each fit holds besides, and its statistics.

    A p-value gets a star for each of `stars`, which fall, that it is below.
    """
    fits = list(results.values())
    known = list(dict.fromkeys(term for regression in fits for term in regression.terms))
    terms = None if terms is None else _chosen(fits, known, terms)
    rows = [["Outcome", *(regression.spec.outcome.name for regression in fits)]]
    tables = [regression.table.columns() for regression in fits]
    for term in sorted(known, key=lambda name: name == "Intercept") if terms is None else terms:
        estimates, errors = zip(*(_cells(table, term, stars) for table in tables), strict=True)
        rows += [[term, *estimates], ["", *errors]]
    specs = [regression.spec for regression in fits]
    parts = {
        "Control": [[term.name for term in spec.controls] for spec in specs],
        "Absorbed": effect_names(specs),
        "Instrument": [[term.name for term in spec.instruments] for spec in specs],
    }
    for label, held in parts.items():
        names = list(dict.fromkeys(name for own in held for name in own))
        if len(names) > 8:
            rows.append([f"{label} terms", *(str(len(own)) for own in held)])
        else:
            rows += [[f"{label}: {name}", *("yes" if name in own else "" for own in held)] for name in names]
    weights = [regression.design.sample.rules.weight for regression in fits]
    figures = {
        "Weights": [weight.name if weight else "" for weight in weights],
        "Observations": [f"{regression.estimate.nobs:,}" for regression in fits],
        "R²": [format_value(regression.r2) for regression in fits],
        "Within R²": [format_value(regression.r2_within) for regression in fits],
    }
    rows += [[name, *cells] for name, cells in figures.items() if any(cells)]
    kinds: dict[str, list[str]] = {}
    for name, regression in results.items():
        kinds.setdefault(regression.covariance.label, []).append(name)
    notes = [
        f"Standard errors in brackets{'' if len(kinds) == 1 else ' for ' + ', '.join(names)}: {label}."
        for label, names in kinds.items()
    ]
    if stars:
        notes.append(", ".join(f"{'*' * count} p < {size:g}" for count, size in enumerate(stars, 1)))
    return Section("", dict(zip(["", *results], map(list, zip(*rows, strict=True)), strict=True)), notes)


def effect_names(specs: list[Spec]) -> list[list[str]]:
    """Each fit's absorbed intercepts and slopes, one by one, under one spelling for all the fits."""
    spellings: dict[frozenset[Variable], str] = {}
    held = []
    for spec in specs:
        names = []
        for effect in spec.effects:
            name = spellings.setdefault(frozenset(effect.key), key_name(effect.key))
            names += [name, *(f"{name}[{slope.name}]" for slope in effect.slopes)]
        held.append(names)
    return held


def _chosen(fits: list[Regression], known: list[str], terms: str | Sequence[str]) -> list[str]:
    """Reported columns, named one by one or by their term, in a list or joined by +."""
    if isinstance(terms, str):
        terms = [terms] if terms in known else [name.strip("`") for name in split_outside(terms, "+")]
    owners = {
        column.name: column.term.name for regression in fits for column in regression.design.columns if column.term
    }
    chosen = []
    for term in name_list(terms, "terms", allow_empty=True):
        chosen += (found := [name for name in known if term in (name, owners.get(name))])
        if not found:
            raise unknown("reported term", term, known)
    return chosen


def _cells(table: dict, term: str, stars: Sequence[float]) -> tuple[str, str]:
    if term not in table["term"]:
        return "", ""
    estimate, error, p = (table[name][table["term"].index(term)] for name in ("estimate", "std_error", "p_value"))
    if math.isnan(estimate):
        return "dropped", ""
    mark = "*" * sum(p < size for size in stars)
    return format_value(estimate) + mark, "" if math.isnan(error) else f"({format_value(error)})"
