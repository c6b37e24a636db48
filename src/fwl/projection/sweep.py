"""Columns with the absorbed effects swept out, made a block at a time and never stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fwl.columns.column import CONSTANT, Column, variables_of
from fwl.errors import BadValues
from fwl.formula.variable import Variable
from fwl.kernels.layout import WIDEST, Dummies, address, lanes_of, padded, zeros
from fwl.linalg.noise import SINGLE_ARITHMETIC
from fwl.projection.precision import stored_names
from fwl.sample import sample as samples
from fwl.sample.partition import BlockRange, SamplePartition
from fwl.sample.sample import Sample, add
from fwl.threads import map_threads, single_blas, split, useful_threads

if TYPE_CHECKING:
    from fwl.projection.effects import Effects
    from fwl.projection.layout import EffectsLayout

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Block:
    """The swept columns in a span of rows. The memory is reused for the next block."""

    range: BlockRange
    values: np.ndarray
    padded: np.ndarray | None  # the same rows as the kernels hold them; None where nothing is compiled

    def times(self, combination: np.ndarray) -> np.ndarray:
        """values @ combination, for one combination."""
        if self.padded is None or self.padded.shape[1] > WIDEST:
            return self.values @ combination
        factors, out = np.zeros(WIDEST), np.empty(len(self.values))
        factors[: len(combination)] = combination
        _kernels().combine(lanes_of(self.padded), self.padded, factors, out)
        return out

    def gram(self, factors: np.ndarray | None = None) -> np.ndarray:
        """values' values, after scaling the rows in place. On few columns the kernel is far faster than BLAS."""
        if self.padded is None or self.padded.shape[1] > WIDEST:
            if factors is not None:
                np.multiply(self.values, factors[:, None], out=self.values)
            return self.values.T @ self.values
        size, out = self.values.shape[1], np.zeros((self.padded.shape[1],) * 2)
        _kernels().gram(lanes_of(out[:, :4]), self.padded, address(factors), size, out)
        return out[:size, :size]

    def add_by_level(self, sums: np.ndarray, codes: np.ndarray, factors: np.ndarray) -> None:
        """Add each row, times its factor, to its level's row of a table from `Reader.level_table`."""
        if self.padded is None:
            add_by_level(sums, codes, self.values * factors[:, None])
        else:
            scatter(self.padded, factors, 0, Dummies([(codes, None, 0)]), sums, np.zeros(sums.shape[1]))


def add_by_level(sums: np.ndarray, codes: np.ndarray, values: np.ndarray) -> None:
    """sums[codes] += values, with nothing to compile."""
    positions = codes.astype(np.intp)
    for j in range(values.shape[1]):
        np.add.at(sums[:, j], positions, values[:, j])


def scatter(
    block: np.ndarray, factors: np.ndarray | None, start: int, dummies: Dummies, sums: np.ndarray, squares: np.ndarray
) -> None:
    """sums += dummies[start:]' (factors * block), and squares += the sums of factors * block²."""
    _kernels().scatter(lanes_of(block), block, address(factors), start, dummies.unrolled, sums, squares)


@cache
def _kernels() -> Any:
    """Importing them imports numba, which a fit with nothing absorbed never needs."""
    return import_module("fwl.kernels.rows")


