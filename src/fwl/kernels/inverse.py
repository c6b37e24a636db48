"""Entries of a sparse matrix's inverse, found from those of the part that was eliminated later."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fwl.kernels.jit import helper, kernel


class Inverse(NamedTuple):
    """Some entries of a symmetric inverse. Nodes were eliminated in rounds, until a dense core was left."""

    core: ndarray  # each node's row in `dense`, or -1
    dense: ndarray  # the inverse among the core's nodes
    # A CSR table, with sorted rows, of each other node's entries with those eliminated after it.
    starts: ndarray
    columns: ndarray
    values: ndarray
    diagonal: ndarray  # of those other nodes
    rounds: ndarray  # the round in which each node went


@helper
def _entry(inverse: Inverse, i: int, j: int) -> float:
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
def entries(inverse: Inverse, rows: ndarray, columns: ndarray, out: ndarray) -> None:
    """The inverse at some positions, all within the pattern of the factor."""
    for i in range(out.size):
        out[i] = _entry(inverse, rows[i], columns[i])


@kernel
def times_inverse(inverse: Inverse, starts: ndarray, columns: ndarray, values: ndarray, out: ndarray) -> None:
    """Each row of a CSR table times the inverse, at that row's own columns."""
    core, dense = inverse.core, inverse.dense
    all_dense = len(dense) == core.size
    for row in range(starts.size - 1):
        for a in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total, i = 0.0, columns[a]
            for b in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                total += (dense[i, columns[b]] if all_dense else _entry(inverse, i, columns[b])) * values[b]
            out[a] = total
