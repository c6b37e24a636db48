"""Choosing a file's columns by names, lists and globs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from fwl.data.needs import as_ids
from fwl.data.read.columns import read_names
from fwl.data.read.file import WILDCARDS, File
from fwl.errors import FwlError, listing

# A comma outside brackets, unlike that of lag(x, 2).
_COMMA = r",(?![^(]*\))"
_LAG_CALL = re.compile(r"\b(?:lag|lead|diff)\(")


def choose_columns(file: File, patterns: Sequence[str], beside: Sequence[str] = ()) -> list[str]:
    """The columns that names, comma-separated lists and globs such as `sig_*` stand for, in any letter case.

    `beside` are other columns in use: they help to find the header, and no glob selects them.
    """
    items = [item for pattern in patterns for item in _items(pattern)]
    names = read_names(file, as_ids([*beside, *patterns, *items]))
    chosen = []
    for pattern in patterns:
        # A column's own name may hold a comma or a wildcard.
        for item in [pattern] if pattern in names else _items(pattern):
            if item in names or WILDCARDS.isdisjoint(item) or _LAG_CALL.search(item):
                chosen.append(item)
            else:
                chosen += [name for name in _matching(item, names) if name not in beside]
    return list(dict.fromkeys(chosen))


def _items(pattern: str) -> Iterable[str]:
    return [item.strip() for item in re.split(_COMMA, pattern) if item.strip()]


def _matching(glob: str, names: list[str]) -> list[str]:
    found = [name for name in names if fnmatchcase(name.casefold(), glob.casefold())]
    if not found:
        raise FwlError(f"No column matches '{glob}'. The columns are {listing(names, 12)}.")
    return found
