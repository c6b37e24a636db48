"""The absorbed effects' ids, with rows that agree on all of them counted once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.formula.spec import Absorbed
from fwl.sample.cell_collector import CellCollector, CellRows
from fwl.sample.partition import Levels, SamplePartition, Tally, tally
from fwl.sample.sample import Sample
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
    absorbed, frequency = sample.rules.effects, sample.rules.frequency
    levels = sample.levels([effect.key for effect in absorbed])
    slopes = list(dict.fromkeys(slope for effect in absorbed for slope in effect.slopes))

    def rows(partition: SamplePartition) -> CellRows:
        counts = partition.weights if frequency else None
        return CellRows(
            [partition.codes(one) for one in levels],
            [partition.number(slope) for slope in slopes],
            partition.weights,
            counts,
        )

    def heaped(partitions: Iterator[SamplePartition]) -> CellCollector:
        heap = CellCollector([one.size for one in levels])
        for partition in partitions:
            if partition.size:
                heap.add(rows(partition))
        return heap

    if sample.streamed:
        variables = [*(variable for effect in absorbed for variable in effect.key), *slopes]
        cells = sample.fold(heaped, CellCollector.merge, variables).finish(sample.threads)
        pairs = list(zip(cells.codes, levels, strict=True))
        if len(cells) == sample.size:
            sample.hold({one.key: codes for codes, one in pairs})
        tallies = map_threads(lambda pair: tally(pair[0], pair[1].size), pairs, sample.threads)
    else:
        partition = sample.partition()
        cells, tallies = rows(partition), [partition.tally(one.key) for one in levels]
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

    def marked(partitions: Iterator[SamplePartition]) -> np.ndarray:
        bits = np.zeros(combinations // 8 + 1, np.uint8)
        for partition in partitions:
            places = np.zeros(partition.size, np.int64)
            for levels in crossed:
                places *= levels.size
                places += partition.codes(levels)
            np.bitwise_or.at(bits, places >> 3, np.uint8(1) << (places & 7).astype(np.uint8))
        return bits

    variables = [variable for levels in crossed for variable in levels.key]
    bits = sample.fold(marked, lambda a, b: a | b, variables, threads=min(sample.threads, 2))
    return int(np.bitwise_count(bits).sum()) == sample.size
