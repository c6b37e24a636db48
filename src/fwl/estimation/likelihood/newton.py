"""Newton's method for a likelihood with absorbed effects."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fwl.errors import NotEstimable
from fwl.estimation.design import Design, design_of
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.problem import Problem, in_block, over_blocks, weighted_sum
from fwl.estimation.likelihood.working import working_data
from fwl.estimation.solve import solve
from fwl.sample.partition import BlockRange
from fwl.sample.sample import Sample

_TOLERANCE = 1e-8
_MOST_STEPS = 100
_MOST_HALVINGS = 40
_MOST_STALLS = 3


class NotConverged(NotEstimable):
    """A likelihood whose maximum was not found, most often because some rows are separated and it has none."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Maximum:
    """Where a likelihood is greatest."""

    problem: Problem
    sample: Sample  # under the user's own weights
    index: LinearIndex
    design: Design  # of the last working regression: the regressors and then the working outcome
    steps: int


def maximise(sample: Sample, problem: Problem, *, patient: bool = False) -> Maximum:
    """The maximum, or `NotConverged`. Unless `patient`, it gives up as soon as some rows seem to be separated."""
    index, typical = _flat_index(sample, problem)
    loss, _ = _evaluate(sample, problem, index, index)
    last_move, stalls = np.inf, 0
    count = len(problem.regressors)
    for step in range(1, _MOST_STEPS + 1):
        weighted, outcome = working_data(sample, problem, index, typical=typical)
        design = design_of(weighted, [*problem.regressors, outcome], problem.effects)
        proposal = index.fitted_by(solve(design, count, range(count), []))
        for halvings in range(_MOST_HALVINGS):
            trial = index.towards(proposal, 0.5**halvings)
            new_loss, move = _evaluate(sample, problem, trial, index)
            if new_loss <= loss + 1e-11 * abs(loss):
                break
        else:
            break
        if move <= _TOLERANCE and not halvings:
            return Maximum(problem=problem, sample=sample, index=trial, design=design, steps=step)
        stalls = stalls + 1 if move > last_move / 2 and loss - new_loss < 1e-3 * abs(loss) else 0
        if stalls >= _MOST_STALLS and not patient:
            break
        index, loss, last_move = trial, new_loss, move
    raise NotConverged(f"The {problem.family.name} model did not converge in {step} steps.")


def _flat_index(sample: Sample, problem: Problem) -> tuple[LinearIndex, float]:
    def work(blocks: Iterator[BlockRange]) -> np.ndarray:
        sums = np.zeros(3)
        for block in blocks:
            y = in_block(problem.outcome, block)
            offset = 0.0 if problem.offset is None else weighted_sum(in_block(problem.offset, block), block)
            sums += [weighted_sum(np.ones(len(y)), block), weighted_sum(y, block), offset]
        return sums

    weight, total, offsets = over_blocks(sample, work, problem.variables)
    eta = problem.family.link(np.array(total / weight))
    layout = None
    if problem.effects:
        from fwl.projection.structure import effects_of

        layout = effects_of(sample, problem.effects).layout
    constant = float(eta - offsets / weight) if problem.has_constant else 0.0
    return LinearIndex.flat(problem, layout, constant), float(problem.family.variance(eta))


def _evaluate(sample: Sample, problem: Problem, index: LinearIndex, before: LinearIndex) -> tuple[float, float]:
    def work(blocks: Iterator[BlockRange]) -> tuple[float, float]:
        loss = move = 0.0
        for block in blocks:
            eta = index.in_block(block)
            with np.errstate(all="ignore"):
                loss += weighted_sum(problem.family.derivatives(in_block(problem.outcome, block), eta).loss, block)
            move = max(move, (np.abs(eta - before.in_block(block)) / (1 + np.abs(eta))).max())
        return loss, move

    return over_blocks(sample, work, problem.variables, lambda a, b: (a[0] + b[0], max(a[1], b[1])))
