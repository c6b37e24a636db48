"""The absorbed effects' ids, with rows that agree on all of them counted once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.formula.spec import Absorbed
from fwl.formula.variable import Variable
from fwl.sample.cell_collector import CellCollector, CellRows
from fwl.sample.partition import Levels, SamplePartition, Tally, tally
from fwl.sample.sample import Sample
from fwl.threads import map_threads

# Limits on the memory of `one_row_each`, in which each thread has a table of bits.
_MOST_BITS_PER_ROW = 64
_MOST_BIT_TABLES = 2


@dataclass(frozen=True)
class Effect:
    """One absorbed effect, cell by cell."""

    absorbed: Absorbed
    levels: Levels
    codes: np.ndarray  # each cell's level
    slopes: tuple[np.ndarray, ...]  # each cell's value of each slope variable
    tally: Tally  # the cells in each level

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

    def make() -> Cells:
        if not sample.streamed:
            return _gather(sample)
        gathered = sample.remember((Cells, "a row each"), list[Cells], any_weights=True)
        if gathered:
            return _weighed_again(gathered[0], sample)
        cells = _gather(sample)
        if all(len(effect.codes) == sample.size for effect in cells.effects.values()):
            gathered.append(replace(cells, weights=None, counts=None))
        return cells

    return sample.remember(Cells, make)


def _weighed_again(cells: Cells, sample: Sample) -> Cells:
    """Streamed cells that are the sample's rows, under its weights. No id is read."""
    if sample.rules.weight is None:
        return cells
    frequency = sample.rules.frequency
    parts = sample.map(lambda partition: (partition.weights, partition.counts if frequency else None), ())
    weights, counts = zip(*parts, strict=True)
    return replace(cells, weights=np.concatenate(weights), counts=np.concatenate(counts) if frequency else None)


def _gather(sample: Sample) -> Cells:
    rules = sample.rules
    levels = sample.levels([effect.key for effect in rules.effects])
    slopes = list(dict.fromkeys(rules.slopes))
    if sample.streamed:
        cells = _merged_cells(sample, levels, slopes)
        pairs = list(zip(cells.codes, levels, strict=True))
        if len(cells) == sample.size:  # nothing was merged, so these are the codes of the rows
            sample.hold({one.key: codes for codes, one in pairs})
        tallies = map_threads(lambda pair: tally(pair[0], pair[1].size), pairs, sample.threads)
    else:
        partition = sample.partition()
        cells = _a_cell_per_row(partition, levels, slopes, frequency=rules.frequency)
        tallies = [partition.tally(one.key) for one in levels]
    slope_values = dict(zip(slopes, cells.slopes, strict=True))
    effects = {}
    for position, absorbed in enumerate(rules.effects):
        effects[absorbed] = Effect(
            absorbed=absorbed,
            levels=levels[position],
            codes=cells.codes[position],
            slopes=tuple(slope_values[slope] for slope in absorbed.slopes),
            tally=tallies[position],
        )
    return Cells(effects, weights=cells.weights, counts=cells.counts)


def _a_cell_per_row(
    partition: SamplePartition, levels: Sequence[Levels], slopes: Sequence[Variable], *, frequency: bool
) -> CellRows:
    return CellRows(
        codes=[partition.codes(one) for one in levels],
        slopes=[partition.number(slope) for slope in slopes],
        weights=partition.weights,
        counts=partition.counts if frequency else None,
    )


def _merged_cells(sample: Sample, levels: Sequence[Levels], slopes: Sequence[Variable]) -> CellRows:
    frequency = sample.rules.frequency

    def collect(partitions: Iterator[SamplePartition]) -> CellCollector:
        collector = CellCollector([one.size for one in levels])
        for partition in partitions:
            if partition.size:
                collector.add(_a_cell_per_row(partition, levels, slopes, frequency=frequency))
        return collector

    ids = [variable for one in levels for variable in one.key]
    return sample.fold(collect, CellCollector.merge, [*ids, *slopes]).finish(sample.threads)


def one_row_each(sample: Sample, crossed: Sequence[Levels]) -> bool:
    """Whether a bit for each combination of levels shows that no two rows share one; False if that takes too many.

    It saves finding the levels of, say, stock by date, which would hold a pair of labels for every row.
    """
    combinations = math.prod(levels.size for levels in crossed)
    if not sample.size <= combinations <= _MOST_BITS_PER_ROW * sample.size:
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
    bits = sample.fold(marked, lambda a, b: a | b, variables, threads=min(sample.threads, _MOST_BIT_TABLES))
    return int(np.bitwise_count(bits).sum()) == sample.size
