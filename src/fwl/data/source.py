"""Where partitions come from, and who runs the map over them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from fwl.data.needs import Needs
from fwl.data.table import Table

T = TypeVar("T")

# Partitions with their positions in the source.
Partitions = Iterator[tuple[int, Table]]


class Source(ABC):
    """Data that can be read any number of times, as the same partitions in the same order."""

    # How day and month are ordered in dates typed as text, where the user has said.
    dayfirst: bool | None = None

    @abstractmethod
    def reduce(self, work: Callable[[Partitions], T], merge: Callable[[T, T], T], needs: Needs, threads: int) -> T:
        """Run `work` over consecutive runs of partitions and merge the results in order.

        `work` may run in another process, so it must not close over anything large. `merge` may write into its
        first argument.
        """

    @abstractmethod
    def per_row(self, compute: Callable[[int, Table], np.ndarray], name: str, needs: Needs, threads: int) -> Any:
        """One value per input row, computed a partition at a time, as the caller would hold it."""

    def map(self, function: Callable[[int, Table], T], needs: Needs, threads: int) -> list[T]:
        """One result per partition, in order."""

        def work(partitions: Partitions) -> list[T]:
            return [function(position, table) for position, table in partitions]

        return self.reduce(work, list.__iadd__, needs, threads)


class MemorySource(Source):
    """A single partition that stays in memory."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def table(self, needs: Needs) -> Table:
        """The partition, with at least these columns."""
        return self._table

    def reduce(self, work: Callable[[Partitions], T], merge: Callable[[T, T], T], needs: Needs, threads: int) -> T:
        return work(iter([(0, self.table(needs))]))

    def per_row(self, compute: Callable[[int, Table], np.ndarray], name: str, needs: Needs, threads: int) -> Any:
        table = self.table(needs)
        return table.series(compute(0, table), name)
