"""What a formula and its options say of an experiment, before any data is seen."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fwl.checks import formula_or_names
from fwl.data.sources.opening import as_literal, column_names
from fwl.errors import FwlError
from fwl.formula.parse import parse_controls, parse_keys, parse_model
from fwl.formula.spec import Key, Spec, Term, crossed_key
from fwl.formula.variable import Variable

Terms = str | Iterable[str] | None


@dataclass(frozen=True)
class TrialProtocol:
    """The part that each variable plays."""

    formula: str
    outcome: Variable
    treatment: Variable
    covariates: tuple[Term, ...]
    strata: Key  # empty if there are none

    @property
    def spec(self) -> Spec:
        """The model without covariates or strata."""
        focal = (Term((self.treatment,)),)
        return Spec(self.formula, self.outcome, focal, (), (), (), effects=(), intercept=True)


def parse_protocol(
    formula: str, data: Any, *, covariates: Terms, controls: Terms, strata: str | Sequence[str] | None
) -> TrialProtocol:
    """Read `outcome ~ treatment + covariates | strata`, and the options that say the same."""
    spec = parse_model(formula)
    if spec.instruments:
        raise FwlError(
            "experiment gives the effect of being assigned, so it takes no instruments. For the effect of taking the "
            "treatment up, use fwl.regress('y ~ 1 + [taken ~ assigned]', ...)."
        )
    if not spec.focal or len(spec.focal[0].variables) > 1:
        raise FwlError(f"'{formula}' names no treatment. Write its one column first after the ~, as in 'y ~ treated'.")
    (treatment,) = spec.focal[0].variables
    terms = list(spec.focal[1:])
    for argument, given in (("covariates", covariates), ("controls", controls)):
        named = formula_or_names(as_literal(given, data), argument)
        if isinstance(named, str):  # estimatr's covariates are a formula with no left side
            named = named.lstrip().removeprefix("~")
        terms += parse_controls(named)[0]
    protocol = TrialProtocol(formula, spec.outcome, treatment, _without(treatment, terms), _strata(spec, strata, data))
    _refuse_later_variables(protocol)
    return protocol


def _without(treatment: Variable, terms: Iterable[Term]) -> tuple[Term, ...]:
    """The covariates in some terms. Each meets the treatment anyway, so `treated:x` is just x."""
    found: dict[frozenset[Variable], Term] = {}
    for term in terms:
        others = tuple(variable for variable in term.variables if variable.plain != treatment.plain)
        if others:
            found.setdefault(frozenset(others), Term(others))
    return tuple(found.values())


def _strata(spec: Spec, strata: str | Sequence[str] | None, data: Any) -> Key:
    """The ids whose cells are the strata."""
    if len(spec.effects) > 1 or any(effect.slopes for effect in spec.effects):
        raise FwlError(
            "Right of the bar, an experiment has the strata within which it was randomised: one column, or cells such "
            "as site^sex. Write anything else among the covariates, as C(g)."
        )
    keys = [effect.key for effect in spec.effects]
    if strata is not None:
        keys += parse_keys(strata, lambda: column_names(data, {}), argument="strata")
    return crossed_key(keys)


def _refuse_later_variables(protocol: TrialProtocol) -> None:
    """Refuse covariates and strata that are made from the outcome or the treatment."""
    for variable in (*protocol.strata, *(variable for term in protocol.covariates for variable in term.variables)):
        for role, later in (("outcome", protocol.outcome), ("treatment", protocol.treatment)):
            if set(variable.columns) >= set(later.columns):
                source = f"the {role}" if variable.plain == later.plain else f"made from the {role}"
                raise FwlError(f"'{variable.name}' is {source}. Covariates and strata must be fixed before assignment.")
