"""The weighted means of columns in each of many trailing windows, and their cross products about those means.

A window is a *tail*, summed backwards from a pivot row, joined to a *head*, summed forwards from it. When a window
starts after the pivot, its last row becomes the next one. So each row is added twice and never taken out: an outlier
leaves no trace once it has passed. Means are held as *offsets* from one of the window's own rows, and cross products
are updated by Welford's method, so large levels subtract exactly.

The cross products have the layout of a factor in `givens`. Either they are such a factor, or the first K rows are the
upper triangle of the cross products themselves and the last has every column's sum of squares.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from numpy import ndarray

from fwl.kernels.givens import merge_factor, rotate_in
from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import flat_at, load, madd, scale, store

ROW_LANES = 4  # rows are padded to a multiple of this
_VECTOR = (0,) * ROW_LANES
# The slots of a walk. Slot FIRST_TAIL + t holds the pivot and the t rows before it.
_EMPTY, _HEAD, _WINDOW, FIRST_TAIL = 0, 1, 2, 3
# The sums of the weights times the decays, of the decays, and of their squares.
WEIGHT, DECAY, SQUARED_DECAY = 0, 1, 2
TOTALS = 3


class TimedRows(NamedTuple):
    """Rows in time order."""

    values: ndarray  # by row and padded column
    weights: ndarray
    fades: ndarray  # what each row's arrival multiplies the weights of the earlier ones by
    centred: bool  # whether the model has a constant. Without one the means are taken to be zero.


class Walk(NamedTuple):
    """The state of a walk over windows, neither of whose bounds ever falls. It lasts from one call to the next."""

    factored: bool  # whether cross products are held as factors
    products: ndarray  # by slot
    offsets: ndarray  # by slot and column: from the pivot in a tail, and otherwise from the last row
    totals: ndarray  # by slot
    place: ndarray  # the pivot, and the row after the head's last
    tail_decay: ndarray  # one number: the weight that is left to the pivot at the end of the head
    step: ndarray  # scratch: the difference of two means
    row: ndarray  # scratch


class WindowSums(NamedTuple):
    """The results. The last axis of each array runs over the windows."""

    products: ndarray
    offsets: ndarray  # by column: its mean less its value in the window's last row
    totals: ndarray


@helper
def _set_step(rows: TimedRows, walk: Walk, row: int, origin: int, slot: int) -> None:
    """Set the step to a row less the mean in a slot, whose offsets are from the row `origin`."""
    width = len(walk.step)
    for lane in range(0, width, ROW_LANES):
        step = load(_VECTOR, rows.values, row * width + lane)
        if rows.centred:
            step = madd(step, -1.0, load(_VECTOR, rows.values, origin * width + lane))
            step = madd(step, -1.0, load(_VECTOR, walk.offsets, slot * width + lane))
        store(walk.step, lane, step)


@helper
def _add_scaled(target: ndarray, at: int, source: ndarray, start: int, factor: float, more: ndarray) -> None:
    """Set the row at a flat index of `target` to one of `source` plus `factor * more`."""
    for lane in range(0, len(more), ROW_LANES):
        store(target, at + lane, madd(load(_VECTOR, source, start + lane), factor, load(_VECTOR, more, lane)))


@helper
def _extend(walk: Walk, target: int, source: int, fade: float, weight: float) -> None:
    """Set the cross products in `target` to `fade` times those in `source` plus `weight` times those of the step."""
    products, step = walk.products, walk.step
    count, width = products.shape[1] - 1, products.shape[2]
    if walk.factored:
        root_fade, root_weight = math.sqrt(fade), math.sqrt(weight)
        for d in range(width):
            for c in range(count):
                products[target, c, d] = root_fade * products[source, c, d]
            products[target, count, d] = fade * products[source, count, d]
            walk.row[d] = root_weight * step[d]
        rotate_in(products, target, walk.row)
        return
    to, start = target * (count + 1) * width, source * (count + 1) * width
    for lane in range(0, width, ROW_LANES):
        steps = load(_VECTOR, step, lane)
        weighted = scale(weight, steps)
        for c in range(min(count, lane + ROW_LANES)):
            at = c * width + lane
            store(products, to + at, madd(scale(fade, load(_VECTOR, products, start + at)), flat_at(step, c), weighted))
        at = count * width + lane
        store(products, to + at, madd(scale(fade, load(_VECTOR, products, start + at)), steps, weighted))


@helper
def _add_row(rows: TimedRows, walk: Walk, target: int, source: int, fade: float, row: int, decay: float) -> float:
    """Put in `target` the faded `source` and a decayed row, whose step is set. Returns the weight of the source."""
    totals = walk.totals
    earlier, weight = fade * totals[source, WEIGHT], decay * rows.weights[row]
    totals[target, WEIGHT] = earlier + weight
    totals[target, DECAY] = fade * totals[source, DECAY] + decay
    totals[target, SQUARED_DECAY] = fade * fade * totals[source, SQUARED_DECAY] + decay * decay
    _extend(walk, target, source, fade, weight * (earlier / (earlier + weight)) if rows.centred else weight)
    return earlier


@helper
def _sum_tails(rows: TimedRows, walk: Walk, start: int, pivot: int) -> None:
    """Fill the tails that end at a pivot, back to the row `start`."""
    width, source, decay = len(walk.step), _EMPTY, 1.0
    for row in range(pivot, start - 1, -1):
        target = FIRST_TAIL + pivot - row
        _set_step(rows, walk, row, pivot, source)
        _add_row(rows, walk, target, source, 1.0, row, decay)
        share = decay * rows.weights[row] / walk.totals[target, WEIGHT]
        _add_scaled(walk.offsets, target * width, walk.offsets, source * width, share, walk.step)
        source, decay = target, decay * rows.fades[row]


@helper
def _grow_head(rows: TimedRows, walk: Walk, head: int, row: int) -> None:
    """Add the next row to the head, which is in the slot `head` and may be empty."""
    width = len(walk.step)
    _set_step(rows, walk, row, row - 1, head)
    earlier = _add_row(rows, walk, _HEAD, head, rows.fades[row], row, 1.0)
    share = earlier / walk.totals[_HEAD, WEIGHT]
    _add_scaled(walk.offsets, _HEAD * width, walk.offsets, _EMPTY * width, -share, walk.step)


@helper
def _join(rows: TimedRows, walk: Walk, tail: int, head: int, pivot: int, last: int, decay: float) -> None:
    """Put in the window's slot a tail, whose weights are multiplied by `decay`, and a head."""
    products, totals, width = walk.products, walk.totals, len(walk.step)
    earlier, later = decay * totals[tail, WEIGHT], totals[head, WEIGHT]
    share = earlier / (earlier + later)
    totals[_WINDOW, WEIGHT] = earlier + later
    totals[_WINDOW, DECAY] = decay * totals[tail, DECAY] + totals[head, DECAY]
    totals[_WINDOW, SQUARED_DECAY] = decay * decay * totals[tail, SQUARED_DECAY] + totals[head, SQUARED_DECAY]
    if rows.centred:
        _set_step(rows, walk, last, pivot, tail)
        _add_scaled(walk.step, 0, walk.offsets, head * width, 1.0, walk.step)
        _add_scaled(walk.offsets, _WINDOW * width, walk.offsets, head * width, -share, walk.step)
    _extend(walk, _WINDOW, tail, decay, share * later if rows.centred else 0.0)
    if walk.factored:
        merge_factor(products, _WINDOW, products, head, walk.row)
        return
    size = products.shape[1] * width
    for at in range(0, size, ROW_LANES):
        own = load(_VECTOR, products, _WINDOW * size + at)
        store(products, _WINDOW * size + at, madd(own, 1.0, load(_VECTOR, products, head * size + at)))


