"""Numeric columns, read a window at a time so that none is ever copied whole."""

from __future__ import annotations

import math
from bisect import bisect_right
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from fwl.data.raw import Raw, present, shared_values, to_raw

if TYPE_CHECKING:
    import pyarrow as pa

# A column's precision is judged from about this many rows.
_JUDGED_ROWS = 128
_DOUBLE_BITS = 53
_SINGLE_BITS = 24
# What numpy and Arrow call the two types.
_SINGLE_TYPES, _DOUBLE_TYPES = ("f", "float"), ("d", "double")
# A value that needs more bits than this fills single precision.
_MANY_BITS = 20
# Among doubles, it takes this many distinct values that fill single precision to rule out chance.
_WITNESSES = 3
# Values that end after this many decimals were rounded to them. With fewer they are taken as exact, as prices are.
_ROUNDED_DECIMALS = range(4, 11)
# Values within this many of their last place are counts of a small unit, such as basis points, and are exact too.
_FEW_STEPS = 1000


class NumericView:
    """A column of numbers, left in its source's memory and read as doubles a window at a time.

    Attributes:
        present: Which rows are not null; None if all.
        arrays: The source's own arrays, in order: one for numpy, and one per chunk for Arrow.
        direct: The whole column, if kernels can read it where it lies; else None.
    """

    def __init__(self, raw: Raw) -> None:
        self.raw = raw
        self.present = None if isinstance(raw, np.ndarray) else present(raw)
        self.arrays = [raw] if isinstance(raw, np.ndarray) else _shared_arrays(raw)
        self._starts = [0, *accumulate(map(len, self.arrays))]  # of each array, and then the end of the last
        first = self.arrays[0]
        is_direct = len(self.arrays) == 1 and first.dtype == np.float64 and first.flags.c_contiguous
        self.direct = first if is_direct else None

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def single_precision(self) -> bool:
        """Whether the values were ever rounded to single precision."""
        return was_single(self.raw)

    def window(self, start: int, stop: int) -> np.ndarray:
        """Rows start..stop as contiguous doubles. Do not write to them; missing rows hold anything."""
        count = len(self.arrays)
        if count == 1:
            return np.ascontiguousarray(self.arrays[0][start:stop], np.float64)
        first = min(bisect_right(self._starts, start), count) - 1
        end = max(min(bisect_right(self._starts, stop - 1), count), first + 1)
        slices = []
        for index in range(first, end):
            offset = self._starts[index]
            slices.append(self.arrays[index][max(start - offset, 0) : stop - offset])
        joined = slices[0] if len(slices) == 1 else np.concatenate(slices)
        return np.ascontiguousarray(joined, np.float64)

    def at(self, rows: np.ndarray | None) -> np.ndarray:
        """A fresh array of the values in some rows (all, if None), with NaN for nulls."""
        values = self.window(0, len(self))
        if self.present is not None:
            values = np.where(self.present, values, np.nan)
        elif rows is None:
            values = values.copy()
        return values if rows is None else values.take(rows)


def simplest(raw: Raw) -> Raw:
    """An Arrow column as a numpy view, where it is one array of floats without nulls."""
    if isinstance(raw, np.ndarray) or raw.num_chunks != 1 or raw.null_count or str(raw.type) not in ("double", "float"):
        return raw
    return shared_values(raw.chunk(0))


def doubles(raw: Raw) -> np.ndarray:
    """Numbers as contiguous doubles, with NaN for nulls. Do not write to them."""
    if isinstance(raw, np.ndarray):
        return np.ascontiguousarray(raw, np.float64)
    numbers = NumericView(to_raw(raw, ""))
    return numbers.window(0, len(numbers)) if numbers.present is None else numbers.at(None)


def doubles_at(raw: Raw, rows: np.ndarray) -> np.ndarray:
    """The numbers in some rows, given in rising order, as doubles with NaN for nulls."""
    raw = simplest(raw)
    if isinstance(raw, np.ndarray):
        return doubles(raw[rows])
    # Arrow's own `take` would first join the chunks.
    values, start, done = np.empty(len(rows)), 0, 0
    for chunk in raw.chunks:
        end = int(rows.searchsorted(start + len(chunk)))
        if end > done:
            values[done:end] = doubles(chunk.take(rows[done:end] - start))
        start, done = start + len(chunk), end
    return values


