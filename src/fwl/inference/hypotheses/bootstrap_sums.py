"""How a change to one cluster's errors moves every cluster's score, through the whole design's fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fwl.errors import FwlError
from fwl.estimation.solve import Estimate
from fwl.inference.covariance.clustered import nested_effects
from fwl.kernels.layout import Dummies, padded, zeros
from fwl.projection.sweep import Block, scatter
from fwl.sample.partition import Levels

MOST_VALUES = 100_000_000
# Each cluster is a column for the solver of effects that cross the clusters.
MOST_SOLVED_CLUSTERS = 2000


@dataclass(frozen=True)
class BootstrapSums:
    """With a for the coefficient's row weights, e for the residuals and H for the hat matrix, by cluster g:

    scores is a_g'e_g, shares is a_g'a_g / a'a, (into @ from_residual')[g, h] is a_g' H_gh e_h, and
    (into @ from_regressor')[g, h] is a_g' H_gh a_h / a'a.
    """

    scores: np.ndarray
    shares: np.ndarray
    into: np.ndarray
    from_residual: np.ndarray
    from_regressor: np.ndarray


def bootstrap_sums(estimate: Estimate, term: int, cluster: Levels) -> BootstrapSums:
    """Sum what the bootstrap needs in one pass."""
    swept, size = estimate.design.swept, cluster.size
    reader, effects, layout = swept.reader, swept.effects, swept.reader.layout
    pair = np.column_stack([estimate.influence[:, term], estimate.residual])
    start, height = _crossing_levels(estimate, cluster)

    def work(blocks: Iterator[Block]) -> list[np.ndarray]:
        tables = [reader.level_table(size), reader.level_table(size), np.zeros((height * size, 2))]
        for block in blocks:
            block_range, codes, both = block.range, block.range.codes(cluster), block.values @ pair
            for table, values in zip(tables, np.ascontiguousarray(both.T), strict=False):
                block.add_by_level(table, codes, values)
            if height and layout is not None:
                rows = slice(block_range.start, block_range.stop)
                crossed = [
                    (levels[rows] * size + codes, None if values is None else values[rows], (offset - start) * size)
                    for levels, values, offset in layout.dummies(block_range.partition).components
                    if offset >= start
                ]
                roots = None if block_range.weights is None else np.sqrt(block_range.weights)
                scatter(both, roots, 0, Dummies(crossed), tables[2], np.zeros(2))
        return tables

    with_weights, with_residuals, by_level = swept.reduce(work, also=cluster.key, levels=size * (1 + height))
    with_weights, with_residuals = with_weights[:, : len(pair)], with_residuals[:, : len(pair)]
    squares, scores = (with_weights @ pair).T
    # Each part of the design adds one product to both matrices.
    parts = [(with_weights @ estimate.basis, with_residuals @ estimate.basis, with_weights @ estimate.basis)]
    if height and effects is not None:
        by_level = by_level.reshape(height, size, 2)
        sums = zeros(height, padded(size))
        sums[:, :size] = by_level[:, :, 0]
        # A cluster in which the regressor vanishes holds only rounding noise, so all share one scale.
        scales = np.full(sums.shape[1], squares.max())
        solved = (effects.solve_others(sums, scales) if start else effects.solve(sums, scales))[:, :size].T
        if height > size:
            both = (solved @ by_level.reshape(height, -1)).reshape(size, size, 2)
            parts.append((np.eye(size), both[:, :, 1].T, both[:, :, 0].T))
        else:
            parts.append((solved, by_level[:, :, 1].T, by_level[:, :, 0].T))
    into, from_residual, from_regressor = map(np.hstack, zip(*parts, strict=True))
    return BootstrapSums(scores, squares / squares.sum(), into, from_residual, from_regressor / squares.sum())


def _crossing_levels(estimate: Estimate, cluster: Levels) -> tuple[int, int]:
    """The first row, and the number of rows, of the table of effects whose sums by cluster are not all zero."""
    effects = estimate.design.swept.effects
    nested = nested_effects(estimate.design.sample, estimate.design.effects, [cluster])
    if effects is None or all(effect.absorbed in nested for effect in effects.effects):
        return 0, 0
    start = effects.effects[0].width if effects.effects[0].absorbed in nested else 0
    height = len(effects.masses) - start
    cheap = len(effects.effects) == 1 or (start and effects.solver.direct)
    if height * cluster.size > MOST_VALUES or (not cheap and cluster.size > MOST_SOLVED_CLUSTERS):
        raise FwlError(
            f"The exact bootstrap is too large for {cluster.size:,} clusters crossed by {height:,} levels of absorbed "
            f"effects: the limits are {MOST_VALUES:,} pairs and {MOST_SOLVED_CLUSTERS:,} clusters. With that many "
            "clusters use vcov='cr1'."
        )
    return start, height
