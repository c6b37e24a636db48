"""One partition of the data, whatever kind of frame holds it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np

from fwl.data.changes import same_content
from fwl.data.raw import Raw, is_from, to_raw
from fwl.errors import FwlError, unknown

T = TypeVar("T")


class Table:
    """Named columns of equal length from a pandas, polars or Arrow frame or a dict of arrays."""

    def __init__(self, frame: Any) -> None:
        self.index: Any = None
        self.dayfirst: bool | None = None  # how dates typed as text are read, where the user has said
        self._live = frame  # the caller's own, which may go on changing
        self._raw: dict[str, Raw] = {}
        self._memo: dict[Hashable, Any] = {}
        self.kind = next((library for library in ("pandas", "polars", "pyarrow") if is_from(frame, library)), "dict")
        # Shallow copies: columns that the caller later adds, drops or replaces do not reach us.
        if self.kind == "pandas":
            frame = frame.copy(deep=False)
            self.index = frame.index
            keys = frame.columns.tolist()
        elif self.kind == "polars":
            frame = frame.clone()
            keys = frame.columns
        elif self.kind == "pyarrow":
            keys = frame.column_names
        else:
            frame = dict(frame)
            keys = list(frame)
        self._frame = frame
        self._keys = {str(key): key for key in keys}
        self.size = _common_length(frame) if self.kind == "dict" else len(frame)

    @property
    def names(self) -> list[str]:
        """The columns, then the named levels of a pandas index."""
        levels = [] if self.index is None else [name for name in self.index.names if isinstance(name, str)]
        return [*self._keys, *(name for name in levels if name not in self._keys)]

    def column(self, name: str) -> Raw:
        """A column by its exact name."""
        if name not in self._raw:
            self._raw[name] = to_raw(self._fetch(name), name)
        return self._raw[name]

    def _fetch(self, name: str) -> Any:
        if name not in self._keys:
            if name not in self.names:
                raise unknown("column", name, self.names)
            if self.index.names.count(name) > 1:
                raise FwlError(f"The index has several levels named '{name}'. Rename all but one.")
            return self.index.get_level_values(name)
        if self.kind != "pyarrow":
            return self._frame[self._keys[name]]
        if self._frame.column_names.count(name) > 1:
            raise FwlError(f"The data has several columns named '{name}'. Rename or drop all but one.")
        from fwl.data.declared import PandasNotes, as_in_frame

        schema = self._frame.schema
        return as_in_frame(self._frame[name], schema.field(name), PandasNotes.of(schema))

    def add(self, name: str, raw: Raw) -> None:
        """Take in a column that was read later than the others."""
        self._keys[name], self._raw[name] = name, raw

    def edited(self, name: str) -> bool:
        """Whether the caller's frame has since gained this column, or other values in it."""
        if self._live is None or self.kind == "pyarrow":
            return False
        key = self._keys.get(name, name)
        if key not in self._live:
            return False
        if key not in self._frame:
            return True
        before, now = self._frame[key], self._live[key]
        return not (_is_same_memory(before, now) or same_content(to_raw(before, name), to_raw(now, name)))

    def refresh(self, name: str) -> None:
        """Take in a column that the caller's frame has gained."""
        if self.kind == "polars":
            self._frame = self._frame.with_columns(self._live[name])
        else:
            self._frame[name] = self._live[name]
        self._keys[name] = name

    def reordered(self) -> bool:
        """Whether the caller's frame has since got other rows, as far as its length and index tell."""
        if self._live is None or self.kind == "dict":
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

    def frame(self, columns: Mapping[str, np.ndarray]) -> Any:
        """Columns with one value per row, in the caller's frame type. NaN becomes null where the type has both."""
        if self.kind == "pandas":
            import pandas as pd

            return pd.DataFrame(dict(columns), self.index, copy=False)
        if self.kind == "polars":
            import polars as pl

            return pl.DataFrame(dict(columns), nan_to_null=True)
        if self.kind == "pyarrow":
            import pyarrow as pa

            return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
        return dict(columns)

    def __getstate__(self) -> dict[str, Any]:
        # A pickled fit carries the columns it used and no others.
        return self.__dict__ | {"_frame": None, "_live": None, "_keys": {name: name for name in self._raw}}


def _is_same_memory(before: Any, now: Any) -> bool:
    if before is now:
        return True
    if not all(isinstance(getattr(values, "dtype", None), np.dtype) for values in (before, now)):
        return False
    return bool(np.asarray(before).__array_interface__ == np.asarray(now).__array_interface__)


def _common_length(columns: dict[Any, Any]) -> int:
    size, index, first = 0, None, None
    for name, values in columns.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
            raise FwlError(f"Column '{name}' must be an array with one value per row, not {values!r}.")
        if first is None:
            size, first = len(values), name
        elif len(values) != size:
            raise FwlError(f"Column '{name}' has {len(values):,} rows but '{first}' has {size:,}.")
        if is_from(values, "pandas") and hasattr(values, "index"):
            if index is not None and not index.equals(values.index):
                raise FwlError(f"Column '{name}' has another index than the Series before it. Pass a DataFrame.")
            index = values.index
    return size
