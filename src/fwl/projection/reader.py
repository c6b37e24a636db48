"""Blocks of swept columns, made from the data and a table of effects whenever a pass needs them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from itertools import groupby
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from fwl.columns.column import CONSTANT, Column, variables_of
from fwl.formula.variable import Variable
from fwl.kernels.layout import DOUBLE_BYTES, WIDEST, Component, Dummies, address, lanes_of, pad, padded, zeros
from fwl.linalg.arrays import row_products
from fwl.linalg.tall import tall_times
from fwl.projection.entries import Entries, entries_of
from fwl.projection.panels import Panels
from fwl.sample import sample as samples
from fwl.sample.partition import BlockRange, SamplePartition

if TYPE_CHECKING:
    from fwl.projection.layout import EffectsLayout

# The Gram kernel multiplies this many columns at a time.
_COLUMN_STEP = 4
# Up to this many columns, the sweep kernel fills a block in so few calls that the block need not outgrow the cache.
_FEW_COLUMNS = 64
# On a block of fewer rows, a kernel saves too little over BLAS to be worth compiling.
_FEW_ROWS = 8000


@cache
def _kernels() -> ModuleType:
    """Importing them imports numba, which a fit with nothing absorbed seldom needs."""
    return import_module("fwl.kernels.rows")


@dataclass(frozen=True, slots=True)
class Block:
    """The swept columns in a range of sample rows. The memory is reused for the next block."""

    range: BlockRange
    values: np.ndarray
    padded: np.ndarray | None  # the same rows as the kernels hold them; None where nothing is compiled

    @property
    def _for_kernel(self) -> np.ndarray | None:
        """`padded`, if a kernel multiplies these rows faster than BLAS does."""
        rows = self.padded
        return None if rows is None or rows.shape[1] > WIDEST or len(rows) < _FEW_ROWS else rows

    def times(self, combination: np.ndarray) -> np.ndarray:
        """values @ combination, for one combination."""
        if (rows := self._for_kernel) is None:
            return self.values @ combination
        factors = np.zeros(WIDEST)
        factors[: len(combination)] = combination
        out = np.empty(len(self.values))
        _kernels().combine(lanes_of(rows), rows, factors, out)
        return out

    def gram(self, factors: np.ndarray | None = None) -> np.ndarray:
        """values' values, after scaling the rows in place. On few columns the kernel is far faster than BLAS."""
        if (rows := self._for_kernel) is None:
            if factors is not None:
                np.multiply(self.values, factors[:, None], out=self.values)
            return row_products(self.values.T)
        count, width = self.values.shape[1], rows.shape[1]
        out = np.zeros((width, width))
        _kernels().gram(lanes_of(out[:, :_COLUMN_STEP]), rows, address(factors), count, out)
        return out[:count, :count]

    def add_by_level(self, sums: np.ndarray, codes: np.ndarray, factors: np.ndarray) -> None:
        """Add each row, times its factor, to its level's row of a table from `Reader.level_table`."""
        if self.padded is None:
            add_by_level(sums, codes, self.values * factors[:, None])
        else:
            dummies = Dummies([Component(codes, values=None, offset=0)])
            scatter(self.padded, dummies, sums, factors=factors)


def add_by_level(sums: np.ndarray, codes: np.ndarray, values: np.ndarray) -> None:
    """sums[codes] += values, with nothing to compile."""
    positions = codes.astype(np.intp)
    for column in range(values.shape[1]):
        np.add.at(sums[:, column], positions, values[:, column])


def scatter(
    block: np.ndarray,
    dummies: Dummies,
    sums: np.ndarray,
    *,
    factors: np.ndarray | None,
    start: int = 0,
    squares: np.ndarray | None = None,
) -> None:
    """sums += dummies[start:]' (factors * block), and squares += the sums of factors * block². Tables are padded."""
    if squares is None:
        squares = np.zeros(sums.shape[1])
    _kernels().scatter(lanes_of(block), block, address(factors), start, dummies.unrolled, sums, squares)


# Makes the block of some rows in a buffer.
_Fill = Callable[[BlockRange, np.ndarray], Block]


