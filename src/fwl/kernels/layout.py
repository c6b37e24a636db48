"""How arrays are laid out for the kernels. Importing this does not import numba."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

WIDEST = 16


def padded(columns: int) -> int:
    """The row length of a table that holds this many columns."""
    step = 2 if columns <= 2 else 4 if columns <= WIDEST else WIDEST
    return -(-columns // step) * step


def lanes_of(table: np.ndarray) -> tuple[int, ...]:
    """The `lanes` argument for a padded table."""
    return (0,) * min(table.shape[-1], WIDEST)


def address(array: np.ndarray | None) -> int:
    """Where a contiguous array starts; 0 stands for a column of ones."""
    return 0 if array is None else array.ctypes.data


class Dummies:
    """A dummy matrix that is never formed.

    Each component puts, in row i, `values[i]` (or 1) in column `offset + codes[i]`. `index` is what kernels
    take: a row of (address of codes, address of values, offset) per component.
    """

    def __init__(self, components: Sequence[tuple[np.ndarray, np.ndarray | None, int]]) -> None:
        self.components = list(components)
        rows = [(address(codes), address(values), offset) for codes, values, offset in self.components]
        self.index = np.array(rows, np.int64).reshape(-1, 3)

    def __reduce__(self) -> tuple[object, ...]:
        return Dummies, (self.components,)
