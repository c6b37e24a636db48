"""A factor model: each period's returns on a market factor, styles, and effects whose returns sum to zero."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl.checks import column_name
from fwl.data.sources.opening import as_literal
from fwl.errors import FwlError, NotEstimable, listing, warn
from fwl.formula.parse import parse_model
from fwl.formula.spec import Spec
from fwl.formula.variable import Variable, column
from fwl.inference.covariance.long_run import LongRun
from fwl.linalg.gappy_covariance import gappy_covariance
from fwl.models.by_period import PeriodRegressions, emptied_periods, period_positions
from fwl.models.factors.design import FactorDesign, build_factor_design
from fwl.models.factors.returns import FactorReturns, Loss, find_returns
from fwl.models.panel import build_panel_sample, partialling_by_period
from fwl.models.period_means import PeriodMeans, warn_of_skipped
from fwl.projection.cross_sections.solve import PeriodFits, fit_periods
from fwl.projection.grouped.status import Status
from fwl.sample.build import weighting
from fwl.sample.labels import own_names
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules
from fwl.sample.values import Beforehand
from fwl.threads import single_blas


@dataclass(frozen=True, kw_only=True)
class FactorModelRecord:
    """All that a factor model knows."""

    means: PeriodMeans
    constrain: str | None
    sample: Sample
    design: FactorDesign
    fits: list[PeriodFits]
    period_codes: np.ndarray  # of the periods in use, in time order
    losses: dict[int, list[Loss]]  # by a period's position among those

    def covariance(self) -> np.ndarray:
        """The covariance of the reported factors' returns."""
        with single_blas():
            return gappy_covariance(self.means.periods.slopes)


def fit_factor_model(
    formula: str,
    data: Any,
    *,
    time: str,
    controls: str | Iterable[str] | None,
    beforehand: Beforehand,
    weights: str | None,
    constrain: str | None,
    long_run: LongRun,
    min_size: int | None,
    threads: int | None,
) -> FactorModelRecord:
    """Parse the formula, fix the sample, regress in each period, and make each effect sum to zero."""
    spec = parse_model(formula, as_literal(controls, data))
    period = column(column_name(time, "time"))
    _refuse_other_models(spec, period)
    cap = None if constrain is None else weighting(column_name(constrain, "constrain"), data=data)[0]
    model = partialling_by_period(spec, data, time=time, beforehand=beforehand, weights=weights, min_size=min_size)
    numbers = (spec.outcome,) if cap is None else (spec.outcome, cap)
    # A level is one factor in all periods, so the effects are not crossed with them.
    rules = replace(model.rules(SampleRules(numbers=numbers, times=model.by)), effects=spec.effects)
    sample = build_panel_sample(data, rules, threads)

    design = build_factor_design(sample, spec, period=period, weight=model.weight, cap=cap)
    positions = period_positions(sample, design.sections.periods, any_labels=long_run.lags == 0)
    fits, rows = fit_periods(sample, design.sections, min_size=model.min_size)
    found = find_returns(design, fits)
    period_codes, periods = _periods_in_use(sample, design, found, positions=positions, rows=rows)
    if long_run.needs_order:  # otherwise even one period has returns, though their means have no errors
        long_run.check(len(period_codes), time)

    means = PeriodMeans(
        spec=spec, time=time, weights=weights, periods=periods, long_run=long_run, dropped_rows=sample.dropped_rows
    )
    losses = {at: found.losses[code] for at, code in enumerate(period_codes.tolist()) if code in found.losses}
    warn_of_skipped(means)
    _warn_of_losses(means, losses)
    sample.exposed = True
    return FactorModelRecord(
        means=means,
        constrain=constrain,
        sample=sample,
        design=design,
        fits=fits,
        period_codes=period_codes,
        losses=losses,
    )


def _refuse_other_models(spec: Spec, period: Variable) -> None:
    if spec.instruments:
        raise FwlError("factor_model takes no instruments. Use regress, with cluster= or DriscollKraay.")
    if not spec.intercept:
        raise FwlError(
            "A factor model always has the factor 'Market', so its formula takes no '0 +' or '- 1'. For industry "
            "returns that include the market, use fama_macbeth('ret ~ 0 + C(industry) + size', ...).by_period()."
        )
    for effect in spec.effects:
        if period in effect.key:
            raise FwlError(
                f"Every period has its own regression already, so leave '{period.name}' out of the effects. "
                "The period's own effect is the factor 'Market'."
            )
        if effect.slopes:
            term = f"{effect.slopes[0].name}:C({effect.key[0].name})"
            raise FwlError(f"factor_model takes no slopes right of the bar. For '{effect.name}', add the term {term}.")


def _periods_in_use(
    sample: Sample, design: FactorDesign, found: FactorReturns, *, positions: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, PeriodRegressions]:
    """The codes and the results of the periods in which some factor is identified, in time order."""
    periods = design.sections.periods
    labels, in_time = own_names(sample.source, periods), np.argsort(positions)
    identified = found.informative[in_time]
    used, unused = in_time[identified], in_time[~identified]
    reasons = {
        labels[code]: found.losses[code][0].reason if code in found.losses else str(Status.TOO_SMALL)
        for code in unused.tolist()
    }
    if not len(used):
        raise NotEstimable(
            f"No factor is identified in any period of '{periods.name}': {next(iter(reasons.values()))}."
        )
    reasons |= dict.fromkeys(emptied_periods(sample, periods), str(Status.NO_VALUES))
    return used, PeriodRegressions(
        terms=design.names,
        labels=[labels[code] for code in used],
        positions=positions[used],
        slopes=found.returns[used],
        rows=rows[used],
        r2=found.r2[used],
        skipped=reasons,
    )


def _warn_of_losses(means: PeriodMeans, losses: dict[int, list[Loss]]) -> None:
    if not losses:
        return
    position, (loss, *_) = next(iter(losses.items()))
    factors = listing([means.periods.terms[factor] for factor in np.flatnonzero(loss.factors)], 4)
    label = str(means.periods.labels[position]).removesuffix(" 00:00:00")
    warn(
        f"Some factors are not identified, and so NaN, in {len(losses):,} of {len(means.periods.labels):,} periods "
        f"of '{means.time}'. In {label} they are {factors}: {loss.reason}. unidentified() lists them all."
    )