@helper
def _hand_over(walk: Walk, out: WindowSums, window: int) -> None:
    """Copy the window's slot to the results. What lies below the diagonal is not written."""
    count, columns = out.products.shape[0] - 1, out.products.shape[1]
    for d in range(columns):
        for c in range(min(d + 1, count)):
            out.products[c, d, window] = walk.products[_WINDOW, c, d]
        out.products[count, d, window] = walk.products[_WINDOW, count, d]
        out.offsets[d, window] = walk.offsets[_WINDOW, d]
    for total in range(TOTALS):
        out.totals[total, window] = walk.totals[_WINDOW, total]


@kernel
def sum_windows(rows: TimedRows, walk: Walk, starts: ndarray, stops: ndarray, out: WindowSums) -> None:
    """Walk on through some windows, none of which is empty."""
    pivot, head_stop, decay = walk.place[0], walk.place[1], walk.tail_decay[0]
    for window in range(len(starts)):
        start, stop = starts[window], stops[window]
        if start > pivot:
            pivot, head_stop, decay = stop - 1, stop, 1.0
            _sum_tails(rows, walk, start, pivot)
        while head_stop < stop:
            _grow_head(rows, walk, _HEAD if head_stop > pivot + 1 else _EMPTY, head_stop)
            decay *= rows.fades[head_stop]
            head_stop += 1
        _join(rows, walk, FIRST_TAIL + pivot - start, _HEAD if stop > pivot + 1 else _EMPTY, pivot, stop - 1, decay)
        _hand_over(walk, out, window)
    walk.place[0], walk.place[1], walk.tail_decay[0] = pivot, head_stop, decay
