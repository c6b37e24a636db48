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


@dataclass
class FileLayout:
    """The tables of a file, and the lines of text around them."""

    blocks: list[TextTable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_layout(rows: Iterable[Row], known: Row, needed: Collection[str]) -> FileLayout:
    """Cut a file into tables. `known` is the row that looks most like the header of the `needed` columns."""
    layout, names = FileLayout(), _names(known)
    is_sure = any(fold(name) in names for name in needed)  # else it may be a line of prose with commas in it
    block: TextTable | None = None
    wordy: list[Row] = []  # the rows since the last that held a number
    for row in rows:
        if row.number == known.number or (row.cells[:2] == known.cells[:2] and _names(row) == names):
            block = _begin(layout, row, wordy)
        elif not _holds_value(row, block):
            wordy.append(row)
            continue
        else:
            may_begin = block is None or block.size > 0 or not is_sure
            if wordy and may_begin and (position := _header_among(wordy, row, block)) is not None:
                block = _begin(layout, wordy[position], wordy[:position])
            elif block is None:
                layout.notes += [above.text for above in (*wordy, row) if above.filled]
            if block is not None:
                block.numeric = block.numeric if block.size else _value_columns(row)
                block.last, block.size = row, block.size + 1
        wordy = []
    _close(layout, wordy)
    titles = [block for block in layout.blocks[:-1] if _is_title(block, known, is_sure)]
    layout.notes += [row.text for block in titles for row in (block.header, block.last)]
    layout.blocks = [block for block in layout.blocks if block not in titles]
    return layout


def _is_title(block: TextTable, known: Row, is_sure: bool) -> bool:
    """Whether what began like a table, above another, is prose or a line or two of settings."""
    if block.header.number == known.number:
        return not block.size and not is_sure
    is_alike = set(_names(block.header)) <= set(_names(known))
    return block.header.number < known.number and block.size < 2 and not is_alike


def _names(row: Row) -> list[str]:
    return [fold(str(row.cells[position])) for position in row.filled]


def _value_columns(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row.cells) if is_value(cell)}


def _holds_value(row: Row, block: TextTable | None) -> bool:
    if not any(map(is_value, row.cells)):
        return False
    # The commas of "Source: CRSP, 2024" cut it into cells, but not into as many as the table has.
    ragged = block is not None and len(row.cells) != len(block.last.cells)
    return not (ragged and _NOTE_START.match(row.text))


def _header_among(wordy: list[Row], below: Row, block: TextTable | None) -> int | None:
    """The position of a new table's header: words above numbers, set apart from the rows before."""
    position = max((position for position, row in enumerate(wordy) if row.filled), default=None)
    if position is None:
        return None
    header = wordy[position]
    set_apart = block is None or any(not row.filled or len(row.cells) == 1 for row in wordy[:position])
    words = {i for i in header.filled if i > 0 and not _NO_VALUE.fullmatch(str(header.cells[i]).strip())}
    return position if set_apart and words & _value_columns(below) else None


def _begin(layout: FileLayout, header: Row, above: list[Row]) -> TextTable:
    """Start a table. The line above its header is its title, unless that may be a row of the table before."""
    written = [row for row in above if row.filled]
    title = written[-1] if written else None
    if title is not None and len(title.filled) > 1 and layout.blocks:
        set_apart = any(not row.filled for row in above if row.number < title.number)
        title = title if set_apart else None
    _close(layout, [row for row in above if title is None or row.number < title.number])
    if title is not None:
        layout.notes.append(title.text)
    layout.blocks.append(TextTable(header, title.text if title else "", last=header))
    return layout.blocks[-1]


def _close(layout: FileLayout, wordy: list[Row]) -> None:
    """Share out the rows after a table's last number: they are its own, up to the first that is plainly a note."""
    own = 0
    if layout.blocks:
        block, after_gap = layout.blocks[-1], False
        block.numeric |= _value_columns(block.last) if block.size else set()
        width = len(block.last.cells)
        for row in wordy:
            if row.filled and _is_note(row, block.numeric, width, after_gap=after_gap):
                break
            after_gap, own = not row.filled, own + 1
            block.last = row
    layout.notes += [row.text for row in wordy[own:] if row.filled]


def _is_note(row: Row, numeric: set[int], width: int, *, after_gap: bool) -> bool:
    """Whether a row without numbers is a remark, and not an observation whose numbers are missing or mistyped."""
    filled, ragged = row.filled, len(row.cells) != width
    if _NOTE_START.match(row.text) and (ragged or len(filled) == 1):
        return True
    words = [len(str(row.cells[position]).split()) for position in filled]
    if after_gap and (ragged or (len(filled) == 1 and (words[0] >= _SENTENCE_WORDS or filled[0] in numeric))):
        return not _NO_VALUE.fullmatch(row.text) or ragged
    # Phrases under the columns that they remark on. A date such as "Jan 2024" is no phrase.
    is_phrase = max(words) >= _SENTENCE_WORDS or (min(words) > 1 and not _DIGIT.search(row.text))
    return is_phrase and numeric.issuperset(filled)


def choose_block(
    layout: FileLayout, known: Row, needed: Collection[str], choice: str | int | None, where: str
) -> TextTable:
    """The table that `choice` names by number or title, or else the only one that can be the data."""
    blocks = layout.blocks
    if choice is not None:
        if str(choice).isdecimal() and 1 <= int(choice) <= len(blocks):
            return blocks[int(choice) - 1]
        exact = [block for block in blocks if fold(str(choice)) == fold(block.title)]
        found = exact or [block for block in blocks if fold(str(choice)) in fold(block.title)]
        if len(found) == 1 and not isinstance(choice, int):
            return found[0]
        raise FwlError(f"{where} has no single table '{choice}'. Choose by number from: {_listing(blocks)}.")
    wanted = {fold(name) for name in needed}
    named = max(len(wanted.intersection(_names(known))), 1)
    rivals = [
        block
        for block in blocks
        if block.header.number >= known.number or len(wanted.intersection(_names(block.header))) >= named
    ]
    if len(rivals) > 1:
        raise FwlError(
            f"{where} holds {len(blocks)} tables: {_listing(blocks)}. Choose one, as in {option('table', 1)}. "
            "If they are one table, delete the later headers."
        )
    return rivals[0]


def _listing(blocks: list[TextTable]) -> str:
    described = [
        f"{number}. '{(block.title or block.header.text)[:60]}' (header in row {block.header.number})"
        for number, block in enumerate(blocks[:_MOST_LISTED], 1)
    ]
    return "; ".join(described) + "; ..." * (len(blocks) > _MOST_LISTED)
