"""A screen period by period: the slopes and correlations that `screen` averages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fwl.data.ids import label_order, locate
from fwl.data.raw import Raw, decoded, take, to_arrow
from fwl.errors import FwlError, warn
from fwl.models.panel import build_panel_sample
from fwl.models.screen.notices import lost_rows, warn_of_lost_rows
from fwl.models.screen.panels import (
    OutcomePanel,
    ProjectedSignal,
    ScreenSpec,
    outcome_panels,
    project_signals,
    slopes_of,
)
from fwl.models.screen.ranks import correlations_of
from fwl.projection.grouped.status import STATUS_BY_CODE, Status, status_codes
from fwl.sample.labels import period_type_of
from fwl.sample.partition import Levels
from fwl.sample.periods import time_ranks
from fwl.sample.scan import SampleRules

if TYPE_CHECKING:
    import pandas as pd

# What each column holds in a period that has no usable rows.
_WITHOUT_ROWS: dict[str, Any] = {
    "nobs": 0,
    "slope": np.nan,
    "ic": np.nan,
    "rank_ic": np.nan,
    "surviving_share": np.nan,
    "status": str(Status.NO_VALUES),
}
_STATUS_TEXTS = np.array([str(status) for status in STATUS_BY_CODE], object)


class PeriodTable:
    """Gathers a row for each of the input's periods, each outcome and each signal."""

    def __init__(self, spec: ScreenSpec) -> None:
        if not spec.model.by:
            raise FwlError("A screen by period needs the periods. Name the column of dates with by=.")
        self._spec = spec
        self._names = [name for name in _WITHOUT_ROWS if spec.rank_ic or name != "rank_ic"]
        for variable in spec.model.by:
            if variable.name in ("outcome", "term", *self._names):
                raise FwlError(f"The table by period has a column '{variable.name}' of its own. Rename that of by=.")
        self._labels: tuple[Raw, ...] = ()  # of the periods, in time order
        self._period_types: dict[str, Any] = {}  # of the columns that the data holds as pandas periods
        self._series: dict[str, list[np.ndarray]] = {name: [] for name in self._names}

    def add(self, panel: OutcomePanel, projected: Sequence[ProjectedSignal]) -> None:
        """Take in the next signals. Outcomes and signals must come in their order."""
        if not self._labels:
            self._labels = _in_time_order(_all_periods(panel), panel.sample.source.dayfirst)
            types = {one.name: period_type_of(panel.sample.source, one) for one in self._spec.model.by}
            self._period_types = {name: kind for name, kind in types.items() if kind is not None}
        groups = panel.grouped.levels[self._spec.model.by]
        # A period without a group gets -1, which picks the value that is appended.
        group_of_period = locate(self._labels, groups.labels, groups.name)
        for one in projected:
            by_group = _by_group(one, self._spec.model.min_size)
            for name in self._names:
                self._series[name].append(np.append(by_group[name], _WITHOUT_ROWS[name])[group_of_period])

    def to_arrow(self) -> pa.Table:
        """The table, by period, then outcome, then signal. The periods' labels are of the data's own type."""
        spec, periods = self._spec, len(self._labels[0])
        period_of_row = np.repeat(np.arange(periods), len(spec.outcomes) * len(spec.signals))
        labels_by_name = {
            variable.name: decoded(to_arrow(take(labels, period_of_row)))
            for variable, labels in zip(spec.model.by, self._labels, strict=True)
        }
        columns = {
            "outcome": np.tile(np.repeat(np.array(spec.outcomes, object), len(spec.signals)), periods),
            "term": np.tile(np.array(spec.signals, object), periods * len(spec.outcomes)),
            **{name: np.column_stack(series).ravel() for name, series in self._series.items()},
        }
        return pa.table(labels_by_name | {name: pa.array(own, from_pandas=True) for name, own in columns.items()})

    def to_pandas(self) -> pd.DataFrame:
        """The same as a frame."""
        return self.to_arrow().to_pandas().astype(self._period_types)


def screen_by_period(data: Any, spec: ScreenSpec, threads: int | None) -> PeriodTable:
    """Fix each outcome's sample, and project the signals in each period."""
    table, lost = PeriodTable(spec), []
    for panel in outcome_panels(data, spec, SampleRules(), threads):
        for projected in project_signals(panel, spec):
            table.add(panel, projected)
        lost.append(lost_rows(panel))
    warn_of_lost_rows(lost)
    return table


def _by_group(projected: ProjectedSignal, min_size: int) -> dict[str, np.ndarray]:
    """One signal's columns."""
    moments = projected.moments.zeroed(projected.moments.rows < min_size)
    codes = status_codes(projected.moments, min_size)
    codes[(codes == Status.OK.code) & ~(moments.yy > 0)] = Status.OUTCOME_SPANNED.code
    no_values = np.full(len(codes), np.nan)
    return {
        "nobs": (moments.rows - moments.singletons).astype(np.int64),
        "slope": slopes_of(moments),
        "ic": correlations_of(moments),
        "rank_ic": no_values if projected.rank_ics is None else projected.rank_ics,
        "surviving_share": moments.xx / np.where(moments.total > 0, moments.total, np.nan),
        "status": np.full(len(codes), projected.refusal, object) if projected.refusal else _STATUS_TEXTS[codes],
    }


def _all_periods(panel: OutcomePanel) -> Levels:
    """The input's periods, with those that have lost all their rows."""
    sample, by = panel.sample, panel.grouped.model.by
    if sample.dropped_rows:
        sample = build_panel_sample(
            sample.source, SampleRules(keys=(by,), beforehand=sample.rules.beforehand), sample.threads
        )
    (periods,) = sample.levels([by])
    return periods


def _in_time_order(periods: Levels, dayfirst: bool | None) -> tuple[Raw, ...]:
    """The labels, sorted by each of their columns in turn. One that holds no times is sorted by its values."""
    sort_keys: list[Raw] = []
    refusals = []
    for variable, labels in zip(periods.key, periods.labels, strict=True):
        try:
            sort_keys.append(time_ranks(labels, variable.name, dayfirst))
        except FwlError as error:
            sort_keys.append(labels)
            refusals.append(error)
    if len(refusals) == len(periods.key):
        warn(f"The groups are sorted by their labels, and not by time. {refusals[0]}")
    order = label_order(tuple(sort_keys))
    return tuple(take(labels, order) for labels in periods.labels)
