"""The partially linear model: cross-fit the outcome, the terms and the instruments, and regress the residuals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl.checks import is_names, name_list, whole_number
from fwl.columns.column import Column
from fwl.columns.held import Held
from fwl.data.sources.opening import as_literal
from fwl.errors import FwlError, TooLarge, notices_into
from fwl.estimation.design import design_of
from fwl.estimation.identify import ModelEstimate, estimate_model
from fwl.estimation.level_checks import estimate_with_levels
from fwl.estimation.roles import Roles, design_with_roles, model_columns
from fwl.formula.parse import parse_model
from fwl.formula.spec import Key, Spec, Term
from fwl.formula.variable import column
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.estimator import Estimator
from fwl.models.double_ml.controls import refuse_leaks
from fwl.models.double_ml.folds import Split, Splitter
from fwl.models.double_ml.identification import predicted_exactly, refuse_spanned_in_rows, refuse_unseen_levels
from fwl.models.double_ml.learners import Learner, checked_learner, learner_name, learners_of
from fwl.models.double_ml.linear import linear_residuals
from fwl.models.double_ml.repeats import median_of
from fwl.models.model_sample import SampleOptions, model_sample
from fwl.models.regress import Regression, blas_for, finished
from fwl.sample.sample import Sample, needs_memory

MOST_REPEATS = 1000
# A target is a function of the controls if its learner leaves less than this share of its variation.
_NOTHING_LEFT = 1e-9


@dataclass(frozen=True, kw_only=True)
class CrossFitting:
    """How the learners are fitted."""

    learner: Learner | dict[str, Learner]
    folds: int | tuple[Key, ...]  # a count, or the given folds of each repeat
    repeats: int
    seed: int

    @classmethod
    def of(cls, learner: Any, folds: Any, repeats: Any, seed: Any) -> CrossFitting:
        """From the user's arguments."""
        repeats = whole_number(repeats, "repeats", least=1)
        if repeats > MOST_REPEATS:
            raise TooLarge(f"repeats is {repeats:,}, and the limit is {MOST_REPEATS:,}.")
        if is_names(folds):
            folds = tuple((column(name),) for name in name_list(folds, "folds"))
            if repeats not in (1, len(folds)):
                raise FwlError(f"Given folds are the same in each repeat. For {repeats} repeats, list as many columns.")
            repeats = len(folds)
        elif hasattr(folds, "__len__") or hasattr(folds, "split"):
            raise FwlError("folds must be a count or a column's name. Add your own folds to the data as a column.")
        else:
            folds = whole_number(folds, "folds", least=2)
        seed = int(np.random.default_rng().integers(2**32)) if seed is None else whole_number(seed, "seed", least=0)
        return cls(learner=checked_learner(learner), folds=folds, repeats=repeats, seed=seed)


@dataclass(frozen=True, kw_only=True)
class DoubleMLRecord:
    """All that a fit knows. The *targets* are what is learnt: the terms, the instruments and last the outcome."""

    regression: Regression  # of the residuals; with repeats, its coefficients and covariance are the medians
    by_split: list[Regression]
    splits: list[Split]
    short: ModelEstimate  # the model without the controls
    learners: dict[str, str]  # by target
    seed: int | None  # None if the folds were given
    whole: list[str]  # the ids whose levels no drawn fold divides

    def r2(self) -> dict[str, float]:
        """The share of each target's variation within the effects that is predicted out of fold; the splits' median."""
        left = np.median([_shares_left(self.short, one.design.factor.r) for one in self.by_split], axis=0)
        shares = dict(zip((target.name for target in self.regression.design.columns), left.tolist(), strict=True))
        return {name: 1 - shares[name] for name in self.learners}


def fit_double_ml(
    formula: str,
    data: Any,
    estimator: Estimator,
    options: SampleOptions,
    fitting: CrossFitting,
    *,
    controls: str | Iterable[str] | None,
) -> DoubleMLRecord:
    """Fix the sample, and for each split find the out-of-fold residuals and regress them."""
    spec = _checked_spec(parse_model(formula, as_literal(controls, data)))
    if isinstance(estimator, Clustered):
        # Chiang, Kato, Ma and Sasaki's variance. Less the overlap, it is too small to cover for the learners' noise.
        estimator = replace(estimator, keep_overlap=True)
    given = () if isinstance(fitting.folds, int) else fitting.folds
    sample = model_sample(spec, data, estimator, options, keys=given)
    columns, roles = model_columns(spec, sample)
    control_columns = [columns[position] for position in roles.controls]
    refuse_leaks(control_columns)
    with blas_for(sample):
        short = _without_controls(sample, spec, columns, roles)
    targets = list(short.estimate.design.columns[len(short.roles.constant) :])
    learners = learners_of(fitting.learner, targets)
    _refuse_streamed(sample, learners)

    others = [*control_columns, *targets[:-1]]
    splitter = Splitter(sample, estimator, fitting.folds, seed=fitting.seed, outcome=targets[-1], columns=others)
    splits = [splitter.split(repeat) for repeat in range(fitting.repeats)]
    refuse_unseen_levels(sample, control_columns, splitter.whole)
    unspanned, apart = _unspanned(short), _sets_apart(short)
    learnt = {position: learners[position] for position in unspanned}
    if not all(isinstance(learner, str) for learner in learnt.values()):
        refuse_spanned_in_rows(sample, control_columns, apart)
    models = []
    for split in splits:
        residuals = _residuals(sample, control_columns, targets, learnt, splitter, split, fitting.seed, apart)
        with blas_for(sample):
            models.append(_on_residuals(short, residuals, unspanned))
    by_split = [finished(spec, models[0], estimator)]
    with sample.checked(), notices_into([]):  # the first has said it all
        by_split += [finished(spec, model, estimator) for model in models[1:]]
    return DoubleMLRecord(
        regression=median_of(by_split),
        by_split=by_split,
        splits=splits,
        short=short,
        learners={targets[position].name: learner_name(learnt[position]) for position in [unspanned[-1], *unspanned]},
        seed=None if given else fitting.seed,
        whole=[] if given else [levels.name for levels in splitter.whole],
    )


