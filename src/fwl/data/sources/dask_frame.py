"""A Dask DataFrame as a source."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, TypeVar

import dask
import numpy as np
import pandas as pd

from fwl.data.changes import changed
from fwl.data.frames import Frame, without_rows
from fwl.data.needs import NeededColumns
from fwl.data.raw import period_type
from fwl.data.sources.dask_tasks import OpaqueFunction, each_task, reduce_tasks, tasks_of
from fwl.data.sources.source import Columns, Partition, Partitions, Source
from fwl.data.table import Table
from fwl.errors import FwlError, unknown

T = TypeVar("T")

# Dask has one configuration for all threads.
_configuring = threading.Lock()


class DaskSource(Source):
    """A Dask DataFrame, in its own partitions."""

    local = False
    how_to_load = "Load it with .compute()"
    how_to_steady = "A shuffle, merge or sample can give other rows each time: call .persist() on the frame first."

    def __init__(self, frame: Frame) -> None:
        self._frame, self._passes = frame.copy(), 0
        self._sizes: list[int] | None = None  # the rows of each partition, once a pass has counted them
        empty = without_rows(frame)
        columns = [(empty.index.name, empty.index), *empty.items()]
        self._period_types = {str(label): kind for label, values in columns if (kind := period_type(values))}

    def period_type(self, name: str) -> Any:
        return self._period_types.get(name)

    def names(self, needs: NeededColumns) -> list[str]:
        if self._frame is None:
            raise FwlError("This fit was saved without the Dask frame that holds its rows. Fit again.")
        return Table(without_rows(self._frame)).names

    def _labels(self, needs: NeededColumns) -> list[Any]:
        """The frame's labels for the needed columns. A need that has none is a level of the index."""
        known = self.names(needs)
        for name in needs:
            if name not in known:
                raise unknown("column", name, known)
        return list(dict.fromkeys(label for label in self._frame.columns if str(label) in needs))

    def _partitions(self, needs: NeededColumns) -> list[tuple[int, Any]]:
        labels = self._labels(needs)
        # Left alone, Dask joins partitions when it reads fewer columns, and every pass must see the same ones.
        with _configuring, dask.config.set({"optimization.tune.active": False}):
            partitions = self._frame[labels].to_delayed()
            if len(partitions) != self._frame.npartitions:
                partitions = self._frame.to_delayed()
        return list(enumerate(partitions))

    def _title(self) -> str:
        self._passes += 1
        return f"Pass {self._passes} over {self._frame.npartitions:,} partitions"

    def reduce(
        self, work: Callable[[Partitions], T], merge: Callable[[T, T], T], needs: NeededColumns, threads: int
    ) -> T:
        def work_and_count(position: int, frame: pd.DataFrame) -> tuple[T, list[int]]:
            return work(iter([(position, Partition(frame, number=position))])), [len(frame)]

        def merge_with_counts(left: tuple[T, list[int]], right: tuple[T, list[int]]) -> tuple[T, list[int]]:
            return merge(left[0], right[0]), left[1] + right[1]

        tasks = tasks_of(work_and_count, self._partitions(needs))
        result, sizes = reduce_tasks(tasks, merge_with_counts, self._title(), threads)
        self._sizes = self._sizes or sizes
        return result

    def batches(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        tasks = tasks_of(lambda i, frame: compute(i, Partition(frame, number=i)), self._partitions(needs))
        return each_task(tasks, self._title(), threads)

    def per_row(
        self, compute: Callable[[int, Table], np.ndarray], name: str, needs: NeededColumns, threads: int
    ) -> Any:
        return self.frame(lambda position, table: {name: compute(position, table)}, [name], needs, threads)[name]

    def frame(
        self, compute: Callable[[int, Table], Columns], names: Sequence[str], needs: NeededColumns, threads: int
    ) -> Any:
        """Mapped over the user's own frame, so that it can be assigned to that frame even where the index repeats.

        Dask may then join partitions or pick some out, so each is recognised by the rows that come before it.
        """
        labels = self._labels(needs)
        if self._sizes is None:
            self.map(lambda position, table: None, needs, threads)
        bounds = np.array([0, *accumulate(self._sizes or ())])
        starts, stops = bounds[:-1], bounds[1:]
        advice = self.how_to_steady

        def rows(frame: pd.DataFrame, rows_so_far: pd.Series) -> pd.DataFrame:
            stop = int(rows_so_far.iloc[0])
            start = stop - len(frame)
            if not np.isin([start, stop], bounds).all():
                raise changed("The data", advice, how="it has other rows")
            whole = {name: np.empty(len(frame)) for name in names}
            contained = (start <= starts) & (starts < stops) & (stops <= stop)
            for i in np.flatnonzero(contained).tolist():
                within = slice(starts[i] - start, stops[i] - start)
                columns = compute(i, Partition(frame.iloc[within], number=i))
                for name in names:
                    whole[name][within] = columns[name]
            return pd.DataFrame(whole, frame.index, copy=False)

        meta = pd.DataFrame({name: np.empty(0) for name in names}, without_rows(self._frame).index)
        picked = self._frame[labels]
        counts = picked.map_partitions(_length, meta=(None, "int64")).cumsum()
        return picked.map_partitions(
            _rows, counts, OpaqueFunction(rows), meta=meta, enforce_metadata=False, align_dataframes=False
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_frame": None}


def _length(frame: pd.DataFrame) -> pd.Series:
    return pd.Series([len(frame)])


def _rows(frame: pd.DataFrame, rows_so_far: pd.Series, function: OpaqueFunction) -> pd.DataFrame:
    return function.run(frame, rows_so_far)
