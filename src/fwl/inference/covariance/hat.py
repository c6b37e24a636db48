"""The whole design's hat matrix within each cluster, in time linear in the rows.

The design has an orthonormal basis in three parts. Effects nested in the clusters need no part, since every vector
that a correction acts on is orthogonal to them cluster by cluster. Failing that, the widest effect is a sparse
part. The regressors and the remaining levels are a dense part.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np

from fwl.errors import TooLarge
from fwl.estimation.solve import Estimate
from fwl.formula.spec import Key
from fwl.inference.covariance.clustered import Clustered, nested_effects
from fwl.inference.covariance.estimator import Estimator
from fwl.kernels.layout import Dummies
from fwl.linalg.arrays import multiply, reciprocal, stable_order
from fwl.projection.dummies import times_table
from fwl.projection.reader import add_by_level
from fwl.projection.sweep import rows_of
from fwl.sample.partition import Levels
from fwl.threads import checkpoint, map_threads, split, useful_threads

if TYPE_CHECKING:
    from scipy.sparse import csr_array

T = TypeVar("T")

MOST_DENSE_COLUMNS = 5000
MOST_VALUES = 500_000_000
_BLOCK_VALUES = 200_000
# The sparse part is worth its cost if it saves more than this many dense columns.
_SPARSE_SAVING = 30
# Up to this many rows in a cluster, E may be written out.
_MOST_SQUARE_ROWS = 200


@dataclass(frozen=True)
class LeverageCorrected(Estimator):
    """One-way clustering that corrects each cluster for its leverage."""

    kind: ClassVar[str]
    cluster: Key

    @property
    def keys(self) -> tuple[Key, ...]:
        return (self.cluster,)

    @property
    def unstreamable(self) -> str | None:
        return self.kind.upper()

    @property
    def without_leverage(self) -> Estimator:
        return Clustered("cr1", self.keys, effective=True)


def flattened(stack: np.ndarray) -> np.ndarray:
    """A block's array with the clusters' rows end to end."""
    return stack.reshape(stack.shape[0] * stack.shape[1], stack.shape[2])


def partners(columns: int, paired: bool) -> np.ndarray | slice:
    """For each column of a basis, the one that it is multiplied by in E: its neighbour if `paired`, else itself."""
    return np.arange(columns) ^ 1 if paired else slice(None)


@dataclass
class SparsePart:
    """The sparse part of a block: a column for each component in each pair of a cluster and a level."""

    basis: csr_array
    clusters: np.ndarray  # of each column
    columns: np.ndarray  # in the whole design


@dataclass
class ClusterBlock:
    """Clusters of like size, padded with zero rows: arrays are (cluster, row, column).

    The covariance of the residuals is I - E under the working model, where E is the sum over the columns of a basis of
    each times its partner transposed.
    """

    clusters: np.ndarray
    basis: np.ndarray  # the dense part, and then columns that each cluster has to itself
    shared: int  # the width of the dense part
    cells: SparsePart | None
    paired: bool  # see `partners`
    influence: np.ndarray  # each row's weight in each coefficient
    extra: np.ndarray  # the combinations that were asked for

    @cached_property
    def _square(self) -> np.ndarray:
        if not self.paired:
            return self.basis @ self.basis.mT.copy()
        half = np.ascontiguousarray(self.basis[..., ::2]) @ self.basis[..., 1::2].mT.copy()
        return half + half.mT

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """E @ vectors."""
        _, rows, width = self.basis.shape
        if rows <= min(2 * width, _MOST_SQUARE_ROWS):
            product = self._square @ vectors
        else:
            product = self.basis @ (self.basis.mT @ vectors)[:, partners(width, self.paired)]
        if self.cells is not None:
            sums = self.cells.basis.T @ flattened(vectors)
            product += (self.cells.basis @ sums[partners(len(sums), self.paired)]).reshape(vectors.shape)
        return product


class Hat:
    """Cuts the sample into blocks of whole clusters. `name` is that of the covariance, for refusals.

    Rows are scaled by the root of their weight, unless `equal_variances` makes the working model one in which all
    errors have the same variance whatever their weights.
    """

    def __init__(
        self, estimate: Estimate, cluster: Levels, extra: np.ndarray, name: str, equal_variances: bool
    ) -> None:
        design, self._name, self._loadings = estimate.design, name, estimate.loadings
        partition, self._threads = design.sample.partition(name), design.sample.threads
        self._weights, self._codes = partition.weights, partition.codes(cluster)
        self._unscaled = equal_variances and partition.weights is not None
        self._sizes = np.bincount(self._codes, minlength=cluster.size)
        self._regressors = estimate.basis.shape[1]
        self._sparse: Dummies | None = None
        self._own_levels = False  # whether the sparse part's levels are the clusters
        self._first_component = 0  # of the sparse part: its intercept, or else its first slope
        self._sparse_units = np.empty((0, 0))  # by component and level: what scales its column to unit length
        self._dense: tuple[Dummies, np.ndarray] | None = None  # the effects' share is these dummies times this table
        self.require(partition.size * (self._regressors + extra.shape[1]))
        self._by_level: tuple[np.ndarray, np.ndarray] | None = None  # the estimate's table, and each row's level
        if estimate.by_level is not None:
            (levels,) = design.sample.levels([effect.key for effect in design.effects])
            self._by_level = estimate.by_level, partition.codes(levels)
        if design.swept.effects is not None:
            self._split_effects(estimate, cluster)
        self.width = self._regressors + (self._dense[1].shape[1] if self._dense else 0)
        self.require(4 * self._sizes.max() * self.width)
        self._rows = rows_of(design.swept.reader, partition, np.hstack([estimate.basis, extra]), self._threads)
        if self._unscaled:
            self._sum_squared_weights()

    def require(self, values: float) -> None:
        """Refuse before making an array that is too large."""
        if values > MOST_VALUES:
            raise TooLarge(
                f"Exact {self._name} would need a table of {values * 8e-9:,.1f} GB for this model, and the limit is "
                f"{MOST_VALUES * 8e-9:g} GB. Use vcov='cr1', with wild_bootstrap if the clusters are few."
            )

    def _split_effects(self, estimate: Estimate, cluster: Levels) -> None:
        """Put each absorbed effect in the sparse part, the dense part or neither."""
        from fwl.projection.remainder import remainder_basis
        from fwl.projection.structure import effects_of

        design, effects = estimate.design, estimate.design.swept.effects
        assert effects is not None
        widest, *others = effects.effects
        swept = nested_effects(design.sample, design.effects, [cluster])
        rest = [effect for effect in effects.effects if effect.absorbed not in swept]
        saving = sum(effect.width for effect in rest) - sum(effect.width for effect in others)
        if (swept and self._unscaled) or saving > _SPARSE_SAVING:
            self._own_levels = widest.absorbed in swept and widest.size == cluster.size
            self._first_component = 0 if widest.absorbed.intercepts else 1
            swept, rest = [widest.absorbed], others
            self._sparse = effects.dummies.between(0, widest.width)
            self._sparse_units = np.sqrt(reciprocal(effects.masses[: widest.width])).reshape(-1, widest.size)
        width = sum(effect.width for effect in rest)
        if width > MOST_DENSE_COLUMNS:
            raise TooLarge(
                f"Exact {self._name} can take one absorbed effect of any size, or any that are nested in "
                f"'{cluster.name}', and {MOST_DENSE_COLUMNS:,} further levels; this model has {width:,}. "
                "Use vcov='cr1', with wild_bootstrap if the clusters are few."
            )
        if rest:
            local = effects_of(design.sample, swept) if swept else None
            self.require(3 * width * (local.layout.height if local else 0))
            self._dense = remainder_basis(effects, [effect.absorbed for effect in rest], local)

    def _dense_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The dense part of the basis, and the extra combinations, in some rows."""
        stored, basis = self._rows.take(rows, axis=0), np.empty((len(rows), self.width))
        basis[:, : self._regressors] = stored[:, : self._regressors]
        if self._dense:
            dummies, table = self._dense
            basis[:, self._regressors :] = times_table(dummies.at(rows), table)
        return basis, stored[:, self._regressors :]

    def _sparse_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The level of some rows in the sparse part, and their value in each of its components."""
        if self._sparse is None:
            return rows, np.empty((len(rows), 0))
        components = self._sparse.at(rows).components
        levels = components[0].codes
        pairs = zip(self._sparse_units, components, strict=True)
        return levels, np.column_stack([multiply(unit[levels], component.values) for unit, component in pairs])

    def _sum_squared_weights(self) -> None:
        """Q = F'W²F for the basis F: among the dense columns, and by level for each sparse component."""
        assert self._weights is not None
        size, own = len(self._codes), len(self._sparse_units)
        self._q_dense = np.zeros((self.width, self.width))
        self._q_sparse = [np.zeros((len(unit), own + self.width), order="F") for unit in self._sparse_units]
        for start, stop in split(size, size * self.width // _BLOCK_VALUES):
            rows = np.arange(start, stop)
            dense = self._dense_rows(rows)[0] * self._weights[rows, None]
            self._q_dense += dense.T @ dense
            if own:
                levels, parts = self._sparse_rows(rows)
                parts *= self._weights[rows, None]
                for table, part in zip(self._q_sparse, parts.T, strict=True):
                    add_by_level(table, levels, np.hstack([parts, dense]) * part[:, None])
        self._q_sparse = list(map(np.ascontiguousarray, self._q_sparse))  # it is summed by column, and read by row

    def map(self, function: Callable[[ClusterBlock], T]) -> list[T]:
        """One result per block."""
        order, starts = stable_order(self._codes), np.cumsum(self._sizes) - self._sizes

        def run(clusters: np.ndarray) -> T:
            checkpoint()
            sizes = self._sizes[clusters, None]
            places = np.arange(sizes.max())
            rows = order[starts[clusters, None] + np.minimum(places, sizes - 1)]
            return function(self._block(clusters, rows.ravel(), (places < sizes).ravel()))

        return map_threads(run, list(self._clusters_by_block()), useful_threads(self._threads, len(order) * self.width))

    def _clusters_by_block(self) -> Iterator[np.ndarray]:
        """Clusters whose sizes are within a quarter of each other, as many as fit a block."""
        by_size = np.argsort(self._sizes, kind="stable")
        sizes, start = self._sizes[by_size], 0
        while start < len(sizes):
            most = max(1, _BLOCK_VALUES // (sizes[start] * max(self.width, min(sizes[start], 40))))
            stop = min(start + most, int(np.searchsorted(sizes, sizes[start] * 5 // 4, side="right")))
            yield by_size[start:stop]
            start = stop

    def _block(self, clusters: np.ndarray, rows: np.ndarray, real: np.ndarray) -> ClusterBlock:
        """The block of some clusters, given their padded `rows` and which of those are `real`."""
        dense, extra = self._dense_rows(rows)
        levels, sparse = self._sparse_rows(rows)
        weights = None if self._weights is None else self._weights[rows, None]
        influence = dense[:, : self._regressors] @ self._loadings.T
        if self._by_level is not None:
            table, codes = self._by_level
            influence += table.take(codes.take(rows), axis=0)
        if weights is not None or not real.all():
            scale = real[:, None] * (1.0 if weights is None or self._unscaled else np.sqrt(weights))
            dense, extra, sparse = dense * scale, extra * scale, sparse * scale
            influence *= scale

        def stacked(array: np.ndarray) -> np.ndarray:
            return array.reshape(len(clusters), len(rows) // len(clusters), array.shape[1])

        if self._unscaled and weights is not None:
            influence *= weights
            if self._own_levels:
                _take_out(stacked(influence), stacked(weights * sparse[:, self._first_component, None]))
            basis = self._paired(dense, sparse, levels, weights)
        else:
            basis = np.hstack([dense, sparse]) if sparse.size else dense
        shared, cells = self.width * (2 if self._unscaled else 1), None
        if self._sparse is not None and not self._own_levels:
            cells = _sparse_part(clusters, levels, self._sparse_units.shape[1], basis[:, shared:])
            basis = basis[:, :shared]
        return ClusterBlock(
            clusters=clusters,
            basis=stacked(basis),
            shared=shared,
            cells=cells,
            paired=self._unscaled,
            influence=stacked(influence),
            extra=stacked(extra),
        )

    def _paired(self, dense: np.ndarray, sparse: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The dense and the sparse part of the basis F, each column beside its partner, for errors of equal variance.

        E = F F'W + W F F' - F Q F' = F L' + L F', where L = W F - F Q / 2 with Q's cross block on one side.
        """
        own, width = sparse.shape[1], self.width
        dense_partners, sparse_partners = dense @ (self._q_dense / -2), weights * sparse
        dense_partners += weights * dense
        for table, part in zip(self._q_sparse, sparse.T, strict=True):
            through = table.take(levels, axis=0)
            through *= part[:, None]
            dense_partners -= through[:, own:]
            sparse_partners -= through[:, :own] / 2
        pairs = np.empty((len(dense), width + own, 2))
        pairs[:, :width, 0], pairs[:, :width, 1] = dense, dense_partners
        pairs[:, width:, 0], pairs[:, width:, 1] = sparse, sparse_partners
        return pairs.reshape(len(dense), -1)


def _take_out(vectors: np.ndarray, direction: np.ndarray) -> None:
    """Remove from each cluster's vectors a direction in which its residuals are always zero.

    A correction ignores that direction anyway, and without it the series for the correction converges.
    """
    vectors -= direction * (direction.mT @ vectors * reciprocal(direction.mT @ direction))


def _sparse_part(clusters: np.ndarray, levels: np.ndarray, size: int, values: np.ndarray) -> SparsePart:
    """From each row's level, of which there are `size`, and its values."""
    from scipy import sparse

    rows, parts = values.shape
    cluster_of_row = np.repeat(clusters, rows // len(clusters))
    pairs, pair_of_row = np.unique(cluster_of_row * size + levels, return_inverse=True)

    def widened(positions: np.ndarray) -> np.ndarray:
        return (positions[:, None] * parts + np.arange(parts)).ravel()

    starts = np.arange(rows + 1) * parts
    basis = sparse.csr_array((values.ravel(), widened(pair_of_row), starts), (rows, len(pairs) * parts))
    return SparsePart(basis, clusters=np.repeat(pairs // size, parts), columns=widened(pairs % size))
