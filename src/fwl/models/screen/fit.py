"""A screen: many signals, each tested on its own against one or more outcomes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fwl import progress
from fwl.errors import FwlError, warn
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.long_run import LongRun
from fwl.inference.distributions import check_share
from fwl.inference.multiple_testing import adjusted, adjustment
from fwl.inference.table import CoefficientTable
from fwl.kernels.group_solve import Moments
from fwl.models.screen.clusters import ScreenClusters, screen_clusters
from fwl.models.screen.errors import ScreenErrors, label_errors
from fwl.models.screen.notices import LostRows, lost_rows, opposite_signs, warn_of_lost_rows, warn_of_opposite_signs
from fwl.models.screen.panels import (
    OutcomePanel,
    ProjectedSignal,
    ScreenSpec,
    outcome_panels,
    project_signals,
    slopes_of,
)
from fwl.models.screen.periods import PeriodTable
from fwl.models.screen.pooled_slope import Pooler, Slope
from fwl.models.screen.ranks import correlations_of
from fwl.projection.grouped.engine import uses_sums
from fwl.projection.grouped.status import Status, overall_status
from fwl.sample.periods import group_periods
from fwl.sample.scan import SampleRules

# Correlations that vary by less than this differ only by noise.
_LEAST_IC_SPREAD = 1e-10


@dataclass(frozen=True, kw_only=True)
class Screening:
    """The table of a screen, and how it was made."""

    table: dict[str, Any]
    covariance: str
    adjustment: str
    lost: list[LostRows]  # of the outcomes that lose any


class _GroupMean(NamedTuple):
    """The mean of something over the groups."""

    estimate: float = np.nan
    error: float = np.nan
    df: float = np.nan


class _Tested(NamedTuple):
    """All that is found of one signal against one outcome."""

    slope: Slope
    fm: _GroupMean
    ic: _GroupMean
    rank_ic: _GroupMean
    ic_ratio: float
    surviving_share: float
    nobs: int
    periods: int


def screen_signals(
    data: Any,
    spec: ScreenSpec,
    errors: dict[str, ScreenErrors],
    *,
    adjust: str | None,
    level: float,
    threads: int | None,
    by_period: PeriodTable | None = None,
) -> Screening:
    """Fix each outcome's sample, project the signals in each group, pool their slopes, and adjust the p-values.

    `errors` are by outcome. Each group's results are also added to `by_period`, if there is one.
    """
    method = adjustment(adjust)
    check_share("level", level)
    estimator = errors[spec.outcomes[0]].estimator  # outcomes differ only in their horizon
    tested: dict[str, list[_Tested]] = {}
    lost: list[LostRows] = []
    for panel in outcome_panels(data, spec, SampleRules(keys=estimator.keys, times=estimator.times), threads):
        tested[panel.outcome] = _test_signals(panel, spec, errors[panel.outcome], by_period)
        lost.append(lost_rows(panel))

    rows = [one for own in tested.values() for one in own]
    table = _tabulate(rows, spec, method=method, level=level)
    horizons = [errors[outcome].long_run.horizon for outcome in spec.outcomes]
    if any(horizons):
        table["horizon"] = np.repeat([periods or np.nan for periods in horizons], len(spec.signals))
    if spec.model.by:
        pooled, fm = _tests([one.slope for one in rows]), _tests([one.fm for one in rows])
        table["signs_differ"] = opposite_signs(pooled, fm, level)
        warn_of_opposite_signs(table)
    table["lost_rows"] = np.repeat([one.rows for one in lost], len(spec.signals))
    warn_of_lost_rows(lost)

    overlapping = {outcome: sum(one.slope.overlap > 1 for one in own) for outcome, own in tested.items()}
    covariance = label_errors(errors, overlapping)
    return Screening(table=table, covariance=covariance, adjustment=method, lost=[one for one in lost if one.rows])


def _tabulate(rows: list[_Tested], spec: ScreenSpec, *, method: str, level: float) -> dict[str, Any]:
    """The estimates and tests, with a row for each outcome and signal."""
    slopes, ics = _tests([one.slope for one in rows]), _tests([one.ic for one in rows])
    table = slopes.columns(level) | {
        "term": spec.signals * len(spec.outcomes),
        "outcome": [outcome for outcome in spec.outcomes for _ in spec.signals],
        "q_value": adjusted(slopes.pvalues, method),
        "nobs": np.array([one.nobs for one in rows]),
        "status": [str(one.slope.status) for one in rows],
        "surviving_share": np.array([one.surviving_share for one in rows]),
        "ic": ics.estimates,
    }
    if spec.model.by:
        fm = _tests([one.fm for one in rows])
        table |= {
            "ic_ratio": np.array([one.ic_ratio for one in rows]),
            "fm_estimate": fm.estimates,
            "fm_statistic": fm.statistics,
            "periods": np.array([one.periods for one in rows]),
            "overlap": np.array([one.slope.overlap for one in rows]),
        }
    table |= _correlation_tests("ic", ics, level)
    if spec.rank_ic:
        rank_ics = _tests([one.rank_ic for one in rows])
        table["rank_ic"] = rank_ics.estimates
        if spec.model.by:
            table |= _correlation_tests("rank_ic", rank_ics, level)
    return table


def _tests(found: list[Slope] | list[_GroupMean]) -> CoefficientTable:
    """The t tests of some estimates, which have no names."""
    return CoefficientTable(
        terms=[""] * len(found),
        estimates=np.array([one.estimate for one in found]),
        errors=np.array([one.error for one in found]),
        df=np.array([one.df for one in found], float),
    )


def _correlation_tests(name: str, correlations: CoefficientTable, level: float) -> dict[str, np.ndarray]:
    """The columns of the t statistic and the interval."""
    margins = correlations.margins(level)
    return {
        f"{name}_statistic": correlations.statistics,
        f"{name}_low": np.maximum(correlations.estimates - margins, -1.0),
        f"{name}_high": np.minimum(correlations.estimates + margins, 1.0),
    }


def _test_signals(
    panel: OutcomePanel, spec: ScreenSpec, errors: ScreenErrors, by_period: PeriodTable | None
) -> list[_Tested]:
    """Test each signal against the panel's outcome."""
    periods, long_run = _periods(panel, errors.long_run)
    order = np.argsort(periods)
    clusters = _clusters(panel, errors)
    errors = replace(errors, long_run=long_run)
    pooler = Pooler(
        sample=panel.sample, grouped=panel.grouped, errors=errors, periods=periods[order], clusters=clusters
    )
    tested = []
    for projected in project_signals(panel, spec, clusters.groupings if clusters else None):
        if by_period is not None:
            by_period.add(panel, projected)
        with progress.track("Testing", len(projected)) as advance:
            for one in projected:
                tested.append(_test(pooler, one.of_groups(order)))
                advance(1)
    return tested


