"""Numbers as people type them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.read.arrays import (
    FIRST_FEW,
    Column,
    all_match,
    every,
    first,
    matches,
    null_where,
    scalar,
    some,
    strings,
    try_cast,
)
from fwl.data.read.file import option
from fwl.errors import BadValues

# Marks that mean "missing" in any column, and words that do so among numbers and dates.
MISSING_MARK = r"\.{0,2}|(?i:#?n/a|<na>)|#(?:DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|NV)|\\N"
MISSING_NUMBER = rf"{MISSING_MARK}|(?i:na|n\.a\.|-?nan|nat|null|none)|\.[a-z]"

COMMON_MISSING = ("NA", ".", "#N/A", "N/A", "n/a", "NULL")
_SAMPLE_CELLS = 10_000
_MOST_CATEGORIES_LED_BY_DIGIT = 50  # more of the likes of "12 kg" are measurements
_TOTAL_TOLERANCE = 0.005  # relative; the rows above a total are often rounded
_GROUPING = " '\u2019\u00a0\u202f\u2009"
_CURRENCY = "[$€£¥]"
_INFINITY = r"[-+]?(?i:inf|infinity)"
_OTHER = {".": ",", ",": "."}


def _pattern(decimal: str) -> str:
    """The numbers that can be written with this decimal mark."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER[decimal]}{_GROUPING}]\d{{3}})+"
    with_whole_part = rf"(?:\d+|{grouped})(?:[{decimal}]\d*)?"
    fraction_alone = rf"[{decimal}]\d+"
    exponent = r"(?:[eE][-+]?\d+)?"
    return rf"[-+]?(?:{with_whole_part}|{fraction_alone}){exponent}|{_INFINITY}"


@dataclass(frozen=True)
class Notation:
    """What is known of a file's decimal mark."""

    stated: str | None  # by the user
    shown: frozenset[str]  # by values in the first rows, such as 0.5, that can be read in only one way
    separator: str
    usual: str = "."  # the mark that most of those values have

    @classmethod
    def of(cls, stated: str | None, sample: Iterable[list[str]], separator: str) -> Notation:
        """Gather the evidence from a file's first rows."""
        cells = strings(islice(chain.from_iterable(sample), _SAMPLE_CELLS))
        counts = {mark: pc.sum(only).as_py() or 0 for mark, only in _only_with(cells).items()}
        shown = frozenset(mark for mark, count in counts.items() if count)
        return cls(stated, shown, separator, "," if counts[","] > counts["."] else ".")

    @property
    def decimal(self) -> str:
        """The mark that the file as a whole uses."""
        return self.stated or self.usual

    def is_decimal(self, mark: str) -> bool:
        """Whether `mark` is safely decimal in a column that holds only the likes of 1.234 or 1,234."""
        if self.shown:
            return self.shown == {mark}
        return mark == "." and self.separator != ";"  # semicolons go with decimal commas


@dataclass(frozen=True)
class TextColumn:
    """A column of text, with what a message needs to point at one of its rows."""

    name: str
    values: Column
    place: Callable[[int], str]

    def refusal(self, message: str) -> BadValues:
        """An error that concerns this column alone."""
        return BadValues(message, column=self.name)

    def quote(self, mask: Column) -> str:
        """The first value under `mask` and where it is."""
        index = first(mask)
        return f"{self.values[index].as_py().strip()[:60]!r} in {self.place(index)}"


def parse_numbers(cells: TextColumn, notation: Notation, or_text: bool = False) -> Column | None:
    """Integers or floats, with null for missing. With `or_text`, a column that is plainly text gives None."""
    quick = _plain_numbers(cells.values, notation)
    if quick is not None:
        return quick
    values = pc.utf8_trim_whitespace(cells.values)
    values = null_where(matches(values, MISSING_NUMBER), values)
    if (flags := try_cast(values, pa.bool_())) is not None:
        return flags.cast(pa.int64())
    percent = pc.ends_with(values, "%")
    values = _without_ornament(values)
    readable = {mark: matches(values, _pattern(mark)) for mark in ".,"}
    stray = pc.invert(pc.or_(readable["."], readable[","]))
    if some(stray):
        if or_text and _is_plainly_text(values, stray):
            return None
        as_category = f" If the values are categories, write C({cells.name})." if or_text else ""
        raise cells.refusal(
            f"Column '{cells.name}' should hold numbers but has {cells.quote(stray)}. "
            f"Correct that cell, or empty it if the value is missing.{as_category}"
        )
    decimal = _decimal_mark(cells, values, readable, notation)
    values = pc.replace_substring_regex(values, f"[{_OTHER[decimal]}{_GROUPING}]", "")
    numbers = _cast(pc.replace_substring(values, ",", "."))
    assert numbers is not None
    _check_one_unit(cells, numbers, percent)
    return pc.divide(numbers, scalar(100, pa.float64())) if some(percent) else numbers


def are_plain_floats(texts: Iterable[str], notation: Notation) -> bool:
    """Whether a column's first cells are numbers with a decimal point and no ornament, and not all integers."""
    if notation.decimal != ".":
        return False
    numbers = _plain_numbers(strings(text or None for text in texts), notation)
    return numbers is not None and pa.types.is_floating(numbers.type)


def _plain_numbers(values: Column, notation: Notation) -> Column | None:
    """The quick way, for a column with the file's decimal mark and no ornament."""
    if not notation.stated and not notation.is_decimal(notation.decimal):
        return None
    if notation.decimal == "." and (numbers := _cast(values)) is not None:
        return numbers
    values = null_where(pc.is_in(values, strings(COMMON_MISSING)), values)
    if notation.decimal == ",":
        if some(pc.match_substring(values, ".")):
            return None
        values = pc.replace_substring(values, ",", ".")
    return _cast(pc.ascii_trim_whitespace(values))


