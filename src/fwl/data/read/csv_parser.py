"""Cutting the bulk of a CSV into cells, with Arrow's parser.

Arrow can share a file among threads by itself, but to allow for line breaks inside quotes it first goes through every
byte on one thread. So the file is cut into segments at any line break, and Arrow is left to find the rows only if a
cut proves to be inside quotes.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fwl.data.read.arrays import null_where
from fwl.data.read.csv_cells import holds_text
from fwl.data.read.numbers import COMMON_MISSING
from fwl.threads import checkpoint, map_threads

SEGMENT_BYTES = 1 << 22
_TAIL_BYTES = 1 << 14  # how much of a segment's end is searched for a line break at a time


@dataclass(frozen=True, kw_only=True)
class CellParser:
    """Reads columns as text that is not yet checked to be UTF-8, each named by its position. Empty cells are null.

    Its methods take the bytes of a table without its header, and raise `pyarrow.ArrowInvalid` for a ragged row.

    Args:
        positions: The columns to keep, in ascending order. They include the last, where an open quote shows.
        width: The fields in a row.
        separator: The character between fields.
        bare_nulls: If given, these words are null instead, and only where they have no quotes.
        floats: Columns other than the last to read as floats instead, with null for the commonest missing words.
            Any other word in one raises too. It does not go with `bare_nulls`.
    """

    positions: Sequence[int]
    width: int
    separator: str
    bare_nulls: Sequence[str] = ()
    floats: Collection[int] = ()

    def in_segments(self, rows: pa.NativeFile) -> pa.Table:
        """The cells, a segment at a time on every core. A cut inside quotes and a very long line raise too."""
        numbered = enumerate(_segments(rows))
        first_few = list(islice(numbered, pa.cpu_count()))
        threads = len(first_few)
        waiting = chain(first_few, numbered)
        reading = threading.Lock()
        tables: dict[int, pa.Table] = {}

        def work(_thread: int) -> None:
            while True:
                checkpoint()
                with reading:
                    number, segment = next(waiting, (0, None))
                if segment is None:
                    return
                tables[number] = self._segment_cells(segment)

        map_threads(work, range(threads), threads)
        return pa.concat_tables(tables[number] for number in sorted(tables))

    def whole(self, rows: pa.NativeFile, *, buffer_bytes: int, skip_blank_rows: bool = False) -> pa.Table:
        """The cells, with Arrow finding where each row ends.

        Args:
            rows: The table's bytes.
            buffer_bytes: How much is parsed at a time, which must hold the longest row.
            skip_blank_rows: Whether to pass over a blank row of another width. It takes one thread.
        """
        return self._cells(rows, buffer_bytes, threaded=not skip_blank_rows, skip_blank_rows=skip_blank_rows)

    def _segment_cells(self, segment: pa.Buffer) -> pa.Table:
        cells = self._cells(pa.BufferReader(segment), segment.size + 1, threaded=False, skip_blank_rows=False)
        # A quote left open in an earlier column makes the row too short. In the last, it takes in the line break.
        last_cell = cells.columns[-1][-1].cast(pa.binary()).as_py() if len(cells) else None
        if last_cell and last_cell.endswith((b"\n", b"\r")):
            raise pa.ArrowInvalid("A segment may end inside quotes")
        return cells

    def _cells(self, rows: pa.NativeFile, buffer_bytes: int, *, threaded: bool, skip_blank_rows: bool) -> pa.Table:
        read = pyarrow.csv.ReadOptions(
            column_names=[str(position) for position in range(self.width)],
            block_size=buffer_bytes,
            use_threads=threaded,
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            invalid_row_handler=self._skip_if_blank if skip_blank_rows else None,
        )
        types = {str(position): pa.float64() if position in self.floats else pa.string() for position in self.positions}
        # Arrow has one list of nulls for all columns, and the words that are missing among floats may be ids.
        nulls = ["", *COMMON_MISSING] if self.floats else self.bare_nulls or [""]
        convert = pyarrow.csv.ConvertOptions(
            include_columns=list(types),
            check_utf8=False,  # only the columns in use must decode
            column_types=types,
            null_values=nulls,
            strings_can_be_null=not self.floats,
            quoted_strings_can_be_null=not self.bare_nulls,
        )
        cells = pyarrow.csv.read_csv(rows, read, parse, convert)
        return _with_null_for_empty(cells) if self.floats else cells

    def _skip_if_blank(self, row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.strip(self.separator + ' \t"\xa0') else "skip"


def _with_null_for_empty(cells: pa.Table) -> pa.Table:
    for index, column in enumerate(cells.columns):
        if holds_text(column):
            is_empty = pc.invert(pc.binary_length(column).cast(pa.bool_()))
            cells = cells.set_column(index, cells.field(index), null_where(is_empty, column))
    return cells


def _segments(rows: pa.NativeFile) -> Iterator[pa.Buffer]:
    """The bytes, cut at line breaks, in memory that Arrow owns. A line longer than a segment raises.

    The line break at a cut also starts the next segment, as Arrow would drop a byte-order mark there.
    """
    left_over = b""
    while True:
        segment = pa.allocate_buffer(len(left_over) + SEGMENT_BYTES)
        view = memoryview(segment).cast("B")
        view[: len(left_over)] = left_over
        size = len(left_over)
        while size < segment.size and (count := rows.readinto(view[size:])):
            size += count
        if size < segment.size:
            yield segment[:size]
            return
        cut = _last_line_break(view)
        left_over = bytes(view[cut:])
        yield segment[: cut + 1]


def _last_line_break(segment: memoryview) -> int:
    """The position of the last line break after the first byte."""
    for stop in range(len(segment), 1, -_TAIL_BYTES):
        start = max(stop - _TAIL_BYTES, 1)
        tail = bytes(segment[start:stop])
        found = max(tail.rfind(b"\n"), tail.rfind(b"\r"))
        if found >= 0:
            return start + found
    raise pa.ArrowInvalid("A line is longer than a segment")
