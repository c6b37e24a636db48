"""Ids to integer codes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from fwl.data.numbers import NumericView
from fwl.data.raw import Raw, concatenate, kind_of, present, shared_values, sort_order, take, to_arrow
from fwl.errors import DataChanged, FwlError

if TYPE_CHECKING:
    import pyarrow as pa

# Scattered whole numbers are looked up in a table of their range, not hashed, if that is short enough to stay cached.
_MOST_TABLE_ENTRIES = 1 << 20
_MOST_TABLE_ENTRIES_PER_ROW = 16
_ENOUGH_PER_CODE = 64


@dataclass(frozen=True, eq=False)
class Ids:
    """A code per row, in memory of our own, and what each code stands for."""

    codes: np.ndarray  # int32; -1 where missing
    labels: tuple[Raw, ...]  # a column per id that was crossed, a row per code; some codes may be unused
    complete: bool = True  # no code is -1

    @property
    def size(self) -> int:
        """The number of codes."""
        return len(self.labels[0])

    def at(self, rows: np.ndarray | None) -> Ids:
        """The ids of some rows (all, if None), none of which is missing."""
        return self if rows is None else Ids(self.codes.take(rows), self.labels)

    def compact(self, in_use: np.ndarray | None = None) -> Ids:
        """Renumber complete ids so that every code is in use. `in_use`, those codes in rising order, saves a pass."""
        if in_use is None:
            in_use = _codes_in_use(self.codes, self.size)
        if len(in_use) == self.size:
            return self
        return Ids(_renumbered(self.codes, in_use, self.size), tuple(take(labels, in_use) for labels in self.labels))


def _codes_in_use(codes: np.ndarray, size: int) -> np.ndarray:
    used = np.zeros(size, bool)
    head = _ENOUGH_PER_CODE * size  # these rows mostly show every code, and then the others need not be read
    used[codes[:head]] = True
    if not used.all():
        used[codes[head:]] = True
    return used.nonzero()[0]


def _renumbered(codes: np.ndarray, in_use: np.ndarray, size: int) -> np.ndarray:
    """Each code's position among those in use."""
    positions = np.empty(size, np.int32)
    positions[in_use] = np.arange(len(in_use), dtype=np.int32)
    return positions.take(codes)


def factorize(raw: Raw) -> Ids:
    """Code one column. Null, NaN and infinity are missing."""
    if isinstance(raw, np.ndarray):
        return _from_numbers(raw, None)
    import pyarrow as pa

    if kind_of(raw) == "category":
        return _from_dictionary(raw)
    if pa.types.is_integer(raw.type) or pa.types.is_floating(raw.type):
        arrays = NumericView(raw).arrays
        return _from_numbers(arrays[0] if len(arrays) == 1 else np.concatenate(arrays), present(raw))
    return _hashed(raw)


def _from_numbers(values: np.ndarray, usable: np.ndarray | None) -> Ids:
    if usable is None and (ids := _from_narrow_integers(values)) is not None:
        return ids
    if values.dtype.kind == "f":
        finite = np.isfinite(values)
        usable = finite if usable is None else usable & finite
    if usable is not None and not usable.all():
        ids = _from_numbers(values[usable], None)
        codes = np.full(len(values), -1, np.int32)
        codes[usable] = ids.codes
        return Ids(codes, ids.labels, complete=False)
    if not len(values):
        return Ids(np.empty(0, np.int32), (values,))
    low, high = int(values.min()), int(values.max())
    if _is_small_range(low, high, len(values)):
        codes = np.empty(len(values), np.int32)
        np.subtract(values, low, out=codes, dtype=np.int64, casting="unsafe")
        if values.dtype.kind != "f" or np.array_equal(np.trunc(values), values):
            _check_range(codes, high - low + 1, complete=True)
            return Ids(codes, (np.arange(low, high + 1).astype(values.dtype),))
    # Adding zero makes -0.0 and 0.0 one id.
    ids = _hashed(to_arrow(values.astype(np.float64) + 0.0 if values.dtype.kind == "f" else values))
    return Ids(ids.codes, (shared_values(to_arrow(ids.labels[0]).combine_chunks()),))


def _from_narrow_integers(values: np.ndarray) -> Ids | None:
    """The usual ids: whole numbers, in any type, that fit 32 bits and lie fairly close. None for any others."""
    # A copy comes first, so that the range is that of our own values and takes less reading.
    codes = _as_int32(values) if len(values) else None
    if codes is None:
        return None
    low, high = int(codes.min()), int(codes.max())
    size = high - low + 1
    are_own_codes = _is_small_range(low, high, len(codes))
    if not are_own_codes and size > min(_MOST_TABLE_ENTRIES, _MOST_TABLE_ENTRIES_PER_ROW * len(codes)):
        return None
    if low:
        codes -= low
    if are_own_codes:
        return Ids(codes, (np.arange(low, high + 1).astype(values.dtype, copy=False),))
    places = codes.astype(np.intp)  # numpy would convert them for each use as an index
    in_use = _codes_in_use(places, size)
    return Ids(_renumbered(places, in_use, size), ((in_use + low).astype(values.dtype, copy=False),))


def _as_int32(values: np.ndarray) -> np.ndarray | None:
    """A copy in 32-bit integers; None if it might not hold the same numbers."""
    if values.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int32)
        return whole if (whole == values).all() else None
    # Seen as unsigned, a negative number is too large, so one pass checks both ends.
    fits = np.can_cast(values.dtype, np.int32) or values.view(f"u{values.itemsize}").max() < 2**31
    return values.astype(np.int32) if fits else None


