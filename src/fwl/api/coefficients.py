"""What every result with coefficients offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.checks import described, is_names
from fwl.errors import FwlError, NotEstimable, unknown
from fwl.formula.code_text import as_spaced_in
from fwl.inference.table import CoefficientTable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fwl.columns.level_terms import LevelTerm
    from fwl.inference.combinations import SumSpread
    from fwl.models.period_means import PeriodMeans
    from fwl.models.regress import Regression
    from fwl.present.summary import Summary
    from fwl.present.tables.column import TableColumn
    from fwl.present.term_names import Choice


class Summarised(ABC):
    """A result that shows as its summary, at a prompt and in a notebook."""

    @abstractmethod
    def summary(self) -> Summary:
        """The figures and what they mean, as text to print."""

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html


class CoefficientResult(Summarised):
    """A result with an estimate and a standard error for each of its terms."""

    @property
    @abstractmethod
    def _table(self) -> CoefficientTable:
        """The reported terms."""

    @abstractmethod
    def summary(self, level: float = 0.95) -> Summary:
        """The table, the standard errors used, and what was left out and why, as text to print."""

    @abstractmethod
    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""

    def coef(self) -> pd.Series:
        """The coefficients by term; NaN for a term that is not identified."""
        return self._by_term(self._table.estimates, "estimate")

    def se(self) -> pd.Series:
        """The standard errors by term."""
        return self._by_term(self._table.errors, "std_error")

    def tstat(self) -> pd.Series:
        """The t statistics by term."""
        return self._by_term(self._table.statistics, "statistic")

    def df(self) -> pd.Series:
        """The degrees of freedom of each t statistic. Under `cluster=` alone, its effective clusters less one."""
        return self._by_term(self._table.df, "df")

    def pvalue(self) -> pd.Series:
        """The two-sided p-values by term."""
        return self._by_term(self._table.pvalues, "p_value")

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals by term, as columns `conf_low` and `conf_high`."""
        return self.tidy(level).set_index("term")[["conf_low", "conf_high"]]

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """A row per term: `term, estimate, std_error, statistic, p_value, conf_low, conf_high`."""
        import pandas as pd

        return pd.DataFrame(self._table.columns(level))

    def combine(self, expressions: str | Iterable[str] | Mapping[str, str], level: float = 0.95) -> pd.DataFrame:
        """A row like `tidy()`'s for a function of coefficients, such as `"a + 2*b"` or `"a / (1 - b)"`.

        `"mean(rel >= 0)"` and `"sum(rel >= 0)"` take a range of an `i()` term's levels.
        A list gives a row for each, and a dict names the rows. A linear function has the exact test that `test` gives.
        Any other has the delta method's, except that a ratio whose denominator may be near zero has Fieller's.
        """
        import pandas as pd

        from fwl.inference.combinations import combination_row
        from fwl.inference.expressions import linearise
        from fwl.inference.hypotheses.level_ranges import with_aggregates_spelt

        names = [*self._table.terms, *self._unidentified]
        rows = []
        for name, text in _named_expressions(expressions):
            text = with_aggregates_spelt(text, self._level_terms(), taken=names)
            function = linearise(text, names, self._position, self._table.estimates)
            rows.append(combination_row(name, function, self._error_of_sum, level))
        return pd.DataFrame(rows)

    def _plot_coefficients(
        self,
        terms: Choice | None = None,
        ax: Axes | None = None,
        *,
        drop: Choice | None = None,
        labels: Mapping[str, str] | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        seed: int | None = 0,
    ) -> Figure:
        """The coefficients with their intervals; along the levels for an `i()` term. See `fwl.coefplot`."""
        from fwl.api.coefplot import coefplot

        return coefplot(self, terms, ax, drop=drop, labels=labels, level=level, simultaneous=simultaneous, seed=seed)

    # A result with a picture of its own replaces this, whatever its arguments. `fwl.coefplot` still takes it.
    plot: Callable[..., Figure] = _plot_coefficients

    def plot_data(
        self,
        terms: Choice | None = None,
        *,
        drop: Choice | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """The numbers that `fwl.coefplot` draws, with a row for each point."""
        from fwl.api.coefplot import coefplot_data

        return coefplot_data(self, terms, drop=drop, level=level, simultaneous=simultaneous, seed=seed)

    # What tables, plots and `combine` ask of a result. Each has a default that a result may improve on.

    def _table_column(self) -> TableColumn:
        """How `fwl.table` shows this result. Override it to say more than `to_dict()` does."""
        from fwl.present.tables.column import general_column, regression_column

        if (regression := self._least_squares) is not None:
            return regression_column(regression)
        means = self._period_means
        return general_column(
            self._table,
            self.to_dict(),
            method=self.summary().partition("\n")[0].partition(":")[0],
            spec=means.spec if means else None,
            weights=means.weights if means else None,
        )

    def _level_terms(self) -> Sequence[LevelTerm]:
        """The terms whose coefficients a plot draws along their levels."""
        return () if self._least_squares is None else self._least_squares.level_terms

    def _covariance_matrix(self) -> np.ndarray | None:
        """The covariance of the estimates, in the order of `_table`; None if the result has no `vcov()`."""
        vcov = getattr(self, "vcov", None)
        return None if vcov is None else np.asarray(vcov(), float)

    def _error_of_sum(self, weights: np.ndarray, name: str) -> SumSpread:
        """The standard error and degrees of freedom of `weights @ estimates`, which messages call `name`."""
        from fwl.inference.combinations import SumSpread, error_from_matrix, error_in_regression, error_over_periods

        table, used = self._table, np.flatnonzero(weights)
        if len(used) == 1:
            return SumSpread(float(abs(weights[used[0]]) * table.errors[used[0]]), float(table.df[used[0]]))
        if (means := self._period_means) is not None:
            return error_over_periods(means.periods.slopes, means.periods.positions, means.long_run, weights)
        if (regression := self._least_squares) is None:
            return error_from_matrix(table, self._covariance_matrix(), weights)
        identified = weights[~np.isnan(table.estimates)]
        return error_in_regression(regression.estimate, regression.estimator, regression.covariance, identified, name)

    @property
    def _unidentified(self) -> Mapping[str, str]:
        """Why some terms have no coefficient."""
        bases = (level.name for term in self._level_terms() for level in term.levels if level.is_base)
        return dict.fromkeys(bases, "a base, which is zero, so leave it out") | getattr(self, "dropped_terms", {})

    def _position(self, term: str) -> int:
        """Where a term that has a coefficient is in `_table`."""
        terms = self._table.terms
        term = as_spaced_in(term, terms)
        if term not in terms and term not in self._unidentified:
            raise unknown("reported term", term, terms)
        if term not in terms or np.isnan(self._table.estimates[terms.index(term)]):
            raise NotEstimable(f"'{term}' has no coefficient: it is {self._unidentified.get(term, 'not identified')}.")
        return terms.index(term)

    @property
    def _least_squares(self) -> Regression | None:
        """The regression whose coefficients these are, if they are one's."""
        return None

    @property
    def _period_means(self) -> PeriodMeans | None:
        """The regressions by period whose means these are, if they are such means."""
        return None

    def _by_terms(self, matrix: np.ndarray) -> pd.DataFrame:
        import pandas as pd

        terms = pd.Index(self._table.terms, name="term")
        return pd.DataFrame(matrix.copy(), terms, terms)

    def _by_term(self, values: np.ndarray, name: str) -> pd.Series:
        import pandas as pd

        index = _index_of(tuple(self._table.terms)).copy(deep=True)
        return pd.Series(values.copy(), index, name=name, copy=False)


Results = CoefficientResult | Iterable[CoefficientResult] | Mapping[Any, CoefficientResult]


def named_results(fits: Any, function: str, *, second: Any = None) -> list[tuple[str, CoefficientResult]]:
    """One result, a list or a dict of them, each under its heading. `second` is the call's next argument."""
    if isinstance(fits, Mapping):
        named = [(str(heading), fit) for heading, fit in fits.items()]
    else:
        named = [(f"({place})", fit) for place, fit in enumerate(fits if isinstance(fits, Iterable) else [fits], 1)]
    are_results = named and all(isinstance(fit, CoefficientResult) for _, fit in named)
    if not are_results or isinstance(second, CoefficientResult):
        raise FwlError(
            f"{function} takes a list or a dict of results with coefficients, such as the fits from fwl.regress, "
            f"as in fwl.{function}([fit1, fit2])."
        )
    return named


def _named_expressions(expressions: Any) -> list[tuple[str, str]]:
    """The argument of `combine`, as each row's name and expression."""
    if isinstance(expressions, Iterator):
        expressions = list(expressions)
    texts = list(expressions.values()) if isinstance(expressions, Mapping) else expressions
    if not is_names(texts) or not len(texts):
        raise FwlError(
            f"combine takes an expression such as 'a + 2*b', or a list or dict of them, not {described(expressions)}."
        )
    if isinstance(expressions, Mapping):
        return [(str(name), text) for name, text in expressions.items()]
    return [(text, text) for text in ([texts] if isinstance(texts, str) else texts)]


@lru_cache(maxsize=32)
def _index_of(terms: tuple[str, ...]) -> pd.Index:
    """Names as an index, which pandas takes far longer to make than to copy. Hand out only copies."""
    import pandas as pd

    return pd.Index(list(terms), name="term")
