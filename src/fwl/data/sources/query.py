"""A polars LazyFrame or a DuckDB relation.

A query may be slow, and may give its rows in another order each time. So it is run once, and all passes read that
result: from memory if it is small, and else from a temporary file.
"""

from __future__ import annotations

import re
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain, repeat, zip_longest
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fwl import progress
from fwl.data.changes import same_content
from fwl.data.declared import in_declared_order
from fwl.data.needs import NeededColumns, Role
from fwl.data.raw import WIDEST_DECIMAL, is_from, is_wide_integer, to_arrow, to_raw
from fwl.data.sources.source import Columns, MemorySource, Source, in_sizes, is_small, partition_rows
from fwl.data.sources.stored import PartitionRun, StoredSource
from fwl.data.table import Table
from fwl.errors import DataChanged, FwlError, unknown

T = TypeVar("T")

_TEXT = (pa.string(), pa.large_string(), pa.string_view())


class Query:
    """Gives any of its columns as Arrow tables of a fixed length, however the engine batches them."""

    def __init__(self, lazy: Any, columns: int) -> None:
        self._lazy, self._polars = lazy, is_from(lazy, "polars")
        self._rows = partition_rows(columns)
        self.how_to_load = f"Load it with {'.collect()' if self._polars else '.df()'}"

    @property
    def saved(self) -> bool:
        """Whether it has been pickled, and so can no longer be run."""
        return self._lazy is None

    def names(self) -> list[str]:
        """Its columns."""
        if self.saved:
            raise FwlError("This fit was saved without the query that gives its rows. Fit again.")
        with self._running():
            return list(self._lazy.collect_schema().names() if self._polars else self._lazy.columns)

    def tables(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Run it. There is at least one table."""
        known = self.names()
        for name in names:
            if name not in known:
                raise unknown("column", name, known)
            if known.count(name) > 1:
                raise FwlError(f"The query has several columns named '{name}'. Rename or drop all but one.")
        with self._running():
            empty, pieces = self._from_polars(names) if self._polars else self._from_duckdb(names)
            tables = in_sizes(pieces, repeat(self._rows))
            yield next(tables, empty)
            yield from tables

    def _from_polars(self, names: Sequence[str]) -> tuple[pa.Table, Iterator[pa.Table]]:
        import polars as pl

        # By position, as polars takes some names for patterns.
        picked = self._lazy.select(pl.nth([self.names().index(name) for name in names]))
        wide = [i for i, dtype in enumerate(picked.collect_schema().dtypes()) if is_wide_integer(dtype)]
        if wide:
            picked = picked.with_columns(pl.nth(wide).cast(pl.Decimal(WIDEST_DECIMAL, 0)))
        empty = _polars_table(pl.DataFrame(schema=picked.collect_schema()))  # once the query runs, this can deadlock
        # Before 1.37.1, a query that fails in collect_batches just ends early, which would lose rows in silence.
        streams = tuple(map(int, re.findall(r"\d+", pl.__version__)[:3])) >= (1, 37, 1)
        pieces = picked.collect_batches(chunk_size=self._rows) if streams else [picked.collect()]
        return empty, map(_polars_table, pieces)

    def _from_duckdb(self, names: Sequence[str]) -> tuple[pa.Table, Iterator[pa.Table]]:
        picked = self._lazy.project(", ".join('"' + name.replace('"', '""') + '"' for name in names))
        reader = (getattr(picked, "to_arrow_reader", None) or picked.fetch_arrow_reader)(self._rows)
        return reader.schema.empty_table(), map(_duckdb_table, reader)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            yield
        except (FwlError, MemoryError, Warning):
            raise
        except Exception as error:
            if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None  # DuckDB reports Ctrl-C as an error of its own
            raise FwlError(f"The query failed: {error}") from error

    def rerun(self, before: Iterable[pa.Table], old: list[str], more: Iterable[str] = ()) -> Iterator[pa.Table]:
        """Run it again, with `more` columns, and refuse unless the old ones come back as they were."""
        for was, now in zip_longest(before, self.tables([*old, *more])):
            if was is None or now is None or not _same_columns(was, now, old):
                raise DataChanged(
                    "The query's rows have changed since it was first read, or come in another order, so new values "
                    f"cannot be matched to them. Give it an order with {'.sort()' if self._polars else 'ORDER BY'} on "
                    "columns that identify a row, leave its data unchanged, and try again."
                )
            yield now

    def frame(self, columns: Columns) -> Any:
        """Polars for polars, and Arrow for DuckDB."""
        if not self._polars:
            return Table(pa.table({})).frame(columns)
        import polars as pl

        return Table(pl.DataFrame()).frame(columns)

    def __getstate__(self) -> dict[str, Any]:
        # A query holds a connection, or data that the fit never used.
        return self.__dict__ | {"_lazy": None}


def _polars_table(frame: Any) -> pa.Table:
    """Python objects would reach Arrow as their addresses, so they are converted as a frame's are."""
    objects = [column for column in frame.iter_columns() if column.dtype.is_object()]
    if not objects:
        return frame.to_arrow()
    converted = {column.name: to_arrow(to_raw(column, column.name)) for column in objects}
    return pa.table({name: converted[name] if name in converted else frame[name].to_arrow() for name in frame.columns})


def _duckdb_table(batch: pa.RecordBatch) -> pa.Table:
    """DuckDB's dictionaries are its ENUMs, whose order it does not mark."""
    return pa.table([in_declared_order(column) for column in batch.columns], batch.schema.names)


def _same_columns(before: pa.Table, now: pa.Table, names: Iterable[str]) -> bool:
    return all(same_content(before[name], now[name], up_to_noise=True) for name in names)


def open_query(lazy: Any, needs: NeededColumns) -> Source:
    """Run a query, and keep its result where it fits."""
    query = Query(lazy, len(needs))
    with progress.track("Running the query", None, streamed=True) as advance:
        tables, held, rows = _reported(query.tables(list(needs)), advance), [], 0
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
        self._query, self._tables, self._steady = query, tables, False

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
        return self._query.frame(columns)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_tables": [pa.table({})], "_steady": True}


class SpilledQuery(StoredSource):
    """A query's result in a temporary file that has no name, so that nothing is left however the process ends."""

    def __init__(self, query: Query, needs: NeededColumns, tables: Iterable[pa.Table]) -> None:
        self.how_to_load = query.how_to_load
        self._query, self._first, self._steady = query, list(needs), False
        self._file: Any = tempfile.TemporaryFile(prefix="fwl-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock: Any = threading.Lock()
        self._places: dict[str, list[tuple[int, int]]] = {}  # of each column: the offset and length in each partition
        self._sizes = self._write(tables, needs)
        self.rows = sum(self._sizes)
        pa.default_memory_pool().release_unused()  # what was held until the result proved large

    def names(self, needs: NeededColumns) -> list[str]:
        return self._query.names()

    def _write(self, tables: Iterable[pa.Table], needs: NeededColumns) -> list[int]:
        places: dict[str, list[tuple[int, int]]] = {name: [] for name in needs}
        sizes = []
        for table in tables:
            sizes.append(len(table))
            for name, role in needs.items():
                values = table[name]
                values = values.dictionary_encode() if role in (Role.ID, Role.TIME) and values.type in _TEXT else values
                places[name].append(self._append(pa.table([values], [name]).combine_chunks()))
        self._places |= places
        return sizes

    def _append(self, table: pa.Table) -> tuple[int, int]:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        data = memoryview(sink.getvalue())
        try:
            with self._lock:
                place = self._file.seek(0, 2), len(data)
                while data:
                    data = data[self._file.write(data) :]
        except OSError as error:
            raise FwlError(
                f"Cannot keep the query's result in the temporary folder '{tempfile.gettempdir()}': {error.strerror}. "
                "Set TMPDIR to a folder with more room, or save the result as Parquet and pass its path."
            ) from error
        return place

    def _read(self, position: int, names: list[str]) -> Iterator[pa.Table]:
        columns = []
        for offset, length in (self._places[name][position] for name in names):
            buffer = pa.allocate_buffer(length)
            with self._lock:
                self._file.seek(offset)
                self._file.readinto(buffer)
            columns.append(pa.ipc.open_stream(buffer).read_all().column(0))
        yield pa.table(columns, names)

    def _rerun(self, more: NeededColumns) -> None:
        before = (table for position in range(len(self._sizes)) for table in self._read(position, self._first))
        with progress.track("Running the query again", self.rows, streamed=True) as advance:
            self._write(_reported(self._query.rerun(before, self._first, more), advance), more)
        self._steady = True

    def _segments(self, needs: NeededColumns) -> list[PartitionRun]:
        if self._file is None:
            self._query.names()
        if more := {name: role for name, role in needs.items() if name not in self._places}:
            self._rerun(more)
        names = list(needs) or self._first[:1]
        starts = [0, *accumulate(self._sizes)]
        return [PartitionRun(i, starts[i], size, partial(self._read, i, names)) for i, size in enumerate(self._sizes)]

    def _each(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        self._segments(needs)
        if not self._steady:
            self._rerun({})
        return super()._each(compute, needs, threads)

    def _framed(self, columns: Columns) -> Any:
        return self._query.frame(columns)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_file": None, "_lock": None}
