"""The periods, effects and columns of the cross sections, and how the kernels are given their rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fwl.columns.column import Column, variables_of
from fwl.formula.variable import Variable
from fwl.kernels.cross_sections import PeriodRows
from fwl.kernels.layout import address
from fwl.sample.partition import BlockRange, Levels

# The values in a block of rows.
BLOCK_VALUES = 1 << 20


class PeriodBlock(NamedTuple):
    """Some sample rows, with the arrays to which the addresses in `rows` point."""

    rows: PeriodRows
    columns: list[np.ndarray]  # to be read at `rows.places`
    caps: np.ndarray | None  # likewise
    weights: np.ndarray | None  # likewise
    codes: list[np.ndarray]  # by effect and row


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossSections:
    """What is regressed on what in each period. It is small enough to send to a worker.

    The widest effect is swept out, and with no effect one of a single level stands for the constant. The *regressors*
    are a dummy for each level of the other effects, and then the numeric columns.
    """

    periods: Levels
    effects: tuple[Levels, ...]  # the widest first
    numeric: tuple[Column, ...]
    outcome: Column
    weight: Column | None
    cap: Column | None  # under which each effect sums to zero; None for the weights

    @property
    def columns(self) -> tuple[Column, ...]:
        """The numeric columns, and then the outcome."""
        return (*self.numeric, self.outcome)

    @cached_property
    def first_levels(self) -> np.ndarray:
        """The number of each effect's first level, and then the count of all levels."""
        sizes = [levels.size for levels in self.effects] or [1]
        return np.cumsum([0, *sizes], dtype=np.int64)

    @property
    def level_ranges(self) -> list[slice]:
        """Each effect's levels among those of all."""
        return [slice(start, stop) for start, stop in pairwise(self.first_levels.tolist())]

    @property
    def level_count(self) -> int:
        """The number of levels of all effects."""
        return int(self.first_levels[-1])

    @property
    def widest(self) -> int:
        """The number of levels that are swept out."""
        return int(self.first_levels[1])

    @property
    def dummies(self) -> int:
        """The number of the other levels."""
        return self.level_count - self.widest

    @property
    def regressors(self) -> int:
        """The number of dummies and numeric columns."""
        return self.dummies + len(self.numeric)

    @property
    def variables(self) -> list[Variable]:
        """What a pass reads."""
        ids = [variable for levels in (self.periods, *self.effects) for variable in levels.key]
        return [*variables_of(column for column in (*self.columns, self.weight, self.cap) if column), *ids]

    @property
    def block_rows(self) -> int:
        """The rows in a block."""
        return max(1, BLOCK_VALUES // (len(self.columns) + len(self.effects)))

    def block(self, rows: BlockRange) -> PeriodBlock:
        """Some rows as the kernels take them."""
        partition, (start, stop), size = rows.partition, rows.window, rows.stop - rows.start

        def values(column: Column) -> np.ndarray:
            return np.ascontiguousarray(column.window(partition, start, stop), np.float64)

        columns = [values(column) for column in self.columns]
        caps = None if self.cap is None else values(self.cap)
        weights = None if self.weight is None else values(self.weight)
        codes = [rows.codes(levels) for levels in self.effects] or [np.zeros(size, np.uint32)]
        places = rows.in_window
        for_kernels = PeriodRows(
            columns=np.array([address(column) for column in columns], np.int64),
            caps=address(caps),
            places=np.arange(size, dtype=np.uint32) if places is None else places.astype(np.uint32),
            periods=rows.codes(self.periods),
            weights=address(weights),
            codes=np.array([address(own) for own in codes], np.int64),
            first_levels=self.first_levels,
        )
        return PeriodBlock(for_kernels, columns, caps, weights, codes)
