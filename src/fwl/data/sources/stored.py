"""Streaming from storage whose partitions, and their sizes, are known beforehand."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fwl import progress
from fwl.data.needs import NeededColumns
from fwl.data.sources.source import Columns, Partition, Partitions, Source
from fwl.data.table import Table
from fwl.threads import checkpoint, map_threads

T = TypeVar("T")


@dataclass(frozen=True)
class Stretch:
    """Consecutive partitions that can be read only from the first on."""

    first: int  # the position of its first partition
    start: int  # the rows before it
    rows: int
    read: Callable[[], Iterator[pa.Table]]  # gives an Arrow table per partition

    def partitions(self) -> Partitions:
        """Read the partitions, one at a time."""
        start = self.start
        for position, table in enumerate(self.read(), self.first):
            yield position, Partition(table, start)
            start += len(table)


class StoredSource(Source):
    """Each thread reads a run of stretches, one partition at a time."""

    guarded = True
    rows: int
    _passes = 0

    @abstractmethod
    def _stretches(self, needs: NeededColumns) -> list[Stretch]:
        """All the rows, in order, as at least one stretch that reads these columns."""

    @abstractmethod
    def _framed(self, columns: Columns) -> Any:
        """Columns with a value per row, in the caller's frame type."""

    def _title(self) -> str:
        self._passes += 1
        return f"Pass {self._passes} over {self.rows:,} rows"

    def reduce(
        self, work: Callable[[Partitions], T], merge: Callable[[T, T], T], needs: NeededColumns, threads: int
    ) -> T:
        runs = _runs(self._stretches(needs), threads)
        with progress.track(self._title(), self.rows, streamed=True) as advance:
            results = map_threads(lambda run: work(_partitions(run, advance)), runs, threads)
        return functools.reduce(merge, results)

    def batches(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        return self._each(compute, needs, threads)

    def _each(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        """The result of each partition, in order."""
        stretches = self._stretches(needs)
        with progress.track(self._title(), self.rows, streamed=True) as advance:
            partitions = _partitions(stretches, advance)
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
        """The columns `names` of every partition's result, end to end."""
        whole = {name: np.empty(self.rows) for name in names}
        start = 0
        for size, columns in self._each(lambda i, table: (table.size, compute(i, table)), needs, threads):
            for name in names:
                whole[name][start : start + size] = columns[name]
            start += size
        return whole


def _runs(stretches: list[Stretch], threads: int) -> list[list[Stretch]]:
    """At most one run for each thread, with about as many rows each. A stretch goes where its middle row falls."""
    total = sum(stretch.rows for stretch in stretches)

    def thread_of(stretch: Stretch) -> int:
        twice_the_middle = 2 * stretch.start + stretch.rows
        return twice_the_middle * threads // (2 * total + 1)

    return [list(run) for _, run in groupby(stretches, thread_of)]


def _partitions(stretches: list[Stretch], advance: progress.Advance) -> Partitions:
    for stretch in stretches:
        for position, table in stretch.partitions():
            checkpoint()
            yield position, table
            advance(table.size)
