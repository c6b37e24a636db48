"""Decoding Parquet columns on another thread before they are asked for, while a command is still importing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

import pyarrow as pa

from fwl.data.changes import Stamp
from fwl.data.read.streams import open_seekable
from fwl.data.sources.source import is_small
from fwl.threads import in_background

_coming: dict[tuple[Path, Stamp], Future[pa.Table]] = {}


def read_ahead(path: Path, text: str) -> None:
    """Begin to read the columns that `text` names, unless they would be streamed. Failures are left to the reader."""
    from fwl.data.read.typed import open_parquet

    if "*" in text or "?" in text:  # a glob stands for more columns than are named
        return
    try:
        stamp, file = Stamp.of(path), open_parquet(open_seekable(path))
        names = list(set(re.findall(r"\w+", text)).intersection(file.schema_arrow.names))
    except (OSError, ValueError, pa.ArrowException):
        return
    if names and is_small(file.metadata.num_rows, len(names)):
        _coming[path, stamp] = in_background(lambda: file.read(columns=names))


def columns_read_ahead(path: Path, names: Sequence[str]) -> pa.Table:
    """Those of some columns that were read ahead, as stored. There are none if that failed or the file has changed."""
    coming = _coming.get((path, Stamp.of(path))) if _coming and path.is_file() else None
    if coming is None or coming.exception():
        return pa.schema([]).empty_table()
    ready = set(coming.result().column_names)
    return coming.result().select([name for name in names if name in ready])


def still_to_read(names: Sequence[str], ahead: pa.Table) -> list[str]:
    """Those of some columns that were not read ahead."""
    ready = set(ahead.column_names)
    return [name for name in names if name not in ready]
