"""The data files in a folder, and the order in which they are read."""

from __future__ import annotations

import glob
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from fwl.data.read.streams import format_by_name, format_of, label
from fwl.errors import FwlError

_NUMBER = re.compile(r"(\d+)")
# Table formats, each with what marks its folder and a reader that follows its log.
_LOGGED_TABLES = (
    ("a Delta", "_delta_log", "polars.scan_delta(path) or DuckDB's delta_scan"),
    ("an Iceberg", "metadata/*.metadata.json*", "polars.scan_iceberg(path) or DuckDB's iceberg_scan"),
    ("a Hudi", ".hoodie", "the hudi package or Spark"),
)


def matching(root: Path, pattern: str) -> list[Path]:
    """What a glob matches under `root`, whose own name is not a pattern."""
    return [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]


def data_files(folder: Path) -> list[Path]:
    """Notes and checksums lie beside data; Hive and Spark may write data with no extension."""
    return [file for file in matching(folder, "**") if file.is_file() and _is_data(file)]


def _is_data(path: Path) -> bool:
    if path.stem.lower() == "readme" or path.name.startswith("~$"):
        return False
    return format_by_name(path) is not None or (not path.suffix and format_of(path) != "csv")


def refuse_logged_tables(files: Iterable[Path]) -> None:
    """Refuse the files of a table that keeps deleted rows on disk, and notes only in its log which are live."""
    homes = {file.parent for file in files if format_by_name(file) in ("parquet", None)}
    for folder in sorted(homes.union(*(home.parents for home in homes))):
        for kind, mark, reader in _LOGGED_TABLES:
            if glob.glob(mark, root_dir=folder):
                raise FwlError(
                    f"{label(folder)} is {kind} table, whose files also hold deleted and replaced rows. "
                    f"Read it with {reader}, and pass the result."
                )


def in_text_order(files: Iterable[Path]) -> list[Path]:
    """As pandas, polars and DuckDB read them: by the text of the whole path."""
    return sorted(files, key=Path.as_posix)


def in_number_order(files: Iterable[Path]) -> list[Path]:
    """As Dask reads them: part.2 before part.10."""

    def key(file: Path) -> list[str | int]:
        words = _NUMBER.split(file.as_posix())  # every other one is a number
        return [int(word) if position % 2 else word for position, word in enumerate(words)]

    return sorted(in_text_order(files), key=key)


def disputed_pair(files: Iterable[Path]) -> tuple[Path, Path] | None:
    """Two files of a numbered series, such as part.2 and part.10, that the two orders put the other way round."""
    series = defaultdict(list)
    for file in files:
        series[file.parent, _NUMBER.sub("0", file.name)].append(file)
    neighbours = (pair for members in series.values() for pair in pairwise(in_number_order(members)))
    return next(((first, second) for first, second in neighbours if first.name > second.name), None)
