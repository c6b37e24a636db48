"""Which regressors hold an earlier outcome of the same unit. The order of the rows plays no part."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from fwl.data.needs import Role
from fwl.errors import FwlError
from fwl.estimation.likelihood.blocks import in_block, over_blocks
from fwl.estimation.likelihood.problem import Problem
from fwl.estimation.rows import values_in_rows
from fwl.formula.spec import Absorbed, Key
from fwl.sample.partition import BlockRange, SamplePartition
from fwl.sample.periods import period_ranks
from fwl.sample.sample import Sample

# A dummy is the outcome of the row before if it agrees in this share of the rows after a zero, and of those after a
# one, with this many of each.
_AGREEMENT, _LEAST_PAIRS = 0.85, 10
# In rows of no known order it may be if its levels' sums stray from the outcome's by under this share of what chance
# gives, among this many rows in which the two differ, and have this correlation with them.
_OF_CHANCE, _LEAST_DIFFERENT, _LEAST_CORRELATION = 0.3, 60, 0.6
# A lag's bias is about 2 root(N / T) standard errors, so it is nothing where T is this many times N.
_LONG = 50


class Dummy(NamedTuple):
    """A regressor with two values, of which either may stand for a 1."""

    position: int
    low: float = 0.0
    high: float = 1.0


def written_lags(problem: Problem) -> dict[Dummy, int]:
    """The regressors whose code takes a lag of the outcome, each with its longest."""
    (outcome,) = problem.outcome.variables
    found = {}
    for position, column in enumerate(problem.regressors):
        lags = [lag for one in column.variables for name, lag in one.dated_columns if name in outcome.columns]
        if max(lags, default=0) > 0:
            found[Dummy(position)] = max(lags)
    return found


def dummies_of(sample: Sample, problem: Problem) -> list[Dummy]:
    """The regressors with two values, other than the levels of a category that has more than two."""
    columns = problem.regressors
    simple = [j for j, column in enumerate(columns) if all(levels.size <= 2 for levels, _ in column.lookups)]

    def merge(first: dict[int, set[float]], later: dict[int, set[float]]) -> dict[int, set[float]]:
        return {j: first[j] | values for j, values in later.items() if j in first and len(first[j] | values) <= 2}

    def work(blocks: Iterator[BlockRange]) -> dict[int, set[float]]:
        seen: dict[int, set[float]] = {j: set() for j in simple}
        for block in blocks:
            seen = merge(seen, {j: _some_values(in_block(columns[j], block)) for j in seen})
        return seen

    found = over_blocks(sample, work, problem.variables, merge)
    return [Dummy(j, *sorted(values)) for j, values in found.items() if len(values) == 2]


def _some_values(values: np.ndarray) -> set[float]:
    """The least, the greatest, and one between them if there is any."""
    low, high = values.min(), values.max()
    return {low, high, values[((low < values) & (values < high)).argmax()]}


def tracking_the_outcome(sample: Sample, problem: Problem, dummies: Sequence[Dummy], unit: Absorbed) -> list[Dummy]:
    """The dummies whose count in nearly every level is within one of the outcome's, as that of its lag is."""
    (levels,) = sample.levels([unit.key])
    if not dummies or sample.size > _LONG * levels.size**2:
        return []

    def work(blocks: Iterator[BlockRange]) -> list[np.ndarray]:
        counts, different = np.zeros((len(dummies) + 2, levels.size)), np.zeros(len(dummies) + 2)
        for block in blocks:
            codes, y = block.codes(levels), in_block(problem.outcome, block)
            highs = (1.0 * (in_block(problem.regressors[one.position], block) == one.high) for one in dummies)
            for row, values in enumerate(chain([np.ones(len(y)), y], highs)):
                np.add.at(counts[row], codes, values)
                different[row] += np.count_nonzero(values != y)
        return [counts, different]

    counts, different = over_blocks(sample, work, problem.variables)
    lengths, ones = counts[:2]
    return [
        dummy
        for dummy, highs, unlike in zip(dummies, counts[2:], different[2:], strict=True)
        if _tracks(ones, highs, unlike) or _tracks(ones, lengths - highs, sample.size - unlike)
    ]


def _tracks(of_outcome: np.ndarray, of_dummy: np.ndarray, different: float) -> bool:
    """From the counts of ones by level, and the number of rows in which the two differ."""
    # A lag is by turns above and below the outcome. By chance, the gaps' squares would add up to those rows.
    gaps = (of_outcome - of_dummy).astype(np.int64)
    odd = np.count_nonzero(gaps & 1)
    if different - odd < _LEAST_DIFFERENT or gaps @ gaps - odd >= _OF_CHANCE * (different - odd):
        return False
    # A dummy that is 1 once in each level is within one of any rare outcome, but does not move with it.
    spreads = np.cov(of_outcome, of_dummy)
    return bool(spreads[0, 1] > _LEAST_CORRELATION * np.sqrt(spreads[0, 0] * spreads[1, 1]))


def outcomes_before(
    sample: Sample, problem: Problem, dummies: Sequence[Dummy], unit: Absorbed, time: Key
) -> dict[Dummy, int]:
    """The dummies that are, in nearly all rows, the outcome of the unit's row before; each with a lag of 1."""
    if not dummies:
        return {}
    columns = [(problem.outcome, 1.0), *((problem.regressors[one.position], one.high) for one in dummies)]

    def highs(partition: SamplePartition) -> np.ndarray:
        if not partition.size:
            return np.zeros((0, len(columns)), bool)
        return np.column_stack([values_in_rows(one, partition) == high for one, high in columns])

    order, codes = in_time_order(sample, unit, time)
    table = np.concatenate(sample.map(highs, problem.variables))[order]
    follows = codes[1:] == codes[:-1]
    before, regressors = table[:-1, 0][follows], table[1:, 1:][follows]
    if min(before.sum(), (~before).sum()) < _LEAST_PAIRS:
        return {}
    shares = np.array([(regressors[before == outcome] == outcome).mean(axis=0) for outcome in (False, True)])
    agrees = np.maximum(shares.min(axis=0), 1 - shares.max(axis=0)) >= _AGREEMENT
    return {dummy: 1 for dummy, is_lag in zip(dummies, agrees, strict=True) if is_lag}


def in_time_order(sample: Sample, unit: Absorbed, time: Key) -> tuple[np.ndarray, np.ndarray]:
    """What sorts the rows by unit and time, and the sorted units. Rows that have no such order are refused."""
    keys = [*sample.levels([unit.key]), *sample.levels([time], Role.TIME)]

    def gather(partition: SamplePartition) -> np.ndarray:
        return np.array([partition.codes(one) for one in keys]) if partition.size else np.zeros((2, 0), np.uint32)

    codes, times = np.hstack(sample.map(gather, [*unit.key, *time]))
    places = codes.astype(np.int64) << 32 | period_ranks(sample, keys[1])[times]
    order = np.argsort(places)
    if not np.diff(places[order]).all():
        raise FwlError(
            f"A level of '{unit.name}' has several rows at one '{keys[1].name}', so the correction cannot tell which "
            "outcomes came earlier. Absorb the unit itself, or pass correction_lags=0."
        )
    return order, codes[order]
