"""`regress_many` with a `family`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from fwl.api.fits import Fits
from fwl.api.likelihood import OWN_ARGUMENTS, likelihood_settings
from fwl.api.likelihood_fit import LikelihoodFit
from fwl.checks import one_of
from fwl.errors import FwlError
from fwl.estimation.likelihood.families import FAMILIES
from fwl.inference.covariance.named import Cluster, Vcov
from fwl.models.likelihood import likelihoods_together
from fwl.models.many.fit import ManyOptions, fit_many
from fwl.models.model_sample import SampleOptions


def likelihood_many(
    name: str,
    formulas: str | Iterable[str],
    data: Any,
    rows: SampleOptions,
    many: ManyOptions,
    vcov: Vcov,
    cluster: Cluster,
    *,
    controls: str | Iterable[str] | None,
    **own: Any,
) -> Fits[LikelihoodFit]:
    """Several models of the family that has this `name`. `own` are the arguments that `regress` does not take."""
    family = FAMILIES[one_of(name, "family", tuple(FAMILIES))]
    for argument in own:
        if argument not in OWN_ARGUMENTS[family]:
            raise FwlError(f"A {family.name} model takes no {argument}=. It takes {', '.join(OWN_ARGUMENTS[family])}.")
    estimator, rows, options = likelihood_settings(family, data, rows, vcov, cluster, **own)
    together = partial(likelihoods_together, options=options)
    models = fit_many(
        formulas, data, estimator, rows, many, controls=controls, fit_together=together, offsets=options.offsets
    )
    return Fits(replace(models, results=[LikelihoodFit(likelihood) for likelihood in models.results]), estimator)
