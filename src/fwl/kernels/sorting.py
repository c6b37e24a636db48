"""Sorting and ranking within groups.

Columns are given by address. Group g has the positions `rows[starts[g] : starts[g + 1]]`. Values that are
not finite are left out.

Each value gets a short key that never falls as the value rises. A radix sort orders the keys, and only values that
share a key are compared. An *item* holds a key in its high half, and in its low half the value's place in `found`.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from numpy import int32, ndarray, uint64

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import double_at, fetch_ahead

_HALF_BITS = 32
_LOW_HALF = (1 << _HALF_BITS) - 1
# There are about 2 to this power keys for each value, so that few values share one.
_SPARE_BITS = 8
_MOST_KEY_BITS = 30
_MOST_DIGIT_BITS = 11
MOST_DIGITS = 1 << _MOST_DIGIT_BITS
# So many of a group's values tell where its middle is, and how far it spreads.
_PROBES = 7
_LEAST_SPREAD, _MOST_SPREAD = 1e-300, 1e300


class SortSpace(NamedTuple):
    """Room to sort one group. All but `counts` are as long as the largest group."""

    found: ndarray  # the finite values
    positions: ndarray  # where each lies in the column
    items: ndarray  # uint64
    spare: ndarray  # uint64
    counts: ndarray  # uint32, `MOST_DIGITS` long


class SortedGroups(NamedTuple):
    """Each group's finite values in rising order."""

    values: ndarray
    positions: ndarray  # where each lies in the column
    starts: ndarray  # group g has those from starts[g] to starts[g + 1]


@helper
def _place(item: Any) -> Any:
    return uint64(item) & uint64(_LOW_HALF)


@helper
def _key(item: Any) -> Any:
    return uint64(item) >> uint64(_HALF_BITS)


@helper
def _heap_sort(found: ndarray, items: ndarray, first: int, size: int) -> None:
    """Put `items[first : first + size]` in the order of their values."""
    unheaped = size // 2
    while size > 1:
        if unheaped:
            unheaped -= 1
        else:
            size -= 1
            items[first], items[first + size] = items[first + size], items[first]
        parent, item = unheaped, items[first + unheaped]
        while 2 * parent + 1 < size:
            child = 2 * parent + 1
            if child + 1 < size:
                child += found[_place(items[first + child + 1])] > found[_place(items[first + child])]
            if found[_place(items[first + child])] <= found[_place(item)]:
                break
            items[first + parent] = items[first + child]
            parent = child
        items[first + parent] = item


