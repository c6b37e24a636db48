"""Predictions for new rows, with NaN wherever the fit does not pin one down."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.columns.column import CONSTANT
from fwl.columns.outer_bins import outer_bins, with_stand_ins
from fwl.data.sources.opening import open_source
from fwl.data.table import Table
from fwl.errors import FwlError, warn
from fwl.estimation.solve import Estimate, solve
from fwl.formula.variable import Variable
from fwl.projection.dummies import moved_rows
from fwl.projection.sweep import rows_of
from fwl.sample.build import require_rows_for_lags
from fwl.sample.gaps import codes_among
from fwl.sample.partition import SamplePartition
from fwl.sample.scan import SampleRules, scan_partition

if TYPE_CHECKING:
    from fwl.projection.structure import Nesting

# A new row breaks a collinearity of the fit if it is off by this many times the noise of a typical row.
_BROKEN_OVER_NOISE = 1e3
# Its effects are not pinned down if a free direction moves their sum by this share of its parts.
_MOVED = 1e-5

# From the linear predictions in a partition's sample rows to those that are wanted.
Finish = Callable[[SamplePartition, np.ndarray], np.ndarray]


def predict(estimate: Estimate, data: Any, finish: Finish | None = None, *, also: Sequence[Variable] = ()) -> Any:
    """One value per row of `data`, laid out as the caller would hold it. `finish` may read the numbers in `also`."""
    predictor, sample = _Predictor(estimate, finish, also), estimate.design.sample
    index = predictor.rules.lag_index
    needs = sample.needs([*predictor.rules.roles, *(variable for variable, _ in (index.roles if index else ()))])
    source = open_source(data, needs)
    if index is not None:
        require_rows_for_lags(source)
    return source.per_row(predictor, "predicted", needs, sample.threads)


class _Predictor:
    """All that a prediction needs. It is small enough to send to a worker."""

    def __init__(self, estimate: Estimate, finish: Finish | None, also: Sequence[Variable]) -> None:
        self.finish = finish
        design, sample = estimate.design, estimate.design.sample
        # New rows have no outcome and need no instruments: ones stand in, and are taken out again.
        used = {*estimate.regressors, *estimate.dependent}
        columns = tuple(column if j in used else CONSTANT for j, column in enumerate(design.columns))
        self.reader = replace(design.swept.reader, columns=columns)
        slopes = [slope for effect in design.effects for slope in effect.slopes]
        numbers = [variable for column in columns for variable, _ in column.numbers]
        categories = [levels for column in columns for levels, _ in column.lookups]
        absorbed = sample.levels([effect.key for effect in design.effects])
        self.bins = {levels: bins for levels, bins in outer_bins(columns).items() if levels not in absorbed}
        self.levels = list(dict.fromkeys([*categories, *absorbed]))
        self.rules = SampleRules(
            tuple(dict.fromkeys([*numbers, *slopes, *also])),
            keys=tuple(levels.key for levels in self.levels),
            states=sample.rules.states,
            beforehand=replace(sample.rules.beforehand, where=None),
        )
        for variable in (one for each in self.rules.roles for one in (each, *each.lagged)):
            if not variable.row_wise:
                raise FwlError(
                    f"'{variable.name}' may depend on other rows, so on new data it would not mean what it did in the "
                    "fit. Use center(), scale() or poly(), or compute the column beforehand."
                )
        # A column that was left out as collinear must be collinear in the same way in a new row.
        relations = [solve(design, column, estimate.regressors, []).residual for column in estimate.dependent]
        self.combinations = np.column_stack([estimate.residual, *relations])
        weight = np.sqrt(design.total_weight or sample.size)
        self.slack = _BROKEN_OVER_NOISE * design.factor.noise @ np.abs(self.combinations[:, 1:]) / weight
        effects = design.swept.effects
        self.nestings: list[Nesting] = [] if effects is None else effects.structure.nestings
        self.free_directions = None if effects is None else effects.free_directions
        self.least_movement = 0.0 if effects is None else effects.least_movement

    def __call__(self, _: int, table: Table) -> np.ndarray:
        partition = self._usable_rows(table)
        swept = rows_of(self.reader, partition, self.combinations)
        # With ones for the outcome, the residual is 1 less the prediction.
        predictions = 1 - swept[:, 0]
        predictions[(np.abs(swept[:, 1:]) > self.slack).any(axis=1)] = np.nan
        predictions[self._unidentified_effects(partition)] = np.nan
        return partition.spread(predictions if self.finish is None else self.finish(partition, predictions))

    def _usable_rows(self, table: Table) -> SamplePartition:
        """The rows that have every number, and only levels that the fit saw or that fall in its bins."""
        values = self.rules.values(table)
        scan = scan_partition(values, self.rules, 1, streamed=False)
        for variable, count in scan.missing.items():
            if variable.code is not None and variable.lag is None and count:
                warn(f"'{variable.name}' is not a finite number in {count:,} rows, whose predictions are NaN.")
        keep = scan.mask()
        keep = np.ones(table.size, bool) if keep is None else keep
        codes = {levels: codes_among(values, levels.key, levels.labels) for levels in self.levels}
        for levels, bins in self.bins.items():
            codes[levels] = with_stand_ins(codes[levels], levels, bins, values)
        for found in codes.values():
            keep &= found >= 0
        partition = SamplePartition(values, 0, keep, None)
        for levels, found in codes.items():
            partition.set_codes(levels, found[keep])
        return partition

    def _unidentified_effects(self, partition: SamplePartition) -> np.ndarray:
        """Which rows combine levels, or move slopes, in a way that the fit says nothing about."""
        layout = self.reader.layout
        if layout is None or self.free_directions is None:
            return np.zeros(partition.size, bool)
        unidentified = moved_rows(layout.dummies(partition), self.free_directions, _MOVED, self.least_movement)
        unidentified |= layout.unseen_slopes(partition)
        for nesting in self.nestings:
            unidentified |= nesting.parents[partition.codes(nesting.fine)] != partition.codes(nesting.coarse)
        return unidentified
