"""Rows that an absorbed effect fits on their own."""

from __future__ import annotations

from functools import reduce
from itertools import accumulate, pairwise

import numpy as np

from fwl.kernels.layout import Dummies, address
from fwl.sample.cells import cells_of
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import SINGLETON


def without_singletons(sample: Sample) -> Sample:
    """The sample less the observations that are alone in a level, and less those that this leaves alone."""
    emptied = _emptied_levels(sample)
    if not emptied:
        return sample
    levels = sample.levels([effect.key for effect in sample.rules.effects])

    def stays(partition: SamplePartition) -> np.ndarray:
        alone = [gone.take(partition.codes(one)) for one, gone in zip(levels, emptied, strict=True)]
        return ~reduce(np.logical_or, alone)

    smaller = sample.where(stays, [variable for one in levels for variable in one.key], reason=SINGLETON)
    if smaller.size and not all(effect.intercepts for effect in sample.rules.effects):
        return without_singletons(smaller)  # a row that shielded its level may have gone
    return smaller


def _emptied_levels(sample: Sample) -> list[np.ndarray]:
    """For each effect, the levels that lose all their rows; nothing if none does."""
    from fwl.kernels import levels as kernels

    cells = cells_of(sample)
    effects = list(cells.effects.values())
    if all(effect.tally.sizes.min() > 1 for effect in effects):
        return []
    offsets = [0, *accumulate(effect.size for effect in effects)]
    starts, total = offsets[:-1], offsets[-1]
    observations = np.zeros(total)  # in every level of every effect
    for effect, start in zip(effects, starts, strict=True):
        if cells.counts is None:
            observations[start : start + effect.size] = effect.tally.sizes
        else:
            kernels.sum_products(effect.codes, address(cells.counts), 0, 0, observations[start:])
        if not effect.absorbed.intercepts:
            # Slopes alone do not fit a row in which they are all zero, so its level is kept from counting down to one.
            unfitted = reduce(np.logical_and, [slope == 0 for slope in effect.slopes])
            observations[start + effect.codes[unfitted]] += 2
    dummies = Dummies([(effect.codes, None, start) for effect, start in zip(effects, starts, strict=True)])
    # Working space for the kernel, which takes each singleton out of the counts of all its levels.
    members, stack = np.zeros(total, np.int64), np.empty(total, np.int64)
    kernels.peel_singletons(dummies.index, len(effects[0].codes), observations, members, stack)
    if observations.all():
        return []
    return [observations[start:stop] == 0 for start, stop in pairwise(offsets)]
