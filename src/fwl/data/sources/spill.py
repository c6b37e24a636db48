"""Columns kept in a temporary file, each partition of each as an Arrow IPC stream of its own.

A single IPC file would not do: it allows a column one dictionary, and each partition of ids has its own.
"""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from typing import NamedTuple

import pyarrow as pa

from fwl.errors import FwlError


class SpilledColumn(NamedTuple):
    """Where the bytes of one partition of one column lie."""

    offset: int
    length: int


class SpillFile:
    """A file with no name, so that nothing is left however the process ends. Threads may share it."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="fwl-", buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def write(self, values: pa.ChunkedArray) -> SpilledColumn:
        """Append a column."""
        table = pa.table([values], ["values"]).combine_chunks()
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        unwritten = memoryview(sink.getvalue())
        try:
            with self._lock:
                spilled = SpilledColumn(offset=self._file.seek(0, os.SEEK_END), length=len(unwritten))
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
        except OSError as error:
            raise FwlError(
                f"Cannot keep the query's result in the temporary folder '{tempfile.gettempdir()}': {error.strerror}. "
                "Set TMPDIR to a folder with more room, or save the result as Parquet and pass its path."
            ) from error
        return spilled

    def read(self, spilled: SpilledColumn) -> pa.ChunkedArray:
        """A column that was written."""
        buffer = pa.allocate_buffer(spilled.length)
        with self._lock:
            self._file.seek(spilled.offset)
            self._file.readinto(buffer)
        return pa.ipc.open_stream(buffer).read_all().column(0)
