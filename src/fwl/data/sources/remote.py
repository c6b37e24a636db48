"""Parquet files that the workers of a Dask cluster read for themselves."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from importlib import metadata
from itertools import chain
from typing import Any, TypeVar

from distributed import Client

from fwl.data.needs import NeededColumns
from fwl.data.read import File
from fwl.data.sources.dask_tasks import each_task, reduce_tasks, tasks_of
from fwl.data.sources.parquet import ParquetSource
from fwl.data.sources.source import Partitions
from fwl.data.table import Table
from fwl.errors import FwlError, warn

T = TypeVar("T")

CONNECT_SECONDS = 10


class RemoteParquet(ParquetSource):
    """The partitions are those of a local run. Every machine must see the files at the same path."""

    local = False
    how_to_load = "Load it by leaving out the scheduler and passing fwl.File(path, stream=False) or --load"

    def __init__(self, file: File, columns: int) -> None:
        super().__init__(file, columns)
        self._client: Client | None = None

    def _connected(self) -> Client:
        if self._client is None:
            self._client = _connect(str(self.file.scheduler))
            weakref.finalize(self, self._client.close)
        return self._client

    def _tasks(self, work: Callable[[Partitions], T], needs: NeededColumns) -> list[Any]:
        return tasks_of(lambda read: work(read()), [[stretch.partitions] for stretch in self._stretches(needs)])

    def reduce(
        self, work: Callable[[Partitions], T], merge: Callable[[T, T], T], needs: NeededColumns, threads: int
    ) -> T:
        return reduce_tasks(self._tasks(work, needs), merge, self._title(), threads, self._connected())

    def _each(self, compute: Callable[[int, Table], T], needs: NeededColumns, threads: int) -> Iterator[T]:
        tasks = self._tasks(lambda partitions: [compute(*partition) for partition in partitions], needs)
        return chain.from_iterable(each_task(tasks, self._title(), threads, self._connected()))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_client": None}


def _connect(address: str) -> Client:
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, KeyError) as error:
        raise FwlError(
            f"Cannot reach a Dask scheduler at '{address}' ({str(error).strip()}). Start one with `dask scheduler`, "
            "and give the address that it prints, such as tcp://HOST:8786."
        ) from error
    versions, ours = client.run(metadata.version, "fwl", on_error="return"), metadata.version("fwl")
    for worker, version in versions.items():
        if isinstance(version, metadata.PackageNotFoundError) or (isinstance(version, str) and version != ours):
            client.close()
            found = f"fwl {version}" if isinstance(version, str) else "no fwl"
            raise FwlError(f"The worker at {worker} has {found}. Install 'fwl[dask]=={ours}' on every machine.")
    if not versions:
        warn(f"The scheduler at '{address}' has no workers yet. Waiting for one: `dask worker {address}`.")
    return client
