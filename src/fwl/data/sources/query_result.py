"""The result of a query as a source.

A query may be slow, and may give its rows in another order each time. So it is run once, and all passes read that
result: from memory if it is small, and else from a temporary file.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, chain
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fwl import progress
from fwl.data.frames import Frame, build_frame
from fwl.data.needs import NeededColumns, Role
from fwl.data.raw import is_text
from fwl.data.sources.query import Query, as_query
from fwl.data.sources.source import Columns, MemorySource, Source, is_small
from fwl.data.sources.spill import SpilledColumn, SpillFile
from fwl.data.sources.stored import StoredSource, Stretch
from fwl.data.table import Table

T = TypeVar("T")


def open_query(lazy: Frame, needs: NeededColumns) -> Source:
    """Run a query, and keep its result where it fits."""
    query = as_query(lazy, columns=len(needs))
    with progress.track("Running the query", None, streamed=True) as advance:
        tables = _reported(query.tables(list(needs)), advance)
        held = []
        rows = 0
        for table in tables:
            held.append(table)
            rows += len(table)
            if not is_small(rows, len(needs)):
                # Each table is let go of once it is written.
                return SpilledQuery(query, needs, chain((held.pop(0) for _ in range(len(held))), tables))
    return LoadedQuery(query, held)


def _reported(tables: Iterable[pa.Table], advance: progress.Advance) -> Iterator[pa.Table]:
    for table in tables:
        yield table
        advance(len(table))


class LoadedQuery(MemorySource):
    """A query's result in memory. It is run again for further columns, and to check the order of the rows."""

    def __init__(self, query: Query, tables: list[pa.Table]) -> None:
        super().__init__(Table(pa.concat_tables(tables)))
        self._query = query
        self._tables = tables
        self._steady = False  # whether a second run has given the same rows

    def names(self, needs: NeededColumns) -> list[str]:
        return self._table.names if self._query.saved else self._query.names()

    def table(self, needs: NeededColumns) -> Table:
        more = [name for name in needs if name not in self._table.names]
        if more:
            fresh = pa.concat_tables(self._query.rerun(self._tables, self._tables[0].column_names, more))
            for name in more:
                self._table.add(name, fresh[name])
            self._steady = True
        return self._table

    def _check_order(self) -> None:
        """Values by row are of no use if the user's next run of the query puts the rows elsewhere."""
        if not self._steady:
            for _ in self._query.rerun(self._tables, self._tables[0].column_names):
                pass
            self._steady = True

    def per_row(
        self, compute: Callable[[int, Table], np.ndarray], name: str, needs: NeededColumns, threads: int
    ) -> Any:
        self._check_order()
        return super().per_row(compute, name, needs, threads)

    def _framed(self, columns: Columns) -> Any:
        self._check_order()
        return build_frame(self._query.library, columns)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_tables": [pa.table({})], "_steady": True}


class SpilledQuery(StoredSource):
    """A query's result in a temporary file. It is run again for further columns, and to check the order of the rows."""

    def __init__(self, query: Query, needs: NeededColumns, tables: Iterable[pa.Table]) -> None:
        self.how_to_load = query.how_to_load
        self._query = query
        self._first = list(needs)  # the columns of the first run, with which later runs are compared
        self._steady = False  # whether a second run has given the same rows
        self._file = SpillFile()
        self._spilled: dict[str, list[SpilledColumn]] = {}  # each column, by partition
        self._sizes = self._write(tables, needs)
        self.rows = sum(self._sizes)
        pa.default_memory_pool().release_unused()  # what was held until the result proved large

    def names(self, needs: NeededColumns) -> list[str]:
        return self._query.names()

    def _write(self, tables: Iterable[pa.Table], needs: NeededColumns) -> list[int]:
        """Keep the needed columns of every partition, and give the partitions' sizes."""
        spilled: dict[str, list[SpilledColumn]] = {name: [] for name in needs}
        sizes = []
        for table in tables:
            sizes.append(len(table))
            for name, role in needs.items():
                values = table[name]
                if role in (Role.ID, Role.TIME) and is_text(values.type):
                    values = values.dictionary_encode()  # hashed once, and not in each pass
                spilled[name].append(self._file.write(values))
        self._spilled |= spilled
        return sizes

    def _read(self, position: int, names: list[str]) -> Iterator[pa.Table]:
        yield pa.table([self._file.read(self._spilled[name][position]) for name in names], names)

    def _rerun(self, more: NeededColumns) -> None:
        before = (table for position in range(len(self._sizes)) for table in self._read(position, self._first))
        with progress.track("Running the query again", self.rows, streamed=True) as advance:
            self._write(_reported(self._query.rerun(before, self._first, more), advance), more)
        self._steady = True

    def _stretches(self, needs: NeededColumns) -> list[Stretch]:
        self._query.require_unsaved()
        if more := {name: role for name, role in needs.items() if name not in self._spilled}:
            self._rerun(more)
        names = list(needs) or self._first[:1]
        starts = [0, *accumulate(self._sizes)]
        return [
            Stretch(first=i, start=starts[i], rows=size, read=partial(self._read, i, names))
            for i, size in enumerate(self._sizes)
        ]

    def _each(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        self._stretches(needs)
        if not self._steady:
            self._rerun({})
        return super()._each(compute, needs, threads)

    def _framed(self, columns: Columns) -> Any:
        return build_frame(self._query.library, columns)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_file": None}
