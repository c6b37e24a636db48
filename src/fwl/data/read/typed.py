"""One Parquet, Arrow or Stata file. Their columns keep their types."""

from __future__ import annotations

import io
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.declared import PandasNotes, as_in_frame, range_array, with_range_as_column
from fwl.data.read.ahead import columns_read_ahead, still_to_read
from fwl.data.read.arrays import joined, null_where, scalar
from fwl.data.read.reader import FileReader
from fwl.data.read.streams import open_seekable

# Without a buffer, Arrow holds the whole of a row group's column while it decodes it.
_BUFFER_BYTES = 1 << 16


class ArrowTyped(FileReader):
    """A file with an Arrow schema. A named RangeIndex that pandas noted there is its last column."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_seekable(path) as stream:
            self._stored = self._schema(stream)
            self.pandas = PandasNotes.of(self._stored)
            self._range = self.pandas.range_name and self.pandas.range_column(self._stored.names, self._count(stream))
        self.header = [*self._stored.names, *([self._range] if self._range else [])]

    @abstractmethod
    def _schema(self, stream: pa.NativeFile) -> pa.Schema:
        """The stored columns."""

    @abstractmethod
    def _count(self, stream: pa.NativeFile) -> int:
        """The number of rows."""

    @abstractmethod
    def _columns(self, stream: pa.NativeFile, positions: list[int]) -> pa.Table:
        """The stored columns at these ascending positions."""

    def read(self, positions: Sequence[int]) -> pa.Table:
        table = self._as_stored(positions)
        if not table.num_columns:
            return table
        columns = [as_in_frame(one, field, self.pandas) for one, field in zip(table.columns, table.schema, strict=True)]
        return pa.table(columns, names=table.column_names, metadata=table.schema.metadata)

    def verbatim(self) -> pa.Table:
        table = self._as_stored(range(len(self.header)))
        if self._range:
            return table.replace_schema_metadata(with_range_as_column(table.schema.metadata, self._range))
        return table

    def _as_stored(self, positions: Sequence[int]) -> pa.Table:
        in_file_order = sorted(positions)
        with open_seekable(self.path) as stream:
            table = self._columns(stream, [position for position in in_file_order if position < len(self._stored)])
        # Arrow trusts a file's offsets and codes, and would read outside its memory by a damaged one.
        table.validate(full=True)
        if len(self._stored) in positions:
            table = table.append_column(self._range, range_array(self.pandas.range_values))
        places = {position: place for place, position in enumerate(in_file_order)}
        return table.select([places[position] for position in positions])


class Parquet(ArrowTyped):
    """A Parquet file."""

    def _schema(self, stream: pa.NativeFile) -> pa.Schema:
        return open_parquet(stream).schema_arrow

    def _count(self, stream: pa.NativeFile) -> int:
        return int(open_parquet(stream).metadata.num_rows)

    def _columns(self, stream: pa.NativeFile, positions: list[int]) -> pa.Table:
        names, file = [self.header[position] for position in positions], open_parquet(stream)
        ahead = columns_read_ahead(self.path, names)
        table = file.read(columns=still_to_read(names, ahead))
        require_rows(len(table), file.metadata.num_rows)
        return joined(table, ahead).select(names)


class Arrow(ArrowTyped):
    """An Arrow IPC file (Feather) or stream."""

    def _schema(self, stream: pa.NativeFile) -> pa.Schema:
        return _ipc_reader(stream, []).schema

    def _count(self, stream: pa.NativeFile) -> int:
        return len(self._columns(stream, [0]))

    def _columns(self, stream: pa.NativeFile, positions: list[int]) -> pa.Table:
        return _ipc_reader(stream, positions).read_all().select(range(len(positions)))


def open_parquet(source: Any, **options: Any) -> Any:
    """A `ParquetFile` that checks each page against its checksum, if the writer gave it one."""
    import pyarrow.parquet as pq

    return pq.ParquetFile(
        source, page_checksum_verification=True, buffer_size=_BUFFER_BYTES, pre_buffer=False, **options
    )


def require_rows(found: int, promised: int) -> None:
    """Arrow stops early, and says nothing, at some damaged pages. Call this inside `reading`."""
    if found != promised:
        raise OSError(f"it gives {found:,} of its {promised:,} rows")


class Stata(FileReader):
    """A Stata file. As in Stata, labelled values and years are their numbers, and empty text is missing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reader() as reader:
            self.header = list(reader.variable_labels())

    def read(self, positions: Sequence[int]) -> pa.Table:
        with self._reader() as reader:
            reader.variable_labels()  # reads the header
            # pandas would turn the year 2005 into a timestamp, and has no public way to spare one format.
            reader._fmtlist = ["%9.0g" if style.startswith("%ty") else style for style in reader._fmtlist]
            frame = reader.read(columns=[self.header[position] for position in positions] or self.header[:1])
        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        for index, column in enumerate(table.columns):
            if column.type in (pa.string(), pa.large_string()):
                empty = pc.equal(column, scalar(""))
                table = table.set_column(index, table.column_names[index], null_where(empty, column))
        return table.select(range(len(positions)))

    def _reader(self) -> Any:
        import pandas as pd

        with open_seekable(self.path) as stream:
            return pd.read_stata(io.BytesIO(stream.read()), iterator=True, convert_categoricals=False)


def _ipc_reader(stream: pa.NativeFile, positions: list[int]) -> Any:
    stream.seek(0)
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    options = pa.ipc.IpcReadOptions(included_fields=positions)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=options)
