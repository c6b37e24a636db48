"""Columns made from a fit, and a design with some absorbed effects put back."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.columns.column import CONSTANT, Column
from fwl.estimation.design import Design, design_of
from fwl.formula.spec import Absorbed, span_constant
from fwl.formula.variable import Variable
from fwl.projection.reader import Reader
from fwl.projection.sweep import rows_of
from fwl.sample.partition import SamplePartition


@dataclass(frozen=True, eq=False)
class _Combination(Column):
    """One of several combinations of swept columns, which are computed together."""

    name: str
    reader: Reader
    combinations: np.ndarray  # a column for each
    position: int
    held: np.ndarray | None  # where all rows are in memory

    @property
    def variables(self) -> list[Variable]:
        return self.reader.variables

    def direct(self, partition: SamplePartition) -> np.ndarray:
        if self.held is not None:
            return self.held
        key = (self.reader, self.combinations.tobytes())
        together = partition.remember(key, lambda: _evaluate(self.reader, partition, self.combinations))
        return together[self.position]

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        return self.direct(partition)[start:stop]


def _evaluate(reader: Reader, partition: SamplePartition, combinations: np.ndarray, threads: int = 1) -> np.ndarray:
    """Each combination as a row, with 0 for the partition's rows that are outside the sample."""
    values = rows_of(reader, partition, combinations, threads)
    return np.ascontiguousarray(partition.spread(values, 0.0).T)


def combination_columns(design: Design, combinations: dict[str, np.ndarray]) -> list[Column]:
    """A few combinations of a design's swept columns, such as residuals, as columns for another regression."""
    sample, reader = design.sample, design.swept.reader
    matrix = np.column_stack(list(combinations.values()))
    held = None if sample.streamed else _evaluate(reader, sample.partition(), matrix, sample.threads)
    return [
        _Combination(name, reader, matrix, position, held=None if held is None else held[position])
        for position, name in enumerate(combinations)
    ]


@dataclass(frozen=True)
class Shortened:
    """A design's columns, and then some more, net of fewer absorbed effects."""

    long: Design
    design: Design
    more: list[int]  # the positions of the further columns

    @property
    def outcome(self) -> int:
        """The position of the outcome, which is the last column of both designs."""
        return len(self.design.columns) - 1

    @property
    def added_constant(self) -> list[int]:
        """The position of a constant that takes the place of the long design's effects; empty if none does."""
        return [] if self.long.constant else self.design.constant

    def positions(self, columns: Sequence[int]) -> list[int]:
        """Where some of the long design's regressors lie."""
        return [column + len(self.added_constant) for column in columns]

    def regressors(self, columns: Sequence[int]) -> list[int]:
        """The positions of some of the long design's regressors, after any constant that replaces its effects."""
        return [*self.added_constant, *self.positions(columns)]

    def lift(self, combination: np.ndarray) -> np.ndarray:
        """A combination of the long design's columns, as one of this design's."""
        lifted = np.zeros(len(self.design.columns))
        lifted[self.positions(range(len(combination) - 1))] = combination[:-1]
        lifted[self.outcome] = combination[-1]
        return lifted


def shorten(design: Design, effects: Collection[Absorbed], more: Sequence[Column] = ()) -> Shortened:
    """Leave out some absorbed effects, on the same rows. With none to leave out, no row is read."""
    if not effects:
        return Shortened(design, design, [])
    kept = [effect for effect in design.effects if effect not in effects]
    *regressors, outcome = design.columns
    if span_constant(design.effects) and not span_constant(kept):
        regressors.insert(0, CONSTANT)
    short = design_of(design.sample, [*regressors, *more, outcome], kept)
    return Shortened(design, short, more=list(range(len(regressors), len(regressors) + len(more))))
