"""`screen`, `screen_periods` and `plot_decay`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fwl.checks import described, name_list, one_of
from fwl.errors import FwlError
from fwl.inference.covariance.named import Cluster, Vcov
from fwl.models.panel import parse_partialling
from fwl.models.screen.errors import Horizons, errors_by_outcome, horizons_by_outcome
from fwl.models.screen.fit import screen_signals
from fwl.models.screen.panels import ScreenSpec
from fwl.models.screen.periods import screen_by_period
from fwl.sample.row_filter import Where

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def screen(
    data: Any,
    y: str | Iterable[str],
    signals: str | Iterable[str],
    *,
    controls: str | Iterable[str] | None = None,
    absorb: str | Iterable[str] | None = None,
    where: Where = None,
    weights: str | None = None,
    by: str | Sequence[str] | None = None,
    unit: str | Sequence[str] | None = None,
    time: str | None = None,
    time_step: float | str | None = None,
    transform: str | None = None,
    rank_ic: bool = True,
    vcov: Vcov = None,
    cluster: Cluster = None,
    horizon: Horizons = None,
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
        where, unit, time, time_step: As for `regress`; `time` is by default `by`. Outcomes and signals may then be lags
            too, as in `"lead(ret)"` and `"diff(score, [1, 5])"`.
        transform: `"rank"`, `"winsorize"`, `"normal_scores"` or `"scale"`, done to each signal within groups first.
        rank_ic: Whether to find the rank IC. Ranking takes most of a screen's time.
        vcov, cluster: As for `regress`. By default, errors are clustered by `by`, and iid without it.
        horizon: The number of periods of `by` that each outcome spans, or a dict of them by outcome. Above 1, outcomes
            overlap, and every t statistic uses the cosine estimator. Where none is given, each signal's slopes are
            examined for overlap.
        lags: Instead, Newey-West lags for every t statistic. With 0, the groups are independent.
        adjust: How `q_value` allows for the number of tests: `"bh"`, `"by"`, `"holm"`, `"bonferroni"` or `"none"`.
        level: The coverage of the intervals.

    Returns:
        A row per outcome and signal: the columns of `tidy()`, `outcome`, `q_value`, `nobs`, `status` (`"ok"`, or why a
        number is missing), the `surviving_share` of the signal's variance, its partial correlation `ic` with the
        outcome, with `ic_statistic`, `ic_low` and `ic_high`, the partial correlation of their ranks `rank_ic`, and the
        `lost_rows` that have the outcome but lack something else. With `by`, both correlations are means over groups,
        and there are also `ic_ratio`, `fm_estimate`, `fm_statistic`, `periods`, the `overlap` that was allowed for, a
        statistic and an interval for `rank_ic`, and whether the pooled and Fama-MacBeth `signs_differ`.
    """
    import pandas as pd

    model = parse_partialling(
        data, controls, absorb, weights, by, min_size, where=where, unit=unit, time=time, time_step=time_step
    )
    spec = ScreenSpec.of(y, signals, model, transform=transform, rank_ic=rank_ic)
    errors = errors_by_outcome(data, model, spec.outcomes, vcov=vcov, cluster=cluster, horizon=horizon, lags=lags)
    return pd.DataFrame(screen_signals(data, spec, errors, adjust=adjust, level=level, threads=threads).table)


def screen_periods(
    data: Any,
    y: str | Iterable[str],
    signals: str | Iterable[str],
    *,
    controls: str | Iterable[str] | None = None,
    absorb: str | Iterable[str] | None = None,
    where: Where = None,
    weights: str | None = None,
    by: str | Sequence[str] | None = None,
    unit: str | Sequence[str] | None = None,
    time: str | None = None,
    time_step: float | str | None = None,
    transform: str | None = None,
    rank_ic: bool = True,
    min_size: int | None = None,
    threads: int | None = None,
) -> pd.DataFrame:
    """Each signal's slope and correlations in each period, of which `screen` reports the means.

    The arguments are those of `screen`. `by` names the periods, and is required.

    Returns:
        A row per period, outcome and signal, in time order: the period under the name of `by`, `outcome`, `term`,
        `nobs`, `slope`, `ic`, `rank_ic`, `surviving_share` and `status` (`"ok"`, or why a number is missing).
    """
    model = parse_partialling(
        data, controls, absorb, weights, by, min_size, where=where, unit=unit, time=time, time_step=time_step
    )
    spec = ScreenSpec.of(y, signals, model, transform=transform, rank_ic=rank_ic)
    return screen_by_period(data, spec, threads).to_pandas()


def plot_decay(
    table: pd.DataFrame,
    measure: str = "ic",
    *,
    signals: str | Iterable[str] | None = None,
    horizon: Horizons = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw each signal's IC, with its interval, against the horizon of each outcome.

    Args:
        table: What `screen` returned, or some of its rows.
        measure: `"ic"` or `"rank_ic"`.
        signals: Those to draw; by default all. Of more than eight, the five strongest are named and the rest are grey.
        horizon: A dict that places outcomes on the axis, where `screen` was given none or another. It changes no
            interval. Unless each outcome has a horizon of its own, they lie one step apart in the table's order.
        ax: The axes to draw on; by default those of a new figure.
    """
    import pandas as pd

    from fwl.present.plots.canvas import axes_or_new, figure_of
    from fwl.present.plots.decay import MEASURES, decay_of, draw_decay

    if not isinstance(table, pd.DataFrame):
        raise FwlError(f"table must be the pandas DataFrame that screen returns, not {described(table)}.")
    columns = dict((table if "term" in table and "outcome" in table else table.reset_index()).items())
    if "term" not in columns or "outcome" not in columns or table.empty:
        raise FwlError("table must be what screen returns, with its columns 'term' and 'outcome' and at least one row.")
    decay = decay_of(
        columns,
        one_of(measure, "measure", MEASURES),
        signals=None if signals is None else name_list(signals, "signals"),
        horizons=horizons_by_outcome(horizon, list(dict.fromkeys(columns["outcome"]))),
    )
    ax = axes_or_new(ax, width=8.0)
    draw_decay(ax, decay)
    return figure_of(ax)
