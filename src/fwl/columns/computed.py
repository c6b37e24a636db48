"""A column that a function of blocks gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.columns.column import Column
from fwl.formula.variable import Variable
from fwl.sample.partition import BlockRange, SamplePartition


@dataclass(frozen=True, eq=False)
class Computed(Column):
    """`in_block` gives its values in any block of sample rows, from the variables that it `reads`."""

    name: str
    in_block: Callable[[BlockRange], np.ndarray]
    reads: Sequence[Variable]
    centre: float = 0.0

    @property
    def variables(self) -> list[Variable]:
        return list(self.reads)

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        if partition.rows is None:
            return self.in_block(BlockRange(partition, start, stop))
        first, last = partition.rows.searchsorted([start, stop]).tolist()
        values = np.zeros(stop - start)
        if last > first:
            values[partition.rows[first:last] - start] = self.in_block(BlockRange(partition, first, last))
        return values
