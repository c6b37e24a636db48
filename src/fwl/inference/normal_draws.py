"""Draws of correlated normal statistics, for simultaneous bands and Romano-Wolf."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

_VALUES_AT_ONCE = 1_000_000


def symmetric_root(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The root of the matrix with these eigenvalues and eigenvectors. Negative eigenvalues count as zero.

    Unlike other roots, it does not depend on the signs that the eigenvectors happen to get.
    """
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


def absolute_draws(root: np.ndarray, count: int, seed: int | None) -> Iterator[np.ndarray]:
    """The sizes of normal variables whose covariance is `root.T @ root`, with a row for each draw, in batches."""
    random, at_once = np.random.default_rng(seed), max(_VALUES_AT_ONCE // len(root), 1)
    for start in range(0, count, at_once):
        yield np.abs(random.standard_normal((min(at_once, count - start), len(root))) @ root)
