"""The order in which the solver reads the cells: level by level of the widest effect."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fwl.kernels.levels import regroup
from fwl.sample.cells import Effect
from fwl.threads import map_threads, useful_threads


class CellOrder:
    """Puts arrays by cell into that order, in which a level's cells run from `starts[level]` to the next start."""

    def __init__(self, effects: Sequence[Effect], threads: int) -> None:
        self._widest, *others = effects
        self.cells = len(self._widest.codes)
        self.starts = np.zeros(self._widest.size + 1, np.int64)
        np.cumsum(self._widest.tally.sizes, out=self.starts[1:], dtype=np.int64)
        self._threads = useful_threads(threads, 2 * self.cells)
        self._given_codes = [effect.codes for effect in others]
        self._codes: list[np.ndarray] | None = None

    def arrange(self, arrays: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The codes of each effect after the widest, and some arrays, in this order.

        The codes are moved only by the first call, side by side with its arrays.
        """
        if self._widest.tally.ascending:
            return self._given_codes, list(arrays)
        if self._codes is not None:
            return self._codes, map_threads(self._move, arrays, self._threads)
        moved = map_threads(self._move, [*arrays, *self._given_codes], self._threads)
        self._codes = moved[len(arrays) :]
        return self._codes, moved[: len(arrays)]

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Values that are in this order, in the cells' own."""
        if self._widest.tally.ascending:
            return values
        restored = np.empty(self.cells)
        restored[self._move(np.arange(self.cells, dtype=np.uint32))] = values
        return restored

    def _move(self, values: np.ndarray) -> np.ndarray:
        # Narrow cursors stay in the cache, and this is faster than gathering through a stored permutation.
        cursors = self.starts[:-1].astype(np.uint32 if self.cells < 2**32 else np.uint64)
        moved = np.empty_like(values)
        regroup(self._widest.codes, cursors, values, moved)
        return moved
