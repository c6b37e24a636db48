"""What the results of `fama_macbeth` and `factor_model` share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fwl.api.tested import TestedResult
from fwl.checks import flag, name_list
from fwl.errors import FwlError, unknown
from fwl.inference.hypotheses.restrictions import Restrictions
from fwl.inference.hypotheses.test import Test
from fwl.inference.table import CoefficientTable
from fwl.models.period_means import PeriodMeans

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class PeriodResult(TestedResult):
    """Each term's mean over the periods in which it is identified."""

    def __init__(self, record: PeriodMeans) -> None:
        self._record = record

    @property
    def _table(self) -> CoefficientTable:
        return self._record.table

    @property
    def _period_means(self) -> PeriodMeans:
        return self._record

    def _joint_test(self, restrictions: Restrictions) -> Test:
        return self._record.test(restrictions)

    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the means; NaN for a term that has no standard error."""
        return self._by_terms(self._record.matrix)

    def by_period(self, statistics: bool = False) -> pd.DataFrame:
        """A row per period in use, in time order, and a column per term; NaN where a term is not identified.

        With `statistics`, each period's `nobs` and `r2` follow, with `period_` before a name that a term has taken.
        """
        import pandas as pd

        record = self._record
        index = pd.Index(record.periods.labels, name=record.time)
        slopes = pd.DataFrame(record.periods.slopes, index, record.periods.terms, copy=True)
        if not flag(statistics, "statistics"):
            return slopes
        return pd.concat([slopes, pd.DataFrame(record.statistics, index)], axis=1)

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

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        from fwl.present.period_means import as_dict

        return as_dict(self._record, level)

    def _plot(self, terms: str | Iterable[str], ax: Axes | None, *, of_returns: bool) -> Figure:
        from fwl.present.plots.canvas import axes_or_new, figure_of
        from fwl.present.plots.cumulative import MOST_LINES, draw_cumulative

        known = self._record.periods.terms
        terms = name_list(terms, "terms", allow_empty=True)
        for term in terms:
            if term not in known:
                raise unknown("reported term", term, known)
        if not 0 < len(terms) <= MOST_LINES:
            raise FwlError(f"One plot holds from 1 to {MOST_LINES} terms, not {len(terms)}.")
        ax = axes_or_new(ax, 8.0)
        draw_cumulative(ax, self._record, terms, of_returns=of_returns)
        return figure_of(ax)
