"""When each unit adopts the treatment. It is read from all the data's rows, so that a dropped row moves no cohort."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.columns.expansion import expand
from fwl.data.ids import Ids
from fwl.data.raw import Raw, concatenate, kind_of, take, to_list
from fwl.errors import BadValues, FwlError
from fwl.formula.spec import Term, key_name
from fwl.formula.variable import Variable
from fwl.models.staggered.study import Study
from fwl.sample.sample import Sample
from fwl.sample.time_steps import Times
from fwl.sample.time_values import time_values
from fwl.sample.values import Values


@dataclass(frozen=True, kw_only=True)
class Adoption:
    """Periods are numbered in order of time, and the number of periods stands for "never"."""

    times: Times
    labels: Raw  # of each period
    units: np.ndarray  # of each of the data's rows; -1 where missing
    periods: np.ndarray  # likewise
    starts: np.ndarray  # by unit, the first period in which it is known to be treated
    stops: np.ndarray  # by unit, the first period in which it is untreated again
    is_dated: np.ndarray  # by unit, false if it adopts at some time in a gap between its rows

    @property
    def never(self) -> int:
        """The number of periods."""
        return len(self.times.values)


def find_adoption(study: Study, sample: Sample) -> Adoption:
    """The start and the end of each unit's treatment."""
    values = sample.partition().values
    units = values.ids(study.unit[0]).codes if len(study.unit) == 1 else values.codes_among(study.unit, None)
    times, labels, periods = _periods(study, values)
    rows = _PanelRows(units, periods, values, never=len(times.values))
    if study.treatment is not None:
        starts, stops, is_dated = _from_treatment(study, _treatment_values(study.treatment, sample, rows), rows)
    else:
        assert study.cohort is not None
        starts = _from_cohorts(study.cohort, rows, times, labels)
        stops, is_dated = np.full(rows.unit_count, rows.never), np.ones(rows.unit_count, bool)
    return Adoption(
        times=times, labels=labels, units=units, periods=periods, starts=starts, stops=stops, is_dated=is_dated
    )


class _PanelRows:
    """All the data's rows. Those that have a unit and a time are `inside` or `outside` what `where=` lets in."""

    def __init__(self, units: np.ndarray, periods: np.ndarray, values: Values, *, never: int) -> None:
        self.units, self.periods, self.values, self.never = units, periods, values, never
        self.unit_count = int(units.max()) + 1
        placed = (units >= 0) & (periods >= 0)
        verdict = values.verdict()
        self.inside = placed if verdict is None else placed & verdict.true
        self.outside = None if verdict is None else placed & ~verdict.true

    def first(self, chosen: np.ndarray) -> np.ndarray:
        """Each unit's first period among some rows; `never` if it has none."""
        found = np.full(self.unit_count, self.never, self.periods.dtype)
        np.minimum.at(found, self.units[chosen], self.periods[chosen])
        return found

    def last(self, chosen: np.ndarray) -> np.ndarray:
        """Each unit's last period among some rows; -1 if it has none."""
        found = np.full(self.unit_count, -1, self.periods.dtype)
        np.maximum.at(found, self.units[chosen], self.periods[chosen])
        return found

    def place(self, wrong: np.ndarray) -> str:
        """Where the first of some rows is, for a message."""
        return self.values.table.place(int(wrong.argmax()))


def _labels_in_use(ids: Ids) -> tuple[Raw, np.ndarray]:
    """The labels that some row has, and their codes."""
    used = np.zeros(ids.size + 1, bool)  # a missing value's code, -1, marks the last entry
    used[ids.codes] = True
    codes = np.flatnonzero(used[:-1])
    return take(ids.labels[0], codes), codes


def _periods(study: Study, values: Values) -> tuple[Times, Raw, np.ndarray]:
    """The distinct times, their labels, and each row's period."""
    name, ids = study.time.name, values.ids(study.time)
    if study.is_order_guessed and values.kind(study.unit[0]) == "time" != values.kind(study.time):
        raise study.wrong_order(f"'{key_name(study.unit)}' holds dates")
    labels, codes = _labels_in_use(ids)
    try:
        labels = time_values(labels, name, values.table.dayfirst)
    except FwlError as refusal:
        raise FwlError(f"The second effect, '{name}', must be the time. {refusal}") from None
    times, positions = Times.of(labels, name)
    if len(times.values) < len(codes):
        raise FwlError(f"'{name}' spells one time in two ways. Convert it to dates.")
    period_of = np.full(ids.size + 1, -1, np.int32)
    period_of[codes] = positions
    return times, take(labels, np.argsort(positions)), period_of.take(ids.codes)


def _treatment_values(term: Term, sample: Sample, rows: _PanelRows) -> np.ndarray:
    """The treatment in all the data's rows. Inside `where=` it must be 0, 1 or missing."""
    rule = f"The first term, '{term.name}', is the treatment and must be 0 or 1, or false or true, but it"
    is_numeric = all(sample.shape(variable) is not None for variable in term.variables)
    columns = expand([term], sample, intercept=True)[term] if is_numeric else []
    if len(columns) != 1:
        raise BadValues(
            f"{rule} is not one column of numbers. Compare it first, as in I(d == 'yes').", column=term.name
        )
    treatment = columns[0].window(sample.partition(), 0, len(rows.units))
    wrong = (treatment != 0) & (treatment != 1) & np.isfinite(treatment) & rows.inside
    if wrong.any():
        raise BadValues(
            f"{rule} is {treatment[wrong.argmax()]:g} at {rows.place(wrong)}. If it holds each unit's time of "
            f"adoption, write cohort({term.name}). For any dose against none, write I({term.name} > 0).",
            column=term.name,
        )
    return treatment


