"""A column whose values are kept, for the few that no rule can make from a row's own data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.columns.column import Column
from fwl.formula.variable import Variable
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample


@dataclass(frozen=True, eq=False)
class Held(Column):
    """An array for each partition, with a value for each of its rows."""

    name: str
    parts: Sequence[np.ndarray]
    centre: float = 0.0

    @classmethod
    def of(cls, name: str, sample: Sample, values: np.ndarray) -> Held:
        """The column of a vector that has a value for each sample row."""
        parts = by_partition(sample, values)
        for position, scan in enumerate(sample.scans):
            if scan.keep is not None:
                whole = np.zeros(scan.rows)
                whole[scan.mask()] = parts[position]
                parts[position] = whole
        return cls(name, parts)

    @property
    def variables(self) -> list[Variable]:
        return []

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        return self.parts[partition.position][start:stop]


def by_partition(sample: Sample, values: np.ndarray) -> list[np.ndarray]:
    """A vector that has a value for each sample row, cut into those of each partition."""
    return np.split(values, np.cumsum([scan.size for scan in sample.scans[:-1]], dtype=np.int64))
