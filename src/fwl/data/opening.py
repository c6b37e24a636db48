"""Whatever the user passed as data, to a source."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from fwl.data.files import File, as_file
from fwl.data.needs import Needs
from fwl.data.raw import is_from
from fwl.data.source import MemorySource, Source
from fwl.data.table import Table
from fwl.errors import FwlError


def open_source(data: Any, needs: Needs) -> Source:
    """The source for a frame, a dict of arrays or a path."""
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike | File):
        return LoadedFile(as_file(data), needs)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    in_memory = any(is_from(data, library) for library in ("pandas", "polars", "pyarrow"))
    if isinstance(data, Mapping) or (in_memory and len(getattr(data, "shape", ())) == 2):
        return MemorySource(Table(data))
    raise FwlError(
        f"data must be a pandas, polars or Arrow table, a dict of arrays or a path, not {type(data).__name__}."
    )


class LoadedFile(MemorySource):
    """A file whose needed columns are held in memory. Others are read when first asked for."""

    def __init__(self, file: File, needs: Needs) -> None:
        from fwl.data.files import read_columns

        super().__init__(Table(read_columns(file, needs)))
        self.file, self.dayfirst, self._needs = file, file.dayfirst, dict(needs)

    def table(self, needs: Needs) -> Table:
        from fwl.data.files import read_columns

        more = {name: role for name, role in needs.items() if name not in self._needs}
        if more:
            # Reading the old columns again shows whether the file is still the same.
            fresh = Table(read_columns(self.file, self._needs | more))
            if not all(_same(fresh.column(name), self._table.column(name)) for name in self._needs):
                raise FwlError(f"'{self.file.path}' has changed since the fit. Fit again.")
            for name in more:
                self._table.add(name, fresh.column(name))
            self._needs |= more
        return self._table


def _same(a: Any, b: Any) -> bool:
    # Arrow counts NaN as unequal to itself.
    return a.equals(b) or a.to_pandas().equals(b.to_pandas())
