"""`VarianceComponents`, which `Fit.variance_components` returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fwl.api.coefficients import Summarised
from fwl.models.variance_components import Components
from fwl.present import variance_components as words
from fwl.present.sections import Section, summary_of
from fwl.present.summary import Summary

if TYPE_CHECKING:
    import pandas as pd


class VarianceComponents(Summarised):
    """How much of an outcome's variance lies between workers, between firms, and in their sorting."""

    def __init__(self, components: Components) -> None:
        self._components = components

    def table(self) -> pd.DataFrame:
        """A row for `var(worker)`, `var(firm)` and `cov(worker, firm)`, under the effects' own names.

        The columns are `plug_in` and `corrected`; `plug_in_share` and `corrected_share` of the outcome's variance, in
        which the covariance counts twice; and the `simulation_error` of `corrected`, which is zero if that is exact.
        """
        import pandas as pd

        return pd.DataFrame(words.columns(self._components)).set_index("component")

    @property
    def correlation(self) -> dict[str, float]:
        """Of the worker and firm effects: `plug_in` and `corrected`. It is NaN unless both variances are positive."""
        return words.correlations(self._components)

    @property
    def nobs(self) -> int:
        """The number of observations in the leave-out connected set."""
        return self._components.counts["nobs"]

    @property
    def dropped_rows(self) -> dict[str, int]:
        """The number of input rows that were left out, by reason."""
        return dict(self._components.dropped_rows)

    def sections(self) -> list[Section]:
        """The summary's table, with its `title`, `columns` and `notes`."""
        return [words.section(self._components)]

    def summary(self) -> Summary:
        """The table, the correlation, the method and the sample, as text to print."""
        return summary_of(self.sections())

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain Python data; `components` holds the rows of `table()`."""
        return words.as_dict(self._components)
