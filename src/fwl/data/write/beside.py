"""Writing a file's own columns back, with new ones beside them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING

from fwl.data.needs import as_ids
from fwl.data.read import File, read_verbatim
from fwl.data.write.table import write_table
from fwl.errors import DataChanged, FwlError

if TYPE_CHECKING:
    import pyarrow as pa

    from fwl.data.sources.source import Columns


def write_beside(
    file: File, added: Columns | Iterable[Columns], path: str, *, force: bool, used: Iterable[str] = ()
) -> None:
    """Write the input's columns unchanged, then the `added` arrays, which may come in batches of any length.

    Parquet is read and written a partition at a time. Columns that were `used` help find a text file's header.
    """
    from fwl.data.sources.parquet import ParquetSource
    from fwl.threads import one_ahead

    if file.streamable:
        stored: Iterable[pa.Table] = one_ahead(ParquetSource(file, columns=1).verbatim())
    else:
        stored = [read_verbatim(file, as_ids(used))]
    batches = [added] if isinstance(added, Mapping) else added
    write_table(_side_by_side(file, stored, map(_as_table, batches)), path, force=force, like=file)


def _as_table(columns: Columns) -> pa.Table:
    import pyarrow as pa

    from fwl.data.read.arrays import floats

    return pa.Table.from_arrays([floats(values) for values in columns.values()], list(columns))


def _side_by_side(file: File, stored: Iterable[pa.Table], new: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Each stored table with the next as many rows of the new columns."""
    from fwl.data.read.arrays import joined
    from fwl.data.sources.source import RowQueue

    mismatch = DataChanged(f"'{file.path}' changed while it was being read. Run the command again.")
    first = next(new)
    queue = RowQueue(chain([first], new))
    for table in stored:
        beside = queue.take(len(table)) or first[:0]
        if len(beside) != len(table):
            raise mismatch
        taken = {name.strip() for name in table.column_names}
        for name in beside.column_names:
            if name in taken:
                raise FwlError(f"The input already has a column '{name}', which fwl will not replace. Rename it.")
        yield joined(table, beside)
    if queue.take(1) is not None:
        raise mismatch
