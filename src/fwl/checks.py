"""Checks of the public arguments. Values, such as a frame or an array of numbers, are never taken for names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from numbers import Integral
from typing import Any

from fwl.errors import FwlError

_ADD_AS_COLUMN = "To use values, add them to the data as a column and give its name."
# For each extra: the module to look for, and what users call it.
_EXTRAS = {"dask": ("distributed", "Dask"), "excel": ("xlsxwriter", "xlsxwriter"), "ml": ("sklearn", "scikit-learn")}


def require_extra(extra: str, *, needed_by: str) -> None:
    """Refuse a job whose optional library is not installed. `needed_by` is the subject of the message's sentence."""
    module, library = _EXTRAS[extra]
    if find_spec(module) is None:
        raise FwlError(f"{needed_by} needs {library}: pip install 'fwl[{extra}]'.")


def is_names(value: Any) -> bool:
    """Whether a value is text, or a flat collection of texts such as a list, `frame.columns` or an array of them."""
    if isinstance(value, str):
        return True
    return _may_hold_names(value) and all(isinstance(one, str) for one in value)


def column_name(value: Any, argument: str) -> str:
    """The name of one column, given as the argument called `argument`."""
    if not isinstance(value, str):
        raise FwlError(f"{argument} must name a column of the data, not be {described(value)}. {_ADD_AS_COLUMN}")
    return value


def name_list(value: Any, argument: str, *, allow_empty: bool = False) -> list[str]:
    """One column name or several, in order and without repeats.

    A list, a tuple, a range or `frame.columns` may also hold the whole numbers that label a frame's columns.
    """
    if isinstance(value, str):
        return [value]
    expected = f"{argument} must be a column name or a list of them"
    if not _may_hold_names(value):
        raise FwlError(f"{expected}, not {described(value)}. {_advice_for(value)}")
    holds_labels = isinstance(value, list | tuple | range) or type(value).__name__.endswith("Index")
    names: dict[str, None] = {}
    for one in value:
        if hasattr(value, "shape") and str(one) in names and not holds_labels:
            raise FwlError(f"{expected}, but this {type(value).__name__} repeats {one!r}. {_ADD_AS_COLUMN}")
        is_label = holds_labels and isinstance(one, Integral) and not isinstance(one, bool)
        if not (isinstance(one, str) or is_label):
            raise FwlError(f"{expected}, but this {type(value).__name__} holds {described(one)}. {_ADD_AS_COLUMN}")
        names[str(one)] = None
    if not names and not allow_empty:
        raise FwlError(f"{argument} is empty. Name at least one column.")
    # A set's order differs from one process to the next.
    return sorted(names) if isinstance(value, set | frozenset) else list(names)


def formula_or_names(value: Any, argument: str) -> str | tuple[str, ...]:
    """Formula text as it is, or else literal column names, of which None gives none."""
    if isinstance(value, str):
        return value
    return () if value is None else tuple(name_list(value, argument, allow_empty=True))


def whole_number(value: Any, argument: str, *, least: int) -> int:
    """A count of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise FwlError(f"{argument} must be a whole number of at least {least}, not {described(value)}.")
    return int(value)


def flag(value: Any, argument: str) -> bool:
    """True or false. Text is refused, since Python takes "no" for true."""
    if isinstance(value, Integral) or type(value).__name__ == "bool":  # numpy's bool is no Integral
        return bool(value)
    raise FwlError(f"{argument} must be True or False, not {described(value)}.")


def one_of(value: Any, argument: str, choices: Iterable[str]) -> str:
    """One of some lower-case words, typed in any case."""
    words = list(choices)
    if not isinstance(value, str) or value.lower() not in words:
        raise FwlError(f"{argument} must be {' or '.join(map(repr, words))}, not {described(value)}.")
    return value.lower()


def described(value: Any) -> str:
    """A value for a message: itself if it is a number or text, and otherwise its type."""
    if value is None or isinstance(value, str | int | float) or getattr(value, "ndim", None) == 0:
        return repr(value) if isinstance(value, str) else str(value)
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    name = kind.__name__ if library == "builtins" else f"{library} {kind.__name__}"
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def _may_hold_names(value: Any) -> bool:
    """Whether iterating over a value gives its items. A frame or a dict would give the names of its values."""
    if not isinstance(value, Iterable) or isinstance(value, Mapping | bytes):
        return False
    if hasattr(type(value), "__dask_graph__") or _is_frame(value):
        return False
    return getattr(value, "ndim", 1) == 1


def _is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns")


def _advice_for(value: Any) -> str:
    if _is_frame(value):
        return "For the data's own columns of those names, pass list(frame.columns). " + _ADD_AS_COLUMN
    return _ADD_AS_COLUMN
