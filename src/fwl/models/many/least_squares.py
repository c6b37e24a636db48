"""Least squares for several models on one sample: one sweep, one matrix of cross products, one pass for the scores."""

from __future__ import annotations

from collections.abc import Mapping

from fwl.columns.column import Column
from fwl.errors import NotEstimable
from fwl.estimation.identify import ModelEstimate
from fwl.estimation.level_checks import estimate_with_levels
from fwl.estimation.roles import Roles, model_columns
from fwl.estimation.shared_design import SharedDesign, in_batches
from fwl.inference.covariance.estimator import Estimator
from fwl.inference.shared_covariances import Placed, shared_covariances
from fwl.models.many.fit import ModelRun
from fwl.models.many.samples import grouped
from fwl.models.regress import blas_for, finished
from fwl.sample.sample import Sample


def regress_together(runs: list[ModelRun], sample: Sample, estimator: Estimator) -> None:
    """Give each model its `Regression`, or its refusal."""
    columns: dict[ModelRun, list[Column]] = {}
    roles: dict[ModelRun, Roles] = {}
    with blas_for(sample):
        for run in runs:
            with run.step():
                columns[run], roles[run] = model_columns(run.spec, run.sample)
        # The intercept decides whether the columns are centred.
        for alike in grouped(columns, lambda run: bool(roles[run].constant)):
            for batch in in_batches({run: columns[run] for run in alike}):
                _fit_batch({run: columns[run] for run in batch}, roles, sample, estimator)


def _fit_batch(
    columns: Mapping[ModelRun, list[Column]], roles: Mapping[ModelRun, Roles], sample: Sample, estimator: Estimator
) -> None:
    try:
        shared = SharedDesign(sample, list(columns.values()), sample.rules.effects)
    except NotEstimable as error:
        for run in columns:
            run.refusal = error
        return
    models: dict[ModelRun, ModelEstimate] = {}
    for run, own in columns.items():
        with run.step():
            models[run] = estimate_with_levels(shared.design(own, run.sample), roles[run])
    placed = {
        run: Placed(model.estimate, shared.places(columns[run]))
        for run, model in models.items()
        if shared.serves(model.estimate.design)
    }
    try:
        computed = shared_covariances(shared.swept, placed, estimator)
    except NotEstimable:  # each model then meets the refusal in its own step
        computed = {}
    for run, model in models.items():
        with run.step():
            run.result = finished(run.spec, model, estimator, computed.get(run))
