"""Streaming from storage whose partitions, and their sizes, are known beforehand."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, islice
from typing import Any, TypeVar

import numpy as np

from fwl import progress
from fwl.data.needs import NeededColumns
from fwl.data.sources.source import Columns, Partition, Partitions, Source
from fwl.data.table import Table
from fwl.threads import checkpoint, map_threads

T = TypeVar("T")


@dataclass(frozen=True)
class PartitionRun:
    """Consecutive partitions that can be read only from the first on."""

    first: int  # its position
    start: int  # the rows before it
    rows: int
    read: Callable[[], Iterator[Any]]  # gives an Arrow table per partition

    def partitions(self) -> Partitions:
        """Read them."""
        start = self.start
        for position, table in enumerate(self.read(), self.first):
            yield position, Partition(table, start)
            start += len(table)


class StoredSource(Source):
    """Each thread reads a run of segments, one partition at a time."""

    guarded = True
    rows: int
    _passes = 0

    @abstractmethod
    def _segments(self, needs: NeededColumns) -> list[PartitionRun]:
        """At least one."""

    @abstractmethod
    def _framed(self, columns: Columns) -> Any:
        """The caller's frame type."""

    def _title(self) -> str:
        self._passes += 1
        return f"Pass {self._passes} over {self.rows:,} rows"

    def reduce(
        self, work: Callable[[Partitions], T], merge: Callable[[T, T], T], needs: NeededColumns, threads: int
    ) -> T:
        runs = _runs(self._segments(needs), threads)
        with progress.track(self._title(), self.rows, streamed=True) as advance:
            results = map_threads(lambda run: work(_partitions(run, advance)), runs, threads)
        return functools.reduce(merge, results)

    def batches(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        return self._each(compute, needs, threads)

    def _each(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        """The result of each partition, in order."""
        segments = self._segments(needs)
        with progress.track(self._title(), self.rows, streamed=True) as advance:
            partitions = _partitions(segments, advance)
            while some := list(islice(partitions, threads)):
                yield from map_threads(lambda partition: compute(*partition), some, threads)

    def per_row(
        self, compute: Callable[[int, Table], np.ndarray], name: str, needs: NeededColumns, threads: int
    ) -> Any:
        return self._gathered(lambda position, table: {name: compute(position, table)}, [name], needs, threads)[name]

    def frame(
        self, compute: Callable[[int, Table], Columns], names: Sequence[str], needs: NeededColumns, threads: int
    ) -> Any:
        return self._framed(self._gathered(compute, names, needs, threads))

    def _gathered(
        self, compute: Callable[[int, Table], Columns], names: Sequence[str], needs: NeededColumns, threads: int
    ) -> Columns:
        whole, start = {name: np.empty(self.rows) for name in names}, 0
        for size, columns in self._each(lambda i, table: (table.size, compute(i, table)), needs, threads):
            for name in names:
                whole[name][start : start + size] = columns[name]
            start += size
        return whole


def _runs(segments: list[PartitionRun], count: int) -> list[list[PartitionRun]]:
    """Up to `count` runs with about as many rows each."""
    ends = list(accumulate(segment.rows for segment in segments))
    shares = [(2 * end - one.rows) * count // (2 * ends[-1] + 1) for one, end in zip(segments, ends, strict=True)]
    return [[one for _, one in run] for _, run in groupby(zip(shares, segments, strict=True), lambda pair: pair[0])]


def _partitions(segments: list[PartitionRun], advance: progress.Advance) -> Partitions:
    for segment in segments:
        for position, table in segment.partitions():
            checkpoint()
            yield position, table
            advance(table.size)
