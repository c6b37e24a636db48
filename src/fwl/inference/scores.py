"""Scores: what each row adds to the error of some estimates. Every covariance is computed from them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.formula.spec import Absorbed
from fwl.linalg.arrays import multiply, row_products
from fwl.projection.reader import Block
from fwl.projection.sweep import Swept
from fwl.sample.sample import Sample


class ScoreProduct(NamedTuple):
    """With Z for the swept, weighted columns, row i adds `(Z @ residual)[i] * (Z @ influence)[i]` to the errors."""

    residual: np.ndarray
    influence: np.ndarray  # a column per estimate


class Squarer(NamedTuple):
    """Sums score times score'. It is small enough to send to a worker."""

    products: tuple[ScoreProduct, ...]
    # Summing products of the columns and combining them afterwards is faster, unless most columns are controls.
    by_columns: bool

    @property
    def size(self) -> int:
        """The number of rows of a block's sum."""
        return self.products[0].influence.shape[0 if self.by_columns else 1]

    def sum_in(self, block: Block, factors: np.ndarray | None) -> np.ndarray:
        """A block's sum, with each score multiplied by its factor."""
        if self.by_columns:
            return block.gram(multiply(block.times(self.products[0].residual), factors))
        scores = block_scores(block, self.products, factors)
        return row_products(scores)

    def finished(self, total: np.ndarray) -> np.ndarray:
        """The sum of the squares, from the total of the blocks' sums."""
        influence = self.products[0].influence
        return influence.T @ total @ influence if self.by_columns else total


@dataclass(frozen=True, eq=False)
class Scores:
    """The scores of some estimates, and the counts that small-sample factors need."""

    swept: Swept
    products: tuple[ScoreProduct, ...]  # they are added up; an estimate that rests on one regression has one
    bread: np.ndarray  # the covariance if the errors were independent with variance one
    rss: float
    rank: int  # of the whole design, absorbed effects included
    well_conditioned: bool = False  # whether cross products of the swept columns keep their digits
    estimate: Estimate | None = None  # what corrections for leverage need

    @classmethod
    def of(cls, estimate: Estimate) -> Scores:
        """The scores of a regression's reported coefficients."""
        factor, residual, influence = estimate.design.factor, estimate.residual, estimate.influence
        swept = factor.swept
        if estimate.by_level is not None:
            swept, count = swept.beside(estimate.by_level), len(estimate.loadings)
            residual, influence = np.append(residual, np.zeros(count)), np.vstack([influence, np.eye(count)])
        return cls(
            swept=swept,
            products=(ScoreProduct(residual, influence),),
            bread=estimate.bread,
            rss=estimate.rss,
            rank=estimate.rank,
            well_conditioned=factor.well_conditioned,
            estimate=estimate,
        )

    @property
    def count(self) -> int:
        """The number of estimates."""
        return len(self.bread)

    @property
    def sample(self) -> Sample:
        """The rows."""
        return self.swept.sample

    @property
    def effects(self) -> tuple[Absorbed, ...]:
        """The absorbed effects that `rank` counts."""
        return self.swept.effects.absorbed if self.swept.effects else ()

    @property
    def df_resid(self) -> int:
        """Observations less the rank."""
        return self.sample.nobs - self.rank

    def squares(self, repeats: bool = True) -> np.ndarray:
        """The sum over rows of score times score'.

        With `repeats`, a row with a frequency weight counts as that many separate observations.
        """
        repeats &= self.sample.rules.frequency
        squarer = self.squarer()

        def in_block(block: Block) -> np.ndarray:
            counts = block.range.counts
            return squarer.sum_in(block, 1 / np.sqrt(counts) if repeats and counts is not None else None)

        size = squarer.size
        return squarer.finished(self.swept.reduce(lambda blocks: sum(map(in_block, blocks), np.zeros((size, size)))))

    def squarer(self, *, may_overwrite: bool = True) -> Squarer:
        """What sums the squares a block at a time. Unless it `may_overwrite` the blocks, others can use them too."""
        mostly_controls = len(self.products[0].residual) > max(16, 2 * self.count)
        by_columns = may_overwrite and self.well_conditioned and len(self.products) == 1 and not mostly_controls
        # Residuals of length near 1 keep products of four numbers in range, and a power of two rounds nothing.
        unit = 2.0 ** (math.frexp(self.rss)[1] // 2) if by_columns else 1.0
        return Squarer(
            tuple(ScoreProduct(one.residual / unit, one.influence * unit) for one in self.products), by_columns
        )

    def rows(self) -> np.ndarray:
        """The score of every sample row, which needs the rows in memory."""
        scores = np.empty((self.sample.size, self.count))

        def work(blocks: Iterator[Block]) -> int:
            for block in blocks:
                scores[block.range.start : block.range.stop] = block_scores(block, self.products).T
            return 0

        self.swept.reduce(work)
        return scores


def block_scores(
    block: Block, products: tuple[ScoreProduct, ...], factors: np.ndarray | float | None = None
) -> np.ndarray:
    """A row per estimate and a column per row of the block."""

    def part(product: ScoreProduct) -> np.ndarray:
        scores = product.influence.T @ block.values.T
        scores *= multiply(block.times(product.residual), factors)
        return scores

    total = part(products[0])
    for product in products[1:]:
        total += part(product)
    return total
