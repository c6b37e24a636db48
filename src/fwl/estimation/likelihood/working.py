"""The working regression: the weighted least squares whose solution is Newton's step from some index."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from fwl.columns.column import Column
from fwl.estimation.design import Design
from fwl.estimation.likelihood.blocks import BLOCK_ROWS, in_block, over_blocks
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.problem import Problem
from fwl.formula.variable import Variable
from fwl.kernels.layout import padded
from fwl.projection.factor import factorise
from fwl.projection.sweep import sweep_columns
from fwl.sample.partition import BlockRange, Reweighting, SamplePartition
from fwl.sample.sample import Sample


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightsAtIndex(Reweighting):
    """Weights that a likelihood gives each row at an index."""

    problem: Problem
    index: LinearIndex
    prior: Variable | None
    centre: float

    @property
    def variables(self) -> list[Variable]:
        return self.problem.variables + ([] if self.prior is None else [self.prior])


def users_weight(sample: Sample) -> Variable | None:
    """The weights of a sample that has not been given others."""
    weight = sample.rules.weight
    assert weight is None or isinstance(weight, Variable)
    return weight


@dataclass(frozen=True, eq=False, kw_only=True)
class WorkingWeights(WeightsAtIndex):
    """The curvature of each row's likelihood at an index. It also makes the working outcome."""

    first: bool = False  # whether to start from halfway to the outcome, as a first step does best
    held: list[np.ndarray] = field(default_factory=list, repr=False)  # in memory: what `arrays` gives

    @property
    def name(self) -> str:
        return "working weights"

    def of(self, partition: SamplePartition) -> np.ndarray:
        return self.arrays(partition)[0]

    def arrays(self, partition: SamplePartition) -> list[np.ndarray]:
        """The weight of each sample row, and the working outcome in all of the partition's rows."""
        if self.held and len(self.held[0]) == partition.size:
            return self.held

        def make() -> list[np.ndarray]:
            arrays = new_room(partition)
            self.fill(partition.with_weights(self.prior).block_ranges(BLOCK_ROWS), *arrays)
            return arrays

        return partition.remember(self, make)

    def fill(self, blocks: Iterable[BlockRange], weights: np.ndarray, outcome: np.ndarray) -> None:
        """Write the blocks' part of `arrays`."""
        problem = self.problem
        for block in blocks:
            eta = self.index.in_block(block)
            if self.first:
                eta = problem.family.halfway(in_block(problem.outcome, block), eta)
            _, score, curvature = problem.derivatives(block, eta)
            eta += np.divide(score, curvature, out=score)
            if problem.offset is not None:
                eta -= in_block(problem.offset, block)
            own, rows = slice(block.start, block.stop), block.partition.rows
            weights[own] = curvature if block.weights is None else curvature * block.weights
            outcome[own if rows is None else rows[own]] = eta


@dataclass(frozen=True, eq=False)
class WorkingOutcome(Column):
    """The index without its offset, plus each row's score over its curvature."""

    name: str
    weights: WorkingWeights
    centre: float = 0.0

    @property
    def variables(self) -> list[Variable]:
        return self.weights.variables

    def direct(self, partition: SamplePartition) -> np.ndarray:
        return self.weights.arrays(partition)[1]

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        return self.direct(partition)[start:stop]


def _working_weights(
    sample: Sample, problem: Problem, index: LinearIndex, *, first: bool, room: list[np.ndarray] | None
) -> WorkingWeights:
    """The working weights at an index. In memory they are made now, in `room` if that is given."""
    centre = problem.typical * sample.typical_weight
    weights = WorkingWeights(problem=problem, index=index, prior=users_weight(sample), centre=centre, first=first)
    if not sample.streamed:
        arrays = room or new_room(sample.partition())

        def work(blocks: Iterator[BlockRange]) -> int:
            weights.fill(blocks, *arrays)
            return 0

        over_blocks(sample, work, ())
        weights.held.extend(arrays)
    return weights


def working_design(
    sample: Sample,
    problem: Problem,
    index: LinearIndex,
    *,
    first: bool = False,
    start: np.ndarray | None = None,
    tolerance: float = 0.0,
    room: list[np.ndarray] | None = None,
) -> Design:
    """The design of the working regression. Its effects are solved from `start`, to any looser `tolerance`."""
    weights = _working_weights(sample, problem, index, first=first, room=room)
    weighted = sample.with_weights(weights)
    outcome = WorkingOutcome(f"working {problem.outcome.name}", weights, index.constant)
    columns, effects = [*problem.regressors, outcome], None
    if problem.effects:
        from fwl.projection.structure import effects_of  # imports numba

        effects, count = effects_of(weighted, problem.effects), len(problem.regressors)
        others = effects.layout.rotate(index.effects)[effects.layout.offsets[1] :]
        start = np.zeros((len(others), padded(len(columns)))) if start is None else start
        # From this start, a level too light for the solver to see stays where the index has it.
        start[:, count] = others + start[:, :count] @ index.coefficients
    swept = sweep_columns(weighted, columns, effects, start=start, tolerance=tolerance)
    return Design(factorise(swept), problem.effects)


def start_from(design: Design) -> np.ndarray | None:
    """What the next working design can start from: a copy of this one's effects after the widest."""
    reader = design.swept.reader
    return None if reader.layout is None or reader.table is None else reader.table[reader.layout.offsets[1] :].copy()


def room_of(design: Design) -> list[np.ndarray] | None:
    """The arrays of a working design, for another to overwrite once this one is given up; None if it is streamed."""
    outcome = design.columns[-1]
    assert isinstance(outcome, WorkingOutcome)
    return outcome.weights.held or None


def new_room(partition: SamplePartition) -> list[np.ndarray]:
    """The arrays that `WorkingWeights.fill` writes."""
    return [np.empty(partition.size), np.zeros(partition.values.table.size)]
