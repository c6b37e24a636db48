"""Telling a table's rows from the notes and further tables around it.

Only a row without a single number can be a note, so no observation of a numeric outcome is ever skipped.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fwl.data.read.file import option
from fwl.data.read.header import fold, is_value
from fwl.errors import FwlError

_DIGIT = re.compile(r"\d")
_NO_VALUE = re.compile(r"\W*|#?n/?a|nan|null|none|#.*[!?]", re.IGNORECASE)
_NOTE_START = re.compile(r"(?:data )?(?:sources?|notes?)\s*:|copyright\W+(?:\d{4}|c\))|©|[#*]+\s", re.IGNORECASE)
_SENTENCE_WORDS = 4
_MOST_LISTED = 12


class Row(NamedTuple):
    """One row of a text file or a sheet."""

    number: int  # as an editor shows it
    cells: Sequence[Any]  # text, or a sheet's numbers and dates
    end: int = 0  # in a text file, the bytes up to its end

    @property
    def filled(self) -> list[int]:
        """The positions of the cells that hold something."""
        return [position for position, cell in enumerate(self.cells) if str(cell).strip()]

    @property
    def text(self) -> str:
        """Its cells as one line."""
        return ", ".join(str(self.cells[position]).strip() for position in self.filled)


@dataclass
class TextTable:
    """One table: its header, and the rows from there to `last`."""

    header: Row
    title: str
    last: Row
    size: int = 0  # the rows that hold a number
    numeric: set[int] = field(default_factory=set)  # the columns in which its first or last such row holds one

    def extend_to(self, row: Row) -> None:
        """Take in a further row that holds a number."""
        if not self.size:
            self.numeric = _value_columns(row)
        self.last = row
        self.size += 1


@dataclass
class FileLayout:
    """The tables of a file, and the lines of text around them."""

    tables: list[TextTable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_layout(rows: Iterable[Row], known: Row, needed: Collection[str]) -> FileLayout:
    """Cut a file into tables. `known` is the row that looks most like the header of the `needed` columns."""
    layout, names = FileLayout(), _names(known)
    is_sure = any(fold(name) in names for name in needed)  # else it may be a line of prose with commas in it
    table: TextTable | None = None
    numberless: list[Row] = []  # the rows since the last that held a number
    for row in rows:
        repeats_header = row.cells[:2] == known.cells[:2] and _names(row) == names  # two cells rule most rows out
        if row.number == known.number or repeats_header:
            table = _begin(layout, row, numberless)
        elif not _holds_value(row, table):
            numberless.append(row)
            continue
        else:
            may_begin = table is None or table.size > 0 or not is_sure
            position = _header_among(numberless, row, table) if numberless and may_begin else None
            if position is not None:
                table = _begin(layout, numberless[position], numberless[:position])
            elif table is None:
                layout.notes += [above.text for above in (*numberless, row) if above.filled]
            if table is not None:
                table.extend_to(row)
        numberless = []
    _close(layout, numberless)
    titles = [table for table in layout.tables[:-1] if _is_title(table, known, is_sure)]
    layout.notes += [row.text for table in titles for row in (table.header, table.last)]
    layout.tables = [table for table in layout.tables if table not in titles]
    return layout


def _is_title(table: TextTable, known: Row, is_sure: bool) -> bool:
    """Whether what began like a table, above another, is prose or a line or two of settings."""
    if table.header.number == known.number:
        return not table.size and not is_sure
    is_alike = set(_names(table.header)) <= set(_names(known))
    return table.header.number < known.number and table.size < 2 and not is_alike


def _names(row: Row) -> list[str]:
    return [fold(str(row.cells[position])) for position in row.filled]


def _value_columns(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row.cells) if is_value(cell)}


def _holds_value(row: Row, table: TextTable | None) -> bool:
    if not any(map(is_value, row.cells)):
        return False
    # The commas of "Source: CRSP, 2024" cut it into cells, but not into as many as the table has.
    ragged = table is not None and len(row.cells) != len(table.last.cells)
    return not (ragged and _NOTE_START.match(row.text))


def _header_among(numberless: list[Row], below: Row, table: TextTable | None) -> int | None:
    """The position of a new table's header: words above numbers, set apart from the rows before."""
    position = max((position for position, row in enumerate(numberless) if row.filled), default=None)
    if position is None:
        return None
    header = numberless[position]
    set_apart = table is None or any(not row.filled or len(row.cells) == 1 for row in numberless[:position])
    words = {i for i in header.filled if i > 0 and not _NO_VALUE.fullmatch(str(header.cells[i]).strip())}
    return position if set_apart and words & _value_columns(below) else None


