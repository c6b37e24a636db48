"""`poisson`, `logit` and `probit`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from fwl.api.keywords import knowing_other_names
from fwl.api.likelihood_fit import LikelihoodFit
from fwl.checks import column_name, one_of, whole_number
from fwl.estimation.likelihood.families import LOGIT, POISSON, PROBIT, Family
from fwl.formula.variable import Variable
from fwl.inference.covariance.estimator import Estimator
from fwl.inference.covariance.information import for_likelihood
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.models.likelihood import LikelihoodOptions, fit_likelihood
from fwl.models.model_sample import SampleOptions
from fwl.sample.build import weighting
from fwl.sample.row_filter import Where

# What each family takes that `regress` does not.
OWN_ARGUMENTS: dict[Family, tuple[str, ...]] = {
    POISSON: ("offset", "exposure"),
    **dict.fromkeys((LOGIT, PROBIT), ("offset", "correction", "correction_lags")),
}


@knowing_other_names
def poisson(
    formula: str,
    data: Any,
    *,
    offset: str | None = None,
    exposure: str | None = None,
    controls: str | Iterable[str] | None = None,
    where: Where = None,
    unit: str | Sequence[str] | None = None,
    time: str | None = None,
    time_step: float | str | None = None,
    weights: str | None = None,
    weight_kind: str = "analytic",
    vcov: Vcov = None,
    cluster: Cluster = None,
    singletons: str = "drop",
    connected: str | None = None,
    threads: int | None = None,
) -> LikelihoodFit:
    """Fit `E[y] = exp(terms + absorbed effects)` by Poisson pseudo-maximum likelihood.

    The outcome may be any number that is not negative. The other arguments are those of `regress`.

    Args:
        offset: A column, or code such as `"log(pop)"`, that is added to the linear index with a coefficient of one.
        exposure: A positive column whose log is added in the same way, so that the model is one of rates.
        vcov: `"hc1"` (default) or `"hc0"`; with `cluster`, `"cr0"` or `"cr1"`; a `DriscollKraay` or a `Conley`;
            or `"iid"`, the inverse information, which is right only if the variance equals the mean.

    Raises:
        FwlError: With the column or term at fault, the cause and the way out. A fit that is returned has converged.
    """
    return _fit(POISSON, **locals())


@knowing_other_names
def logit(
    formula: str,
    data: Any,
    *,
    offset: str | None = None,
    correction: str = "analytic",
    correction_lags: int | None = None,
    controls: str | Iterable[str] | None = None,
    where: Where = None,
    unit: str | Sequence[str] | None = None,
    time: str | None = None,
    time_step: float | str | None = None,
    weights: str | None = None,
    weight_kind: str = "analytic",
    vcov: Vcov = None,
    cluster: Cluster = None,
    singletons: str = "drop",
    connected: str | None = None,
    threads: int | None = None,
) -> LikelihoodFit:
    """Fit the log odds of an outcome of 0 and 1, net of absorbed effects. The arguments are those of `poisson`.

    `vcov` is by default `"iid"`, the inverse information, and under analytic weights `"hc1"`.

    Args:
        correction: `"analytic"` removes the bias that one or two absorbed effects give the coefficients, by
            Fernandez-Val and Weidner's formula. `"none"` is plain maximum likelihood.
        correction_lags: How many of a unit's earlier outcomes the correction lets the regressors depend on. By
            default the longest lag of the outcome among them, or 0.
    """
    return _fit(LOGIT, **locals())


@knowing_other_names
def probit(
    formula: str,
    data: Any,
    *,
    offset: str | None = None,
    correction: str = "analytic",
    correction_lags: int | None = None,
    controls: str | Iterable[str] | None = None,
    where: Where = None,
    unit: str | Sequence[str] | None = None,
    time: str | None = None,
    time_step: float | str | None = None,
    weights: str | None = None,
    weight_kind: str = "analytic",
    vcov: Vcov = None,
    cluster: Cluster = None,
    singletons: str = "drop",
    connected: str | None = None,
    threads: int | None = None,
) -> LikelihoodFit:
    """Fit `P(y = 1) = Phi(terms + absorbed effects)`. The arguments are those of `logit`.

    Every covariance uses the observed information, as statsmodels and Stata do. fixest uses the expected one.
    """
    return _fit(PROBIT, **locals())


def _fit(
    family: Family,
    formula: str,
    data: Any,
    *,
    controls: str | Iterable[str] | None,
    vcov: Vcov,
    cluster: Cluster,
    **others: Any,
) -> LikelihoodFit:
    own = {name: others.pop(name) for name in OWN_ARGUMENTS[family]}
    estimator, rows, options = likelihood_settings(family, data, SampleOptions(**others), vcov, cluster, **own)
    return LikelihoodFit(fit_likelihood(formula, data, estimator, rows, options, controls=controls))


def likelihood_settings(
    family: Family,
    data: Any,
    rows: SampleOptions,
    vcov: Vcov,
    cluster: Cluster,
    *,
    offset: str | None = None,
    exposure: str | None = None,
    correction: str = "analytic",
    correction_lags: int | None = None,
) -> tuple[Estimator, SampleOptions, LikelihoodOptions]:
    """A call's arguments, checked, with the family's defaults."""
    options = LikelihoodOptions(
        family=family,
        offset=_variable(offset, "offset", data),
        exposure=_variable(exposure, "exposure", data),
        corrects_bias=family.binary and one_of(correction, "correction", ("analytic", "none")) == "analytic",
        correction_lags=None if correction_lags is None else whole_number(correction_lags, "correction_lags", least=0),
        drop_singletons=one_of(rows.singletons, "singletons", ("drop", "keep")) == "drop",
    )
    # The information is the variance of the scores only in a true likelihood, whose weights count observations.
    is_true_likelihood = family.binary and (rows.weights is None or str(rows.weight_kind).lower() == "frequency")
    if vcov is None and not is_true_likelihood and cluster is None:
        vcov = "hc1"
    return for_likelihood(choose_estimator(vcov, cluster, data)), replace(rows, singletons="keep"), options


def _variable(text: str | None, argument: str, data: Any) -> Variable | None:
    """A column or code, read as `weights=` is."""
    return None if text is None else weighting(column_name(text, argument), data=data)[0]
