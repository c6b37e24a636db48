"""The weight that a coefficient gives each row's own effect, and how unevenly the sample shares it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fwl.analysis.coefficients import estimate_of
from fwl.analysis.names import regressor_of, require_least_squares
from fwl.columns.column import Column
from fwl.data.needs import Role
from fwl.estimation.rows import among_input, values_in_rows
from fwl.formula.variable import Variable
from fwl.models.regress import Regression
from fwl.projection.reader import Reader
from fwl.projection.sweep import rows_of
from fwl.sample.partition import SamplePartition
from fwl.sample.scan import PartitionScan

T = TypeVar("T")

# What is left of a treatment of 0 and 1 counts as zero below this.
ZERO_RESIDUAL = 1e-9
# Rows are ranked by the leading bits of rx² in single precision, which tell apart values that differ by 0.8%.
_DROPPED_BITS = 16
_RANKS = 1 << (31 - _DROPPED_BITS)


@dataclass(frozen=True)
class RowWeights:
    """The sample rows of one partition."""

    prior: np.ndarray | None  # the fit's weights
    rx: np.ndarray
    treatment: np.ndarray  # the term as it is
    squares: float  # the weighted sum of rx² in the whole sample

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """Values times the fit's weights."""
        return values if self.prior is None else values * self.prior

    @property
    def nominal(self) -> np.ndarray:
        """The fit's weights, or ones."""
        return np.ones(len(self.rx)) if self.prior is None else self.prior

    @property
    def effective(self) -> np.ndarray:
        """w rx², as a share."""
        return self.weighted(self.rx * self.rx / self.squares)

    @property
    def on_effects(self) -> np.ndarray:
        """w rx d, as a share."""
        return self.weighted(self.rx * self.treatment / self.squares)


@dataclass(frozen=True)
class _Weigher:
    """Finds the `RowWeights` of a partition. It is small enough to send to a worker, unless they are `held`."""

    reader: Reader
    column: Column
    rx: np.ndarray  # as a combination of the swept columns
    squares: float
    held: RowWeights | None = None  # where all rows are in memory

    def __call__(self, partition: SamplePartition, threads: int = 1) -> RowWeights:
        if self.held is not None:
            return self.held
        if not partition.size:
            return RowWeights(None, np.empty(0), np.empty(0), self.squares)
        treatment = values_in_rows(self.column, partition)
        return RowWeights(partition.weights, rows_of(self.reader, partition, self.rx, threads), treatment, self.squares)


class TermWeights:
    """The weights behind one least-squares coefficient."""

    def __init__(self, regression: Regression, term: str) -> None:
        require_least_squares(regression, "implied_weights")
        design, column = regression.design, regressor_of(regression, term)
        estimate = estimate_of(regression, [column])
        self.regression, self.sample, self.term = regression, design.sample, design.columns[column].name
        self.estimate, self.squares = float(estimate.coefficients[0]), float(1 / estimate.bread[0, 0])
        parts = (design.swept.reader, design.columns[column], estimate.influence[:, 0] * self.squares, self.squares)
        held = None if self.sample.streamed else _Weigher(*parts)(self.sample.partition(), self.sample.threads)
        self._weigh = _Weigher(*parts, held=held)

    def map(
        self,
        function: Callable[[SamplePartition, RowWeights], T],
        also: Iterable[Variable] = (),
        role: Role = Role.ID,
    ) -> list[T]:
        """A result for each partition that has rows. `function` may read `also`, and must not close over the sample."""
        weigh, variables = self._weigh, [*self._weigh.reader.variables, *also]
        found = self.sample.map(lambda one: [function(one, weigh(one))] if one.size else [], variables, role)
        return [result for results in found for result in results]

    def _by_input_row(self, name: str, of: Callable[[RowWeights], np.ndarray]) -> Any:
        weigh = self._weigh

        def compute(partition: SamplePartition, scan: PartitionScan) -> np.ndarray:
            return among_input(partition, scan, of(weigh(partition)), 0.0)

        return self.sample.per_row(compute, name, weigh.reader.variables)

    @cached_property
    def rows(self) -> Any:
        """The weight of each row's own effect in the coefficient, laid out like `Fit.resid()`. They add up to one."""
        return self._by_input_row("weight", lambda weights: weights.on_effects + 0.0)

    @cached_property
    def effective(self) -> Any:
        """Each row's share of the effective sample, which is its partial leverage, laid out like `rows`."""
        return self._by_input_row("effective", lambda weights: weights.effective)

    def row_batches(self) -> Iterable[dict[str, np.ndarray]]:
        """`rows` as `implied_weight`, and `effective_share`, for consecutive runs of input rows."""
        weigh = self._weigh

        def compute(partition: SamplePartition, scan: PartitionScan) -> dict[str, np.ndarray]:
            weights = weigh(partition)
            both = {"implied_weight": weights.on_effects + 0.0, "effective_share": weights.effective}
            return {name: among_input(partition, scan, values, 0.0) for name, values in both.items()}

        return self.sample.batches(compute, weigh.reader.variables)

    @cached_property
    def binary(self) -> bool:
        """Whether the term is 0 or 1 in every row."""
        return all(self.map(lambda _, weights: bool(((weights.treatment == 0) | (weights.treatment == 1)).all())))

    @cached_property
    def concentration(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising shares of the sample, those rows first that count most, and the effective shares that they hold."""

        def by_rank(_: SamplePartition, weights: RowWeights) -> tuple[np.ndarray, np.ndarray]:
            squares = weights.rx * weights.rx * (typical / weights.squares)
            ranks = (squares.astype(np.float32).view(np.int32) >> _DROPPED_BITS).astype(np.intp)
            sums = [np.bincount(ranks, values, _RANKS) for values in (weights.prior, weights.weighted(squares))]
            in_use = np.flatnonzero(sums[0])
            return in_use, np.array(sums)[:, in_use]

        typical, totals = self.sample.typical_weight, np.zeros((2, _RANKS))
        for ranks, sums in self.map(by_rank):
            totals[:, ranks] += sums
        running = np.pad(totals[:, totals[0] > 0][:, ::-1].cumsum(axis=1), [(0, 0), (1, 0)])
        return running[0] / running[0, -1], running[1] / running[1, -1]

    def share_holding(self, effective: float) -> float:
        """The least share of the sample that holds this share of the effective one."""
        return float(np.interp(effective, *self.concentration[::-1]))
