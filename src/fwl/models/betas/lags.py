"""Lagged windows for rows that are not usable themselves.

With a lag, a row has no part in its own coefficients. If it needed a return to get any, their gaps would tell of
returns that were not yet known, and the latest date, on which one trades, would have none.
"""

from __future__ import annotations

import numpy as np

from fwl.data.ids import Ids, cross
from fwl.projection.grouped.windows import Windows
from fwl.sample.periods import time_ranks

_NONE = -1


def apply_lag(windows: Windows, results: np.ndarray, lag: int) -> None:
    """Give each row the results of the usable row `lag` before it in its group. They are by kind and input row."""
    usable = windows.sample.partition().positions(windows.timeline.order)
    groups, periods = _groups_and_periods(windows, usable)
    others = groups != _NONE
    others[usable] = False
    others = np.flatnonzero(others)

    # Where each row comes among the usable ones, or would come.
    keys = groups * (periods.max() + 1) + periods
    owners = np.concatenate([usable, others])
    places = np.concatenate([np.arange(len(usable)), keys.take(usable).searchsorted(keys.take(others))])
    places -= min(lag, len(groups))
    ends = usable.take(places, mode="clip")
    found = (places >= 0) & (groups.take(ends) == groups.take(owners))
    sources = np.full(len(groups), _NONE)
    sources[owners[found]] = ends[found]

    without = np.flatnonzero(sources == _NONE)
    for values in results:
        values[:] = values.take(sources)
        values[without] = np.nan


def _groups_and_periods(windows: Windows, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By input row: its group in the timeline, or `_NONE` if it has no place there; and the rank of its time."""
    sample, time = windows.sample, windows.rule.time
    values = sample.partition().values
    times, *ids = (values.ids(variable) for variable in (time, *windows.grouped.model.by))
    placed = np.logical_and.reduce([own.codes >= 0 for own in (times, *ids)])
    if (verdict := values.verdict()) is not None:
        placed &= verdict.true

    def of_placed(own: Ids) -> Ids:
        return Ids(own.codes[placed], own.labels)

    cells, periods = np.zeros((2, len(placed)), np.int64)
    times = of_placed(times).compact()
    periods[placed] = time_ranks(times.labels[0], time.name, sample.source.dayfirst).take(times.codes)
    if ids:
        cells[placed] = cross([of_placed(own) for own in ids]).codes
    group_of_cell = np.full(cells.max() + 1, _NONE)
    group_of_cell[cells.take(usable)] = windows.timeline.groups
    return np.where(placed, group_of_cell.take(cells), _NONE), periods
