"""The groups within which transforms are computed and learnt, such as the dates of `by="date"`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fwl.data.raw import Raw, to_list
from fwl.formula.spec import Key

# The group of each row, or one number for them all. -1 is no group.
GroupCodes = np.ndarray | int


@dataclass(frozen=True, eq=False)
class Groups:
    """A key, and the labels that give each of its groups the same number in every partition.

    Until the labels are known, each partition numbers its groups for itself.
    """

    key: Key
    labels: tuple[Raw, ...] | None = None


def label_text(labels: tuple[Raw, ...], group: int) -> str:
    """A group's label, for a message."""
    return ", ".join(str(to_list(column[group : group + 1])[0]).removesuffix(" 00:00:00") for column in labels)


def rows_by_group(codes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each group that occurs among some codes, with its positions. A code of -1 is in no group."""
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        if len(rows) and codes[rows[0]] >= 0:
            yield int(codes[rows[0]]), rows
