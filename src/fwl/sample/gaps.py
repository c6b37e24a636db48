"""Ids in which infinite or missing values are levels, as the event time of a unit that is never treated is.

Labels are compared and sorted like any column's values, so each such level has a finite label that stands for it.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from fwl.data.ids import Ids
from fwl.data.numbers import NumericView
from fwl.data.raw import Raw, concatenate, decoded, kind_of, to_arrow, to_list
from fwl.errors import FwlError
from fwl.formula.spec import Key
from fwl.formula.variable import KeptGaps, Variable
from fwl.sample.values import Values, looks_numeric

_HIGHEST = sys.float_info.max
_MISSING_NUMBER = math.nextafter(_HIGHEST, 0)
_MISSING_TEXT = "\0missing"
_STANDS_FOR = {-_HIGHEST: -math.inf, _HIGHEST: math.inf, _MISSING_NUMBER: None, _MISSING_TEXT: None}


def ids_of(values: Values, variable: Variable) -> Ids:
    """A variable as ids, with a level for each kind of gap that it keeps."""
    ids = values.ids(variable)
    if variable.kept_gaps is KeptGaps.NONE or (ids.complete and variable.kept_gaps is KeptGaps.INFINITE):
        return ids
    return values.table.remember((variable.kept_gaps, ids), lambda: _with_gaps(ids, values, variable))


def codes_among(values: Values, key: Key, labels: tuple[Raw, ...]) -> np.ndarray:
    """`Values.codes_among`, for a key whose ids may keep their gaps."""
    pairs = zip(key, labels, strict=True)
    labels = tuple(_as_numbers(own) if _is_text_of_numbers(own, one, values) else own for one, own in pairs)
    return _KeepingGaps(values).codes_among(key, labels)


def _is_text_of_numbers(labels: Raw, variable: Variable, values: Values) -> bool:
    """Whether labels are text for what the table holds as numbers, as the ids of a CSV are if some are "inf"."""
    if variable.kept_gaps is KeptGaps.NONE or kind_of(labels) != "text" or values.kind(variable) != "number":
        return False
    return all(label == _MISSING_TEXT or (looks_numeric(label) and "," not in label) for label in to_list(labels))


def _as_numbers(labels: Raw) -> np.ndarray:
    numbers = [_MISSING_NUMBER if label == _MISSING_TEXT else float(label) for label in to_list(labels)]
    return np.clip(numbers, -_HIGHEST, _HIGHEST)


class _KeepingGaps(Values):
    def __init__(self, values: Values) -> None:
        super().__init__(values.table, values.states, values.groups)
        self._values = values

    def ids(self, variable: Variable) -> Ids:
        return ids_of(self._values, variable)


def meaning_of(label: Any) -> Any:
    """What a label stands for: itself, an infinity, or None for missing values."""
    return _STANDS_FOR.get(label, label)


def _with_gaps(ids: Ids, values: Values, variable: Variable) -> Ids:
    (raw,) = values.raw(variable).values()
    keeps_missing = variable.kept_gaps is KeptGaps.ALL
    labels = ids.labels[0]
    if keeps_missing and not isinstance(labels, np.ndarray):
        labels = decoded(labels)
    if kind_of(labels) == "number" and (keeps_missing or kind_of(raw) == "number"):
        return _with_numeric_gaps(ids, labels, raw, keeps_missing=keeps_missing)
    if not keeps_missing:
        return ids
    if kind_of(labels) != "text":
        raise FwlError(
            f"'{variable.name}' holds dates, among which a missing value cannot be a reference. Give those rows a "
            "date of their own, and name that."
        )
    import pyarrow as pa

    labels = concatenate(
        [to_arrow(labels).cast(pa.large_string()), pa.chunked_array([[_MISSING_TEXT]], pa.large_string())]
    )
    return Ids(np.where(ids.codes < 0, np.int32(ids.size), ids.codes), (labels,))


def _with_numeric_gaps(ids: Ids, labels: Raw, raw: Raw, *, keeps_missing: bool) -> Ids:
    gaps = np.flatnonzero(ids.codes < 0)
    found = np.full(len(gaps), ids.size + 2 if keeps_missing else -1, np.int32)
    if kind_of(raw) == "number":
        in_gaps = NumericView(raw).at(gaps)
        found[in_gaps == -np.inf] = ids.size
        found[in_gaps == np.inf] = ids.size + 1
    if found.max(initial=-1) < 0 and not keeps_missing:
        return ids
    codes = ids.codes.copy()
    codes[gaps] = found
    with_gaps = np.append(NumericView(labels).at(None), [-_HIGHEST, _HIGHEST, _MISSING_NUMBER])
    return Ids(codes, (with_gaps,), complete=bool(found.min(initial=0) >= 0))
