"""The cells of text files and sheets, parsed by the use of their columns."""

from __future__ import annotations

from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.needs import NeededColumns, Role
from fwl.data.read.arrays import Column, null_where, scalar, some
from fwl.data.read.file import File
from fwl.data.read.ids import parse_ids
from fwl.data.read.marks import announced_marks, is_marked, spelt, without_marks
from fwl.data.read.numbers import TOTAL_LABEL, Notation, TextColumn, is_total, parse_numbers
from fwl.data.read.reader import TextReader
from fwl.data.read.streams import label, reading
from fwl.data.read.times import parse_times
from fwl.errors import FwlError


class FileCells(NamedTuple):
    """What was read of one file."""

    reader: TextReader
    cells: pa.Table  # the needed columns as text or plain floats, named as asked
    positions: dict[str, int]  # of each in the file; past its header for one that a folder gives


class TextParser:
    """Parses a column across all the files at once, so that it means the same in each."""

    def __init__(self, file: File, needs: NeededColumns, notation: Notation, files: list[FileCells]) -> None:
        self._file = file
        self._needs = needs
        self._notation = notation
        self._files = files
        self._starts = [0, *accumulate(len(one.cells) for one in files)]  # the rows before each file

    def parse(self, joined: pa.Table) -> pa.Table:
        """The needed columns, from the files' cells laid end to end."""
        try:
            with ThreadPoolExecutor(pa.cpu_count()) as pool:
                parsed = list(pool.map(self._parse, self._needs, joined.columns))
        except FwlError:
            # If the stray word is the header of a second table, that is the better message.
            for one in self._files:
                with reading(one.reader.path):
                    one.reader.require_one_table()
            raise
        return pa.table(parsed, list(self._needs))

    def _parse(self, name: str, texts: Column) -> Column:
        values = self._by_role(name, texts)
        if self._file.missing is None and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
            self._refuse_announced_marks(TextColumn(name, texts, self._place), values)
        return without_marks(values, self._file.marks)

    def _refuse_announced_marks(self, cells: TextColumn, numbers: Column) -> None:
        marks = announced_marks([line for one in self._files for line in one.reader.notes])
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
            if self._notation.decimal == ",":
                values = pc.replace_substring_regex(values, r"^( *-?\d+),(\d+ *)$", r"\1.\2")
            return parse_times(values, name, self._file.dayfirst, self._place)
        cells = TextColumn(name, values, self._place)
        if role in (Role.ID, Role.TEXT):
            numbers = None
        elif pa.types.is_floating(values.type):  # the reader has parsed them
            numbers = null_where(pc.is_nan(values), values)
        else:
            numbers = parse_numbers(cells, self._notation, or_text=role is Role.TERM)
        if numbers is None:
            return parse_ids(cells, self._file.na, partial(self._missing_by_quoting, name), as_text=role is Role.TEXT)
        self._refuse_totals(name, numbers)
        return numbers

    def _place(self, index: int) -> str:
        """Where a row of the joined table is, for a message."""
        number = bisect_right(self._starts, index) - 1
        reader = self._files[number].reader
        row, _ = reader.row(index - self._starts[number])
        return f"row {row} of {label(reader.path)}"

    def _missing_by_quoting(self, name: str, word: str) -> Column | None:
        """Which rows hold `word` as a missing value; None if the quotes of some file do not tell."""
        chunks = []
        for reader, cells, positions in self._files:
            missing = pc.equal(pc.utf8_trim_whitespace(cells[name]), scalar(word))
            if some(missing):
                is_stored = positions[name] < len(reader.header)
                missing = reader.missing_by_quoting(positions[name], cells[name], word) if is_stored else None
            if missing is None:
                return None
            chunks += missing.chunks
        return pa.chunked_array(chunks, pa.bool_())

    def _refuse_totals(self, name: str, numbers: Column) -> None:
        for one, start in zip(self._files, self._starts, strict=False):
            if is_total(numbers.slice(start, len(one.cells))):
                number, cells = one.reader.row(len(one.cells) - 1)
                if any(map(TOTAL_LABEL.fullmatch, cells)):
                    raise FwlError(
                        f"Row {number} of {label(one.reader.path)} is a totals row, not an observation: "
                        f"its '{name}' is the sum of the rows above. Delete it."
                    )
