"""How a change to one cluster's errors moves every cluster's score, through the whole design's fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fwl.errors import FwlError
from fwl.estimation.solve import Estimate
from fwl.inference.covariance.clustered import nested_effects
from fwl.kernels.layout import Component, Dummies
from fwl.projection.reader import Block, scatter
from fwl.sample.partition import Levels

if TYPE_CHECKING:
    from fwl.projection.effects import Effects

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


class _Contribution(NamedTuple):
    """What one part of the design adds to the three matrices of `BootstrapSums`, each with a row per cluster."""

    into: np.ndarray
    from_residual: np.ndarray
    from_regressor: np.ndarray


def bootstrap_sums(estimate: Estimate, term: int, cluster: Levels) -> BootstrapSums:
    """Sum what the bootstrap needs in one pass."""
    swept, clusters = estimate.design.swept, cluster.size
    reader, layout = swept.reader, swept.reader.layout
    # The combinations of columns that make a and e.
    pair = np.column_stack([estimate.influence[:, term], estimate.residual])
    start, height = _crossing_levels(estimate, cluster)

    def work(blocks: Iterator[Block]) -> list[np.ndarray]:
        with_weights, with_residuals = reader.level_table(clusters), reader.level_table(clusters)
        by_level = np.zeros((height * clusters, 2))
        for block in blocks:
            rows, codes = block.range, block.range.codes(cluster)
            both = block.values @ pair
            row_weights, residuals = np.ascontiguousarray(both.T)
            block.add_by_level(with_weights, codes, row_weights)
            block.add_by_level(with_residuals, codes, residuals)
            if height and layout is not None:
                dummies = layout.dummies(rows.partition).between(start, layout.height).at(slice(rows.start, rows.stop))
                roots = None if rows.weights is None else np.sqrt(rows.weights)
                scatter(both, _by_cluster(dummies, codes, clusters), by_level, factors=roots)
        return [with_weights, with_residuals, by_level]

    with_weights, with_residuals, by_level = swept.reduce(work, also=cluster.key, levels=clusters * (1 + height))
    with_weights, with_residuals = with_weights[:, : len(pair)], with_residuals[:, : len(pair)]
    squares, scores = (with_weights @ pair).T
    in_basis = with_weights @ estimate.basis
    products = [_Contribution(into=in_basis, from_residual=with_residuals @ estimate.basis, from_regressor=in_basis)]
    if height and swept.effects is not None:
        # A cluster in which the regressor vanishes holds only rounding noise, so all share one scale.
        products.append(_through_effects(swept.effects, by_level.reshape(height, clusters, 2), squares.max()))
    into, from_residual, from_regressor = map(np.hstack, zip(*products, strict=True))
    return BootstrapSums(
        scores=scores,
        shares=squares / squares.sum(),
        into=into,
        from_residual=from_residual,
        from_regressor=from_regressor / squares.sum(),
    )


def _by_cluster(dummies: Dummies, codes: np.ndarray, clusters: int) -> Dummies:
    """Dummies with each column split into one for each cluster."""
    return Dummies(
        Component(levels * clusters + codes, values, offset * clusters) for levels, values, offset in dummies.components
    )


def _through_effects(effects: Effects, sums: np.ndarray, squares: float) -> _Contribution:
    """The absorbed effects' part, from the sums of a and of e by crossing level and cluster."""
    height, clusters, _ = sums.shape
    solve = effects.solve if height == effects.layout.height else effects.solve_others
    solved = solve(sums[:, :, 0], squares).T
    if height > clusters:  # multiplied out, the product is smaller
        sums = (solved @ sums.reshape(height, -1)).reshape(clusters, clusters, 2)
        solved = np.eye(clusters)
    return _Contribution(into=solved, from_residual=sums[:, :, 1].T, from_regressor=sums[:, :, 0].T)


def _crossing_levels(estimate: Estimate, cluster: Levels) -> tuple[int, int]:
    """The first row, and the number of rows, of the table of effects whose sums by cluster are not all zero."""
    effects = estimate.design.swept.effects
    nested = nested_effects(estimate.design.sample, estimate.design.effects, [cluster])
    if effects is None or all(effect.absorbed in nested for effect in effects.effects):
        return 0, 0
    start = effects.effects[0].width if effects.effects[0].absorbed in nested else 0
    height = effects.layout.height - start
    cheap = len(effects.effects) == 1 or (start and effects.solver.direct)
    if height * cluster.size > MOST_VALUES or (not cheap and cluster.size > MOST_SOLVED_CLUSTERS):
        raise FwlError(
            f"The exact bootstrap is too large for {cluster.size:,} clusters crossed by {height:,} levels of absorbed "
            f"effects: the limits are {MOST_VALUES:,} pairs and {MOST_SOLVED_CLUSTERS:,} clusters. With that many "
            "clusters use vcov='cr1'."
        )
    return start, height
