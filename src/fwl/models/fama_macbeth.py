"""Fama-MacBeth: a regression in each period, and the mean of their coefficients."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fwl.checks import column_name, whole_number
from fwl.data.sources.opening import as_literal
from fwl.errors import FwlError, listing, warn
from fwl.formula.parse import parse_model
from fwl.formula.spec import Spec
from fwl.formula.variable import column
from fwl.inference.covariance.long_run import LongRun
from fwl.inference.table import CoefficientTable
from fwl.models.by_period import PeriodRegressions, regress_by_period
from fwl.projection.grouped.design import Partialling, build_panel_sample
from fwl.projection.grouped.rescaling import NO_VALUES, TOO_SMALL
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
        min_size=1 if min_size is None else whole_number(min_size, "min_size", least=1),
    )
    sample = build_panel_sample(data, model.rules(SampleRules(numbers=(spec.outcome,), times=model.by)), threads)
    # The classical estimator does not depend on the order of the periods, and so takes any labels.
    periods = regress_by_period(sample, spec, model, any_labels=long_run.lags == 0)
    long_run.check(len(periods.labels), time)
    means, uncertainties = zip(*(long_run.of_mean(one, periods.positions) for one in periods.slopes.T), strict=True)
    table = CoefficientTable(
        terms=periods.terms,
        estimates=np.array(means),
        errors=np.array([one.error for one in uncertainties]),
        df=np.array([one.df for one in uncertainties], float),
    )
    premia = FamaMacBethRecord(
        spec=spec,
        time=time,
        weights=weights,
        periods=periods,
        table=table,
        covariances=[one.label for one in uncertainties],
        dropped_rows=sample.dropped_rows,
    )
    _warn_of_losses(premia)
    return premia


def _warn_of_losses(premia: FamaMacBethRecord) -> None:
    never = [term for term, count in zip(premia.table.terms, premia.counts, strict=True) if not count]
    if never:
        warn(f"Not identified in any period, so reported as NaN: {listing(never)}. The other columns span it.")
    lost = {label: why for label, why in premia.periods.skipped.items() if why not in (NO_VALUES, TOO_SMALL)}
    if lost:
        label, reason = next(iter(lost.items()))
        warn(f"Skipped {len(lost):,} period{'s' * (len(lost) > 1)} of '{premia.time}', such as {label} ({reason}).")
