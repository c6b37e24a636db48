"""The linear index, as a rule that gives its value in any rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.columns.column import CONSTANT, Column
from fwl.estimation.likelihood.blocks import BLOCK_ROWS, in_block
from fwl.estimation.likelihood.problem import Problem
from fwl.estimation.solve import Estimate
from fwl.kernels.layout import DOUBLE_BYTES, address
from fwl.projection.entries import Entries, all_entries
from fwl.projection.sweep import centres_of
from fwl.sample.partition import BlockRange, SamplePartition

if TYPE_CHECKING:
    from fwl.projection.layout import EffectsLayout

# Columns that must be computed are made this many at a time, which bounds their memory.
_COLUMNS_AT_ONCE = 16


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

    def less(self, other: LinearIndex) -> LinearIndex:
        """The step that leads here from another index."""
        return replace(self.plus(other, -1.0), offset=None)

    def plus(self, step: LinearIndex, share: float = 1.0) -> LinearIndex:
        """This index after a share of a step."""
        return replace(
            self,
            constant=self.constant + share * step.constant,
            coefficients=self.coefficients + share * step.coefficients,
            effects=self.effects + share * step.effects,
        )

    def in_block(self, block: BlockRange) -> np.ndarray:
        """The index in a block's rows."""
        partition, (start, stop) = block.partition, block.window
        eta = np.full(stop - start, self._intercept)
        with np.errstate(all="ignore"):  # rows outside the sample hold anything
            self._add_regressors(partition, start, stop, eta)
        eta = block.pick(eta)
        if self.layout is not None:
            from fwl.kernels.index import add_fitted_effects

            add_fitted_effects(self.layout.dummies(partition).unrolled, block.start, self.effects, eta)
        if self.offset is not None:
            eta += in_block(self.offset, block)
        return eta

    def rows(self, partition: SamplePartition) -> np.ndarray:
        """The index in all of a partition's sample rows."""
        eta = np.empty(partition.size)
        for block in partition.block_ranges(BLOCK_ROWS):
            eta[block.start : block.stop] = self.in_block(block)
        return eta

    @cached_property
    def _intercept(self) -> float:
        is_constant = [column is CONSTANT for column in self.regressors.columns]
        return self.constant + float(self.coefficients[is_constant].sum())

    @cached_property
    def _panels(self) -> list[tuple[tuple[Column, ...], np.ndarray, np.ndarray]]:
        """The ordinary columns that add anything, a few at a time, with their centres and coefficients."""
        columns = self.regressors.columns
        used = [j for j in self.regressors.ordinary if self.coefficients[j] and columns[j] is not CONSTANT]
        runs = [used[first : first + _COLUMNS_AT_ONCE] for first in range(0, len(used), _COLUMNS_AT_ONCE)]
        return [(tuple(columns[j] for j in run), self.centres[run], self.coefficients[run]) for run in runs]

    def _add_regressors(self, partition: SamplePartition, start: int, stop: int, out: np.ndarray) -> None:
        for family in self.regressors.families:
            out += family.times(self.coefficients, partition, start, stop)
        for columns, centres, coefficients in self._panels:
            if self.layout is None:  # nothing else would need numba
                for column, centre, coefficient in zip(columns, centres, coefficients, strict=True):
                    out += coefficient * (column.window(partition, start, stop) - centre)
                continue
            from fwl.kernels.index import add_columns

            direct, computed = _where_columns_lie(columns, partition)
            windows = [columns[j].window(partition, start, stop) for j in computed]
            addresses = direct + DOUBLE_BYTES * start
            addresses[computed] = [address(window) for window in windows]
            add_columns(addresses, centres, coefficients, out)


def _where_columns_lie(columns: tuple[Column, ...], partition: SamplePartition) -> tuple[np.ndarray, list[int]]:
    """The address of each column that lies in memory as it is, and the positions of the others."""
    key: Any = (LinearIndex, *columns)
    arrays = partition.remember(key, lambda: [column.direct(partition) for column in columns], any_weights=True)
    return np.array([address(array) for array in arrays]), [j for j, array in enumerate(arrays) if array is None]
