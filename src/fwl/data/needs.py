"""What a job asks of its data: which columns, and as what."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum


class Role(Enum):
    """How a column is used. Typed sources ignore it; text files parse by it."""

    NUMBER = "number"  # an outcome, a weight, a signal, a slope
    TERM = "term"  # a regressor or a name inside a transform: numbers, or categories if plainly text
    ID = "id"  # an absorbed effect, a cluster, C(g): only equality matters
    TIME = "time"  # an id whose order matters


NeededColumns = Mapping[str, Role]

_STRICTNESS = (Role.ID, Role.TIME, Role.TERM, Role.NUMBER)


def combine(*needs: NeededColumns) -> dict[str, Role]:
    """Join needs. A column used in two ways is read in the stricter one."""
    joined: dict[str, Role] = {}
    for need in needs:
        for name, role in need.items():
            joined[name] = max(role, joined[name], key=_STRICTNESS.index) if name in joined else role
    return joined
