"""A numpy array of Python objects, typed by all of its values.

Arrow takes the type from the first value and bends the others to it, so the order of the rows would decide the model.
"""

from __future__ import annotations

from datetime import UTC, date, datetime, time
from decimal import Decimal
from numbers import Integral, Real
from types import NoneType

import numpy as np
import pandas as pd
import pyarrow as pa

from fwl.errors import BadValues

_TRUTH_VALUES = (bool, np.bool_)
_NUMBERS = (Real, Decimal, np.bool_)


def from_objects(objects: np.ndarray, name: str) -> np.ndarray | pa.Array | pa.ChunkedArray:
    """Numbers if they all are, with `True` as 1; times if they all are; and for any other mixture, their text."""
    converted = _converted(objects)
    # Arrow refuses a stray among text or numbers, but among times it drops clocks and takes numbers for ticks.
    if converted is not None and (not pa.types.is_temporal(converted.type) or _are_alike(objects)):
        return converted
    types = set(map(type, objects[pd.notna(objects)]))
    if all(map(_is_number, types)):
        return _from_numbers(objects, whole=all(issubclass(kind, (Integral, np.bool_)) for kind in types))
    if any(map(_is_number, types)):
        return as_texts(objects)
    if all(issubclass(kind, date) for kind in types) and any(issubclass(kind, datetime) for kind in types):
        converted = _converted(_as_timestamps(objects, name))
    return as_texts(objects) if converted is None else converted


def as_texts(objects: np.ndarray) -> pa.Array:
    """Each object as it prints, with null for a missing one."""
    return pa.array([str(value) for value in objects], pa.string(), mask=pd.isna(objects))


def _converted(objects: np.ndarray) -> pa.Array | pa.ChunkedArray | None:
    """Arrow's own conversion; None if it refuses."""
    try:
        return pa.array(objects, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return None


def _are_alike(times: np.ndarray) -> bool:
    """Whether times are all of one class and one zone. It is quick, and may say no where they are."""
    types = set(map(type, times)) - {NoneType}
    if len(types) > 1:
        return False
    if not any(issubclass(kind, datetime) for kind in types):
        return True
    return len({id(moment.tzinfo) for moment in times if moment is not None}) == 1


def _is_number(kind: type) -> bool:
    return issubclass(kind, _NUMBERS) and kind is not np.timedelta64  # which numpy counts among the integers


def _from_numbers(numbers: np.ndarray, *, whole: bool) -> np.ndarray | pa.Array | pa.ChunkedArray:
    """Numbers of several classes. Whole ones too long for Arrow are ids, which doubles would merge."""
    numbers = np.array([int(value) if isinstance(value, _TRUTH_VALUES) else value for value in numbers], dtype=object)
    if (converted := _converted(numbers)) is not None:
        return converted
    return as_texts(numbers) if whole else pd.Series(numbers).to_numpy(np.float64, na_value=np.nan)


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
