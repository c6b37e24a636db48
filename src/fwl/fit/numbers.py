"""A fit's coefficients, statistics and rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.estimation.rows import fitted_values, leverage_rows, residuals, row_batches
from fwl.inference.result import Result

if TYPE_CHECKING:
    import pandas as pd

    from fwl.present.summary import Summary


class Numbers:
    """The part of `Fit` that reads results off its record."""

    def __init__(self, result: Result) -> None:
        self._result = result

    def _index(self) -> pd.Index:
        import pandas as pd

        return pd.Index(self._result.terms, name="term")

    def _series(self, values: np.ndarray, name: str) -> pd.Series:
        import pandas as pd

        return pd.Series(values, self._index(), name=name, copy=False)

    def coef(self) -> pd.Series:
        """The coefficients by term; NaN for a term that is not identified."""
        return self._series(self._result.coefficients, "estimate")

    def se(self) -> pd.Series:
        """The standard errors by term."""
        return self._series(self._result.std_errors, "std_error")

    def tstat(self) -> pd.Series:
        """The t statistics by term."""
        return self._series(self._result.statistics, "statistic")

    def pvalue(self) -> pd.Series:
        """The two-sided p-values by term."""
        return self._series(self._result.table()["p_value"], "p_value")

    def df(self) -> pd.Series:
        """The degrees of freedom of each t statistic. Under `cluster=` alone, its effective clusters less one."""
        return self._series(self._result.df, "df")

    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients. `with_vcov` gives another kind."""
        import pandas as pd

        return pd.DataFrame(self._result.by_term(self._result.covariance.matrix), self._index(), self._index())

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals by term, as columns `conf_low` and `conf_high`."""
        return self.tidy(level).set_index("term")[["conf_low", "conf_high"]]

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """A row per term: `term, estimate, std_error, statistic, p_value, conf_low, conf_high`."""
        import pandas as pd

        return pd.DataFrame(self._result.table(level))

    def summary(self, level: float = 0.95) -> Summary:
        """The table, the covariance used, and the rows and terms dropped and why, as text to print."""
        from fwl.present.summary import summarise

        return summarise(self._result, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        from fwl.present.summary import as_dict

        return as_dict(self._result, level)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    @property
    def formula(self) -> str:
        """The formula as it was given."""
        return self._result.design.spec.formula

    @property
    def nobs(self) -> int:
        """The number of observations used: rows, or the sum of frequency weights."""
        return self._result.estimate.nobs

    @property
    def df_resid(self) -> int:
        """`nobs` less the rank of the whole design, absorbed effects included."""
        return self._result.estimate.df_resid

    @property
    def rss(self) -> float:
        """The weighted sum of squared residuals."""
        return self._result.estimate.rss

    @property
    def r2(self) -> float:
        """R² of the whole model: about the mean, or about zero if the model spans no constant."""
        return self._result.r2

    @property
    def r2_adjusted(self) -> float:
        """R² corrected for the rank of the whole design."""
        return 1 - (1 - self.r2) * (self.nobs - self._result.design.has_constant) / self.df_resid

    @property
    def r2_within(self) -> float:
        """R² of the variation that the absorbed effects leave; NaN if nothing is absorbed."""
        return self._result.r2_within

    @property
    def dropped_terms(self) -> dict[str, str]:
        """The terms, controls and instruments that were left out, with the reason."""
        return dict(self._result.model.dropped)

    @property
    def dropped_rows(self) -> dict[str, int]:
        """The number of input rows that were left out, by reason."""
        return self._result.design.sample.dropped_rows

    def resid(self) -> Any:
        """A residual per input row: NaN for an unusable row, 0 for a singleton.

        A Series on the input's index for pandas and Dask, and otherwise an array.
        """
        return residuals(self._result.estimate)

    def fitted(self) -> Any:
        """A fitted value per input row, absorbed effects included, laid out like `resid()`."""
        return fitted_values(self._result.estimate)

    def row_batches(self) -> Iterator[dict[str, np.ndarray]]:
        """`fitted` and `resid` for consecutive runs of input rows, for data too large to hold them all."""
        return row_batches(self._result.estimate)

    def leverage(self) -> Any:
        """The leverage of each input row in the whole design, laid out like `resid()`; 1 for a singleton."""
        return leverage_rows(self._result.estimate)
