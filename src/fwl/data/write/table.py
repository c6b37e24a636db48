"""Writing a table in the format that its name asks for."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from fwl.checks import require_extra
from fwl.data.read.file import File, PathLike
from fwl.data.read.streams import STANDARD, compression_of, extension_of, format_by_name
from fwl.data.write.atomic import atomic_file, check_writable
from fwl.errors import FwlError

if TYPE_CHECKING:
    import pyarrow as pa


def check_table_path(path: PathLike, force: bool = False) -> None:
    """Refuse now what `write_table` would refuse later: an unknown format, or a file that may not be written."""
    check_writable(path, force)
    if _format(Path(path)) == "excel":
        require_extra("excel", needed_by=f"Writing '{path}'")


def check_table_paths(*paths: str | None, force: bool) -> None:
    """Refuse, before any long work, tables that could not all be written. None is an output that is not wanted."""
    given = [path for path in paths if path is not None]
    for path in given:
        check_table_path(path, force)
    if len({os.path.realpath(path) for path in given}) < len(given):
        raise FwlError("Two outputs have the same name. Give each its own.")


def write_table(batches: Iterable[pa.Table], path: PathLike, *, force: bool = False, like: File | None = None) -> None:
    """Write batches of rows, whole or not at all. `"-"` is CSV on standard output.

    Columns from `read_verbatim` of a CSV stay as typed, and new ones follow their separator and decimal mark.
    `like` is the input, whose stated decimal mark a CSV keeps. Text that looks like a formula stays text.
    """
    from fwl.data.write import csv as csv_writer
    from fwl.data.write import typed as typed_writers

    check_table_path(path, force)
    target = Path(path)
    decimal = like.decimal if like else None
    if _format(target) in ("csv", "excel"):
        batches = map(_legible, batches)
    if target == STANDARD:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(csv_writer.encode(batches, separator=None, decimal=decimal))
        sys.stdout.buffer.flush()
        return
    with atomic_file(path, force) as stream:
        if _format(target) == "csv":
            separator = "\t" if extension_of(target) in (".tsv", ".tab") else None
            buffers = csv_writer.encode(batches, separator, decimal, tabs_allowed=extension_of(target) != ".csv")
            stream.writelines(csv_writer.compress(buffers, compression_of(target)))
        else:
            typed_writers.write(batches, stream, _format(target))


def _legible(table: pa.Table) -> pa.Table:
    """A period is stored as a count, which would mean nothing in a cell."""
    from fwl.data.declared import as_shown

    for position, (field, values) in enumerate(zip(table.schema, table.columns, strict=True)):
        if (shown := as_shown(values, field)) is not values:
            table = table.set_column(position, field.name, shown)
    return table


def _format(path: Path) -> str:
    name = "csv" if path == STANDARD else format_by_name(path)
    compression = compression_of(path)
    if name == "csv" and compression in (None, "gzip", "bz2", "zstd"):
        return name
    if not compression and (name in ("parquet", "arrow") or extension_of(path) == ".xlsx"):
        return str(name)
    raise FwlError(
        f"Cannot tell from its name how to write '{path}'. "
        "End it in .csv, .tsv (either may add .gz), .parquet, .arrow or .xlsx, or give '-' for standard output."
    )
