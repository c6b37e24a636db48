"""A screen: many signals, each tested on its own against one or more outcomes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl import progress
from fwl.checks import name_list
from fwl.data.sources.source import Source
from fwl.errors import BadValues, FwlError, warn
from fwl.formula.spec import key_name
from fwl.formula.variable import column
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.estimator import Estimator
from fwl.inference.covariance.long_run import LongRun
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.inference.covariance.serial import DriscollKraay
from fwl.inference.distributions import check_share
from fwl.inference.multiple_testing import adjusted, adjustment
from fwl.inference.table import CoefficientTable
from fwl.models.pooled_slope import Pooler, Slope
from fwl.projection.grouped.design import (
    GroupedDesign,
    Partialling,
    build_grouped_design,
    build_panel_sample,
    open_panel,
)
from fwl.projection.grouped.engine import project
from fwl.projection.grouped.moments import Moments, no_moments, signal_batches
from fwl.projection.grouped.rescaling import NO_VALUES, STATUSES, statuses
from fwl.projection.grouped.signal import Signal, named_signal
from fwl.sample.periods import group_periods
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules


@dataclass(frozen=True)
class Screening:
    """The table of a screen, and how it was made."""

    table: dict[str, Any]
    covariance: str
    adjustment: str


@dataclass(frozen=True)
class _Tested:
    """All that is found of one signal against one outcome."""

    slope: Slope
    nobs: int
    figures: dict[str, float]  # the table's columns from `surviving_share` on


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
    estimator = _estimator(data, model, vcov, cluster, long_run)
    by_default = vcov is None and cluster is None
    rules = model.rules(SampleRules(numbers=tuple(map(column, outcomes)), keys=estimator.keys, times=estimator.times))
    source = _open(data, rules, names)
    tested: list[_Tested] = []
    for outcome in rules.numbers:
        sample = build_panel_sample(source, replace(rules, numbers=(outcome,)), threads)
        tested += _screen_outcome(sample, model, names, estimator, long_run, by_default=by_default)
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
        "status": [one.slope.status for one in tested],
        **{name: np.array([one.figures[name] for one in tested]) for name in tested[0].figures},
    }
    overlapping = sum(one.slope.overlap > 1 for one in tested)
    return Screening(table, _label(estimator, long_run, overlapping), method)


def _open(data: Any, rules: SampleRules, signals: list[str]) -> Source:
    """The data with all the signals read ahead, unless one is bad: then each is read when it is needed."""
    try:
        return open_panel(data, rules, signals)
    except BadValues as error:
        if error.column not in signals:
            raise
    return open_panel(data, rules, ())


def _estimator(data: Any, model: Partialling, vcov: Vcov, cluster: Cluster, long_run: LongRun) -> Estimator:
    """The covariance of the pooled slopes, where they do not overlap."""
    if not model.by:
        if long_run.overlaps or long_run.lags is not None:
            raise FwlError("horizon= and lags= count periods. Name the column of dates with by=.")
        return choose_estimator(vcov, cluster, data)
    if vcov is None and cluster is None:
        if long_run.lags and len(model.by) == 1:
            return DriscollKraay(model.by[0].name, long_run.lags)
        return Clustered("cr1", (model.by,), effective=True)
    estimator = choose_estimator(vcov, cluster, data, default_clusters=(model.by,))
    if long_run.overlaps:
        raise FwlError(f"horizon={long_run.horizon} sets the covariance. Leave out vcov= and cluster=.")
    if long_run.lags and not estimator.times:
        raise FwlError(f"lags={long_run.lags} sets the covariance. Leave out vcov= and cluster=.")
    if estimator.without_leverage != estimator:
        raise FwlError(
            f"vcov={vcov!r} needs the leverage of each group's controls, which a screen with by= does not have. "
            "Use 'cr1' or 'hc1', or test the signal with regress."
        )
    return estimator


def _label(estimator: Estimator, long_run: LongRun, overlapping: int) -> str:
    if long_run.overlaps:
        return f"equal-weighted cosine (horizon {long_run.horizon})"
    if isinstance(estimator, DriscollKraay):
        return "Driscoll-Kraay" + (f", {estimator.lags} lags" if estimator.lags is not None else "")
    kind = getattr(estimator, "kind", type(estimator).__name__)
    if isinstance(estimator.without_leverage, Clustered):
        kind = f"{kind.upper()} clustered by {' and '.join(map(key_name, estimator.keys))}"
    label = "iid" if kind == "Iid" else kind.replace("hc", "HC", kind.startswith("hc"))
    return label + (f"; equal-weighted cosine for {overlapping:,} whose slopes overlap" if overlapping else "")


def _screen_outcome(
    sample: Sample, model: Partialling, names: list[str], estimator: Estimator, long_run: LongRun, *, by_default: bool
) -> list[_Tested]:
    grouped = build_grouped_design(sample, model, sample.rules.numbers[0])
    periods, long_run = _periods(sample, grouped, long_run)
    order, rows = np.argsort(periods), []
    pooler = Pooler(sample, grouped, estimator, long_run if by_default else None)
    for some in signal_batches([named_signal(name) for name in names], len(periods)):
        projected = list(_each_signal(sample, grouped, some))
        with progress.track("Testing", len(some)) as advance:
            for signal, array, failure in projected:
                rows.append(_test(pooler, long_run, signal, array[:, order], periods[order], failure))
                advance(1)
    return rows


def _periods(sample: Sample, grouped: GroupedDesign, long_run: LongRun) -> tuple[np.ndarray, LongRun]:
    """Each group's position in time. Groups that are not times are taken to be independent."""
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


