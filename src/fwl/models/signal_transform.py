"""`transform=`: each signal ranked, winsorised or scaled within groups, on its own usable rows."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.checks import described
from fwl.columns.column import variables_of
from fwl.data.needs import Role
from fwl.errors import FwlError
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.signal import Signal
from fwl.sample.cross_section import NAMES, CrossSectional, PartitionGroups, cross_sectional, refuse_to_gather
from fwl.sample.groups import Groups
from fwl.sample.partition import SamplePartition
from fwl.sample.ranking import Distribution, GroupedRows
from fwl.sample.sample import Sample
from fwl.sample.scan import PartitionScan
from fwl.sample.values import Values
from fwl.threads import map_threads, useful_threads

# The transformed values that are held at once, for data in memory.
_MOST_VALUES = 1 << 25


def parse_transform(transform: str | None) -> CrossSectional | None:
    """The transform that the public argument names, such as "rank" or "winsorize(0.05)"."""
    if transform is None:
        return None
    refusal = FwlError(
        "transform must be 'rank', 'normal_scores', 'scale', 'winsorize', or 'winsorize(0.05)' with the share to "
        f"clip in each tail, not {described(transform)}."
    )
    if not isinstance(transform, str):
        raise refusal
    try:
        tree = ast.parse(transform.strip(), mode="eval").body
        call = tree if isinstance(tree, ast.Call) else ast.Call(tree, [], [])
        name = ast.unparse(call.func)
        shares = [ast.literal_eval(argument) for argument in call.args]
        named_shares = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise refusal from None
    if name not in NAMES:
        raise refusal
    try:
        return cross_sectional(name, *shares, **named_shares)
    except ValueError as error:
        raise FwlError(f"In transform={transform!r}: {error}") from None


def transformed_at_once(sample: Sample) -> int:
    """How many signals to give `transform_signals` at a time, so that their values take little memory."""
    return max(1, _MOST_VALUES // max(scan.rows for scan in sample.scans)) if not sample.streamed else _MOST_VALUES


def transform_signals(
    sample: Sample, grouped: GroupedDesign, signals: Sequence[Signal], transform: CrossSectional | None
) -> list[Signal]:
    """The signals under the same names, each transformed within groups on the sample rows in which it is finite.

    In memory the results hold their values. Streamed ones are computed as each partition is read, after one pass
    that gathers the values of any groups that straddle partitions.
    """
    if transform is None:
        return list(signals)
    needs = sample.needs(variables_of(signals), Role.NUMBER)
    if sample.streamed:
        return _streamed(sample, grouped, signals, transform)
    partition = sample.partition(needs=needs)
    rows = sample.remember((_GroupsOfRows, grouped.model.by), lambda: _GroupsOfRows.of(sample, grouped))
    groups = rows.groups_in(partition)

    def transformed(signal: Signal) -> Signal:
        values = signal.window(partition, 0, partition.values.table.size)
        single = transform.keeps_rounding and signal.single_precision
        return replace(signal, fixed=groups.transform(transform, values, None, sample.threads), single_precision=single)

    threads = useful_threads(sample.threads, sample.size * len(signals))
    return map_threads(lambda signal: transformed(signal.tied(partition)), signals, threads)


@dataclass(frozen=True, eq=False)
class _GroupsOfRows:
    """The panel's rows and groups, which hold even in a pass over a subset. It is small enough to send to a worker."""

    scans: Sequence[PartitionScan]
    groups: Groups | None
    straddles: np.ndarray
    has_universe: bool  # then the rows outside it are transformed too

    @classmethod
    def of(cls, sample: Sample, grouped: GroupedDesign) -> _GroupsOfRows:
        by = grouped.model.by
        groups = Groups(by, grouped.levels[by].labels) if by else None
        return cls(sample.scans, groups, grouped.straddles, has_universe=grouped.model.universe is not None)

    def groups_in(self, partition: SamplePartition) -> PartitionGroups:
        """A partition's rows, ready to be transformed."""

        def make() -> PartitionGroups:
            learnt_on = self.scans[partition.position].mask()
            return PartitionGroups(
                self._codes(partition), learnt_on=learnt_on, straddles=self.straddles, others=self.has_universe
            )

        return partition.remember(self, make)

    def _codes(self, partition: SamplePartition) -> np.ndarray:
        table = partition.values.table
        if self.groups is None:
            return np.zeros(table.size, np.int32)
        return Values(table, partition.values.states, self.groups, partition.position).group_codes()


def _streamed(
    sample: Sample, grouped: GroupedDesign, signals: Sequence[Signal], transform: CrossSectional
) -> list[Signal]:
    rows = _GroupsOfRows.of(sample, grouped)
    # Marked as reading other rows, so that a pass reads these ids even where it knows their codes.
    ids = tuple(replace(variable, row_wise=False) for variable in grouped.model.by)

    def transformed(signal: Signal, gathered: Distribution | None) -> Signal:
        def read(partition: SamplePartition) -> np.ndarray:
            size = partition.values.table.size
            if not size:
                return np.empty(0)
            values = signal.tied(partition).window(partition, 0, size)
            return rows.groups_in(partition).transform(transform, values, gathered)

        rounded_like = signal if transform.keeps_rounding else None
        return Signal(signal.name, read=read, reads=signal.reads + ids, rounded_like=rounded_like)

    return list(map(transformed, signals, _gather(sample, grouped, signals)))


def _gather(sample: Sample, grouped: GroupedDesign, signals: Sequence[Signal]) -> Sequence[Distribution | None]:
    """Each signal's distribution in the groups that straddle partitions."""
    if not grouped.straddles.any():
        return [None] * len(signals)
    advice = "Sort the data by the column of by=, or pass fewer signals at a time."
    refuse_to_gather(int(grouped.sizes[grouped.straddles].sum()) * len(signals), "transform=", advice)

    def pick(partition: SamplePartition) -> list[np.ndarray]:
        if not partition.size:
            return [np.empty(0, np.uint32), *(np.empty(0) for _ in signals)]
        groups = grouped.groups(partition)
        picked = np.flatnonzero(grouped.straddles[groups])
        return [groups[picked], *(signal.at(partition, picked) for signal in signals)]

    by_partition = sample.map(pick, [*grouped.model.by, *variables_of(signals)], Role.NUMBER)
    rows = GroupedRows(np.concatenate([picked.pop(0) for picked in by_partition]).view(np.int32), len(grouped.sizes))
    # Each signal's pieces are let go as they are joined.
    return [Distribution.of(np.concatenate([picked.pop(0) for picked in by_partition]), rows) for _ in signals]
