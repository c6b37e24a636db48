"""The effects that fit best when the coefficients are given."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fwl.columns.computed import Computed
from fwl.errors import Unsolvable
from fwl.estimation.design import Design
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.newton import Maximum, maximise
from fwl.estimation.likelihood.point import evaluate
from fwl.estimation.likelihood.working import working_design

if TYPE_CHECKING:
    from fwl.projection.effects import Effects

# Quick steps end once the next would be this small. Each must be below this share of the last.
_SETTLED, _SHRINKING = 3e-8, 0.3


def index_at(maximum: Maximum, coefficients: np.ndarray) -> LinearIndex:
    """The maximum over the effects alone. They must have no slopes."""
    index, swept = maximum.index, maximum.design.swept
    assert swept.effects is not None
    # To first order, the effects take back their part of the change.
    taken_back = swept.reader.effects_table[:, :-1] @ (coefficients - index.coefficients)
    start = replace(index, coefficients=coefficients, effects=index.effects - taken_back)
    return _by_quick_steps(maximum, start, swept.effects) or _by_newton(maximum, start)


def _by_quick_steps(maximum: Maximum, index: LinearIndex, effects: Effects) -> LinearIndex | None:
    """Steps that solve with the weights of a nearby index; None unless they shrink fast."""
    widest, last, left = slice(effects.effects[0].size), 1.0, np.inf
    while left > _SETTLED:
        scores, curvatures = evaluate(maximum.sample, maximum.problem, index).by_level.T
        try:
            step = effects.solve(scores.copy(), squares=effects.masses.sum())
        except Unsolvable:
            return None
        # The widest effect's own part of the step is made Newton's.
        step[widest] += scores[widest] * (1 / curvatures[widest] - 1 / effects.masses[widest])
        size = np.abs(step).max()
        if not size < _SHRINKING * last:
            return None
        index, last, left = replace(index, effects=index.effects + step), size, size * size / last
    return index


def _by_newton(maximum: Maximum, index: LinearIndex) -> LinearIndex:
    known = Computed("index", replace(index, constant=0.0, layout=None).in_block, maximum.problem.variables)
    problem = replace(maximum.problem, regressors=(), offset=known)
    start = replace(LinearIndex.flat(problem, index.layout, index.constant), effects=index.effects)
    best = maximise(maximum.sample, problem, patient=True, start=start).index
    return replace(index, constant=best.constant, effects=best.effects)


def design_at(maximum: Maximum, index: LinearIndex) -> Design:
    """The design of a model's working regression at another index."""
    return working_design(maximum.sample, maximum.problem, index)
