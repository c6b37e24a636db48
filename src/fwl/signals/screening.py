"""`screen`: many signals against one or more outcomes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl import progress
from fwl.checks import name_list
from fwl.errors import BadValues, FwlError, warn
from fwl.inference.choice import Cluster, Vcov, choose_estimator
from fwl.inference.cluster import Clustered
from fwl.inference.covariance import Estimator
from fwl.inference.distributions import check_share, t_critical, t_pvalue
from fwl.inference.long_run import LongRun
from fwl.inference.periods import group_periods
from fwl.inference.serial import DriscollKraay
from fwl.model.sample import Sample
from fwl.model.spec import key_name
from fwl.model.survey import Recipe
from fwl.model.variable import column
from fwl.signals.adjust import adjusted, adjustment
from fwl.signals.columns import Signal, named_signal
from fwl.signals.finish import NO_VALUES, STATUSES, statuses
from fwl.signals.moments import Moments, no_moments, signal_batches
from fwl.signals.panel import Model, Plan, fix_rows, make_plan, open_panel, parse_partialling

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
    horizon: int | None = None,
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
            uses the cosine estimator. By default each signal's slopes are examined for overlap.
        lags: Instead, Newey-West lags for every t statistic. With 0, the groups are independent.
        adjust: How `q_value` allows for the number of tests: `"bh"`, `"by"`, `"holm"`, `"bonferroni"` or `"none"`.
        level: The coverage of the intervals.

    Returns:
        A row per outcome and signal: the columns of `tidy()`, `outcome`, `q_value`, `nobs`, `status` (`"ok"`, or why a
        number is missing), the `surviving_share` of the signal's variance and its partial correlation `ic` with the
        outcome. With `by`, `ic` is the mean over groups, and `ic_ratio`, `fm_estimate`, `fm_statistic`, `periods` and
        the `overlap` that was allowed for follow.
    """
    import pandas as pd

    model = parse_partialling(data, controls, absorb, weights, by, min_size)
    options = (vcov, cluster, LongRun.of(lags, horizon), adjust, level, threads)
    return pd.DataFrame(run_screen(data, y, signals, model, *options).table)


def run_screen(
    data: Any,
    y: str | Iterable[str],
    signals: str | Iterable[str],
    model: Model,
    vcov: Vcov,
    cluster: Cluster,
    long_run: LongRun,
    adjust: str | None,
    level: float,
    threads: int | None,
) -> Screening:
    """A screen from start to end."""
    outcomes, names, method = name_list(y, "y"), name_list(signals, "signals"), adjustment(adjust)
    check_share("level", level)
    estimator = _estimator(data, model, vcov, cluster, long_run)
    by_default = vcov is None and cluster is None
    recipe = model.recipe(Recipe(tuple(map(column, outcomes)), keys=estimator.keys, times=estimator.times))
    try:
        source = open_panel(data, recipe, names)
    except BadValues as error:
        if error.column not in names:
            raise
        source = open_panel(data, recipe, ())  # a file's signals are then read as they are needed
    rows = []
    for outcome in recipe.numbers:
        sample = fix_rows(source, replace(recipe, numbers=(outcome,)), threads)
        rows += _screen_outcome(sample, model, names, estimator, long_run, by_default=by_default)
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
    overlaps = columns.pop("overlap")
    label = _label(estimator, long_run, overlapping=int((overlaps > 1).sum()))
    return Screening(table | columns | ({"overlap": overlaps} if model.by else {}), label, method)


def _estimator(data: Any, model: Model, vcov: Vcov, cluster: Cluster, long_run: LongRun) -> Estimator:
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
    sample: Sample, model: Model, names: list[str], estimator: Estimator, long_run: LongRun, *, by_default: bool
) -> list[dict[str, Any]]:
    from fwl.signals.pooled import Pooler

    plan = make_plan(sample, model, sample.recipe.numbers[0])
    periods, long_run = _periods(sample, plan, long_run)
    order, rows = np.argsort(periods), []
    pooler = Pooler(sample, plan, estimator, long_run if by_default else None)
    for some in signal_batches([named_signal(name) for name in names], len(periods)):
        projected = list(_each_signal(sample, plan, some))
        with progress.track("Testing", len(some)) as advance:
            for signal, array, failure in projected:
                rows.append(_row(pooler, long_run, signal, array[:, order], periods[order], failure))
                advance(1)
    return rows


def _periods(sample: Sample, plan: Plan, long_run: LongRun) -> tuple[np.ndarray, LongRun]:
    """Each group's position in time. Groups that are not times are taken to be independent."""
    if plan.model.by and long_run.lags != 0:
        groups = plan.levels[plan.model.by]
        if long_run.needs_order:
            long_run.check(groups.size, groups.name)
        try:
            return group_periods(sample, groups), long_run
        except FwlError as error:
            if long_run.needs_order:
                raise
            warn(f"The groups are taken to be independent, as with lags=0. {error}")
    return np.arange(len(plan.sizes)), LongRun(lags=0)


def _each_signal(sample: Sample, plan: Plan, signals: list[Signal]) -> Iterator[tuple[Signal, np.ndarray, str]]:
    """Each signal with its moments by group, or with the refusal that it alone causes."""
    from fwl.signals.engine import project

    try:
        moments = project(sample, plan, signals).found.moments
    except BadValues as error:
        if error.column not in [signal.name for signal in signals]:
            raise
        if len(signals) == 1:
            yield signals[0], no_moments(len(plan.sizes), 1)[:, :, 0], str(error)
        else:
            yield from _each_signal(sample, plan, signals[: len(signals) // 2])
            yield from _each_signal(sample, plan, signals[len(signals) // 2 :])
    else:
        yield from ((signal, moments[:, :, j], "") for j, signal in enumerate(signals))


def _row(
    pooler: Pooler, long_run: LongRun, signal: Signal, array: np.ndarray, periods: np.ndarray, failure: str
) -> dict[str, Any]:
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
        mean, found = long_run.of_mean(moments.xy[varies] / moments.xx[varies], periods[varies])
        error = found.error
        row["ic_ratio"] = row["ic"] / spread if spread > 1e-10 else np.nan
        row |= {"fm_estimate": mean, "fm_statistic": mean / error if error > 0 else np.nan, "periods": varies.sum()}
    return row
