"""Scores: what each row adds to the error of some estimates. Every covariance is computed from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.formula.spec import Absorbed
from fwl.projection.reader import Block
from fwl.projection.sweep import Swept
from fwl.sample.sample import Sample


class ScoreProduct(NamedTuple):
    """With Z for the swept, weighted columns, row i adds `(Z @ residual)[i] * (Z @ influence)[i]` to the errors."""

    residual: np.ndarray
    influence: np.ndarray  # a column per estimate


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
        factor = estimate.design.factor
        return cls(
            swept=factor.swept,
            products=(ScoreProduct(estimate.residual, estimate.influence),),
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

    def squares(self, row_factors: np.ndarray | None = None, repeats: bool = True) -> np.ndarray:
        """The sum over rows of score times score'.

        Each score is first multiplied by its entry in `row_factors`, which needs the rows in memory. With `repeats`,
        a row with a frequency weight counts as that many separate observations.
        """
        products = self.products
        residual, influence = products[0]
        repeats &= self.sample.rules.frequency
        # Summing products of the columns and combining them afterwards is faster, unless most columns are controls.
        mostly_controls = len(residual) > max(16, 2 * self.count)
        combine_first = len(products) > 1 or mostly_controls or not self.well_conditioned
        size = self.count if combine_first else len(residual)

        def work(blocks: Iterator[Block]) -> np.ndarray:
            total = np.zeros((size, size))
            for block in blocks:
                block_range = block.range
                factors = 1.0 if row_factors is None else row_factors[block_range.start : block_range.stop]
                if repeats and block_range.counts is not None:
                    factors = factors / np.sqrt(block_range.counts)
                if combine_first:
                    scores = block_scores(block, products, factors)
                    total += scores @ scores.T
                else:
                    total += block.gram(block.times(residual) * factors)
            return total

        total = self.swept.reduce(work)
        return total if combine_first else influence.T @ total @ influence

    def rows(self) -> np.ndarray:
        """The score of every sample row, which needs the rows in memory."""
        scores = np.empty((self.sample.size, self.count))

        def work(blocks: Iterator[Block]) -> int:
            for block in blocks:
                scores[block.range.start : block.range.stop] = block_scores(block, self.products).T
            return 0

        self.swept.reduce(work)
        return scores


def block_scores(block: Block, products: tuple[ScoreProduct, ...], factors: np.ndarray | float = 1.0) -> np.ndarray:
    """A row per estimate and a column per row of the block."""

    def part(product: ScoreProduct) -> np.ndarray:
        scores = product.influence.T @ block.values.T
        scores *= block.times(product.residual) * factors
        return scores

    total = part(products[0])
    for product in products[1:]:
        total += part(product)
    return total
