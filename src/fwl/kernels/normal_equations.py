"""Many small systems of normal equations, solved side by side in the lanes of a vector.

The last axis of every array runs over the systems, and its length is a multiple of `SYSTEM_LANES`. There are K
controls and then some signals. A system that is singular gives arbitrary numbers.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import load, madd, scale, splat, store

SYSTEM_LANES = 8
_VECTOR = (0,) * SYSTEM_LANES


class Solutions(NamedTuple):
    """The results."""

    inverse: ndarray  # of the controls' Cholesky factor. What lies below the diagonal is not written.
    slopes: ndarray  # by control and signal
    explained: ndarray  # by signal: the sum of squares of its fitted values


@helper
def _place(array: ndarray, row: int, column: int, first: int) -> int:
    """The flat index of an entry in the system `first`."""
    return (row * array.shape[1] + column) * array.shape[2] + first


@helper
def _entry(array: ndarray, row: int, column: int, first: int) -> ndarray:
    """An entry of the systems from `first` on."""
    return load(_VECTOR, array, _place(array, row, column, first))


@helper
def _add_control(factor: ndarray, inverse: ndarray, c: int, first: int) -> None:
    """Make row c of the Cholesky factor, and column c of its inverse."""
    zero = splat(_VECTOR, 0.0)
    for d in range(c, factor.shape[1]):
        taken = zero
        for i in range(c):
            taken = madd(taken, _entry(factor, i, c, first), _entry(factor, i, d, first))
        store(factor, _place(factor, c, d, first), madd(_entry(factor, c, d, first), -1.0, taken))
    for system in range(first, first + SYSTEM_LANES):
        inverse[c, c, system] = 1 / math.sqrt(factor[c, c, system])
    unit = _entry(inverse, c, c, first)
    for d in range(c, factor.shape[1]):
        store(factor, _place(factor, c, d, first), madd(zero, unit, _entry(factor, c, d, first)))
    for i in range(c):
        slope = zero
        for j in range(i, c):
            slope = madd(slope, _entry(inverse, i, j, first), _entry(factor, j, c, first))
        store(inverse, _place(inverse, i, c, first), madd(zero, scale(-1.0, unit), slope))


@kernel
def solve_systems(products: ndarray, out: Solutions) -> None:
    """Solve from the upper triangle of the controls' rows of cross products, which their Cholesky factor replaces."""
    count, systems = len(out.inverse), products.shape[2]
    for first in range(0, systems, SYSTEM_LANES):
        for c in range(count):
            _add_control(products, out.inverse, c, first)
        for signal in range(len(out.explained)):
            explained = splat(_VECTOR, 0.0)
            for i in range(count):
                loading, slope = _entry(products, i, count + signal, first), splat(_VECTOR, 0.0)
                explained = madd(explained, loading, loading)
                for j in range(i, count):
                    slope = madd(slope, _entry(out.inverse, i, j, first), _entry(products, j, count + signal, first))
                store(out.slopes, _place(out.slopes, i, signal, first), slope)
            store(out.explained, signal * systems + first, explained)
