"""A likelihood model's results with one value per input row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fwl.checks import one_of
from fwl.estimation.likelihood.families import Family
from fwl.estimation.likelihood.newton import Maximum
from fwl.estimation.likelihood.problem import Problem
from fwl.estimation.rows import among_input
from fwl.sample.partition import SamplePartition
from fwl.sample.scan import PartitionScan

_RESIDUALS = ("response", "pearson", "deviance", "working")
SCALES = ("response", "link")


def residuals(maximum: Maximum, kind: str) -> Any:
    """Residuals of one kind; 0 for a singleton."""
    kind, problem, index = one_of(kind, "kind", _RESIDUALS), maximum.problem, maximum.index

    def compute(partition: SamplePartition, scan: PartitionScan) -> np.ndarray:
        return _residual_rows(problem, kind, index.rows(partition), partition, scan)

    return maximum.sample.per_row(compute, "resid", problem.variables)


def fitted_values(maximum: Maximum, scale: str) -> Any:
    """The expected outcome, or with `scale="link"` the index. A singleton is fitted exactly."""
    scale, problem, index = one_of(scale, "scale", SCALES), maximum.problem, maximum.index

    def compute(partition: SamplePartition, scan: PartitionScan) -> np.ndarray:
        return _fitted_rows(problem, scale, index.rows(partition), partition, scan)

    return maximum.sample.per_row(compute, "fitted", problem.variables)


def row_batches(maximum: Maximum) -> Iterator[dict[str, np.ndarray]]:
    """Fitted values and residuals on the outcome's scale, a partition at a time."""
    problem, index = maximum.problem, maximum.index

    def compute(partition: SamplePartition, scan: PartitionScan) -> dict[str, np.ndarray]:
        arguments = (problem, "response", index.rows(partition), partition, scan)
        return {"fitted": _fitted_rows(*arguments), "resid": _residual_rows(*arguments)}

    return maximum.sample.batches(compute, problem.variables)


def _fitted_rows(
    problem: Problem, scale: str, eta: np.ndarray, partition: SamplePartition, scan: PartitionScan
) -> np.ndarray:
    whole = partition.spread(eta if scale == "link" else problem.family.mean(eta))
    if scan.singletons is not None:
        y = problem.outcome.window(partition, 0, scan.rows)[scan.singletons]
        with np.errstate(divide="ignore"):
            whole[scan.singletons] = problem.family.link(y) if scale == "link" else y
    return whole


def _residual_rows(
    problem: Problem, kind: str, eta: np.ndarray, partition: SamplePartition, scan: PartitionScan
) -> np.ndarray:
    y = problem.outcome.at(partition, np.arange(partition.size))
    return among_input(partition, scan, _residuals(problem.family, kind, y, eta), 0.0)


def _residuals(family: Family, kind: str, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    # Where the outcome is 1, the probability of a 0 keeps its digits.
    response = np.where(y == 1, family.mean(-eta), -family.mean(eta)) if family.binary else y - family.mean(eta)
    if kind == "response":
        return response
    if kind == "deviance":
        return np.copysign(np.sqrt(family.deviance(y, eta)), response)
    scale = np.sqrt(family.variance(eta)) if kind == "pearson" else family.slope(eta)
    with np.errstate(divide="ignore", over="ignore"):
        return np.divide(response, scale, out=np.zeros(len(y)), where=response != 0)
