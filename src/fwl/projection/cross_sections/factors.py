"""From any least-squares solution to the factors' returns, under which each effect sums to zero.

Factors are numbered here as the market, the numeric columns, and the levels of all effects. Each one's return is linear
in the outcome: `factor_returns` applies that map, and `portfolio_rule` its transpose.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fwl.kernels.cross_sections import combine_columns
from fwl.linalg.arrays import reciprocal
from fwl.linalg.noise import double_noise
from fwl.projection.cross_sections.design import CrossSections
from fwl.projection.cross_sections.solve import PeriodFits, Tie
from fwl.projection.cross_sections.swept import SweptPeriods
from fwl.sample.partition import SamplePartition

MARKET = 0
# A tie moves the market or a level if it does so by this many times its noise.
_MOVE_OVER_NOISE = 100


def first_level_factor(design: CrossSections) -> int:
    """The number of the first factor that is a level."""
    return 1 + len(design.numeric)


def factor_returns(design: CrossSections, fits: PeriodFits) -> np.ndarray:
    """By period and factor. It is NaN for an empty level, and arbitrary for a factor that a tie moves."""
    swept = fits.swept
    combination = _less_fitted(fits.slopes)
    returns = _constrained(design, combination, means=swept.means, origins=swept.origins, shares=swept.shares)
    returns[_is_noise(design, swept, returns)] = 0.0
    returns[:, first_level_factor(design) :][swept.level_weights == 0] = np.nan
    return returns


def _is_noise(design: CrossSections, swept: SweptPeriods, returns: np.ndarray) -> np.ndarray:
    """Which returns explain no more than the outcome's rounding, as in an exact fit. Their means must not be tested."""
    lengths = np.repeat(np.sqrt(swept.weights)[:, None], returns.shape[1], axis=1)
    lengths[:, 1 : first_level_factor(design)] = swept.spreads[:, design.dummies : -1]
    return np.abs(returns) * lengths <= double_noise(swept.sizes[:, -1:], swept.spreads[:, -1:], swept=True)


class TiedFactors(NamedTuple):
    """What one tie does in its period."""

    moved: np.ndarray  # by factor: whether its return changes along the tie, and so is not identified
    with_widest: bool  # whether the levels of the widest effect play a part


def tied_factors(design: CrossSections, swept: SweptPeriods, period: int, tie: Tie) -> TiedFactors:
    """Follow a tie in the period at some position."""
    own, least = slice(period, period + 1), _MOVE_OVER_NOISE * tie.noise
    combination, present = np.append(-tie.direction, 0.0), swept.level_weights[period] > 0
    (moves,) = _constrained(
        design, combination[None], means=swept.means[own], origins=swept.origins[own], shares=swept.shares[own]
    )
    moved = np.abs(moves) > least
    moved[1 : first_level_factor(design)] = tie.direction[design.dummies :] != 0
    moved[first_level_factor(design) :] &= present
    by_level = swept.means[period, present[: design.widest]] @ combination
    return TiedFactors(moved, with_widest=bool(np.ptp(by_level) > least))


def _less_fitted(slopes: np.ndarray) -> np.ndarray:
    """By period and column: the combination that is the outcome less the regressors times their slopes."""
    return np.column_stack([-slopes, np.ones(len(slopes))])


