"""Passes that Dask runs: on the user's `Client` if there is one, and else on its local scheduler."""

from __future__ import annotations

import copy
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import dask
import numpy as np
import pandas as pd
from dask.base import get_scheduler
from dask.callbacks import Callback

from fwl import progress
from fwl.data.needs import Needs
from fwl.data.source import Columns, Partition, Partitions, Source
from fwl.data.table import Table
from fwl.errors import FwlError, unknown
from fwl.threads import single_blas

T = TypeVar("T")

# Results that one task merges.
_FAN_IN = 8


class _Sealed:
    """A function that Dask neither hashes nor searches, and sends to each worker once however many tasks call it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, f"fwl-job-{uuid.uuid4().hex}"

    def __dask_tokenize__(self) -> str:
        return self.name

    def delayed(self) -> Any:
        return dask.delayed(self, name=self.name, traverse=False)


def _call(sealed: _Sealed, *arguments: Any) -> Any:
    with single_blas():
        return sealed.function(*arguments)


def _merge(merge: Callable[[T, T], T], first: T, *others: T) -> T:
    # Dask may run a task twice, so its inputs must stay as they are.
    total = copy.deepcopy(first)
    for other in others:
        total = merge(total, other)
    return total


def _done(_: object) -> None:
    """Marks a task as finished without holding on to its result."""


def tasks_of(function: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> list[Any]:
    """A task for each set of arguments."""
    job, call = _Sealed(function).delayed(), dask.delayed(_call, name="fwl-pass", pure=False)
    return [call(job, *given) for given in arguments]


def reduce_tasks(tasks: list[Any], merge: Callable[[T, T], T], title: str, threads: int, client: Any = None) -> T:
    """Merge the tasks' results in order, on the workers. Only the total comes back."""
    level = tasks
    while len(level) > 1:
        level = tasks_of(partial(_merge, merge), [level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN)])
    client = client or _current_client()
    with progress.track(title, len(tasks), streamed=True) as advance:
        if client is None:
            keys = {task.key for task in tasks}
            with Callback(posttask=lambda key, *_: advance(key in keys)):
                return _compute(level, threads)[0]
        from distributed import as_completed

        with _submitted(client, [*level, *map(dask.delayed(_done, pure=False), tasks)]) as (total, *marks):
            for _ in as_completed(marks, loop=client.loop, with_results=True):
                advance(1)
            return total.result()


def each_task(tasks: list[Any], title: str, threads: int, client: Any = None) -> Iterator[Any]:
    """The tasks' results in order, computed a few at a time."""
    client = client or _current_client()
    step = threads if client is None else max(1, sum(client.nthreads().values()))
    with progress.track(title, len(tasks), streamed=True) as advance:
        for start in range(0, len(tasks), step):
            some = tasks[start : start + step]
            if client is None:
                yield from _compute(some, threads)
            else:
                with _submitted(client, some) as futures:
                    yield from (future.result() for future in futures)
            advance(len(some))


def _current_client() -> Any:
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def _compute(tasks: list[Any], threads: int) -> Sequence[Any]:
    return dask.compute(*tasks, num_workers=dask.config.get("num_workers", threads))


@contextmanager
def _submitted(client: Any, tasks: list[Any]) -> Iterator[list[Any]]:
    """Futures that are cancelled on the way out, so that Ctrl-C or a refusal stops the workers too."""
    with warnings.catch_warnings():
        # The tables of effects travel in the graph, from where Dask can resend them if a worker is lost.
        warnings.filterwarnings("ignore", "Sending large graph")
        futures = client.compute(tasks)
    try:
        yield futures
    finally:
        client.cancel(futures)


class DaskSource(Source):
    """A Dask DataFrame, in its own partitions."""

    how_to_load = "Load it with .compute()"
    how_to_steady = "A shuffle, merge or sample can give other rows each time: call .persist() on the frame first."

    def __init__(self, frame: Any) -> None:
        self._frame, self._passes = frame.copy(), 0
        self._count = frame.optimize().npartitions

    def names(self, needs: Needs) -> list[str]:
        if self._frame is None:
            raise FwlError("This fit was saved without the Dask frame that holds its rows. Fit again.")
        return Table(self._frame._meta).names

    def _checked(self, needs: Needs) -> list[Any]:
        """The labels of the needed columns; the rest are levels of the index."""
        known = self.names(needs)
        for name in needs:
            if name not in known:
                raise unknown("column", name, known)
        return list(dict.fromkeys(label for label in self._frame.columns if str(label) in needs))

    def _partitions(self, needs: Needs) -> list[tuple[int, Any]]:
        labels = self._checked(needs)
        # Left alone, Dask joins partitions when it reads fewer columns, and every pass must see the same ones.
        with dask.config.set({"optimization.tune.active": False}):
            partitions = self._frame[labels].to_delayed()
        return list(enumerate(partitions if len(partitions) == self._count else self._frame.to_delayed()))

    def _title(self) -> str:
        self._passes += 1
        return f"Pass {self._passes} over {self._count:,} partitions"

    def reduce(self, work: Callable[[Partitions], T], merge: Callable[[T, T], T], needs: Needs, threads: int) -> T:
        def one(position: int, frame: pd.DataFrame) -> T:
            return work(iter([(position, Partition(frame, number=position))]))

        return reduce_tasks(tasks_of(one, self._partitions(needs)), merge, self._title(), threads)

    def batches(self, compute: Callable[[int, Table], T], needs: Needs, threads: int) -> Iterator[T]:
        tasks = tasks_of(
            lambda position, frame: compute(position, Partition(frame, number=position)), self._partitions(needs)
        )
        return each_task(tasks, self._title(), threads)

    def per_row(self, compute: Callable[[int, Table], np.ndarray], name: str, needs: Needs, threads: int) -> Any:
        return self.frame(lambda position, table: {name: compute(position, table)}, [name], needs, threads)[name]

    def frame(self, compute: Callable[[int, Table], Columns], names: Sequence[str], needs: Needs, threads: int) -> Any:
        self._checked(needs)

        def rows(position: int, frame: pd.DataFrame) -> pd.DataFrame:
            columns = compute(position, Partition(frame, number=position))
            return pd.DataFrame({name: columns[name] for name in names}, frame.index, copy=False)

        meta = pd.DataFrame({name: np.empty(0) for name in names}, self._frame._meta.index)
        # Partitions are counted in the graph: `partition_info` starts again from 0 under `.tail()` or `.loc`.
        counts = self._frame.map_partitions(_one, meta=(None, "int64")).cumsum()
        # Mapped over the user's own frame, the result can be assigned to it even where the index repeats.
        options = {"meta": meta, "enforce_metadata": False, "align_dataframes": False}
        return self._frame.map_partitions(_rows, counts, _Sealed(rows), **options)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_frame": None}


def _one(frame: pd.DataFrame) -> pd.Series:
    return pd.Series([1])


def _rows(frame: pd.DataFrame, count: pd.Series, sealed: _Sealed) -> pd.DataFrame:
    return _call(sealed, int(count.iloc[0]) - 1, frame)
