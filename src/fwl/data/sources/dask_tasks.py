"""Passes that Dask runs: on the user's `Client` if there is one, and else on its local scheduler."""

from __future__ import annotations

import copy
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback

from fwl import progress
from fwl.threads import single_blas

if TYPE_CHECKING:
    from dask.delayed import Delayed
    from distributed import Client, Future

T = TypeVar("T")

# Results that one task merges.
_FAN_IN = 8
# Tasks whose ends stand for a pass's progress.
_MOST_MARKS = 50


class OpaqueFunction:
    """A function that Dask neither hashes nor searches, and sends to each worker once however many tasks call it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, f"fwl-function-{uuid.uuid4().hex}"

    def __dask_tokenize__(self) -> str:
        return self.name

    def run(self, *arguments: Any) -> Any:
        """Call it. Dask's threads already fill the cores."""
        with single_blas():
            return self.function(*arguments)


def _merge(merge: Callable[[T, T], T], first: T, *others: T) -> T:
    # Dask may run a task twice, so its inputs must stay as they are.
    total = copy.deepcopy(first)
    for other in others:
        total = merge(total, other)
    return total


def _done(_: object) -> None:
    """Marks a task as finished without holding on to its result."""


def tasks_of(function: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> list[Delayed]:
    """A task for each set of arguments."""
    opaque = OpaqueFunction(function)
    shared = dask.delayed(opaque, name=opaque.name, traverse=False)
    run = dask.delayed(OpaqueFunction.run, pure=False)
    return [run(shared, *given) for given in arguments]


def reduce_tasks(
    tasks: list[Delayed], merge: Callable[[T, T], T], title: str, threads: int, client: Client | None = None
) -> T:
    """Merge the tasks' results in order, on the workers. Only the total comes back."""
    level = tasks
    while len(level) > 1:
        level = tasks_of(partial(_merge, merge), [level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN)])
    client = client or _current_client()
    with progress.track(title, len(tasks), streamed=True) as advance:
        if client is None:
            keys = {task.key for task in tasks}
            # Passed, not registered: registered callbacks are shared by all threads.
            # Of Dask's five hooks, the fourth runs after each task.
            ours = (None, None, None, lambda key, *_: advance(key in keys), None)
            return _compute(level, threads, callbacks=[*Callback.active, ours])[0]
        from distributed import as_completed

        watched = tasks[:: 1 + len(tasks) // _MOST_MARKS]
        with _submitted(client, [*level, *map(dask.delayed(_done, pure=False), watched)]) as (total, *marks):
            for future in as_completed([total, *marks], loop=client.loop):
                if future is total or future.status != "finished":
                    break
                advance(len(tasks) / len(marks))
            return total.result()


def each_task(tasks: list[Delayed], title: str, threads: int, client: Client | None = None) -> Iterator[Any]:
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


def _current_client() -> Client | None:
    """The client that Dask would use, if any. Dask tells only the function that it would call: the client's `get`."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def _compute(tasks: list[Delayed], threads: int, **options: Any) -> Sequence[Any]:
    return dask.compute(*tasks, num_workers=dask.config.get("num_workers", threads), **options)


@contextmanager
def _submitted(client: Client, tasks: list[Delayed]) -> Iterator[list[Future]]:
    """Futures that are cancelled on the way out, so that Ctrl-C or a refusal stops the workers too."""
    with warnings.catch_warnings():
        # The tables of effects travel in the graph, from where Dask can resend them if a worker is lost.
        warnings.filterwarnings("ignore", "Sending large graph")
        # As one graph: given many collections, Dask optimises each with all that it depends on, in quadratic time.
        futures = client.get(dask.delayed(list)(tasks).dask, [task.key for task in tasks], sync=False)
    try:
        yield futures
    finally:
        client.cancel(futures)
