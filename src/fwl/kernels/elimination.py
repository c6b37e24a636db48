"""Gauss-Jordan elimination on matrices of cross products, whose rows are whole vectors of `group_layout`."""

from __future__ import annotations

import math

from numpy import ndarray

from fwl.kernels.group_layout import LANES, VECTOR, add_scaled
from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import flat_at, load, scale, store


@helper
def pivot_on(matrix: ndarray, c: int) -> None:
    """Eliminate column c. A pivot that is not positive spreads NaN."""
    count, width = matrix.shape
    reciprocal = 1 / matrix[c, c] if matrix[c, c] > 0 else math.nan
    matrix[c, c] = 1.0
    for lane in range(0, width, LANES):
        store(matrix, c * width + lane, scale(reciprocal, load(VECTOR, matrix, c * width + lane)))
    for other in range(count):
        factor = flat_at(matrix, other * width + c)
        if other != c and factor != 0:
            add_scaled(matrix, other * width, -factor, matrix, c * width, width)
            matrix[other, c] = -factor * reciprocal


@kernel
def eliminate(matrices: ndarray, active: ndarray) -> None:
    """Eliminate the columns in `active[t]` of each matrix t.

    It leaves their inverse, the slopes of later columns on them, and what is left of those. The rows and columns of
    the inactive ones must be zero, and stay so.
    """
    for t in range(len(matrices)):
        for c in range(active.shape[1]):
            if active[t, c]:
                pivot_on(matrices[t], c)
