"""`MarginalEffects`, which `LikelihoodFit.marginal_effects` returns."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fwl.analysis.marginal.effects import MarginalAverages
from fwl.api.coefficients import CoefficientResult
from fwl.inference.table import CoefficientTable
from fwl.models.likelihood import Likelihood

if TYPE_CHECKING:
    import pandas as pd

    from fwl.present.summary import Summary
    from fwl.present.tables.column import TableColumn


class MarginalEffects(CoefficientResult):
    """How each variable moves the expected outcome, on average over the rows, with the rest held as it is."""

    def __init__(self, likelihood: Likelihood, effects: MarginalAverages) -> None:
        self._likelihood = likelihood
        self._effects = effects

    @property
    def _table(self) -> CoefficientTable:
        return self._effects.table

    def summary(self, level: float = 0.95) -> Summary:
        """The table, which changes are discrete, and what has no effect and why, as text to print."""
        from fwl.present.marginal_effects import summarise

        return summarise(self._likelihood, self._effects, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        from fwl.present.marginal_effects import as_dict

        return as_dict(self._likelihood, self._effects, level)

    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the effects."""
        return self._by_terms(self._effects.matrix)

    @property
    def dropped_terms(self) -> dict[str, str]:
        """The variables and levels that have no marginal effect, with the reason."""
        return dict(self._effects.dropped)

    def _table_column(self) -> TableColumn:
        from fwl.present.likelihood import table_column

        column = table_column(self._likelihood)
        return replace(column, coefficients=self._table, method=f"{column.method}, marginal effects")
