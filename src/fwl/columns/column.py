"""Columns. A column is a rule for making one regressor's values, never the values themselves."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import Field, dataclass, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, Protocol

import numpy as np

from fwl.columns.contrasts import Contrast
from fwl.data.numbers import doubles_at
from fwl.formula.spec import Term
from fwl.formula.variable import Variable
from fwl.sample.partition import Levels, SamplePartition

# A numeric variable, and the suffix that names one of its columns: "" unless it has several, as `poly` has.
NumericFactor = tuple[Variable, str]
# A key's levels, and the value that each one gives.
Lookup = tuple[Levels, Contrast]


class Column(Protocol):
    """One numeric regressor.

    A kind of column is a frozen dataclass that names this protocol as its base, for the defaults. It needs a `name`
    field, `variables` and `window`. Any other attribute that it sets, or that callers `replace`, is a field of its own.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    name: str
    term: Term | None = None  # the term of the formula that it belongs to
    numbers: tuple[NumericFactor, ...] = ()  # its factors that are numeric variables
    lookups: tuple[Lookup, ...] = ()  # its factors that go by level
    centre: float = 0.0  # a typical value, which is subtracted to keep the arithmetic accurate
    single_precision: bool = False  # whether it carries the rounding of float32
    at_face_value: bool = False  # never taken for the noise of single precision

    @property
    def variables(self) -> list[Variable]:
        """What a pass must read to make it."""

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        """The column in a range of the partition's rows. Rows outside the sample hold anything."""

    def direct(self, partition: SamplePartition) -> np.ndarray | None:
        """The column in all the partition's rows, if it lies in memory as it is."""
        return None

    def at(self, partition: SamplePartition, rows: np.ndarray) -> np.ndarray:
        """The column in some rows, given in rising order by their positions among the partition's sample rows."""
        if not len(rows):
            return np.empty(0)
        positions = partition.positions(rows)
        start, stop = int(positions[0]), int(positions[-1]) + 1
        return self.window(partition, start, stop).take(positions - start)


@dataclass(frozen=True, eq=False)
class Product(Column):
    """A product of numeric columns and of values looked up by level. With no factors it is the constant."""

    name: str
    term: Term | None = None
    numbers: tuple[NumericFactor, ...] = ()
    lookups: tuple[Lookup, ...] = ()
    centre: float = 0.0
    single_precision: bool = False
    at_face_value: bool = False

    @property
    def variables(self) -> list[Variable]:
        numeric = [variable for variable, _ in self.numbers]
        return numeric + [variable for levels, _ in self.lookups for variable in levels.key]

    def direct(self, partition: SamplePartition) -> np.ndarray | None:
        if self.lookups or len(self.numbers) != 1:
            return None
        variable, suffix = self.numbers[0]
        return partition.values.numbers(variable)[suffix].direct

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        factors = _numbers_in_window(self.numbers, partition, start, stop)
        for levels, contrast in self.lookups:
            factors.append(_looked_up(contrast, partition.spread_codes(levels)[start:stop]))
        return _multiplied(factors) if factors else np.ones(stop - start)

    def at(self, partition: SamplePartition, rows: np.ndarray) -> np.ndarray:
        if not self.numbers and not self.lookups:
            return super().at(partition, rows)
        positions = partition.positions(rows)
        factors = [doubles_at(partition.values.raw(variable)[suffix], positions) for variable, suffix in self.numbers]
        for levels, contrast in self.lookups:
            factors.append(_looked_up(contrast, partition.codes(levels).take(rows)))
        return _multiplied(factors)


class Indicator(Product):
    """A product whose lookups are all 0 or 1: `value` in the rows whose `index` is among `places`, and 0 elsewhere.

    Indicators with the same `family` share one index and one value, so sums over all of a category's columns can be
    taken from those two arrays alone. A lookup picks one level by its code, or a bin of levels by an array of 0 and 1.
    """

    @property
    def family(self) -> tuple[tuple[Levels, ...], tuple[NumericFactor, ...]]:
        """The levels that make the index, and the numbers that make the value."""
        return tuple(levels for levels, _ in self.lookups), self.numbers

    @cached_property
    def places(self) -> list[int]:
        """The values of the index at which this column is not zero."""
        places = [0]
        for levels, contrast in self.lookups:
            codes = [contrast] if isinstance(contrast, int) else np.flatnonzero(contrast).tolist()
            places = [place * levels.size + code for place in places for code in codes]
        return places

    def index(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        """For a range of the partition's rows, each one's combination of levels. The last key's changes fastest."""
        index = partition.spread_codes(self.lookups[0][0])[start:stop]
        for levels, _ in self.lookups[1:]:
            index = index * levels.size + partition.spread_codes(levels)[start:stop]
        return index

    def value(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray | None:
        """For a range of the partition's rows, the product of the numeric factors; None if there are none."""
        return _multiplied(_numbers_in_window(self.numbers, partition, start, stop)) if self.numbers else None

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        if len(self.places) != 1:
            return super().window(partition, start, stop)
        ones = _looked_up(self.places[0], self.index(partition, start, stop))
        value = self.value(partition, start, stop)
        return ones if value is None else _multiplied([value, ones])


class _Constant(Product):
    def __reduce__(self) -> str:
        return "CONSTANT"  # it is known by its identity, which must survive a pickle


CONSTANT: Column = _Constant("Intercept", at_face_value=True)


def variables_of(columns: Iterable[Column]) -> list[Variable]:
    """What some columns read."""
    return list(dict.fromkeys(variable for column in columns for variable in column.variables))


def as_stored(columns: Iterable[Column]) -> list[Column]:
    """Controls, at face value. Keeping one that is only noise is harmless; dropping a real one is not."""
    return [replace(column, at_face_value=True) for column in columns]


def _numbers_in_window(
    numbers: Iterable[NumericFactor], partition: SamplePartition, start: int, stop: int
) -> list[np.ndarray]:
    return [partition.values.numbers(variable)[suffix].window(start, stop) for variable, suffix in numbers]


def _looked_up(contrast: Contrast, codes: np.ndarray) -> np.ndarray:
    return (codes == contrast).astype(np.float64) if isinstance(contrast, int) else contrast[codes]


def _multiplied(factors: Sequence[np.ndarray]) -> np.ndarray:
    if len(factors) == 1:
        return factors[0]
    with np.errstate(all="ignore"):  # rows outside the sample may overflow
        return reduce(np.multiply, factors)
