"""The absorbed effects' normal equations, with the widest effect eliminated exactly."""

from __future__ import annotations

import functools
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from fwl.kernels import schur as kernels
from fwl.kernels.entries import add_cross_products
from fwl.kernels.layout import Component, Dummies, address, lanes_of, pad, padded, unpad, zeros
from fwl.kernels.schur import Csr, Widest
from fwl.linalg.arrays import reciprocal
from fwl.linalg.tall import tall_cross
from fwl.sample.sample import add
from fwl.threads import map_threads, split, useful_threads

if TYPE_CHECKING:
    from fwl.projection.structure import EffectsStructure

_NO_SUMS = np.empty((0, 0))
# D'WD2 is written out if it has few entries and forming S from it takes few multiplications. Products with it then
# need no pass over the cells, and no kernel for their width.
_MOST_DENSE_WORK, _MOST_DENSE_ENTRIES = 1_500_000, 2**18
# For many columns at once it pays while it has up to this many entries for each cell.
_DENSE_ENTRIES_PER_CELL = 2
_STRETCH_LEVELS = 512


class Schur:
    """The reduced system S = D2'WD2 - D2'WD1 (D1'WD1)^-1 D1'WD2, applied without being formed.

    D1 holds the dummies of the widest effect and D2 those of the others. Arrays by cell are in the structure's
    `cell_order`.

    Attributes:
        own: The values of each of the widest effect's components; None for its intercept.
        own_inverse_mass: The diagonal of (D1'WD1)^-1.
        others: D2.
        masses: The diagonal of D2'WD2.
        size: The number of rows in S.
    """

    def __init__(
        self, structure: EffectsStructure, dummies: Dummies, weights: np.ndarray | None, masses: np.ndarray
    ) -> None:
        widest, *others = structure.effects
        self.cells = structure.cells
        self.starts = structure.cell_order.starts
        self.threads = useful_threads(structure.threads, 8 * self.cells)

        given = [weights, *(component.values for component in dummies.components)]
        codes, moved = structure.cell_order.arrange([array for array in given if array is not None])
        self.weights, *values = [None if array is None else moved.pop(0) for array in given]
        self.own = [values.pop(0) for _ in range(1 + len(widest.slopes))]
        self.others = Dummies(
            Component(effect_codes, values.pop(0), offset=start - widest.width)
            for effect, effect_codes, offset in zip(others, codes, structure.offsets[1:-1], strict=True)
            for start in range(offset, offset + effect.width, effect.size)
        )
        self.own_inverse_mass = reciprocal(masses[: widest.width])
        self.masses = masses[widest.width :]
        self.size = len(self.masses)

        self._dummies, self._cell_weights = dummies, weights
        self._dense: np.ndarray | None = None
        entries = len(masses) * self.size
        if entries <= _MOST_DENSE_ENTRIES and entries * self.size <= _MOST_DENSE_WORK:
            self._write_out()

        # Each thread sums into a table of its own, which must not dwarf its share of the cells.
        runs = min(self.threads, max(2, self.cells // (2 * self.size)))
        cuts = np.searchsorted(self.starts, [self.cells * run // runs for run in range(runs + 1)])
        self._runs = list(pairwise(cuts.tolist()))

    def _write_out(self) -> None:
        width = len(self.own_inverse_mass)
        dense, others = np.zeros((width + self.size, self.size)), self._dummies.between(width, width + self.size)
        add_cross_products(self._dummies.index, 0, others.index, self.cells, address(self._cell_weights), dense)
        self._dense = dense

    def matrix(self) -> np.ndarray:
        """All of S, with no kernel compiled for its width if D'WD2 is hardly larger than the cells, as in a panel."""
        if self._dense is None and len(self.own_inverse_mass) * self.size > _DENSE_ENTRIES_PER_CELL * self.cells:
            return self.columns(np.arange(self.size))
        if self._dense is None:
            self._write_out()
        assert self._dense is not None
        scaled = self._dense[: -self.size] * np.sqrt(self.own_inverse_mass)[:, None]
        return self._dense[-self.size :] - tall_cross(scaled, scaled, self.threads)

    def multiply(self, effects: np.ndarray) -> np.ndarray:
        """S times a padded table."""
        return self.fit_widest(effects, sums=_NO_SUMS, out=None)

    def fit_widest(self, effects: np.ndarray, *, sums: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """Write to `out` the widest effect that has these `sums`, given the other `effects`. All tables are padded.

        It returns the other effects' sums of the whole fit.
        """
        if self._dense is not None:
            return self._fit_from_dense(self._dense, effects, sums, out)
        own = tuple(map(address, self.own)) if len(self.own) > 1 else (None,)
        widest = Widest(self.starts, values=own, inverse_mass=self.own_inverse_mass)
        weights = address(self.weights) or None
        lanes, dummies = lanes_of(effects), self.others.unrolled
        all_zero = out is not None and not effects.any()

        def work(run: tuple[int, int]) -> np.ndarray:
            reached = zeros(*effects.shape)
            own_effects = np.empty((len(own), effects.shape[1])) if out is None else out
            kept = zeros(kernels.KEPT_CELLS, len(lanes))
            kernels.eliminate(lanes, widest, run, weights, sums, dummies, effects, all_zero, kept, own_effects, reached)
            return reached

        if len(self._runs) == 1:
            return work(self._runs[0])
        threads = useful_threads(self.threads, self.cells * effects.shape[1])
        return functools.reduce(add, map_threads(work, self._runs, threads))

    def _fit_from_dense(
        self, dense: np.ndarray, effects: np.ndarray, sums: np.ndarray, out: np.ndarray | None
    ) -> np.ndarray:
        """`fit_widest` from D'WD2 written out. A large one is taken a cached stretch of levels at a time."""
        with_widest, among_others = dense[: -self.size], dense[-self.size :]
        is_large = dense.size > _MOST_DENSE_ENTRIES
        all_zero = is_large and not effects.any()

        def fit(rows: slice) -> np.ndarray:
            """Fit some of the widest effect's rows, and give the others' sums of that fit."""
            own_effects = np.empty((len(with_widest[rows]), effects.shape[1])) if out is None else out[rows]
            explained = 0.0 if all_zero else with_widest[rows] @ effects
            np.subtract(sums[rows] if sums.size else 0.0, explained, out=own_effects)
            own_effects *= self.own_inverse_mass[rows, None]
            return with_widest[rows].T @ own_effects

        if not is_large:
            return among_others @ effects + fit(slice(None))

        def work(run: tuple[int, int]) -> np.ndarray:
            reached = np.zeros(effects.shape)
            for start in range(*run, _STRETCH_LEVELS):
                reached += fit(slice(start, min(start + _STRETCH_LEVELS, run[1])))
            return reached

        by_run = map_threads(work, split(len(with_widest), self.threads), self.threads)
        return among_others @ effects + functools.reduce(add, by_run)

    def offset_by_widest(self, directions: np.ndarray) -> tuple[np.ndarray, float]:
        """The whole table in which the widest effect best offsets some directions of S, and the squares that remain."""
        others = pad(directions)
        own = zeros(len(self.own_inverse_mass), others.shape[1])
        products = self.fit_widest(others, sums=zeros(*own.shape), out=own)
        return unpad(np.vstack([own, others]), like=directions), float(np.vdot(others, products))

    def columns(self, which: np.ndarray) -> np.ndarray:
        """Some columns of S."""
        picks = zeros(self.size, padded(len(which)))
        picks[which, np.arange(len(which))] = 1.0
        return self.multiply(picks)[:, : len(which)]

    def cross_table(self, slope: np.ndarray | None = None) -> tuple[Csr, np.ndarray]:
        """D1'WD2 for the widest effect's intercept or one of its slopes, and the entry of each component and cell."""
        entries = np.empty((len(self.others.components), self.cells), np.int64)
        return self._tabulate(self.others, slope, entries), entries

    def _tabulate(self, dummies: Dummies, slope: np.ndarray | None, entries: np.ndarray) -> Csr:
        table = room(rows=len(self.starts) - 1, entries=self.cells * len(dummies.components))
        place = np.full(self.size, -1)
        kernels.cross_tabulate(self.starts, address(self.weights), address(slope), dummies.index, place, table, entries)
        return _trimmed(table)

    def laplacian(self, offset: int, size: int, most_work: float) -> Csr | None:
        """The part of S for one effect's intercepts, leaving slopes aside; None if it would take too long.

        It is the Laplacian of the graph whose edges are the widest effect's levels that move between two of its own.
        """
        intercepts = self.others.between(offset, offset + size)
        movers = self._tabulate(intercepts, slope=None, entries=np.empty((1, 0), np.int64))
        work = int(np.square(np.diff(movers.starts)).sum())
        if work > most_work:
            return None
        transposed = room(rows=size + 1, entries=len(movers.columns))
        laplacian = room(rows=size, entries=min(work + size, size**2))
        kernels.link_levels(movers, self.own_inverse_mass, transposed, np.zeros(size), laplacian)
        return _trimmed(laplacian)


def room(rows: int, entries: int) -> Csr:
    """A table for a kernel to fill. Pages that it does not reach are never touched, so a generous bound is free."""
    return Csr(starts=np.zeros(rows + 1, np.int64), columns=np.empty(entries, np.uint32), values=np.empty(entries))


def _trimmed(table: Csr) -> Csr:
    used = table.starts[-1]
    return Csr(table.starts, table.columns[:used], table.values[:used])
