"""What `residualize` is given: the names of columns, or values that the caller holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Number
from typing import Any

import numpy as np

from fwl.checks import described, is_names, name_list
from fwl.data.raw import is_from, to_raw
from fwl.data.table import Table
from fwl.errors import FwlError


def names_in(columns: Any) -> list[str]:
    """The column names that were given; none if values were."""
    return [] if _are_values(columns) else name_list(columns, "columns")


def _are_values(columns: Any) -> bool:
    if is_from(columns, "dask"):
        raise FwlError("Name the columns of a Dask frame, as in residualize(frame, ['a', 'b']).")
    if isinstance(columns, Mapping):
        return bool(columns)
    if isinstance(columns, list | tuple):
        return not is_names(columns)
    if is_from(columns, "pyarrow"):
        return hasattr(columns, "__len__")
    if is_from(columns, "pandas") and type(columns).__name__.endswith("Index"):
        return False  # it holds a frame's column labels
    if not hasattr(type(columns), "shape") or type(columns).__name__ == "DuckDBPyRelation":
        return False
    return len(columns.shape) > 0 and not is_names(columns)


def unpack(values: Any) -> tuple[dict[str, Any], Any, Callable[[np.ndarray], Any]]:
    """Raw columns by name, the pandas index if any, and the way back from an array with a row for each column."""
    if isinstance(values, Mapping) or hasattr(type(values), "columns"):
        table = Table(values)
        names = table.names[: len(values) if isinstance(values, Mapping) else values.shape[1]]
        if not names:
            raise FwlError("The values are a frame without columns. Pass at least one.")
        raws = {name: table.column(name) for name in names}
        return raws, table.index, lambda out: table.frame(dict(zip(names, out, strict=True)))
    if is_from(values, "pandas") and hasattr(values, "index"):
        name, index = values.name, values.index
        return {str(name): to_raw(values, name)}, index, lambda out: type(values)(out[0], index, name=name, copy=False)
    if is_from(values, "polars"):
        raws = {values.name: to_raw(values, values.name)}
        return raws, None, lambda out: type(values)(values.name, out[0], nan_to_null=True)
    array = _listed_numbers(values) if isinstance(values, list | tuple) else values
    if getattr(array, "ndim", 1) == 1:
        return {"values": to_raw(array, "values")}, None, lambda out: out[0]
    if not isinstance(array, np.ndarray):
        raise FwlError(f"The values must be an array, a Series or a frame, not {described(array)}.")
    if array.ndim != 2 or not array.shape[1]:
        raise FwlError(f"The values must have one row per input row and at least one column, not shape {array.shape}.")
    return {f"column {j}": to_raw(array[:, j], f"column {j}") for j in range(array.shape[1])}, None, np.transpose


def _listed_numbers(values: list[Any] | tuple[Any, ...]) -> np.ndarray:
    """A list of numbers, or of rows of numbers, as an array."""
    first = next((one for one in values if not isinstance(one, str)), None)
    if any(isinstance(one, str) for one in values) or not isinstance(first, Number | list | tuple | np.ndarray | None):
        raise FwlError(
            f"columns must be a list of names, or values as one array or frame, but this list holds {described(first)}."
        )
    try:
        return np.asarray(values)
    except ValueError:
        raise FwlError("The values must have the same number of columns in every row.") from None
