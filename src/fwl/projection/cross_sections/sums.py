"""The one pass that most periods need: sums by period and level, which add up over any split of the rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fwl.errors import BadValues, FwlError
from fwl.kernels.cross_sections import LANES, TILE_ROWS, PeriodTables, Tile, add_period_rows
from fwl.kernels.layout import DOUBLE_BYTES, whole_vectors, zeros
from fwl.projection.cross_sections.design import CrossSections, PeriodBlock
from fwl.sample.partition import BlockRange
from fwl.sample.sample import Sample
from fwl.threads import useful_threads

# The most values in the sums and solutions of all periods.
MOST_VALUES = 1 << 30


class PeriodSums:
    """The tables of some rows. The memory of a period in which they have none is never touched, nor pickled."""

    def __init__(self, design: CrossSections) -> None:
        self.weight_lane = len(design.columns)
        periods, levels, width = design.periods.size, design.level_count, whole_vectors(self.weight_lane + 1, LANES)
        self.tables = PeriodTables(
            rows=np.zeros(periods, np.int64),
            origins=zeros(periods, width),
            gram=zeros(periods, width, width),
            levels=zeros(periods, levels, width),
            caps=np.zeros((periods, levels)),
            pairs=np.zeros((periods, int(design.first_levels[-2]), design.dummies)),
        )

    def gram(self, periods: np.ndarray) -> np.ndarray:
        """The cross products in some periods, with both triangles."""
        upper = np.triu(self.tables.gram[periods])
        return upper + np.triu(upper, 1).mT

    @np.errstate(all="ignore")  # sums that overflow are refused later
    def merge(self, later: PeriodSums) -> PeriodSums:
        """Take in the sums of other rows, which are used up."""
        own, theirs = self.tables, later.tables
        periods = np.flatnonzero(theirs.rows)
        later._move_origins(periods[own.rows[periods] > 0], own.origins)
        own.origins[periods] = theirs.origins[periods]
        stretch = slice(periods[0], periods[-1] + 1) if len(periods) else slice(0)
        for total, more in zip(own, theirs, strict=True):
            if total is not own.origins:
                total[stretch] += more[stretch]
        return self

    def _move_origins(self, periods: np.ndarray, origins: np.ndarray) -> None:
        """Express the sums of some periods about other origins."""
        tables = self.tables
        change = np.tile(np.eye(origins.shape[1]), (len(periods), 1, 1))
        change[:, self.weight_lane] += tables.origins[periods] - origins[periods]
        tables.gram[periods] = change.mT @ self.gram(periods) @ change
        tables.levels[periods] = tables.levels[periods] @ change
        tables.origins[periods] = origins[periods]

    def __getstate__(self) -> tuple[Any, ...]:
        in_use = self.tables.rows > 0
        return self.weight_lane, in_use, [table[in_use] for table in self.tables]

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.weight_lane, in_use, parts = state
        self.tables = PeriodTables(*(np.zeros((len(in_use), *part.shape[1:]), part.dtype) for part in parts))
        for table, part in zip(self.tables, parts, strict=True):
            table[in_use] = part


def sum_periods(sample: Sample, design: CrossSections) -> PeriodSums:
    """Add up all the sample's rows."""
    width = whole_vectors(len(design.columns) + 1, LANES)
    values = design.periods.size * (design.level_count + width) * (design.dummies + width)
    _refuse_too_large(design, values)

    def add_up(ranges: Iterator[BlockRange]) -> PeriodSums:
        sums = PeriodSums(design)
        tile = Tile(
            values=zeros(TILE_ROWS, width),
            weighted=zeros(TILE_ROWS, width),
            cells=np.empty(TILE_ROWS, np.int64),
            is_column=(np.arange(width) < sums.weight_lane).astype(float),
            is_weight=(np.arange(width) == sums.weight_lane).astype(float),
        )
        for rows in ranges:
            block = design.block(rows)
            _refuse_negative_caps(design, block, rows)
            add_period_rows(block.rows, sums.tables, tile)
        return sums

    # Each run has tables of its own, which together should not outweigh the rows.
    runs = min(useful_threads(sample.threads, sample.size * width), max(1, sample.size * width // values))
    return sample.reduce(add_up, design.variables, block_rows=design.block_rows, runs=runs, merge=PeriodSums.merge)


def _refuse_too_large(design: CrossSections, values: int) -> None:
    if 2 * values > MOST_VALUES:  # the solutions are as large as the sums
        effects = "".join(f", {levels.size:,} levels of '{levels.name}'" for levels in design.effects)
        raise FwlError(
            f"{design.periods.size:,} periods{effects} and {len(design.numeric):,} columns would take "
            f"{2 * values * DOUBLE_BYTES / 2**30:,.0f} GiB, and the limit is {MOST_VALUES * DOUBLE_BYTES // 2**30}. "
            "Use coarser effects, or fit some periods at a time: none depends on another."
        )


def _refuse_negative_caps(design: CrossSections, block: PeriodBlock, rows: BlockRange) -> None:
    if design.cap is None or block.caps is None or block.caps.min() >= 0:
        return
    negative = block.rows.places[block.caps.take(block.rows.places) < 0]
    if len(negative):
        name, place = design.cap.name, rows.partition.values.table.place(rows.window[0] + int(negative[0]))
        raise BadValues(
            f"constrain= gives each row's share of the market and cannot be negative, but '{name}' is "
            f"{block.caps[negative[0]]:g} at {place}.",
            column=name,
        )
