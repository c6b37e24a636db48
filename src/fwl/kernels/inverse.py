"""Entries of a sparse matrix's inverse, found from those of the part that was eliminated later.

`inverse` is (core, dense, starts, columns, values, diagonal, rounds): a node's row in the dense core or -1; the
core's inverse; a CSR table, with sorted rows, of each other node's entries with those eliminated after it; their
diagonal; and the round in which each node went.
"""

from __future__ import annotations

import numpy as np
from numpy import ndarray

from fwl.kernels.jit import helper, kernel


@helper
def _entry(inverse: tuple, i: int, j: int) -> float:
    core, dense, starts, columns, values, diagonal, rounds = inverse
    if core[i] >= 0 and core[j] >= 0:
        return dense[core[i], core[j]]
    if i == j:
        return diagonal[i]
    if rounds[j] < rounds[i]:
        i, j = j, i
    low, high = starts[i], starts[i + 1] - 1
    while low < high:
        middle = (low + high) // 2
        if columns[middle] < j:
            low = middle + 1
        else:
            high = middle
    return values[low]


@kernel
def entries(inverse: tuple, rows: ndarray, columns: ndarray, out: ndarray) -> None:
    """The inverse at some positions, all within the pattern of the factor."""
    for i in range(out.size):
        out[i] = _entry(inverse, rows[i], columns[i])


@kernel
def times_inverse(inverse: tuple, starts: ndarray, columns: ndarray, values: ndarray, out: ndarray) -> None:
    """Each row of a CSR table times the inverse, at that row's own columns."""
    core, dense = inverse[0], inverse[1]
    all_dense = len(dense) == core.size
    for row in range(starts.size - 1):
        for a in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total, i = 0.0, columns[a]
            for b in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                total += (dense[i, columns[b]] if all_dense else _entry(inverse, i, columns[b])) * values[b]
            out[a] = total
