"""CR2: Bell and McCaffrey's bias-reduced covariance.

A t statistic has Satterthwaite's degrees of freedom, and a joint test those of Pustejovsky and Tipton's (2018)
approximation to Hotelling's T². The first is the second for one estimate.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.inference.covariance.cluster_products import ClusterProducts
from fwl.inference.covariance.clustered import cluster_label, cluster_levels
from fwl.inference.covariance.estimator import Covariance, estimate_behind
from fwl.inference.covariance.hat import ClusterBlock, Hat, LeverageCorrected, flattened, partners
from fwl.inference.covariance.matrix_roots import inverse_power
from fwl.inference.scores import Scores
from fwl.threads import single_blas

# A sparse matrix with more than this share of entries is faster as a dense one.
_DENSE_SHARE = 0.1


@dataclass(frozen=True)
class BiasReduced(LeverageCorrected):
    """Each cluster's residuals are multiplied by the inverse root of their own covariance."""

    kind = "cr2"

    def compute(self, scores: Scores) -> Covariance:
        blocks = self._adjusted(estimate_behind(scores), joint=False)
        sums = np.concatenate([block.scores for block in blocks])
        return Covariance(
            matrix=sums.T @ sums,
            label=cluster_label(self.kind, self.keys, [len(sums)]),
            df=len(sums) - 1,
            term_df=np.array([_hotelling_df(blocks, [term]) for term in range(scores.count)]),
            most_restrictions=len(sums) - 1,
        )

    def joint_df(self, scores: Scores) -> float:
        return _hotelling_df(self._adjusted(estimate_behind(scores), joint=True), list(range(scores.count)))

    def adjusted_scores(self, estimate: Estimate) -> AdjustedScores:
        """What tests of any combinations of a regression's coefficients need."""
        return AdjustedScores(self._adjusted(estimate, joint=True))

    def _adjusted(self, estimate: Estimate, *, joint: bool) -> list[_AdjustedBlock]:
        sample, count = estimate.design.sample, len(estimate.loadings)
        (cluster,) = cluster_levels(sample, self.keys)
        hat = Hat(estimate, cluster, estimate.residual[:, None], "CR2", equal_variances=not sample.rules.frequency)
        hat.require(cluster.size * count * (2 * hat.width + count))
        return hat.map(partial(_adjust, joint=joint))


class AdjustedScores:
    """CR2's scores of some estimates, and the tests of any combinations of them."""

    def __init__(self, blocks: list[_AdjustedBlock]) -> None:
        self._blocks = blocks
        sums = np.concatenate([block.scores for block in blocks])
        self.matrix = sums.T @ sums

    @classmethod
    def of_products(cls, groups: Sequence[ClusterProducts]) -> AdjustedScores:
        """From sums by cluster, for regressions that share no row, cluster or column."""
        blocks, first_cluster, first_column = [], 0, 0
        width = sum(group.grams.shape[1] - (group.cells is not None) for group in groups)
        for group in groups:
            adjusted = inverse_power(partial(np.einsum, "gij,gjs->gis", group.grams), group.loadings, 0.5)
            side = np.einsum("gij,gjs->gis", group.grams, adjusted)
            clusters, sparse, dense = first_cluster + np.arange(len(side)), None, side
            if group.cells is not None:
                sparse, dense = _SparseSides(clusters, group.cells, side[:, 0]), side[:, 1:]
            sides = np.zeros((side.shape[2], len(side), width))
            sides[..., first_column : first_column + dense.shape[1]] = dense.transpose(2, 0, 1)
            scores, squares = np.einsum("gi,gis->gs", group.scores, adjusted), np.einsum("gis,git->gst", adjusted, side)
            blocks.append(_AdjustedBlock(clusters, scores, squares, sides, sparse, paired=False))
            first_cluster, first_column = first_cluster + len(side), first_column + dense.shape[1]
        return cls(blocks)

    def expected(self) -> np.ndarray:
        """What `matrix` is on average under the working model."""
        return np.asarray(_covariances(self._blocks, list(range(len(self.matrix))))[2].sum(axis=0))

    def df(self, combinations: np.ndarray) -> float:
        """The degrees of freedom of Hotelling's test of `combinations @ estimates`."""
        with single_blas(sum(block.sides.size for block in self._blocks)):
            blocks = self._blocks
            if len(self.matrix) > 1:  # a lone estimate's multiples all have its degrees of freedom
                blocks = [block.combined(combinations) for block in blocks]
            return _hotelling_df(blocks, list(range(len(combinations))))