def _from_treatment(study: Study, treatment: np.ndarray, rows: _PanelRows) -> tuple[np.ndarray, ...]:
    """Each unit's start, its stop, and whether the start is dated."""
    on, off = treatment == 1, treatment == 0
    starts, last_off = rows.first(on & rows.inside), rows.last(off & rows.inside)
    stops = np.full(rows.unit_count, rows.never)
    if (last_off >= starts).any():
        off_again = off & rows.inside & (rows.periods >= starts.take(rows.units))
        stops, last_off = rows.first(off_again), rows.last(off & rows.inside & ~off_again)
        _refuse_misread_panel(study, on, off, rows, mixed=off_again & (rows.periods == starts.take(rows.units)))
    if rows.outside is not None:
        # Rows outside where= may belong to another study of the same units, so they only fill the gap around a start.
        in_gap = rows.outside & (rows.periods > last_off.take(rows.units))
        starts = np.minimum(starts, rows.first(on & in_gap))
        last_off = np.maximum(last_off, rows.last(off & in_gap & (rows.periods < starts.take(rows.units))))
    in_no_gap = (last_off == starts - 1) | (last_off < 0) | (starts == rows.never)
    return starts, stops, in_no_gap


def _refuse_misread_panel(study: Study, on: np.ndarray, off: np.ndarray, rows: _PanelRows, mixed: np.ndarray) -> None:
    """Refuse a treatment that seems to switch off only because the formula names the wrong unit."""
    unit = key_name(study.unit)
    if mixed.any():
        raise FwlError(
            f"'{study.treatment_name}' is both 0 and 1 within one '{unit}' and '{study.time.name}', as at "
            f"{rows.place(mixed)}. The unit must be what adopts the treatment: name a finer one, such as {unit}^group."
        )
    if not study.is_order_guessed or len(study.unit) > 1 or rows.values.kind(study.unit[0]) != "number":
        return
    ids = rows.values.ids(study.unit[0])
    ranks = Times.of(ids.labels[0], unit)[1].astype(np.int32)
    swapped = _PanelRows(rows.periods, ranks.take(rows.units), rows.values, never=ids.size)
    starts = swapped.first(on & rows.inside)
    if (swapped.last(off & rows.inside) < starts).all():
        raise study.wrong_order(f"'{study.treatment_name}' stays on only along '{unit}'")


def _from_cohorts(cohort: Variable, rows: _PanelRows, times: Times, labels: Raw) -> np.ndarray:
    """Each unit's first period at or after its cohort's time. A unit's missing values are filled from its others."""
    ids = rows.values.ids(cohort)
    known = rows.inside & (ids.codes >= 0)
    own = np.full(rows.unit_count, -1, np.int32)
    own[rows.units[known]] = ids.codes[known]
    varies = known & (own.take(rows.units) != ids.codes)
    if varies.any():
        raise BadValues(
            f"'{cohort.name}' must be each unit's one time of adoption, but it varies within the unit at "
            f"{rows.place(varies)}. A treatment of 0 and 1 is written without cohort().",
            column=cohort.name,
        )
    start_of = np.full(ids.size + 1, rows.never)
    dates, codes = _labels_in_use(Ids(own, ids.labels))
    if len(codes):
        has_missing = bool((own.take(rows.units[rows.inside]) < 0).any())
        dates = time_values(dates, cohort.name, rows.values.table.dayfirst)
        start_of[codes] = _starts_of(dates, cohort.name, times, labels, has_missing=has_missing)
    return start_of.take(own)


def _starts_of(dates: Raw, name: str, times: Times, labels: Raw, *, has_missing: bool) -> np.ndarray:
    """The first period at or after each time of adoption, with the usual codes for "never" understood."""
    never = len(times.values)
    if kind_of(dates) != kind_of(labels):
        raise BadValues(
            f"'{name}' holds the likes of {to_list(dates)[0]!r} and '{times.name}' those of {to_list(labels)[0]!r}. "
            "Give the cohorts the type of the times, and leave those of the never treated missing.",
            column=name,
        )
    if times.are_dates:
        from fwl.data.matching import in_one_type

        positions = Times.of(concatenate(in_one_type(labels, dates, name, None)), name)[1]
        return positions[:never].searchsorted(positions[never:])
    numbers = np.array(to_list(dates), float)
    if set(numbers) == {0, 1}:
        raise BadValues(f"'{name}' is 0 or 1, so it does not say when a unit adopts.", column=name)
    starts = times.values.searchsorted(numbers)
    may_mean_never = (numbers == 0) | (numbers < min(times.values[0], 0))
    if times.values[0] > 0:
        return np.where(may_mean_never, never, starts)
    if may_mean_never.any() and not has_missing and not (starts == never).any():
        raise BadValues(
            f"In '{name}', {numbers[may_mean_never][0]:g} may mean never treated or be a time, as '{times.name}' "
            f"starts at {times.text(0)}. Make the cohort of the never treated missing, or give a 0/1 treatment.",
            column=name,
        )
    return starts
