"""Covariances that allow each row its own variance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from fwl.estimation.rows import leverage_in_blocks
from fwl.estimation.wild import error_without, refitted_changes
from fwl.inference.covariance.estimator import Covariance, Estimator, estimate_behind
from fwl.inference.scores import Scores, Squarer
from fwl.projection.reader import Block
from fwl.projection.sweep import rows_of

# A row whose leverage is this close to one is fitted exactly.
_EXACT = 1e-9


class RowMeat(NamedTuple):
    """The sum of the squares of the rows' scores, and the rows that add nothing since they are fitted exactly."""

    meat: np.ndarray
    exact: np.ndarray


@dataclass(frozen=True)
class Hetero(Estimator):
    """HC0; HC1, which multiplies it by N / (N - K); HC2 and HC3, which divide by 1 - leverage and its square."""

    kind: str

    @property
    def unstreamable(self) -> str | None:
        return self.kind.upper() if self.kind in ("hc2", "hc3") else None

    @property
    def without_leverage(self) -> Estimator:
        return Hetero("hc1") if self.kind in ("hc2", "hc3") else self

    def compute(self, scores: Scores) -> Covariance:
        if self.kind in ("hc2", "hc3"):
            return self._by_leverage(scores)
        return self.from_meat(scores.squares(), nobs=scores.sample.nobs, df_resid=scores.df_resid)

    def from_meat(self, meat: np.ndarray, *, nobs: int, df_resid: int) -> Covariance:
        """The covariance from the sum of the scores' squares, which under HC2 and HC3 is that of `meats`."""
        factor = nobs / df_resid if self.kind == "hc1" else 1.0
        return Covariance(matrix=meat * factor, label=self.kind.upper(), df=df_resid, factor=factor)

    def meats(self, several: Sequence[Scores]) -> list[RowMeat]:
        """The sums of some regressions whose scores are on the same columns. They take one pass together."""
        kind, frequency = self.kind, several[0].sample.rules.frequency
        squarers = [scores.squarer(may_overwrite=len(several) == 1) for scores in several]
        leverages = [leverage_in_blocks(estimate_behind(scores), kind.upper()) for scores in several]

        def in_block(block: Block, squarer: Squarer, leverage: np.ndarray) -> RowMeat:
            room = np.subtract(1, leverage, out=leverage)
            exact = np.flatnonzero(room < _EXACT) if room.min() < _EXACT else np.zeros(0, np.intp)
            if kind != "hc2":
                room = np.square(room) if kind == "hc3" else np.ones(len(room))
            room[exact] = np.inf
            if frequency:
                room *= block.range.counts
            factors = np.divide(1, np.sqrt(room, out=room), out=room)
            return RowMeat(squarer.sum_in(block, factors), exact + block.range.start)

        def work(blocks: Iterator[Block]) -> list[RowMeat]:
            fits = list(zip(squarers, leverages, strict=True))
            return reduce(_merged, ([in_block(block, one, of(block)) for one, of in fits] for block in blocks))

        sums = several[0].swept.reduce(work, merge=_merged)
        return [RowMeat(squarer.finished(meat), exact) for squarer, (meat, exact) in zip(squarers, sums, strict=True)]

    def _by_leverage(self, scores: Scores) -> Covariance:
        estimate = estimate_behind(scores)
        design, label = estimate.design, self.kind.upper()
        ((matrix, exact),) = self.meats([scores])
        if not len(exact):
            return Covariance(matrix=matrix, label=label, df=scores.df_resid)
        partition = design.sample.partition()
        weights = 1.0 if partition.weights is None else partition.weights[exact, None]
        influence = rows_of(design.swept.reader, partition, estimate.influence, design.sample.threads, only=exact)
        unseen = influence**2 * weights  # by exact row: the variance that its residual cannot show
        if self.kind == "hc3":  # it adds up the squares of what leaving out each row changes
            for row, places, changes in refitted_changes(estimate, np.arange(design.sample.size)):
                if row in exact:
                    changes = changes - _score_beyond(scores, row)[places]
                    matrix[np.ix_(places, places)] += np.outer(changes, changes)
                    unseen[exact.searchsorted(row), places] = 0
        resting = unseen.sum(axis=0) > 1e-12 * estimate.bread.diagonal()
        covariance = Covariance(matrix=matrix, label=label, df=scores.df_resid)
        return covariance.without(resting, "it rests on a row of leverage one")


def _merged(first: list[RowMeat], later: list[RowMeat]) -> list[RowMeat]:
    return [RowMeat(a.meat + b.meat, np.append(a.exact, b.exact)) for a, b in zip(first, later, strict=True)]


def _score_beyond(scores: Scores, row: int) -> np.ndarray:
    """A wild row's HC3 score in what the estimates have beyond their regression's coefficients, such as a mean."""
    estimate, partition = estimate_behind(scores), scores.sample.partition()
    beyond = scores.products[0].influence.copy()
    beyond[: len(estimate.residual)] = 0.0
    if not beyond.any():
        return np.zeros(scores.count)
    (influence,) = rows_of(scores.swept.reader, partition, beyond, only=np.array([row]))
    return (
        influence * np.sqrt(1.0 if partition.weights is None else partition.weights[row]) * error_without(estimate, row)
    )
