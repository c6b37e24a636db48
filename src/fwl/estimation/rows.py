"""Results with one value per input row."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwl.estimation.design import Design
from fwl.estimation.solve import Estimate
from fwl.model.chunk import Chunk
from fwl.model.survey import Part
from fwl.projection.sweep import rows_of


def among_input(chunk: Chunk, part: Part, values: np.ndarray, singleton: float) -> np.ndarray:
    """Values of the sample rows put among all rows: NaN for an unusable row, and `singleton` for a dropped one."""
    whole = chunk.spread(values)
    if part.singletons is not None:
        whole[part.singletons] = singleton
    return whole


def combination_rows(design: Design, combination: np.ndarray, name: str, fitted: bool = False) -> Any:
    """A combination of the swept columns, such as a residual; with `fitted`, the outcome less that."""
    reader, outcome, threads = design.swept.reader, design.columns[design.outcome], design.sample.threads

    def compute(chunk: Chunk, part: Part) -> np.ndarray:
        values = among_input(chunk, part, rows_of(reader, chunk, combination, threads), 0.0)
        return outcome.window(chunk, 0, part.rows) - values if fitted else values

    return design.sample.per_row(compute, name, design.swept.variables)


def residuals(estimate: Estimate) -> Any:
    """The outcome less the fitted values."""
    return combination_rows(estimate.design, estimate.residual, "resid")


def fitted_values(estimate: Estimate) -> Any:
    """The fitted values, absorbed effects included."""
    return combination_rows(estimate.design, estimate.residual, "fitted", fitted=True)
