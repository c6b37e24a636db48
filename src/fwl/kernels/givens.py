"""Triangular factors built a row at a time by Givens rotations, which never square a column.

A factor of W columns has K + 1 rows: K triangular ones for the first K columns, and a last one with each later
column's sum of squares beyond them.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import value_at


class Spreads(NamedTuple):
    """Each group's rows and weight, and its columns' weighted means and sums of squares about them."""

    rows: ndarray
    weights: ndarray
    means: ndarray  # by group and column
    squares: ndarray  # by group and column


@helper
def rotate_in(factors: ndarray, at: int, row: ndarray) -> None:
    """Add one row, which is overwritten, to `factors[at]`."""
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
def merge_factor(factors: ndarray, at: int, others: ndarray, other: int, row: ndarray) -> None:
    """Add `others[other]` to `factors[at]`. `row` is scratch space."""
    count, width = factors.shape[1] - 1, factors.shape[2]
    for c in range(count):
        for d in range(width):
            row[d] = others[other, c, d]
        rotate_in(factors, at, row)
    for d in range(count, width):
        factors[at, count, d] += others[other, count, d]


@kernel
def add_rows(rows: ndarray, groups: ndarray, factors: ndarray, row: ndarray) -> None:
    """Add each row to its group's factor. `row` is scratch space."""
    for i in range(len(groups)):
        for d in range(len(row)):
            row[d] = rows[i, d]
        rotate_in(factors, groups[i], row)


@kernel
def merge_factors(factors: ndarray, others: ndarray, row: ndarray) -> None:
    """Add each of `others` to its counterpart in `factors`. `row` is scratch space."""
    for at in range(len(factors)):
        merge_factor(factors, at, others, at, row)


@kernel
def add_spreads(rows: ndarray, groups: ndarray, weights: int, spreads: Spreads) -> None:
    """Add each row to its group's spreads, by Welford's update. `weights` is an address, or 0 for none."""
    for i in range(len(groups)):
        g, weight = groups[i], value_at(weights, i)
        before = spreads.weights[g]
        spreads.rows[g] += 1
        spreads.weights[g] += weight
        share = weight / spreads.weights[g]
        for c in range(rows.shape[1]):
            step = rows[i, c] - spreads.means[g, c]
            spreads.means[g, c] += share * step
            spreads.squares[g, c] += before * share * step * step


@kernel
def subtract_fitted(rows: ndarray, width: int, groups: ndarray, slopes: ndarray, out: ndarray) -> None:
    """out[j] = the j-th of the last columns before `width`, less the first ones times `slopes[group, :, j]`."""
    for i in range(len(groups)):
        for j in range(len(out)):
            value = rows[i, width - len(out) + j]
            for c in range(slopes.shape[1]):
                value -= rows[i, c] * slopes[groups[i], c, j]
            out[j, i] = value
