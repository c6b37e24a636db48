"""The effects that fit best when the coefficients are given."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fwl.columns.computed import Computed
from fwl.estimation.design import Design, design_of
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.newton import Maximum, maximise
from fwl.estimation.likelihood.working import working_data


def at_coefficients(maximum: Maximum, coefficients: np.ndarray) -> Maximum:
    """The maximum over the effects alone, with the whole working regression there. The model must absorb a constant."""
    sample, problem = maximum.sample, maximum.problem
    known = replace(maximum.index, constant=0.0, coefficients=coefficients, layout=None)
    offset = Computed("index", known.in_block, problem.variables)
    effects = maximise(sample, replace(problem, regressors=(), offset=offset), patient=True).index
    index = replace(known, constant=effects.constant, layout=effects.layout, effects=effects.effects)
    return replace(maximum, index=index, design=design_at(maximum, index))


def design_at(maximum: Maximum, index: LinearIndex) -> Design:
    """The design of a model's working regression at another index."""
    problem = maximum.problem
    weighted, outcome = working_data(maximum.sample, problem, index, typical=0.25)
    return design_of(weighted, [*problem.regressors, outcome], problem.effects)
