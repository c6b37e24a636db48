"""Columns as the row kernels read them: by address, one vector's worth at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fwl.columns.column import Column
from fwl.kernels.layout import DOUBLE_BYTES, WIDEST, address
from fwl.sample.partition import BlockRange, SamplePartition

# The kernels are compiled for multiples of this many columns.
_COLUMN_STEP = 4


class Panels:
    """The addresses of some columns in one partition, for a table of a given padded width."""

    def __init__(self, columns: Sequence[Column], partition: SamplePartition, width: int) -> None:
        self._columns, self._partition = columns, partition
        self._addresses = [address(column.direct(partition)) for column in columns]
        self._computed = [position for position, found in enumerate(self._addresses) if not found]
        # The last column is read again in some spare lanes, so that few versions of a kernel are needed.
        self._spare = min(-len(columns) % _COLUMN_STEP, width - len(columns))

    def of(self, block_range: BlockRange) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Each panel's first column and its addresses, which hold for these rows until the iteration ends."""
        start, stop = block_range.window
        addresses = self._addresses
        windows = [self._columns[position].window(self._partition, start, stop) for position in self._computed]
        for position, window in zip(self._computed, windows, strict=True):
            addresses[position] = address(window) - DOUBLE_BYTES * start  # where its row 0 would be
        columns = (*addresses, *addresses[-1:] * self._spare)
        for first in range(0, len(addresses), WIDEST):
            yield first, columns[first : first + WIDEST]