def _is_small_range(low: int, high: int, rows: int) -> bool:
    """Whether whole numbers in this range can be their own codes, with no hashing."""
    return high - low <= min(2 * rows + 4096, 2**31 - 2) and max(-low, high) < 2**53


def _check_range(codes: np.ndarray, size: int, *, complete: bool) -> None:
    """Kernels index with codes unchecked, and another thread may have written to the column while we copied it."""
    if not len(codes):
        return
    # Seen as unsigned, a negative code is too large, so one pass checks both ends.
    in_range = codes.view(np.uint32).max() < size if complete else codes.min() >= -1 and codes.max() < size
    if not in_range:
        raise DataChanged("A column of ids changed while it was being read. Leave the data unchanged, or pass a copy.")


def _indices(encoded: pa.ChunkedArray) -> np.ndarray:
    arrays = [shared_values(chunk.indices) for chunk in encoded.chunks] or [np.empty(0, np.int32)]
    codes = np.concatenate(arrays, dtype=np.int32, casting="unsafe")
    if (known := present(encoded)) is not None:
        codes[~known] = -1
    return codes


def _dictionary(encoded: pa.ChunkedArray) -> pa.ChunkedArray:
    import pyarrow as pa

    values = pa.chunked_array([chunk.dictionary for chunk in encoded.chunks[-1:]], encoded.type.value_type)
    text = pa.types.is_string_view(values.type) or pa.types.is_string(values.type)
    return values.cast(pa.large_string()) if text else values


def _hashed(raw: pa.ChunkedArray) -> Ids:
    encoded = raw.dictionary_encode()
    return Ids(_indices(encoded), (_dictionary(encoded),), complete=not raw.null_count)


def _from_dictionary(raw: pa.ChunkedArray) -> Ids:
    import pyarrow as pa

    raw = raw.unify_dictionaries()
    codes, values = _indices(raw), _dictionary(raw)
    _check_range(codes, len(values), complete=not raw.null_count)
    if raw.type.ordered and not values.null_count:
        positions = np.arange(len(values), dtype=np.int32)
        labels = pa.DictionaryArray.from_arrays(positions, values.combine_chunks(), ordered=True)
        return Ids(codes, (pa.chunked_array([labels]),), complete=not raw.null_count)
    # A dictionary may hold repeats and missing values of its own.
    inner = factorize(values)
    if not np.array_equal(inner.codes, np.arange(len(values))):
        codes = np.append(inner.codes, np.int32(-1)).take(codes)
    return Ids(codes, inner.labels, complete=inner.complete and not raw.null_count)


def cross(factors: Sequence[Ids]) -> Ids:
    """The cells of several complete ids. Codes are combined, never labels, so no two cells can collide."""
    cells = factors[0]
    for factor in factors[1:]:
        pairs = factorize(cells.codes.astype(np.int64) * factor.size + factor.codes).compact()
        left, right = np.divmod(pairs.labels[0], max(factor.size, 1))
        labels = [take(column, left) for column in cells.labels] + [take(column, right) for column in factor.labels]
        cells = Ids(pairs.codes, tuple(labels))
    return cells


def unite(label_sets: Sequence[tuple[Raw, ...]]) -> tuple[tuple[Raw, ...], list[np.ndarray]]:
    """The union of several sets of labels, and where each set's labels lie in it."""
    united = cross([factorize(concatenate(column)) for column in zip(*label_sets, strict=True)]).compact()
    ends = list(accumulate(len(labels[0]) for labels in label_sets))
    return united.labels, np.split(united.codes, ends[:-1])


def locate(labels: tuple[Raw, ...], among: tuple[Raw, ...], name: str, dayfirst: bool | None = None) -> np.ndarray:
    """The position of each label among others, which may be of another type; -1 where it is not one of them.

    `dayfirst` says how to read dates typed as text, where the other side holds dates.
    """
    try:
        pairs = [_comparable(known, wanted, name, dayfirst) for known, wanted in zip(among, labels, strict=True)]
        among, labels = zip(*pairs, strict=True)
        united, (known, wanted) = unite([among, labels])
    except FwlError:
        raise
    except (TypeError, ValueError, NotImplementedError):
        raise FwlError(
            f"'{name}' holds {_types(labels)} here, but {_types(among)} in the fit. Convert one to the other."
        ) from None
    positions = np.full(len(united[0]), -1)
    positions[known] = np.arange(len(known))
    if np.count_nonzero(positions >= 0) < len(known):
        raise FwlError(f"The fit's '{name}' spells one value in two ways. Give it the type it has here, and refit.")
    return positions[wanted]


def _comparable(known: Raw, wanted: Raw, name: str, dayfirst: bool | None) -> tuple[Raw, Raw]:
    if isinstance(known, np.ndarray) and isinstance(wanted, np.ndarray):
        return known, wanted
    if kind_of(known) == kind_of(wanted) != "text" and to_arrow(known).type == to_arrow(wanted).type:
        return known, wanted
    from fwl.data.matching import in_one_type

    return in_one_type(known, wanted, name, dayfirst)


def _types(labels: tuple[Raw, ...]) -> str:
    return " and ".join(str(to_arrow(column).type) for column in labels)


def label_order(labels: tuple[Raw, ...]) -> np.ndarray:
    """The codes in ascending order of their labels."""
    columns = [factorize(column) for column in labels]
    return np.lexsort([np.argsort(sort_order(ids.labels[0]))[ids.codes] for ids in reversed(columns)])
