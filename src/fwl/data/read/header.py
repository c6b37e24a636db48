"""Finding the header among a file's first rows, and the needed columns in it."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fwl.data.read.streams import label
from fwl.errors import FwlError, listing, unknown

HEAD_ROWS = 200

_PATIENCE = 30  # rows to look past a likely header
_LETTER = re.compile(r"[^\W\d_]")
_NOT_A_NAME = re.compile(r"\W*\d[\W\d]*(?:e[-+]?\d+)?|#?n/?a|nan|null|none")
# A number or a date, but not a name such as "<= 0".
_VALUE = re.compile(r"[^\w<>]*\d[\W\d]*(?:e[-+]?\d+)?|\s*(?:true|false)\s*|\s*\d{4}-\d\d-\d\dT.*", re.IGNORECASE)


class HeaderMerit(NamedTuple):
    """How much a row looks like the header. Merits compare field by field."""

    named: int  # the needed columns that it names
    fits: bool  # whether it is as wide as the table below it
    words: int  # its distinct cells that could be names


def fold(name: str) -> str:
    """A name without its letter case, stray spaces or way of storing accents."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def is_blank(row: Sequence[str]) -> bool:
    """Whether a row holds nothing but white space."""
    return not "".join(row).strip()


def is_value(cell: object) -> bool:
    """Whether a cell of a text file or a sheet is a number, a date or a truth value."""
    return not isinstance(cell, str) or _VALUE.fullmatch(cell) is not None


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The commonest number of fields; the earliest among equals."""
    return _commonest(len(row) for row in rows if not is_blank(row))


def find_header(rows: Sequence[Sequence[str]], needed: Collection[str]) -> tuple[HeaderMerit, int]:
    """The merit and position of the first row that names the needed columns.

    Among rows that name equally many, the one as wide as the table and with the most words wins. So a title that
    happens to hold one needed name loses to the real header, and the choice does not change with what is asked for.
    """
    wanted = {fold(name) for name in needed}
    widths = [0 if is_blank(row) else len(row) for row in rows]
    prose_end = _prose_end(rows)
    best, best_position = HeaderMerit(named=-1, fits=False, words=0), 0
    most_words = 0  # in any row so far that fits
    for position, row in enumerate(rows):
        is_likely = best.fits and best.words > max(2, widths[best_position] / 2)
        if is_likely and position > best_position + _PATIENCE:
            break
        if not widths[position]:
            continue
        cells = {fold(cell) for cell in row} - {""}
        words = sum(1 for cell in cells if _LETTER.search(cell) and not _NOT_A_NAME.fullmatch(cell))
        fits = position >= prose_end and _fits_above(row, widths[position + 1 :])
        named = len(wanted & cells)
        if named == 1 and words < most_words:
            named = 0  # a value that happens to spell a needed name
        merit = HeaderMerit(named=named, fits=fits, words=words)
        if merit > best:
            best, best_position = merit, position
        if fits:
            most_words = max(most_words, words)
    return best, best_position


def _fits_above(row: Sequence[str], widths_below: Sequence[int]) -> bool:
    """Whether a row is as wide as the table below it, which has several columns. Either may end in a separator."""
    if len(row) < 2:
        return False
    width = _commonest(widths_below) or len(row)
    return 1 < width <= len(row) + 1 and is_blank(row[width:])


def _prose_end(rows: Sequence[Sequence[str]]) -> int:
    """Where the paragraphs end that a blank row sets apart from the header above the first numbers; else 0."""
    first_numbers = next((position for position, row in enumerate(rows) if any(map(is_value, row))), 0)
    written = [position for position in range(first_numbers) if not is_blank(rows[position])]
    if not written:
        return 0
    header = written[-1]
    if sum(1 for cell in rows[header] if cell.strip()) < 2:
        return 0
    return max((position for position in range(header) if is_blank(rows[position])), default=0)


def _commonest(widths: Iterable[int]) -> int:
    counts = Counter(filter(None, widths))
    return counts.most_common(1)[0][0] if counts else 0


class HeaderIndex:
    """A header's names, for finding many columns in a wide one."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._by_spelling: dict[Callable[[str], str], dict[str, list[int]]] = {}

    def candidates(self, name: str) -> list[int]:
        """The columns that could be `name`. An exact spelling beats one in another case."""
        for spell in (str, str.strip, fold):
            if found := self._positions(spell).get(spell(name)):
                return found
        # pandas' name for a column whose header is empty.
        unnamed = re.fullmatch(r"Unnamed: (\d{1,6})", name)
        if unnamed and int(unnamed[1]) < len(self._names) and not self._names[int(unnamed[1])].strip():
            return [int(unnamed[1])]
        return []

    def locate(self, name: str, path: Path) -> int:
        """The position of the one column called `name` in the file at `path`."""
        found = self.candidates(name)
        if not found:
            raise unknown("column", name, filter(None, map(str.strip, self._names)))
        if len(found) > 1:
            raise FwlError(
                f"{label(path)} has {len(found)} columns that could be '{name}': "
                f"{listing(self._names[i] for i in found)}. Give them different names."
            )
        return found[0]

    def _positions(self, spell: Callable[[str], str]) -> dict[str, list[int]]:
        if spell not in self._by_spelling:
            positions: dict[str, list[int]] = {}
            for position, name in enumerate(self._names):
                positions.setdefault(spell(name), []).append(position)
            self._by_spelling[spell] = positions
        return self._by_spelling[spell]
