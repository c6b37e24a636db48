"""The regression that a model asks for, with what cannot be identified set aside and explained."""

from __future__ import annotations

from dataclasses import dataclass

from fwl.errors import NotEstimable, listing
from fwl.estimation.design import Design
from fwl.estimation.identify import tied_columns
from fwl.estimation.solve import Estimate, solve


@dataclass(frozen=True)
class Model:
    """An estimate, every term that the user asked to see, and why any of them or a control has no coefficient."""

    estimate: Estimate
    terms: list[str]
    dropped: dict[str, str]


def estimate_model(design: Design) -> Model:
    """Least squares, or two-stage least squares if there are instruments."""
    wanted, regressors = design.constant + design.focal + design.endogenous, design.exogenous + design.endogenous
    instruments = design.exogenous + design.instruments if design.spec.instruments else None
    estimate = solve(design, design.outcome, regressors, wanted, instruments)
    reasons = _reasons(design, estimate.dependent if instruments is None else _check_instruments(estimate))
    if reasons.keys() & set(estimate.reported):
        estimate = solve(design, design.outcome, regressors, [c for c in wanted if c not in reasons], instruments)
    dropped = {design.columns[column].name: reason for column, reason in sorted(reasons.items())}
    terms = design.focal + design.endogenous
    if terms and estimate.reported == design.constant:
        causes = "; ".join(f"'{design.columns[c].name}' is {reasons[c]}" for c in terms[:5])
        raise NotEstimable(f"No term is identified: {causes}. Remove what spans it, or use data in which it varies.")
    if estimate.df_resid <= 0:
        raise NotEstimable(
            f"There are no residual degrees of freedom: {estimate.nobs:,} observations are fitted by "
            f"{estimate.rank:,} parameters. Use fewer terms or effects, or more data."
        )
    return Model(estimate, [design.columns[column].name for column in wanted], dropped)


def _reasons(design: Design, dependent: dict[int, list[int]]) -> dict[int, str]:
    reasons, controls, reported = {}, set(design.controls), {*design.focal, *design.endogenous}
    effects = ["the absorbed effects"] if design.spec.effects else []
    for column, parts in dependent.items():
        names = [design.columns[part].name for part in parts if part not in design.constant]
        if names:
            reasons[column] = f"collinear with {listing(names)}" + (" given the absorbed effects" if effects else "")
        else:
            reasons[column] = "collinear with " + (effects or ["the intercept" if design.constant else "zero"])[0]
        if column in reported:
            for part in reported.intersection(tied_columns(parts, controls)):
                others = [
                    design.columns[other].name for other in (column, *parts) if other not in (part, *design.constant)
                ]
                reasons.setdefault(part, f"collinear with {listing(others)}")
    return reasons


def _check_instruments(estimate: Estimate) -> dict[int, list[int]]:
    """Refuse a model that the instruments do not identify. Returns the redundant regressors and instruments."""
    design = estimate.design
    names = [column.name for column in design.columns]
    useless = design.factor.select(design.exogenous + design.instruments).dependent
    lost = [column for column in design.endogenous if column in estimate.dependent]
    if not lost:
        return useless
    # An endogenous column that the other regressors span, such as one of zeros, is no fault of the instruments.
    spanned = design.factor.select(design.exogenous + design.endogenous).dependent
    lost = [column for column in lost if column not in spanned]
    if not lost:
        return useless | spanned
    reasons = _reasons(design, useless)
    causes = "".join(f" The instrument '{names[c]}' is {reasons[c]}." for c in design.instruments[:5] if c in useless)
    usable = sum(column not in useless for column in design.instruments)
    raise NotEstimable(
        f"The instruments do not identify '{names[lost[0]]}': {usable} usable for {len(design.endogenous)} endogenous."
        f"{causes} Each endogenous term needs an instrument of its own that moves it."
    )
