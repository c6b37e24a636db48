"""Predictions for new rows, with NaN wherever the fit does not pin one down."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fwl.columns.column import CONSTANT
from fwl.data.sources.opening import open_source
from fwl.data.table import Table
from fwl.errors import FwlError, warn
from fwl.estimation.solve import Estimate, solve
from fwl.kernels.layout import Dummies
from fwl.linalg.arrays import multiply
from fwl.projection.sweep import rows_of
from fwl.sample.cells import cells_of
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.scan import SampleRules, scan_partition


def predict(estimate: Estimate, data: Any) -> Any:
    """One value per row of `data`, laid out as the caller would hold it."""
    predictor, sample = _Predictor(estimate), estimate.design.sample
    needs = sample.needs(predictor.rules.roles())
    return open_source(data, needs).per_row(predictor, "predicted", needs, sample.threads)


class _Predictor:
    """All that a prediction needs. It is small enough to send to a worker."""

    def __init__(self, estimate: Estimate) -> None:
        design, sample = estimate.design, estimate.design.sample
        # New rows have no outcome and need no instruments: ones stand in, and are taken out again.
        used = {*estimate.regressors, *estimate.dependent}
        columns = tuple(column if j in used else CONSTANT for j, column in enumerate(design.columns))
        self.reader = replace(design.swept.reader, columns=columns)
        slopes = [slope for effect in design.effects for slope in effect.slopes]
        numbers = tuple(dict.fromkeys([*(v for column in columns for v, _ in column.numbers), *slopes]))
        absorbed = sample.levels([effect.key for effect in design.effects])
        self.levels = list(dict.fromkeys([*(levels for column in columns for levels, _ in column.lookups), *absorbed]))
        self.rules = SampleRules(numbers, keys=tuple(levels.key for levels in self.levels), states=sample.rules.states)
        for variable in self.rules.roles():
            if not variable.row_wise:
                raise FwlError(
                    f"'{variable.name}' may depend on other rows, so on new data it would not mean what it did in the "
                    "fit. Use center(), scale() or poly(), or compute the column beforehand."
                )
        # A column that was left out as collinear must be collinear in the same way in a new row.
        relations = [solve(design, column, estimate.regressors, []).residual for column in estimate.dependent]
        self.combinations = np.column_stack([estimate.residual, *relations])
        weight = np.sqrt(design.total_weight or sample.size)
        self.slack = 1e3 * design.factor.noise @ np.abs(self.combinations[:, 1:]) / weight
        self.parents: list[tuple[Levels, Levels, np.ndarray]] = []
        self.free: np.ndarray | None = None
        if design.swept.effects is not None:
            self.free = design.swept.effects.free_directions
            self.parents = design.swept.effects.parents(list(cells_of(sample).effects.values()))

    def __call__(self, _: int, table: Table) -> np.ndarray:
        values = self.rules.values(table)
        part = scan_partition(values, self.rules, 1, streamed=False)
        for variable, count in part.missing.items():
            if variable.code is not None and count:
                warn(f"'{variable.name}' is not a finite number in {count:,} rows, whose predictions are NaN.")
        keep = part.mask()
        keep = np.ones(table.size, bool) if keep is None else keep
        codes = {levels: values.codes_among(levels.key, levels.labels) for levels in self.levels}
        for found in codes.values():
            keep &= found >= 0
        partition = SamplePartition(values, 0, keep, None)
        for levels, found in codes.items():
            partition.set_codes(levels, found[keep])
        swept = rows_of(self.reader, partition, self.combinations)
        unidentified = (np.abs(swept[:, 1:]) > self.slack).any(axis=1)
        for fine, coarse, parents in self.parents:
            unidentified |= parents[partition.codes(fine)] != partition.codes(coarse)
        if self.free is not None and self.reader.layout is not None:
            unidentified |= _moves(self.reader.layout.dummies(partition), self.free) | self.reader.layout.unseen_slopes(
                partition
            )
        return partition.spread(np.where(unidentified, np.nan, 1 - swept[:, 0]))


def _moves(dummies: Dummies, free: np.ndarray) -> np.ndarray:
    """Whether a row's sum of effects changes along directions that leave every row of the fit unchanged."""
    moved: Any = 0.0
    size: Any = 0.0
    for direction in np.ascontiguousarray(free.T):
        parts = [multiply(direction[offset:].take(codes), values) for codes, values, offset in dummies.components]
        moved, size = moved + np.abs(sum(parts)), size + sum(map(np.abs, parts))
    return np.greater(moved, 1e-5 * size)
