"""Values by row from numbered files, which pandas and Dask read in different orders."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwl.data.read import File
from fwl.data.read.file import option
from fwl.data.read.folders import disputed_pair
from fwl.data.sources.source import Columns
from fwl.errors import FwlError, warn


class RowOrder:
    """Hands out values by position where that means one thing, and else on the index that the files store."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._disputed = None if file.order else disputed_pair(file.paths())

    def require_settled(self) -> None:
        """Refuse where a position could mean two different rows."""
        if self._disputed:
            raise self._refusal()

    def series(self, values: np.ndarray, name: str) -> Any:
        """The array itself, or a pandas Series on the stored index."""
        return self.frame({name: values})[name] if self._disputed else values

    def frame(self, columns: Columns) -> Any:
        """A pandas frame, on the stored index if the order is in dispute."""
        import pandas as pd

        frame = pd.DataFrame(dict(columns), copy=False)
        if not self._disputed:
            return frame
        index = self._stored_index()
        if index is None or not index.is_unique or len(index) != len(frame):
            raise self._refusal()
        warn(f"{self._dispute()} These values are in Dask's order, on the stored index: join them by that index.")
        return frame.set_axis(index)

    def _stored_index(self) -> Any:
        from fwl.data.read.dataset import stored_index

        return stored_index(self._file)

    def _dispute(self) -> str:
        assert self._disputed is not None
        first, second = self._disputed
        return f"Dask reads '{first.name}' before '{second.name}', but pandas, polars and DuckDB read it after."

    def _refusal(self) -> FwlError:
        return FwlError(
            f"{self._dispute()} So values by position could be matched to the wrong rows. Say whose order you want: "
            f"{option('order', 'pandas')}, or else {option('order', 'dask')}."
        )
