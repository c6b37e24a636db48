"""One partition of the data, whatever kind of frame holds it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Container, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np

from fwl.data import frames
from fwl.data.changes import same_content
from fwl.data.raw import Raw, period_type, to_raw
from fwl.errors import FwlError, unknown

T = TypeVar("T")


class Table:
    """The rows of one partition, from a pandas, polars or Arrow frame or a dict of arrays.

    It holds a snapshot of the frame, hands out its columns as `Raw` without copying them, and remembers what is derived
    from them.

    Attributes:
        size: The number of rows.
        index: The index of a pandas frame; else None.
        dayfirst: How dates typed as text are read, where the user has said.
    """

    def __init__(self, frame: frames.Frame) -> None:
        self._library = frames.library_of(frame)
        self._live = frame  # the caller's own, which may go on changing
        self._frame, labels = frames.snapshot(frame, self._library)
        self._labels = {str(label): label for label in labels}  # a frame's labels need not be text
        self._raw: dict[str, Raw] = {}
        self._period_types: dict[str, Any] = {}
        self._memo: dict[Hashable, Any] = {}
        self.size = frames.row_count(self._frame, self._library)
        self.index: Any = self._frame.index if self._library == "pandas" else None
        self.dayfirst: bool | None = None

    @property
    def names(self) -> list[str]:
        """The columns, then the named levels of a pandas index."""
        levels = [] if self.index is None else [name for name in self.index.names if isinstance(name, str)]
        return [*self._labels, *(name for name in levels if name not in self._labels)]

    def column(self, name: str) -> Raw:
        """A column by its exact name."""
        if name not in self._raw:
            values = self._fetch(name)
            raw = to_raw(values, name)
            self._period_types[name], self._raw[name] = period_type(values), raw
        return self._raw[name]

    def period_type(self, name: str) -> Any:
        """The pandas type of a column that was read as the first moments of periods; otherwise None."""
        return self._period_types.get(name)

    def _fetch(self, name: str) -> Any:
        if name not in self._labels:
            if name not in self.names:
                raise unknown("column", name, self.names)
            if self.index.names.count(name) > 1:
                raise FwlError(f"The index has several levels named '{name}'. Rename all but one.")
            return self.index.get_level_values(name)
        return frames.column_of(self._frame, self._library, self._labels[name])

    def add(self, name: str, raw: Raw) -> None:
        """Take in a column that was read later than the others."""
        self._labels[name], self._raw[name] = name, raw

    def only(self, names: Container[str]) -> Table:
        """The table as a pickle holds it, but with only some of its columns and nothing that was derived."""
        other = copy.copy(self)
        other._raw = {name: raw for name, raw in self._raw.items() if name in names}
        other._labels, other._memo = {name: name for name in other._raw}, {}
        return other

    def edited(self, name: str) -> bool:
        """Whether the caller's frame has since gained this column, or other values in it."""
        if self._live is None or self._library == "pyarrow":
            return False
        label = self._labels.get(name, name)
        if label not in self._live:
            return False
        if label not in self._frame:
            return True
        before, now = self._frame[label], self._live[label]
        return not (_is_same_memory(before, now) or same_content(to_raw(before, name), to_raw(now, name)))

    def refresh(self, name: str) -> None:
        """Take in a column that the caller's frame has gained."""
        self._frame = frames.with_column(self._frame, self._library, name, self._live[name])
        self._labels[name] = name

    def reordered(self) -> bool:
        """Whether the caller's frame has since got other rows, as far as its length and index tell."""
        if self._live is None or self._library == "dict":
            return False
        return len(self._live) != self.size or (self.index is not None and not self._live.index.equals(self.index))

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"position {row:,}"

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something derived from this table's columns, made once."""
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    def series(self, values: np.ndarray, name: str) -> Any:
        """One value per row as the caller would hold it: a pandas Series on the same index, else the array."""
        if self.index is None:
            return values
        import pandas as pd

        return pd.Series(values, self.index, name=name, copy=False)

    def frame(self, columns: Mapping[str, np.ndarray]) -> frames.Frame:
        """Columns with one value per row, in the caller's frame type. NaN becomes null where the type has both."""
        return frames.build_frame(self._library, columns, self.index)

    def __getstate__(self) -> dict[str, Any]:
        # A pickled fit carries the columns it used and no others.
        return self.__dict__ | {"_frame": None, "_live": None, "_labels": {name: name for name in self._raw}}


def _is_same_memory(before: Any, now: Any) -> bool:
    if before is now:
        return True
    if not all(isinstance(getattr(values, "dtype", None), np.dtype) for values in (before, now)):
        return False
    return bool(np.asarray(before).__array_interface__ == np.asarray(now).__array_interface__)
