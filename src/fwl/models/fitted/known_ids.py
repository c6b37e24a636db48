"""Finding new rows' ids among those of a fit. The indexes are built once, so that a few rows cost little."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwl.data.ids import Ids
from fwl.data.raw import Raw, decoded, is_text, kind_of, present, shared_values, take, to_arrow, to_list
from fwl.data.read.date_spellings import ORDERS, read_moment
from fwl.data.read.ids import needs_its_spelling
from fwl.errors import BadValues
from fwl.formula.variable import KeptGaps, Variable
from fwl.sample.gaps import codes_among
from fwl.sample.values import Values

# Whole numbers are looked up in a table of their range if that is no longer than this, or than so many times them.
_SHORT_RANGE, _RANGE_PER_NUMBER = 1 << 16, 16
# From here on, a type of float cannot tell all whole numbers apart.
_LONGEST_IDS = {pa.float32(): 2**24, pa.float64(): 2**53}


class WholeNumbers:
    """The positions of some distinct 64-bit integers."""

    def __init__(self, numbers: np.ndarray) -> None:
        self._low, span = int(numbers.min()), int(numbers.max()) - int(numbers.min()) + 1
        self._table = None
        if span <= max(_SHORT_RANGE, _RANGE_PER_NUMBER * len(numbers)):
            self._table = np.full(span + 1, -1, np.int32)  # the last entry stands for all beyond the range
            self._table[numbers - self._low] = np.arange(len(numbers))
        else:
            self._order = np.argsort(numbers).astype(np.int32)
            self._sorted = numbers[self._order]

    def find(self, numbers: np.ndarray) -> np.ndarray:
        """The position of each; -1 if it is not there."""
        if self._table is not None:
            # Seen as unsigned, a number below the range lies far above it.
            places = np.subtract(numbers, self._low, dtype=np.int64).view(np.uint64)
            return self._table.take(np.minimum(places, len(self._table) - 1, out=places).view(np.int64))
        places = np.minimum(self._sorted.searchsorted(numbers), len(self._sorted) - 1)
        return np.where(self._sorted.take(places) == numbers, self._order.take(places), np.int32(-1))


class KnownKey:
    """The levels of a key, each given by its ids' positions among their `counts` of labels."""

    def __init__(self, positions: Sequence[np.ndarray], counts: Sequence[int]) -> None:
        self._counts, self._steps = counts, []
        codes = positions[0]
        for own, count in zip(positions[1:-1], counts[1:-1], strict=True):
            pairs, codes = np.unique(codes * count + own, return_inverse=True)
            self._steps.append(WholeNumbers(pairs))
        self._steps.append(WholeNumbers(codes * counts[-1] + positions[-1] if len(positions) > 1 else codes))

    def find(self, positions: Sequence[np.ndarray]) -> np.ndarray:
        """Each row's level, from its ids' positions; -1 if one of those is, or if the fit had no such level."""
        codes = positions[0]
        if len(positions) == 1:
            return self._steps[0].find(codes)
        for own, count, step in zip(positions[1:], self._counts[1:], self._steps, strict=True):
            codes = step.find(np.where((codes | own) < 0, -1, codes.astype(np.int64) * count + own))
        return codes