@dataclass(frozen=True, eq=False)
class Reader:
    """Makes blocks: each column less its centre and its effects. It is small enough to send to a worker."""

    columns: tuple[Column, ...]
    centres: np.ndarray
    layout: EffectsLayout | None = None
    table: np.ndarray | None = None  # the effects of each column; None until they are solved

    @property
    def block_rows(self) -> int:
        """Rows per block: enough that Python's share of the work is small."""
        width = len(self.centres)
        # numpy, and columns beyond one panel, take a call from Python for each column or panel of each block.
        blocks = 1 if self.layout is not None and width <= 64 else min(max(4, width // 32), 16)
        return max(1, blocks * samples.BLOCK_BYTES // (8 * width))

    def level_table(self, levels: int) -> np.ndarray:
        """Zeros for `Block.add_by_level`."""
        return zeros(levels, len(self.centres)) if self.layout else np.zeros((levels, len(self.centres)), order="F")

    def blocks(self, block_ranges: Iterable[BlockRange], weighted: bool = True) -> Iterator[Block]:
        """The block of each span; `weighted` scales rows by the root of their weight."""
        buffer, fill, partition = np.empty((0, 0)), None, None
        for block_range in block_ranges:
            if fill is None or block_range.partition is not partition:
                partition = block_range.partition
                fill = (
                    self._centring(partition, weighted)
                    if self.layout is None
                    else self._sweeping(self.layout, partition, weighted)
                )
            size = block_range.stop - block_range.start
            buffer = buffer if len(buffer) >= size else zeros(size, len(self.centres))
            yield fill(block_range, buffer[:size])

    def _centring(self, partition: SamplePartition, weighted: bool) -> Callable[[BlockRange, np.ndarray], Block]:
        direct = [column.direct(partition) for column in self.columns]

        def fill(block_range: BlockRange, buffer: np.ndarray) -> Block:
            (start, stop), out = block_range.window, buffer.reshape(len(self.columns), -1)
            rows = None if partition.rows is None else partition.rows[block_range.start : block_range.stop] - start
            for column, whole, centre, target in zip(self.columns, direct, self.centres, out, strict=True):
                values = column.window(partition, start, stop) if whole is None else whole[start:stop]
                np.subtract(values if rows is None else values.take(rows, out=target, mode="clip"), centre, out=target)
            if weighted and block_range.weights is not None:
                out *= np.sqrt(block_range.weights)
            return Block(block_range, out.T, None)

        return fill

    def _sweeping(
        self, layout: EffectsLayout, partition: SamplePartition, weighted: bool
    ) -> Callable[[BlockRange, np.ndarray], Block]:
        sweep, lanes, count = _kernels().sweep, lanes_of(self.centres), len(self.columns)
        addresses = [address(column.direct(partition)) for column in self.columns]
        derived = [j for j, at in enumerate(addresses) if not at]
        dummies = None if self.table is None else layout.dummies(partition).unrolled
        rows, weights = address(partition.rows), address(partition.weights if weighted else None)
        # The last column is read again in some spare lanes, so that few versions of the kernel are needed.
        spare = min(-count % 4, len(self.centres) - count)

        def fill(block_range: BlockRange, out: np.ndarray) -> Block:
            start, stop = block_range.window
            windows = [self.columns[j].window(partition, start, stop) for j in derived]
            for j, window in zip(derived, windows, strict=True):
                addresses[j] = address(window) - 8 * start
            columns, table = (*addresses, *addresses[-1:] * spare), out if self.table is None else self.table
            for at in range(0, count, WIDEST):
                sweep(
                    lanes,
                    columns[at : at + WIDEST],
                    at,
                    self.centres,
                    rows,
                    block_range.start,
                    dummies,
                    table,
                    weights,
                    out,
                )
            return Block(block_range, out[:, :count], out)

        return fill


@dataclass(frozen=True, eq=False)
class Swept:
    """Some columns of a sample, net of absorbed effects."""

    sample: Sample
    effects: Effects | None
    reader: Reader
    # Weighted sums of the centred columns and of their squares, before any effect was swept out.
    totals: np.ndarray | None = None
    squares: np.ndarray | None = None

    @property
    def variables(self) -> list[Variable]:
        """What a pass reads."""
        return variables_of(self.reader.columns) + (self.reader.layout.variables if self.reader.layout else [])

    def reduce(
        self,
        work: Callable[[Iterator[Block]], T],
        *,
        merge: Callable[[T, T], T] = add,
        also: Iterable[Variable] = (),
        weighted: bool = True,
        levels: int = 0,
    ) -> T:
        """One pass: run `work` over consecutive runs of blocks and merge the results.

        `also` names further ids that it reads. `levels` is the height of the tables that each run fills, which caps
        the number of runs. `work` must not close over the sample or anything that holds it; see `Sample`.
        """
        sample, reader = self.sample, self.reader
        runs = min(
            useful_threads(sample.threads, sample.size * len(reader.columns)), max(2, sample.size // (2 * levels + 1))
        )
        with single_blas(sample.size * len(reader.columns)):
            return sample.reduce(
                lambda block_ranges: work(reader.blocks(block_ranges, weighted)),
                [*self.variables, *also] if sample.streamed else (),
                block_rows=reader.block_rows,
                runs=runs,
                merge=merge,
            )

    def refined(self) -> Swept:
        """The same with the effects of its own residuals swept out too, which removes the first solve's error."""
        assert self.effects is not None and self.reader.table is not None
        table = self.reader.table + self.effects.solve(*self._level_sums(), tight=True)
        return replace(self, reader=replace(self.reader, table=table))

    def slope_noise(self) -> np.ndarray | None:
        """What the rounding of absorbed slopes may leave of each column; None if no slope was rounded."""
        if self.effects is None or not self.effects.rounded_slopes:
            return None
        assert self.reader.table is not None and self.squares is not None
        columns = self.reader.columns
        noise = np.zeros(len(columns))
        for slope in self.effects.rounded_slopes:
            # A column that is made from the slope's own values shares their errors, which then mostly cancel.
            related = [not set(slope.columns).isdisjoint(stored_names(column)) for column in columns]
            brought = slope.noise(self.reader.table)[: len(columns)]
            noise += np.where(related, np.minimum(brought, SINGLE_ARITHMETIC * np.sqrt(self.squares)), brought)
        return noise

    def _level_sums(self) -> tuple[np.ndarray, np.ndarray]:
        reader, layout = self.reader, self.reader.layout
        assert layout is not None

        def work(blocks: Iterator[Block]) -> list[np.ndarray]:
            sums, squares = reader.level_table(layout.offsets[-1]), np.zeros(len(reader.centres))
            for block in blocks:
                assert block.padded is not None
                scatter(
                    block.padded,
                    block.range.weights,
                    block.range.start,
                    layout.dummies(block.range.partition),
                    sums,
                    squares,
                )
            return [sums, squares]

        sums, squares = self.reduce(work, weighted=False, levels=layout.offsets[-1])
        refuse_overflow(reader.columns, squares)
        squares[len(reader.columns) :] = np.inf
        return sums, squares


def sweep_columns(sample: Sample, columns: Sequence[Column], effects: Effects | None) -> Swept:
    """Solve for the effects of some columns. Columns are centred if the effects or the constant make that free."""
    centred = effects is not None or CONSTANT in columns
    centres = np.zeros(padded(len(columns)) if effects else len(columns))
    centres[: len(columns)] = [column.centre * centred for column in columns]
    if effects is None:
        return Swept(sample, None, Reader(tuple(columns), centres))
    reader = Reader(tuple(columns), centres, effects.layout)
    sums, squares = Swept(sample, effects, reader)._level_sums()
    smallest = effects.layout.offsets[-2]
    totals = sums[smallest : smallest + effects.effects[-1].size, : len(columns)].sum(axis=0)
    swept = Swept(sample, effects, replace(reader, table=effects.solve(sums, squares)), totals, squares[: len(columns)])
    for _ in range(effects.sweeps - 1):
        swept = swept.refined()
    return swept


def rows_of(
    reader: Reader,
    partition: SamplePartition,
    combination: np.ndarray,
    threads: int = 1,
    only: np.ndarray | None = None,
) -> np.ndarray:
    """`swept columns @ combination`, unweighted, in all of a chunk's sample rows or `only` in some, in rising order."""
    out = np.empty((partition.size if only is None else len(only), *combination.shape[1:]))

    def fill(run: tuple[int, int]) -> None:
        for block in reader.blocks(partition.block_ranges(reader.block_rows, *run), weighted=False):
            start, stop, values = block.range.start, block.range.stop, block.values
            if only is not None:
                start, stop = np.searchsorted(only, [start, stop])
                values = values[only[start:stop] - block.range.start]
            np.matmul(values, combination, out=out[start:stop])

    runs = useful_threads(threads, partition.size * len(reader.columns))
    map_threads(fill, split(partition.size, runs), runs)
    return out


def refuse_overflow(columns: Sequence[Column], squares: np.ndarray) -> None:
    """Refuse columns whose sum of squares is too large, or too small, for double precision."""
    lost = ~np.isfinite(squares[: len(columns)])
    if squares[: len(columns)].min() < 1e-280:
        lost |= (squares[: len(columns)] < 1e-280) & np.array([0 < abs(column.centre) < 1e-140 for column in columns])
    if lost.any():
        name = columns[int(lost.argmax())].name
        message = f"'{name}' or the weights are too large or too small to square in double precision. Rescale them."
        raise BadValues(message, column=name)