def _checked_spec(spec: Spec) -> Spec:
    """The model with a constant, which is a part of any function of the controls."""
    if not spec.controls:
        raise FwlError("double_ml needs controls=, from which the learners predict. With none, use fwl.regress.")
    if not spec.focal and not spec.endogenous:
        raise FwlError(f"'{spec.formula}' has no term to estimate. Write it as in 'y ~ d', with controls= apart.")
    return replace(spec, intercept=True)


def _without_controls(sample: Sample, spec: Spec, columns: Sequence[Column], roles: Roles) -> ModelEstimate:
    """The model on the targets alone. It shows which terms the effects or other terms span, which no learner mends."""
    design, own_roles = design_with_roles(
        sample,
        spec.effects,
        intercept=True,
        focal=[columns[position] for position in roles.focal],
        instruments=[columns[position] for position in roles.instruments],
        endogenous=[columns[position] for position in roles.endogenous],
        outcome=columns[roles.outcome],
    )
    return estimate_with_levels(design, own_roles)


def _unspanned(short: ModelEstimate) -> list[int]:
    """The positions among the targets of those that are worth learning."""
    estimate, first = short.estimate, len(short.roles.constant)
    kept = {*estimate.regressors, *(estimate.instruments or ()), short.roles.outcome}
    return [position - first for position in sorted(kept) if position >= first]


def _sets_apart(short: ModelEstimate) -> list[list[Column]]:
    """The terms, and the instruments: in each set, every column must add something to the controls and the others."""
    estimate, first = short.estimate, len(short.roles.constant)
    sets = (estimate.regressors, estimate.instruments or ())
    return [[estimate.design.columns[position] for position in one if position >= first] for one in sets]


def _refuse_streamed(sample: Sample, learners: Sequence[Learner]) -> None:
    estimators = [learner for learner in learners if not isinstance(learner, str)]
    if estimators and sample.streamed:
        raise FwlError(
            f"{needs_memory(learner_name(estimators[0]), sample.source)}, "
            "or use learner='lasso' or 'ridge', which stream."
        )


def _residuals(
    sample: Sample,
    controls: list[Column],
    targets: Sequence[Column],
    learners: dict[int, Learner],
    splitter: Splitter,
    split: Split,
    seed: int,
    apart: Sequence[Sequence[Column]],
) -> np.ndarray:
    """A row of out-of-fold residuals for each target that has a learner, and of zeros for any other."""
    residuals = np.zeros((len(targets), sample.size))
    if built_in := [position for position, learner in learners.items() if isinstance(learner, str)]:
        own, chosen = [targets[position] for position in built_in], [learners[position] for position in built_in]
        residuals[built_in] = linear_residuals(sample, controls, own, chosen, split, apart)
    if rest := [position for position in learners if position not in built_in]:
        from fwl.models.double_ml.estimators import estimator_residuals

        own, chosen = [targets[position] for position in rest], [learners[position] for position in rest]
        order = splitter.training_order(split)
        residuals[rest] = estimator_residuals(sample, controls, own, chosen, split, order=order, seed=seed)
    return residuals


@dataclass(frozen=True, eq=False)
class _Residual(Held):
    """A target's residuals, which answer to the name of its term."""

    term: Term | None = None


def _on_residuals(short: ModelEstimate, residuals: np.ndarray, learnt: list[int]) -> ModelEstimate:
    """The short model again on the residuals, net of the same effects and with no constant."""
    before, first = short.estimate.design, len(short.roles.constant)
    sample, targets = before.sample, before.columns[first:]
    held = [Held.of(target.name, sample, values) for target, values in zip(targets, residuals, strict=True)]
    columns = [_Residual(one.name, one.parts, term=target.term) for one, target in zip(held, targets, strict=True)]
    design = design_of(sample, columns, before.effects)
    left = _shares_left(short, design.factor.r)
    for position in learnt:
        if left[position] < _NOTHING_LEFT:
            raise predicted_exactly([targets[position]])
    moved = {
        role: [position - first for position in getattr(short.roles, role)]
        for role in ("focal", "instruments", "endogenous")
    }
    model = estimate_model(design, Roles(constant=[], controls=[], outcome=len(targets) - 1, **moved))
    identified = [row for row, name in enumerate(model.estimate.names) if name in short.estimate.names]
    return replace(
        model,
        estimate=model.estimate.only(identified),
        terms=short.terms[first:],
        dropped={name: short.dropped.get(name, why) for name, why in (model.dropped | short.dropped).items()},
    )


def _shares_left(short: ModelEstimate, r: np.ndarray) -> np.ndarray:
    """The squares of the residuals whose factor is `r`, as a share of each target's about its mean or the effects."""
    first, factor = len(short.roles.constant), short.estimate.design.factor
    totals = np.square(factor.r[first:, first:]).sum(axis=0)
    return np.square(r).sum(axis=0) / np.where(totals > factor.noise[first:] ** 2, totals, np.nan)
