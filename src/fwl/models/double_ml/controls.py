"""The controls as each fold's learner may see them: with transforms that were learnt on its training rows alone."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.columns.column import Column, variables_of
from fwl.columns.held import by_partition
from fwl.errors import FwlError, NotEstimable
from fwl.formula.variable import Variable
from fwl.models.double_ml.folds import Fold, Split
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.values import States, Values


def refuse_leaks(controls: Sequence[Column]) -> None:
    """Refuse a control that is computed from other rows in a way that cannot be learnt anew for each fold."""
    categories = [variable for column in controls for levels, _ in column.lookups for variable in levels.key]
    for variable in variables_of(controls):
        is_fixed = any(one.reads_other_rows for one in variable.lagged) or (variable.calls and variable in categories)
        if is_fixed or not variable.row_wise:
            raise FwlError(
                f"The control '{variable.name}' is computed from all the rows, so a learner would see those that it "
                "predicts. Use numbers from center(), scale(), rank(), winsorize(), poly() or bs(), outside any lag: "
                "these are learnt on the training rows. Or compute the column beforehand."
            )


def controls_by_fold(sample: Sample, controls: list[Column], split: Split) -> Iterator[tuple[list[Fold], list[Column]]]:
    """Some folds and their controls. If nothing is learnt from the rows, that is all the folds at once."""
    stateful = [variable for variable in variables_of(controls) if variable.calls]
    if not stateful:
        yield split.folds, controls
        return
    from fwl.sample.transforms import learn

    for fold in split.folds:
        training = _training_rows(sample, split, fold)
        states = _FoldStates(
            {**sample.rules.states, **{one.plain: learn(one.plain, training, None) for one in stateful}}
        )
        yield [fold], [_Relearnt(one.name, one, states, one.centre) if _is_learnt(one) else one for one in controls]


def _is_learnt(column: Column) -> bool:
    return any(variable.calls for variable in column.variables)


def _training_rows(sample: Sample, split: Split, fold: Fold) -> Sample:
    chosen = by_partition(sample, np.isin(split.parts, fold.train))
    return sample.where(lambda partition: chosen[partition.position], [], reason="held out")


@dataclass(frozen=True, eq=False)
class _FoldStates:
    """One fold's transforms."""

    states: States

    def applied_to(self, partition: SamplePartition) -> SamplePartition:
        other, values = copy.copy(partition), partition.values
        other.values = Values(values.table, self.states, None, partition.position, values.beforehand)
        return other


@dataclass(frozen=True, eq=False)
class _Relearnt(Column):
    """A column under a fold's transforms, in place of those that the whole sample gave."""

    name: str
    column: Column
    states: _FoldStates
    centre: float = 0.0

    @property
    def variables(self) -> list[Variable]:
        return self.column.variables

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        values = self.column.window(self.states.applied_to(partition), start, stop)
        lost = start + np.flatnonzero(~np.isfinite(values))
        if len(lost) and (partition.rows is None or np.isin(lost, partition.rows).any()):
            raise NotEstimable(
                f"'{self.name}' is not a finite number in some rows when it is learnt on one fold's training rows. "
                "Use a transform that holds beyond their range, or compute the column beforehand."
            )
        return values
