"""Sweeping absorbed effects out of columns, and passes over the swept columns, which are never stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from fwl.columns.column import CONSTANT, Column, Indicator
from fwl.errors import BadValues
from fwl.formula.variable import Variable
from fwl.kernels.layout import pad, padded, zeros
from fwl.linalg.noise import SINGLE_ARITHMETIC
from fwl.linalg.tall import tall_cross
from fwl.projection.entries import Entries
from fwl.projection.precision import stored_names
from fwl.projection.reader import Block, Reader, scatter
from fwl.sample.partition import BlockRange, SamplePartition
from fwl.sample.sample import Sample, add
from fwl.threads import map_threads, single_blas, split, useful_threads

if TYPE_CHECKING:
    from fwl.projection.effects import Effects

T = TypeVar("T")

# Squares of values below this lose digits to underflow.
_LEAST_VALUE = 1e-140
# With nothing absorbed, numpy writes out this many values of columns in about the time that numba takes to load.
_WORTH_COMPILING = 10_000_000


@dataclass(frozen=True, eq=False)
class Swept:
    """Some columns of a sample, net of absorbed effects."""

    sample: Sample
    effects: Effects | None
    reader: Reader
    # Weighted sums of the centred columns and of their squares, before any effect was swept out.
    totals: np.ndarray | None = None
    squares: np.ndarray | None = None
    # The swept columns' cross products, where they follow from the sums by level without another pass.
    gram: np.ndarray | None = None

    @property
    def variables(self) -> list[Variable]:
        """What a pass reads."""
        return self.reader.variables

    def beside(self, by_level: np.ndarray) -> Swept:
        """These columns, and after them the dummies times a table: columns of zeros that have minus it swept out."""
        reader, count = self.reader, by_level.shape[1]
        centres = np.append(reader.centres[: len(reader.columns)], np.ones(count))
        table = pad(np.hstack([reader.effects_table, -by_level]))
        wider = Reader((*reader.columns, *[CONSTANT] * count), centres, reader.layout, table, reader.by_entries)
        return Swept(self.sample, self.effects, wider)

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
        reader = self.reader
        return self._reduce_ranges(
            lambda block_ranges: work(reader.blocks(block_ranges, weighted)), merge=merge, also=also, levels=levels
        )

    def _reduce_ranges(
        self,
        work: Callable[[Iterable[BlockRange]], T],
        *,
        merge: Callable[[T, T], T],
        also: Iterable[Variable],
        levels: int,
        block_rows: int | None = None,
    ) -> T:
        sample, reader = self.sample, self.reader
        values = sample.size * len(reader.columns)
        # Each run's tables must not dwarf its share of the rows.
        most_runs = max(2, sample.size // (2 * levels + 1))
        runs = min(useful_threads(sample.threads, values), most_runs)
        with single_blas(values):
            return sample.reduce(
                work,
                [*self.variables, *also] if sample.streamed else (),
                block_rows=block_rows or reader.block_rows,
                runs=runs,
                merge=merge,
            )

    def cross_products(self) -> np.ndarray:
        """The columns' weighted cross products, from a pass. It is for the caller to refuse an overflow."""
        size = len(self.reader.columns)

        def work(blocks: Iterator[Block]) -> np.ndarray:
            gram = np.zeros((size, size))
            with np.errstate(all="ignore"):
                for block in blocks:
                    gram += block.gram()
            return gram

        return self.reduce(work)

    def weighted_sums(self) -> np.ndarray:
        """Each column's weighted sum, and last the sum of the weights, from a pass."""
        size = len(self.reader.columns)

        def work(blocks: Iterator[Block]) -> np.ndarray:
            sums = np.zeros(size + 1)
            for block in blocks:
                weights = np.ones(len(block.values)) if block.range.weights is None else block.range.weights
                sums += np.append(weights @ block.values, weights.sum())
            return sums

        return self.reduce(work, weighted=False)

    def refined(self) -> Swept:
        """These columns with the effects of their own residuals swept out too, which removes the first solve's error.

        A warm start on the first sums would not do: their rounding errors are a part of what is to be removed.
        """
        from fwl.projection.effects import TIGHT

        assert self.effects is not None and self.reader.table is not None
        sums, squares = self._level_sums()
        table = self.reader.table + self.effects.solve_padded(sums, squares, tolerance=TIGHT)
        return replace(self, reader=replace(self.reader, table=table), gram=None)

    def slope_noise(self) -> np.ndarray | None:
        """What the rounding of absorbed slopes may leave of each column; None if no slope was rounded."""
        if self.effects is None or not self.effects.rounded_slopes:
            return None
        assert self.squares is not None
        columns = self.reader.columns
        noise = np.zeros(len(columns))
        for slope in self.effects.rounded_slopes:
            # A column that is made from the slope's own values shares their errors, which then mostly cancel.
            related = [not set(slope.columns).isdisjoint(stored_names(column)) for column in columns]
            brought = slope.noise(self.reader.effects_table)
            noise += np.where(related, np.minimum(brought, SINGLE_ARITHMETIC * np.sqrt(self.squares)), brought)
        return noise

    def _level_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """The swept columns' weighted sums by level and sums of squares, as `Effects.solve_padded` takes them."""
        reader, layout = self.reader, self.reader.layout
        assert layout is not None

        def work(blocks: Iterator[Block]) -> list[np.ndarray]:
            sums, squares = reader.level_table(layout.height), np.zeros(reader.width)
            for block in blocks:
                assert block.padded is not None
                rows = block.range
                dummies = layout.dummies(rows.partition)
                scatter(block.padded, dummies, sums, factors=rows.weights, start=rows.start, squares=squares)
            return [sums, squares]

        sums, squares = self.reduce(work, weighted=False, levels=layout.height)
        return sums, _checked_squares(reader, squares)

    def _sums_of_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns' weighted sums by level and their sums of squares, before any effect is swept out."""
        reader, layout = self.reader, self.reader.layout
        assert layout is not None
        sums, squares = self._reduce_ranges(reader.level_sums, merge=add, also=(), levels=layout.height)
        return sums, _checked_squares(reader, squares)

    def _sums_of_entries(self, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
        """The columns' weighted sums by level and their cross products, before any effect is swept out."""
        reader, layout = self.reader, self.reader.layout
        height = 0 if layout is None else layout.height

        def work(block_ranges: Iterable[BlockRange]) -> list[np.ndarray]:
            sums, half = reader.level_table(height), np.zeros((reader.width, reader.width))
            with np.errstate(all="ignore"):
                for rows in block_ranges:
                    block = entries.rows(rows, reader.centres)
                    half += block.half_products(reader.width, rows.weights)
                    if layout is not None:
                        block.add_level_sums(sums, layout.dummies(rows.partition), rows.start, rows.weights)
            return [sums, half]

        block_rows = max(reader.block_rows, entries.block_rows)
        sums, half = self._reduce_ranges(work, merge=add, also=(), levels=height, block_rows=block_rows)
        return sums, half + half.T


def sweep_columns(
    sample: Sample,
    columns: Sequence[Column],
    effects: Effects | None,
    *,
    start: np.ndarray | None = None,
    tolerance: float = 0.0,
) -> Swept:
    """Solve for the effects of some columns. Columns are centred if the effects or the constant make that free.

    A step of an iteration gives `start`, a padded table of the effects after the widest, and may allow a looser
    `tolerance`. It must see to light rows itself.
    """
    if effects is None:
        return _without_effects(sample, tuple(columns))
    from fwl.projection.effects import TOLERANCE

    count = len(columns)
    with_intercepts = effects.structure.with_intercepts
    centres = centres_of(columns) * (bool(with_intercepts) or CONSTANT in columns)
    unswept = Swept(sample, effects, Reader(tuple(columns), centres, effects.layout, by_entries=True))
    entries, products, gram = unswept.reader.entries, None, None
    if entries is None:
        sums, squares = unswept._sums_of_columns()
    else:
        sums, products = unswept._sums_of_entries(entries)
        squares = _checked_squares(unswept.reader, products.diagonal().copy())
        if len(effects.effects) > 1:  # cross products that come from the sums by level want the most exact solve
            effects.solver.prepare_for(padded(count))
    if with_intercepts:  # any effect's intercepts add up to the constant, and the last has the fewest
        last = with_intercepts[-1]
        totals = sums[effects.layout.rows(last.absorbed)][: last.size, :count].sum(axis=0)
    else:
        totals = Swept(sample, effects=None, reader=Reader(tuple(columns), centres)).weighted_sums()[:-1]
    tolerance = max(tolerance, TOLERANCE) if products is None else TOLERANCE
    table = None
    if start is not None and len(start):
        table = zeros(*sums.shape)
        table[-len(start) :] = start
    table = effects.solve_padded(sums, squares, start=table, tolerance=tolerance)
    if products is not None:
        gram = (products - _explained_products(effects, sums, table))[:count, :count]
        np.fill_diagonal(gram, np.maximum(gram.diagonal(), 0.0))  # rounding may take a spanned column below zero
    swept = Swept(sample, effects, replace(unswept.reader, table=table), totals, squares[:count], gram)
    for _ in range(effects.sweeps - 1 if start is None else 0):
        swept = swept.refined()
    return swept


def _without_effects(sample: Sample, columns: tuple[Column, ...]) -> Swept:
    centres = centres_of(columns) * (CONSTANT in columns)
    reader = Reader(columns, centres, by_entries=sample.size * len(columns) > _WORTH_COMPILING)
    swept = Swept(sample, effects=None, reader=reader)
    if reader.entries is None:
        return swept
    products = swept._sums_of_entries(reader.entries)[1]
    return replace(swept, gram=products[: len(columns), : len(columns)])


def centres_of(columns: Sequence[Column]) -> np.ndarray:
    """What is subtracted from each column where a constant makes that free. Indicators are mostly zero, and stay so."""
    return np.array([0.0 if isinstance(column, Indicator) else column.centre for column in columns])


def _explained_products(effects: Effects, sums: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The cross products of the columns' fitted effects, from their sums by level and the solved table."""
    if table is sums:  # a single effect is solved in place
        sums = table * effects.masses[:, None]
    products = tall_cross(sums, table, effects.structure.threads)
    return (products + products.T) / 2


def _checked_squares(reader: Reader, squares: np.ndarray) -> np.ndarray:
    """The columns' sums of squares as `Effects.solve_padded` takes them, unless one is out of range."""
    refuse_overflow(reader.columns, squares)
    squares[len(reader.columns) :] = np.inf
    return squares


def rows_of(
    reader: Reader,
    partition: SamplePartition,
    combination: np.ndarray,
    threads: int = 1,
    only: np.ndarray | None = None,
) -> np.ndarray:
    """`swept columns @ combination`, unweighted, in a partition's sample rows or `only` in some, in rising order."""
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
    squares = squares[: len(columns)]
    lost = ~np.isfinite(squares)
    vanishing = squares < _LEAST_VALUE**2
    if vanishing.any():
        lost |= vanishing & np.array([0 < abs(column.centre) < _LEAST_VALUE for column in columns])
    if lost.any():
        name = columns[int(lost.argmax())].name
        message = f"'{name}' or the weights are too large or too small to square in double precision. Rescale them."
        raise BadValues(message, column=name)
