"""Passes over the scores: each row's residual times its weight in each coefficient."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.model.chunk import Levels
from fwl.projection.sweep import Block, add_by_level


def score_squares(estimate: Estimate, row_factors: np.ndarray | None = None, repeats: bool = True) -> np.ndarray:
    """The sum over rows of score times score', each score first multiplied by its factor (in memory only).

    With `repeats`, a row with a frequency weight counts as that many separate observations.
    """
    residual, influence = estimate.residual, estimate.influence
    repeats &= estimate.design.sample.recipe.frequency

    def work(blocks: Iterator[Block]) -> np.ndarray:
        total = np.zeros((influence.shape[1],) * 2)
        for block in blocks:
            errors = block.values @ residual
            if row_factors is not None:
                errors *= row_factors[block.span.start : block.span.stop]
            if repeats:
                errors /= np.sqrt(block.span.weights)  # type: ignore[arg-type]
            scores = influence.T @ block.values.T
            scores *= errors
            total += scores @ scores.T
        return total

    return estimate.design.swept.reduce(work)


def score_sums(estimate: Estimate, groupings: Sequence[Levels]) -> list[np.ndarray]:
    """For each grouping, the sum of the scores in each level."""
    swept, residual, influence = estimate.design.swept, estimate.residual, estimate.influence
    reader = swept.reader
    # Summing the columns and combining them afterwards is faster, unless most of them are controls.
    combine_first = len(residual) > 16 and 2 * influence.shape[1] < len(residual)

    def work(blocks: Iterator[Block]) -> list[np.ndarray]:
        narrow = [np.zeros((levels.size, influence.shape[1]), order="F") for levels in groupings if combine_first]
        tables = narrow or [reader.level_table(levels.size) for levels in groupings]
        for block in blocks:
            errors = block.values @ residual
            for table, levels in zip(tables, groupings, strict=True):
                if combine_first:
                    add_by_level(table, block.span.codes(levels), block.values @ influence * errors[:, None])
                else:
                    block.add_by_level(table, block.span.codes(levels), errors)
        return tables

    keys = [variable for levels in groupings for variable in levels.key]
    tables = swept.reduce(work, also=keys, levels=sum(levels.size for levels in groupings))
    return tables if combine_first else [table[:, : len(residual)] @ influence for table in tables]
