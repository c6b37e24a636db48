"""The rules by which a folder's files make one table, whether it is loaded or streamed.

`pyarrow.dataset` has other rules: it tells names apart by letter case, and fills a column that a file lacks with nulls.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from fwl.data.read.file import File
from fwl.data.read.header import HeaderIndex, fold
from fwl.data.read.streams import label
from fwl.errors import FwlError


class FileColumns:
    """The columns of one file of a folder: those that it stores, then those that its `key=value` folders give."""

    def __init__(self, file: File, path: Path, stored: Sequence[str]) -> None:
        self.path = path
        self.keys = {key: value for key, value in file.folder_keys(path).items() if key not in stored}
        self.names = [*stored, *self.keys]
        self.index = HeaderIndex(self.names)

    def locate(self, name: str, first: Path) -> int:
        """The position of a needed column, which the folder's `first` file was found to have."""
        if self.path != first and not self.index.candidates(name):
            raise FwlError(f"{label(self.path)} has no column '{name}', though {label(first)} does.")
        return self.index.locate(name, self.path)


def in_one_spelling(headers: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each file's names as the earliest file to have them spells them. Two names of one file are never merged."""
    seen: set[str] = set()
    earliest: dict[str, str] = {}  # by the folded name
    respelt: dict[tuple[str, ...], list[str]] = {}  # most files share a header
    for header in dict.fromkeys(map(tuple, headers)):
        alike = Counter(map(fold, header))
        names = []
        for name in header:
            stays = name in seen or alike[fold(name)] > 1
            names.append(name if stays else earliest.get(fold(name), name))
        for name in names:
            earliest.setdefault(fold(name), name)
        seen.update(names)
        respelt[header] = names
    return [respelt[tuple(header)] for header in headers]


def common_type(file: File, name: str, types: Sequence[pa.DataType]) -> pa.DataType:
    """The type that holds a column's values in all the files, such as floats for integers and floats."""
    schemas = [pa.schema([(name, kind)]) for kind in dict.fromkeys(types)]
    with _refusing_disagreement(file):
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type


def join_tables(file: File, tables: Sequence[pa.Table]) -> pa.Table:
    """The files' tables end to end, in common types, with nulls where a file lacks a column."""
    if len(tables) == 1:
        return tables[0]
    headers = in_one_spelling([table.column_names for table in tables])
    with _refusing_disagreement(file):
        return pa.concat_tables(list(map(renamed, tables, headers)), promote_options="permissive")


def renamed(table: pa.Table, names: list[str]) -> pa.Table:
    """The table with these names. Renaming drops the schema's metadata, so it is done only where a name differs."""
    return table if table.column_names == names else table.rename_columns(names)


@contextmanager
def _refusing_disagreement(file: File) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise FwlError(
            f"The files of '{file.path}' disagree on a column's type ({error}). Save them with one schema."
        ) from error
