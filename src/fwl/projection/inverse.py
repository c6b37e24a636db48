"""Those entries of the reduced system's generalised inverse that leverage needs.

Levels with few links are eliminated in rounds, each an independent set, until a dense core is left. The core is
inverted, and the rounds are undone in reverse, each giving its own entries from the later ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fwl.errors import FwlError
from fwl.kernels import inverse as kernels
from fwl.linalg.arrays import reciprocal
from fwl.threads import checkpoint, map_threads, split

MOST_CORE_LEVELS = 16_000
# A pivot below this share of its level's mass belongs to a redundant level.
_NULL = 1e-10

Inverse = tuple[np.ndarray, ...]  # laid out as `kernels.inverse` describes


def dense_inverse(matrix: np.ndarray) -> Inverse:
    """An inverse that is known in full."""
    none = np.empty(0, np.int64)
    return np.arange(len(matrix)), np.ascontiguousarray(matrix), none, none, np.empty(0), np.empty(0), none


def times_inverse(
    inverse: Inverse, starts: np.ndarray, columns: np.ndarray, values: np.ndarray, threads: int = 1
) -> np.ndarray:
    """Each row of a CSR table times the inverse, at that row's own columns."""
    out, starts, columns = np.empty(len(values)), starts.astype(np.int64), columns.astype(np.uint32, copy=False)
    runs = [starts[first : last + 1] for first, last in split(len(starts) - 1, threads)]
    map_threads(lambda run: kernels.times_inverse(inverse, run, columns, values, out), runs, threads)
    return out


def too_entangled(levels: int) -> FwlError:
    """The refusal of effects whose exact leverage does not fit in memory."""
    return FwlError(
        f"Exact leverage needs a dense inverse over {levels:,} linked levels of the absorbed effects, and the limit "
        f"is {MOST_CORE_LEVELS:,}. Use vcov='hc1' or a clustered covariance, which need no leverage."
    )


def selected_inverse(matrix: Any, pattern: Any, masses: np.ndarray, most_rank: int) -> Inverse:
    """The inverse of a sparse matrix on `pattern`, which has a positive entry wherever one may be needed."""
    from scipy import sparse

    size = len(masses)
    nodes, rounds, steps = np.arange(size), np.full(size, size), []
    while len(chosen := _independent_set(pattern)):
        checkpoint()
        rest = np.setdiff1d(np.arange(len(nodes)), chosen, assume_unique=True)
        pivots = matrix.diagonal()[chosen]
        inverse_pivots = reciprocal(pivots * (pivots > _NULL * masses[nodes[chosen]]))
        links, reach = matrix[chosen][:, rest], pattern[chosen][:, rest].sorted_indices()
        rows = np.repeat(np.arange(len(chosen)), np.diff(reach.indptr))
        slopes = links[rows, reach.indices] * inverse_pivots[rows] if len(rows) else np.empty(0)
        steps.append((nodes[chosen], inverse_pivots, reach.indptr, rows, nodes[rest][reach.indices], slopes))
        rounds[nodes[chosen]] = len(steps)
        most_rank -= int(np.count_nonzero(inverse_pivots))
        matrix = (matrix[rest][:, rest] - links.T @ sparse.diags_array(inverse_pivots) @ links).tocsr()
        pattern = (pattern[rest][:, rest] + reach.T @ reach).tocsr()
        pattern.data[:] = 1
        nodes = nodes[rest]
    if len(nodes) > MOST_CORE_LEVELS:
        raise too_entangled(len(nodes))
    core, starts = np.full(size, -1), np.zeros(size + 1, np.int64)
    core[nodes] = np.arange(len(nodes))
    for chosen, _, indptr, *_ in steps:
        starts[chosen + 1] = np.diff(indptr)
    np.cumsum(starts, out=starts)
    columns, values, diagonal = np.empty(starts[-1], np.int64), np.empty(starts[-1]), np.zeros(size)
    inverse = (core, invert(matrix.toarray(), masses[nodes], most_rank), starts, columns, values, diagonal, rounds)
    for chosen, inverse_pivots, indptr, rows, linked, slopes in reversed(steps):
        product = times_inverse(inverse, indptr, linked, slopes)
        places = starts[chosen][rows] + np.arange(len(rows)) - indptr[rows]
        columns[places], values[places] = linked, -product
        diagonal[chosen] = inverse_pivots + np.bincount(rows, product * slopes, len(chosen))
    return inverse


def _independent_set(pattern: Any) -> np.ndarray:
    """Nodes with fewer links than all their neighbours; none once the rest is better treated as dense."""
    size = pattern.shape[0]
    if size <= 100 or pattern.nnz > min(0.1 * size**2, 5e7):
        return np.arange(0)
    degrees = np.diff(pattern.indptr)
    priority = degrees + np.random.default_rng(size).permutation(size) / size
    lowest = np.minimum.reduceat(priority[pattern.indices], pattern.indptr[:-1])  # each row holds its own diagonal
    chosen = np.flatnonzero((priority == lowest) & (degrees <= 1.5 * np.median(degrees)))
    return chosen if len(chosen) >= size / 200 else chosen[:0]


def invert(matrix: np.ndarray, masses: np.ndarray, most_rank: int) -> np.ndarray:
    """A generalised inverse of a dense matrix, which is overwritten, by pivoted Cholesky."""
    from scipy.linalg import lapack

    unit = np.sqrt(reciprocal(masses))
    matrix *= unit
    matrix *= unit[:, None]
    if most_rank <= 0 or matrix.diagonal().max(initial=0) <= _NULL:
        return np.zeros(matrix.shape)
    factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=_NULL, overwrite_a=True)
    rank = min(rank, most_rank)
    kept = pivots[:rank] - 1
    upper = lapack.dpotri(np.asfortranarray(factor[:rank, :rank]).copy(order="F"), overwrite_c=True)[0]
    matrix[:] = 0.0
    for j, level in enumerate(kept):
        matrix[level, kept[: j + 1]] = matrix[kept[: j + 1], level] = (
            upper[: j + 1, j] * unit[kept[: j + 1]] * unit[level]
        )
    return matrix
