"""The outcome and some regressors, net of everything else in the model."""

from __future__ import annotations

from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.analysis.cloud import BINS, Cloud, Line, cloud_of
from fwl.analysis.coefficients import coefficients_of, estimate_of
from fwl.analysis.names import Names, others_than, regressors_of
from fwl.checks import whole_number
from fwl.errors import FwlError, unknown
from fwl.estimation.rows import among_input, combination_rows
from fwl.estimation.solve import Estimate, solve
from fwl.estimation.variation import total_squares
from fwl.inference.table import CoefficientTable
from fwl.linalg.select import select
from fwl.models.regress import Regression
from fwl.projection.sweep import rows_of
from fwl.sample.partition import Reweighting, SamplePartition

if TYPE_CHECKING:
    import pandas as pd


class PartialRegression:
    """The short regression of the theorem. Figures are numbers for one term, and Series by term for a block.

    With instruments it is that of the second stage, in which each endogenous term is its first stage's fitted values.
    """

    def __init__(self, regression: Regression, terms: Names, before: Estimate | None = None) -> None:
        """If the regression is one among residuals, `before` is a regression among the columns that they came from."""
        self._before = before or regression.estimate
        design = regression.design
        self.regression, self.columns = regression, regressors_of(regression, terms)
        self.terms = [design.columns[column].name for column in self.columns]
        self.outcome = design.columns[regression.roles.outcome].name
        self._single = isinstance(terms, str) and len(self.columns) == 1
        combinations = _in_second_stage(regression, _net_of_others(regression, self.columns))
        # rx and ry as combinations of the design's columns, and then as small vectors with the same cross products.
        self.x_combinations, self.y_combination = combinations[:, :-1], combinations[:, -1]
        self._x, self._y = design.factor.r @ self.x_combinations, design.factor.r @ self.y_combination

    def _labelled(self, values: np.ndarray, name: str) -> Any:
        if self._single:
            return float(values[0])
        import pandas as pd

        return pd.Series(values, pd.Index(self.terms, name="term"), name=name)

    @property
    def is_of_likelihood(self) -> bool:
        """Whether it is about the working regression of a Poisson, logit or probit fit."""
        return isinstance(self.regression.design.sample.rules.weight, Reweighting)

    @property
    def has_influence(self) -> bool:
        """Whether the fit that it came from has `influence()`."""
        return self._before is self.regression.estimate and not self.is_of_likelihood

    def is_instrumented(self, term: str) -> bool:
        """Whether one of `terms` is endogenous."""
        return self.columns[self.terms.index(term)] in self.regression.roles.endogenous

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
        design = self._before.design
        q, r = np.linalg.qr(self._x)
        # The columns that come before, such as a constant, are all that the two designs differ in.
        columns = np.add(self.columns, len(design.columns) - len(self.regression.design.columns))
        totals = np.array([total_squares(self._before, column) for column in columns])
        net_of_constant = design.factor.r[len(design.constant) :, columns]
        within = np.square(net_of_constant).sum(axis=0) if design.effects else totals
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
        return float(np.square(self._x @ self._figures["slope"]).sum() / np.square(self._y).sum())

    def columns_of_table(self) -> dict[str, list[Any]]:
        """A row per term, as plain lists."""
        figures = {"slope": self._figures["slope"], "std_error": self.coefficients.errors} | self._figures
        return {"term": self.terms} | {name: values.tolist() for name, values in figures.items()}

    def cloud(self, term: str | None, movers: int, label: str | None, bins: int | None = None) -> Cloud:
        """The added-variable picture of one term, net of all others, those of its block included."""
        if term is None and len(self.terms) > 1:
            raise FwlError(f"Say which of the block's terms is meant, as in term='{self.terms[0]}'.")
        if not isinstance(movers, Integral) or movers < 0:
            raise FwlError(f"The number of rows to mark must be a whole number, 0 or more, not {movers!r}.")
        if term is not None and not (isinstance(term, str) and term in self.terms):
            raise unknown("term in this block", term, self.terms)
        design, column = self.regression.design, self.columns[0 if term is None else self.terms.index(term)]
        net = _net_of_others(self.regression, [column])
        x, y = _in_second_stage(self.regression, net).T
        slope = float(self._figures["slope"][self.columns.index(column)])
        line = Line(x, y, slope, structural=net.T if self.regression.spec.instruments else None)
        return cloud_of(design, line, float(np.square(design.factor.r @ x).sum()), movers, label, bins)

    def bins(self, bins: int = BINS, *, term: str | None = None) -> pd.DataFrame:
        """The points of `plot(bins=)`: the mean `rx` and `ry`, and the `weight`, of bins of `rx` of about equal weight.

        They show the slope, but distort a curved relation. `Fit.binscatter` shows its shape.
        """
        import pandas as pd

        points = self.cloud(term, 0, None, whole_number(bins, "bins", least=2)).points
        index = pd.RangeIndex(1, len(points.x) + 1, name="bin")
        return pd.DataFrame({"rx": points.x, "ry": points.y, "weight": points.weights}, index)

    def influential(self, count: int = 5, *, term: str | None = None, label: str | None = None) -> pd.DataFrame:
        """The rows that move the slope most: `rx`, `ry` and `pull`, the slope less the slope without that point.

        The other points stay where they are, so `pull` leaves out the row's effect on the controls' coefficients
        and the absorbed effects. For least squares, `Fit.influence` gives the exact coefficient without each row.
        Rows are named by the pandas index, by position, or by the column or columns in `label`.
        """
        import pandas as pd

        rows = self.cloud(term, count, label).movers
        index = pd.Index(rows.labels, name=label if isinstance(label, str) else "row", tupleize_cols=False)
        return pd.DataFrame({"rx": rows.x, "ry": rows.y, "pull": rows.pull}, index)


def _net_of_others(regression: Regression, columns: list[int]) -> np.ndarray:
    """Combinations for the residuals of some regressors, and last of the outcome, on the fit's other regressors."""
    design, instruments = regression.design, regression.estimate.instruments
    r = design.factor.r
    if instruments is not None:
        r = design.factor.select(instruments).q.T @ r
    chosen = select(r, design.factor.noise, others_than(regression, columns))
    wanted = [*columns, regression.roles.outcome]
    combinations = np.column_stack([design.unit(column) for column in wanted])
    combinations[chosen.kept] -= chosen.inverse @ (chosen.q.T @ r[:, wanted])
    return combinations


def _in_second_stage(regression: Regression, combinations: np.ndarray) -> np.ndarray:
    """Combinations of columns, with the first stage's fitted values in the place of each endogenous term."""
    instruments = regression.estimate.instruments
    if instruments is None:
        return combinations
    fitted = combinations.copy()
    for column in regression.stages.endogenous:
        fitted -= np.outer(solve(regression.design, column, instruments, []).residual, combinations[column])
    return fitted
