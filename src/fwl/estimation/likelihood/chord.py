"""A step that borrows the last working regression's solves, at a third of the cost of one with its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fwl.errors import Unsolvable
from fwl.estimation.design import Design
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.point import Point
from fwl.estimation.likelihood.problem import Problem
from fwl.projection.reader import Block

# The last step's largest move is the most by which the weights are now off, and so bounds this step's relative error.
_MOST_MOVE = 0.03
# That times the mean move bounds what is left. Below this, Newton's next step is the last in any case.
_WORTH_A_STEP = 1e-7
# The error of the effects, in the index.
_TOLERANCE = 1e-9


def chord_step(problem: Problem, design: Design, point: Point) -> LinearIndex | None:
    """An index far nearer the maximum than a point to which a step on `design` has led; None if that would not pay."""
    index, effects, count = point.index, design.swept.effects, len(problem.regressors)
    is_near = point.most_move < _MOST_MOVE and point.most_move * point.mean_move > _WORTH_A_STEP
    if not is_near or effects is None or effects.structure.has_slopes:
        return None

    def work(blocks: Iterator[Block]) -> np.ndarray:
        sums = np.zeros(count + 1)
        for block in blocks:
            rows = block.range
            scores = problem.derivatives(rows, index.in_block(rows)).score
            sums += (scores if rows.counts is None else scores * rows.counts) @ block.values
        return sums

    sums = design.swept.reduce(work, weighted=False, also=problem.variables)
    step = design.factor.slopes(sums[:count])
    try:
        levels = effects.solve(point.by_level[:, 0].copy(), squares=effects.masses.sum(), tolerance=_TOLERANCE)
    except Unsolvable:
        return None
    levels -= design.swept.reader.effects_table[:, :count] @ step
    return replace(index, coefficients=index.coefficients + step, effects=index.effects + levels)
