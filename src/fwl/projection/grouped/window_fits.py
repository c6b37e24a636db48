"""The regression in each of a block's windows.

Cross products come first, and answer only "full rank, but for columns that are exactly flat" or "in doubt".
What is in doubt is done again by Givens rotations and the one rank rule.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.column import Column
from fwl.data.numbers import exceeds_single, single_in_stretches
from fwl.data.raw import Raw
from fwl.kernels.normal_equations import SYSTEM_LANES
from fwl.kernels.windows import (
    DECAY,
    FIRST_TAIL,
    SQUARED_DECAY,
    TOTALS,
    WEIGHT,
    TimedRows,
    Walk,
    WindowSums,
    sum_windows,
)
from fwl.linalg.regressions import regress_factors
from fwl.projection.grouped.coefficients import Decay
from fwl.projection.grouped.stacks import RankDecisions, Stack, from_decisions, from_products
from fwl.projection.grouped.window_bounds import Bounds
from fwl.projection.precision import noise_of
from fwl.projection.sweep import refuse_overflow
from fwl.threads import checkpoint

# Cross products only save time: with this off, factors give the same answers.
USE_PRODUCTS = True
# The values in the cross products of the windows that are solved together.
_STACK_VALUES = 1 << 17
# However wide the model, enough windows to make a call to numpy worth its cost.
_FEWEST_WINDOWS = 64


@dataclass(frozen=True, kw_only=True)
class WindowBlock:
    """The sorted rows of some whole groups."""

    columns: Sequence[Column]  # the controls, without the constant, and then the signals
    controls: int
    rows: TimedRows
    positions: np.ndarray  # of the rows in the data
    stored: Sequence[Sequence[Raw]]  # by column: the data's own columns that it is made from

    def values_at(self, positions: np.ndarray) -> np.ndarray:
        """By column: its values in some rows."""
        return np.ascontiguousarray(self.rows.values.take(positions, axis=0).T[: len(self.columns)])


@dataclass(frozen=True, kw_only=True)
class WindowFits:
    """The regressions in some windows. The last axis of each array runs over them."""

    block: WindowBlock
    bounds: Bounds
    stack: Stack
    sums: WindowSums
    origins: np.ndarray  # by column: what the offsets in `sums` are taken from
    decay: Decay | None  # if it was asked for

    @property
    def effective_rows(self) -> np.ndarray:
        """How many rows of equal weight would give a mean as precise. Without decay, the number of rows."""
        return self.sums.totals[DECAY] ** 2 / self.sums.totals[SQUARED_DECAY]


def fit_windows(block: WindowBlock, bounds: Bounds, *, with_decay: bool) -> Iterator[WindowFits]:
    """Fit a few windows at a time. A later result for a window overrides an earlier one.

    `with_decay` also gathers what standard errors need where weights decay.
    """
    if USE_PRODUCTS:
        in_doubt = []
        for fits, doubts in _fit_all(block, bounds, factored=False, with_decay=with_decay):
            yield fits
            in_doubt.append(doubts)
        bounds = bounds.some(np.concatenate(in_doubt)) if in_doubt else bounds
    for fits, _ in _fit_all(block, bounds, factored=True, with_decay=with_decay):
        yield fits


class _Walker:
    """Sums windows that are given in order, a few at a time."""

    def __init__(self, block: WindowBlock, rows: TimedRows, bounds: Bounds, *, factored: bool) -> None:
        self._rows, self._shape = rows, (block.controls + 1, len(block.columns))
        # A pivot's window starts a group or has just lost a row. An expanding window needs only its first tail.
        moved = np.diff(bounds.starts, prepend=-1) > 0
        slots = FIRST_TAIL + int((bounds.stops - bounds.starts).max(where=moved, initial=0))
        width = rows.values.shape[1]
        self._walk = Walk(
            factored=factored,
            products=np.zeros((slots, block.controls + 1, width)),
            offsets=np.zeros((slots, width)),
            totals=np.zeros((slots, TOTALS)),
            place=np.array([-1, 0]),
            tail_decay=np.ones(1),
            step=np.zeros(width),
            row=np.zeros(width),
        )

    def sums(self, bounds: Bounds) -> WindowSums:
        """The sums in the next windows. The cross products are padded with zeros."""
        count = len(bounds.starts)
        # An odd number of vectors, so that the entries of one window do not compete for a place in the cache.
        padded = (math.ceil(count / SYSTEM_LANES) | 1) * SYSTEM_LANES
        out = WindowSums(
            products=np.zeros((*self._shape, padded)),
            offsets=np.empty((self._shape[1], count)),
            totals=np.empty((TOTALS, count)),
        )
        sum_windows(self._rows, self._walk, bounds.starts, bounds.stops, out)
        return out


def _fit_all(
    block: WindowBlock, bounds: Bounds, *, factored: bool, with_decay: bool
) -> Iterator[tuple[WindowFits, np.ndarray]]:
    """Fit all the windows one way, and say which are in doubt."""
    if not len(bounds.starts):
        return
    rows = block.rows
    walker = _Walker(block, rows, bounds, factored=factored)
    twice = _Walker(block, rows._replace(fades=rows.fades**2), bounds, factored=factored) if with_decay else None
    step = max(_STACK_VALUES // ((block.controls + 1) * len(block.columns)), _FEWEST_WINDOWS)
    for first in range(0, len(bounds.starts), step):
        checkpoint()
        some = bounds.some(slice(first, first + step))
        sums = walker.sums(some)
        last_rows = block.values_at(some.stops - 1)
        origins = last_rows if rows.centred else np.zeros_like(last_rows)
        means = sums.offsets + origins
        if factored:
            stack, doubts = _from_factors(block, some, sums, means), np.zeros(len(some.starts), bool)
        else:
            stack, doubts = _from_products(block, sums, means, last_rows)
        decay = _decay(stack, sums, twice.sums(some)) if twice else None
        yield WindowFits(block=block, bounds=some, stack=stack, sums=sums, origins=origins, decay=decay), doubts


def _from_products(
    block: WindowBlock, sums: WindowSums, means: np.ndarray, last_rows: np.ndarray
) -> tuple[Stack, np.ndarray]:
    """The regressions in windows that have plain cross products, and which of them are in doubt."""
    weight, count = sums.totals[WEIGHT], block.controls
    # Squares are also zero where they underflow.
    flat = (sums.products[count, :count, : len(weight)] == 0) & (means[:count] == last_rows[:count])
    # One value can show that a window is not in single precision, but not that the inputs of a transform are not.
    derived = np.array([_is_derived(column) for column in block.columns])
    single = ~exceeds_single(last_rows) | derived[:, None]
    return from_products(sums.products, weight=weight, means=means, flat=flat, single=single)


def _is_derived(column: Column) -> bool:
    """Whether a column is computed from the data's own."""
    factors = len(column.numbers) + len(column.lookups)
    return factors > 1 or any(variable.code is not None for variable, _ in column.numbers)


