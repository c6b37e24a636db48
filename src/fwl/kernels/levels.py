"""Counting, grouping and nesting of level codes."""

from __future__ import annotations

from numpy import ndarray

from fwl.kernels.jit import kernel
from fwl.kernels.lanes import code_at, value_at


@kernel
def sum_products(codes: ndarray, a: int, b: int, c: int, out: ndarray) -> bool:
    """Add a * b * c (addresses; 0 for ones) to each row's level. Returns whether the codes never fall."""
    last, run, ascending = 0, 0.0, True
    for i in range(codes.size):
        code = codes[i]
        if code != last:
            out[last] += run
            ascending &= code > last
            last, run = code, 0.0
        run += value_at(a, i) * value_at(b, i) * value_at(c, i)
    if codes.size:
        out[last] += run
    return ascending


@kernel
def regroup(codes: ndarray, cursors: ndarray, values: ndarray, out: ndarray) -> None:
    """Stable counting sort of `values` by `codes`. `cursors` starts as each level's first position."""
    for i in range(codes.size):
        code = codes[i]
        out[cursors[code]] = values[i]
        cursors[code] += 1


@kernel
def find_parents(fine: ndarray, coarse: ndarray, parents: ndarray) -> bool:
    """Record each fine level's coarse level (-1 while unseen). False as soon as one has two."""
    for i in range(fine.size):
        parent = parents[fine[i]]
        if parent != coarse[i]:
            if parent >= 0:
                return False
            parents[fine[i]] = coarse[i]
    return True


@kernel
def peel_singletons(dummies: ndarray, cells: int, counts: ndarray, members: ndarray, stack: ndarray) -> None:
    """Take observations that are alone in a level out of the levels' `counts`, until none is.

    `members` (zeros) becomes the XOR of each level's live cells, which names the last one left.
    """
    for cell in range(cells):
        for c in range(dummies.shape[0]):
            members[dummies[c, 2] + code_at(dummies[c, 0], cell)] ^= cell
    top = 0
    for level in range(counts.size):
        if counts[level] == 1:
            stack[top] = level
            top += 1
    while top:
        top -= 1
        if counts[stack[top]] != 1:
            continue
        cell = members[stack[top]]
        for c in range(dummies.shape[0]):
            level = dummies[c, 2] + code_at(dummies[c, 0], cell)
            members[level] ^= cell
            counts[level] -= 1
            if counts[level] == 1:
                stack[top] = level
                top += 1


@kernel
def sum_pairs(left: ndarray, right: ndarray, weights: int, cells: int, out: ndarray) -> None:
    """out += left' (weights * right), for two dummy matrices."""
    for cell in range(cells):
        for a in range(left.shape[0]):
            row = left[a, 2] + code_at(left[a, 0], cell)
            weight = value_at(weights, cell) * value_at(left[a, 1], cell)
            for b in range(right.shape[0]):
                out[row, right[b, 2] + code_at(right[b, 0], cell)] += weight * value_at(right[b, 1], cell)
