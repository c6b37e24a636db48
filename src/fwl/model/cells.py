"""The absorbed effects' ids, with rows that agree on all of them counted once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.model.chunk import Chunk, Levels, Tally, tally
from fwl.model.heap import CellRows, Heap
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
    """All that the solver needs of the rows. In memory each sample row is a cell: merging would not pay."""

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

    def rows(chunk: Chunk) -> CellRows:
        counts = chunk.weights if frequency else None
        return CellRows(
            [chunk.codes(one) for one in levels], [chunk.number(slope) for slope in slopes], chunk.weights, counts
        )

    def heaped(chunks: Iterator[Chunk]) -> Heap:
        heap = Heap([one.size for one in levels])
        for chunk in chunks:
            if chunk.size:
                heap.add(rows(chunk))
        return heap

    if sample.streamed:
        variables = [*(variable for effect in absorbed for variable in effect.key), *slopes]
        cells = sample.fold(heaped, Heap.merge, variables).finish(sample.threads)
        pairs = list(zip(cells.codes, levels, strict=True))
        if len(cells) == sample.size:
            sample.hold({one.key: codes for codes, one in pairs})
        tallies = map_threads(lambda pair: tally(pair[0], pair[1].size), pairs, sample.threads)
    else:
        chunk = sample.chunk()
        cells, tallies = rows(chunk), [chunk.tally(one.key) for one in levels]
    effects = {
        effect: Effect(effect, one, codes, tuple(cells.slopes[slopes.index(s)] for s in effect.slopes), counted)
        for effect, one, codes, counted in zip(absorbed, levels, cells.codes, tallies, strict=True)
    }
    return Cells(effects, cells.weights, cells.counts)


def one_row_each(sample: Sample, crossed: Sequence[Levels]) -> bool:
    """Whether a bit for each combination of levels shows that no two rows share one; False if that takes too many.

    It saves finding the levels of, say, stock by date, which would hold a pair of labels for every row.
    """
    combinations = math.prod(levels.size for levels in crossed)
    if not sample.size <= combinations <= 64 * sample.size:
        return False

    def marked(chunks: Iterator[Chunk]) -> np.ndarray:
        bits = np.zeros(combinations // 8 + 1, np.uint8)
        for chunk in chunks:
            places = np.zeros(chunk.size, np.int64)
            for levels in crossed:
                places *= levels.size
                places += chunk.codes(levels)
            np.bitwise_or.at(bits, places >> 3, np.uint8(1) << (places & 7).astype(np.uint8))
        return bits

    variables = [variable for levels in crossed for variable in levels.key]
    bits = sample.fold(marked, lambda a, b: a | b, variables, threads=min(sample.threads, 2))
    return int(np.bitwise_count(bits).sum()) == sample.size
