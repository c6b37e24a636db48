"""Estimates with their standard errors, and the t tests and intervals that follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.inference.covariance.estimator import Covariance
from fwl.inference.distributions import t_critical, t_pvalue


@dataclass(frozen=True, kw_only=True)
class CoefficientTable:
    """A row per term. NaN stands for an estimate, an error or degrees of freedom that the data do not give."""

    terms: list[str]
    estimates: np.ndarray
    errors: np.ndarray
    df: np.ndarray

    @classmethod
    def of(cls, estimate: Estimate, covariance: Covariance) -> CoefficientTable:
        """A regression's reported coefficients."""
        errors = np.sqrt(covariance.matrix.diagonal())
        return cls(terms=estimate.names, estimates=estimate.coefficients, errors=errors, df=covariance.each_df)

    def select(self, terms: Sequence[str]) -> CoefficientTable:
        """The rows of some terms, with NaN for those that the table lacks."""
        if list(terms) == self.terms:
            return self
        row_of = {term: row for row, term in enumerate(self.terms)}
        rows = [row_of.get(term, -1) for term in terms]
        estimates, errors, df = (np.append(values, np.nan)[rows] for values in (self.estimates, self.errors, self.df))
        return CoefficientTable(terms=list(terms), estimates=estimates, errors=errors, df=df)

    @property
    def statistics(self) -> np.ndarray:
        """The t statistics; NaN in an exact fit."""
        return self.estimates / np.where(self.errors > 0, self.errors, np.nan)

    @property
    def pvalues(self) -> np.ndarray:
        """The two-sided p-values."""
        return t_pvalue(self.statistics, self.df)

    def margins(self, level: float) -> np.ndarray:
        """Half the width of each confidence interval."""
        return t_critical(level, self.df) * self.errors

    def columns(self, level: float = 0.95) -> dict[str, Any]:
        """The columns of `tidy()`."""
        margins = self.margins(level)
        return {
            "term": list(self.terms),
            "estimate": self.estimates.copy(),
            "std_error": self.errors.copy(),
            "statistic": self.statistics,
            "p_value": self.pvalues,
            "conf_low": self.estimates - margins,
            "conf_high": self.estimates + margins,
        }
