"""One sheet of a workbook. Its columns mix numbers, dates and text, so they are parsed like a CSV's."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import pyarrow as pa

from fwl.data.read.arrays import strings
from fwl.data.read.file import File, option
from fwl.data.read.header import HEAD_ROWS, HeaderIndex, find_header
from fwl.data.read.layout import Row, choose_table, find_layout
from fwl.data.read.reader import TextReader
from fwl.data.read.streams import label, open_seekable
from fwl.errors import FwlError, listing, unknown

_LARGEST_EXACT_INTEGER = 2**53  # in a float


class Sheet(TextReader):
    """The chosen sheet, or the only one that can be the data."""

    def __init__(self, file: File, path: Path, needed: Collection[str]) -> None:
        self.path = path
        self._decimal = file.decimal or "."
        sheets = _sheets(path, file.sheet)
        header_positions, merits = {}, {}
        for name, sheet in sheets.items():
            head = self._head(sheet)
            merit, header_positions[name] = find_header(head, needed)
            merits[name] = (merit.named, _has_numbers(head))
        name = _data_sheet(path, merits)
        cells = sheets[name].to_python(skip_empty_area=False)
        rows = [Row(number, row) for number, row in enumerate(cells, 1)]
        likely_header = rows[header_positions[name]]
        layout = find_layout(rows, likely_header, needed)
        table = choose_table(layout, likely_header, needed, file.table, f"Sheet '{name}' of {label(path)}")
        self.header = [self._text(cell) or "" for cell in table.header.cells]
        self.notes = layout.notes
        self.sample = []  # what text cells show of a decimal mark says nothing of the numeric ones
        below_header = rows[table.header.number : table.last.number]
        self._rows = [row for row in below_header if not _is_empty(row.cells)]

    def read(self, positions: Sequence[int]) -> pa.Table:
        return pa.table({str(i): strings(self._text(row.cells[i]) for row in self._rows) for i in positions})

    def verbatim(self) -> pa.Table:
        return pa.table({str(position): self._typed(position) for position in range(len(self.header))})

    def row(self, index: int) -> tuple[int, list[str]]:
        row = self._rows[index]
        return row.number, [self._text(cell) or "" for cell in row.cells]

    def _head(self, sheet: Any) -> list[list[str]]:
        rows = sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS)
        return [[self._text(cell) or "" for cell in row] for row in rows] or [[]]

    def _typed(self, position: int) -> pa.Array:
        """A column in the type that all its cells share, or else as text."""
        cells: list[Any] = [None if row.cells[position] == "" else row.cells[position] for row in self._rows]
        kinds = {type(cell) for cell in cells if cell is not None}
        if kinds == {date, datetime}:
            return pa.array(datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells)
        if kinds and kinds <= {int, float}:
            return pa.array([int(cell) if _is_whole(cell) else cell for cell in cells])
        return pa.array(cells) if len(kinds) == 1 else self.read([position])[0]

    def _text(self, cell: object) -> str | None:
        if not isinstance(cell, float):
            return str(cell) or None
        return str(int(cell)) if _is_whole(cell) else repr(cell).replace(".", self._decimal)


def _is_whole(cell: Any) -> bool:
    return isinstance(cell, float) and cell.is_integer() and abs(cell) <= _LARGEST_EXACT_INTEGER


def _is_empty(row: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in row)


def _has_numbers(head: list[list[str]]) -> bool:
    return any(re.fullmatch(r"-?[\d.,]+", cell) for row in head for cell in row)


def _data_sheet(path: Path, merits: dict[str, tuple[int, bool]]) -> str:
    """The one sheet that names the most needed columns and holds numbers, unlike notes or a code book."""
    best = [name for name, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise FwlError(f"{label(path)} has the sheets {listing(best)}. Choose one, as in {option('sheet', best[0])}.")
    return best[0]


def _sheets(path: Path, sheet: str | int | None) -> dict[str, Any]:
    """The chosen sheet or the visible ones, if not empty."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    from fwl.data.read.sheet_extent import refuse_stray_cells

    with open_seekable(path) as stream:
        book = CalamineWorkbook.from_filelike(stream)
    names = book.sheet_names
    if sheet is None:
        names = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
    elif found := HeaderIndex(names).candidates(str(sheet)):
        names = [names[found[0]]]
    elif str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        names = [names[int(sheet) - 1]]
    else:
        raise unknown("sheet", sheet, names)
    with open_seekable(path) as stream:
        refuse_stray_cells(stream, names, label(path))
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    filled = {cells.name: cells for cells in sheets if cells.height}
    if not filled:
        raise FwlError(f"{label(path)} is empty." if sheet is None else f"Sheet '{names[0]}' is empty.")
    return filled
