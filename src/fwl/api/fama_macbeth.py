"""`fama_macbeth` and its result."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fwl.api.keywords import knowing_other_names
from fwl.api.period_result import PeriodResult
from fwl.inference.covariance.long_run import LongRun
from fwl.models.fama_macbeth import fit_fama_macbeth
from fwl.sample.row_filter import Where
from fwl.sample.values import Beforehand

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fwl.present.summary import Summary


class FamaMacBeth(PeriodResult):
    """Each term's mean over the periods in which it is identified. Get one from `fama_macbeth`."""

    def summary(self, level: float = 0.95) -> Summary:
        """The table, the standard errors used, and the periods and rows left out and why, as text to print."""
        from fwl.present.period_means import summarise_fama_macbeth

        return summarise_fama_macbeth(self._record, level)

    def plot(self, terms: str | Iterable[str] | None = None, ax: Axes | None = None) -> Figure:
        """The running sum of each term's slopes. By default, the first ten terms beside the constant."""
        from fwl.present.plots.cumulative import MOST_LINES

        known = self._record.periods.terms
        if terms is None:
            terms = [term for term in known if term != "Intercept"][:MOST_LINES] or known
        return self._plot(terms, ax, of_returns=False)


@knowing_other_names
def fama_macbeth(
    formula: str,
    data: Any,
    *,
    time: str,
    controls: str | Iterable[str] | None = None,
    where: Where = None,
    unit: str | Sequence[str] | None = None,
    time_step: float | str | None = None,
    weights: str | None = None,
    lags: int | None = None,
    horizon: int | None = None,
    min_size: int | None = None,
    threads: int | None = None,
) -> FamaMacBeth:
    """Run the regression in each period, and average the coefficients.

    Args:
        formula, data, controls, weights, threads: As for `regress`. Controls and effects are fitted in each period.
        time: The column of periods: numbers, dates, or dates typed as text.
        where, unit, time_step: As for `regress`. With `unit`, the formula and the weights may have lags.
        lags: Newey-West lags; by default 4 (T / 100)^(2/9). With 0 it is the classical estimator.
        horizon: The number of periods that each outcome spans. Above 1, outcomes overlap, and the cosine estimator
            replaces Newey-West. With neither `lags` nor `horizon`, each term's slopes are examined for overlap.
        min_size: Skip periods with fewer usable rows than this.
    """
    record = fit_fama_macbeth(
        formula,
        data,
        time=time,
        controls=controls,
        beforehand=Beforehand.of(data, where=where, unit=unit, time=time, time_step=time_step),
        weights=weights,
        long_run=LongRun.of(lags, horizon),
        min_size=min_size,
        threads=threads,
    )
    return FamaMacBeth(record)
