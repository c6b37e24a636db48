"""Spans of time, such as 90 days, and the readings of a column of times in a span's own unit."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction

import numpy as np

from fwl.data.numbers import doubles
from fwl.data.raw import Raw, kind_of, shared_values, to_arrow
from fwl.errors import FwlError
from fwl.sample.spelt_dates import first_days, spelt_calendar
from fwl.sample.time_values import time_values

DAY_SECONDS = 86_400
# Whole numbers are read as dates only within these years.
_YEARS = range(1600, 2401)


class SpanUnit(Enum):
    """What a span counts."""

    SECONDS = auto()  # that have elapsed
    DAYS = auto()  # on the local clock, so that a change to summer time moves no row in or out
    MONTHS = auto()  # whole calendar months, whatever the day
    NUMBERS = auto()  # differences of a time that is a number


@dataclass(frozen=True)
class Span:
    """A length of time."""

    count: Fraction
    unit: SpanUnit
    text: str  # as the user gave it


@dataclass(frozen=True)
class Clock:
    """Distinct times, in order, as numbers that never fall, and a span in the same unit."""

    readings: np.ndarray
    span: Fraction

    def earliest_within(self, spans: int = 1) -> np.ndarray:
        """For each time, the position of the first that lies less than so many spans before it."""
        readings, reach = self.readings, spans * self.span
        if readings.dtype.kind == "f":
            # Times such as 2020 + 1/12 are rounded, and one that lies a whole span back must stay out.
            rounding = 4 * np.spacing(np.abs(readings) + float(reach))
            firsts = readings.searchsorted(readings - float(reach) + rounding, side="right")
            return np.minimum(firsts, np.arange(len(readings)))
        elapsed = readings - readings[0]
        ticks = min(-(-reach // 1), int(elapsed[-1]) + 1)
        return elapsed.searchsorted(elapsed - ticks, side="right")


def read_clock(times: Raw, span: Span, name: str, dayfirst: bool | None) -> Clock:
    """The clock of the column `name`, whose distinct times are given in order."""
    times = time_values(times, name, dayfirst)
    if kind_of(times) == "number":
        numbers = times if isinstance(times, np.ndarray) and times.dtype.kind == "i" else doubles(times)
        dates = _spelt_dates(numbers)
        if span.unit is SpanUnit.NUMBERS:
            if dates is not None and dates.dtype != "datetime64[Y]":
                raise FwlError(
                    f"'{name}' holds dates such as {numbers[0]:.0f}, whose differences are no lengths of time. "
                    f"In place of {span.text!r}, give a span such as '90D' or '36M'."
                )
            return Clock(numbers.astype(np.int64 if numbers.dtype.kind == "i" else np.float64), span.count)
        if dates is None:
            raise FwlError(
                f"The span {span.text!r} needs dates, but '{name}' holds numbers such as {numbers[0]}. Convert it to "
                "dates, or give a count of rows, or a span in its own units such as '12i'."
            )
    elif span.unit is SpanUnit.NUMBERS:
        raise FwlError(f"The span {span.text!r} needs numbers, but '{name}' holds dates. Give one such as '90D'.")
    else:
        dates = _dates(times, span, name)
    if span.unit is SpanUnit.MONTHS:
        return Clock(dates.astype("datetime64[M]").view(np.int64), span.count)
    dates = dates.astype(np.promote_types(dates.dtype, "datetime64[s]"))
    ticks_a_second = int(np.timedelta64(1, "s") / np.timedelta64(1, np.datetime_data(dates.dtype)[0]))  # type: ignore[call-overload]
    seconds = span.count * (DAY_SECONDS if span.unit is SpanUnit.DAYS else 1)
    return Clock(dates.view(np.int64), seconds * ticks_a_second)


def _dates(times: Raw, span: Span, name: str) -> np.ndarray:
    """Arrow's times as numpy's, on the local clock if the span goes by the calendar."""
    import pyarrow as pa
    import pyarrow.compute as pc

    column = to_arrow(times)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    elif pa.types.is_time32(column.type):
        column = column.cast(pa.time64("us"))
    if not pa.types.is_timestamp(column.type):
        if span.unit is SpanUnit.MONTHS or not hasattr(column.type, "unit"):
            raise FwlError(f"The span {span.text!r} needs dates, but '{name}' is of type {column.type}.")
    elif column.type.tz and span.unit is not SpanUnit.SECONDS:
        column = pc.local_timestamp(column)
    # A local clock that is put back stands still instead.
    ticks = np.maximum.accumulate(shared_values(column.combine_chunks()))
    return ticks.view(f"datetime64[{column.type.unit}]")


def _spelt_dates(numbers: np.ndarray) -> np.ndarray | None:
    """Numbers as dates, if all of them spell one as 2024, 202401 or 20240131 does."""
    if (numbers != np.trunc(numbers)).any() or np.abs(numbers).max() >= 2**62:
        return None
    whole = numbers.astype(np.int64)
    calendar = spelt_calendar(whole, _YEARS)
    if calendar is None or calendar == "quarter":  # 20241 may as well count days
        return None
    dates = first_days(whole, calendar)
    if calendar == "year":
        return dates.astype("datetime64[Y]")
    months = first_days(whole // 100, "month") if calendar == "day" else dates
    return dates if (dates.astype("datetime64[M]") == months).all() else None
