"""A screen: many signals, each tested on its own against one or more outcomes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fwl import progress
from fwl.checks import name_list
from fwl.data.sources.source import Source
from fwl.errors import BadValues, FwlError, warn
from fwl.formula.variable import column
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.long_run import LongRun
from fwl.inference.covariance.named import Cluster, Vcov
from fwl.inference.distributions import check_share
from fwl.inference.multiple_testing import adjusted, adjustment
from fwl.inference.table import CoefficientTable
from fwl.kernels.group_solve import Moments
from fwl.models.panel import build_panel_sample, open_panel
from fwl.models.pooled_slope import Pooler, Slope
from fwl.models.screen_clusters import ScreenClusters, SignalScores, screen_clusters
from fwl.models.screen_errors import ScreenErrors, choose_errors
from fwl.projection.grouped.design import GroupedDesign, build_grouped_design
from fwl.projection.grouped.engine import project, uses_sums
from fwl.projection.grouped.partialling import Partialling
from fwl.projection.grouped.results import in_sets, signals_at_once
from fwl.projection.grouped.signal import Signal, named_signal
from fwl.projection.grouped.status import Status, overall_status
from fwl.sample.periods import group_periods
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules

# Correlations that vary by less than this differ only by noise.
_LEAST_IC_SPREAD = 1e-10


@dataclass(frozen=True, kw_only=True)
class Screening:
    """The table of a screen, and how it was made."""

    table: dict[str, Any]
    covariance: str
    adjustment: str


class _Tested(NamedTuple):
    """All that is found of one signal against one outcome."""

    slope: Slope
    nobs: int
    figures: dict[str, float]  # the table's columns from `surviving_share` on


class _ProjectedSignal(NamedTuple):
    """One signal's moments by group, or the refusal that it alone causes."""

    signal: Signal
    moments: Moments
    by_cluster: SignalScores | None = None
    refusal: str = ""


def screen_signals(
    data: Any,
    y: str | Iterable[str],
    signals: str | Iterable[str],
    model: Partialling,
    *,
    vcov: Vcov,
    cluster: Cluster,
    long_run: LongRun,
    adjust: str | None,
    level: float,
    threads: int | None,
) -> Screening:
    """Fix each outcome's sample, project the signals in each group, pool their slopes, and adjust the p-values."""
    outcomes, names, method = name_list(y, "y"), name_list(signals, "signals"), adjustment(adjust)
    check_share("level", level)
    errors = choose_errors(data, model, vcov=vcov, cluster=cluster, long_run=long_run)
    estimator = errors.estimator
    rules = model.rules(SampleRules(numbers=tuple(map(column, outcomes)), keys=estimator.keys, times=estimator.times))
    source = _open(data, rules, names)
    tested: list[_Tested] = []
    for outcome in rules.numbers:
        sample = build_panel_sample(source, replace(rules, numbers=(outcome,)), threads)
        tested += _test_signals(sample, build_grouped_design(sample, model, outcome=outcome), names, errors)

    coefficients = CoefficientTable(
        terms=names * len(outcomes),
        estimates=np.array([one.slope.estimate for one in tested]),
        errors=np.array([one.slope.error for one in tested]),
        df=np.array([one.slope.df for one in tested], float),
    )
    table = coefficients.columns(level) | {
        "outcome": [outcome for outcome in outcomes for _ in names],
        "q_value": adjusted(coefficients.pvalues, method),
        "nobs": np.array([one.nobs for one in tested]),
        "status": [str(one.slope.status) for one in tested],
        **{name: np.array([one.figures[name] for one in tested]) for name in tested[0].figures},
    }
    overlapping = sum(one.slope.overlap > 1 for one in tested)
    return Screening(table=table, covariance=errors.label(overlapping), adjustment=method)


def _open(data: Any, rules: SampleRules, signals: list[str]) -> Source:
    """The data with all the signals read ahead, unless one is bad: then each is read when it is needed."""
    try:
        return open_panel(data, rules, signals)
    except BadValues as error:
        if error.column not in signals:
            raise
    return open_panel(data, rules)


