"""The same ids in two types: dates and timestamps, a frame's values and a CSV's text."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.raw import Raw, decoded, kind_of, to_arrow
from fwl.data.read import parse_times
from fwl.data.read.arrays import try_cast
from fwl.errors import FwlError


def in_one_type(fitted: Raw, new: Raw, name: str, dayfirst: bool | None) -> tuple[Raw, Raw]:
    """Two columns of labels, converted so that labels which mean the same are equal."""
    known, wanted = decoded(to_arrow(fitted)), decoded(to_arrow(new))
    kinds = {kind_of(known), kind_of(wanted)}
    if not len(known) or not len(wanted):
        return (known, known[:0]) if len(known) else (wanted[:0], wanted)
    if kinds == {"text"}:
        return _texts(known, wanted)
    if kinds == {"number"}:
        return _flags_as_numbers(known), _flags_as_numbers(wanted)
    if kinds == {"text", "number"}:
        # A file's ids are read as numbers where that loses nothing, so the same ids may be text in another file.
        texts = known.cast(pa.large_string()), wanted.cast(pa.large_string())
        flags = pa.bool_() in (known.type, wanted.type)
        return (pc.utf8_lower(texts[0]), pc.utf8_lower(texts[1])) if flags else texts
    if _is_moment(known) or _is_moment(wanted):
        return _on_one_clock(_fitted_moments(known, name), _moments(wanted, name, dayfirst))
    return known, wanted


def _flags_as_numbers(labels: pa.ChunkedArray) -> pa.ChunkedArray:
    return labels.cast(pa.int8()) if labels.type == pa.bool_() else labels


def _texts(known: pa.ChunkedArray, wanted: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """One program writes a day as 2024-01-31, and another as 2024-01-31 00:00:00."""
    if not (pa.types.is_large_string(known.type) and pa.types.is_large_string(wanted.type)):
        return known, wanted
    known_times, wanted_times = try_cast(known, pa.timestamp("us")), try_cast(wanted, pa.timestamp("us"))
    if known_times is None or wanted_times is None or len(known_times.unique()) < len(known.unique()):
        return known, wanted
    return known_times, wanted_times


def _is_moment(labels: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_timestamp(labels.type) or pa.types.is_date(labels.type))


def _fitted_moments(known: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """The options that the fit's file was read with are not known here, so advice to give one would not help."""
    try:
        return _moments(known, name, dayfirst=None)
    except FwlError:
        raise FwlError(
            f"'{name}' has another type here than in the fit: dates here, and the likes of {known[0].as_py()!r} there, "
            "which cannot all be read as dates in just one way. Give both the same type."
        ) from None


def _moments(labels: pa.ChunkedArray, name: str, dayfirst: bool | None) -> pa.ChunkedArray:
    """Dates or timestamps, from themselves or from text."""
    if _is_moment(labels):
        return labels
    times = pa.chunked_array([parse_times(labels, name, dayfirst)]) if kind_of(labels) == "text" else labels
    if not _is_moment(times) or times.null_count:
        example = labels.filter(times.is_null()) if times.null_count else labels
        raise FwlError(
            f"'{name}' has another type here than in the fit: dates in one, and {example[0].as_py()!r} in the other. "
            "Convert both to dates."
        )
    return times


def _on_one_clock(known: pa.ChunkedArray, wanted: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Two zones are compared by the instant. A time with no zone is compared with the other's wall clock."""
    zoned = [getattr(side.type, "tz", None) is not None for side in (known, wanted)]

    def convert(times: pa.ChunkedArray, has_zone: bool) -> pa.ChunkedArray:
        if has_zone and not all(zoned):
            times = pc.local_timestamp(times)
        zone = "UTC" if all(zoned) else None
        # Microseconds reach the year 9999, which stands for "no end" in many databases.
        coarse = try_cast(times, pa.timestamp("us", zone))
        return times.cast(pa.timestamp("ns", zone)) if coarse is None else coarse

    return convert(known, zoned[0]), convert(wanted, zoned[1])