def _constrained(
    design: CrossSections, combination: np.ndarray, *, means: np.ndarray, origins: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The factors by period, when the widest effect is fitted to a combination of the columns."""
    slopes = -combination[:, :-1]
    effects = np.column_stack([_times(means, combination), slopes[:, : design.dummies]])
    market = (origins * combination).sum(axis=1)
    for levels in design.level_ranges:
        mean = (shares[:, levels] * effects[:, levels]).sum(axis=1)
        effects[:, levels] -= mean[:, None]
        market += mean
    return np.column_stack([market, slopes[:, design.dummies :], effects])


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each period's matrix times its vector."""
    return (matrices @ vectors[:, :, None])[:, :, 0]


@dataclass(frozen=True, kw_only=True)
class RowRule:
    """A value for each row, which is linear in its columns and levels. It is small enough to send to a worker."""

    design: CrossSections
    origins: np.ndarray  # by period and column, dummies aside
    slopes: np.ndarray  # likewise
    effects: np.ndarray  # by period and level; NaN in a period that has no values
    weighted: bool  # whether the value is then multiplied by the row's weight

    @classmethod
    def blank(cls, design: CrossSections, *, weighted: bool) -> RowRule:
        """The rule that gives NaN in every period."""
        origins, slopes = np.zeros((2, design.periods.size, len(design.columns)))
        effects = np.full((design.periods.size, design.level_count), np.nan)
        return cls(design=design, origins=origins, slopes=slopes, effects=effects, weighted=weighted)

    def put(self, swept: SweptPeriods, combination: np.ndarray, by_level: np.ndarray | float = 0.0) -> None:
        """In some periods, give a combination of the swept columns plus a value by level of the widest effect."""
        dummies = self.design.dummies
        self.origins[swept.periods] = swept.origins[:, dummies:]
        self.slopes[swept.periods] = combination[:, dummies:]
        widest = by_level - _times(swept.means, combination)
        self.effects[swept.periods] = np.column_stack([widest, combination[:, :dummies] * swept.active[:, :dummies]])

    def values(self, partition: SamplePartition) -> np.ndarray:
        """The value of each of a partition's sample rows."""
        out = np.empty(partition.size)
        for rows in partition.block_ranges(self.design.block_rows):
            block, own = self.design.block(rows), out[rows.start : rows.stop]
            combine_columns(block.rows, self.origins, self.slopes, self.effects, own)
            if self.weighted and block.weights is not None:
                own *= block.weights.take(block.rows.places)
        return out


def residual_rule(design: CrossSections, batches: Sequence[PeriodFits], wanted: np.ndarray) -> RowRule:
    """The residuals, in the periods for which the mask `wanted` is true."""
    rule = RowRule.blank(design, weighted=False)
    for fits in batches:
        rule.put(fits.swept, _less_fitted(fits.slopes))
    rule.effects[~wanted] = np.nan
    return rule


def portfolio_rule(design: CrossSections, batches: Sequence[PeriodFits], wanted: np.ndarray, factor: int) -> RowRule:
    """Each row's weight in a factor's return, in the periods for which the mask `wanted` is true."""
    rule, widest = RowRule.blank(design, weighted=True), design.widest
    for fits in batches:
        swept = fits.swept
        on_effects, on_slopes = _loadings(design, swept, factor)
        # The widest effect is the outcome's mean by level, less the regressors' means times their slopes.
        on_slopes -= _times(swept.means[:, :, :-1].mT, on_effects)
        combination = np.column_stack([_times(fits.inverses, on_slopes), np.zeros(len(on_slopes))])
        rule.put(swept, combination, on_effects * reciprocal(swept.level_weights[:, :widest]))
    rule.effects[~wanted] = np.nan
    return rule


def _loadings(design: CrossSections, swept: SweptPeriods, factor: int) -> tuple[np.ndarray, np.ndarray]:
    """A factor's return in each period, as weights on the widest effect's levels and on the regressors' slopes."""
    on_levels, on_numeric = np.zeros(swept.shares.shape), np.zeros((len(swept.periods), len(design.numeric)))
    level = factor - first_level_factor(design)
    if factor == MARKET:
        on_levels[:] = swept.shares
        on_numeric[:] = -swept.origins[:, design.dummies : -1]
    elif level < 0:
        on_numeric[:, factor - 1] = 1.0
    else:
        (siblings,) = (levels for levels in design.level_ranges if levels.start <= level < levels.stop)
        on_levels[:, siblings] = -swept.shares[:, siblings]
        on_levels[:, level] += 1.0
    return on_levels[:, : design.widest], np.column_stack([on_levels[:, design.widest :], on_numeric])
