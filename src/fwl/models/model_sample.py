"""From a call's arguments to the sample of a model that is written as a formula."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fwl.checks import one_of
from fwl.data.sources.opening import open_source
from fwl.formula.spec import Key, Spec
from fwl.formula.variable import Variable
from fwl.inference.covariance.estimator import Estimator
from fwl.sample.build import weighting
from fwl.sample.connected import REASONS, ConnectedRules, build_connected_sample
from fwl.sample.row_filter import Where
from fwl.sample.sample import Sample, require_memory
from fwl.sample.scan import SampleRules
from fwl.sample.values import Beforehand
from fwl.threads import thread_count


@dataclass(frozen=True)
class SampleOptions:
    """The arguments of `regress` that choose and weigh the rows, as the user gave them."""

    weights: str | None = None
    weight_kind: str = "analytic"
    singletons: str = "drop"
    connected: str | None = None
    threads: int | None = None
    where: Where = None
    unit: str | Sequence[str] | None = None
    time: str | None = None
    time_step: float | str | None = None


def model_rules(
    spec: Spec, data: Any, estimator: Estimator, options: SampleOptions, numbers: Sequence[Variable]
) -> SampleRules:
    """What a row must have for a model and its covariance, with further `numbers`."""
    weight, frequency = weighting(options.weights, options.weight_kind, data=data)
    return SampleRules(
        numbers=(spec.outcome, *spec.offsets, *numbers),
        terms=tuple(dict.fromkeys(variable for term in spec.terms for variable in term.variables)),
        effects=spec.effects,
        keys=estimator.keys,
        times=estimator.times,
        weight=weight,
        frequency=frequency,
        beforehand=Beforehand.of(
            data, where=options.where, unit=options.unit, time=options.time, time_step=options.time_step
        ),
    )


def model_sample(
    spec: Spec,
    data: Any,
    estimator: Estimator,
    options: SampleOptions,
    *,
    numbers: Sequence[Variable] = (),
    keys: Sequence[Key] = (),
) -> Sample:
    """The rows that have all that the model and its covariance read, and further `numbers` and ids in `keys`."""
    singletons = one_of(options.singletons, "singletons", ("drop", "keep"))
    rules = model_rules(spec, data, estimator, options, numbers)
    if keys:
        rules = replace(rules, keys=(*rules.keys, *keys))
    if options.connected is not None:
        rules = ConnectedRules.of(rules, one_of(options.connected, "connected", REASONS))
    source = open_source(data, rules.needs)
    if estimator.unstreamable:
        require_memory(source, estimator.unstreamable)
    return build_connected_sample(
        source, rules, drop_singletons=singletons == "drop", threads=thread_count(options.threads)
    )
