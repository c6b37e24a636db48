"""Times typed as text, turned into values that sort by time."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING

from fwl.data.read.date_spellings import ORDERS, read_moment
from fwl.data.read.file import option
from fwl.errors import FwlError

if TYPE_CHECKING:
    import pyarrow as pa

_DAY = r"(?:0[1-9]|[12]\d|3[01])"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_YEAR = r"(?:19|20)\d\d"
_WIDEST_SHORT_YEARS = 75  # two-digit years that span more have probably wrapped round a century


def parse_times(
    values: pa.Array | pa.ChunkedArray,
    name: str,
    dayfirst: bool | None = None,
    place: Callable[[int], str] | None = None,
) -> pa.Array:
    """Numbers, dates or timestamps for the text of column `name`, with null for missing.

    A period becomes its first day. `place` says where a row is, for a refusal.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    from fwl.data.read.arrays import first, matches, null_where, scalar, strings
    from fwl.data.read.numbers import MISSING_NUMBER

    texts = pc.utf8_trim_whitespace(values.cast(pa.string()))
    encoded = pc.dictionary_encode(texts)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    levels = null_where(matches(encoded.dictionary, MISSING_NUMBER), encoded.dictionary)

    def quote(text: str) -> str:
        return repr(text[:60]) + (f" in {place(first(pc.equal(texts, scalar(text))))}" if place else "")

    levels = _with_separators(levels)
    times = _standard(levels)
    if times is None:
        rewritten = levels.to_pylist()
        typed_as = dict(zip(rewritten, encoded.dictionary.to_pylist(), strict=True))
        iso = _moments([text for text in typed_as if text], name, dayfirst, lambda text: quote(typed_as[text]))
        times = _standard(strings(iso.get(text) for text in rewritten))
    if times is None:
        raise FwlError(f"Column '{name}' mixes times with and without a time zone. Write them all one way.")
    return times.take(encoded.indices)


def _with_separators(levels: pa.Array) -> pa.Array:
    """Rewrite what would pass for numbers but sort wrongly: 31012024, 01.2024, and 2024.9 before 2024.10."""
    import pyarrow.compute as pc

    from fwl.data.read.arrays import all_match, matches, some

    if all_match(levels, rf"{_DAY}{_DAY}{_YEAR}"):
        return pc.replace_substring_regex(levels, r"^(..)(..)", r"\1/\2/")
    year_first = all_match(levels, rf"{_YEAR}\.{_MONTH}") and some(matches(levels, r".*\.1[0-2]"))
    if year_first and some(matches(levels, r".*\.0[1-9]")):
        return levels  # padded months sort as numbers, even where 2024.10 has lost its zero
    if year_first or all_match(levels, rf"{_MONTH}\.{_YEAR}"):
        return pc.replace_substring(levels, ".", "/")
    if all_match(levels, r"\d{4}[-/:]\d\d?") and not all_match(levels, rf"\d{{4}}.{_MONTH}"):
        # Weeks, or fiscal years such as 2019-20.
        padded = pc.replace_substring_regex(levels, r"\D(\d)$", r"0\1")
        return pc.replace_substring_regex(padded, r"\D", "")
    return levels


def _standard(levels: pa.Array) -> pa.Array | None:
    """Numbers and ISO 8601, which Arrow reads."""
    import pyarrow as pa

    from fwl.data.read.arrays import try_cast

    stamps = [pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")]
    attempts = (try_cast(levels, kind) for kind in (pa.int64(), pa.float64(), pa.date32(), *stamps))
    return next((times for times in attempts if times is not None), None)


def _moments(texts: list[str], name: str, dayfirst: bool | None, quote: Callable[[str], str]) -> dict[str, str]:
    """The ISO spelling of each text, under the one order of day, month and year that fits them all."""
    orders = ORDERS if dayfirst is None else ["dmy" if dayfirst else "mdy"]
    readings = [_read_all(texts, order) for order in orders]
    complete = [reading for reading in readings if len(reading) == len(texts)]
    if not complete:
        stray = texts[max(map(len, readings))]  # where the order that got furthest stopped
        fits_alone = any(read_moment(stray, order) for order in ORDERS)
        cause = "whose day and month are the other way round" if fits_alone else "which is not a date"
        raise FwlError(
            f"Column '{name}' should hold times but has {quote(stray)}, {cause}. "
            "Write times one way, such as 2024-01-31, 2024Q1 or plain numbers."
        )
    moments = complete[0]
    for other in complete[1:]:
        for text, one, another in zip(texts, moments, other, strict=True):
            if one != another:
                raise FwlError(
                    f"Column '{name}' has {quote(text)}, which is ambiguous: it may be {one:%d %B %Y} or "
                    f"{another:%d %B %Y}. Say whether the day comes first: {option('dayfirst', True)}, "
                    f"or else {option('dayfirst', False)}."
                )
    years = [moment.year for text, moment in zip(texts, moments, strict=True) if not re.search(r"\d{4}", text)]
    if years and max(years) - min(years) > _WIDEST_SHORT_YEARS:
        raise FwlError(f"Column '{name}' has two-digit years whose century is ambiguous. Write them with four digits.")
    days_only = all(moment.tzinfo is None and moment.time() == datetime.min.time() for moment in moments)
    return {
        text: (moment.date() if days_only else moment).isoformat() for text, moment in zip(texts, moments, strict=True)
    }


def _read_all(texts: list[str], order: str) -> list[datetime]:
    """The moments up to the first text that does not fit."""
    moments = []
    for text in texts:
        if (moment := read_moment(text, order)) is None:
            break
        moments.append(moment)
    return moments
