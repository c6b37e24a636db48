"""The outcome and some regressors, net of everything else in the model."""

from __future__ import annotations

from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.analysis.cloud import Cloud, Line, cloud_of
from fwl.analysis.coefficients import coefficients_of, estimate_of
from fwl.analysis.names import Names, others_than, regressors_of, require_least_squares
from fwl.errors import FwlError, unknown
from fwl.estimation.rows import among_input, combination_rows
from fwl.estimation.solve import solve
from fwl.estimation.variation import total_squares
from fwl.inference.table import CoefficientTable
from fwl.models.regress import Regression
from fwl.projection.sweep import rows_of
from fwl.sample.partition import SamplePartition

if TYPE_CHECKING:
    import pandas as pd


class PartialRegression:
    """The short regression of the theorem. Figures are numbers for one term, and Series by term for a block."""

    def __init__(self, regression: Regression, terms: Names) -> None:
        require_least_squares(regression, "Partialling out one term")
        design = regression.design
        self.regression, self.columns = regression, regressors_of(regression, terms)
        self.terms = [design.columns[column].name for column in self.columns]
        self.outcome = design.columns[regression.roles.outcome].name
        self._single = isinstance(terms, str) and len(self.columns) == 1
        others = others_than(regression, self.columns)
        chosen = design.factor.select(others)
        wanted = [*self.columns, regression.roles.outcome]
        combinations = np.eye(len(design.columns))[:, wanted]
        combinations[chosen.kept] -= chosen.inverse @ (chosen.q.T @ design.factor.r[:, wanted])
        # rx and ry as combinations of the design's columns, and then as small vectors with the same cross products.
        self.x_combinations, self.y_combination = combinations[:, :-1], combinations[:, -1]
        self._x, self._y = design.factor.r @ self.x_combinations, design.factor.r @ self.y_combination

    def _labelled(self, values: np.ndarray, name: str) -> Any:
        if self._single:
            return float(values[0])
        import pandas as pd

        return pd.Series(values, pd.Index(self.terms, name="term"), name=name)

    @cached_property
    def rx(self) -> Any:
        """The term's residuals, laid out like `Fit.resid()`; for a block, a frame with a column per term."""
        design = self.regression.design
        if self._single:
            return combination_rows(design, self.x_combinations[:, 0], self.terms[0])
        reader, matrix, terms = design.swept.reader, self.x_combinations, self.terms

        def compute(partition: SamplePartition, part: Any) -> dict[str, np.ndarray]:
            return dict(
                zip(terms, among_input(partition, part, rows_of(reader, partition, matrix), 0.0).T, strict=True)
            )

        return design.sample.frame(compute, terms, design.swept.variables)

    @cached_property
    def ry(self) -> Any:
        """The outcome's residuals, laid out like `Fit.resid()`."""
        return combination_rows(self.regression.design, self.y_combination, self.outcome)

    @cached_property
    def coefficients(self) -> CoefficientTable:
        """The full model's estimates for these terms."""
        return coefficients_of(self.regression, self.columns)

    @cached_property
    def _figures(self) -> dict[str, np.ndarray]:
        design = self.regression.design
        q, r = np.linalg.qr(self._x)
        totals = np.array([total_squares(self.regression.estimate, column) for column in self.columns])
        within = np.square(design.factor.r[:, self.columns]).sum(axis=0) if design.effects else totals
        variances = estimate_of(self.regression, self.columns).bread.diagonal()
        return {
            "slope": np.linalg.solve(r, q.T @ self._y),
            "surviving": np.square(self._x).sum(axis=0) / totals,
            "vif": totals * variances,
            "vif_within": within * variances,
        }

    @property
    def slope(self) -> Any:
        """The slope of `ry` on `rx`, which is the full model's coefficient."""
        return self._labelled(self._figures["slope"], "slope")

    @property
    def std_error(self) -> Any:
        """The full model's standard error, under the fit's covariance."""
        return self._labelled(self.coefficients.errors, "std_error")

    @property
    def surviving(self) -> Any:
        """The share of the term's variation that is left in `rx`."""
        return self._labelled(self._figures["surviving"], "surviving")

    @property
    def vif(self) -> Any:
        """How many times all other regressors and the absorbed effects inflate the coefficient's variance."""
        return self._labelled(self._figures["vif"], "vif")

    @property
    def vif_within(self) -> Any:
        """The inflation that the other regressors cause once the absorbed effects are out."""
        return self._labelled(self._figures["vif_within"], "vif_within")

    @property
    def partial_r2(self) -> float:
        """The share of the variation in `ry` that `rx` explains; NaN if nothing is left of the outcome."""
        if np.linalg.norm(self._y) <= self.regression.design.factor.noise @ np.abs(self.y_combination):
            return np.nan
        explained = np.square(self._x @ self._figures["slope"]).sum()
        return float(explained / (explained + self.regression.estimate.rss))

    def columns_of_table(self) -> dict[str, list[Any]]:
        """A row per term, as plain lists."""
        figures = {"slope": self._figures["slope"], "std_error": self.coefficients.errors} | self._figures
        return {"term": self.terms} | {name: values.tolist() for name, values in figures.items()}

    def cloud(self, term: str | None, movers: int, label: str | None) -> Cloud:
        """The added-variable picture of one term, net of all others, those of its block included."""
        if not isinstance(movers, Integral) or movers < 0:
            raise FwlError(f"The number of rows to mark must be a whole number, 0 or more, not {movers!r}.")
        if term is not None and not (isinstance(term, str) and term in self.terms):
            raise unknown("term in this block", term, self.terms)
        design, column = self.regression.design, self.columns[0 if term is None else self.terms.index(term)]
        others = others_than(self.regression, [column])
        x, y = (solve(design, target, others, []) for target in (column, self.regression.roles.outcome))
        slope = float(self._figures["slope"][self.columns.index(column)])
        return cloud_of(design, Line(x.residual, y.residual, slope), x.rss, movers, label)

    def influential(self, count: int = 5, *, term: str | None = None, label: str | None = None) -> pd.DataFrame:
        """The rows that move the slope most: `rx`, `ry` and `pull`, the slope less the slope without that point.

        The other points stay where they are, so `pull` leaves out the row's effect on the controls' coefficients.
        Rows are named by the pandas index, by position, or by the column or columns in `label`.
        """
        import pandas as pd

        if term is None and len(self.terms) > 1:
            raise FwlError(f"Say which of the block's terms is meant, as in term='{self.terms[0]}'.")
        rows = self.cloud(term, count, label).movers
        index = pd.Index(rows.labels, name=label if isinstance(label, str) else "row", tupleize_cols=False)
        return pd.DataFrame({"rx": rows.x, "ry": rows.y, "pull": rows.pull}, index)
