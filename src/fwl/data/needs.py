"""What a model asks of its data: which columns, and as what."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum


class Role(Enum):
    """What a model uses a column of the data as. Text files parse a column by it; typed sources keep their types."""

    NUMBER = "number"  # an outcome, a weight, a signal, a slope
    TERM = "term"  # a regressor or a name inside a transform: numbers, or categories if plainly text
    ID = "id"  # an absorbed effect, a cluster, C(g): only equality matters
    TIME = "time"  # an id whose order matters
    TEXT = "text"  # an id that is known to be text, however much it looks like numbers


# The columns to read, by name.
NeededColumns = Mapping[str, Role]

_STRICTNESS = (Role.ID, Role.TIME, Role.TERM, Role.TEXT, Role.NUMBER)


def as_ids(names: Iterable[str]) -> dict[str, Role]:
    """Needs that ask the least of these columns, for when only their names matter, as in finding a file's header."""
    return dict.fromkeys(names, Role.ID)


def combine(*needs: NeededColumns) -> dict[str, Role]:
    """Join needs. A column used in two ways is read in the stricter one."""
    joined: dict[str, Role] = {}
    for need in needs:
        for name, role in need.items():
            joined[name] = max(role, joined[name], key=_STRICTNESS.index) if name in joined else role
    return joined
