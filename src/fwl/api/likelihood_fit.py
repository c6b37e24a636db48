"""`LikelihoodFit`, which `poisson`, `logit` and `probit` return."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.api.fit import Fit
from fwl.api.formula_result import FormulaResult
from fwl.checks import flag, name_list
from fwl.errors import FwlError
from fwl.estimation.likelihood import rows
from fwl.estimation.likelihood.families import PROBIT
from fwl.estimation.separation.rows import separated_rows
from fwl.inference.covariance.information import for_likelihood
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.models.likelihood import Likelihood, uncorrected

if TYPE_CHECKING:
    import pandas as pd

    from fwl.analysis.names import Names
    from fwl.api.analyses import Partial
    from fwl.api.marginal_effects import MarginalEffects
    from fwl.present.summary import Summary
    from fwl.present.tables.column import TableColumn

_SUMS_OF_SQUARES = "it is made of sums of squares. See pseudo_r2, deviance and loglik"
_NO_INSTRUMENTS = "it is about instruments"
# What a least-squares fit has, and why a likelihood model does not.
_ONLY_LEAST_SQUARES = {
    **dict.fromkeys(("r2", "r2_adjusted", "r2_within", "rss"), _SUMS_OF_SQUARES),
    **dict.fromkeys(("first_stage", "stage", "reduced_form", "endogeneity", "underid", "overid"), _NO_INSTRUMENTS),
    "anderson_rubin": _NO_INSTRUMENTS,
    "f_test": "it compares sums of squares. Use test(), a Wald test under the fit's covariance",
    "explain": "its routes hold the weights fixed, and here they depend on the coefficients. See partial()",
    "omitted_bias": "leaving a term out changes the weights too, so the bias is no product of two slopes",
    "sensitivity": "its bounds rest on the omitted-variable formula, which does not hold under a link",
    "binscatter": "it takes the rest of the model out by subtraction. Use partial(term).bins(), or i(x, bin=)",
    "implied_weights": "under a link a coefficient is no weighted mean of effects. See partial()",
    "influence": "leaving rows out changes the weights too, so no formula gives the refit. Refit with where=",
    "leverage": "the fitted values are not linear in the outcome",
    "wild_bootstrap": "it flips the signs of residuals, which gives outcomes that the model cannot have",
    "report": "its analyses rest on the algebra of least squares. Use summary() and partial()",
}


class OnlyLeastSquares(FwlError, AttributeError):
    """Something that a least-squares fit has and a likelihood model has not."""


class LikelihoodFit(FormulaResult):
    """A model of counts or choices, fitted by maximum likelihood. Get one from `poisson`, `logit` or `probit`."""

    def __init__(self, likelihood: Likelihood) -> None:
        super().__init__(likelihood.regression)
        self._likelihood = likelihood

    def summary(self, level: float = 0.95) -> Summary:
        """The table, the covariance used, and the rows and terms dropped and why, as text to print."""
        from fwl.present.likelihood import summarise

        return summarise(self._likelihood, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        from fwl.present.likelihood import as_dict

        return as_dict(self._likelihood, level)

    def tidy(self, level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """A row per term: `term, estimate, std_error, statistic, p_value, conf_low, conf_high`.

        `exponentiate` gives ratios of rates (Poisson) or of odds (logit), with the delta method's standard errors.
        The tests, now of a ratio of one, stay as they are, and the intervals' ends are exponentiated.
        """
        table = super().tidy(level)
        return self._as_ratios(table) if flag(exponentiate, "exponentiate") else table

    def _as_ratios(self, table: pd.DataFrame) -> pd.DataFrame:
        if self._likelihood.options.family is PROBIT:
            raise FwlError("The exponential of a probit coefficient is no ratio. For odds ratios, use fwl.logit.")
        with np.errstate(over="ignore"):
            ratios = {name: np.exp(table[name]) for name in ("estimate", "conf_low", "conf_high")}
        return table.assign(**ratios, std_error=ratios["estimate"] * table["std_error"])

    @property
    def loglik(self) -> float:
        """The log likelihood of the rows used, each times its weight."""
        return self._likelihood.goodness.loglik

    @property
    def deviance(self) -> float:
        """Twice the log likelihood that is lost against a perfect fit."""
        return self._likelihood.goodness.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance, in the same rows, of an intercept and any offset."""
        return self._likelihood.goodness.null_deviance

    @property
    def pseudo_r2(self) -> float:
        """McFadden's: one less the ratio of `loglik` to that of an intercept and any offset."""
        return self._likelihood.goodness.pseudo_r2

    @property
    def separated(self) -> Any:
        """For each input row, whether it was dropped because the model predicts its outcome perfectly."""
        maximum = self._likelihood.maximum
        return separated_rows(maximum.sample, self._regression.spec.outcome, binary=maximum.problem.family.binary)

    def resid(self, kind: str = "response") -> Any:
        """A residual per input row, laid out like `Fit.resid()`. No kind has the weights in it.

        `kind` is `"response"`, the outcome less its fitted mean; `"pearson"`, that over its standard deviation;
        `"working"`, that over the mean's slope in the index; or `"deviance"`, the signed root of the row's deviance.
        """
        return rows.residuals(self._likelihood.maximum, kind)

    def fitted(self, scale: str = "response") -> Any:
        """Each input row's expected outcome, or with `scale="link"` its linear index, effects and offset included."""
        return rows.fitted_values(self._likelihood.maximum, scale)

    def row_batches(self) -> Iterator[dict[str, np.ndarray]]:
        """`fitted` and `resid` for consecutive runs of input rows, for data too large to hold them all."""
        return rows.row_batches(self._likelihood.maximum)

    def predict(self, data: Any = None, scale: str = "response") -> Any:
        """`fitted` for the rows of `data`, which needs any offset or exposure. It is NaN where `Fit.predict` is."""
        from fwl.estimation.likelihood.predict import predict

        if data is None:
            return self.fitted(scale)
        return predict(self._likelihood.maximum.problem, self._regression.estimate, data, scale)

    def with_vcov(self, vcov: Vcov = None, cluster: Cluster = None) -> LikelihoodFit:
        """The same fit under another covariance, without solving again."""
        if vcov is not None or cluster is not None:
            vcov, cluster = for_likelihood(choose_estimator(vcov, cluster, self._regression.design.sample.source)), None
        regression = Fit(self._regression).with_vcov(vcov, cluster)._regression
        return LikelihoodFit(self._likelihood.with_regression(regression))

    def marginal_effects(self, variables: str | Iterable[str] | None = None) -> MarginalEffects:
        """How each variable moves the expected outcome, averaged over the rows, under the fit's covariance.

        A number has its derivative through all the terms that it is in, a dummy its change from 0 to 1, and a category
        each level's change from the base. By default they are the variables of the reported terms.
        """
        from fwl.analysis.marginal.effects import average_effects
        from fwl.api.marginal_effects import MarginalEffects

        names = None if variables is None else name_list(variables, "variables")
        return MarginalEffects(self._likelihood, average_effects(self._likelihood, names))

    def partial(self, terms: Names) -> Partial:
        """`Fit.partial` of the last working regression, whose slopes are the maximum likelihood estimates.

        Its outcome is the linear index plus the working residual, and its weights are each row's information.
        The estimates are those before any correction of their bias.
        """
        from fwl.api.analyses import Partial

        return Partial(uncorrected(self._likelihood), terms)

    def _table_column(self) -> TableColumn:
        from fwl.present.likelihood import table_column

        return table_column(self._likelihood)

    def __maketables_stat__(self, key: str) -> Any:
        if key in ("N", "df_resid", "se_type"):
            return super().__maketables_stat__(key)
        return {"ll": self.loglik, "deviance": self.deviance, "pseudo_r2": self.pseudo_r2}.get(key)

    if not TYPE_CHECKING:  # or any misspelt name would pass the type checker

        def __getattr__(self, name: str) -> Any:
            if name in _ONLY_LEAST_SQUARES:
                raise OnlyLeastSquares(f"{name} is only for least squares: {_ONLY_LEAST_SQUARES[name]}.")
            return object.__getattribute__(self, name)
