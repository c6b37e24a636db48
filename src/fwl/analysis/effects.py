"""Tables of absorbed effects, as columns of a regression."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fwl.columns.column import Column, Product, variables_of
from fwl.estimation.design import Design
from fwl.formula.spec import Absorbed
from fwl.formula.variable import Variable
from fwl.kernels.layout import padded, zeros
from fwl.sample.partition import SamplePartition

if TYPE_CHECKING:
    from fwl.projection.layout import EffectsLayout


@dataclass(frozen=True, eq=False)
class _Fitted(Column):
    """What one effect adds to each row."""

    name: str
    components: tuple[Column, ...]  # its intercept and its slopes
    held: np.ndarray | None = None  # where all rows are in memory

    @property
    def variables(self) -> list[Variable]:
        return variables_of(self.components)

    def direct(self, partition: SamplePartition) -> np.ndarray | None:
        return self.held

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        first, *rest = (component.window(partition, start, stop) for component in self.components)
        return sum(rest, first)


def components_of(effect: Absorbed) -> list[tuple[tuple[Variable, str], ...]]:
    """The numbers that an effect's dummies are multiplied by: none for any intercept, and then each slope."""
    slopes = [((slope, ""),) for slope in effect.slopes]
    return [(), *slopes] if effect.intercepts else [*slopes]


def fitted_effects(design: Design, combination: np.ndarray, effects: Collection[Absorbed]) -> dict[Absorbed, Column]:
    """What each of some effects adds to a combination of columns. One that a finer effect spans is left out."""
    sample, reader = design.sample, design.swept.reader
    layout = reader.layout
    assert layout is not None
    table = reader.effects_table @ combination
    columns: dict[Absorbed, Column] = {}
    for effect, levels in zip(layout.absorbed, layout.levels, strict=True):
        if effect not in effects:
            continue
        intercepts, *slopes = layout.natural(effect, table)
        components = [Product("", lookups=((levels, intercepts),))]
        for variable, by_level in zip(effect.slopes, slopes, strict=True):
            components.append(Product("", numbers=((variable, ""),), lookups=((levels, by_level),)))
        column = _Fitted(effect.name, tuple(components))
        held = None if sample.streamed else column.window(sample.partition(), 0, sample.scans[0].rows)
        columns[effect] = replace(column, held=held)
    return columns


@dataclass(frozen=True, eq=False)
class _Zero(Column):
    """A reader subtracts effects from each column, so this one shows the effects alone."""

    name: str = ""

    @property
    def variables(self) -> list[Variable]:
        return []

    def direct(self, partition: SamplePartition) -> np.ndarray:
        return partition.remember(_Zero, lambda: np.zeros(partition.values.table.size))

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        return self.direct(partition)[start:stop]


def with_effect_columns(design: Design, layout: EffectsLayout, tables: np.ndarray, combinations: np.ndarray) -> Design:
    """The design with a column for each of `tables`: its effects, plus those swept out of that of `combinations`.

    It serves passes over rows only, as its factor does not cover the new columns.
    """
    reader, count = design.swept.reader, len(design.columns)
    own = reader.layout
    joint = layout if own is None else design.sample.remember((own, layout), lambda: layout.followed_by(own))
    width = count + tables.shape[1]
    centres = np.zeros(padded(width))
    centres[:count] = reader.centres[:count]
    table = zeros(joint.height, padded(width))
    np.negative(tables, out=table[: len(tables), count:width])
    if own is not None:
        for effect in own.absorbed:
            swept, rows = reader.effects_table[own.rows(effect)], joint.rows(effect)
            table[rows, :count] = swept
            table[rows, count:width] -= swept @ combinations
    columns = (*reader.columns, *(_Zero() for _ in range(tables.shape[1])))
    reader = replace(reader, columns=columns, centres=centres, layout=joint, table=table)
    return replace(design, factor=replace(design.factor, swept=replace(design.swept, reader=reader)))
