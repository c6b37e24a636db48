"""`screen`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fwl.inference.covariance.long_run import LongRun
from fwl.inference.covariance.named import Cluster, Vcov
from fwl.models.panel import parse_partialling
from fwl.models.screen import screen_signals

if TYPE_CHECKING:
    import pandas as pd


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

    screening = screen_signals(
        data,
        y,
        signals,
        parse_partialling(data, controls=controls, absorb=absorb, weights=weights, by=by, min_size=min_size),
        vcov=vcov,
        cluster=cluster,
        long_run=LongRun.of(lags, horizon),
        adjust=adjust,
        level=level,
        threads=threads,
    )
    return pd.DataFrame(screening.table)