@helper
def _make_items(found: ndarray, items: ndarray, size: int, key_bits: int) -> None:
    """Give each value its key. Keys lie closest near the middle of the values, so outliers do not crowd the rest."""
    probes = min(size, _PROBES)
    for i in range(probes):
        items[i] = i * size // probes
    _heap_sort(found, items, 0, probes)
    middle = found[items[probes // 2]]
    spread = found[items[probes - 1 - probes // 4]] - found[items[probes // 4]]
    if spread == 0:  # most values are tied
        for i in range(size):
            spread += abs(found[i] - middle) / size
    spread = min(max(spread, _LEAST_SPREAD), _MOST_SPREAD)
    half = float((1 << (key_bits - 1)) - 1)
    for i in range(uint64(size)):
        distance = found[i] - middle
        # Written so that each step is monotone even after rounding.
        squeezed = math.copysign(1.0 - spread / (abs(distance) + spread), distance)
        key = int32(half + half * squeezed)
        items[i] = uint64(key) << uint64(_HALF_BITS) | uint64(i)


@helper
def _sort_by_digit(items: ndarray, target: ndarray, size: int, counts: ndarray, shift: int, bits: int) -> None:
    """A stable counting sort by so many bits, from bit `shift` up."""
    mask = uint64((1 << bits) - 1)
    for digit in range(uint64(1 << bits)):
        counts[digit] = 0
    for i in range(uint64(size)):
        counts[items[i] >> uint64(shift) & mask] += 1
    total = uint64(0)
    for digit in range(uint64(1 << bits)):
        counts[digit], total = total, total + counts[digit]
    for i in range(uint64(size)):
        item = items[i]
        digit = item >> uint64(shift) & mask
        place = counts[digit]
        counts[digit] = place + 1
        target[place] = item


@helper
def _sort_by_key(column: int, next_column: int, rows: ndarray, space: SortSpace) -> tuple[ndarray, int]:
    """The items of a column's finite values in some rows, in the order of their keys; and their number."""
    found, positions, items, spare, counts = space
    size = 0
    for row in rows:
        fetch_ahead(next_column, row)
        value = double_at(column, row)
        found[uint64(size)], positions[uint64(size)] = value, row
        size += abs(value) < math.inf
    if size:
        wanted_bits = min(math.frexp(float(size))[1] + _SPARE_BITS, _MOST_KEY_BITS)
        digits = (wanted_bits + _MOST_DIGIT_BITS - 1) // _MOST_DIGIT_BITS
        bits = (wanted_bits + digits - 1) // digits
        _make_items(found, items, size, digits * bits)
        for digit in range(digits):
            _sort_by_digit(items, spare, size, counts, _HALF_BITS + digit * bits, bits)
            items, spare = spare, items
    return items, size


@helper
def _settle_key(found: ndarray, items: ndarray, first: int, size: int) -> int:
    """Sort the items that share the key of `items[first]`, and return where they end."""
    stop, in_order = first + 1, True
    while stop < size and _key(items[stop]) == _key(items[first]):
        in_order &= found[_place(items[stop - 1])] <= found[_place(items[stop])]
        stop += 1
    if not in_order:
        _heap_sort(found, items, first, stop - first)
    return stop


@kernel
def rank_groups(columns: ndarray, rows: ndarray, starts: ndarray, space: SortSpace, out: ndarray) -> None:
    """Put in `out[column]`, at each position of the groups, (average rank - 0.5) / n or else NaN."""
    for g in range(len(starts) - 1):
        own = rows[starts[g] : starts[g + 1]]
        for c in range(len(columns)):
            items, size = _sort_by_key(columns[c], columns[min(c + 1, len(columns) - 1)], own, space)
            target = out[c]
            if size < len(own):
                for row in own:
                    target[row] = math.nan
            _write_ranks(items, size, space, target)


@helper
def _write_ranks(items: ndarray, size: int, space: SortSpace, out: ndarray) -> None:
    """Put the rank of each of some items, which are in the order of their keys, at its position in `out`."""
    found, positions = space.found, space.positions
    first = 0
    while first < size:
        item = items[uint64(first)]
        if first + 1 == size or _key(item) != _key(items[uint64(first + 1)]):
            out[positions[_place(item)]] = (first + 0.5) / size
            first += 1
            continue
        key_stop = _settle_key(found, items, first, size)
        while first < key_stop:
            value = found[_place(items[first])]
            stop = key_stop if found[_place(items[key_stop - 1])] == value else first + 1
            while stop < key_stop and found[_place(items[stop])] == value:
                stop += 1
            share = 0.5 * (first + stop) / size
            for tied in range(uint64(first), uint64(stop)):
                out[positions[_place(items[tied])]] = share
            first = stop


@kernel
def sort_groups(column: int, rows: ndarray, starts: ndarray, space: SortSpace, out: SortedGroups) -> None:
    """Fill `out` from its beginning. `out.starts[0]` must be 0."""
    for g in range(len(starts) - 1):
        items, size = _sort_by_key(column, column, rows[starts[g] : starts[g + 1]], space)
        first = 0
        while first < size:
            first = _settle_key(space.found, items, first, size)
        offset = uint64(out.starts[g])
        for i in range(uint64(size)):
            out.values[offset + i] = space.found[_place(items[i])]
            out.positions[offset + i] = space.positions[_place(items[i])]
        out.starts[g + 1] = out.starts[g] + size
