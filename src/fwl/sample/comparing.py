"""Comparing a variable with a value or with another variable, whichever of numbers, text and times they hold."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.data.ids import factorize
from fwl.data.numbers import NumericView
from fwl.data.raw import Raw, decoded, kind_of, to_arrow, to_list, to_raw
from fwl.errors import FwlError, listing
from fwl.sample.time_values import time_values

if TYPE_CHECKING:
    import pandas as pd

_OPERATORS = {"==": operator.eq, "<": operator.lt, "<=": operator.le}
_DATE_LIKE = re.compile(
    r"\d+[-/ a-z]+\d|\d+\.\d+\.\d|(q[1-4]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d", re.IGNORECASE
)
_WITH_YEAR = re.compile(r".*(?<!\d)(19|20)\d\d(?!\d)")
# Text that names a stretch of time, and how long that is, as pandas calls it.
_SPANS = ((r"\d{4}", "Y"), (r"\d{4}\W?[Qq]\d", "Q"), (r"\d{4}[-/Mm]\d\d?|[A-Za-z]+\W*\d{4}", "M"), (r"[^:]*", "D"))


@dataclass(frozen=True)
class Side:
    """One side of a comparison. Text and times are compared once for each label, and not for each row."""

    name: str
    entries: Raw  # one for each row, or for each code
    codes: np.ndarray | None = None  # each row's entry, or -1
    typed: Any = None  # the value, if the side is no variable

    @classmethod
    def of_column(cls, name: str, raw: Raw) -> Side:
        """The side for a variable's values."""
        if kind_of(raw) == "number":
            return cls(name, raw)
        ids = factorize(raw)
        return cls(name, ids.labels[0], ids.codes)

    @classmethod
    def of_value(cls, value: Any) -> Side:
        """The side for a number or text."""
        return cls(str(value), to_raw([value], "where") if isinstance(value, str) else np.array([value]), typed=value)

    @property
    def kind(self) -> str:
        """Whether it holds numbers, text or times, be they categories or not."""
        return kind_of(self.plain)

    @property
    def plain(self) -> Raw:
        """The entries, with categories as their values."""
        return self.entries if isinstance(self.entries, np.ndarray) else decoded(self.entries)

    def by_row(self, results: np.ndarray) -> np.ndarray:
        """Results by entry, for each row. That of a missing value is arbitrary."""
        return results if self.codes is None else results.take(self.codes, mode="clip")


def missing_rows(raw: Raw) -> np.ndarray:
    """The rows that have no value. An infinite number is a value."""
    if kind_of(raw) == "number":
        return np.isnan(raw if isinstance(raw, np.ndarray) else NumericView(raw).at(None))
    return factorize(raw).codes < 0


def compare(left: Side, symbol: str, right: Side, dayfirst: bool | None) -> np.ndarray:
    """Each row's result, which is arbitrary where a value is missing."""
    function = _OPERATORS[symbol]
    first, second = _comparable(left, right, dayfirst, in_order=symbol != "==")
    if left.typed is None and right.typed is None:
        return np.asarray(function(left.by_row(first), right.by_row(second)), bool)
    if left.typed is None:
        if symbol != "<":
            _refuse_vague_time(left, first, right, second)
        return left.by_row(np.asarray(function(first, _scalar(second)), bool))
    if symbol != "<=":
        _refuse_vague_time(right, second, left, first)
    return right.by_row(np.asarray(function(_scalar(first), second), bool))


def among(side: Side, choices: Sequence[Any], dayfirst: bool | None) -> np.ndarray:
    """Whether each row has one of some values."""
    if side.kind == "number" and not any(isinstance(choice, str) for choice in choices):
        numbers = _numbers(side)
        return side.by_row(np.isin(numbers, np.array(choices, numbers.dtype if numbers.dtype.kind == "f" else None)))
    if side.kind == "text" and all(isinstance(one, str) and not _DATE_LIKE.match(one) for one in choices):
        wanted = set(choices)
        return side.by_row(np.array([label in wanted for label in to_list(side.plain)], bool))
    by_entry, found = replace(side, codes=None), np.zeros(len(side.entries), bool)
    for choice in choices:
        found |= compare(by_entry, "==", Side.of_value(choice), dayfirst)
    return side.by_row(found)


def _scalar(values: np.ndarray) -> Any:
    """The one value. A Python number takes a column's precision, so that 0.1 equals a single-precision 0.1."""
    return values[0].item() if values.dtype.kind in "biuf" else values[0]


