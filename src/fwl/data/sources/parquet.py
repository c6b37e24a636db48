"""A Parquet file, folder or glob, read a partition at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fwl.data.changes import changed
from fwl.data.declared import notice_lost_categories, with_range_as_column
from fwl.data.needs import NeededColumns, Role
from fwl.data.read import File
from fwl.data.read.arrays import strings
from fwl.data.read.header import candidates, locate
from fwl.data.read.ids import as_folder_keys
from fwl.data.read.streams import label, reading
from fwl.data.row_order import RowOrder
from fwl.data.sources.parquet_file import FileRequest, StoredFile
from fwl.data.sources.source import Columns, partition_rows
from fwl.data.sources.stored import PartitionRun, StoredSource
from fwl.data.table import Table
from fwl.errors import FwlError

T = TypeVar("T")

_TEXT = (pa.string(), pa.large_string(), pa.string_view())


class ParquetSource(StoredSource):
    """A partition is some small row groups of one file, or a share of a large one."""

    how_to_load = "Load it with fwl.File(path, stream=False) or --load"

    def __init__(self, file: File, columns: int) -> None:
        self.file, self.dayfirst = file, file.dayfirst
        self._files = [StoredFile.open(path) for path in file.paths()]
        self._order = RowOrder(file)
        self._repetitive: dict[tuple[Path, str], bool] = {}
        self._most_rows = partition_rows(columns)
        self.rows = sum(sum(stored.groups) for stored in self._files)

    def names(self, needs: NeededColumns) -> list[str]:
        return self._header(self._files[0])

    def _framed(self, columns: Columns) -> Any:
        return self._order.frame(columns)

    def per_row(
        self, compute: Callable[[int, Table], np.ndarray], name: str, needs: NeededColumns, threads: int
    ) -> Any:
        return self._order.series(super().per_row(compute, name, needs, threads), name)

    def batches(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        self._order.require_settled()
        return super().batches(compute, needs, threads)

    def notice_lost_types(self, needs: NeededColumns) -> None:
        """Tell of regressors that were categories before they were saved."""
        first = self._files[0]
        for name, role in needs.items():
            if role is Role.TERM and name in first.fields:
                notice_lost_categories(name, first.fields[name].type, first.pandas)

    def _segments(self, needs: NeededColumns) -> list[PartitionRun]:
        if self.file.paths() != [stored.path for stored in self._files]:
            raise changed(f"The list of files in '{self.file.path}'", "Leave it unchanged while in use, and fit again.")
        needs = needs or {self._files[0].header[0]: Role.TERM}  # a table without columns has no rows either
        origins = [[self._origin(index, name) for name in needs] for index in range(len(self._files))]
        return self._plan(list(needs), origins, [role in (Role.ID, Role.TIME) for role in needs.values()])

    def verbatim(self) -> Iterator[pa.Table]:
        """Every column as it is stored, a few rows at a time."""
        names = list(self._header(self._files[0]))
        for header in dict.fromkeys(tuple(self._header(stored)) for stored in self._files):
            names += [name for name in header if not candidates(names, name)]
        origins = [
            [self._origin(index, name) if self._has(stored, name) else None for name in names]
            for index, stored in enumerate(self._files)
        ]
        first = self._files[0]
        with reading(first.path):
            metadata = pq.read_schema(first.path).metadata  # what pandas and others note there
        if first.range_name:
            metadata = with_range_as_column(metadata, first.range_name)
        about = {name: field.metadata or {} for name, field in first.fields.items()}
        for segment in self._plan(names, origins, [False] * len(names), as_stored=True):
            for table in segment.read():
                fields = [field.with_metadata(about.get(field.name, {})) for field in table.schema]
                yield pa.table(table.columns, schema=pa.schema(fields, metadata))

    def _plan(
        self, names: list[str], origins: list[list[Any]], ids: list[bool], *, as_stored: bool = False
    ) -> list[PartitionRun]:
        by_column = zip(names, zip(*origins, strict=True), strict=True)
        schema = pa.schema([(name, self._common_type(name, found, as_stored)) for name, found in by_column])
        most_rows = partition_rows(len(names)) if as_stored else self._most_rows
        segments, position, start = [], 0, 0
        for stored, found in zip(self._files, origins, strict=True):
            own = [(origin, is_id) for origin, is_id in zip(found, ids, strict=True) if isinstance(origin, str)]
            encoded = [
                origin
                for origin, is_id in own
                if is_id and stored.fields[origin].type in _TEXT and self._is_repetitive(stored, origin)
            ]
            request = FileRequest(stored, schema, found, encoded, as_stored, marks=() if as_stored else self.file.marks)
            for groups, sizes in _cuts(stored.groups, most_rows):
                segments.append(PartitionRun(position, start, sum(sizes), partial(request.tables, groups, sizes)))
                position, start = position + len(sizes), start + sum(sizes)
        return segments or [PartitionRun(0, 0, 0, partial(request.tables, [], [0]))]

    def _is_repetitive(self, stored: StoredFile, name: str) -> bool:
        if (stored.path, name) not in self._repetitive:
            self._repetitive[stored.path, name] = stored.is_repetitive(name)
        return self._repetitive[stored.path, name]

    @cached_property
    def _folders(self) -> dict[str, pa.Array]:
        """The columns that `key=value` folders give, with a value per file."""
        found = [self.file.partitions(stored.path) for stored in self._files]
        keys = dict.fromkeys(key for pairs in found for key in pairs)
        return {key: as_folder_keys(strings(pairs.get(key) for pairs in found)) for key in keys}

    def _header(self, stored: StoredFile) -> list[str]:
        return [*stored.header, *(key for key in self.file.partitions(stored.path) if key not in stored.fields)]

    def _has(self, stored: StoredFile, name: str) -> bool:
        return name in stored.fields or bool(candidates(self._header(stored), name))

    def _origin(self, index: int, name: str) -> str | pa.Scalar:
        stored = self._files[index]
        if name in stored.fields and len(stored.fields) == len(stored.header):
            return name
        header = self._header(stored)
        if index and not self._has(stored, name):
            raise FwlError(f"{label(stored.path)} has no column '{name}', though {label(self._files[0].path)} does.")
        found = header[locate(header, name, label(stored.path))]
        return found if found in stored.fields else self._folders[found][index]

    def _common_type(self, name: str, origins: tuple[Any, ...], as_stored: bool) -> pa.DataType:
        pairs = [(stored, origin) for stored, origin in zip(self._files, origins, strict=True) if origin is not None]
        types = dict.fromkeys(s.type_of(o, as_stored=as_stored) if isinstance(o, str) else o.type for s, o in pairs)
        try:
            return pa.unify_schemas([pa.schema([(name, kind)]) for kind in types], promote_options="permissive")[0].type
        except pa.ArrowException as error:
            raise FwlError(
                f"The files of '{self.file.path}' disagree on a column's type ({error}). Save them with one schema."
            ) from error


def _cuts(groups: tuple[int, ...], most_rows: int) -> Iterator[tuple[list[int], list[int]]]:
    """The row groups of each segment, and the rows of each of its partitions."""
    held: list[int] = []
    rows = 0
    for group, size in enumerate(groups):
        if size:
            held.append(group)
            rows += size
        if held and (group + 1 == len(groups) or rows + groups[group + 1] > most_rows):
            # Arrow reads batches of one length, which is chosen to leave no short one at the end.
            length = math.ceil(rows / math.ceil(rows / most_rows))
            yield held, [min(length, rows - start) for start in range(0, rows, length)]
            held, rows = [], 0
