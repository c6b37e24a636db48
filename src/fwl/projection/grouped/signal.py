"""Signals: numeric columns that each have their own missing rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.column import Column
from fwl.data.numbers import doubles, doubles_at, simplest, was_single
from fwl.data.raw import Raw, kind_of
from fwl.formula.variable import Variable, column
from fwl.sample.partition import SamplePartition


@dataclass(frozen=True, eq=False)
class Signal(Column):
    """A column that is NaN or infinite where it is missing. It plays no part in fixing the sample."""

    name: str
    read: Callable[[SamplePartition], Raw] | None = None  # its values in all of a partition's rows
    reads: tuple[Variable, ...] = ()
    fixed: Raw = None  # those values, once it is tied to one partition
    centre: float = 0.0
    single_precision: bool = False
    rounded_like: Signal | None = None  # the signal that it is made from, if it keeps that one's rounding

    @property
    def variables(self) -> list[Variable]:
        return list(self.reads)

    def raw(self, partition: SamplePartition) -> Raw:
        """Its values in all of a partition's rows."""
        if self.read is None:
            return self.fixed
        read = self.read
        return partition.remember(self, lambda: simplest(read(partition)))

    def tied(self, partition: SamplePartition) -> Signal:
        """A signal that holds this one's values in a partition, and serves for no other."""
        if self.read is None:
            return self
        raw = simplest(self.read(partition))
        single = self.rounded_like.is_single(partition) if self.rounded_like else was_single(raw)
        return replace(self, read=None, fixed=raw, single_precision=single)

    def is_single(self, partition: SamplePartition) -> bool:
        """Whether its values in a partition were rounded to single precision."""
        if self.read is None:
            return self.single_precision
        if self.rounded_like:
            return self.rounded_like.is_single(partition)
        return partition.remember((was_single, self), lambda: was_single(self.raw(partition)))

    def direct(self, partition: SamplePartition) -> np.ndarray | None:
        raw = self.raw(partition)
        return raw if isinstance(raw, np.ndarray) and raw.dtype == np.float64 and raw.flags.c_contiguous else None

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        return doubles(self.raw(partition)[start:stop])

    def at(self, partition: SamplePartition, rows: np.ndarray) -> np.ndarray:
        return doubles_at(self.raw(partition), partition.positions(rows))

    def present(self, partition: SamplePartition) -> np.ndarray:
        """Which of the sample's rows have a value."""
        finite = np.isfinite(self.window(partition, 0, partition.values.table.size))
        return finite if partition.rows is None else finite[partition.rows]


def named_signal(name: str, lag: Variable | None = None) -> Signal:
    """The signal in a column of the data, or in the lag of that name."""
    variable = lag or column(name)

    def read(partition: SamplePartition) -> Raw:
        raw = partition.values.single(variable)
        if kind_of(raw) != "number":
            partition.values.numbers(variable)  # refuses, with the row and the value
        return raw

    return Signal(name, read=read, reads=(variable,))


def signal_of(source: Column) -> Signal:
    """A column of a model, such as an outcome, as a signal."""

    def read(partition: SamplePartition) -> Raw:
        return source.window(partition, 0, partition.values.table.size)

    return Signal(source.name, read=read, reads=tuple(source.variables))
