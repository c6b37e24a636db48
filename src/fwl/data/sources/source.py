"""Where partitions come from, and who runs the map over them."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fwl.data.needs import NeededColumns
from fwl.data.table import Table

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

# Partitions with their positions in the source.
Partitions = Iterator[tuple[int, Table]]
# Named arrays of floats, each with one value per row.
Columns = Mapping[str, np.ndarray]

# Parquet files and queries are loaded if their needed columns take no more than this, at 8 bytes a value.
LOADED_BYTES = 500_000_000
# Beyond that they are read in partitions of about this size.
PARTITION_BYTES = 32_000_000
_VALUE_BYTES = 8
# A partition of fewer columns is no longer than one of this many.
_FEWEST_COLUMNS = 4


def partition_rows(columns: int) -> int:
    """The most rows in a partition of this many columns."""
    return max(1, PARTITION_BYTES // (_VALUE_BYTES * max(columns, _FEWEST_COLUMNS)))


def is_small(rows: int, columns: int) -> bool:
    """Whether data of this size is loaded rather than streamed."""
    return _VALUE_BYTES * rows * columns <= LOADED_BYTES


class Partition(Table):
    """A table that knows where it lies: after `start` rows or, where those are not counted, by its `number`."""

    def __init__(self, frame: Any, start: int = 0, number: int | None = None) -> None:
        super().__init__(frame)
        self._start, self._number = start, number

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"position {self._start + row:,}" + ("" if self._number is None else f" of partition {self._number:,}")


class Source(ABC):
    """Data that can be read any number of times, as the same partitions in the same order."""

    # How day and month are ordered in dates typed as text, where the user has said.
    dayfirst: bool | None = None
    # Whether the source itself refuses if its data changes, so that a pass need not compare the values.
    guarded = False
    # Whether passes run in this process, where they may use what the driver holds.
    local = True
    # How the user can have all the rows in memory instead, and have every pass see the same rows.
    how_to_load = "Load it into a frame"
    how_to_steady = ""

    @abstractmethod
    def names(self, needs: NeededColumns) -> list[str]:
        """All its columns, read or not. `needs` helps to find a file's header."""

    @abstractmethod
    def reduce(
        self, work: Callable[[Partitions], T], merge: Callable[[T, T], T], needs: NeededColumns, threads: int
    ) -> T:
        """Run `work` over consecutive runs of partitions and merge the results in order.

        `work` may run in another process, so it must not close over anything large. `merge` may write into its
        first argument.
        """

    @abstractmethod
    def batches(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        """The result of each partition, in order, of which only a few are held at a time."""

    @abstractmethod
    def per_row(
        self, compute: Callable[[int, Table], np.ndarray], name: str, needs: NeededColumns, threads: int
    ) -> Any:
        """One value per input row, computed a partition at a time, as the caller would hold it."""

    @abstractmethod
    def frame(
        self, compute: Callable[[int, Table], Columns], names: Sequence[str], needs: NeededColumns, threads: int
    ) -> Any:
        """The columns `names` of what `compute` gives for each partition, in the caller's frame type.

        That is pandas for a path, polars for a LazyFrame, Arrow for DuckDB, and a lazy frame on Dask's index.
        """

    def period_type(self, name: str) -> Any:
        """The pandas type of a column that a frame holds as periods, and a pass as first moments; otherwise None."""
        return None

    def map(self, function: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> list[T]:
        """One result per partition, in order."""

        def work(partitions: Partitions) -> list[T]:
            return [function(position, table) for position, table in partitions]

        return self.reduce(work, list.__iadd__, needs, threads)


class MemorySource(Source):
    """A single partition that stays in memory."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def names(self, needs: NeededColumns) -> list[str]:
        return self._table.names

    def period_type(self, name: str) -> Any:
        return self._table.period_type(name)

    def table(self, needs: NeededColumns) -> Table:
        """The partition, with at least these columns."""
        return self._table

    def only(self, names: Container[str]) -> MemorySource:
        """The source for a pickle that is to hold no other columns than these."""
        other = copy.copy(self)
        other._table = self._table.only(names)
        return other

    def reduce(
        self, work: Callable[[Partitions], T], merge: Callable[[T, T], T], needs: NeededColumns, threads: int
    ) -> T:
        return work(iter([(0, self.table(needs))]))

    def batches(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        yield compute(0, self.table(needs))

    def per_row(
        self, compute: Callable[[int, Table], np.ndarray], name: str, needs: NeededColumns, threads: int
    ) -> Any:
        table = self.table(needs)
        return table.series(compute(0, table), name)

    def frame(
        self, compute: Callable[[int, Table], Columns], names: Sequence[str], needs: NeededColumns, threads: int
    ) -> Any:
        columns = compute(0, self.table(needs))
        return self._framed({name: columns[name] for name in names})

    def _framed(self, columns: Columns) -> Any:
        return self._table.frame(columns)


class RowQueue:
    """Arrow tables, handed out again in other numbers of rows, without copying."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._tables = iter(tables)
        self._left_over: list[pa.Table] = []

    def take(self, rows: int) -> pa.Table | None:
        """The next rows; fewer at the end, and None if there are none."""
        import pyarrow as pa

        held = self._left_over
        count = sum(map(len, held))
        while count < rows and (table := next(self._tables, None)) is not None:
            held.append(table)
            count += len(table)
        if not count:
            return None
        joined = pa.concat_tables(held)
        self._left_over = [joined.slice(rows)] if count > rows else []
        return joined.slice(0, rows)


def in_sizes(tables: Iterable[pa.Table], sizes: Iterable[int]) -> Iterator[pa.Table]:
    """Arrow tables cut and joined to have these numbers of rows. The last may fall short."""
    queue = RowQueue(tables)
    for size in sizes:
        if (table := queue.take(size)) is None:
            return
        yield table
