"""The cells of streamed rows, with repeats merged as they pile up, so that memory follows the distinct cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.data.ids import cross, factorize
from fwl.threads import map_threads

# One cell in this many, chosen by its hash, is kept to estimate how many are distinct.
_SAMPLED = 64
# Below this many cells, that estimate is too rough and merging is free.
_FEW = 4096


@dataclass(frozen=True)
class CellRows:
    """For each cell, its level of every effect, its value of every slope, its weight and its observations."""

    codes: list[np.ndarray]
    slopes: list[np.ndarray]
    weights: np.ndarray | None  # None for ones
    counts: np.ndarray | None

    def __len__(self) -> int:
        return len(self.codes[0])

    def distinct(self) -> CellRows:
        """These rows with equal cells added up."""
        ids = cross([factorize(values) for values in (*self.codes, *self.slopes)]).compact()
        if ids.size == len(self):
            return self

        def total(values: np.ndarray | None) -> np.ndarray:
            return np.bincount(ids.codes, values, ids.size).astype(np.float64, copy=False)

        weights = total(self.weights)
        counts = weights if self.counts is self.weights else total(self.counts)
        labels, effects = list(ids.labels), len(self.codes)
        return CellRows(codes=labels[:effects], slopes=labels[effects:], weights=weights, counts=counts)

    def sampled_hashes(self) -> np.ndarray:
        """The hashes of those cells that are kept for the estimate."""
        columns = [*self.codes, *(slope.view(np.uint64) for slope in self.slopes)]
        factors = np.random.default_rng(0).integers(2**64, size=len(columns), dtype=np.uint64) | np.uint64(1)
        hashes = np.multiply(columns[0], factors[0], dtype=np.uint64)
        for column, factor in zip(columns[1:], factors[1:], strict=True):
            hashes += np.multiply(column, factor, dtype=np.uint64)
        return hashes[hashes < 2**64 // _SAMPLED]


class CellCollector:
    """Cells from consecutive partitions. They are merged only if that at least halves them.

    In a panel each row is a cell of its own, and finding that out by merging would take longer than the fit.
    """

    def __init__(self, levels: Sequence[int]) -> None:
        self._types = [np.min_scalar_type(size) for size in levels]
        self._gathered: list[CellRows] = []
        self._hashes: list[np.ndarray] = []
        self._size = 0  # cells held
        self._judged = 0  # cells held when merging was last considered

    def add(self, rows: CellRows) -> None:
        """Take in the rows of a partition."""
        self._take([self._narrow(rows)], [rows.sampled_hashes()])

    def merge(self, later: CellCollector) -> CellCollector:
        """Take in the cells of later partitions."""
        self._take(later._gathered, later._hashes)
        return self

    def finish(self, threads: int = 1) -> CellRows:
        """All the cells, with codes as uint32. This empties the collector."""
        self._thin()
        return self._joined(threads)

    def _narrow(self, rows: CellRows) -> CellRows:
        return replace(rows, codes=[codes.astype(kind) for codes, kind in zip(rows.codes, self._types, strict=True)])

    def _take(self, gathered: list[CellRows], hashes: list[np.ndarray]) -> None:
        self._gathered += gathered
        self._hashes += hashes
        self._size += sum(map(len, gathered))
        # Waiting until the cells have doubled keeps the total work linear.
        if self._size > 2 * self._judged:
            self._thin()

    def _thin(self) -> None:
        """Merge equal cells, if that is cheap or at least halves them."""
        self._hashes = [_distinct(self._hashes)]
        estimated_distinct = _SAMPLED * len(self._hashes[0])
        if self._size < _FEW or 2 * estimated_distinct < self._size:
            self._gathered = [self._narrow(self._joined().distinct())]
        self._size = self._judged = sum(map(len, self._gathered))

    def _joined(self, threads: int = 1) -> CellRows:
        gathered, self._gathered = self._gathered, []

        def totals(values: list[np.ndarray | None]) -> np.ndarray | None:
            if all(one is None for one in values):
                return None
            pairs = zip(values, gathered, strict=True)
            return np.concatenate([np.ones(len(rows)) if one is None else one for one, rows in pairs])

        by_effect = list(zip(*(rows.codes for rows in gathered), strict=True))
        weights = totals([rows.weights for rows in gathered])
        shared = all(rows.counts is rows.weights for rows in gathered)
        return CellRows(
            codes=map_threads(lambda arrays: np.concatenate(arrays, dtype=np.uint32), by_effect, threads),
            slopes=[np.concatenate(arrays) for arrays in zip(*(rows.slopes for rows in gathered), strict=True)],
            weights=weights,
            counts=weights if shared else totals([rows.counts for rows in gathered]),
        )


def _distinct(hashes: list[np.ndarray]) -> np.ndarray:
    ordered = np.sort(np.concatenate(hashes))
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))
