"""How arrays are laid out for the kernels. Importing this does not import numba."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

WIDEST = 16
_LANES = (0,) * WIDEST
_LINE_BYTES = 64


def padded(columns: int) -> int:
    """The row length of a table that holds this many columns. Other widths than powers of two are far slower."""
    return -(-columns // WIDEST) * WIDEST if columns > WIDEST else max(2, 1 << (columns - 1).bit_length())


def lanes_of(table: np.ndarray) -> tuple[int, ...]:
    """The `lanes` argument for a padded table."""
    return _LANES[: table.shape[-1]]


def zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line: vectors that straddle two take twice as long."""
    return _aligned(np.zeros, shape)


def empty(*shape: int) -> np.ndarray:
    """An unfilled array that starts on a cache line."""
    return _aligned(np.empty, shape)


def _aligned(allocate: Callable[[int], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    size = math.prod(shape)
    buffer = allocate(size + _LINE_BYTES // 8 - 1)
    start = -address(buffer) % _LINE_BYTES // 8
    return buffer[start : start + size].reshape(shape)


def address(array: np.ndarray | None) -> int:
    """Where a contiguous array starts; 0 stands for a column of ones."""
    return 0 if array is None else array.__array_interface__["data"][0]


class Dummies:
    """A dummy matrix that is never formed.

    Each component puts, in row i, `values[i]` (or 1) in column `offset + codes[i]`. Kernels take a row of (address
    of codes, address of values, offset) per component: `index` as an array, or `unrolled` as tuples, for which
    they are compiled anew and run several times as fast.
    """

    def __init__(self, components: Sequence[tuple[np.ndarray, np.ndarray | None, int]]) -> None:
        self.components = list(components)
        self._rows = [(address(codes), address(values), int(offset)) for codes, values, offset in self.components]
        sloped = any(values for _, values, _ in self._rows)
        self.unrolled = tuple((codes, values if sloped else None, offset) for codes, values, offset in self._rows)

    @property
    def index(self) -> np.ndarray:
        """The components as an array."""
        return np.array(self._rows, np.int64).reshape(-1, 3)

    def __reduce__(self) -> tuple[object, ...]:
        return Dummies, (self.components,)
