"""Whatever the user passed as data, to a source."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterator
from typing import Any, TypeVar

import numpy as np

from fwl.checks import require_extra
from fwl.data.changes import changed, same_content
from fwl.data.frames import as_frame, is_dask_frame, is_query, without_rows
from fwl.data.needs import NeededColumns, combine
from fwl.data.read import File, as_file, read_columns, read_names
from fwl.data.row_order import RowOrder
from fwl.data.sources.source import Columns, MemorySource, Source, is_small
from fwl.data.table import Table
from fwl.errors import FwlError

T = TypeVar("T")


def open_source(data: Any, needs: NeededColumns) -> Source:
    """The source for a frame, a dict of arrays, a query or a path."""
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike | File):
        return _open_file(as_file(data), needs)
    if is_query(data):
        from fwl.data.sources.query_result import open_query

        return open_query(data, needs)
    if is_dask_frame(data):
        from fwl.data.sources.dask_frame import DaskSource

        return DaskSource(data)
    return MemorySource(Table(as_frame(data)))


def as_literal(text: Any, data: Any) -> Any:
    """`[text]` if it is the very name of a column, such as `size-beta` or `Mkt Cap`, and so is not a formula."""
    ambiguous = isinstance(text, str) and not text.isidentifier() and " + " not in text
    return [text] if ambiguous and text in column_names(data, {}) else text


def column_names(data: Any, needs: NeededColumns) -> list[str]:
    """The columns of anything that `open_source` takes, without reading rows. `needs` helps to find a file's header."""
    if isinstance(data, Source):
        return data.names(needs)
    if isinstance(data, str | os.PathLike | File):
        return read_names(data, needs)
    if is_query(data):
        from fwl.data.sources.query import as_query

        return as_query(data, columns=1).names()
    return Table(without_rows(data) if is_dask_frame(data) else as_frame(data)).names


def _open_file(file: File, needs: NeededColumns) -> Source:
    forced = bool(file.stream or file.scheduler)
    if file.stream is False or not file.streamable:
        if forced:
            raise FwlError(
                f"Only Parquet files on disk can be streamed or sent to a scheduler, and '{file.path}' is not one. "
                "Save it as Parquet, or leave the option out."
            )
        return LoadedFile(file, needs)
    from fwl.data.sources.parquet import ParquetSource

    if file.scheduler:
        require_extra("dask", needed_by="A scheduler")
        from fwl.data.sources.remote import RemoteParquet

        source: ParquetSource = RemoteParquet(file, columns=len(needs))
    else:
        source = ParquetSource(file, columns=len(needs))
    if not forced and is_small(source.rows, len(needs)):
        return LoadedFile(file, needs)
    source.notice_lost_types(needs)
    return source


class LoadedFile(MemorySource):
    """A file whose needed columns are held in memory. Others are read when first asked for."""

    def __init__(self, file: File, needs: NeededColumns) -> None:
        super().__init__(Table(read_columns(file, needs)))
        self.file, self.dayfirst, self._needs = file, file.dayfirst, dict(needs)
        self._table.dayfirst = file.dayfirst
        self._order = RowOrder(file)

    def names(self, needs: NeededColumns) -> list[str]:
        """The file's columns, or those that are held if it can no longer be read."""
        try:
            return read_names(self.file, combine(self._needs, needs))
        except FwlError:
            return self._table.names

    def table(self, needs: NeededColumns) -> Table:
        more = {name: role for name, role in needs.items() if name not in self._needs}
        if more:
            # Reading the old columns again shows whether the file is still the same.
            fresh = Table(read_columns(self.file, self._needs | more))
            if not all(same_content(fresh.column(name), self._table.column(name)) for name in self._needs):
                raise changed(f"'{self.file.path}'")
            for name in more:
                self._table.add(name, fresh.column(name))
            self._needs |= more
        return self._table

    def only(self, names: Container[str]) -> MemorySource:
        other = super().only(names)
        assert isinstance(other, LoadedFile)
        other._needs = {name: role for name, role in self._needs.items() if name in names}
        return other

    def _framed(self, columns: Columns) -> Any:
        return self._order.frame(columns)

    def per_row(
        self, compute: Callable[[int, Table], np.ndarray], name: str, needs: NeededColumns, threads: int
    ) -> Any:
        return self._order.series(super().per_row(compute, name, needs, threads), name)

    def batches(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        self._order.require_settled()
        return super().batches(compute, needs, threads)
