"""One CSV or TSV file, cut into cells of text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.read.arrays import Column, every, matches, scalar, some
from fwl.data.read.csv_cells import blank_rows, has_line_break, holds_text, is_utf8
from fwl.data.read.csv_parser import CellParser
from fwl.data.read.file import File, option
from fwl.data.read.header import HEAD_ROWS, find_header, is_blank, is_value, usual_width
from fwl.data.read.layout import Row, choose_table, find_layout
from fwl.data.read.reader import TextReader
from fwl.data.read.streams import in_arrow_memory, label, open_stream
from fwl.data.read.text_rows import all_rows, head_rows, reader
from fwl.errors import FwlError

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 20
_HEAD_LINES = 10 * HEAD_ROWS  # a row may take several lines
_TAIL_BYTES = 1 << 16
_BUFFER_BYTES = 1 << 22
_BOM = b"\xef\xbb\xbf"


class Delimited(TextReader):
    """Python's `csv` reads the first rows to find the separator and header; Arrow reads the rest.

    The whole file is searched for notes and further tables only where Arrow's reading gives a sign of them.
    """

    def __init__(self, file: File, path: Path, needed: Collection[str]) -> None:
        self.path = path
        self._needed, self._choice = needed, file.table
        self._rewritten: pa.Buffer | None = None
        self._last: Row | None = None  # the table's last row, once the whole file has been searched
        self._buffer_bytes = _BUFFER_BYTES
        if file.encoding:
            self._rewritten = self._decoded(file.encoding)
        self._find_table(file.sep, needed)
        if self._has_quotes_after_spaces():
            self._drop_spaces_after_separators()
            self._find_table(self.separator, needed)
        if self._choice is not None or self._head_shows_other_tables:
            self._search()

    def read(self, positions: Sequence[int], floats: Collection[int] = ()) -> pa.Table:
        """The cells as text. Those at `floats` may come as floats, if the table and all their numbers are plain."""
        last = self._width - 1
        table = self._parse_with_floats(positions, floats)
        if self._last is None and self._may_end_in_note(table[str(last)]):
            self._search()
            table = self._parse(positions)
        # An unclosed quote swallows the rest of the file, which changes no row's width if it is in the last column.
        if has_line_break(table[str(last)]):
            self._check_quotes()
        table = self._without_blank_rows(table).select([str(position) for position in positions])
        if not all(is_utf8(column) for column in table.columns if holds_text(column)):
            raise self.not_text()
        return table

    def row(self, index: int) -> tuple[int, list[str]]:
        return next(islice(self._data_rows(), index, None))

    def require_one_table(self) -> None:
        if self._last is None:
            self._search()

    def missing_by_quoting(self, position: int, values: Column, word: str) -> Column | None:
        # R and databases quote text and leave a missing value bare. Quoting everything, or nothing, tells nothing.
        outside_quotes = re.sub(r'"[^"]*"', "", "".join(self._lines[:HEAD_ROWS]))
        if not outside_quotes.strip(self.separator + " \r\n"):
            return None
        is_word = pc.equal(pc.utf8_trim_whitespace(values), scalar(word))
        plain = values.filter(pc.and_not(matches(values, r"[\pL\pN_-]+"), is_word))[:1].to_pylist()
        table = self._parse([position], bare_nulls=["", word, *plain])
        bare = pc.is_null(table[0])
        if (keep := self._keep) is not None:
            bare = bare.filter(keep)
        others_quoted = bool(plain) and not some(pc.and_(bare, pc.equal(values, scalar(plain[0]))))
        missing = pc.and_(bare, is_word)
        return missing if others_quoted or not every(pc.equal(missing, is_word)) else None

    def _open(self) -> pa.NativeFile:
        return open_stream(self.path) if self._rewritten is None else pa.BufferReader(self._rewritten)

    def _open_rows(self) -> pa.NativeFile:
        """The bytes of the table's rows."""
        stream = self._open()
        stream.read(self._offset)
        if self._last is None:
            return stream
        with stream:
            return pa.BufferReader(stream.read_buffer(self._last.end - self._offset))

    def _all_rows(self, strict: bool = False) -> Iterator[Row]:
        return all_rows(self._open(), self.separator, label(self.path), strict=strict)

    def _decoded(self, encoding: str) -> pa.Buffer:
        with self._open() as stream:
            try:
                return in_arrow_memory(stream.read().decode(encoding).encode())
            except UnicodeError:
                raise self.not_text(encoding) from None

    def not_text(self, encoding: str = "UTF-8") -> FwlError:
        """The refusal of bytes that do not decode."""
        return FwlError(
            f"{label(self.path)} is not {encoding} text. Name its encoding, as in {option('encoding', 'cp1252')} "
            "(Excel's CSV on Western Windows; its Unicode text is utf-16), or save it as UTF-8."
        )

    def _find_table(self, separator: str | None, needed: Collection[str]) -> None:
        with self._open() as stream:
            head = stream.read(_HEAD_BYTES)
        raw = _whole_lines(head.removeprefix(_BOM), is_cut=len(head) == _HEAD_BYTES)
        lines = [line.decode(errors="replace") for line in raw]
        if not lines and len(head) == _HEAD_BYTES:
            raise FwlError(f"The first line of {label(self.path)} is over 1 MB long. Save a wider table as Parquet.")
        if is_blank(lines):
            raise FwlError(f"{label(self.path)} is empty. Export it again.")
        choices = []
        for candidate in separator or _worth_trying(lines):
            rows = list(islice(head_rows(lines, candidate), HEAD_ROWS)) or [[]]
            choices.append((*find_header(rows, needed), candidate))
        _, position, self.separator = max(choices, key=lambda choice: choice[0])
        if head.count(0) > len(head) / 4:  # as in UTF-16, where every other byte of plain text is zero
            raise self.not_text()
        from_top = reader(lines, self.separator, skip_spaces=True)
        *above, header = (Row(number, cells) for number, cells in enumerate(islice(from_top, position + 1), 1))
        self.notes = [row.text for row in above if row.filled]
        first_rows = [Row(number, cells) for number, cells in enumerate(head_rows(lines, self.separator), 1)]
        tables = find_layout(first_rows, header, needed).tables
        self._head_shows_other_tables = any(table.header.number != header.number for table in tables)
        offset = len(_BOM) if head.startswith(_BOM) else 0
        offset += sum(map(len, raw[: from_top.line_num]))
        self._start_at(header._replace(end=offset), lines[from_top.line_num :])

    def _start_at(self, header: Row, lines: list[str]) -> None:
        """Take a row as the header. `lines` are the first that follow it."""
        self.header, self._header_row, self._offset, self._lines = list(header.cells), header.number, header.end, lines
        self.sample = [row for row in head_rows(lines, self.separator) if not is_blank(row)][:HEAD_ROWS]
        self._keep: Column | None = None  # the rows that are not blank; None if all
        self._settle_width()

    def _search(self) -> None:
        """Go through the whole file to find where the table starts and ends."""
        known = next(islice(self._all_rows(), self._header_row - 1, None))
        layout = find_layout(self._all_rows(), known, self._needed)
        table = choose_table(layout, known, self._needed, self._choice, label(self.path))
        self.notes, self._last = layout.notes, table.last
        self._offset = table.header.end
        with self._open_rows() as stream:
            head = stream.read(_HEAD_BYTES)
        raw = _whole_lines(head, is_cut=len(head) == _HEAD_BYTES)
        header = self.header
        self._start_at(table.header, [line.decode(errors="replace") for line in raw])
        if table.header.number == known.number:
            self.header = header  # its columns may have been located already

    def _may_end_in_note(self, last_column: Column) -> bool:
        """Whether the last row holds no number. Its last cell usually shows, at no cost, that it is like the rest."""
        cell = last_column[-1].cast(pa.binary()).as_py() if len(last_column) else b"0"
        holds_text = not any(is_value(row[-1]) for row in self.sample[:1])
        if cell is not None and (holds_text or is_value(cell.decode(errors="replace"))):
            return False
        tail = b""
        with self._open() as stream:
            if stream.seekable():
                stream.seek(max(stream.size() - _TAIL_BYTES, 0))
            while more := stream.read(_BUFFER_BYTES):
                tail = (tail + more)[-_TAIL_BYTES:]
        line = tail.decode(errors="replace").rstrip(self.separator + ' \t\r\n"').splitlines()[-1:]
        return not any(is_value(cell) for row in head_rows(line, self.separator) for cell in row)

    def _settle_width(self) -> None:
        """Allow a separator at the end of the header alone, or of the rows alone."""
        self._width, width = len(self.header), usual_width(self.sample)
        if width and all(is_blank(row[min(width, self._width) :]) for row in (self.header, *self.sample)):
            self._width = width
        while len(self.header) > self._width or (
            not self.header[-1].strip() and all(is_blank(row[len(self.header) - 1 :]) for row in self.sample)
        ):
            self.header.pop()

    def _has_quotes_after_spaces(self) -> bool:
        """Whether the first rows have other cells unless the spaces after separators are dropped."""
        with_spaces = head_rows(self._lines, self.separator, skip_spaces=False)
        return self.sample != [row for row in with_spaces if not is_blank(row)][:HEAD_ROWS]

    def _drop_spaces_after_separators(self) -> None:
        """Arrow does not see a quote that follows a space."""
        rewritten = io.StringIO()
        with io.TextIOWrapper(self._open(), encoding="utf-8-sig", errors="replace", newline="") as text:
            rows = reader(text, self.separator, skip_spaces=True)
            csv.writer(rewritten, delimiter=self.separator).writerows(rows)
        self._rewritten = in_arrow_memory(rewritten.getvalue().encode())

    def _parse_with_floats(self, positions: Sequence[int], floats: Collection[int]) -> pa.Table:
        """Parsing straight to floats is a quarter quicker than by way of text, and takes a third of the memory."""
        last = self._width - 1
        floats = set(floats) - {last}
        if floats and self._last is None:
            kept = sorted({*positions, last})
            parser = CellParser(positions=kept, width=self._width, separator=self.separator, floats=floats)
            with suppress(pa.ArrowInvalid), self._open_rows() as rows:
                return parser.in_segments(rows)
        return self._parse(positions)

    def _parse(self, positions: Sequence[int], bare_nulls: Sequence[str] = ()) -> pa.Table:
        """The cells of some columns and of the last, named by position. A ragged row is refused with its number."""
        positions = sorted({*positions, self._width - 1})
        if not self.sample and next(self._data_rows(), None) is None:
            return pa.table({str(position): pa.nulls(0, pa.string()) for position in positions})

        parser = CellParser(positions=positions, width=self._width, separator=self.separator, bare_nulls=bare_nulls)
        with suppress(pa.ArrowInvalid), self._open_rows() as rows:
            return parser.in_segments(rows)
        with suppress(pa.ArrowInvalid), self._open_rows() as rows:
            return parser.whole(rows, buffer_bytes=self._buffer_bytes)
        self.require_one_table()
        self._check_widths()
        with self._open_rows() as rows:
            return parser.whole(rows, buffer_bytes=self._buffer_bytes, skip_blank_rows=True)

    def _without_blank_rows(self, table: pa.Table) -> pa.Table:
        """Only a row that is blank in all of the file's columns goes, so the rows never depend on those asked for."""
        blank = blank_rows(table)
        shows_every_cell = table.num_columns == self._width and all(map(holds_text, table.columns))
        if some(blank) and not shows_every_cell:
            blank = blank_rows(self._parse(range(self._width)))
        if not some(blank):
            return table
        self._keep = pc.invert(blank)
        return table.filter(self._keep)

    def _data_rows(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        rows = islice(self._all_rows(strict), self._header_row, None if self._last is None else self._last.number)
        return ((row.number, list(row.cells)) for row in rows if not is_blank(row.cells))

    def _check_quotes(self) -> None:
        for _ in self._data_rows(strict=True):
            pass

    def _check_widths(self) -> None:
        """Refuse a ragged row, and make the parser's buffer long enough for the longest."""
        for number, row in self._data_rows():
            most_bytes = 4 * (sum(map(len, row)) + len(row))
            self._buffer_bytes = min(max(self._buffer_bytes, most_bytes), 2**31 - 1)
            if len(row) != self._width:
                if "\n" in row[-1]:
                    self._check_quotes()
                cause = (
                    "The file may be cut short, or the row a note: complete or delete it."
                    if len(row) < self._width
                    else f"A value that holds {self.separator!r} needs quotes, and every column needs a name."
                )
                raise FwlError(
                    f"Row {number} of {label(self.path)} has {len(row)} field{'s' * (len(row) > 1)} where the table "
                    f"has {self._width}: {self.separator.join(row)[:60]!r}. {cause}"
                )


def _whole_lines(head: bytes, *, is_cut: bool) -> list[bytes]:
    """The first lines. If the bytes were cut from a longer file, their last line is not whole."""
    lines = head.splitlines(keepends=True)
    return (lines[:-1] if is_cut else lines)[:_HEAD_LINES]


def _worth_trying(lines: list[str]) -> list[str]:
    """The usual separators that occur, and the first that does not: all of those would give the same rows."""
    text = "".join(lines)
    absent = [separator for separator in _SEPARATORS if separator not in text]
    return [separator for separator in _SEPARATORS if separator not in absent[1:]]
