"""Rows of tiny weight that alone tie some absorbed effects to the rest.

The solver measures its error with the weights, so it cannot see a large error in such a row, nor in the effects that
hang on it. Where the structure allows that to happen, the solver is tried on a problem whose answer is known.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fwl.kernels import rows
from fwl.kernels.layout import Dummies, address, lanes_of, zeros
from fwl.model.cells import Effect
from fwl.projection.rank import intercept_rank

# A row is light if it has less than both of these shares: of the total weight, and of the mean weight.
_OF_TOTAL, _OF_MEAN = 1e-8, 1e-3
# Where the structure is not known in full, a row below this share of the mean weight is in doubt.
_EXTREME_OF_MEAN = 1e-6
# So is a level below this share of the total weight.
_LEVEL_OF_TOTAL = 1e-12

# The largest error in any row of the trial, whose columns have unit size, that needs no second sweep.
_EXACT = 1e-9
_MOST_SWEEPS = 4


def rests_on_light_rows(effects: Sequence[Effect], weights: np.ndarray, level_weights: Sequence[np.ndarray]) -> bool:
    """Whether the effects might lose rank without their light rows. The one that is eliminated comes first."""
    total = level_weights[-1].sum()
    mean = total / len(weights)
    light = np.flatnonzero(weights < min(_OF_TOTAL * total, _OF_MEAN * mean))
    if not len(light):
        return False
    if min(masses.min() for masses in level_weights[1:]) < _LEVEL_OF_TOTAL * total:
        return True
    by_size = sorted(effects, key=lambda effect: -effect.size)
    rank = intercept_rank(by_size)
    fully_known = rank.exact and not any(effect.slopes for effect in effects)
    if not fully_known and weights[light].min() < _EXTREME_OF_MEAN * mean:
        return True
    # A level with only light rows, such as a tiny firm, is safe: it hangs on its heaviest row and carries nothing.
    needed = np.logical_or.reduce([_heaviest_of_light_levels(effect, weights, light) for effect in effects])
    heavy_row = int(weights.argmax())
    heavy = [_overwritten(effect, light[~needed], heavy_row) for effect in by_size]
    return intercept_rank(heavy).value < rank.value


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


def _overwritten(effect: Effect, lost: np.ndarray, row: int) -> Effect:
    """The effect with copies of one row in place of the `lost` ones, which is faster than taking them out."""
    codes = effect.codes.copy()
    codes[lost] = codes[row]
    return replace(effect, codes=codes)


def count_sweeps(
    dummies: Dummies,
    weights: np.ndarray,
    masses: np.ndarray,
    solve: Callable[[np.ndarray, np.ndarray, bool], np.ndarray],
    tolerance: float,
) -> int | None:
    """How many sweeps bring every row, however light, within `tolerance` of its residual; None if a few do not.

    The trial sweeps two columns that differ by a sum of effects, and so must leave the same residuals.
    """
    random = np.random.default_rng(0)
    effects = random.standard_normal(len(masses)) * (masses > 0)
    columns = zeros(len(weights), 2)
    columns[:] = random.standard_normal((len(weights), 1))
    for codes, values, offset in dummies.components:
        part = effects[offset:].take(codes)
        columns[:, 1] += part if values is None else part * values / (values.std() or 1.0)
    for sweeps in range(1, _MOST_SWEEPS + 1):
        sums, squares = zeros(len(masses), 2), np.zeros(2)
        rows.scatter(lanes_of(columns), columns, address(weights), 0, dummies.unrolled, sums, squares)
        table = solve(sums, squares, sweeps > 1)
        for codes, values, offset in dummies.components:
            part = table[offset:].take(codes, axis=0)
            columns -= part if values is None else part * values[:, None]
        # The error of a first sweep grows with the effects, which may be far larger in real columns.
        if np.abs(columns[:, 0] - columns[:, 1]).max() <= (tolerance if sweeps > 1 else _EXACT):
            return sweeps
    return None