@dataclass(frozen=True, eq=False)
class Reader:
    """Makes blocks: each column less its centre and its effects. It is small enough to send to a worker."""

    columns: tuple[Column, ...]
    centres: np.ndarray
    layout: EffectsLayout | None = None
    table: np.ndarray | None = None  # the effects of each column, padded; None until they are solved
    by_entries: bool = False  # whether to try `entries`; no indicator may then have a centre
    combinations: np.ndarray | None = None  # padded; see `combined`

    @cached_property
    def entries(self) -> Entries | None:
        """The columns as a few entries in each row, if they are read that way."""
        return entries_of(self.columns) if self.by_entries else None

    @cached_property
    def _padded_centres(self) -> np.ndarray:
        centres = np.zeros(padded(len(self.columns)))
        centres[: len(self.centres)] = self.centres
        return centres

    def combined(self, combinations: np.ndarray, threads: int) -> Reader:
        """A reader whose blocks are `swept columns @ combinations`, with zeros up to the padded width.

        It needs `entries`. The tables are multiplied once, so that a row costs no more than its few entries.
        """
        assert self.entries is not None
        matrix = pad(combinations)
        table = None if self.table is None else tall_times(self.effects_table, matrix, threads)
        return replace(self, table=table, combinations=matrix)

    @property
    def compiled(self) -> bool:
        """Whether kernels fill the blocks, which are then padded."""
        return self.layout is not None or self.entries is not None

    @property
    def width(self) -> int:
        """The length of a block's rows in memory."""
        if self.combinations is not None:
            return self.combinations.shape[1]
        return padded(len(self.columns)) if self.compiled else len(self.columns)

    @property
    def variables(self) -> list[Variable]:
        """What it reads."""
        return variables_of(self.columns) + (self.layout.variables if self.layout else [])

    @property
    def effects_table(self) -> np.ndarray:
        """The effects that are swept out of each column, without the padding."""
        assert self.table is not None
        return self.table[:, : len(self.columns)]

    @property
    def block_rows(self) -> int:
        """Rows per block: enough that Python's share of the work is small."""
        width = self.width
        # numpy, and columns beyond one panel, take a call from Python for each column or panel of each block.
        few_calls = self.layout is not None and width <= _FEW_COLUMNS and self.entries is None
        caches = 1 if few_calls else min(max(4, width // 32), 16)
        return max(1, caches * samples.BLOCK_BYTES // (DOUBLE_BYTES * width))

    def level_table(self, levels: int) -> np.ndarray:
        """Zeros for `Block.add_by_level`."""
        return zeros(levels, self.width) if self.compiled else np.zeros((levels, self.width), order="F")

    def blocks(self, block_ranges: Iterable[BlockRange], weighted: bool = True) -> Iterator[Block]:
        """The block of each range of rows. `weighted` scales rows by the root of their weight."""
        buffer = np.empty((0, 0))
        fill, partition = None, None
        for block_range in block_ranges:
            if fill is None or block_range.partition is not partition:
                partition = block_range.partition
                if self.entries is not None:
                    fill = self._sweeping_entries(self.entries, partition, weighted)
                elif self.layout is None:
                    fill = self._centring(partition, weighted)
                else:
                    fill = self._sweeping(self.layout, partition, weighted)
            size = block_range.stop - block_range.start
            if len(buffer) < size:
                buffer = zeros(size, self.width)
            yield fill(block_range, buffer[:size])

    def level_sums(self, block_ranges: Iterable[BlockRange]) -> list[np.ndarray]:
        """The centred columns' weighted sums by level and of squares, before any sweep. No block is made."""
        assert self.layout is not None
        centres = self._padded_centres
        sum_columns, lanes = _kernels().sum_columns, lanes_of(centres)
        sums, squares = self.level_table(self.layout.height), np.zeros(self.width)
        for partition, own_ranges in groupby(block_ranges, key=lambda block_range: block_range.partition):
            panels = Panels(self.columns, partition, self.width)
            dummies = self.layout.dummies(partition).unrolled
            rows, weights = address(partition.rows), address(partition.weights)
            for block_range in own_ranges:
                start, stop = block_range.start, block_range.stop
                for first, panel in panels.of(block_range):
                    sum_columns(lanes, panel, first, centres, rows, start, stop, dummies, weights, sums, squares)
        return [sums, squares]

    def _centring(self, partition: SamplePartition, weighted: bool) -> _Fill:
        """With nothing absorbed, numpy fills a block column by column."""
        direct = [column.direct(partition) for column in self.columns]

        def fill(block_range: BlockRange, buffer: np.ndarray) -> Block:
            start, stop = block_range.window
            out = buffer.reshape(len(self.columns), -1)
            places = block_range.in_window
            for column, whole, centre, target in zip(self.columns, direct, self.centres, out, strict=True):
                if column is CONSTANT:
                    target.fill(1 - centre)
                    continue
                values = column.window(partition, start, stop) if whole is None else whole[start:stop]
                if places is not None:
                    values = values.take(places, out=target, mode="clip")
                np.subtract(values, centre, out=target)
            if weighted and block_range.weights is not None:
                out *= np.sqrt(block_range.weights)
            return Block(block_range, values=out.T, padded=None)

        return fill

    def _sweeping(self, layout: EffectsLayout, partition: SamplePartition, weighted: bool) -> _Fill:
        """With effects, the kernel fills a block row by row, reading each column through its address."""
        centres = self._padded_centres
        sweep, lanes, count = _kernels().sweep, lanes_of(centres), len(self.columns)
        panels = Panels(self.columns, partition, self.width)
        assert self.table is not None
        dummies, table = layout.dummies(partition).unrolled, self.table
        rows = address(partition.rows)
        weights = address(partition.weights if weighted else None)

        def fill(block_range: BlockRange, out: np.ndarray) -> Block:
            for first, panel in panels.of(block_range):
                sweep(lanes, panel, first, centres, rows, block_range.start, dummies, table, weights, out)
            return Block(block_range, values=out[:, :count], padded=out)

        return fill

    def _sweeping_entries(self, entries: Entries, partition: SamplePartition, weighted: bool) -> _Fill:
        """Where most columns are indicators, the kernel fills a block from each row's few entries."""
        from fwl.kernels.entries import sweep_entries

        dummies = (Dummies([]) if self.layout is None else self.layout.dummies(partition)).index
        matrix = np.empty((0, 0)) if self.combinations is None else self.combinations
        count = len(self.columns) if self.combinations is None else self.width

        def fill(block_range: BlockRange, out: np.ndarray) -> Block:
            rows = entries.rows(block_range, self.centres)
            table = out if self.table is None else self.table  # without dummies it is not read
            weights = address(block_range.weights if weighted else None)
            sweep_entries(lanes_of(out), rows.index, matrix, dummies, block_range.start, table, weights, out)
            return Block(block_range, values=out[:, :count], padded=out)

        return fill
