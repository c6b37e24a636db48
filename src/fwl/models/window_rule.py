"""The arguments that describe a rolling window."""

from __future__ import annotations

import math
import re
from datetime import timedelta
from fractions import Fraction
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fwl.checks import column_name, described, whole_number
from fwl.errors import FwlError
from fwl.formula.variable import column
from fwl.models.panel import parse_min_size
from fwl.sample.spans import DAY_SECONDS, Span, SpanUnit

if TYPE_CHECKING:
    from fwl.projection.grouped.partialling import Partialling
    from fwl.projection.grouped.window_bounds import WindowRule

# What users give as `window` and `halflife`.
Length: TypeAlias = int | float | str | timedelta | np.timedelta64

_EXPANDING = "expanding"
# By default a window that counts no rows needs so many more than its terms. From here on, two standard errors either
# side of a beta hold the truth 93% of the time, where with one spare row they do 70% of the time.
_SPARE_ROWS = 10
_LENGTHS = "a count of rows, or a span such as '30min', '12h', '90D', '52W', '36M' or '5Y'"
# The spellings of each unit, in lower case and without a plural's s, and what it comes to.
_UNITS = {
    spelling: (count, unit)
    for spellings, count, unit in [
        ("ms millisecond", Fraction(1, 1000), SpanUnit.SECONDS),
        ("s sec second", Fraction(1), SpanUnit.SECONDS),
        ("min minute", Fraction(60), SpanUnit.SECONDS),
        ("h hr hour", Fraction(3600), SpanUnit.SECONDS),
        ("d day", Fraction(1), SpanUnit.DAYS),
        ("w week", Fraction(7), SpanUnit.DAYS),
        ("m me mo month", Fraction(1), SpanUnit.MONTHS),
        ("q qe quarter", Fraction(3), SpanUnit.MONTHS),
        ("y ye yr year", Fraction(12), SpanUnit.MONTHS),
        ("i", Fraction(1), SpanUnit.NUMBERS),
    ]
    for spelling in spellings.split()
}
# Units that libraries read differently, and what to type instead.
_UNCLEAR = {
    "m": "Write 'min' for minutes or 'M' for months",
    "MS": "Write 'ms' for milliseconds or 'M' for months",
    "B": "For trading days, give a count of rows",
}
_COUNT_AND_UNIT = re.compile(r"\s*(\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})\s*([A-Za-z]*)\s*")


def parse_window(
    model: Partialling,
    *,
    window: Length | None,
    halflife: Length | None,
    time: str | None,
    lag: int | None,
    min_size: int | None,
) -> WindowRule | None:
    """The rolling window that the public arguments describe, if any."""
    lag = 0 if lag is None else whole_number(lag, "lag", least=0)
    if window is None and halflife is None:
        if lag or (time is not None and not model.has_lags):
            raise FwlError(
                "time= and lag= have no effect without window= or halflife=. For a regression per date, use by=. "
                "For an earlier period's value, write lag(x) among the controls, with unit= and time=."
            )
        return None
    if time is None:
        given = "halflife" if window is None else "window"
        raise FwlError(f"{given}= needs time=, the column that puts the rows in order.")
    from fwl.projection.grouped.window_bounds import WindowRule

    length = _parse_length(window)
    # A category counts once, or the levels of later rows would decide which earlier ones have a result.
    enough = len(model.terms) + model.constant + _SPARE_ROWS if model.terms else 1
    return WindowRule(
        time=column(column_name(time, "time")),
        length=length,
        halflife=_parse_halflife(halflife),
        min_size=parse_min_size(min_size, default=length if isinstance(length, int) else enough),
        lag=lag,
    )


def _parse_length(window: Any) -> int | Span | None:
    """A count of rows or a span; None for all the earlier rows."""
    if window is None or (isinstance(window, str) and window.strip().lower() == _EXPANDING):
        return None
    length = _number_or_span(window, "window")
    if not isinstance(length, Real | Span):
        raise FwlError(f"window must be {_LENGTHS}, or {_EXPANDING!r}, not {described(length)}.")
    if not isinstance(length, Span):
        return whole_number(length, "window", least=2)
    if length.unit is SpanUnit.MONTHS and length.count.denominator != 1:
        raise FwlError(f"window={length.text!r} is not a whole number of months. Give it in days or weeks.")
    return length


def _parse_halflife(halflife: Any) -> float | Span | None:
    """A number of rows or a span; None for no decay."""
    length = _number_or_span(halflife, "halflife")
    if length is None or isinstance(length, Span):
        return length
    if not isinstance(length, Real) or isinstance(length, bool) or not 0 < float(length) < math.inf:
        raise FwlError(f"halflife must be a positive number of rows or a span such as '90D', not {described(length)}.")
    rows = float(length)
    if rows < 1:
        raise FwlError(
            f"halflife={rows:g} is under one row, which leaves too little weight to fit on. If each row is to weigh "
            f"{rows:g} times the next, give halflife={math.log(0.5) / math.log(rows):.4g}."
        )
    return rows


def _number_or_span(value: Any, argument: str) -> Any:
    """Text or a timedelta as the number or the span that it stands for. Anything else is given back."""
    if isinstance(value, np.timedelta64):
        has_no_fixed_length = np.datetime_data(value.dtype)[0] in ("M", "Y", "generic") or np.isnat(value)
        value = str(value) if has_no_fixed_length else value.astype("timedelta64[us]").item()
    if isinstance(value, str):
        value = _read_text(value, argument)
    elif isinstance(value, timedelta):
        value = _from_timedelta(value)
    if isinstance(value, Span) and value.count <= 0:
        raise FwlError(f"{argument} must be longer than nothing, not {value.text!r}.")
    return value


def _read_text(text: str, argument: str) -> int | float | Span:
    found = _COUNT_AND_UNIT.fullmatch(text)
    if found:
        digits, spelling = found.groups()
        if not spelling:
            return int(digits) if digits.isdigit() else float(digits)
        if spelling in _UNCLEAR:
            raise FwlError(f"{argument}={text!r} could mean several things. {_UNCLEAR[spelling]}.")
        for name in (spelling.lower(), spelling.lower().removesuffix("s")):
            if name in _UNITS:
                count, unit = _UNITS[name]
                return Span(Fraction(digits) * count, unit, text)
    also = f", or {_EXPANDING!r}" if argument == "window" else ""
    raise FwlError(f"Cannot read {argument}={text!r}. Give {_LENGTHS}{also}.")


def _from_timedelta(delta: timedelta) -> Span:
    """Whole days go by the calendar, as "90D" does."""
    seconds = Fraction(delta // timedelta(microseconds=1), 10**6)
    if seconds % DAY_SECONDS:
        return Span(seconds, SpanUnit.SECONDS, str(delta))
    return Span(seconds / DAY_SECONDS, SpanUnit.DAYS, str(delta))
