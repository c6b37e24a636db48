"""How far a sheet's cells reach, found before the sheet is loaded: the reader fills the whole rectangle."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO
from xml.etree import ElementTree

from fwl.errors import FwlError

# A sheet may cover this many cells however few are filled, and beyond that this many for each filled one.
_ANY_AREA = 5_000_000
_AREA_PER_CELL = 50
_READ_BYTES = 1 << 22
_FILLED_CELL = re.compile(rb"""r=["']([A-Za-z]+)(\d+)["'][^<>/]*>""")
# A cell beyond Z99999, within which any sheet is small enough. It is much quicker to look for.
_FAR_CELL = re.compile(rb"""r=["'][A-Za-z](?:[A-Za-z]+\d|\d{6})""")
_BOOK, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"


def refuse_stray_cells(stream: IO[bytes], sheets: list[str], where: str) -> None:
    """Refuse a sheet of an .xlsx or .xlsm workbook that has a few cells far from all the others."""
    if not zipfile.is_zipfile(stream):
        return
    with zipfile.ZipFile(stream) as archive:
        for sheet, member in _members(archive).items():
            if sheet not in sheets or not any(map(_FAR_CELL.search, _stretches(archive, member))):
                continue
            filled, last_row, last_column = _extent(_stretches(archive, member))
            if last_row * _column_number(last_column) > max(_ANY_AREA, _AREA_PER_CELL * filled):
                raise FwlError(
                    f"Sheet '{sheet}' of {where} has only {filled:,} cells, but they reach row {last_row:,} and "
                    f"column {last_column}. Delete the stray cells far from the table; a space counts as one."
                )


def _members(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each sheet's file in the archive."""
    if not {_BOOK, _LINKS}.issubset(archive.namelist()):
        return {}
    by_name = {PurePosixPath(member).name.lower(): member for member in archive.namelist() if "sheets/" in member}
    links = ElementTree.fromstring(archive.read(_LINKS))
    targets = {link.get("Id"): PurePosixPath(link.get("Target", "")).name.lower() for link in links}
    members = {}
    for sheet in ElementTree.fromstring(archive.read(_BOOK)).iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if member := by_name.get(targets.get(link, "")):
            members[sheet.get("name", "")] = member
    return members


def _stretches(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """A sheet's XML in stretches that end with a whole tag."""
    rest = b""
    with archive.open(member) as stream:
        while stretch := stream.read(_READ_BYTES):
            whole, end, rest = (rest + stretch).rpartition(b">")
            yield whole + end


def _extent(stretches: Iterator[bytes]) -> tuple[int, int, str]:
    """The number of filled cells, the last row and the last column."""
    filled, last_row, columns = 0, 0, {b"A"}
    for stretch in stretches:
        if found := _FILLED_CELL.findall(stretch):
            letters, rows = zip(*found, strict=True)
            filled += len(found)
            last_row = max(last_row, *map(int, set(rows)))
            columns.update(letters)
    return filled, last_row, max((column.decode().upper() for column in columns), key=_column_number)


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
