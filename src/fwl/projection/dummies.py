"""Products with a dummy matrix D, on plain vectors and matrices."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fwl.kernels.layout import Dummies, pad, padded, unpad, zeros
from fwl.projection.reader import scatter


def times_table(dummies: Dummies, table: np.ndarray) -> np.ndarray:
    """D table: what a table of effects adds up to in each row."""
    parts = _parts(dummies, np.ascontiguousarray(table, np.float64))
    total = next(parts)
    for part in parts:
        total += part
    return total


def level_sums(
    dummies: Dummies, values: np.ndarray, *, height: int, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """D'W values, which has `height` rows, and the weighted sum of squares of each column of values."""
    count = 1 if values.ndim == 1 else values.shape[1]
    block = np.ascontiguousarray(values, np.float64) if count == padded(count) else pad(values)
    sums, squares = zeros(height, padded(count)), np.zeros(padded(count))
    scatter(block, dummies, sums, factors=weights, squares=squares)
    return unpad(sums, like=values), squares[:count]


def moved_rows(dummies: Dummies, directions: np.ndarray, tolerance: float, least_size: float = 0.0) -> np.ndarray:
    """Which rows' sums of effects change along the columns of a table, by more than a share of their parts.

    Parts count as at least `least_size`, so that rows which the directions do not reach are not judged by noise.
    """
    change, size = np.zeros((2, dummies.size))
    for direction in np.ascontiguousarray(directions.T):
        parts = list(_parts(dummies, direction))
        change += np.abs(sum(parts))
        size += sum(map(np.abs, parts))
    return change > tolerance * np.maximum(size, least_size)


def _parts(dummies: Dummies, table: np.ndarray) -> Iterator[np.ndarray]:
    """What each component of a table of effects adds to each row."""
    for codes, values, offset in dummies.components:
        part = table[offset:].take(codes, axis=0)
        if values is not None:
            part *= values if table.ndim == 1 else values[:, None]
        yield part