def _cast(values: Column) -> Column | None:
    floats = try_cast(values, pa.float64())
    if floats is None:
        return None
    if _are_whole(floats[:FIRST_FEW]) and _are_whole(floats):
        integers = try_cast(values, pa.int64())
        if integers is not None:
            return integers
    return null_where(pc.is_nan(floats), floats)


def _are_whole(floats: Column) -> bool:
    return every(pc.equal(pc.floor(floats), floats))


def _without_ornament(values: Column) -> Column:
    """Drop currency and percent signs, and write every kind of minus as a leading hyphen."""
    if all_match(values, r"[-+]?[\d.,]+"):
        return values
    values = pc.replace_substring_regex(values, "[\u2212\u2013]", "-")
    leading_unit = rf"^([-+(]?){_CURRENCY}\pZ?"  # \pZ is any space; the groups keep a sign or a bracket
    trailing_unit = rf"\pZ?(?:{_CURRENCY}|%)(\)?)$"
    values = pc.replace_substring_regex(values, f"{leading_unit}|{trailing_unit}", r"\1\2")
    in_brackets = r"^\(([\d.,].*)\)$"
    trailing_minus = r"^([\d.,].*)-$"
    return pc.replace_substring_regex(values, f"{in_brackets}|{trailing_minus}", r"-\1\2")


def _only_with(values: Column) -> dict[str, Column]:
    """For each decimal mark, the values that are numbers with it and not with the other."""
    point, comma = matches(values, _pattern(".")), matches(values, _pattern(","))
    return {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}


def _decimal_mark(cells: TextColumn, values: Column, readable: dict[str, Column], notation: Notation) -> str:
    """The column's decimal mark, or a refusal. `readable` says for each mark which values are numbers with it."""
    choose = f"Say which is the decimal mark: {option('decimal', '.')}, or else {option('decimal', ',')}."
    if mark := notation.stated:
        if not every(readable[mark]):
            raise cells.refusal(
                f"Column '{cells.name}' has {cells.quote(pc.invert(readable[mark]))}, which is not a number "
                f"if the decimal mark is '{mark}'. Correct the cell or the option."
            )
        return mark
    possible = [mark for mark in ".," if every(readable[mark])]
    if not possible:
        raise cells.refusal(
            f"Column '{cells.name}' mixes decimal marks: it has {cells.quote(pc.invert(readable[',']))} and "
            f"{cells.quote(pc.invert(readable['.']))}. Write them all one way."
        )
    if len(possible) == 1:
        mark = possible[0]
        # Among 0.5 and 1234.5, a lone 1,234 is as likely a slip of the decimal mark as a thousand.
        doubtful = matches(values, rf"[-+]?\d{{1,3}}[{_OTHER[mark]}]\d{{3}}")
        proof = matches(values, rf".*[{_OTHER[mark]}].*[.,].*")  # as in 1,234.5 or 1,234,567
        if not some(doubtful) or some(proof):
            return mark
    else:
        doubtful = pc.match_substring_regex(values, "[.,]")
        used = [mark for mark in ".," if some(pc.match_substring(values, mark))]
        if not used or (len(used) == 1 and notation.is_decimal(used[0])):
            return used[0] if used else "."
    raise cells.refusal(
        f"Column '{cells.name}' has {cells.quote(doubtful)}, which is ambiguous: "
        f"the mark may be decimal or may group thousands. {choose}"
    )


def _check_one_unit(cells: TextColumn, numbers: Column, percent: Column) -> None:
    is_nonzero = numbers.cast(pa.bool_())  # zero is the same in any unit
    bare = pc.and_not(is_nonzero, percent)
    if some(percent) and some(bare):
        raise cells.refusal(
            f"Column '{cells.name}' mixes percentages and plain numbers: it has {cells.quote(percent)} and "
            f"{cells.quote(bare)}. Write them all one way."
        )
    priced = cells.values.filter(pc.match_substring_regex(cells.values, _CURRENCY))
    signs = pc.unique(pc.replace_substring_regex(priced, f"[^{_CURRENCY[1:]}", "")).to_pylist()
    if len(signs) > 1:
        raise cells.refusal(f"Column '{cells.name}' mixes the currencies {' and '.join(signs)}. Convert them to one.")


def _is_plainly_text(values: Column, stray: Column) -> bool:
    """Mostly words, and not a measurement with a unit that would become a dummy per value."""
    distinct = pc.unique(values)
    led_by_digit = pc.sum(pc.match_substring_regex(distinct, r"^\W*\d")).as_py() or 0
    numbers = pc.count_distinct(values.filter(pc.invert(stray))).as_py()
    words = pc.count_distinct(values.filter(stray)).as_py()
    return bool(pc.mean(stray).as_py() > 0.5 and words > numbers and led_by_digit <= _MOST_CATEGORIES_LED_BY_DIGIT)


def is_total(numbers: Column) -> bool:
    """Whether the last value is the sum of those above it, up to rounding."""
    if len(numbers) < 3 or not numbers[-1].is_valid:
        return False
    last = numbers[-1].as_py()
    above = pc.sum(numbers[:-1]).as_py() or 0
    return bool(last != 0 and abs(last - above) <= _TOTAL_TOLERANCE * abs(last))


TOTAL_LABEL = re.compile(r"\W*((grand|sub)\W?)?(totals?|totale|sum|summe|gesamt|all)\b.{0,20}", re.IGNORECASE)