@dataclass(frozen=True)
class _SparseSides:
    """The sparse part of the sides, as entries with a value for each estimate."""

    clusters: np.ndarray
    columns: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class _AdjustedBlock:
    """A block's adjusted scores.

    A side is an adjusted influence times the basis. Under the working model, the score of estimate s in cluster g and
    that of t in h covary by `[g = h] squares[g, s, t] - sides[s, g] . sides[t, h]`, each column meeting its partner.
    """

    clusters: np.ndarray
    scores: np.ndarray
    squares: np.ndarray  # for tests of one estimate at a time, only those with s = t, by estimate and cluster
    sides: np.ndarray
    sparse: _SparseSides | None
    paired: bool

    def squares_of(self, terms: list[int]) -> np.ndarray:
        """For each cluster, the matrix of one estimate or of all."""
        return self.squares if self.squares.ndim == 3 else self.squares[terms[0], :, None, None]

    def combined(self, matrix: np.ndarray) -> _AdjustedBlock:
        """The block of some combinations of the estimates. It must have been made for joint tests."""
        return replace(
            self,
            scores=self.scores @ matrix.T,
            squares=matrix @ self.squares @ matrix.T,
            sides=np.einsum("ts,sgj->tgj", matrix, self.sides),
            sparse=self.sparse and replace(self.sparse, values=self.sparse.values @ matrix.T),
        )


def _adjust(block: ClusterBlock, *, joint: bool) -> _AdjustedBlock:
    def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left.mT @ right if joint else np.einsum("gis,gis->sg", left, right)

    adjusted = inverse_power(block.times, block.influence, 0.5)
    clusters, _, count = adjusted.shape
    sides = np.empty((count, clusters, block.shared))
    np.matmul(adjusted.mT, block.basis[..., : block.shared], out=sides.transpose(1, 0, 2))
    squares = products(adjusted, adjusted)
    if block.shared < block.basis.shape[2]:
        own = block.basis[..., block.shared :].mT @ adjusted
        squares -= products(own, own[:, partners(own.shape[1], block.paired)])
    sparse = None
    if (cells := block.cells) is not None:
        sparse = _SparseSides(cells.clusters, cells.columns, values=cells.basis.T @ flattened(adjusted))
    scores = (block.extra.mT @ adjusted)[:, 0]
    return _AdjustedBlock(block.clusters, scores, squares=squares, sides=sides, sparse=sparse, paired=block.paired)


# A matrix with a row per cluster, as a dense part and perhaps a sparse one beside it.
_Side = list[Any]


def _hotelling_df(blocks: list[_AdjustedBlock], terms: list[int]) -> float:
    """The degrees of freedom of the Wishart distribution that varies as much as these estimates' covariance.

    With P[g, h] for the covariance of the scores of clusters g and h, scaled so that the P[g, g] add up to the
    identity, it is q (q + 1) over the sum of trace(P[g, h]²) + trace(P[g, h])².
    """
    count, paired = len(terms), blocks[0].paired
    sides, shared, own = _covariances(blocks, terms)
    values, vectors = np.linalg.eigh(own.sum(axis=0))
    if not values[0] > 0:
        return 0.0
    scaling = vectors / np.sqrt(values)
    own, shared = (scaling.T @ matrices @ scaling for matrices in (own, shared))
    unit = 1.0
    if count == 1:  # scaling the result saves a copy of the side
        unit = scaling.item() ** 2
    else:
        sides = [_mixed(sides, weights) for weights in scaling.T]
    # First as if the P[g, g] were like all the others, and then with their true values.
    variance = _wishart_variance(own) - _wishart_variance(shared)
    for s, t in combinations_with_replacement(range(count), 2):
        traces = _inner(sides[s], sides[s], sides[t], sides[t], paired, unit)
        squares = traces if s == t else _inner(sides[s], sides[t], sides[t], sides[s], paired, unit)
        variance += (traces + squares) * (1 if s == t else 2)
    return count * (count + 1) / variance if variance > 0 else 0.0


