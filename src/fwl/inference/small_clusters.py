"""CR2: Bell and McCaffrey's bias-reduced covariance, with Satterthwaite degrees of freedom."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.inference.cluster import Clustered, cluster_label, cluster_levels
from fwl.inference.covariance import Covariance
from fwl.inference.hat import Hat, Slab, flattened
from fwl.inference.powers import inverse_power
from fwl.projection.slopes import reciprocal


@dataclass(frozen=True)
class BiasReduced(Clustered):
    """Each cluster's residuals are multiplied by the inverse root of their own covariance."""

    def compute(self, estimate: Estimate) -> Covariance:
        (cluster,) = cluster_levels(estimate.design, self.clusters)
        analytic = not estimate.design.sample.recipe.frequency
        hat = Hat(estimate, cluster, estimate.residual[:, None], "CR2", equal_variances=analytic)
        terms = len(estimate.loadings)
        hat.require(2 * cluster.size * hat.width * terms)
        pieces = hat.map(_adjust)
        scores = np.concatenate([piece.scores for piece in pieces])
        df = np.array([_satterthwaite(pieces, term) for term in range(terms)])
        return Covariance(scores.T @ scores, cluster_label("cr2", [cluster]), cluster.size - 1, df, cluster.size - 1)


@dataclass(frozen=True)
class _Piece:
    """A slab's adjusted scores. Those of clusters g and h covary by [g = h] squares_g - left_g . right_h."""

    clusters: np.ndarray
    scores: np.ndarray
    squares: np.ndarray
    left: np.ndarray  # (term, cluster, column)
    right: np.ndarray
    cells: tuple[np.ndarray, ...] | None  # the same for the sparse part: cluster, column, left and right by term


def _adjust(slab: Slab) -> _Piece:
    adjusted = inverse_power(slab.times, slab.influence, 0.5)

    def dense(side: np.ndarray) -> np.ndarray:
        out = np.empty((adjusted.shape[2], len(side), side.shape[2]))
        np.matmul(adjusted.mT, side, out=out.transpose(1, 0, 2))
        return out

    left, cells, flat = dense(slab.left), slab.cells, flattened(adjusted)
    return _Piece(
        slab.clusters,
        (slab.extra.mT @ adjusted)[:, 0],
        np.einsum("gij,gij->jg", adjusted, adjusted),
        left,
        left if slab.right is slab.left else dense(slab.right),
        None if cells is None else (cells.clusters, cells.columns, cells.left.T @ flat, cells.right.T @ flat),
    )


def _satterthwaite(pieces: list[_Piece], term: int) -> float:
    """trace(S)² / sum(S²), where S is the covariance of the clusters' scores under the working model."""
    left = np.concatenate([piece.left[term] for piece in pieces])
    right = left if pieces[0].right is pieces[0].left else np.concatenate([piece.right[term] for piece in pieces])
    shared = np.einsum("ij,ij->i", left, right)
    if pieces[0].cells is None:
        total = _sum_of_squares(left, right)
    else:
        order = np.concatenate([piece.clusters for piece in pieces])
        sparse_left, sparse_right = _sparse_sides(pieces, term, np.argsort(order))
        shared += sparse_left.multiply(sparse_right).sum(axis=1)
        total = _sum_with_sparse(left, right, sparse_left, sparse_right)
    own = np.concatenate([piece.squares[term] for piece in pieces]) - shared
    return float(own.sum() ** 2 * reciprocal(np.asarray(total - shared @ shared + own @ own)))


def _sparse_sides(pieces: list[_Piece], term: int, rows: np.ndarray) -> tuple[Any, Any]:
    from scipy import sparse

    clusters, columns, *sides = zip(*(piece.cells for piece in pieces if piece.cells), strict=True)
    places = rows[np.concatenate(clusters)], np.concatenate(columns)
    left, right = (sparse.csr_array((np.concatenate([v[:, term] for v in side]), places)) for side in sides)
    return left, right


def _sum_of_squares(left: Any, right: Any) -> float:
    """The sum of squares of left @ right', by way of whichever product is less work."""
    by_column, by_row = left.shape
    if not isinstance(left, np.ndarray):
        by_column, by_row = (np.square(n, dtype=float).sum() for n in (np.bincount(left.indices), np.diff(left.indptr)))
    if by_column < by_row:
        return float(((left @ right.T) ** 2).sum())
    gram = left.T @ left
    return float((gram * (gram if right is left else right.T @ right)).sum())


def _sum_with_sparse(left: np.ndarray, right: np.ndarray, sparse_left: Any, sparse_right: Any) -> float:
    if sparse_left.nnz > 0.1 * np.prod(sparse_left.shape):
        return _sum_of_squares(np.hstack([left, sparse_left.toarray()]), np.hstack([right, sparse_right.toarray()]))
    cross = ((sparse_left.T @ left) * (sparse_right.T @ right)).sum()
    return _sum_of_squares(left, right) + 2 * cross + _sum_of_squares(sparse_left, sparse_right)
