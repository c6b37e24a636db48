"""Coefficients of a fit, estimated again from the start on fewer of its rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.column import CONSTANT, Column, NumericFactor
from fwl.errors import NotEstimable
from fwl.estimation.design import design_of
from fwl.estimation.solve import Estimate, solve
from fwl.formula.variable import Variable
from fwl.sample.connected import pruned
from fwl.sample.partition import SamplePartition


@dataclass(frozen=True, eq=False)
class _AsFitted(Column):
    """A column with the values that it has in a larger sample, so that no category changes its base."""

    name: str
    column: Column
    larger: SamplePartition
    numbers: tuple[NumericFactor, ...]
    centre: float
    single_precision: bool
    at_face_value: bool

    @classmethod
    def of(cls, column: Column, larger: SamplePartition) -> Column:
        if column is CONSTANT:
            return column
        return cls(
            column.name, column, larger, column.numbers, column.centre, column.single_precision, column.at_face_value
        )

    @property
    def variables(self) -> list[Variable]:
        return self.column.variables

    def direct(self, partition: SamplePartition) -> np.ndarray | None:
        return self.column.direct(self.larger)

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        return self.column.window(self.larger, start, stop)


def refit(whole: Estimate, keep: np.ndarray, *, prune: bool = False) -> Estimate | None:
    """An estimate in the sample rows of a mask. It reports the terms that they identify, and is None without any.

    With `prune`, the fit's `singletons=` and `connected=` may take further rows, as in a new call.
    """
    design = whole.design
    partition = design.sample.partition()
    if not keep.any():
        return None
    sample = design.sample.keeping([partition.select(keep)], reason="left out")
    try:
        sample = pruned(sample) if prune else sample
    except NotEstimable:  # no connected set is left
        return None
    if not sample.size:
        return None
    smaller = design_of(sample, [_AsFitted.of(one, partition) for one in design.columns], design.effects)
    smaller = replace(smaller, removed_rank=design.removed_rank)
    estimate = solve(smaller, whole.outcome, whole.regressors, whole.reported, whole.instruments)
    tied = {column for parts in estimate.dependent.values() for column in parts}
    identified = [place for place, column in enumerate(estimate.reported) if column not in tied]
    return estimate.only(identified) if identified else None
