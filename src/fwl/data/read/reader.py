"""What every reader of one file offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from fwl.data.read.arrays import Column

# The prefix of the field metadata by which a CSV column tells the writer how it was typed.
AS_TYPED = "fwl.typed."


def as_typed(field: pa.Field) -> dict[str, str]:
    """The `separator`, `decimal` mark and meaning of `na` of a column from a CSV; empty for any other."""
    about = {key.decode(errors="replace"): value for key, value in (field.metadata or {}).items()}
    return {key.removeprefix(AS_TYPED): value.decode() for key, value in about.items() if key.startswith(AS_TYPED)}


class FileReader(ABC):
    """One file with its header found."""

    path: Path
    header: list[str]

    @abstractmethod
    def read(self, positions: Sequence[int]) -> pa.Table:
        """The columns at these distinct positions, in this order."""

    def verbatim(self) -> pa.Table:
        """Every column, fit to be written out again."""
        return self.read(range(len(self.header)))


class TextReader(FileReader):
    """A file whose cells are read as text, with null for an empty one, and parsed afterwards."""

    sample: list[list[str]]  # the first rows of data
    notes: list[str]  # the lines of text around the table, as far as it has been read
    separator = ","

    @abstractmethod
    def row(self, index: int) -> tuple[int, list[str]]:
        """The number that an editor shows for a row of data, and its cells. Slow: for messages."""

    def require_one_table(self) -> None:
        """Refuse if another table follows, whose header would pass for a stray word. Slow: for messages."""
        return

    def missing_by_quoting(self, position: int, values: Column, word: str) -> Column | None:
        """Which rows of a column of text ids hold `word` as a missing value, or None if quotes do not tell."""
        return None
