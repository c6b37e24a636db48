"""What is to be maximised, and what the outcome alone says of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fwl.columns.column import CONSTANT, Column, variables_of
from fwl.errors import BadValues
from fwl.estimation.likelihood.blocks import in_block, over_blocks
from fwl.estimation.likelihood.families import Derivatives, Family
from fwl.formula.spec import Absorbed, span_constant
from fwl.formula.variable import Variable
from fwl.sample.partition import BlockRange, SamplePartition
from fwl.sample.sample import Sample

# A row that the index all but rules out has a score so many times its curvature that other rows would be lost beside
# it. Its curvature is raised to keep the ratio below this, which leaves its score, and so the maximum, as they are.
_MOST_RESIDUAL = 1e8
# A curvature that underflows is raised to this share of a typical one.
_LEAST_CURVATURE = 1e-100


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """A likelihood, in which the index is `offset + regressors @ coefficients + effects`. It holds no rows."""

    family: Family
    outcome: Column
    offset: Column | None
    regressors: tuple[Column, ...]  # `CONSTANT` may only come first; there may be none
    effects: tuple[Absorbed, ...]
    typical: float = 1.0  # a row's curvature, in order of magnitude

    @property
    def has_constant(self) -> bool:
        """Whether it has an intercept, or effects that take its place."""
        return CONSTANT in self.regressors or span_constant(self.effects)

    @property
    def fixed_variables(self) -> list[Variable]:
        """What the outcome and the offset read."""
        return variables_of([self.outcome] if self.offset is None else [self.outcome, self.offset])

    @property
    def variables(self) -> list[Variable]:
        """What a pass reads."""
        of_effects = [variable for effect in self.effects for variable in effect.variables]
        return self.fixed_variables + variables_of(self.regressors) + of_effects

    def derivatives(self, block: BlockRange, eta: np.ndarray) -> Derivatives:
        """The family's, in a block's rows, with curvatures that can serve as weights."""
        found = self.family.derivatives(in_block(self.outcome, block), eta)
        least = _LEAST_CURVATURE * self.typical
        if found.curvature.min() < max(found.score.max(), -found.score.min()) / _MOST_RESIDUAL + least:
            np.maximum(found.curvature, np.abs(found.score) / _MOST_RESIDUAL + least, out=found.curvature)
        return found


@dataclass(frozen=True, eq=False)
class Offset(Column):
    """A part of the index whose coefficient is one: a column, the log of an exposure, or their sum."""

    name: str
    plain: Column | None
    exposure: Column | None

    @property
    def variables(self) -> list[Variable]:
        return variables_of(column for column in (self.plain, self.exposure) if column is not None)

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        values = np.zeros(stop - start) if self.plain is None else self.plain.window(partition, start, stop)
        if self.exposure is None:
            return values
        with np.errstate(all="ignore"):  # rows outside the sample hold anything
            return values + np.log(self.exposure.window(partition, start, stop))


def refuse_values(column: Column, block: BlockRange, wrong: Callable[[np.ndarray], np.ndarray], rule: str) -> None:
    """Refuse the first of a block's rows in which a column is `wrong`."""
    values = in_block(column, block)
    found = wrong(values)
    if found.any():
        row = int(found.argmax())
        place = block.partition.place(block.start + row)
        raise BadValues(f"{rule}, but '{column.name}' is {values[row]:.15g} at {place}.", column=column.name)


def check_exposure(offset: Column | None, block: BlockRange) -> None:
    """Refuse an exposure that has no logarithm."""
    if isinstance(offset, Offset) and offset.exposure is not None:
        refuse_values(offset.exposure, block, lambda values: values <= 0, "An exposure must be positive")


def check_values(sample: Sample, family: Family, outcome: Column, offset: Column | None) -> None:
    """Refuse an outcome that the family does not take, and an exposure that is not positive. It takes a pass."""
    rule = f"The outcome of a {family.name} model {family.outcomes}"

    def work(blocks: Iterator[BlockRange]) -> int:
        for block in blocks:
            refuse_values(outcome, block, family.impossible, rule)
            check_exposure(offset, block)
        return 0

    over_blocks(sample, work, variables_of([outcome] if offset is None else [outcome, offset]))
