"""The common kind of separation, which counting finds: an absorbed level whose outcomes are all at one bound."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce

import numpy as np

from fwl.estimation.separation.rows import require_rows
from fwl.formula.variable import Variable
from fwl.kernels.layout import address
from fwl.sample.partition import Levels, SamplePartition, Selection
from fwl.sample.sample import Sample, add
from fwl.sample.scan import SEPARATED, SINGLETON

# For each effect, a mask over its levels.
_Marks = Sequence[np.ndarray]


def without_constant_levels(sample: Sample, outcome: Variable, *, binary: bool, drop_singletons: bool) -> Sample:
    """The sample less the levels of only zeros, or if `binary` only ones, and less all that this leaves so.

    Singletons go in the same rounds, and count as separated if they are at a bound.
    """
    levels = sample.levels([effect.key for effect in sample.rules.effects if effect.intercepts])
    if not levels:
        return sample
    variables = [outcome, *(variable for one in levels for variable in one.key)]
    gone = [np.zeros(one.size, bool) for one in levels]
    count = partial(_count, levels=levels, outcome=outcome, frequency=sample.rules.frequency)
    counts = sample.fold(partial(count, doomed=None, gone=gone), add, variables)
    while True:
        doomed = []
        for observations, positives in counts:
            lone = (observations == 1) & drop_singletons
            constant = (positives == 0) | ((positives == observations) & binary)
            doomed.append((observations > 0) & (constant | lone))
        if not any(marks.any() for marks in doomed):
            break
        lost = sample.fold(partial(count, doomed=doomed, gone=gone), add, variables)
        counts = [some - fewer for some, fewer in zip(counts, lost, strict=True)]
        gone = [earlier | later for earlier, later in zip(gone, doomed, strict=True)]
    if not any(marks.any() for marks in gone):
        return sample

    def select(partition: SamplePartition) -> tuple[Selection, Selection]:
        stays = ~_marked(partition, levels, gone)
        inside_bounds = False if binary or not partition.size else partition.number(outcome) > 0
        return partition.select(stays | inside_bounds), partition.select(stays)

    not_separated, staying = zip(*sample.map(select, variables), strict=True)
    smaller = sample.keeping(not_separated, reason=SEPARATED).keeping(staying, reason=SINGLETON)
    return require_rows(smaller, outcome.name)


def _count(
    partitions: Iterator[SamplePartition],
    *,
    levels: Sequence[Levels],
    outcome: Variable,
    frequency: bool,
    doomed: _Marks | None,
    gone: _Marks,
) -> list[np.ndarray]:
    """For each effect, its observations and its positive outcomes by level.

    They are those of all rows, or of the rows that lie in a `doomed` level and in none that is `gone`.
    """
    from fwl.kernels.levels import sum_products  # imports numba

    counts = [np.zeros((2, one.size)) for one in levels]
    for partition in partitions:
        if not partition.size:
            continue
        codes = [partition.codes(one) for one in levels]
        copies = partition.weights if frequency else None
        if doomed is None:
            outcomes = partition.number(outcome)
        else:
            rows = np.flatnonzero(_marked(partition, levels, doomed))
            rows = rows[~reduce(np.logical_or, (marks[own[rows]] for marks, own in zip(gone, codes, strict=True)))]
            codes, copies = [own[rows] for own in codes], None if copies is None else copies[rows]
            outcomes = partition.values.number(outcome).at(partition.positions(rows))
        positive = np.sign(outcomes)
        for own, (observations, positives) in zip(codes, counts, strict=True):
            sum_products(own, address(copies), 0, 0, observations)
            sum_products(own, address(copies), address(positive), 0, positives)
    return counts


def _marked(partition: SamplePartition, levels: Sequence[Levels], marks: _Marks) -> np.ndarray:
    """Which rows lie in a marked level."""
    some = [(one, own) for one, own in zip(levels, marks, strict=True) if partition.size and own.any()]
    return reduce(np.logical_or, (own.take(partition.codes(one)) for one, own in some), np.zeros(partition.size, bool))
