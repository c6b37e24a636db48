"""Placing values in the distributions of their groups. Values that are not finite are left out, and get NaN."""

from __future__ import annotations

import math
from typing import NamedTuple

from numpy import ndarray, uint64

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import double_at
from fwl.kernels.sorting import SortedGroups


class GroupSpreads(NamedTuple):
    """What is known of each group's finite values."""

    sizes: ndarray
    origins: ndarray  # one of them, so that a large offset subtracts exactly
    shifts: ndarray  # their mean less the origin
    squares: ndarray  # about the mean


@helper
def _first_beyond(known: ndarray, first: int, stop: int, value: float, past_ties: bool) -> int:
    """From `first` on, where a value would go among sorted ones. The steps double, so a long way is quick too."""
    step = 1
    while first < stop:
        last = known[uint64(min(first + step, stop) - 1)]
        if last < value or (past_ties and last == value):
            first = min(first + step, stop)
            step *= 2
        elif step == 1:
            break
        else:
            step //= 2
    return first


@kernel
def rank_among(asked: SortedGroups, known: ndarray, starts: ndarray, counted: ndarray, out: ndarray) -> None:
    """Put at each asked value's position the share of its group's known values that lie below it, ties counting half.

    `known` is sorted within groups, which begin at `starts`. `counted[i]` is the number of observations before
    `known[i]`; if it is empty, each value is one.
    """
    for g in range(len(starts) - 1):
        start, stop = starts[g], starts[g + 1]
        below = through = start
        for i in range(asked.starts[g], asked.starts[g + 1]):
            value = asked.values[i]
            below = _first_beyond(known, below, stop, value, False)
            through = _first_beyond(known, max(through, below), stop, value, True)
            if len(counted):
                middle = 0.5 * (counted[below] + counted[through])
                out[asked.positions[i]] = (middle - counted[start]) / (counted[stop] - counted[start])
            else:
                out[asked.positions[i]] = (0.5 * (below + through) - start) / (stop - start)


@kernel
def rank_where_present(
    ordered: SortedGroups, columns: ndarray, ties: ndarray, counted: ndarray, out: ndarray, sums: ndarray
) -> None:
    """Put in `out[c]` the ranks of some sorted values among the rows in which the column at `columns[c]` is not NaN.

    `sums[c]` gets those ranks plus the column. `ties` has two rows and `counted` one, each longer than the largest
    group; both are scratch space.
    """
    tie_starts, tie_stops = ties[0], ties[1]
    for g in range(len(ordered.starts) - 1):
        values = ordered.values[ordered.starts[g] : ordered.starts[g + 1]]
        positions, size = ordered.positions[ordered.starts[g] : ordered.starts[g + 1]], len(values)
        for i in range(size):
            tie_starts[i] = tie_starts[i - 1] if i and values[i] == values[i - 1] else i
        for i in range(size - 1, -1, -1):
            tie_stops[i] = tie_stops[i + 1] if i + 1 < size and values[i] == values[i + 1] else i + 1
        for c in range(len(columns)):
            column, own_ranks, own_sums, present = columns[c], out[c], sums[c], 0
            counted[0] = 0
            for i in range(uint64(size)):
                present += not math.isnan(double_at(column, positions[i]))
                counted[i + uint64(1)] = present
            unit = 0.5 / present
            for i in range(uint64(size)):
                value = double_at(column, positions[i])
                rank, nan_if_absent = (counted[tie_starts[i]] + counted[tie_stops[i]]) * unit, value - value
                own_ranks[positions[i]], own_sums[positions[i]] = rank + nan_if_absent, rank + value


@kernel
def find_spreads(values: ndarray, rows: ndarray, starts: ndarray, out: GroupSpreads) -> None:
    """Fill `out`. Group g has the positions `rows[starts[g] : starts[g + 1]]`."""
    for g in range(len(starts) - 1):
        own = rows[starts[g] : starts[g + 1]]
        origin = math.nan
        for row in own:
            if math.isfinite(values[row]):
                origin = values[row]
                break
        size, total, squares = 0, 0.0, 0.0
        for row in own:
            size += math.isfinite(values[row])
            total += values[row] - origin if math.isfinite(values[row]) else 0.0
        shift = total / size
        for row in own:
            squares += (values[row] - origin - shift) ** 2 if math.isfinite(values[row]) else 0.0
        out.sizes[g], out.origins[g], out.shifts[g], out.squares[g] = size, origin, shift, squares


@kernel
def standardize(values: ndarray, groups: ndarray, spreads: GroupSpreads, scales: ndarray, out: ndarray) -> None:
    """out = (values less their group's mean) * scales[group]. A group of -1 gives NaN."""
    for i in range(len(values)):
        g = groups[i]
        is_used = g >= 0 and math.isfinite(values[i])
        out[i] = (values[i] - spreads.origins[g] - spreads.shifts[g]) * scales[g] if is_used else math.nan


@kernel
def clip(values: ndarray, groups: ndarray, floors: ndarray, ceilings: ndarray, out: ndarray) -> None:
    """out = the values, kept between their group's floor and ceiling. A group of -1, or a floor of NaN, gives NaN."""
    for i in range(len(values)):
        g = groups[i]
        is_used = g >= 0 and math.isfinite(values[i]) and not math.isnan(floors[g])
        out[i] = min(max(values[i], floors[g]), ceilings[g]) if is_used else math.nan
