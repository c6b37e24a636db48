"""Our own worker threads, with BLAS held to one thread while they run."""

from __future__ import annotations

import math
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from fwl.checks import whole_number
from fwl.errors import calling_frame, worker_caller

A = TypeVar("A")
T = TypeVar("T")

# Values a thread must have to work on before waking it pays.
MIN_WORK = 300_000
_MOST_THREADS = 256
_CGROUPS, _OWN_CGROUPS = "/sys/fs/cgroup", "/proc/self/cgroup"


class _Shared:
    """What all callers in one process share."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(_MOST_THREADS, "fwl")
        self.lock = threading.Lock()
        self.libraries: list[Any] | None = None  # threadpoolctl's controller of each BLAS
        self.with_scipy = False  # it brings a BLAS of its own
        self.limited: list[tuple[Any, int]] = []  # those that are held to one thread, and the threads that they had
        self.holders = 0

    def limit_blas(self) -> None:
        """Set each BLAS to one thread. threadpoolctl's own `limit` takes several times as long, to describe them."""
        with_scipy = "scipy.linalg" in sys.modules
        if self.libraries is None or self.with_scipy != with_scipy:
            from threadpoolctl import ThreadpoolController

            self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            self.with_scipy = with_scipy
        self.limited = [(library, threads) for library in self.libraries if (threads := library.num_threads) != 1]
        for library, _ in self.limited:
            library.set_num_threads(1)

    def restore_blas(self) -> None:
        """Give each BLAS its threads back."""
        for library, threads in self.limited:
            library.set_num_threads(threads)


_shared = _Shared()
_task = threading.local()


def _forget_parent() -> None:
    """A forked child inherits the pool but none of its threads."""
    global _shared
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)


def thread_count(threads: int | None) -> int:
    """The number of threads to use: as asked, or one per core that this process may run on, up to its CPU quota."""
    if threads is not None:
        return min(whole_number(threads, "threads", least=1), _MOST_THREADS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cpu_quota(_CGROUPS, _OWN_CGROUPS), _MOST_THREADS)


@cache
def cpu_quota(root: str, membership: str) -> int:
    """The cores' worth of time that Linux allows this process, rounded up; the most threads if there is no quota.

    `root` is where control groups are mounted, and the file `membership` lists those that the process is in.
    """
    own = next((line[3:] for line in _text_of(membership).splitlines() if line.startswith("0::")), "")
    steps = [step for step in own.split("/") if step]
    # In version 2 each enclosing group may set a quota. In version 1 a container sees its own at the root.
    limits = [_text_of(os.path.join(root, *steps[:depth], "cpu.max")) for depth in range(len(steps) + 1)]
    limits.append(" ".join(_text_of(os.path.join(root, "cpu", f"cpu.cfs_{name}_us")) for name in ("quota", "period")))
    quotas = [_MOST_THREADS]
    for limit in limits:
        if found := re.fullmatch(r"([1-9]\d*)\s+([1-9]\d*)\s*", limit):  # "max" or -1 is no quota
            quotas.append(math.ceil(int(found[1]) / int(found[2])))
    return min(quotas)


def _text_of(path: str) -> str:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def useful_threads(threads: int, values: int) -> int:
    """How many of `threads` a job that touches this many values can keep busy."""
    return max(1, min(threads, values // MIN_WORK))


def split(size: int, pieces: int) -> list[tuple[int, int]]:
    """Cut `range(size)` into near-equal (start, stop) pieces, none empty unless `size` is 0."""
    pieces = max(1, min(pieces, size))
    return [(size * i // pieces, size * (i + 1) // pieces) for i in range(pieces)]


@contextmanager
def single_blas(values: float = float("inf")) -> Iterator[None]:
    """Hold BLAS to one thread, unless the job has too few values to wake it: idle, it spins on the cores we need."""
    if values < MIN_WORK / 20:
        yield
        return
    shared = _shared
    with shared.lock:
        if shared.holders == 0:
            shared.limit_blas()
        shared.holders += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.holders -= 1
            if shared.holders == 0:
                shared.restore_blas()


def checkpoint() -> None:
    """Stop this task if a sibling has failed or the user has pressed Ctrl-C. Call it between blocks."""
    stop = getattr(_task, "stop", None)
    if stop is not None and stop.is_set():
        raise CancelledError


def in_background(call: Callable[[], T]) -> Future[T]:
    """Start a call on another thread."""
    return _shared.pool.submit(call)


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """The items, none of which is None. Each is made on another thread while the caller works on the one before."""
    coming = in_background(lambda: next(items, None))
    while (item := coming.result()) is not None:
        coming = in_background(lambda: next(items, None))
        yield item


def map_threads(function: Callable[[A], T], items: Sequence[A], threads: int) -> list[T]:
    """`function` over `items` on up to `threads` threads, results in order. Nested calls run inline."""
    threads = min(threads, len(items))
    if threads <= 1 or getattr(_task, "stop", None) is not None:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    queue, stop = iter(range(len(items))), threading.Event()
    caller = calling_frame()

    def drain() -> None:
        _task.stop = stop
        token = worker_caller.set(caller)
        try:
            for i in queue:
                checkpoint()
                results[i] = function(items[i])
        except CancelledError:
            if not stop.is_set():
                raise
        except BaseException:
            stop.set()
            raise
        finally:
            _task.stop = None
            worker_caller.reset(token)

    with single_blas():
        others = [_shared.pool.submit(drain) for _ in range(threads - 1)]
        try:
            drain()
            for other in others:
                other.result()
        except BaseException:
            stop.set()
            wait(others)
            raise
    return results
