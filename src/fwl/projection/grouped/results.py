"""What is known of each signal in each group once it has been projected."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

import numpy as np

from fwl.kernels.group_solve import Moments
from fwl.sample.partition import SamplePartition

if TYPE_CHECKING:
    from fwl.projection.grouped.sums import GroupCoefficients

T = TypeVar("T")

# The values in the moments of the signals that are projected together.
_MOST_VALUES = 1 << 23


def in_sets(items: Sequence[T], size: int) -> list[Sequence[T]]:
    """Consecutive slices of at most `size` items."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def signals_at_once(groups: int) -> int:
    """How many signals' moments take little memory together."""
    return max(1, _MOST_VALUES // (len(Moments._fields) * groups))


class Redundancy(NamedTuple):
    """How earlier controls span one in some group."""

    parts: list[int]  # the controls that make it up
    with_constant: bool  # whether the constant does too


@dataclass(kw_only=True)
class GroupResults:
    """The results for some groups and some signals, which are given by their numbers."""

    groups: np.ndarray
    signals: np.ndarray
    moments: Moments
    slopes: np.ndarray | None = None  # by group, signal and control, if the design keeps them
    redundant: dict[int, dict[int, Redundancy]] = field(default_factory=dict)  # by group's number and control
    fits: list[tuple[np.ndarray, GroupCoefficients]] = field(default_factory=list)  # with their groups, if kept

    @classmethod
    def zeros(cls, groups: int, signals: int, *, slopes: int | None = None) -> GroupResults:
        """The results of no rows, for all the groups and signals, with room for so many slopes."""
        return cls(
            groups=np.arange(groups),
            signals=np.arange(signals),
            moments=Moments.zeros(groups, signals),
            slopes=None if slopes is None else np.zeros((groups, signals, slopes)),
        )

    def put(self, other: GroupResults) -> None:
        """Take in the results for some groups and signals. These must be the results for all of them."""
        where = np.ix_(other.groups, other.signals)
        for own, theirs in zip(self.moments, other.moments, strict=True):
            own[where] = theirs
        self.fits += other.fits
        if self.slopes is not None and other.slopes is not None:
            self.slopes[where] = other.slopes
            self.redundant |= other.redundant


class ResidualWriter(Protocol):
    """Coefficients that were found for some groups and signals. They are small enough to send to a worker."""

    def write(self, partition: SamplePartition, out: np.ndarray, threads: int) -> None:
        """Put their residuals in `out`, which has a row for each signal and a column for each of a partition's rows."""
