"""Small Arrow helpers. `pa.array` and `pa.scalar` import pandas, which takes longer than a small regression."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Column: TypeAlias = pa.Array | pa.ChunkedArray

FIRST_FEW = 64  # values that are tried before a whole column is


def strings(values: Iterable[str | None]) -> pa.Array:
    """A string array, without pandas."""
    values = list(values)
    encoded = [(value or "").encode(errors="replace") for value in values]
    offsets = array("i", accumulate(map(len, encoded), initial=0))
    texts = pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
    if None not in values:
        return texts
    absent = pa.py_buffer(bytes(value is None for value in values))
    return null_where(pa.Array.from_buffers(pa.uint8(), len(values), [None, absent]).cast(pa.bool_()), texts)


def floats(values: Any) -> pa.Array:
    """An array of numbers, with null for NaN, without pandas."""
    numbers = np.ascontiguousarray(values, float)
    present = np.packbits(~np.isnan(numbers), bitorder="little")
    return pa.Array.from_buffers(pa.float64(), len(numbers), [pa.py_buffer(present), pa.py_buffer(numbers)])


def scalar(value: object, kind: pa.DataType | None = None) -> pa.Scalar:
    """A scalar of the given type (text by default), without pandas."""
    return strings([str(value)]).cast(kind or pa.string())[0]


def null_where(mask: Column, values: Column) -> Column:
    """`values` with nulls where `mask` holds."""
    return pc.if_else(mask, pa.nulls(1, values.type)[0], values) if some(mask) else values


def some(mask: Column) -> bool:
    """Whether any entry is true."""
    return bool(pc.any(mask).as_py())


def every(mask: Column) -> bool:
    """Whether all entries but the nulls are true."""
    return bool(pc.all(mask, min_count=0).as_py())


def first(mask: Column) -> int:
    """The position of the first true entry, or -1."""
    return int(pc.index(mask, scalar(True, pa.bool_())).as_py())


def matches(values: Column, pattern: str) -> Column:
    """Which values match a regular expression in full."""
    return pc.match_substring_regex(values, f"^(?:{pattern})$")


def all_match(values: Column, pattern: str) -> bool:
    """Whether all values but the nulls match in full. The first few usually tell if they do not."""
    return every(matches(values[:FIRST_FEW], pattern)) and every(matches(values, pattern))


def try_cast(values: Column, kind: pa.DataType) -> Column | None:
    """The values as `kind`, or None if one does not convert."""
    try:
        values[:FIRST_FEW].cast(kind)  # Arrow builds a message for every failure, so fail early where possible
        return values.cast(kind)
    except pa.ArrowInvalid:
        return None


def joined(left: pa.Table, right: pa.Table) -> pa.Table:
    """Two tables of the same rows side by side, with the metadata of the left."""
    if not right.num_columns:
        return left
    # Appending one column at a time would copy the schema for each.
    schema = pa.schema([*left.schema, *right.schema], left.schema.metadata)
    return pa.Table.from_arrays([*left.columns, *right.columns], schema=schema)
