"""The three ways to read: the names, the needed columns parsed, or everything unchanged."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fwl.data.needs import NeededColumns
from fwl.data.read.file import File, PathLike, as_file

if TYPE_CHECKING:
    import pyarrow as pa


def read_names(file: File | PathLike, needs: NeededColumns) -> list[str]:
    """The columns' names. Those in `needs` help to find the header and are spelt as asked; absent ones are no error."""
    from fwl.data.read.dataset import Dataset

    return Dataset(as_file(file), needs).names()


def read_columns(file: File | PathLike, needs: NeededColumns) -> pa.Table:
    """Exactly the needed columns, named as asked, with text parsed by its role. The rows never depend on `needs`."""
    from fwl.data.read.dataset import Dataset

    return Dataset(as_file(file), needs).columns()


def read_verbatim(file: File | PathLike, needs: NeededColumns) -> pa.Table:
    """Every column unchanged (a CSV's as text), on the rows of `read_columns`."""
    from fwl.data.read.dataset import Dataset

    return Dataset(as_file(file), needs).verbatim()