def _test_signals(sample: Sample, grouped: GroupedDesign, names: list[str], errors: ScreenErrors) -> list[_Tested]:
    """Test each signal against the design's outcome."""
    periods, long_run = _periods(sample, grouped, errors.long_run)
    order = np.argsort(periods)
    clusters, at_once = _clusters(sample, grouped, errors), signals_at_once(len(periods))
    if clusters:
        at_once = min(at_once, clusters.groupings.signals_at_once)
    errors = replace(errors, long_run=long_run)
    pooler = Pooler(sample=sample, grouped=grouped, errors=errors, periods=periods[order], clusters=clusters)
    tested = []
    for signals in in_sets([named_signal(name) for name in names], at_once):
        projected = list(_project_each(pooler, signals))
        with progress.track("Testing", len(signals)) as advance:
            for one in projected:
                tested.append(_test(pooler, one._replace(moments=one.moments.of_groups(order))))
                advance(1)
    return tested


def _clusters(sample: Sample, grouped: GroupedDesign, errors: ScreenErrors) -> ScreenClusters | None:
    """The clusters by which scores are summed as the signals are projected, if that is needed and can be done."""
    if isinstance(errors.estimator, Clustered) and not errors.clusters_only_by(grouped.model.by) and uses_sums(grouped):
        return screen_clusters(sample, grouped, errors.estimator)
    return None


def _periods(sample: Sample, grouped: GroupedDesign, long_run: LongRun) -> tuple[np.ndarray, LongRun]:
    """Each group's position in time, and the rule for means over them. Groups that are not times are independent."""
    if grouped.model.by and long_run.lags != 0:
        groups = grouped.levels[grouped.model.by]
        if long_run.needs_order:
            long_run.check(groups.size, groups.name)
        try:
            return group_periods(sample, groups), long_run
        except FwlError as error:
            if long_run.needs_order:
                raise
            warn(f"The groups are taken to be independent, as with lags=0. {error}")
    return np.arange(len(grouped.sizes)), LongRun(lags=0)


def _project_each(pooler: Pooler, signals: Sequence[Signal]) -> Iterator[_ProjectedSignal]:
    """Project the signals together. If one is refused, halve them until it stands alone."""
    grouped, groupings = pooler.grouped, pooler.clusters.groupings if pooler.clusters else None
    try:
        projected = project(pooler.sample, grouped, signals, scores_by=groupings)
    except BadValues as error:
        if error.column not in [signal.name for signal in signals]:
            raise
        if len(signals) == 1:
            yield _ProjectedSignal(signals[0], Moments.zeros(len(grouped.sizes), 1).of_signal(0), refusal=str(error))
        else:
            yield from _project_each(pooler, signals[: len(signals) // 2])
            yield from _project_each(pooler, signals[len(signals) // 2 :])
    else:
        for j, signal in enumerate(signals):
            yield _ProjectedSignal(signal, projected.results.moments.of_signal(j), SignalScores.of(projected.scores, j))


def _test(pooler: Pooler, projected: _ProjectedSignal) -> _Tested:
    """Pool one signal's moments, which are by group in time order."""
    model = pooler.grouped.model
    moments = projected.moments.zeroed(projected.moments.rows < model.min_size)
    varies = moments.xx > 0
    if varies.any():
        slope = pooler.slope(projected.signal, moments, projected.by_cluster)
    elif projected.refusal or not projected.moments.rows.any():
        slope = Slope(status=projected.refusal or Status.NO_VALUES)
    else:
        slope = Slope(status=overall_status(projected.moments, model.min_size))

    total, both_vary = moments.total.sum(), varies & (moments.yy > 0)
    correlations = moments.xy[both_vary] / np.sqrt(moments.xx[both_vary]) / np.sqrt(moments.yy[both_vary])
    ic = correlations.mean() if len(correlations) else np.nan
    figures = {"surviving_share": moments.xx.sum() / total if total > 0 else np.nan, "ic": ic}
    if model.by:
        ic_spread = correlations.std(ddof=1) if len(correlations) > 1 else np.nan
        slopes = moments.xy[varies] / moments.xx[varies]
        mean, uncertainty = pooler.errors.long_run.of_mean(slopes, pooler.periods[varies])
        figures |= {
            "ic_ratio": ic / ic_spread if ic_spread > _LEAST_IC_SPREAD else np.nan,
            "fm_estimate": mean,
            "fm_statistic": mean / uncertainty.error if uncertainty.error > 0 else np.nan,
            "periods": varies.sum(),
            "overlap": slope.overlap,
        }
    return _Tested(slope=slope, nobs=int((moments.rows - moments.singletons).sum()), figures=figures)
