"""The two ways of noticing changed data: by its content, and by the stamp of its source.

Content is kept as a fingerprint, or compared outright where the earlier values are still held. A stamp is for files
that are too large to compare on every pass. Either way, the refusal is `changed`.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fwl.data.raw import Raw, decoded, to_arrow
from fwl.errors import DataChanged

if TYPE_CHECKING:
    from fwl.data.numbers import NumericView

_VALUES_PER_SUM = 1024
_SUMS_PER_READ = 256
_VALUES_PER_READ = _SUMS_PER_READ * _VALUES_PER_SUM
# Unequal weights, so that a sum changes when two of its values swap places.
_POSITION_WEIGHTS = np.sqrt(np.arange(_VALUES_PER_SUM) + np.pi)
# How far a sum may move, in units of its last place, when it is added up in another order.
_REORDERING_ULPS = 1000


def changed(what: str, advice: str = "Fit again.", *, how: str = "") -> DataChanged:
    """The refusal of changed data. `what` is its subject, such as "Column 'x'", and `how` says what differs."""
    detail = f": {how}" if how else ""
    return DataChanged(f"{what} has changed since it was first read{detail}. {advice}")


def fingerprint_numbers(numbers: NumericView) -> tuple[int, np.ndarray | None]:
    """A fingerprint of the values and their order, and which rows are finite (None if all), in one read."""
    size = len(numbers)
    finite = None if numbers.present is None else numbers.present.copy()
    fingerprint = size
    for start in range(0, size, _VALUES_PER_READ):
        stop = min(start + _VALUES_PER_READ, size)
        values = numbers.window(start, stop)
        if finite is None:
            sums = _weighted_sums(values)
            if np.count_nonzero(np.isfinite(sums)) < len(sums):
                finite = np.ones(size, bool)
        if finite is not None:
            finite_here = finite[start:stop]
            finite_here &= np.isfinite(values)
            fingerprint = zlib.crc32(np.packbits(finite_here).data, fingerprint)
            # Multiplied as integers, since NaN times zero is not zero.
            zero_where_missing = np.multiply(values.view(np.int64), finite_here).view(np.float64)
            sums = _weighted_sums(zero_where_missing)
        fingerprint = zlib.crc32(sums.data, fingerprint)
    if finite is None or finite.all():
        return fingerprint, None
    return fingerprint, finite


def fingerprint_codes(codes: np.ndarray) -> int:
    """A fingerprint of a contiguous array of codes, and of their order."""
    return zlib.crc32(codes.data)


def _weighted_sums(values: np.ndarray) -> np.ndarray:
    """The values, written in lines of 256, summed down each column; then those that do not fill a line.

    einsum, unlike BLAS, adds in the same order whatever the processor and threads. It is twice as fast down columns
    as along lines.
    """
    lines = len(values) // _SUMS_PER_READ
    if lines < 4:  # summing so few takes longer than it saves
        return values
    end = lines * _SUMS_PER_READ
    sums = np.einsum("ij,i->j", values[:end].reshape(lines, _SUMS_PER_READ), _POSITION_WEIGHTS[:lines])
    return np.concatenate([sums, values[end:]])


def same_content(before: Raw, now: Raw, *, up_to_noise: bool = False) -> bool:
    """Whether two readings of a column hold the same values, of one type, in one order. NaN equals NaN.

    `up_to_noise` allows for the last digits of sums that a query's engine adds up in another order each time.
    """
    if _memory_of(before) == _memory_of(now):
        return True
    if isinstance(before, np.ndarray) and isinstance(now, np.ndarray):
        return before.dtype == now.dtype and np.array_equal(before, now, equal_nan=True)
    before, now = to_arrow(before), to_arrow(now)  # a polars column is numpy's only while it is in one chunk
    if before.equals(now):
        return True
    import pyarrow as pa

    before, now = decoded(before), decoded(now)
    if len(before) != len(now) or before.type != now.type:
        return False
    if not pa.types.is_floating(before.type):
        return bool(before.equals(now))
    old, new = before.to_numpy(), now.to_numpy()  # Arrow counts NaN as unequal to itself
    if not up_to_noise:
        return np.array_equal(old, new, equal_nan=True)
    noise = _REORDERING_ULPS * np.finfo(old.dtype).eps
    typical_size = np.abs(old[np.isfinite(old)]).sum() / max(len(old), 1)
    return bool(np.allclose(old, new, rtol=noise, atol=noise * typical_size, equal_nan=True))


def _memory_of(raw: Raw) -> object:
    """Where the values of a column of numbers lie. For any other Arrow column, something that equals nothing else."""
    if isinstance(raw, np.ndarray):
        return raw.__array_interface__
    import pyarrow as pa

    if not (pa.types.is_floating(raw.type) or pa.types.is_integer(raw.type)):
        return object()
    return [
        (raw.type, chunk.offset, len(chunk), [buffer and buffer.address for buffer in chunk.buffers()])
        for chunk in raw.chunks
    ]


@dataclass(frozen=True)
class Stamp:
    """A file's size and the time at which it was last written."""

    size: int
    written_ns: int

    @classmethod
    def of(cls, path: Path) -> Stamp:
        """The stamp that a file has now."""
        status = path.stat()
        return cls(size=status.st_size, written_ns=status.st_mtime_ns)

    def check(self, path: Path, name: str) -> None:
        """Refuse if the file has gone or has another stamp. `name` is what a message calls it."""
        if not path.exists():
            raise DataChanged(f"{name} has gone since it was first read, or is out of this machine's reach.")
        if Stamp.of(path) != self:
            raise changed(name, "Leave it unchanged while in use, and fit again.")
