"""Finding the row of the same unit so many periods earlier or later, in whatever order the rows come."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.checks import column_name
from fwl.data.ids import Ids, cross
from fwl.data.needs import Role
from fwl.data.numbers import doubles, simplest
from fwl.data.raw import Raw, kind_of, take, to_arrow
from fwl.data.sources.opening import column_names
from fwl.errors import FwlError, NotEstimable
from fwl.formula.parse import parse_keys
from fwl.formula.spec import Key, key_name
from fwl.formula.variable import Variable, column
from fwl.sample.groups import label_text
from fwl.sample.time_steps import Step, Times, parse_step, settled
from fwl.sample.time_values import time_values

if TYPE_CHECKING:
    from fwl.sample.values import Values

# Rows are looked up in a table of all units and times, unless it has more entries than this for each row.
_MOST_ENTRIES_PER_ROW = 8
_FEWEST_FOR_KERNELS = 50_000
_SAMPLING_STRIDE = 61
# A step that was not given is in doubt if fewer than this share of the rows that have an earlier one get a lag.
_LEAST_LAGGED_SHARE = 0.5


@dataclass(frozen=True)
class PanelIndex:
    """The ids by which lags go. With no unit, the data is one series."""

    unit: Key
    time: Variable
    step: Step | None  # None until the data has settled it

    @classmethod
    def of(cls, data: Any, unit: str | Sequence[str] | None, time: str | None, step: Any) -> PanelIndex | None:
        """From the arguments `unit`, `time` and `time_step`."""
        if time is None:
            if unit is not None or step is not None:
                given = "unit" if unit is not None else "time_step"
                raise FwlError(f"{given}= serves lag(), lead() and diff(), which also need time=, the column of times.")
            return None
        keys = () if unit is None else parse_keys(unit, lambda: column_names(data, {}), argument="unit")
        ids = tuple(dict.fromkeys(variable for key in keys for variable in key))
        return cls(ids, column(column_name(time, "time")), parse_step(step))

    @property
    def roles(self) -> list[tuple[Variable, Role]]:
        """The variables that it reads."""
        return [*((variable, Role.ID) for variable in self.unit), (self.time, Role.TIME)]

    def __str__(self) -> str:
        within = f" within {key_name(self.unit)}" if self.unit else ""
        return f"by {self.time.name}{within}, in steps of {self.step}"

    def finder(self, values: Values) -> RowFinder:
        """The finder for a table, which is made once."""
        finder = values.table.remember(self, lambda: RowFinder(self, values))
        return values.table.remember(finder.index, lambda: finder)


class RowFinder:
    """Gives each row a place by its unit and period, and finds the rows in other places."""

    def __init__(self, index: PanelIndex, values: Values) -> None:
        self._size = values.table.size
        each = [values.ids(variable) for variable in (*index.unit, index.time)]
        is_complete = all(ids.complete for ids in each)
        # The rows that have a unit and a time; None if all.
        self._rows = None if is_complete else np.flatnonzero(np.logical_and.reduce([ids.codes >= 0 for ids in each]))
        *unit_ids, time_ids = (ids.at(self._rows) for ids in each)
        if not len(time_ids.codes):
            raise NotEstimable(f"No row has a value of '{key_name((*index.unit, index.time))}', so there are no lags.")
        name, in_use = index.time.name, _codes_in_use(time_ids)
        time_of_code = np.zeros(time_ids.size, np.intp)
        labels = time_values(take(time_ids.labels[0], in_use), name, values.table.dayfirst)
        times, time_of_code[in_use] = Times.of(labels, name)
        step = settled(index.step, times)
        self.index = replace(index, step=step)
        counts, self._stride = step.count(times)
        self._periods, period_of_time = np.unique(counts, return_inverse=True)
        self._period_of_code = period_of_time[time_of_code]

        # Each unit has a place for every period in the data, and a last one that stays empty.
        width = len(self._periods) + 1
        units = cross(unit_ids) if unit_ids else Ids(np.zeros(len(time_ids.codes), np.int32), (np.zeros(1),))
        if units.size * width > _MOST_ENTRIES_PER_ROW * self._size:
            units = units.compact()
        is_dense = self._size >= _FEWEST_FOR_KERNELS and units.size * width <= _MOST_ENTRIES_PER_ROW * self._size
        self._places = (_Dense if is_dense else _Sorted)(units, time_ids.codes, self._period_of_code, width)
        self._found: dict[int, np.ndarray] = {}
        if (row := self._places.repeat) >= 0:
            own_times = time_of_code[time_ids.codes[units.codes == units.codes[row]]]
            together = np.sort(own_times[period_of_time[own_times] == self._period_of_code[time_ids.codes[row]]])
            raise self._repeated(units, int(units.codes[row]), times.text(together[0]), times.text(together[-1]))
        if index.step is None:
            self._refuse_sparse_units(units)

    def rows(self, periods: int) -> np.ndarray:
        """For each row, that of its unit so many periods earlier; -1 where there is none."""
        if periods not in self._found:
            self._found[periods] = self._find(periods)
        return self._found[periods]

    def _find(self, periods: int) -> np.ndarray:
        distance, known = periods * self._stride, self._periods
        if abs(distance) > int(known[-1]) - int(known[0]):
            return np.full(self._size, -1, np.int32)
        earlier = known.searchsorted(known - distance)
        earlier[known.take(earlier, mode="clip") != known - distance] = len(known)
        found = self._places.rows(earlier[self._period_of_code])
        if self._rows is None:
            return found
        among_all = np.full(self._size, -1, np.int32)
        among_all[self._rows] = np.append(self._rows, -1)[found]
        return among_all

    def _repeated(self, units: Ids, unit: int, first: str, second: str) -> FwlError:
        index = self.index
        when = f"'{index.time.name}' {first}"
        if first != second:
            when += f" and {second}, which fall in one period"
        if not index.unit:
            return FwlError(f"Several rows have {when}, so a lag is not one row. For a panel, pass unit=.")
        return FwlError(
            f"Several rows of '{key_name(index.unit)}' {label_text(units.labels, unit)} have {when}, so a "
            "lag is not one row. Lags are formed before any row is dropped: remove the repeats from the data, or name "
            "all the ids of a unit, as in unit='a^b'."
        )

    def _refuse_sparse_units(self, units: Ids) -> None:
        """Refuse the step of all the times together if units go by a longer one, as with fiscal years."""
        lagged, rows = np.count_nonzero(self.rows(1) >= 0), len(units.codes)
        if lagged >= _LEAST_LAGGED_SHARE * rows:
            return
        later = rows - units.compact().size
        if lagged < _LEAST_LAGGED_SHARE * later:
            raise FwlError(
                f"'{self.index.time.name}' moves in steps of {self.index.step}, but only {lagged:,} of the {later:,} "
                "rows that follow another of their unit do so by one step. Say what one period is, as in time_step=2 "
                f"or time_step='12 months'; or time_step='{self.index.step}' if the rest are gaps."
            )


class _Dense:
    """The row of each unit in each period, as a table. `periods` gives each code of time one of `width` columns."""

    def __init__(self, units: Ids, times: np.ndarray, periods: np.ndarray, width: int) -> None:
        from fwl.kernels.lags import place_rows

        self._codes = (units.codes.view(np.uint32), times.view(np.uint32))
        self._table = np.full((units.size, width), -1, np.int32)
        self.repeat = place_rows(*self._codes, periods.astype(np.uint32), self._table)  # a row in a taken place, or -1

    def rows(self, periods: np.ndarray) -> np.ndarray:
        """For each row, that of its unit in the period which `periods` gives for its time."""
        from fwl.kernels.lags import find_rows

        found = np.empty(len(self._codes[0]), np.int32)
        find_rows(*self._codes, periods.astype(np.uint32), self._table, found)
        return found


class _Sorted:
    """The same by sorting, where a table would be mostly empty or the rows are too few to load a kernel for."""

    def __init__(self, units: Ids, times: np.ndarray, periods: np.ndarray, width: int) -> None:
        starts = np.multiply(units.codes, width, dtype=np.int64)
        self._order = np.argsort(starts + periods[times]).astype(np.int32)
        self._starts, self._times = starts[self._order], times[self._order]
        self._places = self._starts + periods[self._times]
        repeats = np.flatnonzero(np.diff(self._places) == 0)
        self.repeat = self._order[repeats[0]] if len(repeats) else -1

    def rows(self, periods: np.ndarray) -> np.ndarray:
        wanted = self._starts + periods[self._times]
        nearest = self._places.searchsorted(wanted).clip(max=len(wanted) - 1)
        found = np.empty(len(wanted), np.int32)
        found[self._order] = np.where(self._places[nearest] == wanted, self._order[nearest], -1)
        return found


def _codes_in_use(ids: Ids) -> np.ndarray:
    """The codes that some row has. Where all are in use, a few rows usually show it."""
    for codes in (ids.codes[::_SAMPLING_STRIDE], ids.codes):
        if (counts := np.bincount(codes, minlength=ids.size)).all():
            break
    return np.flatnonzero(counts)


def taken(raw: Raw, rows: np.ndarray) -> Raw:
    """A column's values in some rows, and missing values for the rows that are -1."""
    raw = simplest(raw)
    kind = str(raw.dtype if isinstance(raw, np.ndarray) else raw.type)
    numbers = doubles(raw) if kind_of(raw) == "number" else None
    if numbers is None or ("int64" in kind and (np.abs(numbers) >= 2**53).any()):  # long ids would run together
        import pyarrow as pa

        return to_arrow(raw).take(pa.array(rows, mask=rows < 0))
    if len(rows) < _FEWEST_FOR_KERNELS:
        found = np.where(rows < 0, np.nan, numbers[rows])
    else:
        from fwl.kernels.lags import gather
        from fwl.kernels.layout import address

        gather(address(numbers), rows.astype(np.int32, copy=False), found := np.empty(len(rows)))
    return found.astype(np.float32) if kind in ("float32", "float") else found  # its precision says what is noise
