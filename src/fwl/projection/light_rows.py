"""Rows of tiny weight that alone tie some absorbed effects to the rest.

The solver measures its error with the weights, so it cannot see a large error in such a row, nor in the effects that
hang on it. Where the structure allows that to happen, the solver is tried on a problem whose answer is known.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fwl.kernels.layout import lanes_of, pad
from fwl.kernels.rows import add_effects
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
_BLOCK_ROWS = 8192
# The trial's columns are these multiples of one, so that each is rounded in its own way.
_MULTIPLES = np.sqrt([1.0, 2.0, 3.0, 5.0])
# The columns times this are how far each later one is from its multiple of the first.
_DISAGREEMENTS = np.vstack([-np.ones(len(_MULTIPLES) - 1), np.diag(1 / _MULTIPLES[1:])])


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
    # The widest effect is solved exactly, however light its levels.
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
        if len(chosen) and _rank_in(structure.with_intercepts, chosen) >= rank.value:
            return False
    return True


def _rank_in(effects: Sequence[Effect], chosen: np.ndarray) -> int:
    """The intercepts' rank in some rows. A level of the largest effect counts even if none of them has it."""
    return intercept_rank([replace(effect, codes=effect.codes[chosen]) for effect in effects]).value


def _heaviest_of_light_levels(effect: Effect, weights: np.ndarray, light: np.ndarray) -> np.ndarray:
    """Which of the `light` rows are the one heaviest row of their level."""
    codes = effect.codes[light].astype(np.intp)
    chosen = np.zeros(len(light), bool)
    all_light = np.bincount(codes, minlength=effect.size) == effect.tally.sizes
    if not all_light.any():
        return chosen
    light_weights = weights[light]
    largest = np.zeros(effect.size)
    np.maximum.at(largest, codes, light_weights)
    tied = np.flatnonzero(all_light[codes] & (light_weights == largest[codes]))
    _, first_in_level = np.unique(codes[tied], return_index=True)
    chosen[tied[first_in_level]] = True
    return chosen


def count_sweeps(effects: Effects, tolerance: float) -> int | None:
    """How many sweeps bring every row, however light, within `tolerance` of its residual; None if a few do not.

    The trial sweeps multiples of one column, each with its own sum of effects added, which must leave the same
    multiples of one residual.
    """
    random = np.random.default_rng(0)
    table = _random_effects(effects, random)
    columns = np.dot(random.standard_normal((effects.structure.cells, 1)), _MULTIPLES[None])
    cuts = range(_BLOCK_ROWS, len(columns), _BLOCK_ROWS)

    def add(table: np.ndarray) -> None:
        # In place, this takes a fraction of the time of `effects.apply`.
        add_effects(lanes_of(columns), effects.dummies.unrolled, pad(table), columns)

    add(table)
    for sweeps in range(1, _MOST_SWEEPS + 1):
        add(-effects.fit(columns, of_residuals=sweeps > 1))
        error = np.max([np.abs(rows @ _DISAGREEMENTS).max() for rows in np.split(columns, cuts)])
        # The error of a first sweep grows with the effects, which may be far larger in real columns.
        if error <= (tolerance if sweeps > 1 else _EXACT):
            return sweeps
    return None


def _random_effects(effects: Effects, random: np.random.Generator) -> np.ndarray:
    """A table of effects in which each intercept and each slope adds about 1 to a row."""
    table = random.standard_normal((effects.layout.height, len(_MULTIPLES)))
    table[effects.masses == 0] = 0.0
    components = effects.dummies.components
    by_component = np.split(table, [component.offset for component in components[1:]])
    for rows, component in zip(by_component, components, strict=True):
        if component.values is not None:
            rows /= component.values.std() or 1.0
    return table
