"""Refusals and notices."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable

_PACKAGE = os.path.dirname(__file__) + os.sep


class FwlError(ValueError):
    """A refusal. The message names the column or term, the cause and the way out."""


class UnknownName(FwlError):
    """A column, term or option that does not exist."""


class IncompleteIds(FwlError):
    """An id, asked for after the fit, that is missing in rows that the fit uses."""


class FwlWarning(UserWarning):
    """A notice that does not stop the work."""


def warn(message: str) -> None:
    """Issue a notice that points at the caller's line, however deep in fwl it arises."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FwlWarning, stacklevel=level)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [f"'{name}'" for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def unknown(kind: str, name: object, known: Iterable[str]) -> FwlError:
    """The error for a name that is not among `known`, with the nearest spelling if there is one."""
    import difflib

    by_folded = {candidate.strip().casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(str(name).strip().casefold(), by_folded, n=1)
    if near:
        return UnknownName(f"There is no {kind} '{name}'. Did you mean '{by_folded[near[0]]}'?")
    choices = f" Choose from {listing(by_folded.values(), 12)}." if by_folded else ""
    return UnknownName(f"There is no {kind} '{name}'.{choices}")
