"""Passes over the scores: each row's residual times its weight in each coefficient."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.model.chunk import Levels
from fwl.model.sample import add
from fwl.projection.sweep import Block, add_by_level

_Products = Sequence[tuple[np.ndarray, np.ndarray]]


def _products(estimate: Estimate) -> _Products:
    return [(estimate.residual, estimate.influence), *estimate.further_scores]


def _mostly_controls(estimate: Estimate) -> bool:
    """Summing the columns and combining them afterwards is faster, unless most of them are controls."""
    return len(estimate.residual) > max(16, 2 * len(estimate.loadings))


def _scores(block: Block, products: _Products, factors: np.ndarray | float = 1.0) -> np.ndarray:
    """A row per coefficient and a column per row of the block."""
    total = None
    for residual, influence in products:
        scores = influence.T @ block.values.T
        scores *= block.times(residual) * factors
        total = scores if total is None else add(total, scores)
    assert total is not None
    return total


def score_squares(estimate: Estimate, row_factors: np.ndarray | None = None, repeats: bool = True) -> np.ndarray:
    """The sum over rows of score times score', each score first multiplied by its factor (in memory only).

    With `repeats`, a row with a frequency weight counts as that many separate observations.
    """
    products, size = _products(estimate), len(estimate.loadings)
    residual, influence = products[0]
    repeats &= estimate.design.sample.recipe.frequency

    combine_first = len(products) > 1 or _mostly_controls(estimate) or not estimate.design.factor.well_conditioned

    def work(blocks: Iterator[Block]) -> np.ndarray:
        total = np.zeros((size if combine_first else len(residual),) * 2)
        for block in blocks:
            span = block.span
            factors = 1.0 if row_factors is None else row_factors[span.start : span.stop]
            if repeats and span.weights is not None:
                factors = factors / np.sqrt(span.weights)
            if combine_first:
                scores = _scores(block, products, factors)
                total += scores @ scores.T
            else:
                total += block.gram(block.times(residual) * factors)
        return total

    total = estimate.design.swept.reduce(work)
    return total if combine_first else influence.T @ total @ influence


def score_rows(estimate: Estimate) -> np.ndarray:
    """The score of every sample row (in memory only)."""
    products, scores = _products(estimate), np.empty((estimate.design.sample.size, len(estimate.loadings)))

    def work(blocks: Iterator[Block]) -> int:
        for block in blocks:
            scores[block.span.start : block.span.stop] = _scores(block, products).T
        return 0

    estimate.design.swept.reduce(work)
    return scores


def score_sums(estimate: Estimate, groupings: Sequence[Levels]) -> list[np.ndarray]:
    """For each grouping, the sum of the scores in each level."""
    swept, products, size = estimate.design.swept, _products(estimate), len(estimate.loadings)
    reader, keys = swept.reader, [variable for levels in groupings for variable in levels.key]

    def narrow(blocks: Iterator[Block]) -> list[np.ndarray]:
        tables = [np.zeros((levels.size, size), order="F") for levels in groupings]
        for block in blocks:
            scores = _scores(block, products).T
            for table, levels in zip(tables, groupings, strict=True):
                add_by_level(table, block.span.codes(levels), scores)
        return tables

    def wide(blocks: Iterator[Block]) -> list[list[np.ndarray]]:
        tables = [[reader.level_table(levels.size) for levels in groupings] for _ in products]
        for block in blocks:
            for own, (residual, _) in zip(tables, products, strict=True):
                errors = block.times(residual)
                for table, levels in zip(own, groupings, strict=True):
                    block.add_by_level(table, block.span.codes(levels), errors)
        return tables

    height = sum(levels.size for levels in groupings)
    if _mostly_controls(estimate):
        return swept.reduce(narrow, also=keys, levels=height)
    tables = swept.reduce(wide, also=keys, levels=height)
    combined = ([table[:, : len(i)] @ i for table in own] for own, (_, i) in zip(tables, products, strict=True))
    return functools.reduce(add, combined)
