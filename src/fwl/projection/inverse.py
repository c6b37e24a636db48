"""Those entries of the reduced system's generalised inverse that leverage needs.

Levels with few links are eliminated in rounds, each an independent set, until a dense core is left. The core is
inverted, and the rounds are undone in reverse, each giving its own entries from the later ones.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fwl.errors import TooLarge
from fwl.kernels import inverse as kernels
from fwl.kernels.inverse import Inverse
from fwl.kernels.schur import Csr
from fwl.linalg.arrays import reciprocal
from fwl.threads import checkpoint, map_threads, split

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_CORE_LEVELS = 16_000
# A pivot below this share of its level's mass belongs to a redundant level.
_NULL = 1e-10
# Elimination stops at this few nodes, at this share or number of entries, or when a round would take this little.
_FEW_NODES, _DENSE_SHARE, _MOST_ENTRIES, _LEAST_ROUND = 100, 0.1, 5e7, 1 / 200
# A node with more links than this multiple of the median waits for a later round.
_MOST_OF_MEDIAN = 1.5


@dataclass(frozen=True)
class _Round:
    """Nodes that were eliminated together, none of them linked to another."""

    nodes: np.ndarray
    inverse_pivots: np.ndarray
    slopes: Csr  # of each of them on the nodes that remained


def dense_inverse(matrix: np.ndarray) -> Inverse:
    """An inverse that is known in full."""
    no_integers, no_values = np.empty(0, np.int64), np.empty(0)
    return Inverse(
        core=np.arange(len(matrix)),
        dense=np.ascontiguousarray(matrix),
        starts=no_integers,
        columns=no_integers,
        values=no_values,
        diagonal=no_values,
        rounds=no_integers,
    )


def times_inverse(inverse: Inverse, table: Csr, threads: int = 1) -> np.ndarray:
    """Each row of a sparse table times the inverse, at that row's own columns."""
    starts = table.starts.astype(np.int64)
    columns = table.columns.astype(np.uint32, copy=False)
    out = np.empty(len(table.values))
    runs = [starts[first : last + 1] for first, last in split(len(starts) - 1, threads)]
    map_threads(lambda run: kernels.times_inverse(inverse, run, columns, table.values, out), runs, threads)
    return out


def refuse_entangled(starts: np.ndarray, levels: int) -> None:
    """Refuse, before it is made, a pattern that links the `levels` in each row of a sparse table with these starts."""
    pairs = np.square(np.diff(starts), dtype=float).sum()
    if min(pairs, levels**2) > MOST_CORE_LEVELS**2:
        raise _too_entangled(levels)


def _too_entangled(levels: int) -> TooLarge:
    """The refusal of effects whose exact leverage does not fit in memory."""
    return TooLarge(
        f"Exact leverage needs a dense inverse over {levels:,} linked levels of the absorbed effects, and the limit "
        f"is {MOST_CORE_LEVELS:,}. Use vcov='hc1' or a clustered covariance, which need no leverage."
    )


def selected_inverse(matrix: csr_array, pattern: csr_array, masses: np.ndarray, most_rank: int) -> Inverse:
    """The inverse of a sparse matrix on `pattern`, which has a positive entry wherever one may be needed."""
    from scipy import sparse

    nodes = np.arange(len(masses))
    rounds: list[_Round] = []
    while len(chosen := _independent_set(pattern)):
        checkpoint()
        rest = np.setdiff1d(np.arange(len(nodes)), chosen, assume_unique=True)
        pivots = matrix.diagonal()[chosen]
        inverse_pivots = reciprocal(pivots * (pivots > _NULL * masses[nodes[chosen]]))
        links = matrix[chosen][:, rest]
        reach = pattern[chosen][:, rest].sorted_indices()
        rows = _row_of_each_entry(reach.indptr)
        slopes = links[rows, reach.indices] * inverse_pivots[rows] if len(rows) else np.empty(0)
        rounds.append(_Round(nodes[chosen], inverse_pivots, Csr(reach.indptr, nodes[rest][reach.indices], slopes)))
        most_rank -= int(np.count_nonzero(inverse_pivots))
        matrix = (matrix[rest][:, rest] - links.T @ sparse.diags_array(inverse_pivots) @ links).tocsr()
        pattern = (pattern[rest][:, rest] + reach.T @ reach).tocsr()
        pattern.data[:] = 1
        nodes = nodes[rest]
    if len(nodes) > MOST_CORE_LEVELS:
        raise _too_entangled(len(nodes))
    dense = _invert(matrix.toarray(), masses[nodes], most_rank)
    return _undo(rounds, core_nodes=nodes, dense=dense, size=len(masses))


def _undo(rounds: list[_Round], *, core_nodes: np.ndarray, dense: np.ndarray, size: int) -> Inverse:
    """Extend the core's inverse to the nodes of each round, from the last round to the first."""
    core = np.full(size, -1)
    core[core_nodes] = np.arange(len(core_nodes))
    starts = np.zeros(size + 1, np.int64)
    round_of_node = np.full(size, size)
    for number, one in enumerate(rounds):
        starts[one.nodes + 1] = np.diff(one.slopes.starts)
        round_of_node[one.nodes] = number
    np.cumsum(starts, out=starts)
    inverse = Inverse(
        core=core,
        dense=dense,
        starts=starts,
        columns=np.empty(starts[-1], np.int64),
        values=np.empty(starts[-1]),
        diagonal=np.zeros(size),
        rounds=round_of_node,
    )
    for one in reversed(rounds):
        product = times_inverse(inverse, one.slopes)
        rows = _row_of_each_entry(one.slopes.starts)
        places = starts[one.nodes][rows] + np.arange(len(rows)) - one.slopes.starts[rows]
        inverse.columns[places] = one.slopes.columns
        inverse.values[places] = -product
        through_later = np.bincount(rows, product * one.slopes.values, len(one.nodes))
        inverse.diagonal[one.nodes] = one.inverse_pivots + through_later
    return inverse


def _row_of_each_entry(starts: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _independent_set(pattern: csr_array) -> np.ndarray:
    """Nodes with fewer links than all their neighbours; none once the rest is better treated as dense."""
    size = pattern.shape[0]
    if size <= _FEW_NODES or pattern.nnz > min(_DENSE_SHARE * size**2, _MOST_ENTRIES):
        return np.arange(0)
    degrees = np.diff(pattern.indptr)
    priority = degrees + np.random.default_rng(size).permutation(size) / size
    lowest = np.minimum.reduceat(priority[pattern.indices], pattern.indptr[:-1])  # each row holds its own diagonal
    chosen = np.flatnonzero((priority == lowest) & (degrees <= _MOST_OF_MEDIAN * np.median(degrees)))
    return chosen if len(chosen) >= _LEAST_ROUND * size else chosen[:0]


def _invert(matrix: np.ndarray, masses: np.ndarray, most_rank: int) -> np.ndarray:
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
    for position, level in enumerate(kept):
        earlier = kept[: position + 1]
        matrix[level, earlier] = matrix[earlier, level] = upper[: position + 1, position] * unit[earlier] * unit[level]
    return matrix