def _begin(layout: FileLayout, header: Row, above: list[Row]) -> TextTable:
    """Start a table. The line above its header is its title, unless that may be a row of the table before."""
    written = [row for row in above if row.filled]
    title = written[-1] if written else None
    if title is not None and len(title.filled) > 1 and layout.tables:
        set_apart = any(not row.filled for row in above if row.number < title.number)
        title = title if set_apart else None
    _close(layout, [row for row in above if title is None or row.number < title.number])
    if title is not None:
        layout.notes.append(title.text)
    layout.tables.append(TextTable(header, title.text if title else "", last=header))
    return layout.tables[-1]


def _close(layout: FileLayout, numberless: list[Row]) -> None:
    """Share out the rows after a table's last number: they are its own, up to the first that is plainly a note."""
    own = 0
    if layout.tables:
        table = layout.tables[-1]
        if table.size:
            table.numeric |= _value_columns(table.last)
        after_gap = False
        width = len(table.last.cells)
        for row in numberless:
            if row.filled and _is_note(row, table.numeric, width, after_gap=after_gap):
                break
            after_gap = not row.filled
            own += 1
            table.last = row
    layout.notes += [row.text for row in numberless[own:] if row.filled]


def _is_note(row: Row, numeric: set[int], width: int, *, after_gap: bool) -> bool:
    """Whether a row without numbers is a remark, and not an observation whose numbers are missing or mistyped."""
    filled, ragged = row.filled, len(row.cells) != width
    if _NOTE_START.match(row.text) and (ragged or len(filled) == 1):
        return True
    words = [len(str(row.cells[position]).split()) for position in filled]
    if after_gap and ragged:
        return True
    if after_gap and len(filled) == 1 and (words[0] >= _SENTENCE_WORDS or filled[0] in numeric):
        return not _NO_VALUE.fullmatch(row.text)
    # Phrases under the columns that they remark on. A date such as "Jan 2024" is no phrase.
    is_phrase = max(words) >= _SENTENCE_WORDS or (min(words) > 1 and not _DIGIT.search(row.text))
    return is_phrase and numeric.issuperset(filled)


def choose_table(
    layout: FileLayout, known: Row, needed: Collection[str], choice: str | int | None, where: str
) -> TextTable:
    """The table that `choice` names by number or title, or else the only one that can be the data."""
    tables = layout.tables
    if choice is not None:
        if str(choice).isdecimal() and 1 <= int(choice) <= len(tables):
            return tables[int(choice) - 1]
        exact = [table for table in tables if fold(str(choice)) == fold(table.title)]
        found = exact or [table for table in tables if fold(str(choice)) in fold(table.title)]
        if len(found) == 1 and not isinstance(choice, int):
            return found[0]
        raise FwlError(f"{where} has no single table '{choice}'. Choose by number from: {_listing(tables)}.")
    wanted = {fold(name) for name in needed}
    named = max(len(wanted.intersection(_names(known))), 1)
    rivals = [
        table
        for table in tables
        if table.header.number >= known.number or len(wanted.intersection(_names(table.header))) >= named
    ]
    if len(rivals) > 1:
        raise FwlError(
            f"{where} holds {len(tables)} tables: {_listing(tables)}. Choose one, as in {option('table', 1)}. "
            "If they are one table, delete the later headers."
        )
    return rivals[0]


def _listing(tables: list[TextTable]) -> str:
    described = [
        f"{number}. '{(table.title or table.header.text)[:60]}' (header in row {table.header.number})"
        for number, table in enumerate(tables[:_MOST_LISTED], 1)
    ]
    return "; ".join(described) + "; ..." * (len(tables) > _MOST_LISTED)
