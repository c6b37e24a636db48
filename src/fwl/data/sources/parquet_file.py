"""One file of streamed Parquet: what its footer says, and reading some of its row groups."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from fwl.data.changes import Stamp
from fwl.data.declared import PandasNotes, as_in_frame, range_array
from fwl.data.read.ahead import columns_read_ahead, still_to_read
from fwl.data.read.arrays import joined
from fwl.data.read.marks import without_marks
from fwl.data.read.streams import label, reading
from fwl.data.read.typed import open_parquet, require_rows
from fwl.data.sources.source import in_sizes
from fwl.errors import FwlError

_SMALL_DICTIONARY = 1 << 16
# A footer that describes more row groups than this is worth keeping between reads.
_FEW_GROUPS = 16
# Our threads cannot share a row group of more partitions than this, so Arrow's decode its columns.
_LONG_STRETCH = 16

# Where a file gets a column from: its name in the file, the value that a folder gives it, or None if it lacks it.
Origin: TypeAlias = str | pa.Scalar | None


@dataclass(frozen=True)
class StoredFile:
    """One file, as it was when first opened."""

    path: Path
    stamp: Stamp
    header: list[str]
    fields: dict[str, pa.Field]
    pandas: PandasNotes
    range_name: str | None  # the last of the header, if that is a RangeIndex and so is stored in no column
    groups: tuple[int, ...]  # the rows of each row group

    @classmethod
    def open(cls, path: Path) -> StoredFile:
        with reading(path):
            stamp = Stamp.of(path)
            with pq.ParquetFile(path) as file:
                groups = tuple(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))
                schema = file.schema_arrow
                require_rows(sum(groups), file.metadata.num_rows)
            notes = PandasNotes.of(schema)
            range_name = notes.range_column(schema.names, sum(groups))
            schema = schema.append(pa.field(range_name, pa.int64())) if range_name else schema
            header, fields = _layout(schema.remove_metadata().serialize().to_pybytes())
        return cls(
            path=path, stamp=stamp, header=header, fields=fields, pandas=notes, range_name=range_name, groups=groups
        )

    def type_of(self, name: str, *, as_stored: bool) -> pa.DataType:
        """A column's type in the file, or as a model reads it."""
        field = self.fields[name]
        if as_stored:
            return field.type
        with reading(self.path):
            return as_in_frame(pa.nulls(0, field.type), field, self.pandas).type

    def is_repetitive(self, name: str) -> bool:
        """Whether a column of text is stored as a small dictionary.

        Writers give up on a dictionary that grows large, and rebuilding one as it is read costs more than it saves.
        """
        if not any(self.groups):
            return False
        largest = self.groups.index(max(self.groups))
        self.check()
        with reading(self.path), open_parquet(self.path) as file:
            # Arrow aborts the process when asked about a damaged column, but refuses to read from one.
            next(file.iter_batches(1, [largest], [name], use_threads=False))
            position = [column.path for column in file.schema].index(name)
            stored = file.metadata.row_group(largest).column(position)
            return bool(stored.total_uncompressed_size < 4 * stored.num_values + _SMALL_DICTIONARY)

    def check(self) -> None:
        """Refuse if it has changed or gone."""
        self.stamp.check(self.path, label(self.path))


@lru_cache(maxsize=16)
def _layout(serialized: bytes) -> tuple[list[str], dict[str, pa.Field]]:
    """The names and fields of a serialized schema. Files that are alike share one copy."""
    schema = pa.ipc.read_schema(pa.py_buffer(serialized))
    return schema.names, {field.name: field for field in schema}


@lru_cache(maxsize=8)
def _footer(path: Path, _stamp: Stamp) -> pq.FileMetaData:
    """A file's footer. It describes every row group, so reading it again for each would take quadratic time."""
    return pq.read_metadata(path)


@dataclass(frozen=True)
class FileRequest:
    """What to read of one file. It is small enough to send to a worker."""

    stored: StoredFile
    schema: pa.Schema  # by the names asked for, in types that hold every file's values
    origins: list[Origin]  # of each field
    encoded: list[str]  # text that is only compared, and so is left as a dictionary
    as_stored: bool  # for writing out again, not for a model
    marks: tuple[float, ...]  # numbers that stand for a missing value

    def tables(self, groups: list[int], sizes: list[int]) -> Iterator[pa.Table]:
        """Some consecutive row groups, in tables of these numbers of rows."""
        path = self.stored.path
        self.stored.check()
        if not sum(sizes):
            yield self.schema.empty_table()
            return
        try:
            with reading(path):
                footer = _footer(path, self.stored.stamp) if len(self.stored.groups) > _FEW_GROUPS else None
                with open_parquet(path, metadata=footer, read_dictionary=self.encoded) as file:
                    for table in in_sizes(self._batches(file, groups, sizes), sizes):
                        self.stored.check()
                        yield table if self.as_stored else table.combine_chunks()
        except FwlError:
            self.stored.check()  # a file that is being rewritten looks damaged
            raise

    def _batches(self, file: pq.ParquetFile, groups: list[int], sizes: list[int]) -> Iterator[pa.Table]:
        stored = self.stored
        wanted = dict.fromkeys(origin for origin in self.origins if isinstance(origin, str))
        ahead = columns_read_ahead(stored.path, list(wanted) if self.as_stored else [])
        names = [name for name in still_to_read(list(wanted), ahead) if name != stored.range_name]
        start = row = sum(stored.groups[: groups[0]]) if stored.range_name or ahead.num_columns else 0
        for read in file.iter_batches(max(sizes), groups, names, use_threads=len(sizes) > _LONG_STRETCH):
            batch = joined(pa.Table.from_batches([read]), ahead[row : row + len(read)])
            batch.validate(full=True)
            if stored.range_name in wanted:
                index = range_array(stored.pandas.range_values[row : row + len(batch)])
                batch = batch.append_column(stored.range_name, index)
            row += len(batch)
            yield self._arranged(batch)
        require_rows(row - start, sum(sizes))

    def _arranged(self, batch: pa.Table) -> pa.Table:
        columns = []
        for field, origin in zip(self.schema, self.origins, strict=True):
            if isinstance(origin, str):
                values = batch.column(origin)
                if not self.as_stored:
                    values = as_in_frame(values, batch.schema.field(origin), self.stored.pandas)
            else:
                values = pa.nulls(len(batch), field.type) if origin is None else pa.repeat(origin, len(batch))
            as_read = values.type == field.type or (isinstance(origin, str) and origin in self.encoded)
            columns.append(without_marks(values if as_read else values.cast(field.type), self.marks))
        return pa.table(columns, self.schema.names)
