"""The regression that a model asks for, with what cannot be identified set aside and explained."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fwl.errors import NotEstimable, listing
from fwl.estimation.design import Design
from fwl.estimation.roles import Roles
from fwl.estimation.solve import Estimate, solve

# Each redundant column, with the columns that make it up.
_Dependent = dict[int, list[int]]


@dataclass(frozen=True)
class ModelEstimate:
    """An estimate, every term that the user asked to see, and why any of them or a control has no coefficient."""

    estimate: Estimate
    roles: Roles
    terms: list[str]
    dropped: dict[str, str]


def estimate_model(design: Design, roles: Roles) -> ModelEstimate:
    """Least squares, or two-stage least squares if there are instruments."""
    terms = roles.focal + roles.endogenous
    wanted, regressors = roles.constant + terms, roles.exogenous + roles.endogenous
    instruments = roles.exogenous + roles.instruments if roles.instruments else None
    estimate = solve(design, roles.outcome, regressors, wanted, instruments)
    dependent = estimate.dependent if instruments is None else _check_instruments(estimate, roles)
    reasons = _reasons(design, roles, dependent)
    if reasons.keys() & set(estimate.reported):
        identified = [column for column in wanted if column not in reasons]
        estimate = solve(design, roles.outcome, regressors, identified, instruments)
    names = [column.name for column in design.columns]
    if terms and estimate.reported == roles.constant:
        causes = "; ".join(f"'{names[column]}' is {reasons[column]}" for column in terms[:5])
        raise NotEstimable(f"No term is identified: {causes}. Remove what spans it, or use data in which it varies.")
    if estimate.df_resid <= 0:
        raise NotEstimable(
            f"There are no residual degrees of freedom: {estimate.nobs:,} observations are fitted by "
            f"{estimate.rank:,} parameters. Use fewer terms or effects, or more data."
        )
    dropped = {names[column]: reason for column, reason in sorted(reasons.items())}
    return ModelEstimate(estimate, roles, [names[column] for column in wanted], dropped)


def tied_columns(parts: Sequence[int], controls: Collection[int]) -> list[int]:
    """Which of the columns that make up a redundant one have no coefficient of their own either.

    Among reported terms, leaving out the last is a choice of base, and the others keep a meaning. With a control among
    them no such choice is open.
    """
    return list(parts) if any(part in controls for part in parts) else []


def _reasons(design: Design, roles: Roles, dependent: _Dependent) -> dict[int, str]:
    """Why each redundant column, and each term that is tied to one, has no coefficient."""
    controls, terms = set(roles.controls), {*roles.focal, *roles.endogenous}

    def named(columns: Sequence[int]) -> str:
        return listing(design.columns[column].name for column in columns if column not in roles.constant)

    reasons = {}
    for column, parts in dependent.items():
        if named(parts):
            condition = " given the absorbed effects" if design.effects else ""
            reasons[column] = f"collinear with {named(parts)}{condition}"
        elif design.effects:
            reasons[column] = "collinear with the absorbed effects"
        else:
            reasons[column] = "collinear with the intercept" if roles.constant else "collinear with zero"
        if column in terms:
            for part in terms.intersection(tied_columns(parts, controls)):
                others = [other for other in (column, *parts) if other != part]
                reasons.setdefault(part, f"collinear with {named(others)}")
    return reasons


def _check_instruments(estimate: Estimate, roles: Roles) -> _Dependent:
    """Refuse a model that the instruments do not identify. Returns the redundant regressors and instruments."""
    design = estimate.design
    useless = design.factor.select(roles.exogenous + roles.instruments).dependent
    lost = [column for column in roles.endogenous if column in estimate.dependent]
    if not lost:
        return useless
    # An endogenous column that the other regressors span, such as one of zeros, is no fault of the instruments.
    spanned = design.factor.select(roles.exogenous + roles.endogenous).dependent
    lost = [column for column in lost if column not in spanned]
    if not lost:
        return useless | spanned
    names, reasons = [column.name for column in design.columns], _reasons(design, roles, useless)
    causes = "".join(f" The instrument '{names[c]}' is {reasons[c]}." for c in roles.instruments[:5] if c in useless)
    usable = sum(column not in useless for column in roles.instruments)
    raise NotEstimable(
        f"The instruments do not identify '{names[lost[0]]}': {usable} usable for {len(roles.endogenous)} endogenous."
        f"{causes} Each endogenous term needs an instrument of its own that moves it."
    )
