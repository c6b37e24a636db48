"""Telling the libraries' frames apart, and what each does in its own way. None is imported unless it is in use."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from fwl.data.raw import is_from
from fwl.errors import FwlError

if TYPE_CHECKING:
    import pandas as pd

# A frame of any of the libraries. They share no base class.
Frame: TypeAlias = Any
# The library of a frame that is in memory; "dict" is a mapping of arrays.
Library: TypeAlias = Literal["pandas", "polars", "pyarrow", "dict"]

_LIBRARIES: tuple[Library, ...] = ("pandas", "polars", "pyarrow")


def is_polars_query(data: object) -> bool:
    """Whether it is a polars LazyFrame."""
    return is_from(data, "polars") and hasattr(data, "collect")


def is_query(data: object) -> bool:
    """Whether it is a polars LazyFrame or a DuckDB relation."""
    return type(data).__name__ == "DuckDBPyRelation" or is_polars_query(data)


def is_dask_frame(data: Frame) -> bool:
    """Whether it is a Dask DataFrame, and not a Series or an array."""
    return is_from(data, "dask") and hasattr(type(data), "columns") and data.ndim == 2


def without_rows(dask_frame: Frame) -> pd.DataFrame:
    """An empty pandas frame with the columns and index of a Dask frame. Nothing is computed."""
    from dask.dataframe.utils import make_meta

    return make_meta(dask_frame)


def library_of(frame: Frame) -> Library:
    """Whose frame it is."""
    for library in _LIBRARIES:
        if is_from(frame, library):
            return library
    return "dict"


def as_frame(data: Any) -> Frame:
    """What the user passed as a frame in memory. A structured array becomes a dict, and any other kind is refused."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping) or (library_of(data) != "dict" and len(getattr(data, "shape", ())) == 2):
        return data
    raise FwlError(
        "data must be a pandas, polars, Arrow or Dask frame, a dict of arrays, a DuckDB relation or a path, "
        f"not {type(data).__name__}."
    )


def snapshot(frame: Frame, library: Library) -> tuple[Frame, list[Hashable]]:
    """A frame that shares the columns' memory but not later additions, removals or replacements; and its labels."""
    if library == "pandas":
        return frame.copy(deep=False), frame.columns.tolist()
    if library == "polars":
        return frame.clone(), frame.columns
    if library == "pyarrow":
        return frame, frame.column_names  # it cannot change
    return dict(frame), list(frame)


def row_count(frame: Frame, library: Library) -> int:
    """The number of rows. The arrays of a dict are refused unless they line up."""
    return _common_length(frame) if library == "dict" else len(frame)


def column_of(frame: Frame, library: Library, label: Any) -> Any:
    """One column as an array or in the library's own container, with the meaning that an Arrow schema gives it."""
    if library == "pandas":
        return _pandas_column(frame, label)
    if library != "pyarrow":
        return frame[label]
    if len(frame.schema.get_all_field_indices(label)) > 1:
        raise FwlError(f"The data has several columns named '{label}'. Rename or drop all but one.")
    from fwl.data.declared import PandasNotes, as_in_frame

    return as_in_frame(frame[label], frame.schema.field(label), PandasNotes.of(frame.schema))


def _pandas_column(frame: pd.DataFrame, label: Any) -> Any:
    """Plain numbers as a read-only array, and any other column as a Series, which takes ten times as long to make."""
    position = frame.columns.get_loc(label)  # a slice or a mask if several columns have the label
    array_at = getattr(frame, "_get_column_array", None)  # private, so pandas may drop it
    values = array_at(position) if array_at and isinstance(position, int) else None
    if type(values) is not np.ndarray or values.dtype.kind not in "biuf":
        return frame[label]
    values = values.view()
    values.flags.writeable = False
    return values


def with_column(frame: Frame, library: Library, name: str, values: Any) -> Frame:
    """A snapshot with one more column. The one given may be changed."""
    if library == "polars":
        return frame.with_columns(values)
    frame[name] = values
    return frame


def build_frame(library: Library, columns: Mapping[str, np.ndarray], index: pd.Index | None = None) -> Frame:
    """Arrays as a frame of this library. NaN becomes null where it has both."""
    if library == "pandas":
        import pandas as pd

        return pd.DataFrame(dict(columns), index, copy=False)
    if library == "polars":
        import polars as pl

        return pl.DataFrame(dict(columns), nan_to_null=True)
    if library == "pyarrow":
        import pyarrow as pa

        return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    return dict(columns)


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
