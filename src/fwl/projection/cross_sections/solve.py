"""Each period's least squares.

The normal equations only save time: they answer "full rank" or "in doubt". A period in doubt is read again into a
triangular factor, on which `linalg.select` decides what is spanned.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fwl.columns.column import CONSTANT
from fwl.kernels.elimination import eliminate
from fwl.linalg.noise import DOUBLE, TRUST_MARGIN
from fwl.linalg.select import select_stack
from fwl.projection.cross_sections.design import BLOCK_VALUES, CrossSections, PeriodBlock
from fwl.projection.cross_sections.sums import sum_periods
from fwl.projection.cross_sections.swept import SweptPeriods, room_for, sweep_periods
from fwl.projection.precision import noise_bounds, noise_of
from fwl.sample.partition import BlockRange
from fwl.sample.sample import Sample
from fwl.threads import map_threads, single_blas, useful_threads

# The normal equations are trusted only if this share of each regressor's sum of squares survives all the others.
SURVIVING = 1e-4
# Periods are solved together up to so many values in their matrices, and up to this number, to stay in cache.
_BATCH_VALUES = 1 << 18
_BATCH_PERIODS = 64


class Tie(NamedTuple):
    """A change of the slopes in one period that the widest effect can make up for, so that no fitted value changes."""

    regressor: int  # the one that is spanned by those before it
    direction: np.ndarray  # by regressor; exactly 0 for those that play no part
    noise: float  # of a typical row of the regressors times `direction`


@dataclass(frozen=True, kw_only=True)
class PeriodFits:
    """A least-squares solution in each of some periods. Regressors that are inactive or spanned have zeros."""

    swept: SweptPeriods
    slopes: np.ndarray  # by period and regressor
    inverses: np.ndarray  # by period: of the swept regressors' cross products
    squares: np.ndarray  # by period: of the residuals
    ties: dict[int, list[Tie]]  # by position among the periods


def fit_periods(sample: Sample, design: CrossSections, *, min_size: int) -> tuple[list[PeriodFits], np.ndarray]:
    """The fits of the periods that have at least `min_size` rows, in batches; and the rows of every period."""
    sums = sum_periods(sample, design)
    periods = np.flatnonzero(sums.tables.rows >= min_size)
    values = (design.level_count + design.regressors + 1) * (design.regressors + 1)
    step = max(1, min(_BATCH_VALUES // values, _BATCH_PERIODS))
    batches = [slice(start, start + step) for start in range(0, len(periods), step)]
    means, products = room_for(design, len(periods))

    def solve(batch: slice) -> tuple[PeriodFits, SweptPeriods]:
        swept = sweep_periods(design, sums, periods[batch], means=means[batch], products=products[batch])
        return _by_normal_equations(design, swept, products[batch])

    with single_blas():
        solved = map_threads(solve, batches, sample.threads)
        fits = [clear for clear, _ in solved if len(clear.slopes)]
        in_doubt = [swept for _, swept in solved if len(swept.periods)]
        if in_doubt:
            factors = _factor_rows(sample, design, in_doubt)
            fits += [_by_selection(design, swept, own) for swept, own in zip(in_doubt, factors, strict=True)]
    return fits, sums.tables.rows


@np.errstate(all="ignore")  # a period that is in doubt may hold anything
def _by_normal_equations(
    design: CrossSections, swept: SweptPeriods, products: np.ndarray
) -> tuple[PeriodFits, SweptPeriods]:
    """The fits of the periods that clearly have full rank, and the other periods."""
    count = design.regressors
    eliminate(products, swept.active)
    noise = noise_bounds([CONSTANT] * design.dummies + list(design.numeric)) * swept.sizes[:, :count]
    floors = np.sqrt(SURVIVING * swept.squares[:, :count]) + TRUST_MARGIN * noise
    # The inverse's diagonal is one over what all the other regressors leave of each.
    clear = (products.diagonal(axis1=1, axis2=2)[:, :count] * floors**2 < 1).all(axis=1)
    solved, solved_periods = products if clear.all() else products[clear], swept.where(clear)
    fits = PeriodFits(
        swept=solved_periods,
        slopes=solved[:, :count, count],
        inverses=solved[:, :count, :count],
        squares=np.maximum(solved[:, count, count], 0.0),
        ties=_ties_of_constants(design, solved_periods),
    )
    return fits, swept.where(~clear)


def _ties_of_constants(design: CrossSections, swept: SweptPeriods) -> dict[int, list[Tie]]:
    """By position among the periods: a tie for each numeric column that has one value in all the rows."""
    ties: dict[int, list[Tie]] = {}
    for period, column in np.argwhere(~swept.active[:, design.dummies :]).tolist():
        regressor, direction = design.dummies + column, np.zeros(design.regressors)
        direction[regressor] = 1.0
        ties.setdefault(period, []).append(Tie(regressor, direction, DOUBLE * abs(swept.origins[period, regressor])))
    return ties


def _factor_rows(sample: Sample, design: CrossSections, batches: list[SweptPeriods]) -> list[np.ndarray]:
    """One pass that gives, for each batch of periods, the triangular factors of their swept columns."""
    from fwl.kernels import givens

    periods = np.concatenate([swept.periods for swept in batches])
    slots = np.full(design.periods.size, -1)
    slots[periods] = np.arange(len(periods))
    sweeper = _RowSweeper(
        design=design,
        active=np.concatenate([swept.active for swept in batches]),
        origins=np.concatenate([swept.origins for swept in batches]),
        means=np.concatenate([swept.means for swept in batches]),
    )
    count = design.regressors + 1

    def work(ranges: Iterator[BlockRange]) -> np.ndarray:
        factors = np.zeros((len(periods), count + 1, count))
        for rows in ranges:
            own_slots = slots.take(rows.codes(design.periods))
            chosen = np.flatnonzero(own_slots >= 0)
            if len(chosen):
                swept_rows = sweeper.rows(design.block(rows), chosen, own_slots[chosen])
                givens.add_rows(swept_rows, own_slots[chosen].astype(np.uint32), factors, np.empty(count))
        return factors

    def merge(factors: np.ndarray, later: np.ndarray) -> np.ndarray:
        merged = factors.copy()
        givens.merge_factors(merged, later, np.empty(count))
        return merged

    runs = useful_threads(sample.threads, count * sum(int(swept.rows.sum()) for swept in batches))
    block_rows = max(1, BLOCK_VALUES // count)
    factors = sample.reduce(work, design.variables, block_rows=block_rows, runs=runs, merge=merge)
    return np.split(factors[:, :count], np.cumsum([len(swept.periods) for swept in batches])[:-1])


@dataclass(frozen=True, kw_only=True)
class _RowSweeper:
    """Writes out rows of the periods in doubt. The arrays are those of `SweptPeriods`, by a period's slot."""

    design: CrossSections
    active: np.ndarray
    origins: np.ndarray
    means: np.ndarray

    def rows(self, block: PeriodBlock, chosen: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """The regressors and the outcome in some rows of a block, swept and times the roots of their weights."""
        design, places = self.design, block.rows.places[chosen]
        values = np.zeros((len(chosen), design.regressors + 1))
        for codes, first_level in zip(block.codes[1:], design.first_levels[1:], strict=False):
            dummies = codes[chosen] + (first_level - design.widest)
            values[np.arange(len(chosen)), dummies] = self.active[slots, dummies]
        for position, column in enumerate(block.columns, start=design.dummies):
            values[:, position] = column.take(places)
        values -= self.origins[slots]
        values -= self.means[slots, block.codes[0][chosen]]
        if block.weights is not None:
            values *= np.sqrt(block.weights.take(places))[:, None]
        return values


def _by_selection(design: CrossSections, swept: SweptPeriods, triangles: np.ndarray) -> PeriodFits:
    """The fits on the independent regressors, and the ties of the others."""
    count = design.regressors
    noise = noise_of(
        [CONSTANT] * design.dummies + list(design.columns),
        triangles,
        np.zeros(swept.squares.shape),
        regressors=count,
        sizes=swept.sizes,
        spreads=swept.spreads,
        swept=True,
    )
    found = select_stack(triangles, noise, candidates=count)
    row_noise = noise[:, :count] / np.sqrt(swept.weights)[:, None]
    ties = _ties_of_constants(design, swept)
    for period, regressor in np.argwhere(swept.active & ~found.kept).tolist():
        direction = -found.slopes[period, :, regressor] * found.parts[period, :, regressor]
        direction[regressor] = 1.0
        ties.setdefault(period, []).append(Tie(regressor, direction, float(row_noise[period] @ np.abs(direction))))
    return PeriodFits(
        swept=swept,
        slopes=found.slopes[:, :, count].copy(),
        inverses=found.inverse @ found.inverse.mT,
        squares=found.added[:, count] ** 2,
        ties=ties,
    )
