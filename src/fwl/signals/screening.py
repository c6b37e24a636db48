"""`screen`: many signals against one or more outcomes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl import progress
from fwl.errors import FwlError, warn
from fwl.inference.choice import Cluster, Vcov, choose_estimator
from fwl.inference.cluster import Clustered
from fwl.inference.covariance import Estimator
from fwl.inference.distributions import check_share, t_critical, t_pvalue
from fwl.model.sample import Sample
from fwl.model.survey import Recipe
from fwl.model.variable import column
from fwl.signals.adjust import adjusted, adjustment
from fwl.signals.columns import Signal, column_list, named_signal
from fwl.signals.finish import NO_VALUES, STATUSES, statuses
from fwl.signals.moments import Moments, no_moments, signal_batches
from fwl.signals.panel import Model, Plan, fix_rows, make_plan, open_panel, parse_partialling
from fwl.signals.series import Serial, group_periods, warn_of_overlap

if TYPE_CHECKING:
    import pandas as pd

    from fwl.signals.pooled import Pooler


@dataclass(frozen=True)
class Screening:
    """The table of a screen, and how it was made."""

    table: dict[str, Any]
    covariance: str
    adjustment: str


def screen(
    data: Any,
    y: str | Iterable[str],
    signals: str | Iterable[str],
    *,
    controls: str | Iterable[str] | None = None,
    absorb: str | Iterable[str] | None = None,
    weights: str | None = None,
    by: str | Sequence[str] | None = None,
    vcov: Vcov = None,
    cluster: Cluster = None,
    horizon: int = 1,
    lags: int | None = None,
    adjust: str | None = "bh",
    min_size: int | None = None,
    level: float = 0.95,
    threads: int | None = None,
) -> pd.DataFrame:
    """Test each signal on its own against each outcome, with both net of the controls on that signal's rows.

    Args:
        data: As for `regress`.
        y: The outcome's column, or several.
        signals: The candidates' columns. Each may have its own gaps. Put signals already in use among the controls.
        controls, absorb, weights, by, min_size, threads: As for `Projection`. With `by`, the controls and effects are
            fitted in each group, and `estimate` is the one slope that all groups share.
        vcov, cluster: As for `regress`. By default, errors are clustered by `by`, and iid without it.
        horizon: The number of periods of `by` that each outcome spans. Above 1, outcomes overlap, and every t statistic
            uses the cosine estimator.
        lags: Newey-West lags for `fm_statistic`, as in `fama_macbeth`.
        adjust: How `q_value` allows for the number of tests: `"bh"`, `"by"`, `"holm"`, `"bonferroni"` or `"none"`.
        level: The coverage of the intervals.

    Returns:
        A row per outcome and signal: the columns of `tidy()`, `outcome`, `q_value`, `nobs`, `status` (`"ok"`, or why a
        number is missing), the `surviving_share` of the signal's variance and its partial correlation `ic` with the
        outcome. With `by`, `ic` is the mean over groups, and `ic_ratio`, `fm_estimate`, `fm_statistic` and `periods`
        follow.
    """
    import pandas as pd

    model = parse_partialling(data, controls, absorb, weights, by, min_size)
    options = (vcov, cluster, Serial.of(lags, horizon), adjust, level, threads)
    return pd.DataFrame(run_screen(data, y, signals, model, *options).table)


def run_screen(
    data: Any,
    y: str | Iterable[str],
    signals: str | Iterable[str],
    model: Model,
    vcov: Vcov,
    cluster: Cluster,
    serial: Serial,
    adjust: str | None,
    level: float,
    threads: int | None,
) -> Screening:
    """A screen from start to end."""
    outcomes, names, method = column_list(y, "y"), column_list(signals, "signals"), adjustment(adjust)
    check_share("level", level)
    estimator = _estimator(data, model, vcov, cluster, serial)
    recipe = model.recipe(Recipe(tuple(map(column, outcomes)), keys=estimator.keys, times=estimator.times))
    try:
        source = open_panel(data, recipe, names)
    except FwlError as error:
        if not _blames(error, names):
            raise
        source = open_panel(data, recipe, ())  # a file's signals are then read as they are needed
    rows = []
    for outcome in recipe.numbers:
        sample = fix_rows(source, replace(recipe, numbers=(outcome,)), threads)
        rows += _screen_outcome(sample, model, names, estimator, serial)
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    estimates, errors, df = columns.pop("estimate"), columns.pop("error"), columns.pop("df")
    pvalues, margins = t_pvalue(estimates / errors, df), t_critical(level, df) * errors
    table = {
        "term": names * len(outcomes),
        "estimate": estimates,
        "std_error": errors,
        "statistic": estimates / errors,
        "p_value": pvalues,
        "conf_low": estimates - margins,
        "conf_high": estimates + margins,
        "outcome": [outcome for outcome in outcomes for _ in names],
        "q_value": adjusted(pvalues, method),
        "nobs": columns.pop("nobs"),
        "status": columns.pop("status").tolist(),
    }
    return Screening(table | columns, _label(estimator, serial), method)


def _estimator(data: Any, model: Model, vcov: Vcov, cluster: Cluster, serial: Serial) -> Estimator:
    if not model.by:
        if serial != Serial(None, 1):
            raise FwlError("horizon= and lags= count periods. Name the column of dates with by=.")
        return choose_estimator(vcov, cluster, data)
    if serial.horizon > 1 and (vcov is not None or cluster is not None):
        raise FwlError(f"horizon={serial.horizon} sets the covariance. Leave out vcov= and cluster=.")
    kind = "cr1" if vcov is None else str(vcov).lower().replace("crv", "cr")
    if cluster is None and kind in ("cr0", "cr1"):
        return Clustered(kind, (model.by,))
    estimator = None if kind in ("cr2", "cr3") else choose_estimator(vcov, cluster, data)
    if estimator is None or getattr(estimator, "kind", "") in ("hc2", "hc3", "cr2", "cr3"):
        raise FwlError(
            f"vcov={vcov!r} needs the leverage of each group's controls, which a screen with by= does not have. "
            "Use 'cr1' or 'hc1', or test the signal with regress."
        )
    return estimator


def _label(estimator: Estimator, serial: Serial) -> str:
    if serial.horizon > 1:
        return f"equal-weighted cosine (horizon {serial.horizon})"
    kind = getattr(estimator, "kind", type(estimator).__name__)
    keys = " and ".join("^".join(variable.name for variable in key) for key in getattr(estimator, "clusters", ()))
    return f"{kind.upper()} clustered by {keys}" if keys else "iid" if kind == "Iid" else kind.replace("hc", "HC")


def _screen_outcome(
    sample: Sample, model: Model, names: list[str], estimator: Estimator, serial: Serial
) -> list[dict[str, Any]]:
    from fwl.signals.pooled import Pooler

    plan = make_plan(sample, model, sample.recipe.numbers[0])
    periods, serial = _periods(sample, plan, serial)
    order, pooler, rows = np.argsort(periods), Pooler(sample, plan, estimator, serial), []
    unwarned = serial == Serial(None, 1) and pooler.by_group
    for some in signal_batches([named_signal(name) for name in names], len(periods)):
        projected = list(_each_signal(sample, plan, some))
        with progress.track("Testing", len(some)) as advance:
            for signal, array, failure in projected:
                rows.append(_row(pooler, signal, array[:, order], periods[order], failure))
                moments = Moments(*array[:, order[Moments(*array).xx[order] > 0]])
                unwarned = unwarned and not warn_of_overlap(signal.name, moments.xy / moments.xx)
                advance(1)
    return rows


def _periods(sample: Sample, plan: Plan, serial: Serial) -> tuple[np.ndarray, Serial]:
    """Each group's position in time. Groups that are not times are taken to be independent."""
    if plan.model.by and serial.lags != 0:
        groups = plan.levels[plan.model.by]
        if serial != Serial(None, 1):
            serial.check(groups.size, groups.name)
        try:
            return group_periods(sample, groups), serial
        except FwlError as error:
            if serial != Serial(None, 1):
                raise
            warn(f"fm_statistic takes the groups to be independent, as with lags=0. {error}")
    return np.arange(len(plan.sizes)), Serial(0, 1)


