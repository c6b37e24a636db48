"""Products with tables of very many rows, shared among our own threads while BLAS is held to one."""

from __future__ import annotations

import numpy as np

from fwl.kernels.layout import empty
from fwl.threads import map_threads, split, useful_threads


def tall_times(table: np.ndarray, matrix: np.ndarray, threads: int) -> np.ndarray:
    """table @ matrix, starting on a cache line."""
    out = empty(len(table), matrix.shape[1])
    runs = _runs(table, threads)
    map_threads(lambda rows: np.matmul(table[rows], matrix, out=out[rows]), runs, len(runs))
    return out


def tall_cross(left: np.ndarray, right: np.ndarray, threads: int) -> np.ndarray:
    """left' right."""
    runs = _runs(left, threads)
    return np.sum(map_threads(lambda rows: left[rows].T @ right[rows], runs, len(runs)), axis=0)


def _runs(table: np.ndarray, threads: int) -> list[slice]:
    return [slice(*run) for run in split(len(table), useful_threads(threads, table.size))]
