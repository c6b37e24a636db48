"""Numbers such as -99.99 that stand for a missing value."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fwl.errors import FwlError

if TYPE_CHECKING:
    from fwl.data.read.arrays import Column

_SPEAKS_OF_MISSING = re.compile(r"missing|not available|unavailable|no data", re.IGNORECASE)
# A negative number or a run of nines, but no part of a range or a date.
_MARK = re.compile(r"(?<![\w.-])(?:-\d+(?:[.,]\d+)?|99+(?:[.,]9+)?)(?![\w%]|\.\d)")


def stated_marks(given: Any) -> tuple[float, ...]:
    """The option `missing` as numbers. It may be a number, several, text such as "-99.99,-999", or "none"."""
    if isinstance(given, str):
        given = [] if given.strip().lower() == "none" else re.split(r"[,;\s]+", given.strip())
    try:
        marks = tuple(map(float, given if isinstance(given, Iterable) else [given]))
    except (TypeError, ValueError):
        marks = (math.nan,)
    if isinstance(given, bool) or not all(map(math.isfinite, marks)):
        raise FwlError(f"missing must be the numbers that mark a missing value, such as [-99.99, -999], not {given!r}.")
    return marks


def announced_marks(notes: Sequence[str]) -> dict[float, str]:
    """The marks that the lines around a table speak of, each with the line that does."""
    marks: dict[float, str] = {}
    for position, line in enumerate(notes):
        if _SPEAKS_OF_MISSING.search(line):
            sentence = " ".join(notes[position : position + 2]).replace("\u2212", "-")  # it may run over the line's end
            for mark in _MARK.findall(sentence):
                marks.setdefault(float(mark.replace(",", ".")), line)
    return marks


def spelt(mark: float) -> str:
    """A mark as people type it."""
    return repr(mark).removesuffix(".0")


def is_marked(values: Column, marks: Iterable[float]) -> Column:
    """Which values are one of the marks. They are compared in the column's own type, to which they were rounded."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from fwl.data.read.arrays import strings, try_cast

    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    values = values.cast(pa.large_string() if pa.types.is_string_view(kind) else kind)
    held = [try_cast(strings([spelt(mark)]), values.type) for mark in marks]
    return pc.is_in(values, pa.chunked_array([mark for mark in held if mark is not None], values.type))


def without_marks(values: Column, marks: Sequence[float] | None) -> Column:
    """A column of numbers or ids, with null for the marks."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from fwl.data.raw import is_text

    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    is_number = pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64()) or pa.types.is_decimal(kind)
    if not marks or not (is_number or is_text(kind)):
        return values
    if pa.types.is_string_view(kind):
        values = values.cast(pa.large_string())  # Arrow cannot choose among views
    return pc.if_else(is_marked(values, marks), pa.nulls(1, values.type)[0], values)
