"""Cross-fitting scikit-learn's estimators, on rows in memory, with the folds on our threads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from fwl.columns.column import Column
from fwl.errors import FwlError, NotEstimable
from fwl.estimation.design import swept_of
from fwl.estimation.rows import values_in_rows
from fwl.formula.spec import Absorbed
from fwl.models.double_ml.controls import controls_by_fold
from fwl.models.double_ml.folds import Fold, Split
from fwl.models.double_ml.learners import Learner, learner_name
from fwl.models.double_ml.resweep import has_faint_controls, is_left, swept_on
from fwl.progress import track
from fwl.projection.sweep import rows_of
from fwl.sample.sample import Sample
from fwl.threads import map_threads

# Each of them may need a copy of the controls.
_FOLDS_AT_ONCE = 10


@dataclass(frozen=True)
class _Features:
    """What a learner is given of every sample row."""

    values: np.ndarray
    names: list[str]


@dataclass(frozen=True)
class _Training:
    """The rows on which one estimator is fitted."""

    features: np.ndarray
    target: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True)
class _Job:
    """One target and its estimator."""

    name: str
    values: np.ndarray
    estimator: Learner
    linear: bool  # whether it works on swept columns
    weight_keyword: str | None


def estimator_residuals(
    sample: Sample,
    controls: list[Column],
    targets: Sequence[Column],
    learners: Sequence[Learner],
    split: Split,
    *,
    order: np.ndarray,
    seed: int,
) -> np.ndarray:
    """The out-of-fold residuals of each target, as a row. Learners see the rows in this `order`."""
    jobs = [_job(sample, target, learner, seed) for target, learner in zip(targets, learners, strict=True)]
    residuals, parts, weights = np.empty((len(jobs), sample.size)), split.parts[order], sample.partition().weights
    if weights is not None and not sample.rules.frequency:
        weights = weights / weights.mean()  # or their unit would set the strength of a penalty
    openmp = ThreadpoolController().select(user_api="openmp")

    def run(features: dict[bool, _Features], reswept: dict[Fold, np.ndarray], task: tuple[int, Fold]) -> None:
        target, fold = task
        job, train, test = jobs[target], order[np.isin(parts, fold.train)], order[np.isin(parts, fold.test)]
        own = features[job.linear]
        if job.linear and fold in reswept:
            known, answers = reswept[fold][train, len(jobs) :], reswept[fold][train, target]
        else:
            known, answers = own.values[train], job.values[train]
        training = _Training(known, answers, None if weights is None else weights[train])
        with openmp.limit(limits=1):  # our threads have the cores
            residuals[target, test] = job.values[test] - _predictions(job, training, own.values[test], own.names)
        advance(1)

    with track(f"Cross-fitting, repeat {split.number + 1}", len(jobs) * len(split.folds), streamed=True) as advance:
        for folds, columns in controls_by_fold(sample, controls, split):
            features = {linear: _features(sample, columns, linear=linear) for linear in {job.linear for job in jobs}}
            for start in range(0, len(folds), _FOLDS_AT_ONCE):
                some = folds[start : start + _FOLDS_AT_ONCE]
                reswept = _reswept(sample, targets, columns, features[True], split, some) if True in features else {}
                tasks = [(target, fold) for fold in some for target in range(len(jobs))]
                map_threads(partial(run, features, reswept), tasks, sample.threads)
    return residuals


def _job(sample: Sample, target: Column, learner: Learner, seed: int) -> _Job:
    effects, name = sample.rules.effects, learner_name(learner)
    linear = bool(effects) and _is_linear(learner)
    values = _swept(sample, [target], effects)[:, 0] if linear else values_in_rows(target, sample.partition()).copy()
    if _classifies(learner):
        if len(np.unique(values)) != 2:
            raise FwlError(
                f"{name} is a classifier, but '{target.name}' does not have two values. Give a learner for each "
                f"column, as in learner={{'{target.name}': RandomForestRegressor(), ...}}."
            )
        if not hasattr(type(learner), "predict_proba"):
            raise FwlError(f"{name} has no predict_proba, and residuals need the probability of '{target.name}'.")
    keyword = None if sample.rules.weight is None else _weight_keyword(learner)
    return _Job(target.name, values, _seeded(learner, seed), linear, keyword)


def _classifies(learner: Learner) -> bool:
    return is_classifier(learner) if isinstance(learner, BaseEstimator) else hasattr(learner, "predict_proba")


def _is_linear(learner: Learner) -> bool:
    """Whether it is one of scikit-learn's linear regressions, which have no link function."""
    module = type(learner).__module__
    return module.startswith("sklearn.linear_model") and "glm" not in module and not is_classifier(learner)


