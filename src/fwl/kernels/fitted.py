"""New rows' residuals from a fitted projection.

A *part* gives each row a code and a value, and a *sum* adds `coefficients[code] * value` over some parts. Codes, values
and coefficients are given by address.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from numba import uint64
from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import code_at, double_at


class Sums(NamedTuple):
    """The sums of a projection. Signal j has sum j. A check is two sums in a row: a value, and how large it may be."""

    starts: ndarray  # sum s has the entries from starts[s] to starts[s + 1]
    parts: ndarray  # by entry
    coefficients: ndarray  # by entry: an address
    checks: ndarray  # by signal: the first sum of its checks, and the end of the last
    limits: ndarray  # by signal: the addresses of its scales, floors and ceilings, each by group


class PartRows(NamedTuple):
    """Some rows, as addresses."""

    codes: ndarray  # by part
    values: ndarray  # by part
    signals: ndarray
    groups: int
    usable: ndarray  # a truth value for each row


class TileSpace(NamedTuple):
    """Scratch space for the rows that are worked on together."""

    total: ndarray
    slack: ndarray
    identified: ndarray
    shared_codes: ndarray  # by part: the code that all these rows have, or -1


@kernel
def subtract_sums(sums: Sums, rows: PartRows, space: TileSpace, first: int, out: ndarray) -> None:
    """Put each signal's result in `out[signal]` from position `first` on, with NaN wherever there is none."""
    total, slack, identified = space.total, space.slack, space.identified
    for low in range(0, len(rows.usable), len(total)):
        start, size = uint64(low), uint64(min(len(total), len(rows.usable) - low))
        for part in range(len(rows.codes)):
            is_repeated = part > 0 and rows.codes[part] == rows.codes[part - 1]
            shared = space.shared_codes[part - 1] if is_repeated else _shared_code(rows.codes[part], start, size)
            space.shared_codes[part] = shared
        for j in range(len(rows.signals)):
            if j == 0 or sums.checks[j, 0] != sums.checks[j - 1, 0] or sums.checks[j, 1] != sums.checks[j - 1, 1]:
                for i in range(size):
                    identified[i] = rows.usable[start + i]
                for check in range(sums.checks[j, 0], sums.checks[j, 1], 2):
                    _add_up(sums, check, rows, space, start, size, total)
                    _add_up(sums, check + 1, rows, space, start, size, slack)
                    for i in range(size):
                        identified[i] &= abs(total[i]) <= slack[i]
            _add_up(sums, j, rows, space, start, size, total)
            scales, floors, ceilings = sums.limits[j, 0], sums.limits[j, 1], sums.limits[j, 2]
            signal, target, offset = rows.signals[j], out[j], uint64(first) + start
            for i in range(size):
                group, value = code_at(rows.groups, start + i), double_at(signal, start + i)
                kept = min(max(value, double_at(floors, group)), double_at(ceilings, group)) if floors else value
                result = (kept - total[i]) * double_at(scales, group)
                is_known = identified[i] & (abs(value) < math.inf) & (abs(result) < math.inf)
                target[offset + i] = result if is_known else math.nan


@helper
def _shared_code(codes: int, start: int, size: int) -> int:
    first, differences = code_at(codes, start), 0
    for i in range(size):
        differences |= code_at(codes, start + i) ^ first
    return -1 if differences else first


@helper
def _add_up(sums: Sums, which: int, rows: PartRows, space: TileSpace, start: int, size: int, total: ndarray) -> None:
    for i in range(size):
        total[i] = 0.0
    for entry in range(sums.starts[which], sums.starts[which + 1]):
        part, coefficients = sums.parts[entry], sums.coefficients[entry]
        codes, values = rows.codes[part], rows.values[part]
        if space.shared_codes[part] >= 0:  # without a lookup, the loop runs on vectors
            coefficient = double_at(coefficients, space.shared_codes[part])
            for i in range(size):
                total[i] += coefficient * double_at(values, start + i)
        else:
            for i in range(size):
                total[i] += double_at(coefficients, code_at(codes, start + i)) * double_at(values, start + i)
