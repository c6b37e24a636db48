"""A likelihood model's results with one value per input row."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwl.checks import one_of
from fwl.estimation.likelihood.families import Family
from fwl.estimation.likelihood.newton import Maximum
from fwl.estimation.rows import among_input
from fwl.sample.partition import SamplePartition
from fwl.sample.scan import PartitionScan

_RESIDUALS = ("response", "pearson", "deviance", "working")
SCALES = ("response", "link")


def residuals(maximum: Maximum, kind: str) -> Any:
    """Residuals of one kind; 0 for a singleton."""
    kind = one_of(kind, "kind", _RESIDUALS)
    problem, index = maximum.problem, maximum.index

    def compute(partition: SamplePartition, scan: PartitionScan) -> np.ndarray:
        y = problem.outcome.at(partition, np.arange(partition.size))
        values = _residuals(problem.family, kind, y, index.rows(partition))
        return among_input(partition, scan, values, 0.0)

    return maximum.sample.per_row(compute, "resid", problem.variables)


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


def fitted_values(maximum: Maximum, scale: str) -> Any:
    """The expected outcome, or with `scale="link"` the index. A singleton is fitted exactly."""
    on_link = one_of(scale, "scale", SCALES) == "link"
    problem, index = maximum.problem, maximum.index

    def compute(partition: SamplePartition, scan: PartitionScan) -> np.ndarray:
        eta = index.rows(partition)
        whole = partition.spread(eta if on_link else problem.family.mean(eta))
        if scan.singletons is not None:
            y = problem.outcome.window(partition, 0, scan.rows)[scan.singletons]
            with np.errstate(divide="ignore"):
                whole[scan.singletons] = problem.family.link(y) if on_link else y
        return whole

    return maximum.sample.per_row(compute, "fitted", problem.variables)
