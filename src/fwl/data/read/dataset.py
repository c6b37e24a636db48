"""The files behind one path, read as one table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.declared import notice_lost_categories
from fwl.data.needs import NeededColumns, Role
from fwl.data.read.arrays import Column, null_where, scalar, some, strings
from fwl.data.read.delimited import Delimited
from fwl.data.read.file import File
from fwl.data.read.header import candidates, fold, locate
from fwl.data.read.ids import as_folder_keys, parse_ids
from fwl.data.read.marks import announced_marks, is_marked, spelt, without_marks
from fwl.data.read.numbers import TOTAL_LABEL, Notation, TextColumn, is_total, parse_numbers
from fwl.data.read.reader import AS_TYPED, FileReader, TextReader
from fwl.data.read.streams import label, reading
from fwl.data.read.times import parse_times
from fwl.data.read.typed import Arrow, ArrowTyped, Parquet, Stata
from fwl.data.read.workbook import Sheet
from fwl.errors import FwlError

_TYPED: dict[str, Callable[[Path], FileReader]] = {"parquet": Parquet, "arrow": Arrow, "stata": Stata}
_TEXT = {"csv": Delimited, "excel": Sheet}


class Dataset:
    """Text is joined across files before it is parsed, so that a column means the same in all of them."""

    def __init__(self, file: File, needs: NeededColumns) -> None:
        self._file = file
        self._needs = needs
        self._format = file.format
        self._paths = file.paths()
        self._pieces: list[tuple[FileReader, pa.Table]] = []

    def names(self) -> list[str]:
        """The first file's names, then those of its partition folders."""
        header = self._header(self._first)
        asked = {found[0]: name for name in self._needs if len(found := candidates(header, name)) == 1}
        names = (asked.get(position, name.strip()) for position, name in enumerate(header))
        return [name for name in names if name]

    def columns(self) -> pa.Table:
        """The needed columns, parsed."""
        for part in self._parts():
            positions = [self._locate(part, name) for name in self._needs]
            stored = sorted({position for position in positions if position < len(part.header)})
            with reading(part.path):
                table = self._with_partitions(part, part.read(stored))
            order = [*stored, *range(len(part.header), len(self._header(part)))]
            table = table.select([order.index(position) for position in positions])
            self._pieces.append((part, table.rename_columns(list(self._needs)) if positions else table))
        table = self._joined([table for _, table in self._pieces])
        if not self._needs:
            return table
        if self._format in _TYPED:
            return pa.table({name: self._typed(name, table[name]) for name in self._needs})
        try:
            with ThreadPoolExecutor(pa.cpu_count()) as pool:
                return pa.table(dict(zip(self._needs, pool.map(self._parse, self._needs, table.columns), strict=True)))
        except FwlError:
            for part, _, _ in self._text_pieces():
                with reading(part.path):
                    part.require_one_table()
            raise

    def index_names(self) -> tuple[str, ...]:
        """The columns that were the index of the pandas frame that the first file was saved from."""
        return self._first.pandas.index if isinstance(self._first, ArrowTyped) else ()

    def verbatim(self) -> pa.Table:
        """Every column, as it is stored."""
        tables = []
        for part in self._parts():
            with reading(part.path):
                table = self._with_partitions(part, _named(part.verbatim(), part.header))
                tables.append(self._mark_text(part, table) if isinstance(part, Delimited) else table)
        table = self._joined(tables)
        for name in self._header(self._first)[len(self._first.header) :] if self._format != "csv" else ():
            table = table.set_column(table.column_names.index(name), name, as_folder_keys(table[name]))
        return table

    @cached_property
    def notation(self) -> Notation:
        """What the first file shows of the decimal mark."""
        if isinstance(self._first, TextReader):
            return Notation.of(self._file.decimal, self._first.sample, self._first.separator)
        return Notation.of(None, [], ",")

    @cached_property
    def _first(self) -> FileReader:
        return self._open(self._paths[0])

    def _parts(self) -> Iterator[FileReader]:
        yield self._first
        yield from map(self._open, self._paths[1:])

    def _open(self, path: Path) -> FileReader:
        with reading(path):
            if self._format in _TYPED:
                return _TYPED[self._format](path)
            return _TEXT[self._format](self._file, path, self._needs)

    def _partitions(self, part: FileReader) -> dict[str, str | None]:
        return {key: value for key, value in self._file.partitions(part.path).items() if key not in part.header}

    def _header(self, part: FileReader) -> list[str]:
        return [*part.header, *self._partitions(part)]

    def _with_partitions(self, part: FileReader, table: pa.Table) -> pa.Table:
        for key, value in self._partitions(part).items():
            table = table.append_column(key, pa.repeat(strings([value])[0], len(table)))
        return table

    def _locate(self, part: FileReader, name: str) -> int:
        header = self._header(part)
        if not candidates(header, name):
            if isinstance(part, Delimited) and "\ufffd" in "".join(header):
                raise part.not_text()
            if part is not self._first:
                raise FwlError(f"{label(part.path)} has no column '{name}', though {label(self._first.path)} does.")
        return locate(header, name, label(part.path))

    def _joined(self, tables: list[pa.Table]) -> pa.Table:
        if len(tables) == 1:
            return tables[0]
        spelling = {fold(name): name for name in tables[0].column_names}
        known = set(tables[0].column_names)
        tables = [
            _named(table, [name if name in known else spelling.get(fold(name), name) for name in table.column_names])
            for table in tables
        ]
        try:
            return pa.concat_tables(tables, promote_options="permissive")
        except pa.ArrowException as error:
            raise FwlError(
                f"The files of '{self._file.path}' disagree on a column's type ({error}). Save them with one schema."
            ) from error

    def _typed(self, name: str, values: Column) -> Column:
        if self._locate(self._first, name) >= len(self._first.header):
            values = as_folder_keys(values)
        elif self._needs[name] is Role.TERM and isinstance(self._first, ArrowTyped):
            notice_lost_categories(name, values.type, self._first.pandas)
        return without_marks(values, self._file.marks)

    def _parse(self, name: str, texts: Column) -> Column:
        values = self._by_role(name, texts)
        if self._file.missing is None and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
            self._refuse_announced_marks(TextColumn(name, texts, self._place), values)
        return without_marks(values, self._file.marks)

    def _refuse_announced_marks(self, cells: TextColumn, numbers: Column) -> None:
        marks = announced_marks([line for part, _, _ in self._text_pieces() for line in part.notes])
        for mark, line in marks.items():
            if some(marked := is_marked(numbers, [mark])):
                spellings = [spelt(mark) for mark in marks]
                raise FwlError(
                    f"Column '{cells.name}' has {cells.quote(marked)}, and the file says: {line[:100]!r}. "
                    f"Say that such values are missing: fwl.File(path, missing=[{', '.join(spellings)}]) or "
                    f"--missing {','.join(spellings)}. If they are real, give missing=[] or --missing none."
                )

    def _by_role(self, name: str, values: Column) -> Column:
        role = self._needs[name]
        if role is Role.TIME:
            if self.notation.decimal == ",":
                values = pc.replace_substring_regex(values, r"^( *-?\d+),(\d+ *)$", r"\1.\2")
            return parse_times(values, name, self._file.dayfirst, self._place)
        cells = TextColumn(name, values, self._place)
        numbers = None if role is Role.ID else parse_numbers(cells, self.notation, or_text=role is Role.TERM)
        if numbers is None:
            return parse_ids(cells, self._file.na, partial(self._missing_by_quoting, name))
        self._refuse_totals(name, numbers)
        return numbers

    def _text_pieces(self) -> Iterator[tuple[TextReader, pa.Table, int]]:
        """Each file with its columns and the index of its first row."""
        start = 0
        for part, table in self._pieces:
            assert isinstance(part, TextReader)
            yield part, table, start
            start += len(table)

    def _place(self, index: int) -> str:
        part, _, start = next(piece for piece in self._text_pieces() if index < piece[2] + len(piece[1]))
        return f"row {part.row(index - start)[0]} of {label(part.path)}"

    def _missing_by_quoting(self, name: str, word: str) -> Column | None:
        chunks = []
        for part, table, _ in self._text_pieces():
            missing, position = pc.equal(pc.utf8_trim_whitespace(table[name]), scalar(word)), self._locate(part, name)
            if some(missing):
                missing = part.missing_by_quoting(position, table[name], word) if position < len(part.header) else None
            if missing is None:
                return None
            chunks += missing.chunks
        return pa.chunked_array(chunks, pa.bool_())

    def _refuse_totals(self, name: str, numbers: Column) -> None:
        for part, table, start in self._text_pieces():
            if is_total(numbers.slice(start, len(table))):
                number, cells = part.row(len(table) - 1)
                if any(map(TOTAL_LABEL.fullmatch, cells)):
                    raise FwlError(
                        f"Row {number} of {label(part.path)} is a totals row, not an observation: "
                        f"its '{name}' is the sum of the rows above. Delete it."
                    )

    def _mark_text(self, part: Delimited, table: pa.Table) -> pa.Table:
        """Note for the writer that these cells are as typed, and what their quotes said of NA."""
        for position, values in enumerate(table.columns):
            is_na, meaning = pc.equal(values, scalar("NA")), self._file.na or ""
            if not meaning and position < len(part.header) and some(is_na):
                missing = part.missing_by_quoting(position, values, "NA")
                if missing is not None:
                    meaning = "id" if some(pc.and_not(is_na, missing)) else "missing"
                    values = null_where(missing, values) if meaning == "id" else values
            about = {"na": meaning, "decimal": self.notation.decimal, "separator": part.separator}
            field = table.field(position).with_metadata({AS_TYPED + key: value for key, value in about.items()})
            table = table.set_column(position, field, values)
        return table


def stored_index(file: File) -> Any:
    """The pandas index that the files hold in their columns; None if they hold none."""
    names = Dataset(file, {}).index_names()
    if not names:
        return None
    levels = Dataset(replace(file, missing=None), dict.fromkeys(names, Role.ID)).columns()
    return levels.to_pandas().set_index(list(names)).index


def _named(table: pa.Table, names: list[str]) -> pa.Table:
    return table if table.column_names == names else table.rename_columns(names)
