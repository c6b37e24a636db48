"""Rows of tiny weight that alone tie some absorbed effects to the rest.

The solver measures its error with the weights, so it cannot see a large error in such a row, nor in the effects that
hang on it. Where the structure allows that to happen, the solver is tried on a problem whose answer is known.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fwl.kernels import rows
from fwl.kernels.layout import Dummies, address, lanes_of, zeros
from fwl.projection.rank import Rank, intercept_rank
from fwl.sample.cells import Effect

# A row is light if it has less than both of these shares: of the total weight, and of the mean weight.
_OF_TOTAL, _OF_MEAN = 1e-8, 1e-3
# Where the structure is not known in full, a row below this share of the mean weight is in doubt.
_EXTREME_OF_MEAN = 1e-6
# So is a level below this share of the total weight.
_LEVEL_OF_TOTAL = 1e-12
# A sample of heavy rows is every so-manyth, and all below this multiple of a light row's weight.
_SAMPLE_STRIDE, _NEARLY_LIGHT = 11, 2

# The largest error in any row of the trial, whose columns have unit size, that needs no second sweep.
_EXACT = 1e-9
_MOST_SWEEPS = 3
# The trial's columns are these multiples of one, so that each is rounded in its own way.
_MULTIPLES = np.sqrt([1.0, 2.0, 3.0, 5.0])


def rests_on_light_rows(
    effects: Sequence[Effect],
    weights: np.ndarray,
    level_weights: Sequence[np.ndarray],
    full_rank: Callable[[], Rank],
) -> bool:
    """Whether the effects might lose rank without their light rows.

    The effect that is eliminated comes first. `full_rank` gives the rank of their intercepts in all rows.
    """
    total = level_weights[-1].sum()
    mean = total / len(weights)
    least_heavy = min(_OF_TOTAL * total, _OF_MEAN * mean)
    low = np.flatnonzero(weights < _NEARLY_LIGHT * least_heavy)
    is_light = weights[low] < least_heavy
    light = low[is_light]
    if not len(light):
        return False
    if min(masses.min() for masses in level_weights[1:]) < _LEVEL_OF_TOTAL * total:
        return True
    rank = full_rank()
    fully_known = rank.exact and not any(effect.slopes for effect in effects)
    if not fully_known and weights[light].min() < _EXTREME_OF_MEAN * mean:
        return True
    # A level with only light rows, such as a tiny firm, is safe: it hangs on its heaviest row and carries nothing.
    needed = np.logical_or.reduce([_heaviest_of_light_levels(effect, weights, light) for effect in effects])
    # A sample of the heavy rows usually has the full rank already. Small levels have few, which are all taken.
    for stride in (_SAMPLE_STRIDE, 1):
        sampled = stride * np.flatnonzero(weights[::stride] >= least_heavy)
        chosen = np.concatenate([sampled, low[~is_light], light[needed]])
        if len(chosen) and _rank_in(effects, chosen) >= rank.value:
            return False
    return True


def _rank_in(effects: Sequence[Effect], chosen: np.ndarray) -> int:
    """The intercepts' rank in some rows. A level of the largest effect counts even if none of them has it."""
    by_size = sorted(effects, key=lambda effect: -effect.size)
    return intercept_rank([replace(effect, codes=effect.codes[chosen]) for effect in by_size]).value


def _heaviest_of_light_levels(effect: Effect, weights: np.ndarray, light: np.ndarray) -> np.ndarray:
    """Which of the `light` rows are the one heaviest row of their level."""
    codes, light_weights = effect.codes[light].astype(np.intp), weights[light]
    all_light = np.bincount(codes, minlength=effect.size) == effect.tally.sizes
    largest = np.zeros(effect.size)
    np.maximum.at(largest, codes, light_weights)
    tied = np.flatnonzero(all_light[codes] & (light_weights == largest[codes]))
    chosen = np.zeros(len(light), bool)
    chosen[tied[np.unique(codes[tied], return_index=True)[1]]] = True
    return chosen


def count_sweeps(
    dummies: Dummies,
    weights: np.ndarray,
    masses: np.ndarray,
    solve: Callable[[np.ndarray, np.ndarray, bool], np.ndarray],
    tolerance: float,
) -> int | None:
    """How many sweeps bring every row, however light, within `tolerance` of its residual; None if a few do not.

    The trial sweeps multiples of one column, each with its own sum of effects added, which must leave the same
    multiples of one residual.
    """
    random = np.random.default_rng(0)
    width = len(_MULTIPLES)
    effects = random.standard_normal((len(masses), width)) * (masses > 0)[:, None]
    columns = zeros(len(weights), width)
    columns[:] = random.standard_normal((len(weights), 1)) * _MULTIPLES
    for codes, values, offset in dummies.components:
        part = effects[offset:].take(codes, axis=0)
        columns += part if values is None else part * (values / (values.std() or 1.0))[:, None]
    for sweeps in range(1, _MOST_SWEEPS + 1):
        sums, squares = zeros(len(masses), width), np.zeros(width)
        rows.scatter(lanes_of(columns), columns, address(weights), 0, dummies.unrolled, sums, squares)
        table = solve(sums, squares, sweeps > 1)
        for part in _parts(dummies, table):
            columns -= part
        error = np.abs(columns / _MULTIPLES - columns[:, :1]).max()
        # The error of a first sweep grows with the effects, which may be far larger in real columns.
        if error <= (tolerance if sweeps > 1 else _EXACT):
            return sweeps
    return None


def moves_a_row(dummies: Dummies, directions: np.ndarray, tolerance: float) -> bool:
    """Whether moving the effects along some directions, which should change nothing, changes any row's sum of them."""
    change, size = np.zeros((2, len(dummies.components[0][0]), directions.shape[1]))
    for part in _parts(dummies, directions):
        change += part
        size += np.abs(part)
    return bool((np.abs(change).sum(axis=1) > tolerance * size.sum(axis=1)).any())


def _parts(dummies: Dummies, table: np.ndarray) -> Iterator[np.ndarray]:
    """What each component of a table of effects adds to each row."""
    for codes, values, offset in dummies.components:
        part = table[offset:].take(codes, axis=0)
        yield part if values is None else part * values[:, None]
