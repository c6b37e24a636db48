"""The normal equations of the absorbed effects with the widest one eliminated. Cells are ordered by its levels."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import code_at, flat_at, load, madd, prefetch, scale, splat, store, value_at
from fwl.kernels.layout import WIDEST

# Rows of a table larger than this are fetched some cells ahead.
_CACHED_VALUES, _AHEAD = 130_000, 24
# The fitted values of a level with up to this many cells are kept between its two readings.
KEPT_CELLS = 128
# Added to the weight of a link between levels, since zero stands for none.
LEAST_LINK = 1e-300


class Widest(NamedTuple):
    """The effect that is eliminated."""

    starts: ndarray  # the first cell of each level, and then the number of cells
    values: tuple  # the address of each component's values: None or 0 for the intercept, then the slopes
    inverse_mass: ndarray  # by component and level


class Csr(NamedTuple):
    """A sparse table. Row i has the entries from `starts[i]` to `starts[i + 1]`."""

    starts: ndarray
    columns: ndarray
    values: ndarray


@helper
def _fitted(lanes: tuple, dummies: tuple, effects: ndarray, stride: int, panel: int, cell: int) -> Any:
    """What the other effects add up to in one cell."""
    value = splat(lanes, -0.0)  # adding to -0.0, unlike 0.0, compiles to nothing
    for codes, values, offset in dummies:
        at = (offset + code_at(codes, cell)) * stride + panel
        value = madd(value, value_at(values, cell), load(lanes, effects, at))
    return value


@kernel
def eliminate(
    lanes: tuple,
    widest: Widest,
    run: tuple[int, int],
    weights: int | None,
    own_sums: ndarray,
    dummies: tuple,
    effects: ndarray,
    all_zero: bool,
    kept: ndarray,
    own_effects: ndarray,
    out: ndarray,
) -> None:
    """Fit the widest effect given the other `effects`, then add the others' sums of the fitted values to `out`.

    It does so for a `run` of the widest effect's levels, whose sums are `own_sums` and whose fit goes to `own_effects`.
    With `own_sums` empty they count as zero, `out` gains the Schur complement times `effects`, and `own_effects` is
    scratch with one row per component. `kept` is scratch, a vector of zeros for each of KEPT_CELLS. `all_zero` says
    that `effects` are, which saves reading them.
    """
    starts, own, inverse_mass = widest
    first_level, last_level = run
    width, levels = len(lanes), starts.size - 1
    stride = width if width < WIDEST else out.shape[1]  # a constant where it can be
    solving = own_sums.size > 0
    step = levels * stride if solving else stride
    far, end = out.size > _CACHED_VALUES, starts[last_level]
    for panel in range(0, stride, width):
        for level in range(first_level, last_level):
            start, stop = starts[level], starts[level + 1]
            if far:
                for cell in range(start + _AHEAD, stop + _AHEAD if stop + _AHEAD < end else end):
                    at = code_at(dummies[0][0], cell) * stride + panel
                    prefetch(lanes, effects, at)
                    prefetch(lanes, out, at)
            here = level * stride + panel if solving else panel
            effect = splat(lanes, 0.0)
            # Backwards, so that the intercept is what stays in `effect`.
            for s in range(len(own) - 1, -1, -1):
                effect = load(lanes, own_sums, here + s * step) if solving else splat(lanes, 0.0)
                for cell in range(start, start if all_zero else stop):
                    value = _fitted(lanes, dummies, effects, stride, panel, cell)
                    store(kept, (cell & (KEPT_CELLS - 1)) * width, value)
                    effect = madd(effect, -value_at(weights, cell) * value_at(own[s], cell), value)
                effect = scale(flat_at(inverse_mass, s * levels + level), effect)
                store(own_effects, here + s * step, effect)
            for cell in range(start, stop):
                if stop - start <= KEPT_CELLS:
                    value = madd(effect, 1.0, load(lanes, kept, (cell & (KEPT_CELLS - 1)) * width))
                else:
                    value = madd(effect, 1.0, _fitted(lanes, dummies, effects, stride, panel, cell))
                for s in range(1, len(own)):
                    value = madd(value, value_at(own[s], cell), load(lanes, own_effects, here + s * step))
                value = scale(value_at(weights, cell), value)
                for codes, values, offset in dummies:
                    at = (offset + code_at(codes, cell)) * stride + panel
                    store(out, at, madd(load(lanes, out, at), value_at(values, cell), value))


@kernel
def cross_tabulate(
    starts: ndarray, weights: int, slope: int, dummies: ndarray, place: ndarray, out: Csr, entries: ndarray
) -> None:
    """Sum weights * slope * dummies, with a row for each level of the widest effect. `place` is a -1 per column.

    `entries` gets the entry that each component of each cell went to. If it is empty, so is any row that would have
    only one entry.
    """
    row_starts, columns, totals = out
    size = 0
    for row in range(starts.size - 1):
        begin = size
        for cell in range(starts[row], starts[row + 1]):
            weight = value_at(weights, cell) * value_at(slope, cell)
            for c in range(dummies.shape[0]):
                column = dummies[c, 2] + code_at(dummies[c, 0], cell)
                if place[column] < begin:
                    place[column], columns[size], totals[size] = size, column, 0.0
                    size += 1
                totals[place[column]] += weight * value_at(dummies[c, 1], cell)
                if entries.size:
                    entries[c, cell] = place[column]
        if size == begin + 1 and not entries.size:
            place[columns[begin]] = -1
            size = begin
        row_starts[row + 1] = size


@kernel
def link_levels(table: Csr, inverse_mass: ndarray, transposed: Csr, links: ndarray, out: Csr) -> None:
    """The Laplacian, with each row's diagonal last, of the levels that the rows of a cross table link.

    `transposed`, whose starts are zeros and one too many, and `links`, a dense row of zeros, are scratch.
    """
    starts, levels, totals = table
    by_level, movers, shares = transposed
    out_starts, out_levels, out_values = out
    for entry in range(levels.size):
        by_level[levels[entry] + 2] += 1
    for level in range(links.size):
        by_level[level + 2] += by_level[level + 1]
    for mover in range(starts.size - 1):
        for entry in range(starts[mover], starts[mover + 1]):
            at = by_level[levels[entry] + 1]
            movers[at], shares[at] = mover, totals[entry] * inverse_mass[mover]
            by_level[levels[entry] + 1] = at + 1
    size = 0
    for level in range(links.size):
        begin = size
        for at in range(np.uint64(by_level[level]), np.uint64(by_level[level + 1])):
            mover, share = movers[at], shares[at]
            for entry in range(np.uint64(starts[mover]), np.uint64(starts[mover + 1])):
                other = levels[entry]
                if links[other] == 0:
                    out_levels[size] = other
                    size += 1
                links[other] += share * totals[entry] + LEAST_LINK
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