def _refuse_vague_time(variable: Side, times: np.ndarray, value: Side, start: np.ndarray) -> None:
    """Refuse a day, month, quarter or year if it matters whether all of it or its first moment is meant."""
    span = next((span for pattern, span in _SPANS if re.fullmatch(pattern, value.name)), None)
    if start.dtype.kind != "M" or span is None:
        return
    import pandas as pd

    period = pd.Timestamp(start[0]).to_period(span)
    after = (period + 1).start_time
    if ((times > start[0]) & (times < after.to_datetime64())).any():
        raise FwlError(
            f"In where=, '{value.name}' may mean all of that time or its first moment, and '{variable.name}' has "
            f"values between. Compare with >= or <, against '{period.start_time:%Y-%m-%d}' or '{after:%Y-%m-%d}'."
        )


def _comparable(left: Side, right: Side, dayfirst: bool | None, *, in_order: bool) -> tuple[np.ndarray, np.ndarray]:
    """The entries of both sides in one type."""
    kinds = {left.kind, right.kind}
    if kinds == {"number", "time"}:
        dates = left if left.kind == "time" else right
        raise FwlError(
            f"In where=, '{dates.name}' holds dates, and is compared with a number. Put a date in quotes, as in "
            f"{dates.name} >= '2020-01-31', or use {dates.name}.dt.year."
        )
    if "number" in kinds:
        return _numbers(left), _numbers(right)
    if "time" in kinds:
        return _in_one_zone(_times(left, dayfirst), _times(right, dayfirst))
    first, second = (np.array(to_list(side.plain), object) for side in (left, right))
    if (any if in_order else all)(_some_match(_DATE_LIKE, labels) for labels in (second, first)):
        try:
            return _in_one_zone(_times(left, dayfirst), _times(right, dayfirst))
        except FwlError:
            # As text, 1/2/2021 is before 9/2/2020 and differs from 2021-01-02. Codes such as 10-20 are no dates.
            have_years = _some_match(_WITH_YEAR, first) and _some_match(_WITH_YEAR, second)
            if in_order or (have_years and set(first).isdisjoint(second)):
                raise
    if in_order and right.typed is not None and kind_of(left.entries) == "category":
        return np.arange(len(first)), _position(right, left)
    if in_order and left.typed is not None and kind_of(right.entries) == "category":
        return _position(left, right), np.arange(len(second))
    return first, second


def _some_match(pattern: re.Pattern[str], labels: np.ndarray) -> bool:
    return any(pattern.match(str(label)) for label in labels)


def _position(value: Side, categories: Side) -> np.ndarray:
    """Where a value lies in a declared order."""
    labels = to_list(categories.plain)
    if value.typed not in labels:
        raise FwlError(
            f"In where=, '{value.name}' is not among the categories of '{categories.name}': {listing(labels)}."
        )
    return np.array([labels.index(value.typed)])


def _numbers(side: Side) -> np.ndarray:
    """Numbers in their own type, so that long ids stay exact. Text must spell numbers."""
    entries = side.plain
    if isinstance(entries, np.ndarray):
        return entries
    if kind_of(entries) == "number":
        is_plain = str(entries.type).startswith(("int", "uint", "float", "double"))
        if str(entries.type).startswith("decimal"):  # by way of text, as Arrow's own cast misses 0.3 by a bit
            entries = entries.cast("string").cast("double")
        return np.concatenate(NumericView(entries).arrays) if is_plain else NumericView(entries).at(None)
    labels = to_list(entries)
    try:
        return np.array([int(label) if label.isdigit() else float(label) for label in labels])
    except ValueError as error:
        word = str(error).rpartition(": ")[2]
        if side.typed is not None:
            raise FwlError(f"In where=, {word} is compared with a column of numbers. Write it as a number.") from None
        raise FwlError(
            f"In where=, '{side.name}' holds text such as {word}, and is compared with numbers. Put text in quotes."
        ) from None


def _times(side: Side, dayfirst: bool | None) -> pd.DatetimeIndex:
    import pandas as pd

    entries = to_arrow(side.plain)
    if kind_of(entries) == "text":
        is_year = side.typed is not None and re.fullmatch(r"\d{4}(\d{4})?", side.name)
        if is_year:
            return pd.DatetimeIndex([pd.Timestamp(side.name)])
        entries = to_arrow(time_values(entries, side.name if side.typed is None else "where=", dayfirst))
    if not str(entries.type).startswith(("date", "timestamp")):
        raise FwlError(f"In where=, '{side.name}' is compared as a date, but is none. Write one as in '2020-01-31'.")
    return pd.DatetimeIndex(entries.to_pandas(date_as_object=False))


def _in_one_zone(first: pd.DatetimeIndex, second: pd.DatetimeIndex) -> tuple[np.ndarray, np.ndarray]:
    """Times on one clock. A time with no zone is read on that of the other side."""
    if first.tz is not None and second.tz is not None:
        first, second = first.tz_convert("UTC"), second.tz_convert("UTC")
    return first.tz_localize(None).to_numpy(), second.tz_localize(None).to_numpy()
