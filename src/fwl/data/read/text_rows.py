"""The rows of a text file, one at a time, as Python's `csv` reads them. Slow: for its head and for what is unusual."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from fwl.data.read.header import HEAD_ROWS
from fwl.data.read.layout import Row
from fwl.errors import FwlError

_LONGEST_FIELD = 2**31 - 1


def reader(lines: Iterable[str], separator: str, **dialect: Any) -> Any:
    """A `csv.reader` for fields of any length. The limit, of 128 KB at first, can be lifted only for the process."""
    if csv.field_size_limit() < _LONGEST_FIELD:
        csv.field_size_limit(_LONGEST_FIELD)
    return csv.reader(lines, delimiter=separator, **dialect)


def head_rows(lines: list[str], separator: str, skip_spaces: bool = True) -> Iterator[list[str]]:
    """The rows of the head, their cells trimmed. A wrong separator or the head's end can leave a quote open."""
    try:
        for row in islice(reader(lines, separator, skipinitialspace=skip_spaces), 2 * HEAD_ROWS):
            yield [cell.strip() for cell in row]
    except csv.Error:
        return


def all_rows(stream: Any, separator: str, where: str, *, strict: bool = False) -> Iterator[Row]:
    """Every row of a stream of bytes, blank ones too. With `strict`, a quote that is never closed is refused."""
    number = end = 0

    def lines(text: Iterable[str]) -> Iterator[str]:
        nonlocal end
        for line in text:
            is_first = end == 0
            end += len(line.encode(errors="surrogateescape"))
            yield line.removeprefix("\ufeff") if is_first else line

    with io.TextIOWrapper(stream, encoding="utf-8", errors="surrogateescape", newline="") as text:
        try:
            for number, cells in enumerate(reader(lines(text), separator, strict=strict), 1):
                yield Row(number, cells, end)
        except csv.Error:
            raise FwlError(
                f"Row {number + 1} of {where} opens a quote that is not closed. Close or remove it."
            ) from None
