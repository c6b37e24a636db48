"""The files behind one path, read as one table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.declared import notice_lost_categories
from fwl.data.needs import NeededColumns, Role, as_ids
from fwl.data.read.arrays import Column, null_where, scalar, some, strings
from fwl.data.read.delimited import Delimited
from fwl.data.read.file import File
from fwl.data.read.ids import as_folder_keys
from fwl.data.read.joining import FileColumns, join_tables, renamed
from fwl.data.read.marks import announced_marks, without_marks
from fwl.data.read.numbers import Notation, are_plain_floats
from fwl.data.read.reader import AS_TYPED, FileReader, TextReader
from fwl.data.read.streams import reading
from fwl.data.read.text_columns import FileCells, TextParser
from fwl.data.read.typed import Arrow, ArrowTyped, Parquet, Stata
from fwl.data.read.workbook import Sheet

_TYPED: dict[str, Callable[[Path], FileReader]] = {"parquet": Parquet, "arrow": Arrow, "stata": Stata}
_TEXT = {"csv": Delimited, "excel": Sheet}


class Dataset:
    """One file, or those of a folder or a glob, loaded as one table."""

    def __init__(self, file: File, needs: NeededColumns) -> None:
        self._file = file
        self._needs = needs
        self._format = file.format
        self._paths = file.paths()
        self._first = self._open(self._paths[0])
        self._first_columns = self._columns_of(self._first)

    def names(self) -> list[str]:
        """The first file's names, then its folders' keys. Those that are needed are spelt as asked."""
        names = [name.strip() for name in self._first_columns.names]
        for name in self._needs:
            found = self._first_columns.index.candidates(name)
            if len(found) == 1:
                names[found[0]] = name
        return [name for name in names if name]

    def columns(self) -> pa.Table:
        """The needed columns, parsed."""
        tables, text_files = [], []
        for reader in self._readers():
            table, positions = self._read_needed(reader)
            tables.append(table)
            if isinstance(reader, TextReader):
                text_files.append(FileCells(reader, table, positions))
        joined = join_tables(self._file, tables)
        if not self._needs:
            return joined
        if text_files:
            return TextParser(self._file, self._needs, self._notation, text_files).parse(joined)
        return pa.table({name: self._typed(name, joined[name]) for name in self._needs})

    def index_names(self) -> tuple[str, ...]:
        """The columns that were the index of the pandas frame that the first file was saved from."""
        return self._first.pandas.index if isinstance(self._first, ArrowTyped) else ()

    def verbatim(self) -> pa.Table:
        """Every column, as it is stored."""
        tables = []
        for reader in self._readers():
            with reading(reader.path):
                table = _with_keys(renamed(reader.verbatim(), reader.header), self._columns_of(reader))
                tables.append(self._mark_text(reader, table) if isinstance(reader, Delimited) else table)
        joined = join_tables(self._file, tables)
        if self._format != "csv":
            for key in self._first_columns.keys:
                joined = joined.set_column(joined.column_names.index(key), key, as_folder_keys(joined[key]))
        return joined

    @cached_property
    def _notation(self) -> Notation:
        """What the first file, of text or a sheet, shows of the decimal mark."""
        assert isinstance(self._first, TextReader)
        return Notation.of(self._file.decimal, self._first.sample, self._first.separator)

    def _readers(self) -> Iterator[FileReader]:
        yield self._first
        yield from map(self._open, self._paths[1:])

    def _open(self, path: Path) -> FileReader:
        with reading(path):
            if self._format in _TYPED:
                return _TYPED[self._format](path)
            return _TEXT[self._format](self._file, path, self._needs)

    def _columns_of(self, reader: FileReader) -> FileColumns:
        return FileColumns(self._file, reader.path, reader.header)

    def _read_needed(self, reader: FileReader) -> tuple[pa.Table, dict[str, int]]:
        """The needed columns of one file, named as asked, and the position of each in the file."""
        columns = self._columns_of(reader)
        may_be_undecoded = "\ufffd" in "".join(columns.names)
        positions = {}
        for name in self._needs:
            if may_be_undecoded and isinstance(reader, Delimited) and not columns.index.candidates(name):
                raise reader.not_text()
            positions[name] = columns.locate(name, first=self._first.path)
        stored = sorted({position for position in positions.values() if position < len(reader.header)})
        with reading(reader.path):
            if isinstance(reader, Delimited):
                table = reader.read(stored, floats=self._plain_floats(reader, positions))
            else:
                table = reader.read(stored)
            table = _with_keys(table, columns)
        held = [*stored, *range(len(reader.header), len(columns.names))]
        place_of = {position: place for place, position in enumerate(held)}
        table = table.select([place_of[position] for position in positions.values()])
        return table.rename_columns(list(positions)) if positions else table, positions

    def _plain_floats(self, reader: Delimited, positions: dict[str, int]) -> set[int]:
        """The columns that start as plain floats, and whose text nothing else needs."""
        # Several files are typed together by their text, and the refusal of an announced mark quotes it.
        if len(self._paths) > 1 or announced_marks(reader.notes):
            return set()
        ids = {position for name, position in positions.items() if self._needs[name] not in (Role.TERM, Role.NUMBER)}
        notation = Notation.of(self._file.decimal, reader.sample, reader.separator)
        floats = set()
        for position in set(positions.values()) - ids:
            first_cells = [row[position] for row in reader.sample if position < len(row)]
            if position < len(reader.header) and are_plain_floats(first_cells, notation):
                floats.add(position)
        return floats

    def _typed(self, name: str, values: Column) -> Column:
        """A joined column of typed files, as a model reads it."""
        is_key = self._first_columns.locate(name, first=self._first.path) >= len(self._first.header)
        if is_key:
            values = as_folder_keys(values)
        elif self._needs[name] is Role.TERM and isinstance(self._first, ArrowTyped):
            notice_lost_categories(name, values.type, self._first.pandas)
        return without_marks(values, self._file.marks)

    def _mark_text(self, reader: Delimited, table: pa.Table) -> pa.Table:
        """Note for the writer that these cells are as typed, and what their quotes said of NA."""
        for position, values in enumerate(table.columns):
            is_na = pc.equal(values, scalar("NA"))
            meaning = self._file.na or ""
            if not meaning and position < len(reader.header) and some(is_na):
                missing = reader.missing_by_quoting(position, values, "NA")
                if missing is not None:
                    meaning = "id" if some(pc.and_not(is_na, missing)) else "missing"
                    values = null_where(missing, values) if meaning == "id" else values
            about = {"na": meaning, "decimal": self._notation.decimal, "separator": reader.separator}
            field = table.field(position).with_metadata({AS_TYPED + key: value for key, value in about.items()})
            table = table.set_column(position, field, values)
        return table


def stored_index(file: File) -> Any:
    """The pandas index that the files hold in their columns; None if they hold none."""
    names = Dataset(file, {}).index_names()
    if not names:
        return None
    levels = Dataset(replace(file, missing=None), as_ids(names)).columns()
    return levels.to_pandas().set_index(list(names)).index


def _with_keys(table: pa.Table, columns: FileColumns) -> pa.Table:
    """A file's rows with a column of text for each of its folders' keys."""
    for key, value in columns.keys.items():
        table = table.append_column(key, pa.repeat(strings([value])[0], len(table)))
    return table
