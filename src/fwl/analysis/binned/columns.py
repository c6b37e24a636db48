"""The bins of a variable: which rows each holds, sums by bin, and the bins as regressors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fwl.analysis.binned.cuts import finite_values
from fwl.columns.column import Column, Indicator, variables_of
from fwl.data.needs import Role
from fwl.formula.variable import Variable
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.sample import Sample

# Comparing each value with up to this many cuts is faster than a binary search, whose branches cannot be foreseen.
_FEW_CUTS = 100
_CACHED_ROWS = 1 << 15


@dataclass(frozen=True, eq=False)
class Binning:
    """A variable and the cuts between its bins. A cut belongs to the bin below it."""

    variable: Variable
    cuts: np.ndarray
    held: np.ndarray | None = None  # the codes, where all rows are in memory

    @classmethod
    def of(cls, sample: Sample, variable: Variable, cuts: np.ndarray) -> Binning:
        """The binning of a sample's rows."""
        binning = cls(variable, cuts)
        return binning if sample.streamed else replace(binning, held=binning._find_codes(sample.partition()))

    @property
    def size(self) -> int:
        """The number of bins."""
        return len(self.cuts) + 1

    @cached_property
    def levels(self) -> Levels:
        """The bins as a category's levels. Their codes come from `codes`, and never from the partition."""
        return Levels((self.variable,), (np.arange(self.size),))

    def codes(self, partition: SamplePartition) -> np.ndarray:
        """The bin of each of the partition's rows. Those outside the sample are in any."""
        return partition.remember(self, lambda: self._find_codes(partition)) if self.held is None else self.held

    def _find_codes(self, partition: SamplePartition) -> np.ndarray:
        values = partition.values.number(self.variable).window(0, partition.values.table.size)
        if len(self.cuts) > _FEW_CUTS:
            return np.searchsorted(self.cuts, values).astype(np.uint32)
        codes = np.zeros(len(values), np.uint8)
        for start in range(0, len(values), _CACHED_ROWS):
            rows = slice(start, start + _CACHED_ROWS)
            for cut in self.cuts:
                codes[rows] += (values[rows] > cut).view(np.uint8)
        return codes.astype(np.uint32)

    def dummy(self, which: int | np.ndarray) -> Column:
        """The indicator of one bin, or of those in a mask."""
        contrast = which if isinstance(which, int) else which.astype(float)
        name = f"bin {which + 1}" if isinstance(which, int) else "bins"
        return _BinColumn(name, lookups=((self.levels, contrast),), binning=self)

    def slope(self, code: int, means: np.ndarray) -> Column:
        """The variable less its bin's mean in one bin, and zero elsewhere."""
        numbers, lookups = ((self.variable, ""),), ((self.levels, code),)
        return _BinColumn(f"slope in bin {code + 1}", numbers=numbers, lookups=lookups, binning=self, means=means)


@dataclass(frozen=True, eq=False)
class _BinColumn(Indicator):
    """An indicator whose index is the bin, so that all the bins cost one entry in each row."""

    binning: Binning = field(kw_only=True)
    means: np.ndarray | None = None  # by bin, to take off the value

    def index(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        return self.binning.codes(partition)[start:stop]

    def value(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray | None:
        value = super().value(partition, start, stop)
        if value is None or self.means is None:
            return value
        return value - self.means.take(self.index(partition, start, stop))

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        index, value = self.index(partition, start, stop), self.value(partition, start, stop)
        inside = index == self.places[0] if len(self.places) == 1 else np.isin(index, self.places)
        return np.where(inside, 1.0 if value is None else value, 0.0)

    def at(self, partition: SamplePartition, rows: np.ndarray) -> np.ndarray:
        return Column.at(self, partition, rows)


@dataclass(frozen=True, eq=False)
class Moderated(Column):
    """An interaction with its moderator centred, so that it vanishes where the moderator is at its mean."""

    name: str
    function: Column
    moderator: Column
    mean: float

    @property
    def variables(self) -> list[Variable]:
        return variables_of([self.function, self.moderator])

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        function, moderator = (column.window(partition, start, stop) for column in (self.function, self.moderator))
        with np.errstate(all="ignore"):  # rows outside the sample may overflow
            return function * (moderator - self.mean)


@dataclass(frozen=True)
class BinSums:
    """What each bin holds."""

    nobs: np.ndarray
    weights: np.ndarray
    least: np.ndarray
    greatest: np.ndarray
    means: dict[Column, np.ndarray]  # weighted; NaN in an empty bin


def sums_by_bin(sample: Sample, binning: Binning, columns: Sequence[Column]) -> BinSums:
    """One pass, for the range of the binned variable in each bin and the means of some columns."""
    size, columns = binning.size, list(dict.fromkeys(columns))

    def work(partition: SamplePartition) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        least, greatest = np.full(size, np.inf), np.full(size, -np.inf)
        if not partition.size:
            return np.zeros((2 + len(columns), size)), least, greatest
        rows = slice(None) if partition.rows is None else partition.rows
        codes, weights = binning.codes(partition)[rows].astype(np.intp), partition.weights
        values = finite_values(partition, binning.variable)
        np.minimum.at(least, codes, values)
        np.maximum.at(greatest, codes, values)
        counts = np.bincount(codes, minlength=size)
        sums = [counts, counts if weights is None else np.bincount(codes, weights, size)]
        for column in columns:
            centred = column.window(partition, 0, partition.values.table.size)[rows] - column.centre
            sums.append(np.bincount(codes, centred if weights is None else centred * weights, size))
        return np.array(sums, float), least, greatest

    sums, least, greatest = zip(*sample.map(work, [binning.variable, *variables_of(columns)], Role.NUMBER), strict=True)
    counts, weights, *totals = np.sum(sums, axis=0)
    with np.errstate(invalid="ignore"):
        means = {column: column.centre + total / weights for column, total in zip(columns, totals, strict=True)}
    nobs = (weights if sample.rules.frequency else counts).round().astype(int)
    return BinSums(nobs, weights, np.min(least, axis=0), np.max(greatest, axis=0), means)
