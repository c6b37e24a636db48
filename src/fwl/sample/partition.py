"""The rows of one partition that are in the sample."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fwl.data.ids import Ids, cross
from fwl.data.raw import Raw, to_list
from fwl.formula.spec import Key, key_name
from fwl.formula.variable import Variable
from fwl.sample.values import Values
from fwl.threads import checkpoint

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of a key that occur in the sample, numbered over all partitions."""

    key: Key
    labels: tuple[Raw, ...]
    renumbering: list[np.ndarray] | None = field(default=None, repr=False)  # per partition, if there are several

    @property
    def size(self) -> int:
        """The number of levels."""
        return len(self.labels[0])

    @property
    def name(self) -> str:
        """The key as it is written."""
        return key_name(self.key)

    def names(self) -> list[Any]:
        """Each level's label; a tuple of labels for cells."""
        columns = [to_list(labels) for labels in self.labels]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


@dataclass(frozen=True)
class Tally:
    """How often each code occurs, and whether the codes are already sorted."""

    sizes: np.ndarray
    ascending: bool


def tally(codes: np.ndarray, size: int) -> Tally:
    """Count uint32 codes."""
    from fwl.kernels.levels import sum_products

    sizes = np.zeros(size)
    return Tally(sizes, sum_products(codes, 0, 0, 0, sizes))


class SamplePartition:
    """A partition's values, seen through the rows that are in the sample."""

    def __init__(self, values: Values, position: int, keep: np.ndarray | None, weight: Variable | None) -> None:
        self.values, self.position, self._weight = values, position, weight
        self.rows = None if keep is None else np.flatnonzero(keep)
        self.size = values.table.size if self.rows is None else len(self.rows)
        self._memo: dict[Hashable, Any] = {}

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something derived from these rows, made once."""
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    @cached_property
    def weights(self) -> np.ndarray | None:
        """The weight of each sample row; None if the fit has no weights."""
        return None if self._weight is None else self.number(self._weight)

    def number(self, variable: Variable) -> np.ndarray:
        """A copy of a numeric variable in the sample rows."""
        return self.values.number(variable).at(self.rows)

    def ids(self, key: Key, counted: bool = False) -> Ids:
        """A key in the sample rows, numbered within this partition. `counted` also makes its `tally`."""

        def make() -> Ids:
            ids = cross([self.values.ids(variable).at(self.rows) for variable in key])
            if not counted:
                return ids.compact()
            counts = tally(ids.codes.view(np.uint32), ids.size)
            used = counts.sizes > 0
            self.remember(("tally", key), lambda: Tally(counts.sizes[used], counts.ascending))
            return ids.compact(used)

        return self.remember(("ids", key), make)

    def tally(self, key: Key) -> Tally:
        """The tally of `ids(key)`."""
        ids = self.ids(key, counted=True)
        return self.remember(("tally", key), lambda: tally(ids.codes.view(np.uint32), ids.size))

    def codes(self, levels: Levels) -> np.ndarray:
        """Each sample row's level, as uint32."""

        def make() -> np.ndarray:
            codes = self.ids(levels.key).codes
            return (levels.renumbering[self.position].take(codes) if levels.renumbering else codes).view(np.uint32)

        return self.remember(("codes", levels.key), make)

    def set_codes(self, levels: Levels, codes: np.ndarray) -> None:
        """Give rows that are not the sample's own their codes among its levels."""
        self._memo["codes", levels.key] = codes.view(np.uint32)

    def spread(self, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """Values of the sample rows, put back among all the partition's rows."""
        if self.rows is None:
            return values
        whole = np.full((self.values.table.size, *values.shape[1:]), fill, values.dtype)
        whole[self.rows] = values
        return whole

    def block_ranges(self, block_rows: int, start: int = 0, stop: int | None = None) -> Iterator[BlockRange]:
        """Consecutive blocks of sample rows."""
        stop = self.size if stop is None else stop
        for first in range(start, stop, block_rows):
            checkpoint()
            yield BlockRange(self, first, min(first + block_rows, stop))


@dataclass(frozen=True, slots=True)
class BlockRange:
    """Sample rows start..stop of a chunk."""

    partition: SamplePartition
    start: int
    stop: int

    @property
    def window(self) -> tuple[int, int]:
        """The range of the partition's rows that holds them."""
        rows = self.partition.rows
        return (self.start, self.stop) if rows is None else (int(rows[self.start]), int(rows[self.stop - 1]) + 1)

    @property
    def weights(self) -> np.ndarray | None:
        """Their weights."""
        return None if self.partition.weights is None else self.partition.weights[self.start : self.stop]

    def codes(self, levels: Levels) -> np.ndarray:
        """Their levels."""
        return self.partition.codes(levels)[self.start : self.stop]
