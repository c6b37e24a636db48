"""The smallest and the largest value in each level or group, gathered over any number of partitions."""

from __future__ import annotations

import numpy as np


class Extremes:
    """By code, the lowest and the highest value so far. Both are infinite for a code that has had none."""

    def __init__(self, size: int) -> None:
        self.lows = np.full(size, np.inf)
        self.highs = np.full(size, -np.inf)

    def add(self, codes: np.ndarray, values: np.ndarray) -> None:
        """Take in some values, each with its code."""
        np.minimum.at(self.lows, codes, values)
        np.maximum.at(self.highs, codes, values)

    def merge(self, later: Extremes) -> Extremes:
        """Take in the extremes of other partitions."""
        np.minimum(self.lows, later.lows, out=self.lows)
        np.maximum(self.highs, later.highs, out=self.highs)
        return self
