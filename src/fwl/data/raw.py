"""A column in its source's own type: a numpy array or an Arrow chunked array."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from fwl.errors import FwlError

if TYPE_CHECKING:
    import pyarrow as pa

# Numbers and truth values with no nulls may be numpy's. Everything else is Arrow's.
Raw: TypeAlias = "np.ndarray | pa.ChunkedArray"

WIDEST_DECIMAL = 38  # digits
# The types of polars that lie in memory as numpy's do.
_POLARS_NUMBERS = {"Float32", "Float64", *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))}


def is_from(value: object, library: str) -> bool:
    """Whether a value's class, or one it derives from, belongs to a library. It never imports the library."""
    return library in sys.modules and library in _libraries_behind(type(value))  # type: ignore[arg-type]


@lru_cache(maxsize=64)
def _libraries_behind(kind: type) -> frozenset[str]:
    return frozenset(base.__module__.partition(".")[0] for base in kind.__mro__)


def to_raw(values: Any, name: str) -> Raw:
    """Any one-dimensional container as a raw column, without a copy where its memory can be shared."""
    if type(values) is np.ndarray:
        return _from_numpy(values, name)
    if is_from(values, "pandas"):
        return _from_pandas(values, name)
    if is_from(values, "polars"):
        return _from_polars(values, name)
    if is_from(values, "pyarrow"):
        import pyarrow as pa

        return _plain(pa.chunked_array([values] if isinstance(values, pa.Array) else values), name)
    if isinstance(values, np.ma.MaskedArray):
        return _from_masked(values, name)
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    return _from_numpy(array, name)


def _from_polars(values: Any, name: str) -> Raw:
    import polars as pl

    is_plain = isinstance(values, pl.Series) and type(values.dtype).__name__ in _POLARS_NUMBERS
    if is_plain and values.n_chunks() == 1 and not values.null_count():
        return values.to_numpy()  # a view
    import pyarrow as pa

    if is_wide_integer(values.dtype):
        decimals = values.cast(pl.Decimal(WIDEST_DECIMAL, 0), strict=False)
        values = decimals if decimals.null_count() == values.null_count() else values.cast(pl.String)
    if values.dtype.is_object():
        return to_raw(values.to_list(), name)
    return _plain(pa.chunked_array(values), name)


def is_wide_integer(dtype: Any) -> bool:
    """Whether a polars type is an integer of 128 bits, which Arrow lacks."""
    return str(dtype) in ("Int128", "UInt128")


def _from_masked(values: np.ma.MaskedArray, name: str) -> Raw:
    import pyarrow as pa
    import pyarrow.compute as pc

    raw = _from_numpy(np.asarray(values.data), name)
    mask = np.ma.getmaskarray(values)
    if isinstance(raw, np.ndarray):
        return pa.chunked_array([pa.array(raw.astype(float) if raw.dtype == np.longdouble else raw, mask=mask)])
    return pc.if_else(mask, pa.scalar(None, raw.type), raw)


def _plain(column: pa.ChunkedArray, name: str) -> Raw:
    """An Arrow column in a type that can be hashed and sorted. What has no such type, a UUID or a tuple, is text."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        _check_codes(column, name)
    if types.is_run_end_encoded(kind):
        return _plain(pc.run_end_decode(column), name)
    if types.is_decimal(kind):
        return _from_decimals(column)
    if types.is_binary_view(kind):
        return column.cast(pa.large_binary())
    if isinstance(kind, pa.BaseExtensionType):
        from fwl.data.declared import PandasNotes, as_in_frame

        column = as_in_frame(column, pa.field(name, kind), PandasNotes())
    if types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return pa.chunked_array([[None if value is None else str(value) for value in column.to_pylist()]], pa.string())
    return column


def _from_decimals(column: pa.ChunkedArray) -> Raw:
    """Databases keep integers as decimals with no fraction. As integers, long ids stay exact in a formula."""
    import pyarrow as pa

    kind = column.type
    if kind.bit_width < 128:
        column = column.cast(pa.decimal128(kind.precision, kind.scale))
    if kind.scale == 0:
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    return column


def _check_codes(column: pa.ChunkedArray, name: str) -> None:
    """Arrow follows a category's code without looking whether it lies within the dictionary."""
    import pyarrow.compute as pc

    for chunk in column.chunks:
        ends = pc.min_max(chunk.indices).as_py()
        if ends["min"] is not None and (ends["min"] < 0 or ends["max"] >= len(chunk.dictionary)):
            raise _bad_codes(name)


def _bad_codes(name: str) -> FwlError:
    return FwlError(f"Column '{name}' is damaged: one of its codes stands for no category. Build or read it again.")


def _from_numpy(array: np.ndarray, name: str) -> Raw:
    if array.ndim != 1:
        raise FwlError(f"Column '{name}' must be one-dimensional, but its shape is {array.shape}.")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "cV":
        raise FwlError(f"Column '{name}' holds {array.dtype} values; use real numbers or text.")
    import pandas as pd
    import pyarrow as pa

    if array.dtype.kind in "Mm":
        return pa.chunked_array([pa.array(pd.Series(array))])
    from fwl.data.objects import from_objects

    return to_raw(from_objects(array.astype(object, copy=False), name), name)


