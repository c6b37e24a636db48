"""Solving the reduced system, by the method that suits its structure."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from fwl.kernels import vectors
from fwl.kernels.layout import empty, lanes_of
from fwl.kernels.schur import Csr
from fwl.linalg.arrays import reciprocal
from fwl.linalg.cg import Goal, conjugate_gradients
from fwl.projection.laplacian import ApproximateCholesky
from fwl.projection.schur import Schur
from fwl.sample.cells import Effect

# Up to this many levels, forming S costs less than iterating on it.
_FEW_LEVELS = 32
# On few cells Python's share of each iteration is large, so that holds for more levels.
_FEW_CELLS, _FEW_LEVELS_IF_FEW_CELLS = 20_000, 100
_MOST_LEVELS_IF_MANY_COLUMNS = 200
# Eigenvalues of S, scaled to at most the number of effects, that are below this are rounding noise.
_NULL = 1e-10

Operator = Callable[[np.ndarray], np.ndarray]


class ReducedSolver:
    """Solves S x = sums for the reduced system S of `Schur`.

    Few levels get a dense inverse. Otherwise it runs conjugate gradients, scaled by the masses while that converges
    quickly, and preconditioned by approximate Cholesky once the graph turns out to be thin.
    """

    def __init__(self, schur: Schur, effects: Sequence[Effect], *, plain: bool, rank: int | None = None) -> None:
        """`plain` says that there are no slopes. A known `rank` of S tells a tiny eigenvalue from a null one."""
        self.schur, self._effects, self._plain = schur, effects, plain
        self.inverse_mass = reciprocal(schur.masses)
        self.direct = schur.size <= (_FEW_LEVELS_IF_FEW_CELLS if schur.cells <= _FEW_CELLS else _FEW_LEVELS)
        self._rank = rank
        self.inverse = None
        if self.direct:
            self.inverse = _pseudo_inverse(schur.columns(np.arange(schur.size)), self.inverse_mass, rank)
        # Directions in which no solution moves, as columns that are orthonormal under the masses.
        self.excluded: np.ndarray | None = None
        self._thin: _ThinGraph | None = None

    def prepare_for(self, columns: int) -> None:
        """Take a dense inverse if forming S costs no more than two iterations on so many columns would."""
        if not self.direct and self.schur.size <= min(2 * columns, _MOST_LEVELS_IF_MANY_COLUMNS):
            self.inverse = _pseudo_inverse(self.schur.matrix(), self.inverse_mass, self._rank)
            self.direct = True

    def factorise(self) -> None:
        """Precondition every later solve by a factor of the graph, unless there is a dense inverse."""
        if self._thin is None and not self.direct:
            self._thin = _ThinGraph(self.schur, self._effects, self.inverse_mass, plain=self._plain)

    def solvable(self, sums: np.ndarray) -> np.ndarray:
        """Sums by level, less in place the part that only the excluded directions could fit."""
        if self.excluded is not None:
            sums -= (self.excluded * self.schur.masses[:, None]) @ (self.excluded.T @ sums)
        return sums

    def _allowed(self, effects: np.ndarray) -> np.ndarray:
        """Effects less their part in the excluded directions."""
        if self.excluded is None:
            return effects
        return effects - self.excluded @ ((self.excluded.T * self.schur.masses) @ effects)

    def solve(self, residual: np.ndarray, goal: Goal) -> np.ndarray:
        """A solution of S x = residual, which is overwritten. The caller checks it."""
        residual = self.solvable(residual)
        solution = self._iterate(residual, goal) if self.inverse is None else self.inverse @ residual
        return self._allowed(solution)

    def _iterate(self, residual: np.ndarray, goal: Goal) -> np.ndarray:
        def restricted(multiply: Operator) -> Operator:
            if self.excluded is None:
                return multiply
            return lambda effects: self.solvable(multiply(self._allowed(effects)))

        start: np.ndarray | float = 0.0
        if self._thin is None:
            # The factorisation's cost grows with the levels, and a Jacobi iteration's with the cells.
            patience = 20 + 1000 * self.schur.size / self.schur.cells
            multiply = restricted(self.schur.multiply)
            start, done = conjugate_gradients(
                multiply, residual, goal, inverse_mass=self.inverse_mass, patience=patience
            )
            if done:
                return start
            self.factorise()
        assert self._thin is not None
        multiply, precondition = restricted(self._thin.multiply), self._thin.precondition
        rest, _ = conjugate_gradients(
            multiply, residual, goal, inverse_mass=self.inverse_mass, precondition=precondition
        )
        return start + rest


def whitening(matrix: np.ndarray, inverse_mass: np.ndarray, rank: int | None = None) -> np.ndarray:
    """B with B' matrix B = I and as many columns as the rank, for the cross products of dummies with these masses."""
    unit = np.sqrt(inverse_mass)[:, None]
    values, vectors = np.linalg.eigh(matrix * unit * unit.T)
    kept = values > _NULL
    if rank is not None:
        kept = (np.arange(len(values)) >= len(values) - rank) & (values > np.finfo(float).eps)
    return (vectors * unit)[:, kept] / np.sqrt(values[kept])


def _pseudo_inverse(matrix: np.ndarray, inverse_mass: np.ndarray, rank: int | None = None) -> np.ndarray:
    basis = whitening(matrix, inverse_mass, rank)
    return basis @ basis.T


class _ThinGraph:
    """A block preconditioner: approximate Cholesky for each large effect, and a dense border for the tiny ones."""

    def __init__(self, schur: Schur, effects: Sequence[Effect], inverse_mass: np.ndarray, *, plain: bool) -> None:
        widest, *others = effects
        self._scaling = inverse_mass[:, None].copy()  # for the rows that no factor solves for
        self._factors: list[tuple[slice, ApproximateCholesky]] = []
        self._laplacian: Csr | None = None
        offset, border = 0, schur.size
        for effect in others:  # widest first, so the border is the tail
            if schur.size - offset <= _FEW_LEVELS:
                border = offset
                break
            is_graph = widest.absorbed.intercepts and effect.absorbed.intercepts
            most_work = 1e7 + 100 * schur.cells
            self._laplacian = schur.laplacian(offset, effect.size, most_work=most_work) if is_graph else None
            if self._laplacian is not None:
                self._factors.append((slice(offset, offset + effect.size), ApproximateCholesky(self._laplacian)))
                self._scaling[offset : offset + effect.size] = 1.0
            offset += effect.width
        self._border = border
        self._columns = schur.columns(np.arange(border, schur.size)) if border < schur.size else np.empty((border, 0))
        self._corner = _pseudo_inverse(self._columns[border:], inverse_mass[border:])
        # With one large effect and no slopes, its Laplacian and the border are all of S, and smaller than the cells.
        explicit = plain and self._laplacian is not None and border == others[0].width
        self._implicit = None if explicit else schur.multiply

    def multiply(self, effects: np.ndarray) -> np.ndarray:
        """S times a padded table; from the Laplacian and the border, if they are all of it."""
        if self._implicit is not None:
            return self._implicit(effects)
        assert self._laplacian is not None
        border = self._border
        product = self._columns @ effects[border:]
        vectors.add_sparse_product(lanes_of(effects), *self._laplacian, effects, product)
        product[border:] += self._columns[:border].T @ effects[:border]
        return product

    def precondition(self, residual: np.ndarray) -> np.ndarray:
        """An approximate solution for each column of a padded table."""
        scaled = np.multiply(residual, self._scaling, out=empty(*residual.shape))
        for rows, factor in self._factors:
            factor.solve(scaled[rows])
        scaled[self._border :] = self._corner @ residual[self._border :]
        return scaled
