"""Rows of tiny weight that alone tie some absorbed effects to the rest.

The solver measures its error with the weights, so it cannot see a large error in such a row, nor in the effects that
hang on it. Where the structure allows that to happen, the solver is tried on a problem whose answer is known.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fwl.projection.rank import intercept_rank
from fwl.sample.cells import Effect

if TYPE_CHECKING:
    from fwl.projection.effects import Effects
    from fwl.projection.structure import EffectsStructure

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


def rests_on_light_rows(structure: EffectsStructure, weights: np.ndarray, level_weights: Sequence[np.ndarray]) -> bool:
    """Whether the effects might lose rank without their light rows. `level_weights` is by effect and level."""
    effects = structure.effects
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
    rank = structure.intercept_rank
    fully_known = rank.exact and not structure.has_slopes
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
    return intercept_rank([replace(effect, codes=effect.codes[chosen]) for effect in effects]).value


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


def count_sweeps(effects: Effects, tolerance: float) -> int | None:
    """How many sweeps bring every row, however light, within `tolerance` of its residual; None if a few do not.

    The trial sweeps multiples of one column, each with its own sum of effects added, which must leave the same
    multiples of one residual.
    """
    random = np.random.default_rng(0)
    table = random.standard_normal((effects.layout.height, len(_MULTIPLES)))
    table[effects.masses == 0] = 0.0
    for component in effects.dummies.components:
        if component.values is not None:  # so that a slope adds about as much as an intercept
            table[component.offset : component.offset + int(component.codes.max()) + 1] /= component.values.std() or 1.0
    columns = effects.apply(table)
    columns += random.standard_normal((len(columns), 1)) * _MULTIPLES
    for sweeps in range(1, _MOST_SWEEPS + 1):
        columns -= effects.apply(effects.fit(columns, of_residuals=sweeps > 1))
        error = np.abs(columns / _MULTIPLES - columns[:, :1]).max()
        # The error of a first sweep grows with the effects, which may be far larger in real columns.
        if error <= (tolerance if sweeps > 1 else _EXACT):
            return sweeps
    return None
