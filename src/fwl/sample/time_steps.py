"""What one period is. Times that are evenly spaced on some calendar say so themselves; of others, the user must."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from fwl.checks import described
from fwl.data.numbers import NumericView
from fwl.data.raw import Raw, kind_of, shared_values, to_arrow
from fwl.errors import FwlError
from fwl.sample.spelt_dates import first_days, spelt_calendar

NUMBER = "number"
OBSERVED = "observed"

# The calendars, with the other names that each goes by: words, and pandas' letters.
_NAMES = {
    "year": "years yearly annual Y YE YS A",
    "quarter": "quarters quarterly Q QE QS",
    "month": "months monthly M ME MS",
    "week": "weeks weekly W",
    "weekday": "weekdays business B",
    "day": "days daily D",
    "hour": "hours hourly h H",
    "minute": "minutes min",
    "second": "seconds s",
    OBSERVED: "consecutive",
}
_CALENDARS = {name: calendar for calendar, names in _NAMES.items() for name in (calendar, *names.split())}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_TICKS = {"hour": "h", "minute": "m", "second": "s", "nanosecond": "ns"}
# Tried in turn on dates. Years and quarters are so many months, which suits fiscal years too.
_TRIED = ("month", "week", "weekday", "day", "second", "nanosecond")
_MONDAY = np.datetime64("1970-01-05")
# Fractional times, such as 2001.083 for February, may be off by this share of a period.
_SLACK = 0.02
_MOST_PERIODS = 2**53  # that a double can count
_YEARS = range(1000, 3000)


@dataclass(frozen=True)
class Times:
    """Distinct times in rising order: numbers, or moments."""

    name: str
    values: np.ndarray
    local: np.ndarray  # as the clock on the wall shows them, which differs only for moments with a time zone

    @classmethod
    def of(cls, times: Raw, name: str) -> tuple[Times, np.ndarray]:
        """From numbers or dates, with the position of each of them."""
        values = local = _as_array(times)
        if values.dtype.kind == "M" and getattr(to_arrow(times).type, "tz", None):
            import pyarrow.compute as pc

            local = _as_array(pc.local_timestamp(times))
        distinct, first, positions = np.unique(values, return_index=True, return_inverse=True)
        return cls(name, distinct, local[first]), positions

    @property
    def are_dates(self) -> bool:
        """Whether they are moments, and not numbers."""
        return self.values.dtype.kind == "M"

    def text(self, position: int) -> str:
        """One of them, for a message."""
        value = self.local[position]
        return str(np.datetime_as_string(value, "auto")) if self.are_dates else f"{value:.15g}"


@dataclass(frozen=True)
class Step:
    """One period: so many of a calendar's units, a difference of numbers, or from one observed time to the next."""

    calendar: str
    size: float = 1
    # With OBSERVED, the fit's times. One that new data lacks is a gap there.
    known: np.ndarray | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        if self.calendar in (NUMBER, OBSERVED):
            return f"{self.size:.15g}" if self.calendar == NUMBER else "one observed time"
        return f"{self.size:.15g} {self.calendar}{'s' * (self.size != 1)}"

    def count(self, times: Times) -> tuple[np.ndarray, int]:
        """Each time as a whole number, and how much of that one period is."""
        if self.calendar == OBSERVED:
            every = times.values
            if self.known is not None and (self.known.dtype.kind == "M") == times.are_dates:
                every = np.union1d(self.known, every)
            return every.searchsorted(times.values), 1
        if self.calendar == NUMBER:
            return _counted_numbers(times, self.size)
        dates = times if times.are_dates else _as_dates(times, self.calendar)
        return _on_calendar(dates, self.calendar), int(self.size)


def parse_step(step: Any) -> Step | None:
    """The argument `time_step`."""
    if step is None:
        return None
    is_number = isinstance(step, Real) and not isinstance(step, bool)
    typed = re.fullmatch(r"\s*(\d*\.?\d+)?\s*([A-Za-z]*)\s*", step) if isinstance(step, str) else None
    if is_number and 0 < step < np.inf:
        return Step(NUMBER, float(step))
    if typed and (size := float(typed[1] or 1)) > 0:
        calendar = _CALENDARS.get(typed[2]) or _CALENDARS.get(typed[2].lower())
        if typed[1] and not typed[2]:
            return Step(NUMBER, size)
        if calendar and size.is_integer() and (calendar != OBSERVED or size == 1):
            return Step(calendar, size)
    raise FwlError(
        f"time_step must be a positive number, or one of {', '.join(map(repr, _NAMES))}, or a multiple such as "
        f"'6 months', not {described(step)}."
    )


def settled(step: Step | None, times: Times) -> Step:
    """The step that was given or, failing that, the one by which the times are evenly spaced."""
    if step is not None:
        return replace(step, known=times.values) if step.calendar == OBSERVED and step.known is None else step
    if len(times.values) < 2:
        return Step("day" if times.are_dates else NUMBER)
    if not times.are_dates:
        gaps = np.diff(times.values)
        if np.ptp(gaps) <= (_SLACK * gaps.min() if times.values.dtype.kind == "f" else 0):
            return Step(NUMBER, float(gaps.mean()))
    for calendar in _TRIED if times.are_dates else ():
        if calendar != "weekday" or _on_weekdays(times).all():
            gaps = np.diff(_on_calendar(times, calendar))
            if gaps.min() == gaps.max() > 0 and (calendar not in ("week", "weekday") or gaps[0] == 1):
                return Step(calendar, int(gaps[0]))
    raise _uneven(times)


