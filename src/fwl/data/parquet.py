"""A Parquet file, folder or glob, read a partition at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fwl.data.files import File
from fwl.data.files.arrays import strings
from fwl.data.files.header import candidates, locate
from fwl.data.files.ids import as_numbers_if_lossless
from fwl.data.files.streams import label, reading
from fwl.data.needs import Needs, Role
from fwl.data.source import Columns, in_sizes, pandas_frame, partition_rows
from fwl.data.stored import Segment, StoredSource
from fwl.errors import FwlError

# Without a buffer, Arrow holds the whole of a row group's column while it decodes it.
_BUFFER_BYTES = 1 << 16
_SMALL_DICTIONARY = 1 << 16
_FEW_GROUPS = 16
# Our threads cannot share a row group of more partitions than this, so Arrow's decode its columns.
_LONG_SEGMENT = 16
_TEXT = (pa.string(), pa.large_string(), pa.string_view())


@dataclass(frozen=True)
class _Stored:
    """One file, as it was when first opened."""

    path: Path
    stamp: tuple[int, int]
    header: list[str]
    types: dict[str, pa.DataType]
    groups: tuple[int, ...]  # the rows of each row group
    repetitive: frozenset[str]  # text that is stored as a dictionary

    @classmethod
    def open(cls, path: Path) -> _Stored:
        with reading(path):
            stamp = _stamp(path)
            with pq.ParquetFile(path) as file:
                groups = tuple(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))
                schema, repetitive = file.schema_arrow, _repetitive(file.metadata, groups)
        return cls(path, stamp, *_layout(tuple(zip(schema.names, schema.types, strict=True))), groups, repetitive)

    def check(self) -> None:
        if not self.path.exists():
            raise FwlError(f"{label(self.path)} has gone since it was first read, or is out of this machine's reach.")
        if _stamp(self.path) != self.stamp:
            raise _changed(label(self.path))


def _repetitive(footer: pq.FileMetaData, groups: tuple[int, ...]) -> frozenset[str]:
    """Writers give up on a dictionary that grows large, and rebuilding one as it is read costs more than it saves."""
    if not any(groups):
        return frozenset()
    largest = footer.row_group(groups.index(max(groups)))
    texts = [c for c in map(largest.column, range(largest.num_columns)) if c.physical_type == "BYTE_ARRAY"]
    return frozenset(
        c.path_in_schema for c in texts if c.total_uncompressed_size < 4 * c.num_values + _SMALL_DICTIONARY
    )


@lru_cache(maxsize=16)
def _layout(fields: tuple[tuple[str, pa.DataType], ...]) -> tuple[list[str], dict[str, pa.DataType]]:
    """Shared by files that are alike."""
    return [name for name, _ in fields], dict(fields)


@lru_cache(maxsize=8)
def _footer(path: Path, _stamp: tuple[int, int]) -> pq.FileMetaData:
    """It describes every row group, so reading it again for each would take quadratic time."""
    return pq.read_metadata(path)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _changed(name: str) -> FwlError:
    return FwlError(f"{name} has changed since it was first read. Leave it unchanged while in use, and fit again.")


@dataclass(frozen=True)
class _Request:
    """What to read of one file. It is small enough to send to a worker."""

    stored: _Stored
    schema: pa.Schema  # by the names asked for, in types that hold every file's values
    origins: list[str | pa.Scalar | None]  # of each field: its name in the file, or the value that a folder gives it
    encoded: list[str]  # text that is only compared, and so is left as a dictionary

    def tables(self, groups: list[int], sizes: list[int]) -> Iterator[pa.Table]:
        path, names = self.stored.path, list(dict.fromkeys(o for o in self.origins if isinstance(o, str)))
        self.stored.check()
        if not sum(sizes):
            yield self.schema.empty_table()
            return
        try:
            with reading(path):
                options = {"read_dictionary": self.encoded, "buffer_size": _BUFFER_BYTES, "pre_buffer": False}
                footer = _footer(path, self.stored.stamp) if len(self.stored.groups) > _FEW_GROUPS else None
                with pq.ParquetFile(path, metadata=footer, **options) as file:
                    batches = file.iter_batches(max(sizes), groups, names, use_threads=len(sizes) > _LONG_SEGMENT)
                    for table in in_sizes((self._arranged(batch) for batch in batches), sizes):
                        self.stored.check()
                        yield table.combine_chunks()
        except FwlError:
            self.stored.check()  # a file that is being rewritten looks damaged
            raise

    def _arranged(self, batch: pa.RecordBatch) -> pa.Table:
        columns = []
        for field, origin in zip(self.schema, self.origins, strict=True):
            if isinstance(origin, str):
                values = batch.column(origin)
            else:
                values = pa.nulls(len(batch), field.type) if origin is None else pa.repeat(origin, len(batch))
            as_read = values.type == field.type or (isinstance(origin, str) and origin in self.encoded)
            columns.append(values if as_read else values.cast(field.type))
        return pa.table(columns, self.schema.names)


class ParquetSource(StoredSource):
    """A partition is some small row groups of one file, or a share of a large one."""

    how_to_load = "Load it with fwl.File(path, stream=False) or --load"

    def __init__(self, file: File, columns: int) -> None:
        self.file, self.dayfirst = file, file.dayfirst
        self._files = [_Stored.open(path) for path in file.paths()]
        self._most_rows = partition_rows(columns)
        self.rows = sum(sum(stored.groups) for stored in self._files)

    def names(self, needs: Needs) -> list[str]:
        return self._header(self._files[0])

    def _framed(self, columns: Columns) -> Any:
        return pandas_frame(columns)

    def _segments(self, needs: Needs) -> list[Segment]:
        if self.file.paths() != [stored.path for stored in self._files]:
            raise _changed(f"The list of files in '{self.file.path}'")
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
        with reading(self._files[0].path):
            first = pq.read_schema(self._files[0].path)  # for what pandas and others note in its metadata
        for segment in self._plan(names, origins, [False] * len(names), partition_rows(len(names))):
            for table in segment.read():
                fields = [
                    f.with_metadata(first.field(f.name).metadata or {}) if f.name in first.names else f
                    for f in table.schema
                ]
                yield pa.table(table.columns, schema=pa.schema(fields, first.metadata))

    def _plan(self, names: list[str], origins: list[list[Any]], ids: list[bool], most_rows: int = 0) -> list[Segment]:
        by_column = zip(names, zip(*origins, strict=True), strict=True)
        schema = pa.schema([(name, self._common_type(name, found)) for name, found in by_column])
        segments, position, start = [], 0, 0
        for stored, found in zip(self._files, origins, strict=True):
            own = [(origin, is_id) for origin, is_id in zip(found, ids, strict=True) if isinstance(origin, str)]
            encoded = [
                origin
                for origin, is_id in own
                if is_id and origin in stored.repetitive and stored.types[origin] in _TEXT
            ]
            request = _Request(stored, schema, found, encoded)
            for groups, sizes in _cuts(stored.groups, most_rows or self._most_rows):
                segments.append(Segment(position, start, sum(sizes), partial(request.tables, groups, sizes)))
                position, start = position + len(sizes), start + sum(sizes)
        return segments or [Segment(0, 0, 0, partial(request.tables, [], [0]))]

    @cached_property
    def _folders(self) -> dict[str, pa.Array]:
        """The columns that `key=value` folders give, with a value per file."""
        found = [self.file.partitions(stored.path) for stored in self._files]
        keys = dict.fromkeys(key for pairs in found for key in pairs)
        return {key: as_numbers_if_lossless(strings(pairs.get(key) for pairs in found)) for key in keys}

    def _header(self, stored: _Stored) -> list[str]:
        return [*stored.header, *(key for key in self.file.partitions(stored.path) if key not in stored.types)]

    def _has(self, stored: _Stored, name: str) -> bool:
        return name in stored.types or bool(candidates(self._header(stored), name))

    def _origin(self, index: int, name: str) -> str | pa.Scalar:
        stored = self._files[index]
        if name in stored.types and len(stored.types) == len(stored.header):
            return name
        header = self._header(stored)
        if index and not self._has(stored, name):
            raise FwlError(f"{label(stored.path)} has no column '{name}', though {label(self._files[0].path)} does.")
        found = header[locate(header, name, label(stored.path))]
        return found if found in stored.types else self._folders[found][index]

    def _common_type(self, name: str, origins: tuple[Any, ...]) -> pa.DataType:
        pairs = [(stored, origin) for stored, origin in zip(self._files, origins, strict=True) if origin is not None]
        types = dict.fromkeys(s.types[o] if isinstance(o, str) else o.type for s, o in pairs)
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
