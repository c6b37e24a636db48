"""How well a likelihood model fits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.column import CONSTANT
from fwl.estimation.likelihood.blocks import in_block, over_blocks, weighted_sum
from fwl.estimation.likelihood.flat import flat_index
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.newton import NotConverged, maximise
from fwl.estimation.likelihood.problem import Problem
from fwl.sample.partition import BlockRange
from fwl.sample.sample import Sample


@dataclass(frozen=True, kw_only=True)
class Goodness:
    """Sums over the sample's rows, under its weights. The null model has an intercept and any offset."""

    loglik: float
    deviance: float
    null_deviance: float
    outcome_mean: float

    @property
    def pseudo_r2(self) -> float:
        """McFadden's: one less the ratio of the log likelihood to that of the null model."""
        return 1 - self.loglik / (self.loglik - (self.null_deviance - self.deviance) / 2)


def goodness_of(sample: Sample, problem: Problem, index: LinearIndex) -> Goodness:
    """The likelihood and deviance at an index."""
    family = problem.family
    intercept_only = replace(problem, regressors=(CONSTANT,), effects=())
    null, mean = flat_index(sample, intercept_only)
    if family.binary and problem.offset is not None:
        try:
            null = maximise(sample, intercept_only, patient=True).index
        except NotConverged:  # an offset that only the terms make up for
            null = replace(null, constant=np.nan)

    def work(blocks: Iterator[BlockRange]) -> np.ndarray:
        sums = np.zeros(3)
        for block in blocks:
            y = in_block(problem.outcome, block)
            deviances = [family.deviance(y, one.in_block(block)) for one in (index, null)]
            sums += [weighted_sum(values, block) for values in (*deviances, family.best_loglik(y))]
        return sums

    deviance, null_deviance, best = over_blocks(sample, work, problem.variables).tolist()
    return Goodness(loglik=best - deviance / 2, deviance=deviance, null_deviance=null_deviance, outcome_mean=mean)
