"""What an Arrow schema says of a column beyond its plain type: periods, intervals, ordered categories, an index.

Arrow knows pandas' own types only once pandas has registered them. They are recognised here either way, so that a file
means the same in every process.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from fwl.errors import FwlError, warn

_NAME, _SETTINGS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_PERIOD, _INTERVAL = b"pandas.period", b"pandas.interval"


@contextmanager
def _refusing_damage(what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise FwlError(f"The data's schema is damaged in {what} ({str(error)[:80]}). Save it again.") from error


@dataclass(frozen=True)
class PandasNotes:
    """What pandas noted in the schema of a frame that it saved."""

    categories: frozenset[str] = frozenset()  # the columns that were categorical
    index: tuple[str, ...] = ()  # the columns that were the index
    range_name: str | None = None  # a named RangeIndex, which is stored in no column
    range_values: range = range(0)

    @staticmethod
    def of(schema: pa.Schema) -> PandasNotes:
        """The notes in a schema; empty if pandas did not write it."""
        text = (schema.metadata or {}).get(b"pandas")
        with _refusing_damage("what pandas noted of the table"):
            return _parse_notes(text) if text else PandasNotes()

    def range_column(self, names: list[str], rows: int) -> str | None:
        """The name of the RangeIndex, if it is a further column of a table with these names and this many rows."""
        fits = self.range_name not in names and len(self.range_values) == rows
        return self.range_name if fits else None


@lru_cache(maxsize=16)
def _parse_notes(text: bytes) -> PandasNotes:
    notes = json.loads(text)
    columns, levels = notes.get("columns", ()), notes.get("index_columns", ())
    categorical = [column for column in columns if column.get("pandas_type") == "categorical"]
    categories = frozenset(str(column.get("field_name", column.get("name"))) for column in categorical)
    for level in levels:
        if isinstance(level, dict) and isinstance(level.get("name"), str):
            values = range(level["start"], level["stop"], level["step"])
            return PandasNotes(categories, range_name=level["name"], range_values=values)
    return PandasNotes(categories, index=tuple(level for level in levels if isinstance(level, str)))


def notice_lost_categories(name: str, kind: pa.DataType, notes: PandasNotes) -> None:
    """Parquet keeps categories only of text, and every reader finds numbers in a column that was saved from others."""
    if name in notes.categories and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        warn(f"'{name}' was saved from categories, but the file holds it as numbers. For categories write C({name}).")


def range_array(values: range) -> pa.Array:
    """A range as a column, without importing pandas."""
    numbers = np.arange(values.start, values.stop, values.step, dtype=np.int64)
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)])


def with_range_as_column(metadata: dict[bytes, bytes], name: str) -> dict[bytes, bytes]:
    """A schema's metadata, amended so that pandas finds its RangeIndex in the column `name`."""
    notes = json.loads(metadata[b"pandas"])
    column = {"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    notes |= {"index_columns": [name], "columns": [*notes.get("columns", ()), column]}
    return metadata | {b"pandas": json.dumps(notes).encode()}


def as_in_frame(values: Any, field: pa.Field, notes: PandasNotes) -> Any:
    """A stored column as fwl reads it from the frame that was saved.

    A period is its first moment, an interval is text, and pandas' categories keep their order.
    """
    if field.name in notes.categories:
        values = in_declared_order(values)
    held = _pandas_values(values, field)
    if held is None:
        return values
    return pa.chunked_array([pa.array(held.to_timestamp()) if hasattr(held, "to_timestamp") else _texts(held)])


def as_shown(values: Any, field: pa.Field) -> Any:
    """Periods, intervals and UUIDs as the text that a person reads. Other columns are unchanged."""
    held = _pandas_values(values, field)
    if held is not None:
        return _texts(held)
    if isinstance(values.type, pa.BaseExtensionType):
        return pa.array([None if value is None else str(value) for value in values.to_pylist()], pa.string())
    return values


def in_declared_order(values: Any) -> Any:
    """Categories, marked as being in the order of their dictionary. Other columns are unchanged."""
    kind = values.type
    if not pa.types.is_dictionary(kind) or kind.ordered:
        return values
    chunks = [
        pa.DictionaryArray.from_arrays(chunk.indices, chunk.dictionary, ordered=True, safe=False)
        for chunk in getattr(values, "chunks", [values])
    ]
    return pa.chunked_array(chunks, pa.dictionary(kind.index_type, kind.value_type, ordered=True))


def _pandas_values(values: Any, field: pa.Field) -> Any:
    """A PeriodIndex or an IntervalIndex, if the field is of either type; else None."""
    about = field.metadata or {}
    if isinstance(field.type, pa.ExtensionType):
        about = {_NAME: field.type.extension_name.encode(), _SETTINGS: field.type.__arrow_ext_serialize__()}
    if about.get(_NAME) not in (_PERIOD, _INTERVAL):
        return None
    import pandas as pd

    with _refusing_damage(f"the type of '{field.name}'"):
        settings = json.loads(about[_SETTINGS])
        stored = values.cast(getattr(values.type, "storage_type", values.type))
        if about[_NAME] == _PERIOD:
            return pd.PeriodIndex.from_ordinals(np.asarray(stored.fill_null(pd.NaT.value)), freq=settings["freq"])
        left, right = (side.to_pandas() for side in stored.flatten())
        return pd.IntervalIndex.from_arrays(left, right, closed=settings["closed"])


def _texts(index: Any) -> pa.Array:
    return pa.array([str(value) for value in index], pa.string(), mask=index.isna())
