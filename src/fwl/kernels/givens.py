"""Triangular factors built a row at a time by Givens rotations, which never square a column.

A factor of W columns has K + 1 rows: K triangular ones for the first K columns, and a last one with each later
column's sum of squares beyond them.
"""

from __future__ import annotations

import math

from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import value_at


@helper
def _rotate_in(factors: ndarray, at: int, row: ndarray) -> None:
    """Add one row, which is overwritten."""
    count, width = factors.shape[1] - 1, factors.shape[2]
    for c in range(count):
        if row[c] != 0:
            length = math.sqrt(factors[at, c, c] ** 2 + row[c] ** 2)
            if length > 0:
                cosine, sine = factors[at, c, c] / length, row[c] / length
                factors[at, c, c] = length
                for d in range(c + 1, width):
                    above = factors[at, c, d]
                    factors[at, c, d] = cosine * above + sine * row[d]
                    row[d] = cosine * row[d] - sine * above
    for d in range(count, width):
        factors[at, count, d] += row[d] ** 2


@helper
def _merge(factors: ndarray, at: int, others: ndarray, other: int, row: ndarray) -> None:
    count, width = factors.shape[1] - 1, factors.shape[2]
    for c in range(count):
        for d in range(width):
            row[d] = others[other, c, d]
        _rotate_in(factors, at, row)
    for d in range(count, width):
        factors[at, count, d] += others[other, count, d]


@helper
def _copy(factors: ndarray, at: int, others: ndarray, other: int, keep: bool) -> None:
    for c in range(factors.shape[1]):
        for d in range(factors.shape[2]):
            factors[at, c, d] = others[other, c, d] if keep else 0.0


@kernel
def add_rows(rows: ndarray, groups: ndarray, factors: ndarray, row: ndarray) -> None:
    """Add each row to its group's factor. `row` is scratch space."""
    for i in range(len(groups)):
        for d in range(len(row)):
            row[d] = rows[i, d]
        _rotate_in(factors, groups[i], row)


@kernel
def merge_factors(factors: ndarray, others: ndarray, row: ndarray) -> None:
    """Add each of `others` to its counterpart."""
    for at in range(len(factors)):
        _merge(factors, at, others, at, row)


@kernel
def add_spreads(
    rows: ndarray, groups: ndarray, weights: int, counts: ndarray, masses: ndarray, means: ndarray, squares: ndarray
) -> None:
    """Update each group's count and weight, and its columns' means and sums of squares about them."""
    for i in range(len(groups)):
        g, weight = groups[i], value_at(weights, i)
        before = masses[g]
        counts[g] += 1
        masses[g] += weight
        share = weight / masses[g]
        for c in range(rows.shape[1]):
            step = rows[i, c] - means[g, c]
            means[g, c] += share * step
            squares[g, c] += before * share * step * step


@kernel
def subtract_fitted(rows: ndarray, width: int, groups: ndarray, slopes: ndarray, out: ndarray) -> None:
    """out[j] = the j-th of the last columns before `width`, less the first ones times `slopes[group, :, j]`."""
    for i in range(len(groups)):
        for j in range(len(out)):
            value = rows[i, width - len(out) + j]
            for c in range(slopes.shape[1]):
                value -= rows[i, c] * slopes[groups[i], c, j]
            out[j, i] = value


@kernel
def window_factors(
    rows: ndarray,
    roots: ndarray,
    starts: ndarray,
    stops: ndarray,
    centred: bool,
    tails: ndarray,
    row: ndarray,
    factors: ndarray,
    origins: ndarray,
) -> None:
    """The factor of `roots * (rows - origin)` in each window `starts[i]:stops[i]`; neither bound ever falls.

    A window is a tail, factored backwards from a pivot row, plus a head, factored forwards from it. No row is ever
    taken out of a factor, so an outlier leaves no trace once it has passed. If `centred`, column 0 is the constant and
    the origin is the pivot row. `tails` holds one factor more than the longest window has rows; the last is the head.
    """
    pivot, reached, head = -1, 0, len(tails) - 1
    for i in range(len(starts)):
        start, stop = starts[i], stops[i]
        if start > pivot:
            pivot, reached = stop - 1, stop
            _copy(tails, head, tails, head, False)
            for t in range(stop - start):
                _copy(tails, t, tails, max(t - 1, 0), t > 0)
                for d in range(len(row)):
                    row[d] = roots[pivot - t] * (rows[pivot - t, d] - (rows[pivot, d] if centred and d else 0.0))
                _rotate_in(tails, t, row)
        for d in range(len(row)):
            origins[i, d] = rows[pivot, d] if centred and d else 0.0
        while reached < stop:
            for d in range(len(row)):
                row[d] = roots[reached] * (rows[reached, d] - origins[i, d])
            _rotate_in(tails, head, row)
            reached += 1
        _copy(factors, i, tails, pivot - start, True)
        _merge(factors, i, tails, head, row)
