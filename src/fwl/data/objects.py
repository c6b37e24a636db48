"""A numpy array of Python objects, typed by all of its values.

Arrow takes the type from the first value and bends the others to it, so the order of the rows would decide the model.
"""

from __future__ import annotations

from datetime import UTC, date, datetime, time
from decimal import Decimal
from numbers import Integral, Real

import numpy as np
import pandas as pd
import pyarrow as pa

from fwl.errors import BadValues

# What pandas, which is quick at it, calls values that Arrow types alike in any order.
_UNIFORM = ("string", "integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty")
_TRUTH_VALUES = (bool, np.bool_)
_NUMBERS = (Real, Decimal, np.bool_)


def from_objects(objects: np.ndarray, name: str) -> np.ndarray | pa.Array | pa.ChunkedArray:
    """Numbers if they all are, with `True` as 1; times if they all are; and for any other mixture, their text."""
    if pd.api.types.infer_dtype(objects) not in _UNIFORM:
        types = _types_in(objects)
        numeric = {kind for kind in types if _is_number(kind)}
        if numeric and numeric != types:
            return as_texts(objects)
        if numeric and not types.issubset(_TRUTH_VALUES):
            objects = _objects([int(value) if isinstance(value, _TRUTH_VALUES) else value for value in objects])
        elif all(issubclass(kind, date) for kind in types) and any(issubclass(kind, datetime) for kind in types):
            objects = _as_timestamps(objects, name)
    try:
        return pa.array(objects, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        types = _types_in(objects)
    # Integers too long for Arrow are ids, which doubles would merge.
    if all(map(_is_number, types)) and not all(issubclass(kind, Integral) for kind in types):
        return pd.Series(objects).to_numpy(np.float64, na_value=np.nan)
    return as_texts(objects)


def as_texts(objects: np.ndarray) -> pa.Array:
    """Each object as it prints, with null for a missing one."""
    return pa.array([str(value) for value in objects], pa.string(), mask=pd.isna(objects))


def _types_in(objects: np.ndarray) -> set[type]:
    return set(map(type, objects[pd.notna(objects)]))


def _is_number(kind: type) -> bool:
    return issubclass(kind, _NUMBERS) and kind is not np.timedelta64  # which numpy counts among the integers


def _objects(values: list[object]) -> np.ndarray:
    return np.array(values, dtype=object)


def _as_timestamps(times: np.ndarray, name: str) -> np.ndarray:
    """Dates and timestamps on one clock: a date is its midnight, and several zones become UTC."""
    known = pd.notna(times)
    moments = [value if isinstance(value, datetime) else datetime.combine(value, time()) for value in times[known]]
    zones = {moment.tzinfo and str(moment.tzinfo) for moment in moments}
    if len(zones) > 1:
        if None in zones:
            message = f"Column '{name}' mixes times with and without a time zone. Write them all one way."
            raise BadValues(message, column=name)
        moments = [moment.astimezone(UTC) for moment in moments]
    timestamps = np.full(len(times), None)
    timestamps[known] = moments
    return timestamps
