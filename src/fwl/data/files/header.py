"""Finding the header among a file's first rows, and the needed columns in it."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

from fwl.errors import FwlError, listing, unknown

HEAD_ROWS = 200

_LETTER = re.compile(r"[^\W\d_]")
_NOT_A_NAME = re.compile(r"[\W\d]*\d[\W\d]*(?:e[-+]?\d+)?|#?n/?a|nan|null|none")


def fold(name: str) -> str:
    """A name without its letter case, stray spaces or way of storing accents."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def is_blank(row: Sequence[str]) -> bool:
    """Whether a row holds nothing but white space."""
    return not "".join(row).strip()


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The commonest number of fields; the earliest among equals."""
    widths = Counter(len(row) for row in rows if not is_blank(row))
    return widths.most_common(1)[0][0] if widths else 0


def find_header(rows: Sequence[Sequence[str]], needed: Collection[str]) -> tuple[tuple[int, bool, int], int]:
    """The score and position of the first row that names the needed columns.

    Among rows that name equally many, the one as wide as the table and with the most words wins. So a title that
    happens to hold one needed name loses to the real header, and the choice does not change with what is asked for.
    """
    wanted = {fold(name) for name in needed}
    scores: list[tuple[int, bool, int]] = []
    for position, row in enumerate(rows):
        cells = {fold(cell) for cell in row} - {""}
        words = sum(bool(_LETTER.search(cell)) and not _NOT_A_NAME.fullmatch(cell) for cell in cells)
        below = usual_width(rows[position + 1 :]) or len(row)
        fits = len(row) > 1 and len(row) <= below + 1 and below <= len(row) + 1 and below > 1
        is_data = words < len(cells) and any(score[1] and score[2] > max(words, len(row) / 2) for score in scores)
        if is_data:
            break
        scores.append((len(wanted & cells), fits, words) if cells else (-1, False, 0))
    best = max(scores)
    return best, scores.index(best)


def candidates(header: Sequence[str], name: str) -> list[int]:
    """The columns that could be `name`. An exact spelling beats one in another case."""
    for spell in (str, str.strip, fold):
        wanted = spell(name)
        if found := [position for position, cell in enumerate(header) if spell(cell) == wanted]:
            return found
    return []


def locate(header: Sequence[str], name: str, where: str) -> int:
    """The position of the one column called `name`."""
    found = candidates(header, name)
    if not found:
        raise unknown("column", name, filter(None, map(str.strip, header)))
    if len(found) > 1:
        raise FwlError(
            f"{where} has {len(found)} columns that could be '{name}': {listing(header[i] for i in found)}. "
            "Give them different names."
        )
    return found[0]