def _parameters(learner: Learner) -> dict[str, Any]:
    return learner.get_params() if hasattr(learner, "get_params") else {}


def _seeded(learner: Learner, seed: int) -> Learner:
    """A copy in which every `random_state` that the user left open follows from the seed."""
    copy = clone(learner, safe=False)
    is_open = [name for name, value in _parameters(copy).items() if name.endswith("random_state") and value is None]
    return copy.set_params(**dict.fromkeys(is_open, seed % 2**32)) if is_open else copy


def _weight_keyword(learner: Learner) -> str:
    """The keyword under which `fit` takes weights."""
    if isinstance(learner, Pipeline):
        step, last = learner.steps[-1]
        return f"{step}__{_weight_keyword(last)}"
    if has_fit_parameter(learner, "sample_weight") or "estimators" in _parameters(learner):  # as a stack has
        return "sample_weight"
    for inner in ("estimator", "regressor"):  # a search or a wrapper passes its keywords on
        if _parameters(learner).get(inner) is not None:
            return _weight_keyword(_parameters(learner)[inner])
    raise FwlError(f"{learner_name(learner)} takes no sample_weight. Use a learner that does, or leave out weights=.")


def _swept(sample: Sample, columns: Sequence[Column], effects: Sequence[Absorbed]) -> np.ndarray:
    reader = swept_of(sample, columns, effects).reader
    return rows_of(reader, sample.partition(), np.eye(len(columns)), sample.threads)


def _features(sample: Sample, controls: list[Column], *, linear: bool) -> _Features:
    """For a linear learner the swept controls; for any other, the raw ones and their means within each effect."""
    names, effects = [control.name for control in controls], sample.rules.effects
    raw = np.column_stack([values_in_rows(control, sample.partition()) for control in controls])
    # A swept column is a difference of large numbers. Rounding it well above its noise restores zeros and ties.
    steps = 2.0 ** (np.frexp(raw.std(axis=0))[1] - 32)

    def rounded(values: np.ndarray) -> np.ndarray:
        return np.rint(values / steps) * steps

    if linear:
        swept = _swept(sample, controls, effects)
        return _Features(swept * (np.abs(swept).max(axis=0) > steps), names)
    means = [rounded(raw - _swept(sample, controls, [effect])) for effect in effects]
    more_names = [f"mean of {name} by {effect.name}" for effect in effects for name in names]
    return _Features(np.hstack([raw, *means]) if means else raw, names + more_names)


def _reswept(
    sample: Sample, targets: Sequence[Column], controls: list[Column], swept: _Features, split: Split, folds: list[Fold]
) -> dict[Fold, np.ndarray]:
    """For the folds that need it, the targets and then the controls, swept on their training rows alone."""
    found, whole = {}, swept.values.T @ swept.values
    for fold in folds:
        training = np.isin(split.parts, fold.train)
        rows = swept.values[training]
        gram = rows.T @ rows
        if has_faint_controls(gram, whole, training.mean()):
            found[fold] = _swept(swept_on(sample, training), [*targets, *controls], sample.rules.effects)
            own = found[fold][:, len(targets) :]
            own *= is_left(np.square(own[training]).sum(axis=0), gram.diagonal()) & (gram.diagonal() > 0)
    return found


def _predictions(job: _Job, training: _Training, features: np.ndarray, names: list[str]) -> np.ndarray:
    """What a fresh copy of the estimator, fitted on some rows, expects of the target in others."""
    estimator, target, name = clone(job.estimator, safe=False), training.target, learner_name(job.estimator)
    keywords = {} if job.weight_keyword is None else {job.weight_keyword: training.weights}
    known, new = (_in_form_for(estimator, rows, names) for rows in (training.features, features))
    low, high = target.min(), target.max()
    try:
        if low == high:
            return np.full(len(new), low)
        if _classifies(estimator):
            estimator.fit(known, (target == high).astype(int), **keywords)
            predictions = low + (high - low) * np.asarray(estimator.predict_proba(new), float)[:, 1]
        else:
            estimator.fit(known, target, **keywords)
            predictions = np.asarray(estimator.predict(new), float).reshape(len(new))
    except (ValueError, TypeError, AttributeError) as error:
        raise FwlError(f"{name} could not learn '{job.name}': {error}") from error
    if not np.isfinite(predictions).all():
        raise NotEstimable(f"{name} predicts values of '{job.name}' that are not finite. Use another learner.")
    return predictions


def _in_form_for(estimator: Learner, values: np.ndarray, names: list[str]) -> Any:
    """An array; or a frame, if the estimator has a step that may pick columns by name."""
    if not any(isinstance(value, ColumnTransformer) for value in _parameters(estimator).values()):
        return values
    import pandas as pd

    return pd.DataFrame(values, columns=names, copy=False)
