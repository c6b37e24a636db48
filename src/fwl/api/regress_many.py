"""`regress_many`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from fwl.api.fit import Fit
from fwl.api.fits import Fits
from fwl.api.keywords import knowing_other_names
from fwl.errors import FwlError
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.models.many.fit import ManyOptions, fit_many
from fwl.models.many.least_squares import regress_together
from fwl.models.model_sample import SampleOptions
from fwl.sample.row_filter import Where


@knowing_other_names
def regress_many(
    formula: str | Iterable[str],
    data: Any,
    *,
    family: str | None = None,
    split: str | Sequence[str] | None = None,
    full_sample: bool = False,
    common_sample: bool = False,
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
    offset: str | None = None,
    exposure: str | None = None,
    correction: str | None = None,
    correction_lags: int | None = None,
) -> Fits[Any]:
    """Fit up to 1,000 models in one call. Each equals its own `regress`, and those on the same rows share the work.

    Args:
        formula: As for `regress`, or a list of such. `y1 + y2` or `c(y1, y2)` left of the ~ are several outcomes,
            and so is `lead(y, [1, 2])`.
            Among terms, effects, instruments and `controls`, `sw(a, b)` is a model with each, `csw(a, b)` adds them
            one by one, `sw0` and `csw0` start with neither, and `mvsw` is every subset.
        data: As for `regress`. A file is read once.
        family: `"poisson"`, `"logit"` or `"probit"`, to fit every model as the function of that name does.
        split: A column, cells `"a^b"` or a list of columns. Every model is fitted on the rows of each level.
        full_sample: With `split`, fit every model on all the rows too, and put those first.
        common_sample: Fit all the models on the rows that every one of them can use.
        controls, where, unit, time, time_step, weights, weight_kind, vcov, cluster, singletons, connected, threads:
            As for `regress`.
        offset, exposure, correction, correction_lags: With `family`, as for its function.

    Returns:
        The fits by label. A model that its rows cannot support is warned of, and listed in `failed` with the reason.

    Raises:
        FwlError: If the call itself is at fault, or no model can be fitted.
    """
    options = SampleOptions(
        weights=weights,
        weight_kind=weight_kind,
        singletons=singletons,
        connected=connected,
        threads=threads,
        where=where,
        unit=unit,
        time=time,
        time_step=time_step,
    )
    many = ManyOptions(split=split, full_sample=full_sample, common_sample=common_sample)
    own = {"offset": offset, "exposure": exposure, "correction": correction, "correction_lags": correction_lags}
    own = {name: value for name, value in own.items() if value is not None}
    if family is not None:
        from fwl.api.likelihood_many import likelihood_many

        return likelihood_many(family, formula, data, options, many, vcov, cluster, controls=controls, **own)
    for name in own:
        raise FwlError(f"{name}= is not for least squares. Give family='poisson', 'logit' or 'probit'.")
    estimator = choose_estimator(vcov, cluster, data)
    models = fit_many(formula, data, estimator, options, many, controls=controls, fit_together=regress_together)
    return Fits(replace(models, results=[Fit(regression) for regression in models.results]), estimator)
