"""What the result of `did` gives: averages by event time or cohort, and Goodman-Bacon's decomposition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.api.coefficients import Summarised
from fwl.api.tested import TestedResult
from fwl.errors import NotEstimable
from fwl.sample.labels import own_labels, period_type_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fwl.columns.level_terms import LevelTerm
    from fwl.inference.combinations import SumSpread
    from fwl.inference.hypotheses.restrictions import Restrictions
    from fwl.inference.hypotheses.test import Test
    from fwl.inference.table import CoefficientTable
    from fwl.models.staggered.comparison import Averages
    from fwl.models.staggered.did import StaggeredEffect
    from fwl.models.staggered.events import EffectPath
    from fwl.present.summary import Summary
    from fwl.present.tables.column import TableColumn


class AverageEffects(TestedResult):
    """Averages of the effects of a staggered treatment."""

    def __init__(self, record: StaggeredEffect, averages: Averages) -> None:
        self._record, self._averages = record, averages

    @property
    def _table(self) -> CoefficientTable:
        return self._averages.table

    @property
    def nobs(self) -> int:
        """The number of observations, treated or not."""
        return self._record.main.panel.sample.nobs

    @property
    def dropped_rows(self) -> dict[str, int]:
        """The number of input rows that were left out, by reason."""
        return self._record.main.panel.sample.dropped_rows

    def vcov(self) -> pd.DataFrame:
        """The covariance of the estimates. Under imputation, that between a lead and a later effect is NaN."""
        return self._by_terms(self._averages.covariance.matrix)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        from fwl.present.staggered import as_dict

        return as_dict(self._record, self._averages, level)

    def _joint_test(self, restrictions: Restrictions) -> Test:
        with self._record.reading():
            return self._averages.test(restrictions)

    def _table_column(self) -> TableColumn:
        from fwl.present.staggered import table_column

        return table_column(self._record, self._averages)


class EffectsBy(AverageEffects):
    """The average effect at each event time, or in each cohort."""

    def __init__(self, record: StaggeredEffect, path: EffectPath) -> None:
        super().__init__(record, path.averages)
        self._path = path

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """The columns of `tidy()` and the number of `rows` averaged, indexed by `event` or `cohort`."""
        import pandas as pd

        frame = self.tidy(level).drop(columns="term").assign(rows=self._averages.rows)
        panel, index = self._record.whole, pd.Index(self._path.values, name=self._path.levels.variable)
        kind = period_type_of(panel.sample.source, panel.study.time)
        return frame.set_axis(index.astype(kind) if kind and isinstance(index, pd.DatetimeIndex) else index)

    def summary(self, level: float = 0.95) -> Summary:
        """The table and the standard errors used, as text to print."""
        from fwl.present.staggered import summarise_path

        return summarise_path(self._record, self._path, level)

    def _level_terms(self) -> Sequence[LevelTerm]:
        return [self._path.levels]

    def _error_of_sum(self, weights: np.ndarray, name: str) -> SumSpread:
        spread = super()._error_of_sum(weights, name)
        if np.isnan(spread.error) and not np.isnan(self._table.errors[weights != 0]).any():
            raise NotEstimable("Under imputation, leads and later effects come from two regressions.")
        return spread


class Bacon(Summarised):
    """The two-way estimate as a weighted mean of comparisons of two cohorts."""

    def __init__(self, record: StaggeredEffect) -> None:
        self._record = record

    @property
    def estimate(self) -> float:
        """The two-way estimate."""
        return self._record.decomposition.two_way

    def table(self) -> pd.DataFrame:
        """A row for each comparison: `kind, treated, control, weight, estimate`. The never treated are missing."""
        import pandas as pd

        return pd.DataFrame(self._comparisons())

    def by_kind(self) -> pd.DataFrame:
        """The number of `comparisons`, their `weight` and their mean `estimate`, indexed by kind."""
        import pandas as pd

        from fwl.present.staggered import kind_columns

        return pd.DataFrame(kind_columns(self._record)).set_index("kind")

    def summary(self) -> Summary:
        """The weight and the mean estimate of each kind of comparison, as text to print."""
        from fwl.present.staggered import summarise_decomposition

        return summarise_decomposition(self._record)

    def to_dict(self) -> dict[str, Any]:
        """The estimate and both tables as plain Python data."""
        from fwl.present.formats import plain_label, records_of
        from fwl.present.staggered import kind_columns

        kinds = records_of(kind_columns(self._record))
        comparisons = records_of({name: plain_label(values) for name, values in self._comparisons().items()})
        return {"estimate": self.estimate, "kinds": kinds, "comparisons": comparisons}

    def plot(self, ax: Axes | None = None) -> Figure:
        """Each comparison's estimate against its weight."""
        from fwl.present.plots.canvas import figure_of
        from fwl.present.plots.staggered import axes_for, draw_decomposition

        ax = axes_for(ax)
        draw_decomposition(ax, self._record.decomposition, self._record.whole.study.spec.outcome.name)
        return figure_of(ax)

    def _comparisons(self) -> dict[str, list[Any]]:
        from fwl.present.staggered import comparison_columns

        return comparison_columns(self._record, [*_own_periods(self._record), None])


def _own_periods(record: StaggeredEffect) -> list[Any]:
    """The label of each period."""
    panel = record.whole
    return own_labels(panel.sample.source, panel.study.time, panel.adoption.labels)
