"""The working regression: the weighted least squares whose solution is Newton's step from some index."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from fwl.columns.column import Column
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.problem import BLOCK_ROWS, Problem, in_block, over_blocks
from fwl.formula.variable import Variable
from fwl.sample.partition import BlockRange, Reweighting, SamplePartition
from fwl.sample.sample import Sample

# A row that the index all but rules out would have a working residual so large that all others are lost beside it.
# Its weight is raised to keep the residual below this, which leaves its score, and so the solution, as they are.
_MOST_RESIDUAL = 1e8
# A weight that underflows is raised to this share of a typical one.
_LEAST_WEIGHT = 1e-100


@dataclass(frozen=True, eq=False, kw_only=True)
class WorkingWeights(Reweighting):
    """The curvature of each row's likelihood at an index. It also makes the working outcome."""

    problem: Problem
    index: LinearIndex
    prior: Variable | None
    centre: float
    first: bool = False  # whether to start from halfway to the outcome, as a first step does best
    held: list[np.ndarray] = field(default_factory=list, repr=False)  # in memory: the weights and the working outcome

    @property
    def name(self) -> str:
        return "working weights"

    @property
    def variables(self) -> list[Variable]:
        return self.problem.variables + ([] if self.prior is None else [self.prior])

    def of(self, partition: SamplePartition) -> np.ndarray:
        return self.arrays(partition)[0]

    def arrays(self, partition: SamplePartition) -> list[np.ndarray]:
        """The weight of each sample row, and the working outcome in all of the partition's rows."""
        return partition.remember(self, lambda: self._make(partition))

    def _make(self, partition: SamplePartition) -> list[np.ndarray]:
        if self.held and len(self.held[0]) == partition.size:
            return self.held
        arrays = _room(partition)
        self.fill(partition.with_weights(self.prior).block_ranges(BLOCK_ROWS), *arrays)
        return arrays

    def fill(self, blocks: Iterable[BlockRange], weights: np.ndarray, outcome: np.ndarray) -> None:
        """Write the blocks' part of `arrays`."""
        problem, family = self.problem, self.problem.family
        for block in blocks:
            y, eta = in_block(problem.outcome, block), self.index.in_block(block)
            if self.first:
                eta = family.link((y + family.mean(eta)) / 2 + _LEAST_WEIGHT * self.centre)
            _, score, curvature = family.derivatives(y, eta)
            np.maximum(curvature, np.abs(score) / _MOST_RESIDUAL + _LEAST_WEIGHT * self.centre, out=curvature)
            eta += score / curvature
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


def working_data(
    sample: Sample, problem: Problem, index: LinearIndex, *, typical: float, first: bool = False
) -> tuple[Sample, WorkingOutcome]:
    """The sample under the working weights at an index, and the working outcome. `typical` is a row's curvature."""
    prior = sample.rules.weight
    assert prior is None or isinstance(prior, Variable)
    weights = WorkingWeights(problem=problem, index=index, prior=prior, centre=typical, first=first)
    if not sample.streamed:
        arrays = _room(sample.partition())

        def work(blocks: Iterator[BlockRange]) -> int:
            weights.fill(blocks, *arrays)
            return 0

        over_blocks(sample, work, ())
        weights.held.extend(arrays)
    outcome = WorkingOutcome(f"working {problem.outcome.name}", weights, centre=index.constant)
    return sample.with_weights(weights), outcome


def _room(partition: SamplePartition) -> list[np.ndarray]:
    return [np.empty(partition.size), np.zeros(partition.values.table.size)]