class KnownId:
    """The labels of one id."""

    def __init__(self, variable: Variable, labels: Raw) -> None:
        self._variable, self._labels, self._arrow = variable, labels, to_arrow(labels)
        self._numbers = WholeNumbers(_values(self._arrow).astype(np.int64)) if _is_whole(self._arrow.type) else None
        # Text that spells times may spell the same ones in another way.
        self._spells_times = is_text(self._arrow.type) and bool(_readings(self._arrow[:1]))
        is_words = is_text(self._arrow.type) and not self._spells_times
        self._words = self._arrow.cast(pa.large_string()).combine_chunks() if is_words else None
        self._needs_spelling = needs_its_spelling(labels)
        # Each program has its own case for truth values.
        few = [word.lower() for word in to_list(self._arrow[:3])] if is_words else []
        self._spells_truth = sorted(few) in (["false"], ["true"], ["false", "true"])

    def find(self, values: Values) -> np.ndarray:
        """Each row's position among the labels; -1 if its id is missing or is not there."""
        found = self._find(values)
        if self._needs_spelling and (found.min() < 0 or values.kind(self._variable) != "text"):
            self._refuse_lost_spellings(decoded(to_arrow(values.ids(self._variable).compact().labels[0])))
        return found

    def _find(self, values: Values) -> np.ndarray:
        variable, raw = self._variable, values.single(self._variable)
        if variable.kept_gaps is KeptGaps.NONE:
            if (found := self._find_alike(raw)) is not None:
                return found
            ids = values.ids(variable)
            if ids.size and (found := self._find_alike(decoded(to_arrow(ids.labels[0])))) is not None:
                return np.append(found, np.int32(-1)).take(ids.codes)
        kind = decoded(to_arrow(raw)[:0]).type
        self._refuse_rounded(decoded(to_arrow(values.ids(variable).labels[0])), kind)
        found = codes_among(values, (variable,), (self._labels_beside(kind),))
        self._refuse_near_misses(values.ids(variable), found)
        return found

    def _find_alike(self, raw: Raw) -> np.ndarray | None:
        """The quick way, for values that are equal to a label only if they are the same. None for any others."""
        arrow, own = to_arrow(raw), self._arrow.type
        if self._words is not None and is_text(arrow.type):
            words, known_words = arrow.cast(pa.large_string()), self._words
            if self._spells_truth:
                words, known_words = pc.utf8_lower(words), pc.utf8_lower(known_words)
            places = pc.index_in(words, value_set=known_words)
            found = _values(places)
            return found if (known := present(places)) is None else np.where(known, found, np.int32(-1))
        both_integers = pa.types.is_integer(own) and pa.types.is_integer(arrow.type)
        if self._numbers is None or not _is_whole(arrow.type) or not (both_integers or arrow.type == own):
            return None
        found = self._numbers.find(_values(arrow))
        return found if (known := present(arrow)) is None else np.where(known, found, np.int32(-1))

    def _labels_beside(self, kind: pa.DataType) -> Raw:
        """The labels, rounded to single precision if the new values are."""
        narrows = (kind, self._arrow.type) == (pa.float32(), pa.float64())
        return self._arrow.cast(kind) if narrows and self._variable.kept_gaps is KeptGaps.NONE else self._labels

    def _refuse_rounded(self, new: pa.ChunkedArray, kind: pa.DataType) -> None:
        """Refuse long ids that only one side holds as floats, in which several are one. `kind` is the new rows'."""
        if kind == self._arrow.type or not len(new) or "time" in (kind_of(new), kind_of(self._arrow)):
            return
        for labels, own in ((new, kind), (self._arrow, self._arrow.type)):
            if own in _LONGEST_IDS and _largest(labels) >= _LONGEST_IDS[own]:
                raise self._mismatch(f"ids from {_LONGEST_IDS[own]:,} up are rounded in floats of {own.bit_width} bits")

    def _refuse_near_misses(self, ids: Ids, found: np.ndarray) -> None:
        """Refuse ids that seem new only because of their type: 7 for "007", or numbers for words."""
        unseen = np.unique(ids.codes[(found < 0) & (ids.codes >= 0)])
        new = decoded(to_arrow(take(ids.labels[0], unseen)))
        kinds = {kind_of(new), kind_of(self._arrow)}
        if len(new) and self._spells_times and is_text(new.type):
            self._refuse_other_spellings(new)
        if not len(new) or kinds not in ({"number"}, {"number", "text"}):
            return
        known_numbers, new_numbers = _as_numbers(self._arrow), _as_numbers(new)
        if kinds == {"number"}:  # the fit's fractions may have been in single precision
            known_numbers[known_numbers % 1 == 0] = np.nan
            with np.errstate(over="ignore"):
                new_numbers = new_numbers.astype(np.float32)
        _, there, here = np.intersect1d(known_numbers, new_numbers, return_indices=True)
        if not len(here):
            both_numeric = np.isfinite(known_numbers).any() and np.isfinite(new_numbers).any()
            if kinds == {"number"} or both_numeric or found.max() >= 0:
                return
            there = here = np.zeros(1, np.intp)
        (own,), (known,) = to_list(take(new, here[:1])), to_list(take(self._arrow, there[:1]))
        raise self._mismatch(f"{own!r} here, and {known!r} there")

    def _refuse_lost_spellings(self, new: pa.ChunkedArray) -> None:
        """Refuse a number that two labels spell, and text that is what a spreadsheet or pandas leaves of "007"."""
        for label in to_list(new):
            known = self._spellings.get(_exact_number(str(label)), [])
            if not isinstance(label, str) and len(known) > 1:
                raise self._mismatch(f"{label!r} here, and both {known[0]!r} and {known[1]!r} there")
            is_unseen_text = isinstance(label, str) and known and label not in known
            if is_unseen_text and (len(label) < len(known[0]) or label.endswith(".0")):
                raise self._mismatch(f"{label!r} here, and {known[0]!r} there")

    def _refuse_other_spellings(self, new: pa.ChunkedArray) -> None:
        """Refuse text that may be a known date. Both sides are read in one order of day and month, if one fits."""
        known, here = self._known_readings, _readings(new)
        for own_order, order in [(one, one) for one in here if one in known] or product(here, known):
            for moment, text in here[own_order].items():
                if moment in known[order]:
                    raise BadValues(
                        f"'{self._variable.name}' spells a date as {text!r} here, and as {known[order][moment]!r} in "
                        "the fit. Spell them alike, or convert both to dates.",
                        column=self._variable.name,
                    )

    @cached_property
    def _spellings(self) -> dict[Decimal | None, list[str]]:
        """The labels, which must be text, by the number that they spell."""
        spellings: dict[Decimal | None, list[str]] = {}
        for label in to_list(self._arrow):
            if (number := _exact_number(label)) is not None:
                spellings.setdefault(number, []).append(label)
        return spellings

    @cached_property
    def _known_readings(self) -> dict[str, dict[datetime | None, str]]:
        return _readings(self._arrow)

    def _mismatch(self, detail: str) -> BadValues:
        name = self._variable.name
        return BadValues(
            f"'{name}' has another type here than in the fit, and its ids cannot be matched safely: {detail}. Give it "
            "the same type in both.",
            column=name,
        )


