"""Refusals and notices. Code tells one refusal from another by its type, never by its text."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

_PACKAGE = os.path.dirname(__file__) + os.sep
# What a terminal would obey instead of showing: control codes, and marks that reorder or break a line.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# Stata's i.year and ib2003.year.
_STATA_FACTOR = re.compile(r"i(?:bn|b(?P<base>\d+))?\.(?P<column>\w+)")
# Stata's L.x, L2.x, F.x, D.x, S12.x and LD.x.
_STATA_LAGS = re.compile(r"(?P<operators>(?:[LFDS]\d{0,2}\.?){1,4}|[lfd]\d{0,2})\.(?P<column>\w+)")
_STATA_OPERATORS = {"L": "lag", "F": "lead", "S": "diff"}

# In a worker thread, whose own stack holds none of the user's code, the frame from which the user called fwl.
worker_caller: ContextVar[FrameType | None] = ContextVar("worker_caller", default=None)
_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


def printable(text: str) -> str:
    """The text with every control code but the line end spelt out, so that a terminal shows it as it is."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class FwlError(ValueError):
    """A refusal. The message names the column or term, the cause and the way out."""

    def __init__(self, message: object = "") -> None:
        super().__init__(printable(str(message)))


class UnknownName(FwlError):
    """A column, term or option that does not exist."""


class IncompleteIds(FwlError):
    """An id, asked for after the fit, that is missing in rows that the fit uses."""


class DataChanged(FwlError):
    """Data that differs from what an earlier pass read."""


class NotEstimable(FwlError):
    """A sound request that these rows cannot answer: too few are left, or they do not vary enough."""


class Unsolvable(FwlError):
    """Absorbed effects that double precision cannot solve for."""


class TooLarge(FwlError):
    """A sound request that is past a limit of size. A slower way, or one on less data, may still answer it."""


class BadValues(FwlError):
    """A column whose values cannot serve as asked, such as text where numbers are needed. Other columns may be fine."""

    def __init__(self, message: str, *, column: str) -> None:
        super().__init__(message)
        self.column = column

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process sends its refusal back as a pickle, which by default passes no keywords.
        return _bad_values, (str(self), self.column)


def _bad_values(message: str, column: str) -> BadValues:
    return BadValues(message, column=column)


class FwlWarning(UserWarning):
    """A notice that does not stop the work."""


def calling_frame() -> FrameType:
    """The frame from which the user called fwl, whatever other libraries lie between fwl's own frames."""
    if (inherited := worker_caller.get()) is not None:
        return inherited
    frame = caller = sys._getframe()
    while frame.f_back is not None:
        if frame.f_code.co_filename.startswith(_PACKAGE):
            caller = frame.f_back
        frame = frame.f_back
    return caller


def warn(message: str) -> None:
    """Issue a notice that points at the caller's line, however deep in fwl and on whichever thread it arises."""
    if (held := _held.get()) is not None:
        held.append(message)
        return
    caller = calling_frame()
    warnings.warn_explicit(
        printable(message),
        FwlWarning,
        filename=caller.f_code.co_filename,
        lineno=caller.f_lineno,
        module=caller.f_globals.get("__name__", "<unknown>"),
        registry=caller.f_globals.setdefault("__warningregistry__", {}),
    )


@contextmanager
def notices_into(held: list[str]) -> Iterator[None]:
    """Keep this thread's notices in a list, for a caller who can say better what they are about."""
    token = _held.set(held)
    try:
        yield
    finally:
        _held.reset(token)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [f"'{name}'" for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def _as_lags(operators: str, code: str) -> str:
    """Stata's operators round some code, as calls. Its D2 is a difference of differences, and S2 spans two periods."""
    for letter, digits in reversed(re.findall(r"([LFDS])(\d*)", operators.upper())):
        if letter == "D":
            code = "diff(" * int(digits or 1) + code + ")" * int(digits or 1)
        else:
            code = f"{_STATA_OPERATORS[letter]}({code}{', ' * bool(digits)}{digits})"
    return code


def unknown(kind: str, name: object, known: Iterable[str]) -> FwlError:
    """The error for a name that is not among `known`, with the nearest spelling if there is one."""
    import difflib

    if kind == "column" and (stata := _STATA_FACTOR.fullmatch(str(name))):
        call = f"i({stata['column']}, ref={stata['base']})" if stata["base"] else f"i({stata['column']})"
        return UnknownName(f"There is no column '{name}'. For a dummy for each level, write {call}.")
    if kind == "column" and (stata := _STATA_LAGS.fullmatch(str(name))):
        call = _as_lags(stata["operators"], stata["column"])
        return UnknownName(f"There is no column '{name}'. For Stata's operator write {call}, and give unit= and time=.")
    by_folded = {candidate.strip().casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(str(name).strip().casefold(), by_folded, n=1)
    if near:
        return UnknownName(f"There is no {kind} '{name}'. Did you mean '{by_folded[near[0]]}'?")
    choices = f" Choose from {listing(by_folded.values(), 12)}." if by_folded else ""
    return UnknownName(f"There is no {kind} '{name}'.{choices}")
