"""The absorbed effects' normal equations, with the largest effect eliminated exactly."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fwl.kernels import levels, schur
from fwl.kernels.layout import Dummies, address, lanes_of, padded, zeros
from fwl.linalg.arrays import reciprocal
from fwl.sample.cells import Effect
from fwl.sample.sample import add
from fwl.threads import map_threads, useful_threads

Csr = tuple[np.ndarray, np.ndarray, np.ndarray]  # starts, columns, values

_NO_SUMS = np.empty((0, 0))


@dataclass(frozen=True)
class CrossTable:
    """A CSR table with a row per level of the eliminated effect and a column per level of the others."""

    starts: np.ndarray
    levels: np.ndarray
    totals: np.ndarray
    entries: np.ndarray  # by component and cell, the entry that it went to


class Schur:
    """The reduced system S = D2'WD2 - D2'WD1 (D1'WD1)^-1 D1'WD2, applied without being formed."""

    def __init__(
        self, first: Effect, dummies: Dummies, weights: np.ndarray | None, masses: np.ndarray, threads: int
    ) -> None:
        own = 1 + len(first.slopes)
        self.starts = np.zeros(first.size + 1, np.int64)
        np.cumsum(first.tally.sizes, out=self.starts[1:], dtype=np.int64)
        self.cells = len(first.codes)
        self.threads = useful_threads(threads, 8 * self.cells)
        arrays = [weights, *(values for _, values, _ in dummies.components[:own])]
        arrays += [array for codes, values, _ in dummies.components[own:] for array in (codes, values)]
        if not first.tally.ascending:
            arrays = self._grouped(first.codes, arrays)
        self.weights, self.own = arrays[0], arrays[1 : own + 1]
        offsets = [offset - first.width for _, _, offset in dummies.components[own:]]
        self.others = Dummies(list(zip(arrays[own + 1 :: 2], arrays[own + 2 :: 2], offsets, strict=True)))  # type: ignore[arg-type]
        self.own_inverse_mass = reciprocal(masses[: first.width])
        self.masses = masses[first.width :]
        self.size = len(self.masses)
        # Each thread sums into a table of its own, which must not dwarf its share of the cells.
        pieces = min(self.threads, max(2, self.cells // (2 * self.size)))
        cuts = np.searchsorted(self.starts, [self.cells * i // pieces for i in range(pieces + 1)])
        self._ranges = list(pairwise(cuts.tolist()))

    def _grouped(self, codes: np.ndarray, arrays: Sequence[np.ndarray | None]) -> list[np.ndarray | None]:
        def regroup(values: np.ndarray) -> np.ndarray:
            grouped = np.empty_like(values)
            levels.regroup(codes, self.starts[:-1].astype(np.min_scalar_type(max(self.cells, 2**16))), values, grouped)
            return grouped

        distinct = {id(array): array for array in arrays if array is not None}
        grouped = dict(
            zip(
                distinct,
                map_threads(regroup, list(distinct.values()), useful_threads(self.threads, 2 * self.cells)),
                strict=True,
            )
        )
        return [grouped.get(id(array)) for array in arrays]

    def multiply(
        self, effects: np.ndarray, own_sums: np.ndarray = _NO_SUMS, own_effects: np.ndarray | None = None
    ) -> np.ndarray:
        """S times a padded table.

        Given the eliminated effect's sums, it writes that effect's solution to `own_effects` and returns the other
        effects' sums of the whole fit.
        """
        own = tuple(map(address, self.own)) if len(self.own) > 1 else (None,)

        def run(groups: tuple[int, int]) -> np.ndarray:
            out = zeros(*effects.shape)
            scratch = zeros(len(own), effects.shape[1]) if own_effects is None else own_effects
            schur.eliminate(
                lanes_of(effects),
                self.starts,
                *groups,
                address(self.weights) or None,
                own,
                self.own_inverse_mass,
                own_sums,
                self.others.unrolled,
                effects,
                scratch,
                out,
            )
            return out

        threads = useful_threads(self.threads, self.cells * effects.shape[1])
        return functools.reduce(add, map_threads(run, self._ranges, threads))

    def columns(self, which: np.ndarray) -> np.ndarray:
        """Some columns of S."""
        picks = zeros(self.size, padded(len(which)))
        picks[which, np.arange(len(which))] = 1.0
        return self.multiply(picks)[:, : len(which)]

    def cross_table(self, dummies: Dummies, slope: np.ndarray | None = None, movers_only: bool = False) -> CrossTable:
        """The eliminated effect's intercept, or one of its slopes, against some dummies in the grouped order."""
        most = self.cells * len(dummies.components)
        starts, levels, totals = np.zeros(len(self.starts), np.int64), np.empty(most, np.uint32), np.empty(most)
        entries = np.empty((len(dummies.components), 0 if movers_only else self.cells), np.int64)
        factors, place = (address(self.weights), address(slope)), np.full(self.size, -1)
        schur.cross_tabulate(self.starts, *factors, dummies.index, place, starts, levels, totals, entries)
        return CrossTable(starts, levels[: starts[-1]], totals[: starts[-1]], entries)

    def ungrouped(self, first: Effect, values: np.ndarray) -> np.ndarray:
        """Values of the grouped cells in the cells' own order."""
        if first.tally.ascending:
            return values
        out = np.empty(self.cells)
        out[self._grouped(first.codes, [np.arange(self.cells, dtype=np.uint32)])[0]] = values
        return out

    def laplacian(self, offset: int, size: int, most_work: float) -> Csr | None:
        """The block of S for one effect's intercepts, leaving slopes aside; None if it would take too long.

        It is the Laplacian of the graph whose edges are the groups that move between two levels.
        """
        codes = next(codes for codes, _, start in self.others.components if start == offset)
        table = self.cross_table(Dummies([(codes, None, 0)]), movers_only=True)
        work = int(np.square(np.diff(table.starts)).sum())
        if work > most_work:
            return None
        by_level, most = np.zeros(size + 2, np.int64), min(work + size, size**2)
        # Pages that the kernel does not reach are never touched, so the generous bound costs nothing.
        out = np.zeros(size + 1, np.int64), np.empty(most, np.uint32), np.empty(most)
        scratch = np.empty(len(table.levels), np.uint32), np.empty(len(table.levels)), np.zeros(size)
        schur.link_levels(table.starts, table.levels, table.totals, self.own_inverse_mass, by_level, *scratch, *out)
        return out[0], out[1][: out[0][-1]], out[2][: out[0][-1]]
