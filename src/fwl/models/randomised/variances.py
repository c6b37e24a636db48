"""The covariance of an experiment's effects: that of the whole interacted regression, which is never formed.

A row or cluster that is fitted exactly has no residual, though its outcome counts. Its part of the variance is taken
to be like that of the others, where the usual formulas give zero or nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.inference.covariance.bias_reduced import AdjustedScores
from fwl.inference.covariance.matrix_roots import NULL
from fwl.linalg.arrays import reciprocal
from fwl.models.randomised.differences import Contribution, Differences
from fwl.projection.reader import Block
from fwl.sample.partition import Levels

# An effect has no standard error if more than this share of its variance would have to be borrowed.
MOST_BORROWED = 0.5
# A share below this is rounding error.
_NO_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class EffectVariance:
    """The covariance of the effects, and the degrees of freedom of their tests."""

    matrix: np.ndarray
    df: float  # of every test, unless there are `scores`
    borrowed: np.ndarray  # by effect: the share of the variance that no residual shows
    scores: AdjustedScores | None = None

    def df_of(self, combinations: np.ndarray) -> float:
        """The denominator degrees of freedom of the test of `combinations @ effects`."""
        return self.df if self.scores is None else self.scores.df(combinations) - len(combinations) + 1


def row_variances(fits: Sequence[Differences], kind: str, nobs: int) -> list[EffectVariance]:
    """HC0 to HC3 of several fits on the same designs, which take one pass together."""
    by_design = zip(*(fit.contributions for fit in fits), strict=True)
    sums = np.sum([_row_sums(contributions, kind) for contributions in by_design], axis=0)
    variances = []
    for fit, (matrix, unseen, total) in zip(fits, sums, strict=True):
        df = nobs - fit.rank
        factor = nobs / max(df, 1) if kind == "hc1" else 1.0
        variances.append(with_borrowed(matrix * factor, total, unseen, df))
    return variances


def _row_sums(contributions: Sequence[Contribution], kind: str) -> np.ndarray:
    """For each fit on one design: the sum of squared scores, and the working variance of exact rows and of all."""
    swept = contributions[0].estimate.design.swept
    frequency, count = swept.sample.rules.frequency, len(contributions[0].estimate.loadings)

    def work(blocks: Iterator[Block]) -> np.ndarray:
        sums = np.zeros((len(contributions), 3, count, count))
        for block in blocks:
            weights = block.range.weights
            for contribution, (matrix, unseen, total) in zip(contributions, sums, strict=True):
                residuals, influence, leverage = in_rows(contribution, block)
                if weights is not None and frequency:
                    leverage /= weights
                room = np.subtract(1, leverage, out=leverage)
                plain = influence if weights is None or frequency else influence * np.sqrt(weights)
                total += plain @ plain.T
                if room.min() < NULL:
                    exact = room < NULL
                    unseen += plain[:, exact] @ plain[:, exact].T
                    room[exact], residuals[exact] = 1.0, 0.0
                squares = np.square(residuals, out=residuals)
                if kind in ("hc2", "hc3"):
                    squares /= room if kind == "hc2" else np.square(room)
                if weights is not None and frequency:
                    squares /= weights
                matrix += (influence * squares) @ influence.T
        return sums

    return swept.reduce(work)


def in_rows(contribution: Contribution, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A block's residuals, its influence by effect, and its leverage. The first two carry the root of the weight."""
    estimate, weights = contribution.estimate, block.range.weights
    effects = estimate.design.swept.effects
    products = np.column_stack([estimate.residual, estimate.influence, estimate.basis]).T @ block.values.T
    influence, coordinates = np.split(products[1:], [len(estimate.loadings)])
    leverage = np.einsum("ij,ij->j", coordinates, coordinates)
    if effects is not None and contribution.by_cell is not None:
        cells = block.range.codes(cell_levels(contribution)).astype(np.intp)
        leverage += (1.0 if weights is None else weights) / effects.masses.take(cells)
        through_cells = contribution.by_cell.take(cells, axis=0).T
        influence += through_cells if weights is None else through_cells * np.sqrt(weights)
    return products[0], influence, leverage


def cell_levels(contribution: Contribution) -> Levels:
    design = contribution.estimate.design
    return design.sample.levels([design.effects[0].key])[0]


def with_borrowed(matrix: np.ndarray, total: np.ndarray, unseen: np.ndarray, df: float) -> EffectVariance:
    """A covariance with its unseen part added. `total` and `unseen` are variances under errors of variance one."""
    shares = unseen.diagonal() / total.diagonal()
    shares[shares < _NO_SHARE] = 0.0
    scales = np.sqrt(matrix.diagonal() * reciprocal((total - unseen).diagonal())) * (shares > 0)
    scales[shares > MOST_BORROWED] = np.nan
    return EffectVariance(matrix + unseen * scales * scales[:, None], df, shares)
