"""The rank decision: which columns of a small matrix are independent, given the noise in each.

Columns are taken in order. One is spanned if noise could account for all that it adds to those already kept. The noise
is its own and that of the columns that make it up, so units never matter, and `q` is found to be `total - p` even where
the other two are a million times its size.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.linalg.arrays import reciprocal

# A kept column is named as a part of a spanned one if it supplies this many times the noise, and this share of it.
_PART_OVER_NOISE = 100
_PART_OF_LENGTH = 1e-7
# Up to this size, numpy inverts many triangular matrices faster than LAPACK does.
_SMALL_TRIANGLE = 12


@dataclass(frozen=True)
class ColumnSelection:
    """The independent columns of one matrix."""

    kept: list[int]
    dependent: dict[int, list[int]]  # a skipped column, and the kept ones of which it is a combination
    q: np.ndarray  # orthonormal: matrix[:, kept] @ inverse
    inverse: np.ndarray  # upper triangular


@dataclass(frozen=True)
class StackSelection:
    """The independent columns of each matrix of a stack. Every array's first axis runs over the stack."""

    kept: np.ndarray  # by column
    basis: np.ndarray  # by column and row: orthonormal vectors, and zeros for a skipped column
    inverse: np.ndarray  # upper triangular, with zeros for a skipped column: basis' = matrix @ inverse
    slopes: np.ndarray  # [i, j] is the slope of column j on the earlier kept column i
    added: np.ndarray  # by column: the length of what those slopes leave
    parts: np.ndarray  # [i, j] is whether column i plays a real part in column j

    def dependent(self, matrix: int) -> dict[int, list[int]]:
        """Each skipped column of one matrix, and the kept ones of which it is a combination."""
        skipped = np.flatnonzero(~self.kept[matrix]).tolist()
        return {column: np.flatnonzero(self.parts[matrix, :, column]).tolist() for column in skipped}


def residual_noise(own: np.ndarray, slopes: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """The noise in the residuals of some columns: their `own`, and what `slopes[..., regressor, column]` bring in."""
    return own + np.einsum("...i,...ij->...j", regressors, np.abs(slopes))


def invert_independent(triangles: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of a stack of triangular matrices have no spanned column, and their inverses; the rest are arbitrary.

    It gives the answer of `select_stack` for the usual case, many times as fast.
    """
    independent = (np.abs(triangles.diagonal(axis1=1, axis2=2)) > noise).all(axis=1)
    if not independent.all():
        triangles = np.where(independent[:, None, None], triangles, np.eye(triangles.shape[1]))
    inverses = _invert_triangles(triangles)
    # Column j of an inverse holds the slopes of column j, over the length that it adds.
    relative_noise = np.einsum("gi,gij->gj", noise, np.abs(inverses))
    return independent & (relative_noise < 1).all(axis=1), inverses


def _invert_triangles(triangles: np.ndarray) -> np.ndarray:
    """The inverses of a stack of upper triangular matrices."""
    count, size, _ = triangles.shape
    if size > _SMALL_TRIANGLE or count < size**3:
        return np.linalg.inv(triangles)
    # LAPACK's cost for each call would outweigh the work, so all the matrices are back-substituted at once.
    entries, inverses = triangles.transpose(1, 2, 0).copy(), np.zeros((size, size, count))
    for row in reversed(range(size)):
        inverses[row, row] = 1.0
        for later in range(row + 1, size):
            inverses[row, later:] -= entries[row, later] * inverses[later, later:]
        inverses[row, row:] /= entries[row, row]
    return inverses.transpose(2, 0, 1).copy()


def select_stack(matrices: np.ndarray, noise: np.ndarray, candidates: int | None = None) -> StackSelection:
    """Select among the columns of many matrices at once. `noise` is by matrix and column.

    Only the first `candidates` columns can be kept; any later ones are just regressed on them.
    """
    stack, rows, columns = matrices.shape
    candidates = columns if candidates is None else candidates
    kept = np.zeros((stack, candidates), bool)
    basis = np.zeros((stack, candidates, rows))
    inverse = np.zeros((stack, candidates, candidates))
    slopes = np.zeros((stack, candidates, columns))
    added = np.zeros((stack, columns))
    doubts = np.zeros((stack, columns))
    for j in range(columns):
        before = min(j, candidates)
        left, loadings = _orthogonalise(matrices[:, :, j], basis[:, :before])
        slopes[:, :before, j : j + 1] = inverse[:, :before, :before] @ loadings
        added[:, j] = np.linalg.norm(left, axis=1)
        doubts[:, j : j + 1] = residual_noise(noise[:, j : j + 1], slopes[:, :before, j : j + 1], noise[:, :before])
        if j < candidates:
            kept[:, j] = added[:, j] > doubts[:, j]
            unit = reciprocal(added[:, j] * kept[:, j])
            basis[:, j] = left * unit[:, None]
            inverse[:, :j, j] = -slopes[:, :j, j] * unit[:, None]
            inverse[:, j, j] = unit
    lengths = np.linalg.norm(matrices, axis=1)
    least_part = np.maximum(_PART_OVER_NOISE * doubts, _PART_OF_LENGTH * lengths)
    parts = np.abs(slopes) * lengths[:, :candidates, None] > least_part[:, None, :]
    return StackSelection(kept=kept, basis=basis, inverse=inverse, slopes=slopes, added=added, parts=parts)


def _orthogonalise(vectors: np.ndarray, bases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each basis leaves of its vector, and the vector's coordinates in it as a column."""
    left = vectors[:, :, None].copy()
    loadings = np.zeros((*bases.shape[:2], 1))
    for _ in range(2):  # Gram-Schmidt twice is as accurate as Householder
        step = bases @ left
        left -= bases.mT @ step
        loadings += step
    return left[:, :, 0], loadings


def _has_lower_part(matrix: np.ndarray) -> bool:
    """Whether anything below the diagonal is not zero."""
    return any(np.count_nonzero(matrix[row, :row]) for row in range(1, len(matrix)))


def select(matrix: np.ndarray, noise: np.ndarray, order: Sequence[int]) -> ColumnSelection:
    """The independent ones among some columns of one matrix, taken in `order`. `noise` is by column."""
    order = list(order)
    columns, noise = matrix[:, order], noise[order]
    if len(order) <= len(matrix):
        if _has_lower_part(columns):
            q, r = np.linalg.qr(columns)
        else:
            q, r = np.eye(len(matrix), len(order)), columns[: len(order)]
        independent, inverses = invert_independent(r[None], noise[None])
        if independent[0]:
            return ColumnSelection(kept=order, dependent={}, q=q, inverse=inverses[0])
    found = select_stack(columns[None], noise[None])
    kept = np.flatnonzero(found.kept[0])
    return ColumnSelection(
        kept=[order[j] for j in kept],
        dependent={order[j]: [order[i] for i in parts] for j, parts in found.dependent(0).items()},
        q=found.basis[0, kept].T,
        inverse=found.inverse[0][np.ix_(kept, kept)],
    )
