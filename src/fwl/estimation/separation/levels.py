"""The common kinds of separation, which need no arithmetic: by the levels of one effect, or of two jointly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fwl.estimation.separation.graph import StrongComponents, strong_components
from fwl.estimation.separation.rows import require_rows
from fwl.formula.variable import Variable
from fwl.kernels.layout import address
from fwl.sample.partition import Levels, SamplePartition, Selection
from fwl.sample.sample import Sample, add
from fwl.sample.scan import SEPARATED, SINGLETON

# Where every level of the second largest effect has this many observations, the two so seldom separate rows jointly
# that it is left to the general search.
_WELL_LINKED = 100


@dataclass(frozen=True)
class _Leaving:
    """The rows in some levels of each effect, and those that join two components."""

    levels: Sequence[Levels]
    marks: Sequence[np.ndarray]  # for each effect, a mask over its levels
    components: StrongComponents | None = None

    def rows(self, partition: SamplePartition) -> np.ndarray:
        """A mask over a partition's sample rows."""
        found = np.zeros(partition.size, bool)
        if partition.size and self.components is not None:
            found = partition.remember(self.components, partial(self.components.crossing, partition)).copy()
        for levels, marks in zip(self.levels, self.marks, strict=True):
            if partition.size and marks.any():
                found |= marks.take(partition.codes(levels))
        return found


def without_separated_levels(sample: Sample, outcome: Variable, *, binary: bool, drop_singletons: bool) -> Sample:
    """The sample less the levels of only zeros, or if `binary` only ones, and less what two effects separate jointly.

    That is repeated while it leaves more such levels. Singletons go in the same rounds, as separated if at a bound.
    """
    levels = sample.levels([effect.key for effect in sample.rules.effects if effect.intercepts])
    if not levels:
        return sample
    levels = sorted(levels, key=lambda one: -one.size)
    variables = [outcome, *(variable for one in levels for variable in one.key)]
    count = partial(_count, levels=levels, outcome=outcome, frequency=sample.rules.frequency)
    counts = all_counts = sample.fold(partial(count, leaving=None), add, variables)
    leaving = _Leaving(levels, [np.zeros(one.size, bool) for one in levels])
    is_new = len(levels) > 1 and counts[1][0].min() < _WELL_LINKED
    if is_new:
        leaving = replace(leaving, components=strong_components(sample, levels[0], levels[1], outcome, binary=binary))
    while True:
        if is_new:
            lost = sample.fold(partial(count, leaving=leaving), add, variables)
            counts = [some - fewer for some, fewer in zip(all_counts, lost, strict=True)]
        doomed = [_doomed(*own, binary=binary, drop_singletons=drop_singletons) for own in counts]
        is_new = any(marks.any() for marks in doomed)
        if not is_new:
            break
        leaving = replace(leaving, marks=list(map(np.logical_or, leaving.marks, doomed)))
    if np.array_equal(counts[-1], all_counts[-1]):
        return sample

    def select(partition: SamplePartition) -> tuple[Selection, Selection]:
        stays = ~leaving.rows(partition)
        inside_bounds = False if binary or not partition.size else partition.number(outcome) > 0
        return partition.select(stays | inside_bounds), partition.select(stays)

    not_separated, staying = zip(*sample.map(select, variables), strict=True)
    smaller = sample.keeping(not_separated, reason=SEPARATED).keeping(staying, reason=SINGLETON)
    return require_rows(smaller, outcome.name)


def _doomed(observations: np.ndarray, positives: np.ndarray, *, binary: bool, drop_singletons: bool) -> np.ndarray:
    """Which of an effect's levels still have rows, all of which must go."""
    constant = (positives == 0) | ((positives == observations) & binary)
    return (observations > 0) & (constant | ((observations == 1) & drop_singletons))


def _count(
    partitions: Iterator[SamplePartition],
    *,
    levels: Sequence[Levels],
    outcome: Variable,
    frequency: bool,
    leaving: _Leaving | None,
) -> list[np.ndarray]:
    """For each effect, the observations and the positive outcomes by level: of all rows, or of those `leaving`."""
    from fwl.kernels.levels import sum_products  # imports numba

    counts = [np.zeros((2, one.size)) for one in levels]
    for partition in partitions:
        if not partition.size:
            continue
        codes = [partition.codes(one) for one in levels]
        copies = partition.weights if frequency else None
        if leaving is None:
            outcomes = partition.number(outcome)
        else:
            rows = np.flatnonzero(leaving.rows(partition))
            codes, copies = [own[rows] for own in codes], None if copies is None else copies[rows]
            outcomes = partition.values.number(outcome).at(partition.positions(rows))
        positive = np.sign(outcomes)
        for own, (observations, positives) in zip(codes, counts, strict=True):
            sum_products(own, address(copies), 0, 0, observations)
            sum_products(own, address(copies), address(positive), 0, positives)
    return counts
