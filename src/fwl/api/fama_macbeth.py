"""`fama_macbeth` and its result."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fwl.api.coefficients import CoefficientResult
from fwl.checks import flag, name_list
from fwl.errors import FwlError, unknown
from fwl.inference.covariance.long_run import LongRun
from fwl.inference.table import CoefficientTable
from fwl.models.fama_macbeth import FamaMacBethRecord, fit_fama_macbeth

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fwl.present.summary import Summary


class FamaMacBeth(CoefficientResult):
    """Each term's mean over the periods in which it is identified. Get one from `fama_macbeth`."""

    def __init__(self, record: FamaMacBethRecord) -> None:
        self._record = record

    @property
    def _table(self) -> CoefficientTable:
        return self._record.table

    def by_period(self, statistics: bool = False) -> pd.DataFrame:
        """A row per period in use, in time order, and a column per term; NaN where a term is not identified.

        With `statistics`, each period's `nobs` and `r2` follow, with `period_` before a name that a term has taken.
        """
        import pandas as pd

        record = self._record
        index = pd.Index(record.periods.labels, name=record.time)
        slopes = pd.DataFrame(record.periods.slopes, index, record.table.terms, copy=True)
        more = pd.DataFrame({"nobs": record.periods.rows, "r2": record.periods.r2}, index)
        more = more.rename(columns=lambda name: f"period_{name}" if name in record.table.terms else name)
        return pd.concat([slopes, more], axis=1) if flag(statistics, "statistics") else slopes

    @property
    def skipped(self) -> dict[Any, str]:
        """The periods that gave no coefficient, with the reason."""
        return dict(self._record.periods.skipped)

    @property
    def periods(self) -> int:
        """The number of periods in use."""
        return len(self._record.periods.labels)

    @property
    def nobs(self) -> int:
        """The number of usable rows in those periods."""
        return int(self._record.periods.rows.sum())

    @property
    def r2(self) -> float:
        """The mean of the periods' R², controls and effects included."""
        return self._record.mean_r2

    @property
    def dropped_rows(self) -> dict[str, int]:
        """The number of input rows that were not usable, by reason."""
        return dict(self._record.dropped_rows)

    def summary(self, level: float = 0.95) -> Summary:
        """The table, the standard errors used, and the periods and rows left out and why, as text to print."""
        from fwl.present.fama_macbeth import summarise

        return summarise(self._record, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        from fwl.present.fama_macbeth import as_dict

        return as_dict(self._record, level)

    def plot(self, terms: str | Iterable[str] | None = None, ax: Axes | None = None) -> Figure:
        """The running sum of each term's slopes. By default, the first ten terms beside the constant."""
        from fwl.present.plots.canvas import figure_of, panel
        from fwl.present.plots.cumulative import MOST_LINES, draw_cumulative

        known = self._record.table.terms
        if terms is None:
            terms = [term for term in known if term != "Intercept"][:MOST_LINES] or known
        terms = name_list(terms, "terms", allow_empty=True)
        for term in terms:
            if term not in known:
                raise unknown("reported term", term, known)
        if not 0 < len(terms) <= MOST_LINES:
            raise FwlError(f"One plot holds from 1 to {MOST_LINES} terms, not {len(terms)}.")
        ax = panel(ax, 8.0)
        draw_cumulative(ax, self._record, terms)
        return figure_of(ax)


def fama_macbeth(
    formula: str,
    data: Any,
    *,
    time: str,
    controls: str | Iterable[str] | None = None,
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
        weights=weights,
        long_run=LongRun.of(lags, horizon),
        min_size=min_size,
        threads=threads,
    )
    return FamaMacBeth(record)
