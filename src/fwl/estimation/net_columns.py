"""Many columns net of absorbed effects and of a few other columns. There may be more of them than rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.column import CONSTANT
from fwl.estimation.design import Design
from fwl.linalg.select import residual_noise
from fwl.projection.cholesky import MOST_INFLATION
from fwl.projection.factor import noise_in_products
from fwl.projection.reader import Block
from fwl.projection.sweep import Swept, refuse_overflow
from fwl.sample.partition import Levels

# The sums by cluster of several residuals share a pass while they are no more values than this.
_MOST_SUMS = 1 << 24


@dataclass(frozen=True, eq=False)
class NetColumns:
    """With Z for the swept, weighted columns, the net ones are `Z - Z[:, removed] @ slopes`. No row is held."""

    swept: Swept
    removed: list[int]
    slopes: np.ndarray
    gram: np.ndarray  # their cross products
    varies: np.ndarray  # by column: whether more than noise is left of it
    df: int  # the observations less the rank of all that is taken out

    @classmethod
    def of(cls, swept: Swept, places: Sequence[int], kept: Design | None) -> NetColumns:
        """Some swept columns, which have their cross products, net of those at `places`, whose design is `kept`."""
        assert swept.gram is not None
        gram, columns = swept.gram, swept.reader.columns
        refuse_overflow(columns, gram.diagonal())
        removed, inverse = [], np.empty((0, 0))
        if kept is not None:
            independent = kept.factor.select(range(len(places)))
            removed, inverse = [places[column] for column in independent.kept], independent.inverse
        explained = inverse.T @ gram[removed]
        slopes, left = inverse @ explained, np.dot(-explained.T, explained)
        left += gram  # in place, since with thousands of columns a copy takes longer than the product

        squares = gram.diagonal() if swept.squares is None else swept.squares
        nearly_vanishes = left.diagonal() * MOST_INFLATION < squares
        nearly_vanishes[list(places)] = False
        if nearly_vanishes.any():  # a difference of cross products has too few digits to tell it from nothing
            swept = swept.refined() if swept.effects else swept
            left, with_removed = _net_products(swept, removed, slopes)
            again = inverse.T @ with_removed
            slopes, left = slopes + inverse @ again, left - again.T @ again

        np.fill_diagonal(left, np.maximum(left.diagonal(), 0.0))  # rounding may take a spanned column below zero

        noise = noise_in_products(swept, gram)
        varies = left.diagonal() > np.square(residual_noise(noise, slopes, noise[removed]))
        df = swept.sample.nobs - len(removed) - (swept.effects.rank.value if swept.effects else 0)
        if [columns[place] for place in removed] == [CONSTANT] and not swept.reader.compiled:
            # Every pass subtracts centres. Once those are the means, nothing more need be removed.
            swept = replace(swept, reader=replace(swept.reader, centres=swept.reader.centres + slopes[0]))
            removed, slopes = [], slopes[:0]
        return cls(replace(swept, gram=None), removed, slopes, left, varies, df)

    def score_errors(self, residuals: np.ndarray, clusters: Sequence[Levels]) -> np.ndarray:
        """The standard error of each net column's product with each residual, by residual and column.

        A row of `residuals` is a combination of the net columns. The errors are robust to unequal variances, and
        under several ways of clustering each is the largest of its ways.
        """
        # In these units no fourth power of the data overflows.
        units = (np.abs(residuals) @ np.sqrt(self.gram.diagonal()))[:, None]
        combinations = residuals / units
        combinations[:, self.removed] -= combinations @ self.slopes.T
        if not clusters:
            return units * np.sqrt(self._squares_by_row(combinations))
        ways = []
        for levels in clusters:
            step = max(1, _MOST_SUMS // (levels.size * len(self.gram)))
            batches = (combinations[start : start + step] for start in range(0, len(combinations), step))
            ways.append(np.concatenate([self._squares_by_cluster(batch, levels) for batch in batches]))
        return units * np.sqrt(np.max(ways, axis=0))

    def _squares_by_row(self, combinations: np.ndarray) -> np.ndarray:
        removed, slopes, repeats = self.removed, self.slopes, self.swept.sample.rules.frequency

        def work(blocks: Iterator[Block]) -> np.ndarray:
            squares = np.zeros(combinations.shape)
            for block in blocks:
                errors = np.square(combinations @ block.values.T)
                if repeats:  # each repeat of a row is an observation of its own
                    errors /= block.range.counts
                net = _made_net(block.values, removed, slopes)
                squares += errors @ np.square(net, out=net)
            return squares

        return self.swept.reduce(work)

    def _squares_by_cluster(self, combinations: np.ndarray, levels: Levels) -> np.ndarray:
        reader = self.swept.reader

        def work(blocks: Iterator[Block]) -> list[np.ndarray]:
            tables = [reader.level_table(levels.size) for _ in combinations]
            for block in blocks:
                for table, errors in zip(tables, combinations @ block.values.T, strict=True):
                    block.add_by_level(table, block.range.codes(levels), errors)
            return tables

        tables = self.swept.reduce(work, also=levels.key, levels=levels.size * len(combinations))
        sums = (_made_net(table[:, : len(self.gram)], self.removed, self.slopes) for table in tables)
        return np.array([np.einsum("ij,ij->j", table, table) for table in sums])


def _made_net(values: np.ndarray, removed: list[int], slopes: np.ndarray) -> np.ndarray:
    """Rows of the swept columns, turned into those of the net ones in place."""
    if removed:
        values -= np.matmul(values[:, removed], slopes, out=np.empty_like(values))
    return values


def _net_products(swept: Swept, removed: list[int], slopes: np.ndarray) -> list[np.ndarray]:
    """The cross products of the net columns, and those of the removed ones with them."""

    def work(blocks: Iterator[Block]) -> list[np.ndarray]:
        own, with_removed = np.zeros((slopes.shape[1],) * 2), np.zeros(slopes.shape)
        for block in blocks:
            before = block.values[:, removed]
            net = _made_net(block.values, removed, slopes)
            own += net.T @ net
            with_removed += before.T @ net
        return [own, with_removed]

    return swept.reduce(work)
