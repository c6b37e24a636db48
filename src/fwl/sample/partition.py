"""The rows of one partition that are in the sample."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from fwl.data.ids import Ids, cross
from fwl.data.raw import Raw, to_list
from fwl.errors import BadValues
from fwl.formula.spec import Key, key_name
from fwl.formula.variable import Variable
from fwl.sample.gaps import ids_of
from fwl.sample.memo import Memo
from fwl.sample.values import Values
from fwl.threads import checkpoint

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of a key that occur in the sample, numbered over all partitions."""

    key: Key
    labels: tuple[Raw, ...]  # a column for each of the key's ids, with a row for each level
    # For streamed data: in each partition, the code of each of its own ids.
    renumbering: list[np.ndarray] | None = field(default=None, repr=False)

    @property
    def size(self) -> int:
        """The number of levels."""
        return len(self.labels[0])

    @property
    def name(self) -> str:
        """The key as it is written."""
        return key_name(self.key)

    def names(self) -> list[Any]:
        """Each level's label; a tuple of labels if the key has several ids."""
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
    ascending = sum_products(codes, 0, 0, 0, sizes)  # with no factors (null addresses), it counts
    return Tally(sizes, ascending)


class ComputedWeights(Protocol):
    """Weights that are made by a rule and not read from the data. Any column will do."""

    @property
    def name(self) -> str:
        """What they are called in a message."""

    @property
    def centre(self) -> float:
        """A typical weight."""

    @property
    def variables(self) -> list[Variable]:
        """What the rule reads."""

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        """The weights in a range of the partition's rows. It is given the partition without weights."""


class Reweighting(ABC):
    """Weights that a rule makes from the user's own, which go on counting the observations if they are frequencies."""

    prior: Variable | None  # the user's weights
    centre: float  # a typical weight

    @property
    @abstractmethod
    def name(self) -> str:
        """What they are called in a message."""

    @property
    @abstractmethod
    def variables(self) -> list[Variable]:
        """What the rule reads."""

    @abstractmethod
    def of(self, partition: SamplePartition) -> np.ndarray:
        """The weight of each sample row, with `prior` in it. The rule sees to it that each is positive and finite."""


Weight = Variable | ComputedWeights | Reweighting


def given_weight(weight: Weight | None) -> Weight | None:
    """The weights before any `Reweighting`."""
    return weight.prior if isinstance(weight, Reweighting) else weight


def require_positive(weights: np.ndarray, name: str, partition: SamplePartition) -> None:
    """Refuse new weights under which one of a partition's sample rows would have to leave the sample."""
    if weights.min(initial=1.0) > 0 and weights.max(initial=1.0) < np.inf:
        return
    usable = np.isfinite(weights) & (weights > 0)
    row = int(usable.argmin())
    place = partition.place(row)
    raise BadValues(f"Weights must be positive and finite, but '{name}' is {weights[row]:g} at {place}.", column=name)


@dataclass(frozen=True)
class Selection:
    """The sample rows of one partition that are to stay in a smaller sample."""

    keep: np.ndarray  # a packed bit for each of the partition's rows
    size: int
    weight: float  # of them all together, by `SamplePartition.counts`


