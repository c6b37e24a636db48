"""What is known of each signal in each group once it has been projected."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

_MOST_VALUES = 1 << 23


class Moments(NamedTuple):
    """Weighted sums over a signal's own rows, each an array by group and signal."""

    rows: np.ndarray
    singletons: np.ndarray  # rows that an absorbed effect fits on their own
    absorbed_rank: np.ndarray  # of the effects or the constant, singletons aside; NaN where it was not counted
    control_rank: np.ndarray  # what the controls add to it
    weight: np.ndarray
    mean: np.ndarray  # 0 in a model without a constant
    total: np.ndarray  # the sum of squares about that mean
    xx: np.ndarray  # of the signal's residuals; 0 where they are only rounding noise, NaN while unknown
    xy: np.ndarray  # of their products with the outcome's residuals
    yy: np.ndarray  # of the outcome's residuals
    intercept: np.ndarray  # where nothing is absorbed
    fitted_weight: np.ndarray  # `weight` less that of the singletons


def signal_batches(signals: list[T], groups: int) -> list[list[T]]:
    """Signals in lots whose moments take little memory, however many groups there are."""
    step = max(1, _MOST_VALUES // (len(Moments._fields) * groups))
    return [signals[start : start + step] for start in range(0, len(signals), step)]


def no_moments(groups: int, signals: int) -> np.ndarray:
    """Zeros for `Moments(*array)`."""
    return np.zeros((len(Moments._fields), groups, signals))


@dataclass
class GroupResults:
    """The results for some groups and some signals."""

    groups: np.ndarray
    signals: np.ndarray
    moments: np.ndarray
    slopes: np.ndarray | None = None  # by group, signal and control
    # By group: each control that earlier ones span there, those that make it up, and whether the constant is one.
    dependent: dict[int, dict[int, tuple[list[int], bool]]] = field(default_factory=dict)

    def put(self, part: GroupResults) -> None:
        """Take in a part of the results. These must be for all groups and signals."""
        rows, columns = np.ix_(part.groups, part.signals)
        self.moments[:, rows, columns] = part.moments
        if self.slopes is not None and part.slopes is not None:
            self.slopes[rows, columns] = part.slopes
            self.dependent |= part.dependent
