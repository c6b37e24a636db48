"""Running a polars LazyFrame or a DuckDB relation."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat, zip_longest
from typing import Any

import pyarrow as pa

from fwl.data.changes import same_content
from fwl.data.declared import in_declared_order
from fwl.data.frames import Frame, Library, is_polars_query
from fwl.data.raw import WIDEST_DECIMAL, is_wide_integer, to_arrow, to_raw
from fwl.data.sources.source import in_sizes, partition_rows
from fwl.errors import DataChanged, FwlError, unknown

# Installing fwl upgrades neither engine, so their versions are checked. In an older polars a query that fails just ends
# early, which would lose rows in silence.
_OLDEST_POLARS = "1.37.1"
_OLDEST_DUCKDB = "1.5"


class Query(ABC):
    """Gives any of its columns as Arrow tables of a fixed length, however the engine batches them."""

    library: Library  # whose frames the caller gets back
    how_to_load: str
    how_to_sort: str

    def __init__(self, lazy: Frame, columns: int) -> None:
        self._lazy = lazy
        self._rows = partition_rows(columns)

    @abstractmethod
    def _names(self) -> list[str]:
        """Ask the engine for the columns."""

    @abstractmethod
    def _run(self, names: Sequence[str]) -> tuple[pa.Table, Iterator[pa.Table]]:
        """A table of these columns with no rows, and their rows in the engine's own batches."""

    @property
    def saved(self) -> bool:
        """Whether it has been pickled, and so cannot be run."""
        return self._lazy is None

    def require_unsaved(self) -> None:
        """Refuse if it has been pickled."""
        if self.saved:
            raise FwlError("This fit was saved without the query that gives its rows. Fit again.")

    def names(self) -> list[str]:
        """Its columns."""
        self.require_unsaved()
        with self._running():
            return self._names()

    def tables(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Run it. There is at least one table."""
        known = self.names()
        for name in names:
            if name not in known:
                raise unknown("column", name, known)
            if known.count(name) > 1:
                raise FwlError(f"The query has several columns named '{name}'. Rename or drop all but one.")
        with self._running():
            empty, batches = self._run(names)
            tables = in_sizes(batches, repeat(self._rows))
            yield next(tables, empty)
            yield from tables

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
                    f"cannot be matched to them. Give it an order with {self.how_to_sort} on "
                    "columns that identify a row, leave its data unchanged, and try again."
                )
            yield now

    def __getstate__(self) -> dict[str, Any]:
        # A query holds a connection, or data that the fit never used.
        return self.__dict__ | {"_lazy": None}


class _PolarsQuery(Query):
    library = "polars"
    how_to_load = "Load it with .collect()"
    how_to_sort = ".sort()"

    def _names(self) -> list[str]:
        return list(self._lazy.collect_schema().names())

    def _run(self, names: Sequence[str]) -> tuple[pa.Table, Iterator[pa.Table]]:
        import polars as pl

        _require_version(pl.__version__, oldest=_OLDEST_POLARS, engine="polars", otherwise=self.how_to_load)
        known = self._names()
        # By position, as polars takes some names for patterns.
        picked = self._lazy.select(pl.nth([known.index(name) for name in names]))
        wide = [i for i, dtype in enumerate(picked.collect_schema().dtypes()) if is_wide_integer(dtype)]
        if wide:
            picked = picked.with_columns(pl.nth(wide).cast(pl.Decimal(WIDEST_DECIMAL, 0)))
        empty = _polars_table(pl.DataFrame(schema=picked.collect_schema()))  # once the query runs, this can deadlock
        return empty, map(_polars_table, picked.collect_batches(chunk_size=self._rows))


class _DuckdbQuery(Query):
    library = "pyarrow"
    how_to_load = "Load it with .df()"
    how_to_sort = "ORDER BY"

    def _names(self) -> list[str]:
        return list(self._lazy.columns)

    def _run(self, names: Sequence[str]) -> tuple[pa.Table, Iterator[pa.Table]]:
        import duckdb

        _require_version(duckdb.__version__, oldest=_OLDEST_DUCKDB, engine="DuckDB", otherwise=self.how_to_load)
        quoted = ['"' + name.replace('"', '""') + '"' for name in names]
        reader = self._lazy.project(", ".join(quoted)).to_arrow_reader(self._rows)
        return reader.schema.empty_table(), map(_duckdb_table, reader)


def _require_version(version: str, *, oldest: str, engine: str, otherwise: str) -> None:
    def numbers(text: str) -> list[int]:
        return [int(digits) for digits in re.findall(r"\d+", text)]

    if numbers(version) < numbers(oldest):
        raise FwlError(f"A query needs {engine} {oldest} or later, and this is {version}. {otherwise}, or upgrade.")


def _polars_table(frame: Frame) -> pa.Table:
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


def as_query(lazy: Frame, *, columns: int) -> Query:
    """A LazyFrame or a relation, to be read in partitions that suit this many columns."""
    return _PolarsQuery(lazy, columns) if is_polars_query(lazy) else _DuckdbQuery(lazy, columns)
