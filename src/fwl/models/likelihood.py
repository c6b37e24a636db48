"""Poisson, logit and probit."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from fwl.columns.expansion import numeric_column
from fwl.data.sources.opening import as_literal
from fwl.errors import FwlError
from fwl.estimation.incidental.correction import Correction, at_index, corrected, why_no_correction
from fwl.estimation.incidental.history import history_of
from fwl.estimation.incidental.leftover import Leftover, left_without_correction
from fwl.estimation.likelihood.families import Family
from fwl.estimation.likelihood.goodness import Goodness, goodness_of
from fwl.estimation.likelihood.newton import Maximum
from fwl.estimation.likelihood.problem import Offset, Problem, check_values
from fwl.estimation.likelihood.refit import design_at
from fwl.estimation.likelihood.working import room_of, start_from, working_design
from fwl.estimation.roles import Roles, model_columns
from fwl.estimation.separation.maximum import finite_maximum
from fwl.estimation.separation.terms import estimate_finite, separating_columns
from fwl.estimation.solve import solve
from fwl.formula.parse import parse_model
from fwl.formula.spec import Spec
from fwl.formula.variable import Variable
from fwl.inference.covariance.estimator import Estimator
from fwl.inference.covariance.widened import widened
from fwl.models.many.fit import ModelRun
from fwl.models.model_sample import SampleOptions, model_sample
from fwl.models.regress import Regression, finished, infer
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
    drop_singletons: bool = True  # they go with the separated rows, so the sample must come with them

    @property
    def offsets(self) -> tuple[Variable, ...]:
        """What a row must have besides the formula's variables."""
        return tuple(variable for variable in (self.offset, self.exposure) if variable is not None)


@dataclass(frozen=True, kw_only=True)
class Likelihood:
    """All that a fit by maximum likelihood knows."""

    options: LikelihoodOptions
    maximum: Maximum
    regression: Regression  # the last working regression, whose coefficients and covariance are the model's
    goodness: Goodness
    correction: Correction | None  # with one, all else is at the corrected coefficients
    leftover: Leftover | None  # the bias that the covariance allows for

    def with_regression(self, regression: Regression) -> Likelihood:
        """This fit under the covariance of a working regression, widened for the bias that is left."""
        if self.leftover is not None:
            biases = self.leftover.coefficients[regression.estimate.reported]
            regression = replace(regression, covariance=widened(regression.covariance, biases))
        return replace(self, regression=regression)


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
    spec = replace(parse_model(formula, as_literal(controls, data)), offsets=options.offsets)
    _refuse_instruments(spec, options.family)
    return fit_on_sample(spec, model_sample(spec, data, estimator, rows), estimator, options)


def likelihoods_together(
    runs: list[ModelRun], sample: Sample, estimator: Estimator, options: LikelihoodOptions
) -> None:
    """Give each model its `Likelihood`, or its refusal. Their weights differ, so they share only the sample."""
    for run in runs:
        _refuse_instruments(run.spec, options.family)
        with run.step():
            run.result = fit_on_sample(run.spec, run.sample, estimator, options)
            run.sample = run.result.maximum.sample


def _refuse_instruments(spec: Spec, family: Family) -> None:
    if spec.instruments:
        raise FwlError(
            f"A {family.name} model takes no instruments: two stages are consistent only in a linear model. "
            "Use regress, or add the first stage's residuals as a term and bootstrap both stages."
        )


def fit_on_sample(spec: Spec, sample: Sample, estimator: Estimator, options: LikelihoodOptions) -> Likelihood:
    """Check the outcome, drop separated rows, maximise, and compute the covariance from the last working regression."""
    with single_blas():
        check_values(sample, options.family, numeric_column(spec.outcome, sample), _offset(sample, options))
        problem, roles = _problem_of(spec, sample, options)
        maximum = finite_maximum(sample, problem, spec.outcome, drop_singletons=options.drop_singletons)
        separating = separating_columns(maximum.design, sample, problem.regressors)
        correction = leftover = None
        if options.corrects_bias and spec.effects and problem.regressors:
            history = history_of(maximum, sample, problem, options.correction_lags)
            kept, problem, steps = maximum.sample, maximum.problem, maximum.steps
            if why_no_correction(maximum):
                leftover = left_without_correction(maximum, history, kept_share=kept.nobs / sample.nobs)
            else:
                index, correction, leftover = corrected(maximum, history, kept_share=kept.nobs / sample.nobs)
                start, room = start_from(maximum.design), room_of(maximum.design)
                del maximum  # two designs are never in memory together
                design = working_design(kept, problem, index, start=start, room=room)
                maximum = Maximum(problem=problem, sample=kept, index=index, design=design, steps=steps)
        model = estimate_finite(maximum.design, roles, separating)
        model = model if correction is None else at_index(model, maximum.index)
        goodness = goodness_of(maximum.sample, maximum.problem, maximum.index)
    regression = finished(spec, model, estimator)
    maximum.sample.exposed = True
    return Likelihood(
        options=options,
        maximum=maximum,
        regression=regression,
        goodness=goodness,
        correction=correction,
        leftover=leftover,
    ).with_regression(regression)


def uncorrected(likelihood: Likelihood) -> Regression:
    """The working regression at the maximum of the likelihood. After a correction it is made again."""
    regression, correction = likelihood.regression, likelihood.correction
    if correction is None:
        return regression
    with likelihood.maximum.sample.checked():
        design = design_at(likelihood.maximum, correction.plain)
        estimate = solve(design, regression.roles.outcome, regression.roles.exogenous, regression.estimate.reported)
        return infer(regression.spec, replace(regression.model, estimate=estimate), regression.estimator)


def _problem_of(spec: Spec, sample: Sample, options: LikelihoodOptions) -> tuple[Problem, Roles]:
    """A model's columns in a sample, and their parts in its working regression."""
    (*regressors, outcome), roles = model_columns(spec, sample)
    problem = Problem(
        family=options.family,
        outcome=outcome,
        offset=_offset(sample, options),
        regressors=tuple(regressors),
        effects=spec.effects,
    )
    return problem, roles


def _offset(sample: Sample, options: LikelihoodOptions) -> Offset | None:
    if not options.offsets:
        return None
    plain = None if options.offset is None else numeric_column(options.offset, sample)
    exposure = None if options.exposure is None else numeric_column(options.exposure, sample)
    names = ([plain.name] if plain else []) + ([f"log({exposure.name})"] if exposure else [])
    return Offset(" + ".join(names), plain=plain, exposure=exposure)
