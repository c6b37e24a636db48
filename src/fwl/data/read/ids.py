"""Ids and categories, which stay text unless numbers lose nothing."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.raw import Raw, is_text
from fwl.data.read.arrays import Column, all_match, every, matches, null_where, scalar, some, strings, try_cast
from fwl.data.read.file import option
from fwl.data.read.numbers import MISSING_MARK, MISSING_NUMBER, TextColumn
from fwl.errors import FwlError, warn

# Missing values to R, pandas and databases, but also Namibia and a ticker or two.
DOUBTFUL_WORDS = ("NA", "NaN", "nan", "NULL", "null")

_ROUNDED = r"\d[.,]\d{1,5}E\+1[1-9]"
_ANY_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_INTEGER = r"(?:0|-?[1-9]\d*)(?:\.0+)?"
_DECIMAL = r"-?(?:(?:0|[1-9]\d*)(?:\.\d+)?|\.\d+)(?:[eE][-+]\d+)?"


def parse_ids(
    cells: TextColumn, na: str | None, missing_by_quoting: Callable[[str], Column | None], *, as_text: bool = False
) -> Column:
    """Trimmed text with null for missing; or, unless `as_text`, numbers if they tell the same ids apart."""
    if not as_text and (integers := _plain_integers(cells.values)) is not None:
        return integers
    encoded = pc.dictionary_encode(cells.values).combine_chunks()
    levels = _normalised(pc.utf8_trim(encoded.dictionary, " \t\r\n\0\xa0"))
    if some(matches(levels, _ROUNDED)):
        raise FwlError(
            f"Column '{cells.name}' has {cells.quote(pc.match_substring_regex(cells.values, _ROUNDED))}, a long id "
            "that a spreadsheet has rounded, so different ids now look alike. Export the column as text."
        )
    among_numbers = null_where(matches(levels, MISSING_NUMBER), levels)
    if among_numbers.null_count < len(levels) and all_match(among_numbers, r"[-+]?\d[\d.,:/ -]*(?:[eE][-+]\d+)?"):
        return (among_numbers if as_text else as_numbers_if_lossless(among_numbers)).take(encoded.indices)
    levels = null_where(matches(levels, MISSING_MARK), levels)
    _notice_near_twins(cells.name, levels)
    ids = levels.take(encoded.indices)
    for word in DOUBTFUL_WORDS if na != "id" else ():
        if not some(pc.equal(levels, scalar(word))):
            continue
        is_word = pc.equal(ids, scalar(word))
        missing = is_word if na == "missing" else missing_by_quoting(word)
        if missing is None:
            raise FwlError(
                f"Column '{cells.name}' has {cells.quote(is_word)}, which is ambiguous among text: it may be a "
                f"missing value or a real id. Say which: {option('na', 'missing')}, or else {option('na', 'id')}."
            )
        ids = null_where(missing, ids)
    return ids


def _plain_integers(texts: Column) -> Column | None:
    """The quick way, for ids that are all digits with no leading zero."""
    if texts.null_count == len(texts) or not every(pc.ascii_is_decimal(texts)):
        return None
    is_long = pc.greater(pc.binary_length(texts), scalar(1, pa.int32()))
    if some(pc.and_(is_long, pc.starts_with(texts, "0"))):
        return None
    return try_cast(texts, pa.int64())


def as_folder_keys(texts: Column) -> Column:
    """The values of `key=value` folders in the type that they were written from, where their text shows it."""
    if texts.null_count == len(texts):
        return texts
    if all_match(texts, "true|false|True|False|TRUE|FALSE"):
        return texts.cast(pa.bool_())
    if all_match(texts, r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?"):
        times = try_cast(texts, pa.timestamp("ns"))
        return texts if times is None else times
    return as_numbers_if_lossless(texts)


def as_numbers_if_lossless(texts: Column) -> Column:
    """Numbers, unless they would merge `01` with `1` or `1.1` with `1.10`, or round a long id."""
    if all_match(texts, _INTEGER):
        integers = try_cast(_without_zero_fraction(texts), pa.int64())
        return texts if integers is None else integers
    if all_match(texts, _DECIMAL):
        floats = texts.cast(pa.float64())
        if pc.count_distinct(floats).equals(pc.count_distinct(_without_zero_fraction(texts))):
            return floats
    return texts


def needs_its_spelling(labels: Raw) -> bool:
    """Whether some labels are text such as `1.10` or `007`, among which a number could be taken for the wrong one."""
    if isinstance(labels, np.ndarray) or not is_text(labels.type):
        return False
    texts = labels.cast(pa.large_string())
    return some(pc.and_not(matches(texts, _ANY_NUMBER), matches(texts, r"0|-?[1-9]\d*")))


def _without_zero_fraction(texts: Column) -> Column:
    """pandas writes 7 as 7.0 once its column has a missing value."""
    return pc.replace_substring_regex(texts, r"\.0+$", "") if some(pc.ends_with(texts, "0")) else texts


def _normalised(levels: pa.Array) -> pa.Array:
    """An accent is the same however it is stored, and so is a space."""
    if every(pc.string_is_ascii(levels)):
        return levels
    return strings(unicodedata.normalize("NFC", level).replace("\xa0", " ") for level in levels.to_pylist())


def _notice_near_twins(name: str, levels: pa.Array) -> None:
    levels = pc.unique(levels.drop_null())
    folded = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(levels, "NFKD")), ".")
    if pc.count_distinct(folded).as_py() == len(levels):
        return
    seen: dict[str, str] = {}
    for key, level in zip(folded.to_pylist(), levels.to_pylist(), strict=True):
        if seen.setdefault(key, level) != level:
            warn(f"Column '{name}' has both {seen[key]!r} and {level!r}, which count as different ids.")
            return
