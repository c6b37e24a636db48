"""Results with one value per input row."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fwl.estimation.design import Design
from fwl.estimation.solve import Estimate
from fwl.model.chunk import Chunk
from fwl.model.survey import Part
from fwl.projection.sweep import Block, rows_of


def among_input(chunk: Chunk, part: Part, values: np.ndarray, singleton: float) -> np.ndarray:
    """Values of the sample rows put among all rows: NaN for an unusable row, and `singleton` for a dropped one."""
    whole = chunk.spread(values)
    if part.singletons is not None:
        whole[part.singletons] = singleton
    return whole


def _rows(design: Design, combination: np.ndarray) -> Callable[[Chunk, Part], np.ndarray]:
    reader, threads = design.swept.reader, design.sample.threads
    return lambda chunk, part: among_input(chunk, part, rows_of(reader, chunk, combination, threads), 0.0)


def _fitted_and_resid(estimate: Estimate) -> Callable[[Chunk, Part], dict[str, np.ndarray]]:
    design = estimate.design
    outcome, rows = design.columns[estimate.outcome_column], _rows(design, estimate.residual)

    def compute(chunk: Chunk, part: Part) -> dict[str, np.ndarray]:
        resid = rows(chunk, part)
        return {"fitted": outcome.window(chunk, 0, part.rows) - resid, "resid": resid}

    return compute


def combination_rows(design: Design, combination: np.ndarray, name: str) -> Any:
    """A combination of the swept columns, such as a residual."""
    return design.sample.per_row(_rows(design, combination), name, design.swept.variables)


def row_batches(estimate: Estimate) -> Iterator[dict[str, np.ndarray]]:
    """Fitted values and residuals, a partition at a time."""
    return estimate.design.sample.batches(_fitted_and_resid(estimate), estimate.design.swept.variables)


def residuals(estimate: Estimate) -> Any:
    """The outcome less the fitted values."""
    return combination_rows(estimate.design, estimate.residual, "resid")


def fitted_values(estimate: Estimate) -> Any:
    """The fitted values, absorbed effects included."""
    design, both = estimate.design, _fitted_and_resid(estimate)
    return design.sample.per_row(lambda chunk, part: both(chunk, part)["fitted"], "fitted", design.swept.variables)


def leverages(estimate: Estimate, purpose: str) -> np.ndarray:
    """The leverage of each sample row in the whole design; with frequency weights, that of one of its copies."""
    swept, sample, basis = estimate.design.swept, estimate.design.sample, estimate.basis
    weights = sample.chunk(purpose).weights
    leverage = np.zeros(sample.size)
    if swept.effects is not None:
        from fwl.projection.leverage import absorbed_leverage

        effects = swept.effects
        leverage += sample.remember(("leverage", effects.layout), lambda: absorbed_leverage(effects))

    def work(blocks: Iterator[Block]) -> int:
        for block in blocks:
            coordinates = basis.T @ block.values.T
            leverage[block.span.start : block.span.stop] += np.einsum("ij,ij->j", coordinates, coordinates)
        return 0

    swept.reduce(work)
    return np.clip(leverage / weights if weights is not None and sample.recipe.frequency else leverage, 0.0, 1.0)


def leverage_rows(estimate: Estimate) -> Any:
    """The leverage of each input row."""
    leverage = leverages(estimate, "Leverage")
    return estimate.design.sample.per_row(lambda chunk, part: among_input(chunk, part, leverage, 1.0), "leverage", ())
