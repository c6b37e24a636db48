"""Printing results, and writing the input back with new columns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

from fwl.data.needs import Role
from fwl.data.read import File, read_verbatim
from fwl.data.write import check_table_path, write_table
from fwl.errors import FwlError

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class PrintedTable:
    """A table to print. `text`, if given, stands in for it in the default format."""

    columns: Mapping[str, Sequence[Any]]
    title: str = ""
    notes: Sequence[str] = ()
    text: str | None = None


def show(format: str, data: Mapping[str, Any], *tables: PrintedTable) -> None:
    """Print `data` if the format is JSON, and else the tables, with an empty line between them."""
    from fwl.present.formats import escape, render, to_json

    def as_text(table: PrintedTable) -> str:
        if format == "table" and table.text is not None:
            return "\n".join(map(escape, table.text.rstrip("\n").split("\n")))
        return render(table.columns, format, title=table.title, notes=table.notes)

    print(to_json(data) if format == "json" else "\n\n".join(map(as_text, tables)))


def check_outputs(*paths: str | None, force: bool) -> None:
    """Refuse, before any long work, tables that could not be written."""
    given = [path for path in paths if path is not None]
    for path in given:
        check_table_path(path, force)
    if len({os.path.realpath(path) for path in given}) < len(given):
        raise FwlError("Two outputs have the same name. Give each its own.")


def write_beside(
    file: File,
    added: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    path: str,
    *,
    force: bool,
    used: Iterable[str] = (),
) -> None:
    """Write the input's columns unchanged, then the `added` arrays, which may come in batches of any length.

    Parquet is read and written a part at a time. Columns that were `used` help find a text file's header.
    """
    import pyarrow as pa

    from fwl.data.read.arrays import floats
    from fwl.data.sources.parquet import ParquetSource

    stored = (
        ParquetSource(file, 1).verbatim() if file.streamable else [read_verbatim(file, dict.fromkeys(used, Role.ID))]
    )
    batches = [added] if isinstance(added, Mapping) else added
    new = (pa.Table.from_arrays(list(map(floats, batch.values())), list(batch)) for batch in batches)
    write_table(_side_by_side(file, stored, new), path, force=force, like=file)


def _side_by_side(file: File, stored: Iterable[pa.Table], new: Iterator[pa.Table]) -> Iterator[pa.Table]:
    from fwl.data.sources.source import in_sizes

    changed = FwlError(f"'{file.path}' changed while it was being read. Run the command again.")
    first, wanted = next(new), 0
    cut = in_sizes(chain([first], new), iter(lambda: wanted, None))
    for table in stored:
        wanted = len(table)
        taken, beside = {name.strip() for name in table.column_names}, next(cut, first[:0])
        if len(beside) != len(table):
            raise changed
        for name, values in zip(beside.column_names, beside.columns, strict=True):
            if name in taken:
                raise FwlError(f"The input already has a column '{name}', which fwl will not replace. Rename it.")
            table = table.append_column(name, values)
        yield table
    wanted = 1
    if next(cut, None) is not None:
        raise changed
