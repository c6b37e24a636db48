"""`Fit`, which `regress` returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fwl.api import understanding
from fwl.api.formula_result import FormulaResult
from fwl.errors import FwlError, UnknownName
from fwl.estimation.predict import predict
from fwl.estimation.rows import fitted_values, leverage_rows, residuals, row_batches
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.inference.hypotheses.bootstrap import Bootstrap, wild_bootstrap
from fwl.inference.hypotheses.instruments import AndersonRubin
from fwl.inference.hypotheses.test import Test
from fwl.models.regress import infer

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from fwl.api.variance_components import VarianceComponents
    from fwl.present.summary import Summary


class Fit(FormulaResult):
    """A regression by least squares or two-stage least squares. Get one from `regress`."""

    def summary(self, level: float = 0.95) -> Summary:
        """The table, the covariance used, and the rows and terms dropped and why, as text to print."""
        from fwl.present.summary import summarise

        return summarise(self._regression, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        from fwl.present.summary import as_dict

        return as_dict(self._regression, level)

    @property
    def rss(self) -> float:
        """The weighted sum of squared residuals."""
        return self._regression.estimate.rss

    @property
    def r2(self) -> float:
        """R² of the whole model: about the mean, or about zero if the model spans no constant."""
        return self._regression.r2

    @property
    def r2_adjusted(self) -> float:
        """R² corrected for the rank of the whole design."""
        return self._regression.r2_adjusted

    @property
    def r2_within(self) -> float:
        """R² of the variation that the absorbed effects leave; NaN if nothing is absorbed."""
        return self._regression.r2_within

    def resid(self) -> Any:
        """A residual per input row: NaN for an unusable row, 0 for a singleton.

        A Series on the input's index for pandas and Dask, and otherwise an array.
        """
        return residuals(self._regression.estimate)

    def fitted(self) -> Any:
        """A fitted value per input row, absorbed effects included, laid out like `resid()`."""
        return fitted_values(self._regression.estimate)

    def row_batches(self) -> Iterator[dict[str, np.ndarray]]:
        """`fitted` and `resid` for consecutive runs of input rows, for data too large to hold them all."""
        return row_batches(self._regression.estimate)

    def leverage(self) -> Any:
        """The leverage of each input row in the whole design, laid out like `resid()`; 1 for a singleton."""
        return leverage_rows(self._regression.estimate)

    def with_vcov(self, vcov: Vcov = None, cluster: Cluster = None) -> Fit:
        """The same fit under another covariance, without solving again. The arguments are those of `regress`."""
        if vcov is None and cluster is None:
            raise FwlError("with_vcov needs vcov=, cluster= or both.")
        sample = self._regression.design.sample
        estimator = choose_estimator(vcov, cluster, sample.source)
        try:
            with sample.checked():
                return Fit(infer(self._regression.spec, self._regression.model, estimator))
        except UnknownName as error:
            raise UnknownName(
                f"{error} A fit sees the data as it was when fitted, and a pickled fit only the columns that it used. "
                "For any other column, call regress again."
            ) from None

    def wild_bootstrap(
        self,
        term: str,
        reps: int = 9999,
        seed: int | None = 0,
        *,
        weights: str = "rademacher",
        value: float = 0.0,
        level: float = 0.95,
        cluster: str | None = None,
    ) -> Bootstrap:
        """The restricted wild cluster bootstrap test that a coefficient equals `value`, and its inverted interval.

        `weights` is `"rademacher"` or `"webb"`. If there are at most `reps` possible draws, all are used. The clusters
        are the fit's own unless `cluster` names others.
        """
        regression = self._regression
        source = regression.design.sample.source
        estimator = regression.estimator if cluster is None else choose_estimator(None, cluster, source)
        position = regression.position(term)
        return wild_bootstrap(
            regression.estimate, position, estimator, reps=reps, seed=seed, weights=weights, value=value, level=level
        )

    def first_stage(self) -> pd.DataFrame:
        """The strength of the instruments, with a row per endogenous term.

        `f` is the classical F of the excluded instruments and `robust_f` their Wald F under the fit's covariance.
        `effective_f` is Montiel Olea and Pflueger's. `conditional_f` is Sanderson and Windmeijer's, the one to read
        when there are several endogenous terms. `kleibergen_paap_f`, the rk Wald F, is about all the terms together,
        so it is the same in every row; under iid errors it is Cragg and Donald's F.
        """
        import pandas as pd

        return pd.DataFrame(self._regression.stages.strength).set_index("term")

    def stage(self, term: str | None = None) -> Fit:
        """The first stage of an endogenous term, which need not be named if there is only one.

        It is the term's regression on the exogenous terms and the instruments, with this fit's rows, weights,
        controls, absorbed effects and kind of covariance.
        """
        from fwl.models.stages import first_stage

        return Fit(first_stage(self._regression, term))

    def reduced_form(self) -> Fit:
        """The outcome's regression on the exogenous terms and the instruments, in all else like `stage`."""
        from fwl.models.stages import reduced_form

        return Fit(reduced_form(self._regression))

    def endogeneity(self) -> Test:
        """The test that the endogenous terms are exogenous after all, under the fit's covariance.

        It tests the first stages' residuals as further regressors. Under iid errors it is Wu and Hausman's F.
        """
        return self._regression.stages.endogeneity()

    def underid(self) -> Test:
        """The test that the instruments do not identify the model: Kleibergen and Paap's rk LM, or Anderson's."""
        return self._regression.stages.underidentification()

    def overid(self) -> Test:
        """The overidentification test: Sargan's under iid errors, and otherwise Hansen's J."""
        return self._regression.stages.overidentification()

    def anderson_rubin(self, value: float | Sequence[float] = 0.0, level: float = 0.95) -> AndersonRubin:
        """The test that the endogenous terms' coefficients equal `value`, valid however weak the instruments are.

        With one endogenous term, `conf_set` holds the intervals, perhaps unbounded, of values that it does not reject.
        """
        return self._regression.stages.anderson_rubin(value, level)

    def predict(self, data: Any = None) -> Any:
        """A prediction for each row of `data`, laid out like `resid()`; without `data`, the fitted values.

        It is NaN where a value is missing or the fit does not identify it: at a level that was not in the sample,
        across blocks of effects that are not connected, or where a term dropped as collinear stops being so.
        """
        return self.fitted() if data is None else predict(self._regression.estimate, data)

    def variance_components(
        self,
        leave_out: str = "match",
        *,
        worker: str | None = None,
        firm: str | None = None,
        stayers: str = "like-movers",
        draws: int | None = None,
        seed: int = 0,
    ) -> VarianceComponents:
        """The variances and the covariance of worker and firm effects, as estimated and with the leave-out correction.

        If the fit's rows are not leave-out connected, the model is fitted again on those that are, with a warning.

        Args:
            leave_out: `"match"` lets the errors of a worker at a firm be correlated; `"row"` takes all as independent.
            worker, firm: Absorbed effects. By default the worker has the most levels, and the firm the next most.
            stayers: The errors of a worker who never moves covary `"like-movers"`, or are `"independent"`.
            draws: How many random projections to use. By default none where exact leverage is in reach, and else 200.
            seed: Of the random projections.
        """
        from fwl.api.variance_components import VarianceComponents
        from fwl.models.variance_components import ComponentOptions, decompose

        options = ComponentOptions(
            leave_out=leave_out, worker=worker, firm=firm, stayers=stayers, draws=draws, seed=seed
        )
        return VarianceComponents(decompose(self._regression, options))

    partial = understanding.partial
    binscatter = understanding.binscatter
    implied_weights = understanding.implied_weights
    influence = understanding.influence
    explain = understanding.explain
    f_test = understanding.f_test
    omitted_bias = understanding.omitted_bias
    sensitivity = understanding.sensitivity
    report = understanding.report
