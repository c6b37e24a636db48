"""Tables of absorbed effects, as values in rows or cells."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fwl.columns.column import Column, Product, variables_of
from fwl.estimation.design import Design
from fwl.formula.spec import Absorbed
from fwl.formula.variable import Variable
from fwl.kernels.layout import address, padded, zeros
from fwl.sample.partition import SamplePartition

if TYPE_CHECKING:
    from fwl.projection.effects import Effects
    from fwl.projection.layout import EffectsLayout


def table_of(design: Design) -> np.ndarray:
    """The effects that were swept out of each of a design's columns."""
    table = design.swept.reader.table
    assert table is not None
    return table[:, : len(design.columns)]


def _rows(layout: EffectsLayout, effect: Absorbed) -> slice:
    position = layout.absorbed.index(effect)
    return slice(layout.offsets[position], layout.offsets[position + 1])


@dataclass(frozen=True, eq=False)
class _Fitted(Product):
    """What one effect adds to each row."""

    parts: tuple[Column, ...] = ()
    held: np.ndarray | None = None  # where all rows are in memory

    @property
    def variables(self) -> list[Variable]:
        return variables_of(self.parts)

    def direct(self, partition: SamplePartition) -> np.ndarray | None:
        return self.held

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        first, *rest = (part.window(partition, start, stop) for part in self.parts)
        return sum(rest, first)


def fitted_effects(design: Design, combination: np.ndarray, effects: Collection[Absorbed]) -> dict[Absorbed, Column]:
    """What each of some effects adds to a combination of columns. One that a finer effect spans is left out."""
    layout, table, sample = design.swept.reader.layout, table_of(design) @ combination, design.sample
    assert layout is not None
    columns: dict[Absorbed, Column] = {}
    for effect, levels, basis in zip(layout.absorbed, layout.levels, layout.bases, strict=True):
        if effect in effects:
            values = basis.natural(list(table[_rows(layout, effect)].reshape(-1, levels.size)))
            factors = [(), *(((slope, ""),) for slope in effect.slopes)]
            parts = tuple(Product("", None, f, ((levels, v),)) for f, v in zip(factors, values, strict=True))
            column = _Fitted(effect.name, parts=parts)
            held = None if sample.streamed else column.window(sample.partition(), 0, sample.scans[0].rows)
            columns[effect] = replace(column, held=held)
    return columns


def _components(effects: Effects, only: Collection[Absorbed]) -> Iterator[tuple[slice, np.ndarray, np.ndarray | None]]:
    """Each intercept and slope: its rows in a table, the cells' levels, and its values there (None for ones)."""
    for effect, basis in zip(effects.effects, effects.layout.bases, strict=True):
        if effect.absorbed in only:
            start = _rows(effects.layout, effect.absorbed).start
            for s, values in enumerate(basis.values(effect.codes, effect.slopes)):
                yield slice(start + s * effect.size, start + (s + 1) * effect.size), effect.codes, values


def in_cells(effects: Effects, table: np.ndarray) -> np.ndarray:
    """D table: what the effects add up to in each cell."""
    total = np.zeros(len(effects.effects[0].codes))
    for rows, codes, values in _components(effects, effects.absorbed):
        total += table[rows].take(codes) if values is None else table[rows].take(codes) * values
    return total


def level_sums(effects: Effects, in_each_cell: np.ndarray, only: Collection[Absorbed]) -> np.ndarray:
    """D' values for some of the effects, and 0 for the others."""
    from fwl.kernels.levels import sum_products

    sums = np.zeros(effects.layout.offsets[-1])
    for rows, codes, values in _components(effects, only):
        sum_products(codes, address(in_each_cell), address(values), 0, sums[rows])
    return sums


@dataclass(frozen=True, eq=False)
class _Zero(Product):
    """A reader subtracts effects from each column, so this one shows the effects alone."""

    def direct(self, partition: SamplePartition) -> np.ndarray:
        return partition.remember(_Zero, lambda: np.zeros(partition.values.table.size))


def with_effect_columns(design: Design, layout: EffectsLayout, tables: np.ndarray, combinations: np.ndarray) -> Design:
    """The design with a column for each of `tables`: its effects, plus those swept out of that of `combinations`.

    It serves passes over rows only, as its factor does not cover the new columns.
    """
    reader, count = design.swept.reader, len(design.columns)
    own = reader.layout
    joint = layout if own is None else design.sample.remember((own, layout), lambda: _joined(layout, own))
    width = count + tables.shape[1]
    table, centres = zeros(joint.offsets[-1], padded(width)), np.zeros(padded(width))
    centres[:count] = reader.centres[:count]
    np.negative(tables, out=table[: len(tables), count:width])
    for effect in own.absorbed if own else ():
        assert own is not None
        swept, rows = table_of(design)[_rows(own, effect)], _rows(joint, effect)
        table[rows, :count] = swept
        table[rows, count:width] -= swept @ combinations
    columns = (*reader.columns, *(_Zero("") for _ in range(tables.shape[1])))
    reader = replace(reader, columns=columns, centres=centres, layout=joint, table=table)
    return replace(design, factor=replace(design.factor, swept=replace(design.swept, reader=reader)))


def _joined(layout: EffectsLayout, other: EffectsLayout) -> EffectsLayout:
    """A layout, followed by the effects of another that it lacks."""
    for effect, levels, basis in zip(other.absorbed, other.levels, other.bases, strict=True):
        if effect not in layout.absorbed:
            layout = replace(
                layout,
                absorbed=(*layout.absorbed, effect),
                levels=(*layout.levels, levels),
                bases=(*layout.bases, basis),
                offsets=(*layout.offsets, layout.offsets[-1] + levels.size * len(basis.masses)),
            )
    return layout