def _covariances(blocks: list[_AdjustedBlock], terms: list[int]) -> tuple[list[_Side], np.ndarray, np.ndarray]:
    """Some estimates' sides; by cluster, the products of those; and by cluster, the covariance of their scores."""
    paired = blocks[0].paired
    sides = [_side(blocks, term) for term in terms]
    shared = np.array([[_row_products(left, right, paired) for right in sides] for left in sides]).transpose(2, 0, 1)
    return sides, shared, np.concatenate([block.squares_of(terms) for block in blocks]) - shared


def _wishart_variance(matrices: np.ndarray) -> float:
    """The sum of trace(P²) + trace(P)² over a stack of matrices."""
    return float(np.einsum("gst,gts", matrices, matrices) + np.square(np.einsum("gss->g", matrices)).sum())


def _side(blocks: list[_AdjustedBlock], term: int) -> _Side:
    """One estimate's side over all clusters."""
    dense = np.concatenate([block.sides[term] for block in blocks])
    entries = [block.sparse for block in blocks if block.sparse is not None]
    if not entries:
        return [dense]
    from scipy import sparse

    row_of_cluster = np.argsort(np.concatenate([block.clusters for block in blocks]))
    rows = row_of_cluster[np.concatenate([one.clusters for one in entries])]
    columns = np.concatenate([one.columns for one in entries])
    matrix = sparse.csr_array((np.concatenate([one.values[:, term] for one in entries]), (rows, columns)))
    if matrix.nnz > _DENSE_SHARE * np.prod(matrix.shape):
        return [np.hstack([dense, matrix.toarray()])]
    return [dense, matrix]


def _mixed(sides: Sequence[_Side], weights: np.ndarray) -> _Side:
    """A linear combination of sides."""
    mixed = []
    for parts in zip(*sides, strict=True):
        scaled = [part * weight for part, weight in zip(parts, weights, strict=True)]
        mixed.append(sum(scaled[1:], scaled[0]))
    return mixed


def _with_partners(matrix: Any, paired: bool) -> Any:
    """A dense or sparse matrix with each column's partner in its place."""
    return matrix[:, partners(matrix.shape[1], paired)] if paired else matrix


def _row_products(left: _Side, right: _Side, paired: bool) -> np.ndarray:
    """The diagonal of left @ right'."""
    a, b = left[0], right[0]
    pairs = [(a[:, ::2], b[:, 1::2]), (a[:, 1::2], b[:, ::2])] if paired else [(a, b)]
    products = np.sum([np.einsum("ij,ij->i", *pair) for pair in pairs], axis=0)
    return products + (left[1] * _with_partners(right[1], paired)).sum(axis=1) if left[1:] else products


def _inner(a: _Side, b: _Side, c: _Side, d: _Side, paired: bool, unit: float) -> float:
    """The sum of the entries of (unit a @ b') times those of (unit c @ d'), each column meeting its partner."""
    parts = range(len(a))
    return sum(_inner_of_parts(a[i], b[i], c[j], d[j], paired, unit) for i in parts for j in parts)


def _inner_of_parts(a: Any, b: Any, c: Any, d: Any, paired: bool, unit: float) -> float:
    """`_inner` for one dense or sparse part of each side, by way of whichever products are less work."""
    if isinstance(a, np.ndarray) != isinstance(c, np.ndarray):
        cluster_pairs, column_pairs = 1, 0
    elif isinstance(a, np.ndarray):
        cluster_pairs, column_pairs = a.shape
    else:
        cluster_pairs, column_pairs = (
            np.square(n, dtype=float).sum() for n in (np.bincount(a.indices), np.diff(a.indptr))
        )
    if cluster_pairs < column_pairs:
        first = a @ _with_partners(b, paired).T * unit
        second = first if a is c and b is d else c @ _with_partners(d, paired).T * unit
    else:
        first = a.T @ c * unit
        second = first if a is b and c is d else b.T @ d * unit
        second = _with_partners(_with_partners(second, paired).T, paired).T
    return float((first * second).sum())
