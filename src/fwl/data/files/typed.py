"""One Parquet, Arrow or Stata file. Their columns keep their types."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.files.arrays import null_where, scalar
from fwl.data.files.part import Part
from fwl.data.files.streams import open_seekable


class Parquet(Part):
    """A Parquet file."""

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet as pq

        self.path = path
        with open_seekable(path) as stream:
            self.header = pq.read_schema(stream).names

    def read(self, positions: Sequence[int]) -> pa.Table:
        import pyarrow.parquet as pq

        names = [self.header[position] for position in positions]
        with open_seekable(self.path) as stream:
            return pq.ParquetFile(stream).read(columns=names).select(names)


class Arrow(Part):
    """An Arrow IPC file (Feather) or stream."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_seekable(path) as stream:
            self.header = _ipc_reader(stream, []).schema.names

    def read(self, positions: Sequence[int]) -> pa.Table:
        in_file_order = sorted(positions)
        with open_seekable(self.path) as stream:
            table = _ipc_reader(stream, in_file_order).read_all()
        return table.select([in_file_order.index(position) for position in positions])


class Stata(Part):
    """A Stata file. As in Stata, labelled values are their numbers and empty text is missing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reader() as reader:
            self.header = list(reader.variable_labels())

    def read(self, positions: Sequence[int]) -> pa.Table:
        with self._reader() as reader:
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
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    options = pa.ipc.IpcReadOptions(included_fields=positions)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=options)
