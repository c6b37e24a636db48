"""A path, the files it stands for, and the options that settle what they leave ambiguous."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from fwl.data.read import folders
from fwl.data.read.marks import stated_marks
from fwl.data.read.streams import STANDARD, compression_of, format_of
from fwl.errors import FwlError, listing

PathLike = str | os.PathLike[str]

WILDCARDS = frozenset("*?[")
_CHOICES = {
    "decimal": (".", ","),
    "na": ("missing", "id"),
    "dayfirst": (True, False),
    "stream": (True, False),
    "order": ("pandas", "dask"),
}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    """A data file, a folder or a glob, with options for what the contents cannot settle.

    A plain path serves wherever a `File` does; a refusal names the option to add.

    Args:
        path: CSV or TSV (also compressed), Parquet, Arrow, Excel or Stata. `"-"` is standard input.
        sheet: The sheet of a workbook, by name or by number from 1.
        table: One of several tables in a text file or a sheet, by number from 1 or by words of its title.
        decimal: The decimal mark, `"."` or `","`. The other one then groups thousands.
        dayfirst: Whether 01/02/2024 is the first of February.
        na: Whether `NA` among text ids is `"missing"` or an `"id"`.
        missing: The numbers that mark a missing value, such as `[-99.99, -999]`; `[]` says that none does.
        sep: The field separator, if it is not a comma, semicolon, tab or bar.
        encoding: The text encoding, if it is not UTF-8.
        order: Whether a folder's rows come as `"pandas"` reads them, with part.10 before part.2, or as `"dask"` does.
        stream: Whether Parquet is read a partition at a time, or loaded. By default it is streamed if the columns in
            use take more than 500 MB.
        scheduler: The address of a Dask scheduler, whose workers then stream the Parquet files.
    """

    path: PathLike
    _: KW_ONLY
    sheet: str | int | None = None
    table: str | int | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    na: str | None = None
    missing: float | str | Sequence[float] | None = None
    sep: str | None = None
    encoding: str | None = None
    order: str | None = None
    stream: bool | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise FwlError(f"{name} must be {choices[0]!r} or {choices[1]!r}, not {getattr(self, name)!r}.")
        if self.scheduler is not None and not (isinstance(self.scheduler, str) and self.scheduler.strip()):
            raise FwlError(f"scheduler must be an address such as 'tcp://HOST:8786', not {self.scheduler!r}.")
        if self.scheduler and self.stream is False:
            raise FwlError("A scheduler's workers stream the data, so it cannot be loaded too. Leave one option out.")
        if self.missing is not None:
            object.__setattr__(self, "missing", stated_marks(self.missing))
        if self.sep in ("\\t", "tab"):
            object.__setattr__(self, "sep", "\t")
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n'):
            raise FwlError(f"sep must be one plain character, such as ';' or 'tab', not {self.sep!r}.")
        try:
            codecs.encode("", self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise FwlError(f"There is no text encoding '{self.encoding}'. Try 'cp1252' or 'utf-16'.") from None

    @property
    def marks(self) -> tuple[float, ...]:
        """The numbers that were said to mark a missing value."""
        return () if self.missing is None else stated_marks(self.missing)

    def paths(self) -> list[Path]:
        """The files to read, in order. Folders and globs skip names that start with `.` or `_`."""
        given = os.fspath(self.path)
        if given == "-":
            return [STANDARD]
        path = Path(os.path.expanduser(given)).absolute()
        if not given or not (path.exists() or WILDCARDS & set(given)):
            hint = " Download it first: fwl reads local files." if "://" in given else ""
            raise FwlError(f"There is no file or folder '{given}'.{hint}")
        if path.exists() and not path.is_dir():
            return [path]
        root = self._root()
        matches = [path] if path.exists() else folders.matching(root, str(path.relative_to(root)))
        found = {file for match in matches for file in (folders.data_files(match) if match.is_dir() else [match])}
        visible = [file for file in found if not any(name[0] in "._" for name in file.relative_to(root).parts)]
        if not visible:
            raise FwlError(f"There is no data file {'in' if path.exists() else 'that matches'} '{given}'.")
        folders.refuse_logged_tables(visible)
        by_number = self.order == "dask" or (self.order is None and folders.disputed_pair(visible))
        return folders.in_number_order(visible) if by_number else folders.in_text_order(visible)

    @property
    def format(self) -> str:
        """`"csv"`, `"parquet"`, `"arrow"`, `"excel"` or `"stata"`."""
        formats = sorted({format_of(path) for path in self.paths()})
        if len(formats) > 1:
            raise FwlError(
                f"'{self.path}' mixes the formats {listing(formats)}. Choose one with a glob, such as '*.parquet'."
            )
        if self.sheet is not None and formats != ["excel"]:
            raise FwlError(f"'{self.path}' is not a workbook, so it has no sheet '{self.sheet}'.")
        if self.table is not None and formats[0] not in ("csv", "excel"):
            raise FwlError(f"'{self.path}' is neither text nor a workbook, so it has no table '{self.table}'.")
        return formats[0]

    @property
    def streamable(self) -> bool:
        """Whether it is Parquet that can be read a partition at a time: on disk, and not wrapped in an archive."""
        return self.format == "parquet" and all(path.is_file() and not compression_of(path) for path in self.paths())

    def folder_keys(self, path: Path) -> dict[str, str | None]:
        """The columns that `key=value` folders give to one of `paths()`."""
        root = self._root()
        names = path.parent.relative_to(root).parts if root in path.parents else ()
        pairs = (folder.split("=", 1) for folder in names if "=" in folder)
        return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}

    def _root(self) -> Path:
        """The longest leading part of the path that exists as written."""
        path = Path(os.path.expanduser(self.path)).absolute()
        return list(takewhile(Path.exists, reversed((path, *path.parents))))[-1]


def as_file(source: File | PathLike) -> File:
    """Wrap a plain path."""
    return source if isinstance(source, File) else File(source)


def option(name: str, value: str | int) -> str:
    """An option of `File` in both its spellings, for a message."""
    if isinstance(value, bool):
        flag = f"--{name}" if value else "--monthfirst"
    else:
        flag = f"--{name} " + (str(value) if re.fullmatch(r"[\w-]+", str(value)) else repr(value))
    return f"fwl.File(path, {name}={value!r}) or {flag}"
