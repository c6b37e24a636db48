"""What `residualize` is given: the names of columns, or values that the caller holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from fwl.checks import described, is_names, name_list
from fwl.data.raw import Raw, is_from, kind_of, to_raw
from fwl.data.sources.source import MemorySource
from fwl.data.table import Table
from fwl.errors import BadValues, DataChanged, FwlError
from fwl.projection.grouped.signal import Signal, named_signal
from fwl.sample.sample import Sample

# Gives an array with a row for each column the form in which the caller holds those columns.
Restore = Callable[[np.ndarray], Any]


def given_signals(sample: Sample, columns: Any) -> tuple[list[Signal], Restore | None]:
    """The signals, and what gives their results the caller's form if they are values and not names."""
    if names := names_in(columns):
        return named_signals(sample, names), None
    _catch_up(sample, [])
    held = _unpack(columns)
    own_index = None if sample.streamed else sample.partition().values.table.index
    if held.pandas_index is not None and own_index is not None and not held.pandas_index.equals(own_index):
        raise FwlError("The values have another index than the data. Reindex them, or pass a plain array.")
    bounds = np.cumsum([0, *(scan.rows for scan in sample.scans)]).tolist()
    return [_held_signal(name, raw, bounds) for name, raw in held.columns.items()], held.restore


def named_signals(sample: Sample, names: list[str]) -> list[Signal]:
    """The signals in some columns of the data."""
    _catch_up(sample, names)
    return [named_signal(name) for name in names]


def _held_signal(name: str, raw: Raw, bounds: list[int]) -> Signal:
    """The signal in a column of values, of which partition p has those from `bounds[p]` to `bounds[p + 1]`."""
    if len(raw) != bounds[-1]:
        raise FwlError(f"The values have {len(raw):,} rows, but the data has {bounds[-1]:,}. Pass one for each.")
    if kind_of(raw) != "number":
        raise BadValues(f"'{name}' must be numeric to be residualized. Convert it to numbers.", column=name)
    return Signal(name, read=lambda partition: raw[bounds[partition.position] : bounds[partition.position + 1]])


def _catch_up(sample: Sample, names: list[str]) -> None:
    """Take in named columns that the caller's frame has gained, and refuse where its changes would go unnoticed."""
    if not isinstance(sample.source, MemorySource):
        return
    table = sample.source.table({})
    edited = [name for name in names if table.edited(name)]
    for name in edited:
        if name in table.names:
            raise DataChanged(
                f"Column '{name}' has changed since this Projection first saw it. Pass its values, as in "
                f"residualize(data['{name}']), or build the Projection again."
            )
    # New columns and held values come from outside the snapshot, and must still line up with its rows.
    if edited or not names:
        for name in sample.needs(sample.rules.roles):
            if table.edited(name):
                raise DataChanged(
                    f"The data's column '{name}' changed after this Projection was built. Build it again."
                )
        if table.reordered():
            raise DataChanged("The data's rows changed after this Projection was built. Build it again.")
    for name in edited:
        table.refresh(name)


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


class _HeldValues(NamedTuple):
    """Values that the caller holds."""

    columns: dict[str, Raw]
    restore: Restore
    pandas_index: Any = None


def _unpack(values: Any) -> _HeldValues:
    """The columns of a frame, a Series, an array or a list."""
    if isinstance(values, Mapping) or hasattr(type(values), "columns"):
        table = Table(values)
        names = table.names[: len(values) if isinstance(values, Mapping) else values.shape[1]]
        if not names:
            raise FwlError("The values are a frame without columns. Pass at least one.")
        columns = {name: table.column(name) for name in names}
        return _HeldValues(columns, lambda out: table.frame(dict(zip(names, out, strict=True))), table.index)
    if is_from(values, "pandas") and hasattr(values, "index"):
        name, index = values.name, values.index
        columns = {str(name): to_raw(values, name)}
        return _HeldValues(columns, lambda out: type(values)(out[0], index, name=name, copy=False), index)
    if is_from(values, "polars"):
        columns = {values.name: to_raw(values, values.name)}
        return _HeldValues(columns, lambda out: type(values)(values.name, out[0], nan_to_null=True))
    array = _listed_numbers(values) if isinstance(values, list | tuple) else values
    if getattr(array, "ndim", 1) == 1:
        return _HeldValues({"values": to_raw(array, "values")}, lambda out: out[0])
    if not isinstance(array, np.ndarray):
        raise FwlError(f"The values must be an array, a Series or a frame, not {described(array)}.")
    if array.ndim != 2 or not array.shape[1]:
        raise FwlError(f"The values must have one row per input row and at least one column, not shape {array.shape}.")
    columns = {f"column {j}": to_raw(array[:, j], f"column {j}") for j in range(array.shape[1])}
    return _HeldValues(columns, np.transpose)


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
