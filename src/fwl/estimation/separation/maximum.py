"""The maximum of a likelihood in the rows that are not separated."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fwl.columns.carrying import carried_over
from fwl.errors import FwlError
from fwl.estimation.likelihood.newton import Maximum, NotConverged, maximise
from fwl.estimation.likelihood.problem import Problem
from fwl.estimation.separation.levels import without_separated_levels
from fwl.estimation.separation.search import without_separated
from fwl.formula.variable import Variable
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample

# A row with less than this share of all the information may stand still only because rounding hides it.
_UNSEEN = 1e-16


def finite_maximum(sample: Sample, problem: Problem, outcome: Variable, *, drop_singletons: bool) -> Maximum:
    """Drop the separated rows, and maximise the likelihood of the others.

    A maximum at which Newton's step is small in every row proves that none is separated: its scores are orthogonal to
    the design, and each has the sign of its row's bound (Stiemke's lemma). So the search runs only if that fails.
    """
    whole, regressors, binary = sample, problem.regressors, problem.family.binary
    while True:
        sample = without_separated_levels(sample, outcome, binary=binary, drop_singletons=drop_singletons)
        if sample is not whole:
            problem = replace(problem, regressors=tuple(carried_over(regressors, sample)))
        maximum = moves = None
        try:
            maximum = maximise(sample, problem)
        except FwlError as error:  # a refusal that separation did not cause comes again below
            if isinstance(error, NotConverged) and error.drift is not None:
                moves = np.concatenate(sample.map(error.drift.rows, problem.variables))
        if maximum is not None and _sees_every_row(maximum):
            return maximum
        smaller = without_separated(sample, problem.regressors, outcome, binary=binary, moves=moves)
        if smaller is sample:
            return maximum or maximise(sample, problem, patient=True)
        sample = smaller


def _sees_every_row(maximum: Maximum) -> bool:
    """Whether every row has enough weight in the working regression for its step to be known."""

    def least_and_total(partition: SamplePartition) -> tuple[float, float]:
        assert partition.weights is not None
        return partition.weights.min(initial=np.inf), partition.weights.sum()

    least, totals = zip(*maximum.design.sample.map(least_and_total, ()), strict=True)
    return bool(min(least) > _UNSEEN * sum(totals))
