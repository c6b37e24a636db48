"""`factor_model` and its result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fwl.api.keywords import knowing_other_names
from fwl.api.period_result import PeriodResult
from fwl.checks import name_list
from fwl.formula.variable import column
from fwl.inference.covariance.long_run import LongRun
from fwl.models.factors.fit import FactorModelRecord, fit_factor_model
from fwl.models.factors.rows import by_input_row, row_batches, specific_rule, specific_variances, weight_rule
from fwl.sample.labels import own_labels
from fwl.sample.row_filter import Where
from fwl.sample.values import Beforehand

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fwl.present.summary import Summary


class FactorModel(PeriodResult):
    """Factor returns by period, and what follows from them. `coef()` holds their means. Get one from `factor_model`."""

    def __init__(self, record: FactorModelRecord) -> None:
        super().__init__(record.means)
        self._factors = record

    def returns(self) -> pd.DataFrame:
        """A row per period in time order, and a column for `Market`, each term and each `effect::level`.

        A return is NaN where the period's rows do not determine it; `unidentified()` says why.
        """
        return self.by_period()

    def specific(self) -> Any:
        """Each input row's return less what the factors and controls explain; NaN for a row that was left out."""
        return by_input_row(self._factors, specific_rule(self._factors), "specific")

    def portfolio(self, factor: str) -> Any:
        """Each input row's weight in a factor's return: within a period, weights times returns sum to that return.

        It is NaN for a row that was left out, and throughout a period in which the factor's return is.
        """
        return by_input_row(self._factors, weight_rule(self._factors, factor), factor)

    def batches(self, portfolios: str | Iterable[str] = ()) -> Iterator[dict[str, np.ndarray]]:
        """`specific`, and `FACTOR_weight` for some factors, as consecutive batches of rows. Few are held at a time."""
        rules = {"specific": specific_rule(self._factors)}
        for factor in name_list(portfolios, "portfolios", allow_empty=True):
            rules[f"{factor}_weight"] = weight_rule(self._factors, factor)
        return row_batches(self._factors, rules)

    def covariance(self) -> pd.DataFrame:
        """The covariance of one period's factor returns, which is positive semi-definite.

        It is `returns().cov()`, except where gaps make that impossible: then the correlations of the factors with the
        shorter histories move as little as they must. A factor with under two returns has NaN.
        """
        import pandas as pd

        names = self._record.periods.terms
        return pd.DataFrame(self._factors.covariance(), names, names)

    def specific_variance(self, by: str) -> pd.Series:
        """The sample variance of the specific returns of each level of the column `by`, such as each stock."""
        import pandas as pd

        found = specific_variances(self._factors, by)
        labels = own_labels(self._factors.sample.source, column(by), found.labels)
        return pd.Series(found.variances, pd.Index(labels, name=by), name="specific_variance")

    def unidentified(self) -> pd.DataFrame:
        """A row for each NaN in `returns()`: its `period`, its `factor` and the `reason`."""
        import pandas as pd

        from fwl.present.factor_model import find_gaps

        gaps, periods = find_gaps(self._factors), self._record.periods
        labels, factors = pd.Index(periods.labels)[gaps.periods], pd.Index(periods.terms)[gaps.factors]
        return pd.DataFrame({"period": labels, "factor": factors, "reason": gaps.reasons})

    def summary(self, level: float = 0.95) -> Summary:
        """The tests of the mean returns, the constraint, and what was left out and why, as text to print."""
        from fwl.present.factor_model import summarise_factors

        return summarise_factors(self._factors, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        from fwl.present.factor_model import factors_as_dict

        return factors_as_dict(self._factors, level)

    def plot(self, terms: str | Iterable[str] | None = None, ax: Axes | None = None) -> Figure:
        """The running sum of some factors' returns. By default, up to ten of the market and the styles, or levels."""
        from fwl.present.plots.cumulative import MOST_LINES

        known, styles = self._record.periods.terms, self._factors.design.styles
        if terms is None:
            terms = (known[: 1 + styles] if styles else known)[:MOST_LINES]
        return self._plot(terms, ax, of_returns=True)


@knowing_other_names
def factor_model(
    formula: str,
    data: Any,
    *,
    time: str,
    controls: str | Iterable[str] | None = None,
    where: Where = None,
    unit: str | Sequence[str] | None = None,
    time_step: float | str | None = None,
    weights: str | None = None,
    constrain: str | None = None,
    lags: int | None = None,
    horizon: int | None = None,
    min_size: int | None = None,
    threads: int | None = None,
) -> FactorModel:
    """Regress each period's returns on a market factor, styles, and effects whose returns sum to zero.

    Args:
        formula: Such as `"ret ~ size + value | industry + country"`: the return, the styles, and the effects.
        data, weights, threads: As for `regress`.
        time: The column of periods: numbers, dates, or dates typed as text.
        where, unit, time_step: As for `regress`. With `unit`, the formula and the weights may have lags.
        controls: Further terms, which are fitted in each period and not reported.
        constrain: A column such as market capitalisation. Each effect's returns, weighted by its levels' shares of
            this column, sum to zero in each period. By default the shares are those of `weights`, or else of the rows.
        lags, horizon: For the tests of the mean returns, as for `fama_macbeth`.
        min_size: Skip periods with fewer usable rows than this.
    """
    record = fit_factor_model(
        formula,
        data,
        time=time,
        controls=controls,
        beforehand=Beforehand.of(data, where=where, unit=unit, time=time, time_step=time_step),
        weights=weights,
        constrain=constrain,
        long_run=LongRun.of(lags, horizon),
        min_size=min_size,
        threads=threads,
    )
    return FactorModel(record)
