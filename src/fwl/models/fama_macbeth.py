"""Fama-MacBeth: a regression in each period, and the mean of their coefficients."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from fwl.data.sources.opening import as_literal
from fwl.errors import FwlError, listing, warn
from fwl.formula.parse import parse_model
from fwl.inference.covariance.long_run import LongRun
from fwl.models.by_period import regress_by_period
from fwl.models.panel import build_panel_sample, partialling_by_period
from fwl.models.period_means import PeriodMeans, warn_of_skipped
from fwl.sample.scan import SampleRules
from fwl.sample.values import Beforehand


def fit_fama_macbeth(
    formula: str,
    data: Any,
    *,
    time: str,
    controls: str | Iterable[str] | None,
    beforehand: Beforehand,
    weights: str | None,
    long_run: LongRun,
    min_size: int | None,
    threads: int | None,
) -> PeriodMeans:
    """Parse the formula, fix the sample, regress in each period, and average each term's coefficients."""
    spec = parse_model(formula, as_literal(controls, data))
    if spec.instruments:
        raise FwlError("fama_macbeth takes no instruments. Use regress, with cluster= or DriscollKraay.")
    model = partialling_by_period(spec, data, time=time, beforehand=beforehand, weights=weights, min_size=min_size)
    sample = build_panel_sample(data, model.rules(SampleRules(numbers=(spec.outcome,), times=model.by)), threads)
    # The classical estimator does not depend on the order of the periods, and so takes any labels.
    periods = regress_by_period(sample, spec, model, any_labels=long_run.lags == 0)
    long_run.check(len(periods.labels), time)
    means = PeriodMeans(
        spec=spec, time=time, weights=weights, periods=periods, long_run=long_run, dropped_rows=sample.dropped_rows
    )
    never = [term for term, count in zip(periods.terms, means.counts, strict=True) if not count]
    if never:
        warn(f"Not identified in any period, so reported as NaN: {listing(never)}. The other columns span it.")
    warn_of_skipped(means)
    return means
