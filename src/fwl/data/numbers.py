"""Numeric columns, read a window at a time so that none is ever copied whole."""

from __future__ import annotations

import zlib
from bisect import bisect_right
from itertools import accumulate

import numpy as np

from fwl.data.raw import Raw, present, shared_values

_SEGMENT = 1024
_WINDOW = 256 * _SEGMENT
_PROBE = np.sqrt(np.arange(_SEGMENT) + np.pi)


class Numbers:
    """A numeric column that shares its source's memory."""

    def __init__(self, raw: Raw) -> None:
        self.present = None if isinstance(raw, np.ndarray) else present(raw)
        self.pieces = [raw] if isinstance(raw, np.ndarray) else _pieces(raw)
        self.bounds = [0, *accumulate(map(len, self.pieces))]
        only = self.pieces[0]
        ready = len(self.pieces) == 1 and only.dtype == np.float64 and only.flags.c_contiguous
        # The whole column, if kernels can read it where it lies.
        self.direct = only if ready else None

    def __len__(self) -> int:
        return self.bounds[-1]

    @property
    def single_precision(self) -> bool:
        """Whether the values were rounded to 32 bits, or fewer, when stored."""
        return self.pieces[0].dtype in (np.float32, np.float16)

    def window(self, start: int, stop: int) -> np.ndarray:
        """Rows start..stop as contiguous doubles. Do not write to them; missing rows hold anything."""
        if self.direct is not None:
            return self.direct[start:stop]
        first = min(bisect_right(self.bounds, start), len(self.pieces)) - 1
        last = max(min(bisect_right(self.bounds, stop - 1), len(self.pieces)), first + 1)
        parts = [self.pieces[i][max(start - self.bounds[i], 0) : stop - self.bounds[i]] for i in range(first, last)]
        return np.ascontiguousarray(parts[0] if len(parts) == 1 else np.concatenate(parts), np.float64)

    def at(self, rows: np.ndarray | None) -> np.ndarray:
        """A fresh array of the values in some rows (all, if None), with NaN for nulls."""
        values = self.window(0, len(self))
        if self.present is not None:
            values = np.where(self.present, values, np.nan)
        elif rows is None:
            values = values.copy()
        return values if rows is None else values[rows]

    def inspect(self) -> tuple[int, np.ndarray | None]:
        """A fingerprint of the values and their order, and which rows are finite (None if all), in one read."""
        usable = None if self.present is None else self.present.copy()
        fingerprint = len(self)
        for start in range(0, len(self), _WINDOW):
            values = self.window(start, min(start + _WINDOW, len(self)))
            if usable is None:
                sums = _probe(values)
                if not np.isfinite(sums).all():
                    usable = np.ones(len(self), bool)
            if usable is not None:
                mask = usable[start : start + _WINDOW]
                mask &= np.isfinite(values)
                fingerprint = zlib.crc32(np.packbits(mask).data, fingerprint)
                sums = _probe(np.multiply(values.view(np.int64), mask).view(np.float64))
            fingerprint = zlib.crc32(sums.data, fingerprint)
        return fingerprint, None if usable is None or usable.all() else usable


def _probe(values: np.ndarray) -> np.ndarray:
    """Position-weighted sums. einsum, unlike BLAS, adds in the same order whatever the processor and threads."""
    whole = len(values) - len(values) % _SEGMENT
    sums = np.empty(whole // _SEGMENT + 1)
    if whole:
        np.einsum("ij,j->i", values[:whole].reshape(-1, _SEGMENT), _PROBE, out=sums[:-1])
    sums[-1] = np.einsum("i,i", values[whole:], _PROBE[: len(values) - whole])
    return sums


def _pieces(raw: Raw) -> list[np.ndarray]:
    import pyarrow as pa

    if not (pa.types.is_integer(raw.type) or pa.types.is_floating(raw.type)):
        raw = raw.cast(pa.int8() if pa.types.is_boolean(raw.type) else pa.float64())
    return [shared_values(chunk) for chunk in raw.chunks if len(chunk)] or [np.empty(0)]
