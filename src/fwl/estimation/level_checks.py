"""A level of an i() term has a coefficient only if the data pin it down against the references that were named."""

from __future__ import annotations

from dataclasses import replace

from fwl.columns.level_terms import LevelColumn, LevelTerm, level_terms_of
from fwl.columns.level_values import is_infinite
from fwl.errors import NotEstimable, listing, warn
from fwl.estimation.design import Design
from fwl.estimation.identify import ModelEstimate, estimate_model
from fwl.estimation.roles import Roles


def estimate_with_levels(design: Design, roles: Roles) -> ModelEstimate:
    """`estimate_model`, except that no level of an i() term becomes a base by being left out as collinear."""
    terms = roles.focal + roles.endogenous
    levels = {c: column for c in terms if isinstance(column := design.columns[c], LevelColumn)}
    if not levels:
        return estimate_model(design, roles)
    dependent = design.factor.select(roles.exogenous + roles.endogenous).dependent
    tied = {c for column, parts in dependent.items() if parts for c in (column, *parts) if c in levels}
    cause = _why_not_identified([levels[c] for c in sorted(tied)]) if tied else ""
    if tied and tied.union(dependent).issuperset(terms):
        raise NotEstimable(cause)
    model = estimate_model(design, roles)
    if tied:
        warn(cause)

    # Units that are never treated have one level throughout, which their effects absorb: they are a base.
    absorbed = [c for c, column in levels.items() if dependent.get(c) == [] and is_infinite(column.level.value)]
    bases = {levels[c].name for c in absorbed}
    dropped = {name: reason for name, reason in model.dropped.items() if name not in bases}
    dropped |= {levels[c].name: "collinear with other columns, for want of a reference" for c in sorted(tied)}
    identified = [row for row, column in enumerate(model.estimate.reported) if column not in tied]
    return replace(
        model,
        estimate=model.estimate.only(identified),
        terms=[name for name in model.terms if name not in bases],
        dropped=dropped,
    )


def reported_level_terms(model: ModelEstimate) -> list[LevelTerm]:
    """The i() terms among a model's reported terms. A level that is not among `model.terms` is a base."""
    columns, reported = model.estimate.design.columns, set(model.terms)
    return [
        replace(term, levels=tuple(replace(level, is_base=level.name not in reported) for level in term.levels))
        for term in level_terms_of(columns[c] for c in model.roles.focal + model.roles.endogenous)
    ]


def _why_not_identified(columns: list[LevelColumn]) -> str:
    term = columns[0].level_term
    cause = (
        f"'{term.name}' is not identified at {listing((column.name for column in columns), 3)}: the rest of the "
        "model spans a combination of these, so any numbers would rest on an arbitrary choice."
    )
    if not any(level.is_base for level in term.levels):
        return f"{cause} Name a reference level with ref=."
    return (
        f"{cause} Name a further level in ref=, or remove what spans them. In an event study with unit and time "
        "effects and no units that are never treated, a trend in event time cannot be told from the effects: add such "
        "units, name two references as in ref=[-1, -5], or pool the ends as in bin=(-5, 5)."
    )
