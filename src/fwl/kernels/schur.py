"""The normal equations of the absorbed effects with the largest one eliminated. Cells are grouped by its levels."""

from __future__ import annotations

from typing import Any

from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import code_at, load, madd, scale, splat, store, value_at


@helper
def _fitted(lanes: tuple, dummies: ndarray, effects: ndarray, panel: int, cell: int) -> Any:
    value = splat(lanes, 0.0)
    for c in range(dummies.shape[0]):
        at = (dummies[c, 2] + code_at(dummies[c, 0], cell)) * effects.shape[1] + panel
        value = madd(value, value_at(dummies[c, 1], cell), load(lanes, effects, at))
    return value


@kernel
def eliminate(
    lanes: tuple,
    starts: ndarray,
    first_group: int,
    last_group: int,
    weights: int,
    own: ndarray,
    inverse_mass: ndarray,
    own_sums: ndarray,
    dummies: ndarray,
    effects: ndarray,
    own_effects: ndarray,
    out: ndarray,
) -> None:
    """Fit the largest effect given the other `effects`, then add the others' sums of the fitted values to `out`.

    `own` holds the address of the values of each of its components: 0 for the intercept, then the slopes.
    With `own_sums` empty they count as zero, `out` gains the Schur complement times `effects`, and
    `own_effects` is scratch with one row per component.
    """
    stride, groups, solving = out.shape[1], starts.size - 1, own_sums.size > 0
    step = groups * stride if solving else stride
    for panel in range(0, stride, len(lanes)):
        for group in range(first_group, last_group):
            start, stop = starts[group], starts[group + 1]
            here = group * stride + panel if solving else panel
            effect = splat(lanes, 0.0)
            # Backwards, so that the intercept is what stays in `effect`.
            for s in range(own.size - 1, -1, -1):
                effect = load(lanes, own_sums, here + s * step) if solving else splat(lanes, 0.0)
                slope = own[s]
                for cell in range(start, stop):
                    factor = value_at(weights, cell) * value_at(slope, cell)
                    effect = madd(effect, -factor, _fitted(lanes, dummies, effects, panel, cell))
                effect = scale(inverse_mass[s * groups + group], effect)
                store(own_effects, here + s * step, effect)
            for cell in range(start, stop):
                value = madd(effect, 1.0, _fitted(lanes, dummies, effects, panel, cell))
                for s in range(1, own.size):
                    value = madd(value, value_at(own[s], cell), load(lanes, own_effects, here + s * step))
                value = scale(value_at(weights, cell), value)
                for c in range(dummies.shape[0]):
                    at = (dummies[c, 2] + code_at(dummies[c, 0], cell)) * stride + panel
                    store(out, at, madd(load(lanes, out, at), value_at(dummies[c, 1], cell), value))


@kernel
def cross_tabulate(
    starts: ndarray,
    weights: int,
    slope: int,
    dummies: ndarray,
    place: ndarray,
    row_starts: ndarray,
    levels: ndarray,
    totals: ndarray,
    entries: ndarray,
) -> None:
    """Fill a CSR table of each group's sum of weights * slope * dummies. `place` is scratch, one -1 per level.

    `entries` gets the entry that each component of each cell went to. If it is empty, so is the row of a group that
    stays in one level.
    """
    size = 0
    for group in range(starts.size - 1):
        begin = size
        for cell in range(starts[group], starts[group + 1]):
            weight = value_at(weights, cell) * value_at(slope, cell)
            for c in range(dummies.shape[0]):
                level = dummies[c, 2] + code_at(dummies[c, 0], cell)
                if place[level] < begin:
                    place[level], levels[size], totals[size] = size, level, 0.0
                    size += 1
                totals[place[level]] += weight * value_at(dummies[c, 1], cell)
                if entries.size:
                    entries[c, cell] = place[level]
        if size == begin + 1 and not entries.size:
            place[levels[begin]] = -1
            size = begin
        row_starts[group + 1] = size
