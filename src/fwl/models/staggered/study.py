"""What the formula of `did` names: the treatment or the cohorts, the unit and the time."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from fwl.checks import column_name
from fwl.errors import FwlError
from fwl.formula.parse import parse_model
from fwl.formula.spec import Absorbed, Key, Spec, Term, key_name
from fwl.formula.syntax import bare_name, split_outside
from fwl.formula.terms import parse_terms
from fwl.formula.variable import Variable, column

SHAPE = "The formula reads 'outcome ~ treatment | unit + time', as in 'y ~ treated | state + year'."
_COHORT_CALL = re.compile(r"(?P<function>cohort|sunab)\s*\((?P<arguments>.*)\)", re.DOTALL)
_TIME_NAME = re.compile(r"t|(.*[_ .])?(time|period|date|year|yr|quarter|qtr|month|week|day|wave)s?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Study:
    """A parsed study. It has either a `treatment` or a `cohort`."""

    spec: Spec  # of the untreated outcome: it has controls and effects, and no other term
    treatment: Term | None
    cohort: Variable | None  # the time at which each unit adopts
    unit: Key
    time: Variable
    names_sun_abraham: bool  # whether the cohorts are written as fixest's sunab()
    is_order_guessed: bool  # whether only their places in the formula tell the unit from the time

    @property
    def treatment_name(self) -> str:
        """What the average effect is called."""
        return "treated" if self.treatment is None else self.treatment.name

    def wrong_order(self, evidence: str) -> FwlError:
        """The refusal of a unit and a time that have changed places."""
        unit, time = key_name(self.unit), self.time.name
        return FwlError(
            f"The unit comes first after the bar and the time second, but {evidence}. Write '| {time} + {unit}', or "
            f"pass time='{time}' if that is the time."
        )


def parse_study(formula: str, controls: str | Iterable[str] | None, *, unit: str | None, time: str | None) -> Study:
    """Parse `outcome ~ treatment + controls | unit + time + further effects`. `unit` and `time` override the order."""
    summands = _summands(formula)
    call = next(filter(None, map(_COHORT_CALL.fullmatch, summands)), None)
    spec = parse_model(formula if call is None else formula.replace(call[0], "1", 1), controls)
    if spec.instruments:
        raise FwlError(f"did takes no instruments. {SHAPE}")
    treatment = cohort = None
    if call is None:
        treatment = _treatment(next((text for text in summands if text not in ("0", "1")), "1"))
    else:
        cohort, period = _cohort_arguments(call)
        time = time or period
    others = tuple(term for term in spec.focal if term != treatment)
    _refuse_outcome_as_control(spec.outcome, others + spec.controls)
    effects = _unit_and_time_first(spec.effects, unit=unit, time=time)
    study = Study(
        spec=replace(spec, formula=formula, focal=(), controls=others + spec.controls, effects=effects),
        treatment=treatment,
        cohort=cohort,
        unit=effects[0].key,
        time=effects[1].key[0],
        names_sun_abraham=call is not None and call["function"] == "sunab",
        is_order_guessed=unit is None and time is None,
    )
    first, second = (effect.name for effect in effects[:2])
    if study.is_order_guessed and _TIME_NAME.fullmatch(first) and not _TIME_NAME.fullmatch(second):
        raise study.wrong_order(f"'{first}' is named like a time")
    return study


def _refuse_outcome_as_control(outcome: Variable, controls: Iterable[Term]) -> None:
    for variable in (variable for term in controls for variable in term.variables):
        if any(name in outcome.columns and lag for name, lag in variable.dated_columns) and len(outcome.columns) == 1:
            raise FwlError(
                f"'{variable.name}' is no control for did: after adoption it holds the treatment's own effect, which "
                "would be taken out of the estimate. Leave it out."
            )


def _summands(formula: str) -> list[str]:
    """The terms as they are written. A formula of the wrong shape is left for the parser to refuse."""
    if not isinstance(formula, str):
        return []
    return split_outside(split_outside(split_outside(formula, "|")[0], "~")[-1], "+")


def _treatment(text: str) -> Term:
    terms, _ = parse_terms(text)
    if len(terms) != 1 or terms[0].goes_by_level:
        raise FwlError(
            f"The first term must be the treatment, one column of 0 and 1 or a product such as treat:post, not "
            f"'{text}'. by_event() then gives the effects by event time. {SHAPE}"
        )
    return terms[0]


def _cohort_arguments(call: re.Match[str]) -> tuple[Variable, str | None]:
    """The column of cohorts, and that of periods if the call names one."""
    names = [bare_name(argument) for argument in split_outside(call["arguments"], ",")]
    if len(names) > 2 or not all(names):
        raise FwlError(
            f"{call['function']}() takes the column of adoption times and, if you like, that of periods, as in "
            f"{call['function']}(first_treated, year), and no option. The result holds every average."
        )
    return column(str(names[0])), names[1] if len(names) == 2 else None


def _unit_and_time_first(effects: tuple[Absorbed, ...], *, unit: str | None, time: str | None) -> tuple[Absorbed, ...]:
    """The effects in the order unit, time, others. A unit or a time that the formula lacks joins them."""
    others = list(effects)

    def named(name: str, argument: str) -> Absorbed:
        column_name(name, argument)
        for effect in others:
            if key_name(effect.key) == name:
                others.remove(effect)
                return effect
        return Absorbed((column(name),))

    given = [None if name is None else named(name, argument) for name, argument in ((unit, "unit"), (time, "time"))]
    if len(others) < given.count(None):
        raise FwlError(f"did needs the unit and the time after the bar. {SHAPE}")
    unit_effect, time_effect = (effect or others.pop(0) for effect in given)
    if len(time_effect.key) > 1 or time_effect.key == unit_effect.key:
        raise FwlError(
            f"The second effect must be the time, one column other than the unit, not '{time_effect.name}'. Further "
            "effects follow it, as in '| state + year + region^year'."
        )
    if not (unit_effect.intercepts and time_effect.intercepts):
        raise FwlError(f"The unit and the time need intercepts, so write g[t] and not g[[t]]. {SHAPE}")
    return (unit_effect, time_effect, *others)