def _from_pandas(values: Any, name: str) -> Raw:
    import pandas as pd

    if isinstance(values, pd.DataFrame):
        raise FwlError(f"The data has {values.shape[1]} columns named '{name}'. Rename or drop all but one.")
    if isinstance(values.dtype, np.dtype | pd.SparseDtype):
        return _from_numpy(np.asarray(getattr(values, "values", values)), name)
    import pyarrow as pa

    array = getattr(values, "array", values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = to_arrow(_from_pandas(array.categories, name)).combine_chunks()
        indices = pa.array(array.codes, mask=array.codes < 0)
        try:
            return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, categories, ordered=True)])
        except pa.ArrowIndexError:
            raise _bad_codes(name) from None
    if isinstance(values.dtype, pd.PeriodDtype):
        return _from_pandas(array.to_timestamp(), name)
    if isinstance(values.dtype, pd.IntervalDtype):
        from fwl.data.objects import as_texts

        return to_raw(as_texts(np.asarray(array)), name)
    return to_raw(pa.array(array), name)


def period_type(values: Any) -> Any:
    """The pandas type of a container of periods, or of categories that are periods; otherwise None."""
    if type(values) is np.ndarray or not is_from(values, "pandas"):
        return None
    import pandas as pd

    kind = getattr(values.dtype, "categories", values).dtype
    return kind if isinstance(kind, pd.PeriodDtype) else None


def to_arrow(raw: Raw) -> pa.ChunkedArray:
    """The column as an Arrow chunked array."""
    import pyarrow as pa

    if not isinstance(raw, np.ndarray):
        return raw
    if raw.dtype.kind not in "iuf" or not raw.dtype.isnative:
        return pa.chunked_array([raw])
    # Arrow's own conversion imports pandas, which takes a fifth of a command's time.
    buffers = [None, pa.py_buffer(np.ascontiguousarray(raw))]
    return pa.chunked_array([pa.Array.from_buffers(pa.from_numpy_dtype(raw.dtype), len(raw), buffers)])


def is_text(kind: pa.DataType) -> bool:
    """Whether it is one of Arrow's three types of text."""
    import pyarrow as pa

    return kind in (pa.string(), pa.large_string(), pa.string_view())


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Categories as the values that they stand for. Other columns are unchanged."""
    if kind_of(column) != "category":
        return column
    import pyarrow as pa

    if pa.types.is_string_view(column.type.value_type):  # as polars gives them; Arrow cannot pick among those
        column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
    return column.cast(column.type.value_type)


def kind_of(raw: Raw) -> Literal["number", "time", "category", "text"]:
    """What a column holds. A category is one that its type declares as such."""
    if isinstance(raw, np.ndarray):
        return "number"
    from pyarrow import types

    kind = raw.type
    if types.is_dictionary(kind):
        return "category"
    if types.is_temporal(kind):
        return "time"
    numeric = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal, types.is_null)
    return "number" if any(test(kind) for test in numeric) else "text"


def shared_values(chunk: pa.Array) -> np.ndarray:
    """The memory of a fixed-width Arrow array as numpy sees it. What lies under a null is arbitrary."""
    from pyarrow import types

    kind = "f" if types.is_floating(chunk.type) else "u" if types.is_unsigned_integer(chunk.type) else "i"
    dtype = np.dtype(f"{kind}{chunk.type.bit_width // 8}")
    if not len(chunk):
        return np.empty(0, dtype)
    return np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * dtype.itemsize)


def present(raw: pa.ChunkedArray) -> np.ndarray | None:
    """Which rows of an Arrow column are not null; None if all."""
    if not raw.null_count:
        return None
    flags = raw.is_valid()
    return np.concatenate([_truths(chunk) for chunk in getattr(flags, "chunks", [flags]) if len(chunk)])


def _truths(flags: pa.BooleanArray) -> np.ndarray:
    """Arrow's bits as numpy's bytes. Its own cast is far slower, and its to_numpy would import pandas."""
    first_byte, skipped = divmod(flags.offset, 8)
    packed = np.frombuffer(flags.buffers()[1], np.uint8, offset=first_byte)
    return np.unpackbits(packed, count=skipped + len(flags), bitorder="little")[skipped:].view(bool)


def take(raw: Raw, positions: np.ndarray) -> Raw:
    """The values at some positions."""
    if isinstance(raw, np.ndarray):
        return raw[positions]
    import pyarrow as pa

    # As pa.array would import pandas.
    buffer = pa.py_buffer(np.ascontiguousarray(positions, np.int64))
    return raw.take(pa.Array.from_buffers(pa.int64(), len(positions), [None, buffer]))


def concatenate(raws: Sequence[Raw]) -> Raw:
    """Stretches of one column, end to end, in a type that holds them all."""
    raws = [raw for raw in raws if len(raw)] or raws[:1]
    if all(isinstance(raw, np.ndarray) for raw in raws):
        return np.concatenate(raws)
    import pyarrow as pa

    columns = [to_arrow(raw) for raw in raws]
    if len({column.type for column in columns}) > 1:
        columns = [decoded(column) for column in columns]
    tables = [pa.table([column], names=["values"]) for column in columns]
    return pa.concat_tables(tables, promote_options="permissive").column(0)


def to_list(raw: Raw) -> list[Any]:
    """The values as Python objects."""
    if isinstance(raw, np.ndarray):
        return raw.tolist()
    try:
        return raw.to_pylist()
    except OverflowError:
        raise FwlError(
            f"A column of type {raw.type} holds a time outside the years 1 to 9999. Correct it, or make it missing."
        ) from None


def sort_order(raw: Raw) -> np.ndarray:
    """Positions in ascending order: a declared order of categories, else that of the values."""
    if isinstance(raw, np.ndarray):
        return np.argsort(raw, kind="stable")
    import pyarrow.compute as pc

    if kind_of(raw) == "category":
        raw = raw.unify_dictionaries().combine_chunks().indices
    return shared_values(pc.sort_indices(raw)).astype(np.intp)
