"""The levels of one variable of an i() term: their order, labels, bins and references."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from fwl.data.raw import Raw, sort_order, to_list
from fwl.errors import FwlError, listing
from fwl.formula.variable import LevelOptions, TypedLevel
from fwl.sample.gaps import meaning_of

# Where a level lies along an axis. Text has no place.
Place = float | datetime

_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|inf|infinity)", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T].*)?")


@dataclass(frozen=True)
class LevelValue:
    """One level of a variable, or a bin of them."""

    value: Any  # a number, date or text; for a bin, its end; None for missing values
    label: str
    codes: tuple[int, ...]  # positions among the variable's labels
    span: tuple[Place, Place] | None  # the places of its lowest and highest member; None unless they are finite
    is_base: bool = False


def level_values(labels: Raw, options: LevelOptions, term: str) -> list[LevelValue]:
    """A variable's levels in order, with the references marked and the ends pooled. `term` is for refusals."""
    values = values_of(labels)
    levels = []
    for code in sort_order(labels).tolist():
        place = place_of(values[code])
        span = None if place is None else (place, place)
        levels.append(LevelValue(values[code], label_of(values[code]), codes=(code,), span=span))
    if all(isinstance(level.value, int | float | None) for level in levels):
        levels.sort(key=lambda level: (level.value is None, level.value))

    # A reference beyond an end, such as -1000 for the never treated, stays out of the bin.
    for typed in options.bases:
        if typed is None or typed not in options.ends:
            levels = _with_base(levels, typed, term)
    if options.ends != (None, None):
        levels = _binned(levels, options.ends, term)
    for typed in options.bases:
        if typed is not None and typed in options.ends:
            levels = _with_base(levels, typed, term)
    return levels


def place_of(value: Any) -> Place | None:
    """A finite number, a date, or a date as ISO text, in a form that can be compared; None for all else."""
    if isinstance(value, int | float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, date) or (isinstance(value, str) and _DATE.fullmatch(value)):
        with suppress(ValueError):
            return datetime.fromisoformat(str(value)).replace(tzinfo=None)
    return None


def as_whole(label: Any) -> Any:
    """A whole number as an int, since a column with gaps holds them as doubles. Any other label stays as it is."""
    return int(label) if isinstance(label, float) and label.is_integer() and abs(label) < 2**53 else label


def label_of(value: Any) -> str:
    """A level as it stands in a coefficient's name."""
    if value is None:
        return "nan"
    value = as_whole(value)
    if isinstance(value, float) and abs(value) < 2**53 and float(np.float32(value)) == value:
        return str(np.float32(value))  # 0.1 in single precision would print with 17 digits
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def shown(label: object) -> str:
    """The label of a row or a group, which may be a tuple, as text to read."""
    return ", ".join(map(label_of, label if isinstance(label, tuple) else [label]))


def values_of(labels: Raw) -> list[Any]:
    """What distinct labels stand for. A file's ids may come as text, which is read if all of it is distinct numbers."""
    values = [meaning_of(label) for label in to_list(labels)]
    texts = [value for value in values if value is not None]
    if all(isinstance(text, str) and _NUMBER.fullmatch(text) for text in texts):
        numbers = [None if text is None else float(text) for text in values]
        values = numbers if len(set(numbers)) == len(numbers) else values
    return list(map(as_whole, values))


def _with_base(levels: list[LevelValue], typed: TypedLevel, term: str) -> list[LevelValue]:
    found = [is_named(level, typed) for level in levels]
    if typed is True and not any(isinstance(level.value, bool) for level in levels):  # fixest's "the first level"
        found = [level is first_level(levels) for level in levels]
    if not any(found):
        raise FwlError(
            f"In '{term}', the reference {label_of(typed)} is not in the rows used, whose levels are "
            f"{listing((level.label for level in levels), 12)}. Name one of those."
        )
    return [replace(level, is_base=True) if named else level for level, named in zip(levels, found, strict=True)]


def first_level(levels: list[LevelValue]) -> LevelValue:
    """The base where none is named: the first level that is not infinite."""
    return next((level for level in levels if not is_infinite(level.value)), levels[0])


def is_infinite(value: Any) -> bool:
    """Whether a level is either infinity."""
    return isinstance(value, float) and math.isinf(value)


def is_named(level: LevelValue, typed: TypedLevel) -> bool:
    """Whether a level was typed, by its value or as it is printed. Either infinity stands for both."""
    if is_infinite(typed):
        return is_infinite(level.value)
    if typed is None or level.value is None:
        return typed is level.value
    if isinstance(typed, str) and (place := place_of(typed)) is not None:
        return place == place_of(level.value)
    return typed == level.value or label_of(typed) == level.label


def _binned(levels: list[LevelValue], ends: tuple[TypedLevel, TypedLevel], term: str) -> list[LevelValue]:
    """The levels with those up to the lower end pooled, and those from the upper end on."""
    spans = [level.span for level in levels if level.span is not None]
    places = [place_of(end) for end in ends if end is not None]
    kinds = {type(place) for place in places} | {type(low) for low, _ in spans}
    if not spans or len(kinds) > 1:
        raise FwlError(
            f"In '{term}', bin= needs levels and ends that are all numbers, or all dates such as '2020-03-31'. "
            f"The levels are {listing(level.label for level in levels)}."
        )
    low, high = (place_of(end) for end in ends)
    if low is not None and high is not None and not is_before(low, high):
        raise FwlError(f"In '{term}', the first end of bin= must lie below the second.")
    for end, sign, place in zip(ends, ("<=", ">="), (low, high), strict=True):
        if place is not None:
            levels = _pooled(levels, end, sign, place)
    return levels


def is_before(first: Any, second: Any) -> bool:
    """Whether one place lies before another of its kind."""
    return bool(first < second)


def _pooled(levels: list[LevelValue], end: TypedLevel, sign: str, place: Place) -> list[LevelValue]:
    """The levels with one bin in place of its members."""
    members: list[int] = []
    spans: list[Place] = []
    for position, level in enumerate(levels):
        if level.span is None or level.is_base:
            continue
        is_outside = is_before(place, level.span[1]) if sign == "<=" else is_before(level.span[0], place)
        if not is_outside:
            members.append(position)
            spans += level.span
    if not members:
        return levels
    pooled = LevelValue(
        value=place if isinstance(place, datetime) else end,
        label=sign + label_of(end),
        codes=tuple(code for position in members for code in levels[position].codes),
        span=(min(spans), max(spans)),
    )
    innermost = members[-1] if sign == "<=" else members[0]
    others = set(members) - {innermost}
    return [pooled if i == innermost else level for i, level in enumerate(levels) if i not in others]
