"""Samples of some of a panel's rows, such as those in which one signal is present."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fwl.columns.column import Column, variables_of
from fwl.data.needs import Role
from fwl.formula.variable import Variable
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.signal import Signal
from fwl.sample.partition import SamplePartition, Selection
from fwl.sample.sample import Sample

# A signal's typical value is the median of those in so many rows.
_CENTRE_ROWS = 31


@dataclass(frozen=True)
class SignalRows:
    """The rows of some groups in which a signal is present. It is small enough to send to a worker."""

    grouped: GroupedDesign
    signal: Signal
    groups: np.ndarray  # a mask

    def mask(self, partition: SamplePartition) -> np.ndarray:
        """Which of a partition's sample rows they are."""
        present = self.signal.present(partition)
        return present if self.groups.all() else present & self.groups.take(self.grouped.groups(partition))

    @property
    def variables(self) -> list[Variable]:
        """What it reads."""
        return [*self.grouped.model.by, *self.signal.variables]


class SignalProfile(NamedTuple):
    """What a first pass shows of a signal's rows."""

    pattern: bytes  # equal for signals that have the same rows
    signal: Signal  # with its precision and a typical value


def profile(sample: Sample, choices: Sequence[SignalRows]) -> list[SignalProfile]:
    """The profile of each choice of rows, from one pass."""

    def look(partition: SamplePartition, choice: SignalRows) -> tuple[bytes, bool, list[float]]:
        chosen = partition.spread(choice.mask(partition), False)
        start = int(chosen.argmax()) if chosen.any() else len(chosen)
        stop = start + _CENTRE_ROWS
        head = choice.signal.window(partition, start, stop)[chosen[start:stop]]
        return hashlib.sha1(np.packbits(chosen).data).digest(), choice.signal.is_single(partition), head.tolist()

    variables = [variable for choice in choices for variable in choice.variables]
    by_partition = sample.map(lambda partition: [look(partition, one) for one in choices], variables, Role.NUMBER)
    profiles = []
    for position, choice in enumerate(choices):
        patterns, singles, heads = zip(*(looks[position] for looks in by_partition), strict=True)
        head = sorted(next(filter(None, heads), [0.0]))
        signal = replace(choice.signal, single_precision=any(singles), centre=head[len(head) // 2])
        profiles.append(SignalProfile(b"".join(patterns), signal))
    return profiles


class Subset(NamedTuple):
    """The chosen rows of a panel, in the groups that have at least `min_size` of them."""

    rows: SignalRows
    counts: np.ndarray  # by group: the chosen rows, even where they are too few
    with_singletons: Sample
    sample: Sample  # without them


def subset_of(panel: Sample, choice: SignalRows, columns: Iterable[Column], *, keep_singletons: bool = False) -> Subset:
    """The subset of some rows, from which `columns` will be read."""
    from fwl.sample.singletons import without_singletons

    grouped = choice.grouped
    selections, counts = _select(panel, choice)
    large_enough = counts >= grouped.model.min_size
    choice = replace(choice, groups=large_enough)
    if counts[~large_enough].any():
        selections, _ = _select(panel, choice)
    sample = panel.keeping(selections, reason="not chosen").with_effects(grouped.rules.effects)
    sample.needs(variables_of(columns), Role.NUMBER)  # settles how the signals are read
    drops = grouped.rules.effects and sample.size and not keep_singletons
    fitted = without_singletons(sample) if drops else sample
    return Subset(rows=choice, counts=counts, with_singletons=sample, sample=fitted)


def _select(panel: Sample, choice: SignalRows) -> tuple[list[Selection], np.ndarray]:
    """The chosen rows of each partition, and their number in each group."""

    def select(partition: SamplePartition) -> tuple[Selection, np.ndarray, np.ndarray]:
        chosen = choice.mask(partition)
        counts = np.bincount(choice.grouped.groups(partition)[chosen])
        present = np.flatnonzero(counts)
        return partition.select(chosen), present, counts[present]

    selections, counts = [], np.zeros(len(choice.groups), np.int64)
    for selection, present, sizes in panel.map(select, choice.variables, Role.NUMBER):
        selections.append(selection)
        counts[present] += sizes
    return selections, counts
