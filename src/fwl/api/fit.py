"""`Fit`, which `regress` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fwl.api.coefficients import CoefficientResult
from fwl.checks import flag
from fwl.errors import FwlError, UnknownName
from fwl.estimation.predict import predict
from fwl.estimation.rows import fitted_values, leverage_rows, residuals, row_batches
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.inference.hypotheses.bootstrap import Bootstrap, wild_bootstrap
from fwl.inference.hypotheses.instruments import AndersonRubin
from fwl.inference.hypotheses.test import Test
from fwl.inference.table import CoefficientTable
from fwl.models.regress import Regression, infer

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from fwl.analysis.names import Names
    from fwl.analysis.sensitivity import Benchmarks, Multiples
    from fwl.api.analyses import Explanation, NestedTest, OmittedBias, Partial, Sensitivity
    from fwl.data.read import PathLike
    from fwl.present.summary import Summary


class Fit(CoefficientResult):
    """A fitted regression. Get one from `regress`.

    The analyses of a coefficient, from `partial` on, use exactly its rows and weights, and refuse instruments.
    """

    def __init__(self, regression: Regression) -> None:
        self._regression = regression

    @property
    def _table(self) -> CoefficientTable:
        return self._regression.table

    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients. `with_vcov` gives another kind."""
        import pandas as pd

        terms = pd.Index(self._regression.terms, name="term")
        return pd.DataFrame(self._regression.by_term(self._regression.covariance.matrix), terms, terms)

    def summary(self, level: float = 0.95) -> Summary:
        """The table, the covariance used, and the rows and terms dropped and why, as text to print."""
        from fwl.present.summary import summarise

        return summarise(self._regression, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        from fwl.present.summary import as_dict

        return as_dict(self._regression, level)

    @property
    def formula(self) -> str:
        """The formula as it was given."""
        return self._regression.spec.formula

    @property
    def nobs(self) -> int:
        """The number of observations used: rows, or the sum of frequency weights."""
        return self._regression.estimate.nobs

    @property
    def df_resid(self) -> int:
        """`nobs` less the rank of the whole design, absorbed effects included."""
        return self._regression.estimate.df_resid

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

    @property
    def dropped_terms(self) -> dict[str, str]:
        """The terms, controls and instruments that were left out, with the reason."""
        return dict(self._regression.model.dropped)

    @property
    def dropped_rows(self) -> dict[str, int]:
        """The number of input rows that were left out, by reason."""
        return self._regression.design.sample.dropped_rows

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

    def test(self, restrictions: str | Sequence[str]) -> Test:
        """The Wald F test of linear restrictions such as `"x = 0, z = 2*w"`, under the fit's covariance.

        A name alone means that it is zero, and a categorical term such as `C(g)` stands for all its columns.
        """
        return self._regression.test(restrictions)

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
        when there are several endogenous terms.
        """
        import pandas as pd

        return pd.DataFrame(self._regression.stages.strength).set_index("term")

    def overid(self) -> Test:
        """The overidentification test: Sargan's under iid errors, and otherwise Hansen's J."""
        return self._regression.stages.overidentification()

    def anderson_rubin(self, value: float | Sequence[float] = 0.0, level: float = 0.95) -> AndersonRubin:
        """The test that the endogenous terms' coefficients equal `value`, valid however weak the instruments are.

        With one endogenous term, `conf_set` holds the intervals, perhaps unbounded, of values that it does not reject.
        """
        return self._regression.stages.anderson_rubin(value, level)

    def fixef(self) -> dict[str, Any]:
        """The absorbed effects by name: a Series by level, or a DataFrame for an effect with slopes.

        The first effect carries the constant. Each later one is zero at its first level in each connected block, and
        one that a finer effect spans is zero throughout.
        """
        from fwl.present.effects import effect_frames

        return effect_frames(self._regression.estimate)

    def predict(self, data: Any = None) -> Any:
        """A prediction for each row of `data`, laid out like `resid()`; without `data`, the fitted values.

        It is NaN where a value is missing or the fit does not identify it: at a level that was not in the sample,
        across blocks of effects that are not connected, or where a term dropped as collinear stops being so.
        """
        return self.fitted() if data is None else predict(self._regression.estimate, data)

    def partial(self, terms: Names) -> Partial:
        """The outcome and a term, a control or a block of them, net of everything else in the model.

        It has `rx`, `ry`, `slope`, `surviving`, `vif`, `vif_within`, `partial_r2`, `influential()` and `plot()`.
        """
        from fwl.api.analyses import Partial

        return Partial(self._regression, terms)

    def explain(self, term: str) -> Explanation:
        """Reach one coefficient by each route that the theorem allows, and by the usual wrong ones."""
        from fwl.api.analyses import Explanation

        with self._regression.design.sample.checked():
            return Explanation(self._regression, term)

    def f_test(self, block: Names, alpha: float = 0.05) -> NestedTest:
        """The test of dropping terms, controls or absorbed effects, as in `"z + firm"`, under the fit's covariance.

        It prints its decision at size `alpha`, and what leaving the block out or in costs the other terms.
        """
        from fwl.analysis.names import groups_of
        from fwl.analysis.nested import dropping_test
        from fwl.api.analyses import NestedTest

        return NestedTest.of(dropping_test(self._regression, groups_of(self._regression, block), alpha))

    def omitted_bias(self, term: str, omit: Names | Mapping[str, Names] | None = None) -> OmittedBias:
        """How far a coefficient would move if part of this model were left out, and each part's share in that.

        Args:
            term: The term or control whose coefficient is at stake.
            omit: Terms, controls and absorbed effects, as in `"z + firm"`, each with a share of its own; or named
                groups, as in `{"skills": "school + iq", "place": "state"}`. By default, everything else.
        """
        from fwl.api.analyses import OmittedBias

        with self._regression.design.sample.checked():
            return OmittedBias(self._regression, term, omit)

    def sensitivity(
        self,
        term: str,
        benchmark: Benchmarks = None,
        multiples: Multiples = (1, 2, 3),
        *,
        outcome_multiples: Multiples | None = None,
        q: float = 1.0,
        alpha: float = 0.05,
    ) -> Sensitivity:
        """How strong an unobserved confounder must be to overturn a coefficient (Cinelli and Hazlett, 2020).

        Args:
            term: The term or control whose coefficient is at stake.
            benchmark: What to measure a confounder against: a term, control or absorbed effect; several jointly,
                as in `"a + b"`; or a list or dict of these, each taken on its own.
            multiples: How many times as strong as the benchmark the confounder is.
            outcome_multiples: The same for its tie to the outcome, if that differs.
            q: The share of the estimate that the confounder has to remove.
            alpha: The size of the test behind `robustness_value_alpha` and the intervals.
        """
        from fwl.api.analyses import Sensitivity

        return Sensitivity(self._regression, term, benchmark, multiples, outcome_multiples, q, alpha)

    def report(
        self,
        term: str,
        path: PathLike,
        *,
        omit: Names | Mapping[str, Names] | None = None,
        benchmark: Benchmarks = None,
        multiples: Multiples = (1, 2, 3),
        level: float = 0.95,
        label: str | None = None,
        force: bool = False,
    ) -> Path:
        """Write all of these analyses of one coefficient as one self-contained HTML page, and return its path.

        `omit`, `benchmark` and `multiples` are those of `omitted_bias` and `sensitivity`; the default benchmark is
        the term with the largest share of the bias. `label` names rows in the plots. `force` replaces a file.
        """
        from fwl.present.report import ReportOptions, write_report

        with self._regression.design.sample.checked():
            choices = ReportOptions(omit, benchmark, multiples, level, label)
            return write_report(self._regression, term, choices, path, flag(force, "force"))

    # The package maketables reads a fit through these.

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        from fwl.present.maketables import coefficient_table

        return coefficient_table(self._regression)

    def __maketables_stat__(self, key: str) -> Any:
        from fwl.present.maketables import statistic

        return statistic(self._regression, key)

    @property
    def __maketables_depvar__(self) -> str:
        return self._regression.spec.outcome.name

    @property
    def __maketables_fixef_string__(self) -> str | None:
        from fwl.present.maketables import effects_text

        return effects_text(self._regression)

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        from fwl.present.maketables import covariance_info

        return covariance_info(self._regression)