def _is_whole(kind: pa.DataType) -> bool:
    """Whether a type's values lie in memory as integers that fit 64 bits with a sign."""
    return bool(pa.types.is_temporal(kind) and not pa.types.is_interval(kind)) or (
        pa.types.is_integer(kind) and kind != pa.uint64()
    )


def _values(column: pa.ChunkedArray) -> np.ndarray:
    return shared_values(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())


def _readings(labels: pa.ChunkedArray) -> dict[str, dict[datetime | None, str]]:
    """For each order of day, month and year under which all the texts are times: the text of each time."""
    readings = {order: {read_moment(text, order): text for text in to_list(labels)} for order in ORDERS}
    return {order: texts for order, texts in readings.items() if None not in texts}


def _largest(labels: pa.ChunkedArray) -> float:
    """The size of the largest float, leaving aside those that stand for gaps."""
    sizes = np.abs(_values(labels), dtype=float)
    return float(sizes.max(initial=0, where=sizes < sys.float_info.max / 2))


def _exact_number(text: str) -> Decimal | None:
    with suppress(ArithmeticError):
        return number if (number := Decimal(text)).is_finite() else None
    return None


def _as_numbers(labels: pa.ChunkedArray) -> np.ndarray:
    """The number that each label is or spells; NaN if there is none."""
    numbers = np.full(len(labels), np.nan)
    for position, label in enumerate(to_list(labels)):
        with suppress(ValueError):
            numbers[position] = float(label)
    return numbers