def _from_factors(block: WindowBlock, bounds: Bounds, sums: WindowSums, means: np.ndarray) -> Stack:
    """The regressions in windows whose cross products are factors."""
    weight = sums.totals[WEIGHT]
    factors = np.ascontiguousarray(sums.products.transpose(2, 0, 1)[: len(weight)])
    totals = np.einsum("nij,nij->jn", factors[:, :-1], factors[:, :-1]) + factors[:, -1].T
    refuse_overflow(block.columns, totals.max(axis=1))
    sizes, spreads = np.sqrt(totals + weight * means**2).T, np.sqrt(totals).T
    noise = np.empty(sizes.shape)
    for columns, alike in _by_precision(block, bounds):
        noise[alike] = noise_of(
            columns,
            factors[alike, :-1],
            factors[alike, -1],
            regressors=block.controls,
            sizes=sizes[alike],
            spreads=spreads[alike],
            swept=False,
        )
    regressions = regress_factors(factors, noise, block.controls)
    decisions = RankDecisions(regressions=regressions, factors=factors, noise=noise)
    return from_decisions(decisions, weight=weight, means=means, totals=totals)


def _by_precision(block: WindowBlock, bounds: Bounds) -> Iterator[tuple[list[Column], np.ndarray]]:
    """The columns as some windows have them, in single or double precision, and a mask of those windows.

    A column's own `single_precision` was judged on all its rows, and so on later ones.
    """
    first = bounds.starts[0]
    rows = block.positions[first : bounds.stops[-1]]
    single = np.zeros((len(block.columns), len(bounds.starts)), bool)
    for c, raws in enumerate(block.stored):
        for raw in raws:
            single[c] |= single_in_stretches(raw, rows, bounds.starts - first, bounds.stops - first)
    waiting = np.ones(len(bounds.starts), bool)
    while waiting.any():
        pattern = single[:, waiting.argmax()]
        alike = (pattern == single.T).all(axis=1)
        yield (
            [replace(one, single_precision=bool(flag)) for one, flag in zip(block.columns, pattern, strict=True)],
            alike,
        )
        waiting &= ~alike


def _decay(stack: Stack, sums: WindowSums, twice: WindowSums) -> Decay:
    """What standard errors need of `twice`, the sums under the squares of the decays."""
    count, inverse = len(stack.inverse), stack.inverse
    upper = twice.products[:count, :count, : len(stack.weight)]
    if stack.decisions is None:
        diagonal = np.arange(count)
        upper[diagonal, diagonal] /= 2
        half = np.einsum("ijn,ikn->jkn", inverse, np.einsum("ijn,jkn->ikn", upper, inverse))
        products = half + half.transpose(1, 0, 2)
    else:
        factor = np.einsum("ijn,jkn->ikn", upper, inverse)
        products = np.einsum("ijn,ikn->jkn", factor, factor)
    return Decay(
        total=sums.totals[DECAY],
        weight=twice.totals[WEIGHT],
        means=np.einsum("in,ijn->jn", twice.offsets[:count] - sums.offsets[:count], inverse),
        products=products,
    )