def was_single(raw: Raw) -> bool:
    """Whether numbers were rounded to single precision, even if they have since been widened to doubles.

    The sign of it is that values fill the 24 bits and never need more. Whole numbers and halves are taken as exact,
    except that single precision cannot hold the large ones.
    """
    kind = _type_name(raw)
    stored_single = kind in _SINGLE_TYPES
    if not len(raw) or not (stored_single or kind in _DOUBLE_TYPES):
        return False
    # The first value usually settles it.
    first = float(raw[0]) if isinstance(raw, np.ndarray) else raw[0].as_py()
    if _needs_more_bits(first, _SINGLE_BITS):
        return False
    if stored_single and _needs_more_bits(first, _MANY_BITS) and first % 0.5:
        return True
    values = spaced_values(raw)
    if not len(values):
        return stored_single
    if exceeds_single(values).any():
        return False
    filling = values[_fills_single(values)]
    if stored_single:
        return bool(len(filling) or np.abs(values).max() > 2**_SINGLE_BITS)
    return len(set(filling.tolist())) >= _WITNESSES


def single_in_stretches(raw: Raw, rows: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """What `was_single` says of a column, for each stretch `rows[start:stop]` by the values in it alone."""
    kind = _type_name(raw)
    if kind not in _SINGLE_TYPES + _DOUBLE_TYPES:
        return np.zeros(len(starts), bool)

    def values_in(some_rows: np.ndarray) -> np.ndarray:
        if isinstance(raw, np.ndarray):  # which needs no order
            return doubles(raw[some_rows])
        values, rising = np.empty(len(some_rows)), np.argsort(some_rows)
        values[rising] = doubles_at(raw, some_rows[rising])
        return values

    def any_in_stretch(marks: np.ndarray) -> np.ndarray:
        running = np.concatenate([[0], marks.cumsum()])
        return running[stops] > running[starts]

    # The last value usually settles it.
    if exceeds_single(values_in(rows[stops - 1])).all():
        return np.zeros(len(starts), bool)
    values = values_in(rows)
    too_large = (np.abs(values) > 2**_SINGLE_BITS) & (kind in _SINGLE_TYPES)
    return any_in_stretch(_fills_single(values) | too_large) & ~any_in_stretch(exceeds_single(values))


def _type_name(raw: Raw) -> str:
    return raw.dtype.char if isinstance(raw, np.ndarray) else str(raw.type)


def exceeds_single(values: np.ndarray) -> np.ndarray:
    """Which doubles need more bits than single precision has."""
    return values.view(np.int64) & _bits_beyond(_SINGLE_BITS) != 0


def _fills_single(values: np.ndarray) -> np.ndarray:
    """Which doubles use the last bits of single precision, and are no whole numbers or halves."""
    in_halves = 2 * values
    return (values.view(np.int64) & _bits_beyond(_MANY_BITS) != 0) & (in_halves != np.rint(in_halves))


def decimal_step(values: np.ndarray) -> float:
    """The last decimal place, such as 1e-6, to which some doubles were rounded; 0 if they were not."""
    slack = 4 * np.spacing(np.abs(values))
    for decimals in range(_ROUNDED_DECIMALS.stop):
        if (np.abs(values.round(decimals) - values) <= slack).all():
            step = 10.0**-decimals
            return step if decimals in _ROUNDED_DECIMALS and np.abs(values).max() > _FEW_STEPS * step else 0.0
    return 0.0


def spaced_values(raw: Raw) -> np.ndarray:
    """A few values from all along a column, less those that tell nothing of its precision: zeros and missing ones."""
    step = len(raw) // _JUDGED_ROWS | 1  # odd, so as not to keep time with the periods of most panels
    values = doubles(raw[::step]) if isinstance(raw, np.ndarray) else _spaced_arrow_values(raw, step)
    return values[np.isfinite(values) & (values != 0)]


def _spaced_arrow_values(raw: pa.ChunkedArray, step: int) -> np.ndarray:
    # `take` with numpy's positions would import pandas, which is a quarter of a small command's time.
    return np.array([raw[row].as_py() for row in range(0, len(raw), step)], np.float64)


def _bits_beyond(bits: int) -> int:
    """A mask of the last bits of a double, which are zero if this many are enough to hold it."""
    return (1 << (_DOUBLE_BITS - bits)) - 1


def _needs_more_bits(value: float | None, bits: int) -> bool:
    return value is not None and math.isfinite(value) and math.frexp(value)[0] * 2**bits % 1 != 0


def _shared_arrays(raw: pa.ChunkedArray) -> list[np.ndarray]:
    import pyarrow as pa

    if not (pa.types.is_integer(raw.type) or pa.types.is_floating(raw.type)):
        raw = raw.cast(pa.int8() if pa.types.is_boolean(raw.type) else pa.float64())
    return [shared_values(chunk) for chunk in raw.chunks if len(chunk)] or [np.empty(0)]
