"""Predictions for new rows, with NaN wherever the fit does not pin one down."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fwl.columns.column import CONSTANT
from fwl.columns.outer_bins import outer_bins, with_stand_ins
from fwl.data.sources.opening import open_source
from fwl.data.table import Table
from fwl.errors import FwlError, warn
from fwl.estimation.free_parts import FreeParts
from fwl.estimation.solve import Estimate
from fwl.formula.variable import Variable
from fwl.projection.sweep import rows_of
from fwl.sample.build import require_rows_for_lags
from fwl.sample.gaps import codes_among
from fwl.sample.partition import SamplePartition
from fwl.sample.scan import SampleRules, scan_partition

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
        self.residual, self.free_parts = estimate.residual, FreeParts(estimate)

    def __call__(self, _: int, table: Table) -> np.ndarray:
        partition = self._usable_rows(table)
        # With ones for the outcome, the residual is 1 less the prediction.
        predictions = 1 - rows_of(self.reader, partition, self.residual)
        predictions[self.free_parts.unidentified(self.reader, partition)] = np.nan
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
