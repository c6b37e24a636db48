"""The effects that fit best when the coefficients are given."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fwl.columns.computed import Computed
from fwl.estimation.design import Design
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.newton import Maximum, maximise
from fwl.estimation.likelihood.working import working_design


def at_coefficients(maximum: Maximum, coefficients: np.ndarray) -> Maximum:
    """The maximum over the effects alone, with the whole working regression there. The model must absorb a constant."""
    index, reader = maximum.index, maximum.design.swept.reader
    assert reader.layout is not None
    known = replace(index, constant=0.0, coefficients=coefficients, layout=None)
    problem = replace(
        maximum.problem, regressors=(), offset=Computed("index", known.in_block, maximum.problem.variables)
    )
    # To first order, the effects take back their part of the change.
    taken_back = reader.layout.unrotate(reader.effects_table[:, :-1] @ (coefficients - index.coefficients))
    start = replace(LinearIndex.flat(problem, index.layout, index.constant), effects=index.effects - taken_back)
    best = maximise(maximum.sample, problem, patient=True, start=start).index
    index = replace(index, constant=best.constant, coefficients=coefficients, effects=best.effects)
    return replace(maximum, index=index, design=design_at(maximum, index))


def design_at(maximum: Maximum, index: LinearIndex) -> Design:
    """The design of a model's working regression at another index."""
    return working_design(maximum.sample, maximum.problem, index, first=False, table=None, tolerance=0.0)[0]
