"""The first steps of every model of many signals: its public arguments, its source and its sample."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from fwl.checks import column_name, whole_number
from fwl.data.needs import Role, combine
from fwl.data.sources.opening import as_literal, column_names, open_source
from fwl.data.sources.source import Source
from fwl.formula.parse import parse_controls, parse_effects, parse_keys
from fwl.formula.spec import Key, Spec, crossed_key
from fwl.formula.variable import column
from fwl.projection.grouped.partialling import Partialling
from fwl.sample.build import build_sample, weighting
from fwl.sample.row_filter import Where
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules
from fwl.sample.values import Beforehand
from fwl.threads import thread_count


def parse_partialling(
    data: Any,
    controls: str | Iterable[str] | None,
    absorb: str | Iterable[str] | None,
    weights: str | None,
    by: str | Sequence[str] | None,
    min_size: int | None,
    fit_on: str | None = None,
    *,
    where: Where = None,
    unit: str | Sequence[str] | None = None,
    time: str | None = None,
    time_step: float | str | None = None,
) -> Partialling:
    """What the arguments of `Projection` say is partialled out. Lags go by `time`, or else by `by`."""
    controls, absorb = as_literal(controls, data), as_literal(absorb, data)
    is_blank = isinstance(absorb, str) and not absorb.strip()
    effects = parse_effects(None if is_blank else absorb)
    terms, intercept = parse_controls(controls)
    groups = _group_key(by, data)
    if time is None and unit is not None and len(groups) == 1:
        time = groups[0].name
    return Partialling(
        terms=terms,
        intercept=intercept,
        effects=effects,
        by=groups,
        weight=weighting(weights, data=data)[0],
        min_size=parse_min_size(min_size, default=1),
        universe=None if fit_on is None else column(column_name(fit_on, "fit_on")),
        beforehand=Beforehand.of(data, where=where, unit=unit, time=time, time_step=time_step),
    )


def partialling_by_period(
    spec: Spec, data: Any, *, time: str, beforehand: Beforehand, weights: str | None, min_size: int | None
) -> Partialling:
    """A formula's terms and effects, to be fitted in each period."""
    return Partialling(
        terms=spec.controls + spec.focal,
        focal=spec.focal,
        intercept=spec.intercept,
        effects=spec.effects,
        by=(column(column_name(time, "time")),),
        weight=weighting(weights, data=data)[0],
        beforehand=beforehand,
        min_size=parse_min_size(min_size, default=1),
    )


def parse_min_size(min_size: int | None, *, default: int) -> int:
    """The fewest usable rows that a group or a window may have."""
    return default if min_size is None else whole_number(min_size, "min_size", least=1)


def _group_key(by: str | Sequence[str] | None, data: Any) -> Key:
    """The ids whose combinations are the groups."""
    if by is None:
        return ()
    keys = parse_keys(by, lambda: column_names(data, {}), argument="by")
    return crossed_key(keys)


def open_panel(data: Any, rules: SampleRules, signals: Iterable[str] = ()) -> Source:
    """The source, chosen and loaded with the signals in mind."""
    return open_source(data, combine(rules.needs, dict.fromkeys(signals, Role.NUMBER)))


def build_panel_sample(data: Any, rules: SampleRules, threads: int | None) -> Sample:
    """The rows in which all but the signals is usable. Singletons stay, as each signal has its own."""
    return build_sample(open_panel(data, rules), rules, drop_singletons=False, threads=thread_count(threads))
