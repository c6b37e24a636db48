"""The spellings of a date or period, read one distinct value at a time."""

from __future__ import annotations

import re
from datetime import date, datetime, timedelta

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:cut]: number for number, name in enumerate(_MONTHS.split(), 1) for cut in (3, 4, None)}
_MONTHS_IN = {"m": 1, "q": 3, "h": 6, "s": 6}

_CLOCK = re.compile(
    r"(?:^|[\st:,]+)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,6})0*)?)?\s*([ap]m)?\s*(z|utc|[-+]\d\d:?\d\d)?$"
)
_NOISE = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b")
_TOKEN = re.compile(r"\d+|[^\W\d_]+")

ORDERS = ("dmy", "mdy", "ymd")


def read_moment(text: str, order: str) -> datetime | None:
    """The start of the time that `text` names, or None. `order` decides what the text leaves open."""
    text = text.lower()
    clock = _CLOCK.search(text)
    try:
        if clock is None:
            day = _day(text, order)
            return datetime(day.year, day.month, day.day)
        day = _day(text[: clock.start()], order) if clock.start() else date(1970, 1, 1)
        hour, minute, second, fraction, half, zone = clock.groups()
        hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
        offset = "Z" if zone in ("z", "utc") else zone or ""
        return datetime.fromisoformat(f"{day}T{hours:02}:{minute}:{second or '00'}.{fraction or 0}{offset}")
    except (ValueError, KeyError, OverflowError):
        return None


def _day(text: str, order: str) -> date:
    tokens = _TOKEN.findall(_NOISE.sub("", text))
    digits = [token for token in tokens if token.isdigit()]
    words = [token for token in tokens if not token.isdigit()]
    match words, digits:
        case [], [a, b, c]:
            fields = dict(zip("ymd" if len(a) == 4 else order, (a, b, c), strict=True))
            return date(_year(fields["y"]), int(fields["m"]), int(fields["d"]))
        case [], [a, b] if 4 in (len(a), len(b)):
            year, month = (a, b) if len(a) == 4 else (b, a)
            return date(int(year), int(month), 1)
        case [], [a] if len(a) == 8:
            return date(int(a[:4]), int(a[4:6]), int(a[6:]))
        case [unit], [a, b] if len(unit) == 1:
            year_first = len(a) == 4 or (len(a), len(b)) == (2, 1)
            return _period(unit, _year(a if year_first else b), int(b if year_first else a))
        case [month], [a, b]:
            year, day = (a, b) if len(a) == 4 else (b, a)
            return date(_year(year), _MONTH_NUMBERS[month], int(day))
        case [month], [year]:
            return date(_year(year), _MONTH_NUMBERS[month], 1)
    raise ValueError(text)


def _period(unit: str, year: int, number: int) -> date:
    if unit == "w" and 1 <= number <= 53:
        return date(year, 1, 1) + timedelta(weeks=number - 1)
    return date(year, (number - 1) * _MONTHS_IN[unit] + 1, 1)


def _year(digits: str) -> int:
    if len(digits) == 2:
        return int(digits) + (1900 if int(digits) >= 69 else 2000)
    if len(digits) != 4:
        raise ValueError(digits)
    return int(digits)
