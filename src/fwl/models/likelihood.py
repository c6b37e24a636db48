"""Poisson, logit and probit."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from fwl.checks import one_of
from fwl.columns.column import CONSTANT, as_stored
from fwl.columns.expansion import expand, numeric_column
from fwl.data.sources.opening import as_literal
from fwl.errors import FwlError
from fwl.estimation.comparison_group import check_missing_levels
from fwl.estimation.incidental.correction import Correction, at_index, corrected, why_no_correction
from fwl.estimation.likelihood.families import Family
from fwl.estimation.likelihood.goodness import Goodness, goodness_of
from fwl.estimation.likelihood.newton import Maximum
from fwl.estimation.likelihood.problem import Offset, Problem, check_values
from fwl.estimation.likelihood.refit import design_at
from fwl.estimation.roles import Roles
from fwl.estimation.separation.maximum import finite_maximum
from fwl.estimation.separation.terms import estimate_finite, separating_columns
from fwl.estimation.solve import solve
from fwl.estimation.variation import has_constant
from fwl.formula.parse import parse_model
from fwl.formula.spec import Spec, span_constant
from fwl.formula.variable import Variable
from fwl.inference.covariance.estimator import Estimator
from fwl.inference.covariance.information import for_likelihood
from fwl.models.model_sample import SampleOptions, model_sample
from fwl.models.regress import Regression, _warn_of_dropped_terms, infer
from fwl.sample.sample import Sample
from fwl.threads import single_blas


@dataclass(frozen=True, kw_only=True)
class LikelihoodOptions:
    """What a likelihood model has beyond its formula."""

    family: Family
    offset: Variable | None = None
    exposure: Variable | None = None
    corrects_bias: bool = False  # where a correction is known
    correction_lags: int | None = None  # None to go by the regressors

    @property
    def numbers(self) -> list[Variable]:
        """What a row must have besides the formula's variables."""
        return [variable for variable in (self.offset, self.exposure) if variable is not None]


@dataclass(frozen=True, kw_only=True)
class Likelihood:
    """All that a fit by maximum likelihood knows."""

    options: LikelihoodOptions
    maximum: Maximum
    regression: Regression  # the last working regression, whose coefficients and covariance are the model's
    goodness: Goodness
    correction: Correction | None  # with one, all else is at the corrected coefficients


def fit_likelihood(
    formula: str,
    data: Any,
    estimator: Estimator,
    rows: SampleOptions,
    options: LikelihoodOptions,
    *,
    controls: str | Iterable[str] | None = None,
) -> Likelihood:
    """Parse the formula, fix the sample, and fit."""
    spec = parse_model(formula, as_literal(controls, data))
    if spec.instruments:
        raise FwlError(
            f"A {options.family.name} model takes no instruments: two stages are consistent only in a linear model. "
            "Use regress, or add the first stage's residuals as a term and bootstrap both stages."
        )
    estimator = for_likelihood(estimator)
    drop_singletons = one_of(rows.singletons, "singletons", ("drop", "keep")) == "drop"
    sample = model_sample(spec, data, estimator, replace(rows, singletons="keep"), numbers=options.numbers)
    return fit_on_sample(spec, sample, estimator, options, drop_singletons=drop_singletons)


def fit_on_sample(
    spec: Spec, sample: Sample, estimator: Estimator, options: LikelihoodOptions, *, drop_singletons: bool = True
) -> Likelihood:
    """Check the outcome, drop separated rows, maximise, and compute the covariance from the last working regression."""
    with single_blas():
        check_values(sample, options.family, numeric_column(spec.outcome, sample), _offset(sample, options))
        problem, roles = problem_of(spec, sample, options)
        maximum = finite_maximum(sample, problem, spec.outcome, drop_singletons=drop_singletons)
        separating = separating_columns(maximum.design, sample, problem.regressors)
        model = estimate_finite(maximum.design, roles, separating)
        correction = None
        if options.corrects_bias and spec.effects and problem.regressors and not why_no_correction(maximum):
            maximum, correction = corrected(maximum, model, options.correction_lags)
            model = at_index(estimate_finite(maximum.design, roles, separating), maximum.index)
        goodness = goodness_of(maximum.sample, maximum.problem, maximum.index)
    _warn_of_dropped_terms(model)
    regression = infer(spec, model, for_likelihood(estimator))
    has_constant(model.estimate)  # this may read rows, which a table must never need to
    maximum.sample.exposed = maximum.design.sample.exposed = True
    return Likelihood(options=options, maximum=maximum, regression=regression, goodness=goodness, correction=correction)


def uncorrected(likelihood: Likelihood) -> Regression:
    """The working regression at the maximum of the likelihood. After a correction it is made again."""
    regression, correction = likelihood.regression, likelihood.correction
    if correction is None:
        return regression
    with likelihood.maximum.sample.checked():
        design = design_at(likelihood.maximum, correction.plain)
        estimate = solve(design, regression.roles.outcome, regression.roles.exogenous, regression.estimate.reported)
        return infer(regression.spec, replace(regression.model, estimate=estimate), regression.estimator)


def problem_of(spec: Spec, sample: Sample, options: LikelihoodOptions) -> tuple[Problem, Roles]:
    """A model's columns in a sample, and their parts in its working regression."""
    check_missing_levels(sample)
    absorbs_constant = span_constant(spec.effects)
    expanded = expand(spec.focal + spec.controls, sample, spec.intercept or absorbs_constant, writes_constant=True)
    controls = as_stored(column for term in spec.controls for column in expanded[term])
    focal = [column for term in spec.focal for column in expanded[term]]
    constant = [CONSTANT] if spec.intercept and not absorbs_constant else []
    regressors = (*constant, *controls, *focal)
    positions = list(range(len(regressors)))
    first_focal = len(constant) + len(controls)
    roles = Roles(
        constant=positions[: len(constant)],
        controls=positions[len(constant) : first_focal],
        focal=positions[first_focal:],
        instruments=[],
        endogenous=[],
        outcome=len(regressors),
    )
    problem = Problem(
        family=options.family,
        outcome=numeric_column(spec.outcome, sample),
        offset=_offset(sample, options),
        regressors=regressors,
        effects=spec.effects,
    )
    return problem, roles


def _offset(sample: Sample, options: LikelihoodOptions) -> Offset | None:
    if not options.numbers:
        return None
    plain = None if options.offset is None else numeric_column(options.offset, sample)
    exposure = None if options.exposure is None else numeric_column(options.exposure, sample)
    names = ([plain.name] if plain else []) + ([f"log({exposure.name})"] if exposure else [])
    return Offset(" + ".join(names), plain=plain, exposure=exposure)
