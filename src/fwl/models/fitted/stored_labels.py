"""An id's labels in a saved file."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from fwl.data.container import ContainerWriter, Entry
from fwl.data.raw import Raw, is_text, shared_values, to_arrow
from fwl.data.read.arrays import strings
from fwl.errors import FwlError

_UNITS = ("s", "ms", "us", "ns")
# How each type of number lies in the file, and its type in memory.
_NUMBERS = {
    "boolean": ("<i8", np.bool_),
    "int64": ("<i8", np.int64),
    "uint64": ("<u8", np.uint64),
    "float64": ("<f8", np.float64),
}
_TYPES = (*_NUMBERS, "text", "bytes", "decimal", "date", "time", "timestamp", "duration")


def labels_entry(labels: Raw, name: str, writer: ContainerWriter) -> dict[str, Any]:
    """What stands for some labels in the header."""
    column, types = to_arrow(labels), pa.types
    kind = column.type

    def numbers(own_type: pa.DataType, stored: str = "<i8") -> list[int]:
        return writer.put(shared_values(column.cast(own_type).combine_chunks()), stored)

    if is_text(kind):
        return {"type": "text", "values": column.to_pylist()}
    if types.is_decimal(kind):  # no float could hold every decimal
        return {"type": "decimal", "values": [f"{label:f}" for label in column.to_pylist()]}
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        return {"type": "bytes", "values": [label.hex() for label in column.to_pylist()]}
    if kind == pa.uint64():
        return {"type": "uint64", "values": numbers(kind, "<u8")}
    if types.is_boolean(kind) or types.is_integer(kind):
        return {"type": "boolean" if types.is_boolean(kind) else "int64", "values": numbers(pa.int64())}
    if types.is_floating(kind):
        return {"type": "float64", "values": numbers(pa.float64(), "<f8")}
    if types.is_date(kind):
        return {"type": "date", "values": numbers(pa.date32())}
    if types.is_time(kind):
        return {"type": "time", "values": numbers(pa.time64("ns"))}
    if types.is_timestamp(kind):
        return {"type": "timestamp", "unit": kind.unit, "zone": kind.tz, "values": numbers(kind)}
    if types.is_duration(kind):
        return {"type": "duration", "unit": kind.unit, "values": numbers(kind)}
    raise FwlError(f"'{name}' holds ids of type {kind}, which cannot be saved. Convert them to text or numbers.")


def read_labels(entry: Entry) -> Raw:
    """The labels that an entry stands for."""
    kind, values = entry["type"].choice(_TYPES), entry["values"]
    if kind in _NUMBERS:
        stored, own = _NUMBERS[kind]
        numbers: np.ndarray = values.array(None, stored).astype(own, copy=False)
        if not np.isfinite(numbers).all():
            raise values.wrong("has a label that is no finite number")
        return numbers
    if kind in ("text", "bytes", "decimal") and not values.texts():
        raise values.wrong("is empty")
    try:
        if kind == "text":
            return pa.chunked_array([strings(values.texts()).cast(pa.large_string())])
        if kind == "decimal":
            return pa.chunked_array([list(map(_decimal, values.texts()))])
        if kind == "bytes":
            return pa.chunked_array([list(map(bytes.fromhex, values.texts()))], pa.binary())
        counts = to_arrow(values.array(None, "<i8"))
        return counts.cast(pa.int32()).cast(pa.date32()) if kind == "date" else counts.cast(_time_type(entry, kind))
    except FwlError:
        raise
    except ValueError:
        raise values.wrong(f"has a label that is not of type {kind}") from None


def _decimal(text: str) -> Decimal:
    if not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text):
        raise ValueError(text)
    return Decimal(text)


def _time_type(entry: Entry, kind: str) -> pa.DataType:
    if kind == "time":
        return pa.time64("ns")
    unit = entry["unit"].choice(_UNITS)
    if kind == "duration":
        return pa.duration(unit)
    return pa.timestamp(unit, read_zone(entry["zone"]))


def read_zone(entry: Entry) -> str | None:
    """The name of a time zone, which must not lead out of the folder of zones."""
    if entry.is_null:
        return None
    if not re.fullmatch(r"[\w+:-][\w/+:-]*", entry.of(str), re.ASCII):
        raise entry.wrong("is no time zone")
    return entry.of(str)
