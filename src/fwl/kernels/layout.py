"""How arrays are laid out for the kernels. Importing this does not import numba."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

DOUBLE_BYTES = 8
WIDEST = 16
_LANES = (0,) * WIDEST
_LINE_BYTES = 64


def padded(columns: int) -> int:
    """The row length of a table that holds this many columns. Other widths than powers of two are far slower."""
    if columns > WIDEST:
        return whole_vectors(columns, WIDEST)
    return max(2, 1 << (columns - 1).bit_length())


def whole_vectors(count: int, lanes: int) -> int:
    """The least multiple of `lanes` that holds so many numbers."""
    return math.ceil(count / lanes) * lanes


def pad(array: np.ndarray) -> np.ndarray:
    """A copy of a vector or a matrix as the kernels hold it: in the first columns of a padded table of zeros."""
    columns = array[:, None] if array.ndim == 1 else array
    table = zeros(len(columns), padded(columns.shape[1]))
    table[:, : columns.shape[1]] = columns
    return table


def unpad(table: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A view of a padded table: a vector if `like` is one, and else a matrix with as many columns."""
    return table[:, 0] if like.ndim == 1 else table[:, : like.shape[1]]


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


class Component(NamedTuple):
    """An effect's intercept or one of its slopes. Row i has `values[i]` in column `offset + codes[i]`."""

    codes: np.ndarray  # uint32
    values: np.ndarray | None  # None for ones
    offset: int


class Dummies:
    """A dummy matrix that is never formed: the sum of its components.

    Kernels take a row of (address of codes, address of values, offset) per component: `index` as an array, or
    `unrolled` as tuples, for which they are compiled anew and run several times as fast.
    """

    def __init__(self, components: Iterable[tuple[np.ndarray, np.ndarray | None, int]]) -> None:
        self.components = list(map(Component._make, components))
        self._rows = [(address(codes), address(values), int(offset)) for codes, values, offset in self.components]
        sloped = any(values for _, values, _ in self._rows)
        self.unrolled = tuple((codes, values if sloped else None, offset) for codes, values, offset in self._rows)

    @property
    def index(self) -> np.ndarray:
        """The components as an array."""
        return np.array(self._rows, np.int64).reshape(-1, 3)

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.components[0].codes)

    def at(self, rows: np.ndarray | slice) -> Dummies:
        """Some of the rows."""
        return Dummies(
            (codes[rows], None if values is None else values[rows], offset) for codes, values, offset in self.components
        )

    def between(self, start: int, stop: int) -> Dummies:
        """The components that fill the columns from `start` to `stop`, which are numbered from 0 again."""
        return Dummies(
            (codes, values, offset - start) for codes, values, offset in self.components if start <= offset < stop
        )

    def __reduce__(self) -> tuple[object, ...]:
        return Dummies, (self.components,)  # addresses mean nothing in another process