def _blames(error: FwlError, names: Iterable[str]) -> bool:
    """Whether a refusal is about one of these signals' values. A misspelt name or changed data stops everything."""
    subject = str(error).removeprefix("Column ")
    return "has changed" not in subject and any(subject.startswith(f"'{name}'") for name in names)


def _each_signal(sample: Sample, plan: Plan, signals: list[Signal]) -> Iterator[tuple[Signal, np.ndarray, str]]:
    """Each signal with its moments by group, or with the refusal that it alone causes."""
    from fwl.signals.engine import project

    try:
        moments = project(sample, plan, signals).found.moments
    except FwlError as error:
        if not _blames(error, [signal.name for signal in signals]):
            raise
        if len(signals) == 1:
            yield signals[0], no_moments(len(plan.sizes), 1)[:, :, 0], str(error)
        else:
            yield from _each_signal(sample, plan, signals[: len(signals) // 2])
            yield from _each_signal(sample, plan, signals[len(signals) // 2 :])
    else:
        yield from ((signal, moments[:, :, j], "") for j, signal in enumerate(signals))


def _row(pooler: Pooler, signal: Signal, array: np.ndarray, periods: np.ndarray, failure: str) -> dict[str, Any]:
    from fwl.signals.pooled import Slope

    model, seen = pooler.plan.model, Moments(*array)
    moments = Moments(*np.where(seen.rows >= model.min_size, array, 0.0))
    varies, total = moments.xx > 0, moments.total.sum()
    if varies.any():
        slope = pooler.slope(signal, moments, periods)
    else:
        codes = statuses(seen, model.min_size)
        slope = Slope(status=failure or (STATUSES[codes.max()] if seen.rows.any() else NO_VALUES))
    row = slope._asdict() | {"nobs": int((moments.rows - moments.singletons).sum())}
    row["surviving_share"] = moments.xx.sum() / total if total > 0 else np.nan
    both = varies & (moments.yy > 0)
    correlations = moments.xy[both] / np.sqrt(moments.xx[both]) / np.sqrt(moments.yy[both])
    row["ic"] = correlations.mean() if both.any() else np.nan
    if model.by:
        spread = correlations.std(ddof=1) if both.sum() > 1 else np.nan
        mean, error, _ = pooler.serial.of_mean(moments.xy[varies] / moments.xx[varies], periods[varies])
        row["ic_ratio"] = row["ic"] / spread if spread > 1e-10 else np.nan
        row |= {"fm_estimate": mean, "fm_statistic": mean / error if error > 0 else np.nan, "periods": varies.sum()}
    return row
