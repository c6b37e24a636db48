"""The linear index, as a rule that gives its value in any rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fwl.columns.column import Column
from fwl.estimation.likelihood.problem import BLOCK_ROWS, Problem, in_block
from fwl.estimation.solve import Estimate
from fwl.projection.dummies import times_table
from fwl.projection.entries import Entries, all_entries
from fwl.projection.sweep import centres_of
from fwl.sample.partition import BlockRange, SamplePartition

if TYPE_CHECKING:
    from fwl.projection.layout import EffectsLayout


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearIndex:
    """offset + constant + (regressors - centres) @ coefficients + dummies @ effects. It can be sent to a worker."""

    offset: Column | None
    constant: float
    regressors: Entries
    centres: np.ndarray
    coefficients: np.ndarray
    layout: EffectsLayout | None  # the same whatever the weights, so that two indices can be mixed
    effects: np.ndarray

    @classmethod
    def flat(cls, problem: Problem, layout: EffectsLayout | None, constant: float) -> LinearIndex:
        """The offset plus a constant."""
        return cls(
            offset=problem.offset,
            constant=constant,
            regressors=all_entries(problem.regressors),
            centres=centres_of(problem.regressors) * problem.has_constant,
            coefficients=np.zeros(len(problem.regressors)),
            layout=None if layout is None else layout.unrotated(),
            effects=np.zeros(0 if layout is None else layout.height),
        )

    def fitted_by(self, estimate: Estimate) -> LinearIndex:
        """The offset plus the fitted values of a working regression, whose outcome is its last column."""
        reader, count = estimate.design.swept.reader, len(self.coefficients)
        effects = self.effects
        if reader.layout is not None:
            effects = reader.layout.unrotate(reader.effects_table @ estimate.residual)
        constant = float(reader.centres[count])
        return replace(self, constant=constant, coefficients=-estimate.residual[:count], effects=effects)

    def towards(self, other: LinearIndex, share: float) -> LinearIndex:
        """The index that lies a share of the way to another."""
        return replace(
            self,
            constant=self.constant + share * (other.constant - self.constant),
            coefficients=self.coefficients + share * (other.coefficients - self.coefficients),
            effects=self.effects + share * (other.effects - self.effects),
        )

    def in_block(self, block: BlockRange) -> np.ndarray:
        """The index in a block's rows."""
        eta = self.regressors.rows(block, self.centres).times(self.coefficients)
        eta += self.constant
        if self.layout is not None:
            dummies = self.layout.dummies(block.partition)
            eta += times_table(dummies.at(slice(block.start, block.stop)), self.effects)
        if self.offset is not None:
            eta += in_block(self.offset, block)
        return eta

    def rows(self, partition: SamplePartition) -> np.ndarray:
        """The index in all of a partition's sample rows."""
        eta = np.empty(partition.size)
        for block in partition.block_ranges(BLOCK_ROWS):
            eta[block.start : block.stop] = self.in_block(block)
        return eta