def _clusters(panel: OutcomePanel, errors: ScreenErrors) -> ScreenClusters | None:
    """The clusters by which scores are summed as the signals are projected, if that is needed and can be done."""
    grouped = panel.grouped
    if isinstance(errors.estimator, Clustered) and not errors.clusters_only_by(grouped.model.by) and uses_sums(grouped):
        return screen_clusters(panel.sample, grouped, errors.estimator)
    return None


def _periods(panel: OutcomePanel, long_run: LongRun) -> tuple[np.ndarray, LongRun]:
    """Each group's position in time, and the rule for means over them. Groups that are not times are independent."""
    grouped = panel.grouped
    if grouped.model.by and long_run.lags != 0:
        groups = grouped.levels[grouped.model.by]
        if long_run.needs_order:
            long_run.check(groups.size, groups.name)
        try:
            return group_periods(panel.sample, groups), long_run
        except FwlError as error:
            if long_run.needs_order:
                raise
            warn(f"The groups are taken to be independent, as with lags=0. {error}")
    return np.arange(len(grouped.sizes)), LongRun(lags=0)


def _test(pooler: Pooler, projected: ProjectedSignal) -> _Tested:
    """Pool one signal's results, which are by group in time order."""
    model = pooler.grouped.model
    moments = projected.moments.zeroed(projected.moments.rows < model.min_size)
    varies = moments.xx > 0
    if varies.any():
        slope = pooler.slope(projected.signal, moments, projected.by_cluster)
    elif projected.refusal or not projected.moments.rows.any():
        slope = Slope(status=projected.refusal or Status.NO_VALUES)
    else:
        slope = Slope(status=overall_status(projected.moments, model.min_size))

    total, correlations = moments.total.sum(), correlations_of(moments)
    return _Tested(
        slope=slope,
        fm=_group_mean(pooler, slopes_of(moments)),
        ic=_group_mean(pooler, correlations) if model.by else _single_correlation(slope, moments),
        rank_ic=_GroupMean() if projected.rank_ics is None else _group_mean(pooler, projected.rank_ics),
        ic_ratio=_mean_over_spread(correlations[~np.isnan(correlations)]),
        surviving_share=moments.xx.sum() / total if total > 0 else np.nan,
        nobs=int((moments.rows - moments.singletons).sum()),
        periods=int(varies.sum()),
    )


def _group_mean(pooler: Pooler, values: np.ndarray) -> _GroupMean:
    """The mean of the groups' values that are not NaN, with an error that allows for their order in time."""
    mean, uncertainty = pooler.errors.long_run.of_mean(values, pooler.periods)
    return _GroupMean(mean, uncertainty.error, uncertainty.df)


def _single_correlation(slope: Slope, moments: Moments) -> _GroupMean:
    """The correlation in the only group. It is the slope in standard deviations, and so has the slope's test."""
    (correlation,) = correlations_of(moments)
    if np.isnan(correlation):
        return _GroupMean()
    return _GroupMean(correlation, slope.error * np.sqrt(moments.xx[0]) / np.sqrt(moments.yy[0]), slope.df)


def _mean_over_spread(correlations: np.ndarray) -> float:
    spread = correlations.std(ddof=1) if len(correlations) > 1 else np.nan
    return correlations.mean() / spread if spread > _LEAST_IC_SPREAD else np.nan