def _as_array(times: Raw) -> np.ndarray:
    """Moments, whole numbers, or doubles if some number is not whole. A duration is a whole number."""
    if kind_of(times) == "time":
        array = to_arrow(times).combine_chunks()
        kind = str(array.type)
        unit = {"date32": "D", "date64": "ms"}.get(kind[:6]) or (array.type.unit if kind.startswith("timest") else None)
        ticks = shared_values(array).astype(np.int64)
        return ticks if unit is None else ticks.view(f"M8[{unit}]")
    if isinstance(times, np.ndarray) and times.dtype.kind != "f":
        return times.astype(np.int64)
    numbers = NumericView(times).at(None)
    return numbers.astype(np.int64) if (numbers == np.trunc(numbers)).all() and abs(numbers).max() < 2**62 else numbers


def _on_calendar(times: Times, calendar: str) -> np.ndarray:
    """The number of the year, month or other unit in which each moment falls."""
    if calendar in _TICKS:
        return times.values.astype(f"M8[{_TICKS[calendar]}]").view(np.int64)
    if calendar in _MONTHS:
        return times.local.astype("M8[M]").view(np.int64) // _MONTHS[calendar]
    days = times.local.astype("M8[D]")
    if calendar != "weekday":
        return (days - _MONDAY).view(np.int64) // (7 if calendar == "week" else 1)
    if not (on_weekdays := _on_weekdays(times)).all():
        weekend = times.text(int(on_weekdays.argmin()))
        raise FwlError(f"'{times.name}' has {weekend}, which is no weekday. Use time_step='day' or 'observed'.")
    return np.busday_count(_MONDAY, days)


def _on_weekdays(times: Times) -> np.ndarray:
    return np.is_busday(times.local.astype("M8[D]"))


def _counted_numbers(times: Times, size: float) -> tuple[np.ndarray, int]:
    if times.are_dates:
        raise FwlError(f"'{times.name}' holds dates, so time_step needs a unit, as in 'month' or '{size:g} days'.")
    if times.values.dtype.kind == "i" and float(size).is_integer():
        if size == 1 and (calendar := _spelt_calendar(times)) and _turns_the_year(times, calendar):
            raise FwlError(
                f"'{times.name}' spells dates, as in {times.text(0)}, so a step of 1 would lose each year's first "
                f"period. Pass time_step='{calendar}' or 'observed'."
            )
        return times.values, int(size)
    periods = (times.values - times.values[0]) / size
    whole = np.rint(periods)
    if (off := (np.abs(periods - whole) > _SLACK) | (whole > _MOST_PERIODS)).any():
        raise FwlError(
            f"'{times.name}' has {times.text(0)} and {times.text(int(off.argmax()))}, which are not a whole number of "
            f"steps of {size:g} apart. Pass another time_step, or 'observed'."
        )
    return whole.astype(np.int64), 1


def _as_dates(times: Times, calendar: str) -> Times:
    """Numbers such as 2024, 20241, 202401 and 20240131 as the first days of what they spell."""
    spelt = _spelt_calendar(times)
    order = list(_NAMES)  # longest first
    if spelt is None or order.index(calendar) > order.index(spelt):
        raise FwlError(
            f"time_step='{calendar}' needs dates, or numbers that spell them as 20241, 202401 and 20240131 do, but "
            f"'{times.name}' has {times.text(0)}. If it counts periods, pass a number, as in time_step=1."
        )
    dates = first_days(times.values, spelt)
    return Times(times.name, dates, dates)


def _spelt_calendar(times: Times) -> str | None:
    """The unit down to which all the times are numbers that spell dates; None if they are not."""
    return spelt_calendar(times.values, _YEARS) if times.values.dtype.kind == "i" else None


def _turns_the_year(times: Times, calendar: str) -> bool:
    """Whether numbers that spell dates run on into a new year, or month, and jump there."""
    dates = _on_calendar(_as_dates(times, calendar), calendar)
    return bool(((np.diff(dates) == 1) & (np.diff(times.values) > 1)).any())


def _uneven(times: Times) -> FwlError:
    """The refusal of unevenly spaced times, with the step that they most likely have."""
    dates, spelt = times if times.are_dates else None, _spelt_calendar(times)
    if spelt is not None and spelt != "year":
        dates = _as_dates(times, spelt)
    if dates is None:
        gaps, likely = np.diff(times.values), f"{np.diff(times.values).min():.15g}"
    else:
        calendar = _likely_calendar(dates)
        gaps, likely = np.diff(_on_calendar(dates, calendar)), repr(calendar)
    widest = int(gaps.argmax() if gaps.max() > 1 or dates is None else np.diff(times.values).argmax())
    return FwlError(
        f"'{times.name}' is unevenly spaced: it goes from {times.text(widest)} to {times.text(widest + 1)}. So it is "
        f"unclear what one period is. Pass time_step={likely} or another step, and a period with no rows is a gap; or "
        "time_step='observed' to go from each time in the data to the next, as over holidays or survey waves."
    )


def _likely_calendar(dates: Times) -> str:
    """The calendar that unevenly spaced dates most likely follow. It only chooses the words of a refusal."""
    days = np.unique(dates.local.astype("M8[D]"))
    if len(days) < len(dates.values):
        return "minute"
    months = np.unique(days.astype("M8[M]")).view(np.int64)
    if np.diff(days).view(np.int64).max() >= 25 and len(days) <= 3 * len(months):
        apart = np.diff(months).min(initial=12)
        return next(calendar for calendar, length in _MONTHS.items() if apart >= length)
    if np.median(np.diff(days).view(np.int64)) >= 7:
        return "week"
    return "weekday" if _on_weekdays(dates).all() else "day"
