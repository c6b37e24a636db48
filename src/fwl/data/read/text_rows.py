"""The rows of a text file, one at a time, as Python's `csv` reads them. Slow: for its head and for what is unusual."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from importlib.util import find_spec, module_from_spec
from itertools import islice
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO

from fwl.data.read.header import HEAD_ROWS
from fwl.data.read.layout import Row
from fwl.errors import FwlError

if TYPE_CHECKING:
    from _csv import Reader

_LONGEST_FIELD = 2**31 - 1


def _own_csv_module() -> ModuleType:
    """A second instance of the module behind `csv`.

    A field's length is limited, to 128 KB at first, by a setting of the module. Raising it in the shared instance, even
    for a moment, would raise it for the user's program too.
    """
    spec = find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(_LONGEST_FIELD)
    return module


_csv = _own_csv_module()


def reader(lines: Iterable[str], separator: str, *, skip_spaces: bool = False, strict: bool = False) -> Reader:
    """A `csv.reader` for fields of any length. `skip_spaces` drops those that follow a separator."""
    return _csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces, strict=strict)


def head_rows(lines: list[str], separator: str, *, skip_spaces: bool = True) -> Iterator[list[str]]:
    """The rows of the head, their cells trimmed. A wrong separator or the head's end can leave a quote open."""
    try:
        for row in islice(reader(lines, separator, skip_spaces=skip_spaces), 2 * HEAD_ROWS):
            yield [cell.strip() for cell in row]
    except _csv.Error:
        return


def all_rows(stream: BinaryIO, separator: str, where: str, *, strict: bool = False) -> Iterator[Row]:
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
        except _csv.Error:
            raise FwlError(
                f"Row {number + 1} of {where} opens a quote that is not closed. Close or remove it."
            ) from None