def _each_signal(
    sample: Sample, grouped: GroupedDesign, signals: list[Signal]
) -> Iterator[tuple[Signal, np.ndarray, str]]:
    """Each signal with its moments by group, or with the refusal that it alone causes."""
    try:
        moments = project(sample, grouped, signals).found.moments
    except BadValues as error:
        if error.column not in [signal.name for signal in signals]:
            raise
        if len(signals) == 1:
            yield signals[0], no_moments(len(grouped.sizes), 1)[:, :, 0], str(error)
        else:
            yield from _each_signal(sample, grouped, signals[: len(signals) // 2])
            yield from _each_signal(sample, grouped, signals[len(signals) // 2 :])
    else:
        yield from ((signal, moments[:, :, j], "") for j, signal in enumerate(signals))


def _test(
    pooler: Pooler, long_run: LongRun, signal: Signal, array: np.ndarray, periods: np.ndarray, failure: str
) -> _Tested:
    """Pool one signal's moments, which are by group in time order."""
    model, seen = pooler.grouped.model, Moments(*array)
    moments = Moments(*np.where(seen.rows >= model.min_size, array, 0.0))
    varies, total = moments.xx > 0, moments.total.sum()
    if varies.any():
        slope = pooler.slope(signal, moments, periods)
    elif failure or not seen.rows.any():
        slope = Slope(status=failure or NO_VALUES)
    else:
        slope = Slope(status=STATUSES[statuses(seen, model.min_size).max()])
    both = varies & (moments.yy > 0)
    correlations = moments.xy[both] / np.sqrt(moments.xx[both]) / np.sqrt(moments.yy[both])
    ic = correlations.mean() if both.any() else np.nan
    figures = {"surviving_share": moments.xx.sum() / total if total > 0 else np.nan, "ic": ic}
    if model.by:
        spread = correlations.std(ddof=1) if both.sum() > 1 else np.nan
        mean, uncertainty = long_run.of_mean(moments.xy[varies] / moments.xx[varies], periods[varies])
        figures |= {
            "ic_ratio": ic / spread if spread > 1e-10 else np.nan,
            "fm_estimate": mean,
            "fm_statistic": mean / uncertainty.error if uncertainty.error > 0 else np.nan,
            "periods": varies.sum(),
            "overlap": slope.overlap,
        }
    return _Tested(slope, int((moments.rows - moments.singletons).sum()), figures)
