"""Fama-MacBeth: a regression in each period, and the mean of their coefficients."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fwl.checks import column_name
from fwl.data.sources.opening import as_literal
from fwl.errors import FwlError, listing, warn
from fwl.formula.parse import parse_model
from fwl.formula.spec import Spec
from fwl.formula.variable import column
from fwl.inference.covariance.long_run import LongRun
from fwl.inference.table import CoefficientTable
from fwl.models.by_period import PeriodRegressions, regress_by_period
from fwl.models.panel import build_panel_sample, parse_min_size
from fwl.projection.grouped.partialling import Partialling
from fwl.projection.grouped.status import Status
from fwl.sample.build import weighting
from fwl.sample.scan import SampleRules


@dataclass(frozen=True, kw_only=True)
class FamaMacBethRecord:
    """All that a Fama-MacBeth regression knows."""

    spec: Spec
    time: str
    weights: str | None
    periods: PeriodRegressions
    table: CoefficientTable
    covariances: list[str]  # how each term's error was found
    dropped_rows: dict[str, int]

    @property
    def counts(self) -> np.ndarray:
        """The periods behind each term's mean."""
        return np.count_nonzero(~np.isnan(self.periods.slopes), axis=0)

    @property
    def covariance(self) -> str:
        """How the errors were found, with the terms where that differs."""
        terms_by_kind: dict[str, list[str]] = {}
        for term, kind in zip(self.table.terms, self.covariances, strict=True):
            if kind:
                terms_by_kind.setdefault(kind, []).append(term)
        if len(terms_by_kind) <= 1:
            return next(iter(terms_by_kind), "none")
        return "; ".join(f"{kind} for {listing(terms, 4)}" for kind, terms in terms_by_kind.items())

    @property
    def mean_r2(self) -> float:
        """The mean R² of the periods in which the outcome varies."""
        known = self.periods.r2[~np.isnan(self.periods.r2)]
        return float(known.mean()) if len(known) else np.nan


def fit_fama_macbeth(
    formula: str,
    data: Any,
    *,
    time: str,
    controls: str | Iterable[str] | None,
    weights: str | None,
    long_run: LongRun,
    min_size: int | None,
    threads: int | None,
) -> FamaMacBethRecord:
    """Parse the formula, fix the sample, regress in each period, and average each term's coefficients."""
    spec = parse_model(formula, as_literal(controls, data))
    if spec.instruments:
        raise FwlError("fama_macbeth takes no instruments. Use regress, with cluster= or DriscollKraay.")
    model = Partialling(
        terms=spec.controls + spec.focal,
        focal=spec.focal,
        intercept=spec.intercept,
        effects=spec.effects,
        by=(column(column_name(time, "time")),),
        weight=weighting(weights)[0],
        min_size=parse_min_size(min_size, default=1),
    )
    sample = build_panel_sample(data, model.rules(SampleRules(numbers=(spec.outcome,), times=model.by)), threads)
    # The classical estimator does not depend on the order of the periods, and so takes any labels.
    periods = regress_by_period(sample, spec, model, any_labels=long_run.lags == 0)
    long_run.check(len(periods.labels), time)
    table, covariances = _average(periods, long_run)
    record = FamaMacBethRecord(
        spec=spec,
        time=time,
        weights=weights,
        periods=periods,
        table=table,
        covariances=covariances,
        dropped_rows=sample.dropped_rows,
    )
    _warn_of_losses(record)
    return record


def _average(periods: PeriodRegressions, long_run: LongRun) -> tuple[CoefficientTable, list[str]]:
    """Each term's mean over the periods, and how its error was found."""
    averages = [long_run.of_mean(slopes, periods.positions) for slopes in periods.slopes.T]
    table = CoefficientTable(
        terms=periods.terms,
        estimates=np.array([mean for mean, _ in averages]),
        errors=np.array([uncertainty.error for _, uncertainty in averages]),
        df=np.array([uncertainty.df for _, uncertainty in averages], float),
    )
    return table, [uncertainty.label for _, uncertainty in averages]


def _warn_of_losses(record: FamaMacBethRecord) -> None:
    never = [term for term, count in zip(record.table.terms, record.counts, strict=True) if not count]
    if never:
        warn(f"Not identified in any period, so reported as NaN: {listing(never)}. The other columns span it.")
    expected = (Status.NO_VALUES, Status.TOO_SMALL)
    lost = {label: why for label, why in record.periods.skipped.items() if why not in expected}
    if lost:
        label, reason = next(iter(lost.items()))
        periods = "period" if len(lost) == 1 else "periods"
        warn(f"Skipped {len(lost):,} {periods} of '{record.time}', such as {label} ({reason}).")
