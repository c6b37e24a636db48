"""`regress` and `Fit`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fwl.data.ids import label_order
from fwl.errors import FwlError, UnknownName
from fwl.estimation.absorbed import effect_values
from fwl.estimation.predict import predict
from fwl.fit.understanding import Understanding
from fwl.inference.bootstrap import Bootstrap, wild_bootstrap
from fwl.inference.choice import Cluster, Vcov, choose_estimator
from fwl.inference.cluster import Clustered, cluster_levels
from fwl.inference.instruments import AndersonRubin
from fwl.inference.result import infer, run_regression
from fwl.inference.test import Test

if TYPE_CHECKING:
    import pandas as pd


class Fit(Understanding):
    """A fitted regression. Get one from `regress`."""

    def with_vcov(self, vcov: Vcov = None, cluster: Cluster = None) -> Fit:
        """The same fit under another covariance, without solving again. The arguments are those of `regress`."""
        if vcov is None and cluster is None:
            raise FwlError("with_vcov needs vcov=, cluster= or both.")
        sample = self._result.design.sample
        estimator = choose_estimator(vcov, cluster, sample.source)
        try:
            with sample.checked():
                return Fit(infer(self._result.model, estimator))
        except UnknownName as error:
            raise UnknownName(
                f"{error} A fit sees the data as it was when fitted, and a pickled fit only the columns that it used. "
                "For any other column, call regress again."
            ) from None

    def test(self, restrictions: str | Sequence[str]) -> Test:
        """The Wald F test of linear restrictions such as `"x = 0, z = 2*w"`, under the fit's covariance.

        A name alone means that it is zero, and a categorical term such as `C(g)` stands for all its columns.
        """
        return self._result.test(restrictions)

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
        result = self._result
        estimator = (
            result.estimator if cluster is None else choose_estimator(None, cluster, result.design.sample.source)
        )
        if not isinstance(estimator.without_leverage, Clustered) or len(estimator.keys) != 1:
            raise FwlError("The wild bootstrap needs one way of clustering. Pass cluster=, here or to regress.")
        (levels,) = cluster_levels(result.design.sample, estimator.keys)
        options: dict[str, Any] = {"reps": reps, "seed": seed, "weights": weights, "value": value, "level": level}
        return wild_bootstrap(result.estimate, result.position(term), levels, **options)

    def first_stage(self) -> pd.DataFrame:
        """The strength of the instruments, with a row per endogenous term.

        `f` is the classical F of the excluded instruments and `robust_f` their Wald F under the fit's covariance.
        `effective_f` is Montiel Olea and Pflueger's. `conditional_f` is Sanderson and Windmeijer's, the one to read
        when there are several endogenous terms.
        """
        import pandas as pd

        return pd.DataFrame(self._result.stages.strength).set_index("term")

    def overid(self) -> Test:
        """The overidentification test: Sargan's under iid errors, and otherwise Hansen's J."""
        return self._result.stages.overidentification()

    def anderson_rubin(self, value: float | Sequence[float] = 0.0, level: float = 0.95) -> AndersonRubin:
        """The test that the endogenous terms' coefficients equal `value`, valid however weak the instruments are.

        With one endogenous term, `conf_set` holds the intervals, perhaps unbounded, of values that it does not reject.
        """
        return self._result.stages.anderson_rubin(value, level)

    def fixef(self) -> dict[str, Any]:
        """The absorbed effects by name: a Series by level, or a DataFrame for an effect with slopes.

        The first effect carries the constant. Each later one is zero at its first level in each connected block, and
        one that a finer effect spans is zero throughout.
        """
        import pandas as pd

        found = {}
        for effect in effect_values(self._result.estimate):
            absorbed, order = effect.absorbed, label_order(effect.levels.labels)
            index = pd.Index(effect.levels.names()).set_names([variable.name for variable in absorbed.key])
            columns = ["Intercept", *(slope.name for slope in absorbed.slopes)]
            frame = pd.DataFrame(effect.values[order], index[order], columns)
            found[absorbed.name] = frame if absorbed.slopes else frame["Intercept"].rename(absorbed.name)
        return found

    def predict(self, data: Any = None) -> Any:
        """A prediction for each row of `data`, laid out like `resid()`; without `data`, the fitted values.

        It is NaN where a value is missing or the fit does not identify it: at a level that was not in the sample,
        across blocks of effects that are not connected, or where a term dropped as collinear stops being so.
        """
        return self.fitted() if data is None else predict(self._result.estimate, data)


def regress(
    formula: str,
    data: Any,
    *,
    controls: str | Iterable[str] | None = None,
    weights: str | None = None,
    weight_kind: str = "analytic",
    vcov: Vcov = None,
    cluster: Cluster = None,
    singletons: str = "drop",
    threads: int | None = None,
) -> Fit:
    """Estimate coefficients net of controls and absorbed effects, exactly as the full regression would.

    Args:
        formula: `outcome ~ terms | absorbed effects`. Terms are written as in formulaic, and transforms run as
            Python. Right of the bar, `a^b` are cells and `g[t]` is an intercept and a slope per level.
            Instruments: `y ~ x + [d ~ z] | g` or `y ~ x | g | d ~ z`.
        data: A pandas, polars, Arrow or Dask frame, a dict of arrays, a DuckDB relation, a path or a `File`.
        controls: Terms to partial out and not report: a formula string, or a list of literal column names.
        weights: The column of weights. Rows with weight zero are dropped.
        weight_kind: `"analytic"`, or `"frequency"`, which equals repeating rows.
        vcov: `"iid"` (default) or `"hc0"` to `"hc3"`; with `cluster`, `"cr0"` to `"cr3"`;
            or a `NeweyWest` or `DriscollKraay`.
        cluster: A column, cells `"a^b"`, or a list of these for multiway clustering. On its own it gives CR1's standard
            errors, and each test has the degrees of freedom of the clusters that carry it.
        singletons: `"drop"` or `"keep"` the rows that are alone in a level of an absorbed effect.
        threads: How many threads to use; by default one per core.

    Raises:
        FwlError: With the column or term at fault, the cause and the way out.
    """
    estimator = choose_estimator(vcov, cluster, data)
    options: dict[str, Any] = {"controls": controls, "weights": weights, "weight_kind": weight_kind}
    return Fit(run_regression(formula, data, estimator, singletons=singletons, threads=threads, **options))
