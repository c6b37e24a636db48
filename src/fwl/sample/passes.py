"""Passes over a sample's rows: one way for rows in memory, and one for rows that are streamed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from fwl.data.changes import changed
from fwl.data.needs import NeededColumns, Role
from fwl.data.sources.source import MemorySource, Partitions, Source
from fwl.data.table import Table
from fwl.formula.spec import Key
from fwl.formula.variable import Variable
from fwl.sample.fingerprints import LEAVE_UNCHANGED, verify
from fwl.sample.partition import BlockRange, SamplePartition
from fwl.sample.rereading import PartitionOpener
from fwl.sample.scan import PartitionScan, SampleRules, needs_of
from fwl.threads import map_threads, split

T = TypeVar("T")

# What one thread does with its partitions, or with its blocks, in a pass.
PartitionWork = Callable[[Iterator[SamplePartition]], T]
BlockWork = Callable[[Iterator[BlockRange]], T]
# Joins the results of an earlier and a later run. It may write into the first.
Merge = Callable[[T, T], T]
# Makes results for all of a partition's rows, those outside the sample too.
Compute = Callable[[SamplePartition, PartitionScan], T]

# The rows whose shared arrays the running call has already verified.
_verified: ContextVar[tuple[MemoryPasses, ...]] = ContextVar("verified", default=())


@dataclass(eq=False)
class MemoryPasses:
    """Passes over a single partition, whose arrays may be the caller's own."""

    source: MemorySource
    rules: SampleRules
    scan: PartitionScan
    threads: int
    roles: dict[str, Role]  # of the columns that fixed the sample
    opened: SamplePartition | None = None
    position: int = 0  # of the partition among those of the data that it came from
    exposed: bool = False  # whether the caller has had control, and so may have written to the arrays

    def needs(self, variables: Iterable[Variable], role: Role) -> NeededColumns:
        """The columns behind some variables. `role` is for those that did not fix the sample."""
        return {name: self.roles.get(name, use) for name, use in _wanted(variables, role, self.rules).items()}

    def partition(self, needs: NeededColumns | None = None) -> SamplePartition:
        """The partition, with at least these further columns."""
        values = self.rules.values(self.source.table(needs or {}), self.position)
        if self.exposed and self not in _verified.get():
            verify(values, self.scan.fingerprints, rows=self.scan.rows, threads=self.threads, advice=LEAVE_UNCHANGED)
        if self.opened is None:
            self.opened = SamplePartition(values, self.position, self.scan.mask(), self.rules.weight)
        return self.opened

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Verify the arrays now, and not again for the passes inside."""
        self.partition()
        token = _verified.set((*_verified.get(), self))
        try:
            yield
        finally:
            _verified.reset(token)

    def fold(self, work: PartitionWork[T], merge: Merge[T], variables: Iterable[Variable], role: Role, runs: int) -> T:
        """Run `work` on the one partition, which leaves nothing to merge."""
        return work(iter([self.partition(self.needs(variables, role))]))

    def reduce(self, work: BlockWork[T], merge: Merge[T], *, block_rows: int, runs: int) -> T:
        """Run `work` over near-equal runs of blocks, and merge the results in order."""
        partition = self.partition()

        def one_run(bounds: tuple[int, int]) -> T:
            return work(partition.block_ranges(block_rows, *bounds))

        return functools.reduce(merge, map_threads(one_run, split(partition.size, runs), runs))

    def for_source(
        self, compute: Compute[T], variables: Iterable[Variable]
    ) -> tuple[Callable[[int, Table], T], NeededColumns]:
        """`compute` in the form that the source calls, and the columns that the source must read for it."""
        partition, scan = self.partition(), self.scan
        return lambda position, table: compute(partition, scan), {}


@dataclass(eq=False)
class StreamedPasses:
    """Passes that read the partitions again each time."""

    source: Source
    rules: SampleRules
    scans: Sequence[PartitionScan]
    # Of every column read so far. A role decides how a partition numbers a column's ids, so it must never vary.
    roles: dict[str, Role]
    held: Mapping[Key, Sequence[np.ndarray]] = field(default_factory=dict)  # each partition's codes of some keys

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"held": {}}  # they are views of the cells, but would be pickled as copies

    def needs(self, variables: Iterable[Variable], role: Role) -> NeededColumns:
        """The columns behind some variables. One that has not been read yet gets `role`, for good."""
        return {name: self.roles.setdefault(name, use) for name, use in _wanted(variables, role, self.rules).items()}

    def hold(self, codes: Mapping[Key, np.ndarray]) -> None:
        """Keep every sample row's codes of some keys, if passes run in this process."""
        if self.source.local:
            ends = np.cumsum([scan.size for scan in self.scans[:-1]], dtype=np.int64)
            self.held = {key: np.split(whole, ends) for key, whole in codes.items()}

    def fold(self, work: PartitionWork[T], merge: Merge[T], variables: Iterable[Variable], role: Role, runs: int) -> T:
        """Run `work` over runs of partitions, and merge the results in order."""
        opener = self._opener(variables, role)

        def work_and_count(tables: Partitions) -> tuple[T, int]:
            count = 0

            def partitions() -> Iterator[SamplePartition]:
                nonlocal count
                for position, table in tables:
                    count += 1
                    yield opener(position, table)

            result = work(partitions())
            return result, count

        def merge_and_count(first: tuple[T, int], later: tuple[T, int]) -> tuple[T, int]:
            return merge(first[0], later[0]), first[1] + later[1]

        result, count = self.source.reduce(work_and_count, merge_and_count, opener.needs, runs)
        if count != len(self.scans):
            raise changed("The data", how="it has fewer rows")
        return result

    def reduce(
        self, work: BlockWork[T], merge: Merge[T], variables: Iterable[Variable], *, block_rows: int, runs: int
    ) -> T:
        """Run `work` over the blocks of runs of partitions, and merge the results in order."""

        def one_run(partitions: Iterator[SamplePartition]) -> T:
            return work(block for partition in partitions for block in partition.block_ranges(block_rows))

        return self.fold(one_run, merge, variables, Role.ID, runs)

    def for_source(
        self, compute: Compute[T], variables: Iterable[Variable]
    ) -> tuple[Callable[[int, Table], T], NeededColumns]:
        """`compute` in the form that the source calls, and the columns that the source must read for it."""
        opener, scans = self._opener(variables, Role.ID), self.scans
        return lambda position, table: compute(opener(position, table), scans[position]), opener.needs

    def _opener(self, variables: Iterable[Variable], role: Role) -> PartitionOpener:
        return PartitionOpener(
            rules=self.rules,
            scans=self.scans,
            needs={**self.needs(variables, role), **self.needs(self.rules.weight_variables, Role.NUMBER)},
            guarded=self.source.guarded,
            advice=f"{LEAVE_UNCHANGED} {self.source.how_to_steady}".strip(),
            held=self.held,
        )


def _wanted(variables: Iterable[Variable], role: Role, rules: SampleRules) -> NeededColumns:
    """The columns behind some variables, and those of the groups if a variable is computed within them."""
    variables = list(variables)
    if rules.groups is not None and any(variable.reads_other_rows for variable in variables):
        variables += rules.groups.key
    return needs_of((variable, role) for variable in variables)
