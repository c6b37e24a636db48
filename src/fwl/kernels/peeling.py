"""Equations that say "these levels' effects sum to zero", solved in integers modulo a prime."""

from __future__ import annotations

import numpy as np
from numpy import ndarray

from fwl.kernels.jit import kernel
from fwl.kernels.lanes import code_at

# The product of two remainders fits in 63 bits.
PRIME = 2**31 - 19
# A level that no equation has given a value.
UNKNOWN = -1
# In place of the equation that gave a level its value: it is free, and may be the first of a connected set.
SEED, FIRST_SEED = -1, -2
# Candidates for the next seed are kept on this many stacks, by the logarithm of their scores.
STACKS = 16


@kernel
def peel(
    equations: ndarray,
    starts: ndarray,
    members: ndarray,
    scores: ndarray,
    stacks: ndarray,
    heights: ndarray,
    positions: ndarray,
    order: ndarray,
    causes: ndarray,
) -> int:
    """Resolve each level that is the last unknown of an equation, or failing that a seed. Returns how many there are.

    A row of `equations` lists levels. A level's equations are the `members` from its entry in `starts` to the next.
    `order` gets the levels as they are resolved, `causes` the equation of each, and `positions` (from UNKNOWN) each
    level's place in that order. The next seed is a level with a high score: it is one of the last two unknowns of
    many equations. `scores` and `heights` (zeros) and `stacks` are scratch for finding it.
    """
    count = done = 0
    unvisited = len(positions)
    while True:
        stack, seed, cause = STACKS - 1, UNKNOWN, SEED
        while seed == UNKNOWN and stack >= 0:
            if heights[stack] == 0:
                stack -= 1
                continue
            heights[stack] -= 1
            if positions[stacks[stack, heights[stack]]] == UNKNOWN:
                seed = stacks[stack, heights[stack]]
        while seed == UNKNOWN:
            if unvisited == 0:
                return count
            unvisited -= 1
            if positions[unvisited] == UNKNOWN and starts[unvisited] < starts[unvisited + 1]:
                seed, cause = unvisited, FIRST_SEED
        positions[seed], order[count], causes[count] = count, seed, cause
        count += 1
        while done < count:
            for member in range(starts[order[done]], starts[order[done] + 1]):
                equation = members[member]
                unknowns = last = 0
                for effect in range(equations.shape[1]):
                    is_unknown = positions[equations[equation, effect]] == UNKNOWN
                    unknowns += is_unknown
                    last += is_unknown * equations[equation, effect]
                for effect in range(equations.shape[1] if unknowns > 1 else 0):
                    level = equations[equation, effect]
                    if positions[level] == UNKNOWN and (unknowns == 2 or scores[level] == 0):
                        score = scores[level] = scores[level] + 1
                        if score & (score - 1) == 0 and score < 1 << STACKS:
                            stack = 0
                            while score >> stack > 1:
                                stack += 1
                            stacks[stack, heights[stack]] = level
                            heights[stack] += 1
                if unknowns == 1:
                    positions[last], order[count], causes[count] = count, last, equation
                    count += 1
            done += 1


@kernel
def substitute(equations: ndarray, causes: ndarray, values: ndarray) -> None:
    """Fill the zero rows of `values` from its seeds' rows. Here levels are numbered by their positions."""
    for position in range(len(causes)):
        cause = causes[position]
        if cause >= 0:
            for effect in range(equations.shape[1]):
                known = equations[cause, effect]
                for column in range(values.shape[1] if known != position else 0):
                    value = np.int64(values[position, column]) - np.int64(values[known, column])
                    values[position, column] = value + PRIME if value < 0 else value


@kernel
def eliminate(rows: ndarray, probes: ndarray, row: ndarray, independent: ndarray, solution: ndarray) -> None:
    """Mark a largest `independent` set of `rows`, and find the `solution`: a mix of `probes` that they all allow.

    Column j of `rows`, which is overwritten, is what column j of `probes` leaves of some equations. Probes are random
    and outnumber the rank, so no pivot need be searched for. `row` is scratch.
    """
    width, rank = len(row), 0
    for index in range(len(rows)):
        for column in range(width):
            row[column] = rows[index, column]
        for pivot in range(rank):
            factor = np.uint32(row[pivot] % PRIME)
            for column in range(np.uint64(pivot), np.uint64(width)):
                value = row[column] - np.int64(factor * rows[pivot, column])
                row[column] = value + PRIME**2 if value < 0 else value
        power = row[rank] % PRIME
        if power:
            inverse = 1
            for bit in range(31):  # by Fermat's little theorem
                if (PRIME - 2) >> bit & 1:
                    inverse = inverse * power % PRIME
                power = power * power % PRIME
            for column in range(rank, width):
                rows[rank, column] = row[column] % PRIME * inverse % PRIME
            independent[index] = True
            rank += 1
    row[rank] = 1
    for pivot in range(rank - 1, -1, -1):
        total = 0
        for column in range(pivot + 1, rank + 1):
            total = (total + row[column] * (PRIME - rows[pivot, column])) % PRIME
        row[pivot] = total
    for seed in range(len(probes)):
        total = 0
        for column in range(rank + 1):
            total = (total + row[column] * probes[seed, column]) % PRIME
        solution[seed] = total


@kernel
def mark_broken(first: ndarray, others: tuple, values: ndarray, sums: ndarray, broken: ndarray) -> None:
    """Mark the levels of the `first` effect in whose cells the `values` of the others do not all have one sum.

    `others` is a `Dummies.unrolled`, and `sums` starts as UNKNOWN.
    """
    for cell in range(len(first)):
        total = 0
        for codes, _, offset in others:
            total += values[np.uint64(offset + code_at(codes, cell))]
            total -= PRIME * (total >= PRIME)
        level = first[cell]
        if sums[level] != total:
            broken[level] = sums[level] != UNKNOWN
            sums[level] = total
