"""The normal equations of the absorbed effects with the largest one eliminated. Cells are grouped by its levels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import code_at, flat_at, load, madd, prefetch, scale, splat, store, value_at

# Rows of a table larger than this are fetched some cells ahead.
_CACHED_VALUES, _AHEAD = 130_000, 24


@helper
def _fitted(lanes: tuple, dummies: tuple, effects: ndarray, panel: int, cell: int) -> Any:
    value = splat(lanes, -0.0)  # adding to -0.0, unlike 0.0, compiles to nothing
    for codes, values, offset in dummies:
        at = (offset + code_at(codes, cell)) * effects.shape[1] + panel
        value = madd(value, value_at(values, cell), load(lanes, effects, at))
    return value


@kernel
def eliminate(
    lanes: tuple,
    starts: ndarray,
    first_group: int,
    last_group: int,
    weights: int | None,
    own: tuple,
    inverse_mass: ndarray,
    own_sums: ndarray,
    dummies: tuple,
    effects: ndarray,
    own_effects: ndarray,
    out: ndarray,
) -> None:
    """Fit the largest effect given the other `effects`, then add the others' sums of the fitted values to `out`.

    `own` holds the address of the values of each of its components: None or 0 for the intercept, then the slopes.
    With `own_sums` empty they count as zero, `out` gains the Schur complement times `effects`, and
    `own_effects` is scratch with one row per component.
    """
    stride, groups, solving = out.shape[1], starts.size - 1, own_sums.size > 0
    step = groups * stride if solving else stride
    far, end = out.size > _CACHED_VALUES, starts[last_group]
    for panel in range(0, stride, len(lanes)):
        for group in range(first_group, last_group):
            start, stop = starts[group], starts[group + 1]
            if far:
                for cell in range(min(start + _AHEAD, end), min(stop + _AHEAD, end)):
                    at = code_at(dummies[0][0], cell) * stride + panel
                    prefetch(lanes, effects, at)
                    prefetch(lanes, out, at)
            here = group * stride + panel if solving else panel
            effect = splat(lanes, 0.0)
            # Backwards, so that the intercept is what stays in `effect`.
            for s in range(len(own) - 1, -1, -1):
                effect = load(lanes, own_sums, here + s * step) if solving else splat(lanes, 0.0)
                for cell in range(start, stop):
                    factor = value_at(weights, cell) * value_at(own[s], cell)
                    effect = madd(effect, -factor, _fitted(lanes, dummies, effects, panel, cell))
                effect = scale(flat_at(inverse_mass, s * groups + group), effect)
                store(own_effects, here + s * step, effect)
            for cell in range(start, stop):
                value = madd(effect, 1.0, _fitted(lanes, dummies, effects, panel, cell))
                for s in range(1, len(own)):
                    value = madd(value, value_at(own[s], cell), load(lanes, own_effects, here + s * step))
                value = scale(value_at(weights, cell), value)
                for codes, values, offset in dummies:
                    at = (offset + code_at(codes, cell)) * stride + panel
                    store(out, at, madd(load(lanes, out, at), value_at(values, cell), value))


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


@kernel
def link_levels(
    starts: ndarray,
    levels: ndarray,
    totals: ndarray,
    inverse_mass: ndarray,
    by_level: ndarray,
    groups: ndarray,
    shares: ndarray,
    links: ndarray,
    out_starts: ndarray,
    out_levels: ndarray,
    out_values: ndarray,
) -> None:
    """The Laplacian, as CSR with each row's diagonal last, of the levels that the groups of a cross table link.

    `by_level` and `links` (zeros), `groups` and `shares` are scratch: the table transposed, and one dense row.
    """
    for entry in range(levels.size):
        by_level[levels[entry] + 2] += 1
    for level in range(links.size):
        by_level[level + 2] += by_level[level + 1]
    for group in range(starts.size - 1):
        for entry in range(starts[group], starts[group + 1]):
            at = by_level[levels[entry] + 1]
            groups[at], shares[at] = group, totals[entry]
            by_level[levels[entry] + 1] = at + 1
    size = 0
    for level in range(links.size):
        begin = size
        for at in range(by_level[level], by_level[level + 1]):
            group, share = groups[at], shares[at]
            inverse = inverse_mass[group]
            for entry in range(np.uint64(starts[group]), np.uint64(starts[group + 1])):
                other = levels[entry]
                if links[other] == 0:
                    out_levels[size] = other
                    size += 1
                # Never zero, and in this order the same to the last bit from either end.
                links[other] += max(share * totals[entry] * inverse, 1e-300)
        degree, end, size = 0.0, size, begin
        for entry in range(begin, end):
            other = out_levels[entry]
            if other != level:
                out_levels[size], out_values[size] = other, -links[other]
                degree += links[other]
                size += 1
            links[other] = 0.0
        out_levels[size], out_values[size] = level, degree
        size += 1
        out_starts[level + 1] = size
