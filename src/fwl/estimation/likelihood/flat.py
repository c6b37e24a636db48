"""The index of a model with no terms and no effects: where Newton's method starts, and what a fit is compared with."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fwl.errors import BadValues, NotEstimable
from fwl.estimation.likelihood.blocks import in_block, over_blocks, weighted_sum
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.problem import Problem
from fwl.sample.partition import BlockRange
from fwl.sample.sample import Sample

# The outcome's mean must lie within this factor of one.
_WIDEST_SCALE = 1e120


def flat_index(sample: Sample, problem: Problem) -> tuple[LinearIndex, float]:
    """The offset plus the constant that gives the outcome's mean, and that mean.

    In a binary model with an offset the constant is only near.
    """
    family = problem.family

    def work(blocks: Iterator[BlockRange]) -> np.ndarray:
        sums = np.array([0.0, 0.0, 0.0, -np.inf])  # of weights, outcomes and offsets, and the log of that of exposures
        for block in blocks:
            y = in_block(problem.outcome, block)
            sums[:2] += weighted_sum(np.ones(len(y)), block), weighted_sum(y, block)
            if problem.offset is not None:
                offsets = in_block(problem.offset, block)
                top = offsets.max()
                sums[2] += weighted_sum(offsets, block)
                sums[3] = np.logaddexp(sums[3], top + np.log(weighted_sum(np.exp(offsets - top), block)))
        return sums

    def merge(first: np.ndarray, later: np.ndarray) -> np.ndarray:
        return np.append(first[:3] + later[:3], np.logaddexp(first[3], later[3]))

    weight, total, offsets, log_exposure = over_blocks(sample, work, problem.fixed_variables, merge)
    if total == 0 or (family.binary and total == weight):
        raise NotEstimable(
            f"'{problem.outcome.name}' is {total / weight:g} in every row that is used, so there is nothing to explain."
        )
    if not 1 / _WIDEST_SCALE < total / weight < _WIDEST_SCALE:
        name = problem.outcome.name
        raise BadValues(f"'{name}' is too large or too small to square in double precision. Rescale it.", column=name)
    constant = float(family.link(np.array(total / weight)))
    if problem.offset is not None:
        constant -= offsets / weight if family.binary else log_exposure - np.log(weight)
    layout = None
    if problem.effects:
        from fwl.projection.structure import effects_of  # imports numba

        layout = effects_of(sample, problem.effects).layout
    return LinearIndex.flat(problem, layout, float(constant)), float(total / weight)
