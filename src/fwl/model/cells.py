"""The absorbed effects' ids, with rows that agree on all of them counted once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.data.ids import Ids, cross, factorize
from fwl.model.chunk import Chunk, Levels, Tally, tally
from fwl.model.sample import Sample
from fwl.model.spec import Absorbed
from fwl.threads import map_threads


@dataclass(frozen=True)
class Effect:
    """One absorbed effect, cell by cell."""

    absorbed: Absorbed
    levels: Levels
    codes: np.ndarray
    slopes: tuple[np.ndarray, ...]
    tally: Tally

    @property
    def size(self) -> int:
        """The number of levels."""
        return self.levels.size

    @property
    def width(self) -> int:
        """The number of dummy columns that it stands for."""
        return self.size * (1 + len(self.slopes))


@dataclass(frozen=True)
class Cells:
    """All that the solver needs of the rows. In memory each sample row is a cell, as merging costs more than it saves."""

    effects: dict[Absorbed, Effect]
    weights: np.ndarray | None  # None for ones
    counts: np.ndarray | None  # observations in each cell; None for ones


def cells_of(sample: Sample) -> Cells:
    """The cells of all the effects that the sample was fixed for."""
    return sample.remember(Cells, lambda: _gather(sample))


def _gather(sample: Sample) -> Cells:
    absorbed, frequency = sample.recipe.effects, sample.recipe.frequency
    levels = sample.levels([effect.key for effect in absorbed])
    slopes = list(dict.fromkeys(slope for effect in absorbed for slope in effect.slopes))

    def rows(chunk: Chunk) -> _Rows:
        counts = chunk.weights if frequency else None
        return _Rows(
            [chunk.codes(one) for one in levels], [chunk.number(slope) for slope in slopes], chunk.weights, counts
        )

    if sample.streamed:
        variables = [*(variable for effect in absorbed for variable in effect.key), *slopes]
        cells = _Rows.joined(sample.map(lambda chunk: rows(chunk).distinct(), variables))
        pairs = list(zip(cells.codes, levels, strict=True))
        tallies = map_threads(lambda pair: tally(pair[0], pair[1].size), pairs, sample.threads)
    else:
        chunk = sample.chunk()
        cells, tallies = rows(chunk), [chunk.tally(one.key) for one in levels]
    effects = {
        effect: Effect(effect, one, codes, tuple(cells.slopes[slopes.index(s)] for s in effect.slopes), counted)
        for effect, one, codes, counted in zip(absorbed, levels, cells.codes, tallies, strict=True)
    }
    return Cells(effects, cells.weights, cells.counts)


@dataclass(frozen=True)
class _Rows:
    codes: list[np.ndarray]
    slopes: list[np.ndarray]
    weights: np.ndarray | None
    counts: np.ndarray | None

    def distinct(self) -> _Rows:
        ids = cross([factorize(values) for values in (*self.codes, *self.slopes)]).compact()
        if ids.size == len(ids.codes):
            return self
        labels = list(ids.labels)
        totals = [_total(ids, values) for values in (self.weights, self.counts)]
        return _Rows(labels[: len(self.codes)], labels[len(self.codes) :], *totals)

    @staticmethod
    def joined(pieces: Sequence[_Rows]) -> _Rows:
        def totals(values: list[np.ndarray | None]) -> np.ndarray | None:
            if all(one is None for one in values):
                return None
            sizes = [len(piece.codes[0]) for piece in pieces]
            return np.concatenate([np.ones(n) if one is None else one for one, n in zip(values, sizes, strict=True)])

        return _Rows(
            [np.concatenate(arrays) for arrays in zip(*(piece.codes for piece in pieces), strict=True)],
            [np.concatenate(arrays) for arrays in zip(*(piece.slopes for piece in pieces), strict=True)],
            totals([piece.weights for piece in pieces]),
            totals([piece.counts for piece in pieces]),
        )


def _total(ids: Ids, values: np.ndarray | None) -> np.ndarray:
    return np.bincount(ids.codes, values, ids.size).astype(np.float64)
