"""Signals: numeric columns that each have their own missing rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl.data.numbers import Numbers
from fwl.data.raw import Raw, kind_of, shared_values, to_raw
from fwl.errors import FwlError
from fwl.model.chunk import Chunk
from fwl.model.columns import Column
from fwl.model.variable import Variable, column
from fwl.projection.factor import noise_of


@dataclass(frozen=True, eq=False)
class Signal(Column):
    """A column that is NaN or infinite where it is missing. It plays no part in fixing the sample."""

    read: Callable[[Chunk], Raw] | None = None  # its values in all of a partition's rows
    reads: tuple[Variable, ...] = ()
    fixed: Raw = None  # the same, once it is tied to one partition

    @property
    def variables(self) -> list[Variable]:
        return list(self.reads)

    def raw(self, chunk: Chunk) -> Raw:
        """Its values in all of a partition's rows."""
        if self.read is None:
            return self.fixed
        read = self.read
        return chunk.remember(self, lambda: simplest(read(chunk)))

    def tied(self, chunk: Chunk) -> Signal:
        """The same signal for this partition alone."""
        if self.read is None:
            return self
        raw = simplest(self.read(chunk))
        return replace(self, read=None, fixed=raw, single_precision=is_single(raw))

    def direct(self, chunk: Chunk) -> np.ndarray | None:
        raw = self.raw(chunk)
        return raw if isinstance(raw, np.ndarray) and raw.dtype == np.float64 and raw.flags.c_contiguous else None

    def window(self, chunk: Chunk, start: int, stop: int) -> np.ndarray:
        return doubles(self.raw(chunk)[start:stop])

    def present(self, chunk: Chunk) -> np.ndarray:
        """Which of the sample's rows have a value."""
        finite = np.isfinite(self.window(chunk, 0, chunk.values.table.size))
        return finite if chunk.rows is None else finite[chunk.rows]


def named_signal(name: str) -> Signal:
    """The signal in a column of the data."""
    variable = column(name)

    def read(chunk: Chunk) -> Raw:
        raw = chunk.values.table.column(name)
        if kind_of(raw) != "number":
            chunk.values.numbers(variable)  # refuses, with the row and the value
        return raw

    return Signal(name, read=read, reads=(variable,))


def signal_of(source: Column) -> Signal:
    """A column of a model, such as an outcome, as a signal."""

    def read(chunk: Chunk) -> Raw:
        return source.window(chunk, 0, chunk.values.table.size)

    return Signal(source.name, read=read, reads=tuple(source.variables))


def column_list(names: Any, argument: str) -> list[str]:
    """One name or several, without repeats."""
    if not isinstance(names, Iterable):
        raise FwlError(f"{argument} must be a column name or a list of them, not {names!r}.")
    listed = list(dict.fromkeys([names] if isinstance(names, str) else map(str, names)))
    if not listed:
        raise FwlError(f"{argument} is empty. Name at least one column.")
    return listed


def simplest(raw: Raw) -> Raw:
    """An Arrow column as a numpy view, where it is one array of floats without nulls."""
    if isinstance(raw, np.ndarray) or raw.num_chunks != 1 or raw.null_count or str(raw.type) not in ("double", "float"):
        return raw
    return shared_values(raw.chunk(0))


def is_single(raw: Raw) -> bool:
    """Whether the values were rounded to 32 bits when stored."""
    return str(raw.dtype if isinstance(raw, np.ndarray) else raw.type) in ("float32", "float16", "float", "halffloat")


def rounding(columns: Sequence[Column], size: np.ndarray, spread: np.ndarray, swept: bool) -> np.ndarray:
    """As `noise_of`, but a signal in single precision is judged by its size, lest its rounding be standardized."""
    rounded = np.array([isinstance(one, Signal) and one.single_precision for one in columns], bool)
    return noise_of(columns, size, np.where(rounded, size, spread), swept)


def relative_rounding(columns: Sequence[Column]) -> np.ndarray:
    """The most that this can be, as a share of each column's size."""
    return noise_of(columns, np.ones(len(columns)), np.ones(len(columns)), False)


def doubles(raw: Raw) -> np.ndarray:
    """Numbers as contiguous doubles, with NaN for nulls. Do not write to them."""
    if isinstance(raw, np.ndarray):
        return np.ascontiguousarray(raw, np.float64)
    numbers = Numbers(to_raw(raw, ""))
    return numbers.window(0, len(numbers)) if numbers.present is None else numbers.at(None)


def doubles_at(raw: Raw, rows: np.ndarray) -> np.ndarray:
    """The same for some rows, in rising order. Arrow's own `take` would first join the chunks."""
    raw = simplest(raw)
    if isinstance(raw, np.ndarray):
        return doubles(raw[rows])
    values, start, done = np.empty(len(rows)), 0, 0
    for part in raw.chunks:
        end = int(rows.searchsorted(start + len(part)))
        if end > done:
            values[done:end] = doubles(part.take(rows[done:end] - start))
        start, done = start + len(part), end
    return values