class SamplePartition:
    """A partition's values, seen through the rows that are in the sample."""

    def __init__(self, values: Values, position: int, keep: np.ndarray | None, weight: Weight | None) -> None:
        self.values = values
        self.position = position  # among the source's partitions
        self.rows = None if keep is None else keep.nonzero()[0]  # where the sample rows lie; None if all are
        self.size = values.table.size if self.rows is None else len(self.rows)
        self._weight = weight
        self._memo = Memo()

    def remember(self, key: Hashable, make: Callable[[], T], *, any_weights: bool = False) -> T:
        """Something derived from these rows, made once. With `any_weights`, `with_weights` shares it."""
        return self._memo.remember(key, make, any_weights=any_weights)

    def with_weights(self, weight: Weight | None) -> SamplePartition:
        """These rows under other weights, sharing their codes."""
        other = copy.copy(self)
        other._weight = weight
        other._memo = self._memo.for_other_weights()
        for cached in ("weights", "counts"):
            vars(other).pop(cached, None)
        return other

    def select(self, chosen: np.ndarray) -> Selection:
        """The rows for which a mask over the sample rows is true, in the form that `Sample.keeping` takes."""
        size = int(np.count_nonzero(chosen))
        weight = size if self.counts is None else self.counts.sum(where=chosen)
        return Selection(keep=np.packbits(self.spread(chosen, False)), size=size, weight=float(weight))

    @cached_property
    def weights(self) -> np.ndarray | None:
        """The weight of each sample row; None if the fit has no weights."""
        if self._weight is None:
            return None
        if isinstance(self._weight, Variable):
            return self.number(self._weight)
        if not self.size:
            return np.empty(0)
        if isinstance(self._weight, Reweighting):
            return self._weight.of(self)
        weights = self._weight.window(self.with_weights(None), 0, self.values.table.size)
        if self.rows is not None:
            weights = weights[self.rows]
        require_positive(weights, self._weight.name, self)
        return weights

    @cached_property
    def counts(self) -> np.ndarray | None:
        """The weights before any `Reweighting`. If they are frequencies, these are the observations in each row."""
        if not isinstance(self._weight, Reweighting):
            return self.weights
        return None if self._weight.prior is None else self.number(self._weight.prior)

    def number(self, variable: Variable) -> np.ndarray:
        """A copy of a numeric variable in the sample rows."""
        return self.values.number(variable).at(self.rows)

    def ids(self, key: Key, *, counted: bool = False) -> Ids:
        """A key in the sample rows, numbered within this partition. `counted` makes its `tally` in the same read."""

        def make() -> Ids:
            ids = cross([ids_of(self.values, variable).at(self.rows) for variable in key])
            if not counted:
                return ids.compact()
            counts = tally(ids.codes.view(np.uint32), ids.size)
            in_use = (counts.sizes > 0).nonzero()[0]
            self.remember(("tally", key), lambda: Tally(counts.sizes[in_use], counts.ascending), any_weights=True)
            return ids.compact(in_use)

        return self._memo.remember(("ids", key), make, any_weights=True)

    def tally(self, key: Key) -> Tally:
        """The tally of `ids(key)`."""
        ids = self.ids(key, counted=True)
        return self._memo.remember(("tally", key), lambda: tally(ids.codes.view(np.uint32), ids.size), any_weights=True)

    def codes(self, levels: Levels) -> np.ndarray:
        """Each sample row's code, as uint32."""
        return self._memo.remember(("codes", levels.key), lambda: self._find_codes(levels), any_weights=True)

    def _find_codes(self, levels: Levels) -> np.ndarray:
        codes = self.ids(levels.key).codes
        if levels.renumbering:
            codes = levels.renumbering[self.position].take(codes)
        return codes.view(np.uint32)

    def set_codes(self, levels: Levels, codes: np.ndarray) -> None:
        """Give rows that are not the sample's own their codes among its levels, before anything asks for them."""
        self._memo.remember(("codes", levels.key), lambda: codes.view(np.uint32), any_weights=True)

    def spread_codes(self, levels: Levels) -> np.ndarray:
        """The code of each of the partition's rows, with 0 for those outside the sample."""
        return self._memo.remember(("spread", levels.key), lambda: self.spread(self.codes(levels), 0), any_weights=True)

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where some sample rows lie among all the partition's rows."""
        return rows if self.rows is None else self.rows.take(rows)

    def place(self, row: int) -> str:
        """Where a sample row is in the user's data, for a message."""
        return self.values.table.place(row if self.rows is None else int(self.rows[row]))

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
    """Sample rows start..stop of a partition."""

    partition: SamplePartition
    start: int
    stop: int

    @property
    def window(self) -> tuple[int, int]:
        """The range of the partition's rows that holds these rows."""
        rows = self.partition.rows
        return (self.start, self.stop) if rows is None else (int(rows[self.start]), int(rows[self.stop - 1]) + 1)

    @property
    def in_window(self) -> np.ndarray | None:
        """Where these rows lie in their `window`; None if the sample has all the partition's rows."""
        rows = self.partition.rows
        return None if rows is None else rows[self.start : self.stop] - rows[self.start]

    def pick(self, window: np.ndarray) -> np.ndarray:
        """Values in these rows, from those in all of their `window`."""
        places = None if len(window) == self.stop - self.start else self.in_window
        return window if places is None else window.take(places, mode="wrap")  # the mode that checks least

    @property
    def weights(self) -> np.ndarray | None:
        """The weight of each of these rows; None if the fit has no weights."""
        return None if self.partition.weights is None else self.partition.weights[self.start : self.stop]

    @property
    def counts(self) -> np.ndarray | None:
        """These rows' part of `SamplePartition.counts`."""
        return None if self.partition.counts is None else self.partition.counts[self.start : self.stop]

    def codes(self, levels: Levels) -> np.ndarray:
        """The code of each of these rows."""
        return self.partition.codes(levels)[self.start : self.stop]
