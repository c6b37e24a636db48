"""Samples of some of a panel's rows, such as those in which one signal is present."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl.columns.column import Column, variables_of
from fwl.data.ids import locate
from fwl.data.needs import Role
from fwl.data.sources.source import MemorySource
from fwl.formula.variable import Variable
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.signal import Signal
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import PartitionScan, SampleRules
from fwl.sample.shape import shape_of


@dataclass(frozen=True)
class Scope:
    """The partitions to work on: all of a sample's, or one that is at hand."""

    sample: Sample
    partition: SamplePartition | None = None

    @classmethod
    def of_partition(cls, partition: SamplePartition, rules: SampleRules, threads: int) -> Scope:
        """One partition, as if it were all the data."""
        table = partition.values.table
        # The solver asks how finely its slopes were stored.
        slopes = [slope for effect in rules.effects for slope in effect.slopes if partition.size]
        first_row = np.zeros(1, np.intp) if partition.rows is None else partition.rows[:1]
        shapes = {slope: shape_of(partition.values, slope, first_row) for slope in slopes}
        part = PartitionScan(table.size, partition.size, partition.size, None, None, {}, {}, {}, shapes)
        return cls(Sample(MemorySource(table), rules, [part], threads), partition)

    def map(self, function: Callable[[SamplePartition], Any], variables: Iterable[Variable]) -> list[Any]:
        """One result per partition."""
        return (
            self.sample.map(function, variables, Role.NUMBER) if self.partition is None else [function(self.partition)]
        )


@dataclass(frozen=True)
class SignalRows:
    """The rows of some groups in which a signal is present. It is small enough to send to a worker."""

    grouped: GroupedDesign
    signal: Signal
    groups: np.ndarray  # a mask

    def rows(self, partition: SamplePartition) -> np.ndarray:
        """Which of a chunk's sample rows they are."""
        present = self.signal.present(partition)
        return present if self.groups.all() else present & self.groups.take(self.grouped.groups(partition))

    @property
    def variables(self) -> list[Variable]:
        """What it reads."""
        return [*self.grouped.model.by, *self.signal.variables]


def profile(scope: Scope, choices: Sequence[SignalRows]) -> list[tuple[bytes, Signal]]:
    """For each choice: a digest of its rows, and its signal with its precision and a typical value."""

    def look(partition: SamplePartition, choice: SignalRows) -> tuple[bytes, bool, list[float]]:
        rows = partition.spread(choice.rows(partition), False)
        first = int(rows.argmax()) if rows.any() else len(rows)
        head = choice.signal.window(partition, first, first + 31)[rows[first : first + 31]]
        return hashlib.sha1(np.packbits(rows).data).digest(), choice.signal.is_single(partition), head.tolist()

    variables = [variable for choice in choices for variable in choice.variables]
    looks = scope.map(lambda partition: [look(partition, choice) for choice in choices], variables)
    found = []
    for choice, seen in zip(choices, zip(*looks, strict=True), strict=True):
        digests, singles, heads = zip(*seen, strict=True)
        head = sorted(next(filter(None, heads), [0.0]))
        signal = replace(choice.signal, single_precision=any(singles), centre=head[len(head) // 2])
        found.append((b"".join(digests), signal))
    return found


def restrict(scope: Scope, choice: SignalRows, columns: Iterable[Column]) -> tuple[Sample, np.ndarray]:
    """The sample of the chosen rows, less groups under the least size; and each group's rows before that."""
    groups, least = len(choice.groups), choice.grouped.model.min_size

    def packed(partition: SamplePartition) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = choice.rows(partition)
        counts = np.bincount(choice.grouped.groups(partition)[rows], minlength=groups)
        return np.packbits(partition.spread(rows, False)), np.flatnonzero(counts), counts[counts > 0]

    whole, parts, counts = scope.sample, [], np.zeros(groups, np.int64)
    for part, (keep, seen, sizes) in zip(whole.scans, scope.map(packed, choice.variables), strict=True):
        counts[seen] += sizes
        size = int(sizes.sum())
        parts.append(replace(part, size=size, nobs=size, keep=keep, dropped={"not chosen": part.rows - size}))
    if counts[counts < least].any():
        return restrict(scope, replace(choice, groups=counts >= least), columns)[0], counts
    sample = Sample(whole.source, choice.grouped.rules, parts, whole.threads)
    sample.needs(variables_of(columns), Role.NUMBER)  # settles how the signals are read
    return sample, counts


def drop_singletons(sample: Sample) -> Sample:
    """The same less its singletons, if it has effects."""
    from fwl.sample.singletons import without_singletons

    return without_singletons(sample) if sample.rules.effects and sample.size else sample


def places(sample: Sample, levels: Levels) -> tuple[Levels, np.ndarray]:
    """A subset's levels of the same key, and where each lies among the whole panel's."""
    (own,) = sample.levels([levels.key])
    return own, sample.remember((places, levels.key), lambda: locate(own.labels, levels.labels, levels.name))


def translated(columns: Iterable[Column], sample: Sample) -> list[Column]:
    """The panel's columns for a subset, which numbers categories in its own way."""

    def lookup(levels: Levels, contrast: int | np.ndarray) -> tuple[Levels, np.ndarray]:
        own, where = places(sample, levels)
        return own, (where == contrast).astype(np.float64) if isinstance(contrast, int) else contrast[where]

    return [replace(column, lookups=tuple(lookup(*one) for one in column.lookups)) for column in columns]
