"""Covariances that allow correlation over time."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from fwl.checks import column_name, whole_number
from fwl.data.needs import Role
from fwl.errors import FwlError, NotEstimable
from fwl.formula.parse import parse_keys
from fwl.formula.spec import Key
from fwl.formula.variable import Variable, column
from fwl.inference.covariance.cluster_sums import cluster_sums
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.scores import Scores
from fwl.sample.partition import Levels
from fwl.sample.periods import period_ranks
from fwl.threads import map_threads, useful_threads

_WINDOWS_AT_ONCE = 4096


def default_lags(periods: int, panel: bool = False) -> int:
    """T^(1/4) for a panel and 4 (T / 100)^(2/9) for a single series, rounded down."""
    rule = math.isqrt(math.isqrt(periods)) if panel else int(4 * (periods / 100) ** (2 / 9))
    return min(rule, periods - 1)


def unit_keys(unit: str | None) -> tuple[Key, ...]:
    """The key of a panel's units, if there is one."""
    keys = () if unit is None else parse_keys(column_name(unit, "unit"))
    if len(keys) > 1:
        raise FwlError(f"unit must be one column, or cells such as 'a^b', not '{unit}'.")
    return keys


def bartlett(sums: np.ndarray, periods: np.ndarray, lags: int, threads: int = 1) -> np.ndarray:
    """The sum over pairs of rows of s s', weighted by 1 - distance / (lags + 1). `periods` are whole numbers.

    That is the mean square of the sums over every window of lags + 1 periods, which costs little at any lag.
    """
    order = np.argsort(periods) if (np.diff(periods) < 0).any() else None
    gaps = np.diff(periods if order is None else periods[order])
    width = lags + 1
    # The rows lie on a line, on which a gap that no lag reaches across shrinks to one window.
    places = np.zeros(len(periods), np.int64)
    np.cumsum(np.minimum(gaps, width), out=places[1:])
    end, step = int(places[-1]) + width, max(_WINDOWS_AT_ONCE, 2 * width)
    some_share_a_period = not gaps.all()

    def squares_of_windows(start: int) -> np.ndarray:
        """Over the windows that end from `start` up to `start + step`."""
        low, high = start - lags, min(start + step, end)
        first, last = np.searchsorted(places, [low, high])
        rows = sums[first:last] if order is None else sums.take(order[first:last], axis=0)
        line = np.zeros((high - low, sums.shape[1]))
        if some_share_a_period:
            np.add.at(line, places[first:last] - low, rows)
        else:
            line[places[first:last] - low] = rows
        windows = _moving_sums(line, width)
        return windows.T @ windows

    squares = map_threads(squares_of_windows, range(0, end, step), useful_threads(threads, sums.size))
    return np.sum(squares, axis=0) / width


def _moving_sums(line: np.ndarray, width: int) -> np.ndarray:
    """The sum of each `width` consecutive rows. Unlike differences of a running sum, it loses no digits."""
    windows, length = line, 1
    for bit in f"{width:b}"[1:]:  # double the windows, and add one row where the width has a 1
        windows, length = windows[length:] + windows[:-length], 2 * length
        if bit == "1":
            windows, length = windows[:-1] + line[length:], length + 1
    return windows


class _OverTime(Estimator):
    time: str
    lags: int | None

    def __post_init__(self) -> None:
        column_name(self.time, "time")
        if self.lags is not None:
            whole_number(self.lags, "lags", least=0)

    @property
    def times(self) -> tuple[Variable, ...]:
        return (column(self.time),)

    def _periods(self, scores: Scores, panel: bool) -> tuple[Levels, np.ndarray, int, int]:
        """The times, their ranks, how many there are, and the lags to use."""
        sample = scores.sample
        (levels,) = sample.levels([self.times], Role.TIME)
        ranks = period_ranks(sample, levels)
        count = int(np.count_nonzero(np.bincount(ranks)))
        lags = default_lags(count, panel) if self.lags is None else int(self.lags)
        if count < 2 or lags > np.ptp(ranks):
            raise NotEstimable(
                f"'{self.time}' has {count:,} period{'s' * (count > 1)} in the rows used, too few for {lags:,} lags. "
                "There must be at least two periods, and more periods than lags."
            )
        return levels, ranks, count, lags

    def from_meat(self, meat: np.ndarray, *, name: str, periods: int, lags: int, nobs: int, rank: int) -> Covariance:
        """The covariance from the Bartlett-weighted products of the scores."""
        factor = (nobs - 1) / (nobs - rank) * periods / (periods - 1)
        label = f"{name} over {self.time} ({periods:,} periods, {lags} lag{'s' * (lags != 1)})"
        return Covariance(matrix=meat * factor, label=label, df=periods - 1, factor=factor)


@dataclass(frozen=True)
class DriscollKraay(_OverTime):
    """Errors may be correlated across all units, and over `lags` periods. By default lags is T^(1/4)."""

    time: str
    lags: int | None = None

    @property
    def clusters_within(self) -> tuple[Key, ...]:
        return (self.times,)

    def compute(self, scores: Scores) -> Covariance:
        levels, ranks, count, lags = self._periods(scores, panel=True)
        (sums,) = cluster_sums(scores, [levels])
        meat = bartlett(sums.scores, ranks, lags)
        nobs, rank = scores.sample.nobs, scores.rank
        covariance = self.from_meat(meat, name="Driscoll-Kraay", periods=count, lags=lags, nobs=nobs, rank=rank)
        return replace(covariance, most_restrictions=count - 1)


@dataclass(frozen=True)
class NeweyWest(_OverTime):
    """Errors may be correlated over `lags` periods: in one series, or within each `unit` of a panel.

    By default lags is 4 (T / 100)^(2/9) for a series and T^(1/4) for a panel.
    """

    time: str
    unit: str | None = None
    lags: int | None = None

    @property
    def unstreamable(self) -> str | None:
        return "Newey-West"

    @property
    def keys(self) -> tuple[Key, ...]:
        return unit_keys(self.unit)

    def compute(self, scores: Scores) -> Covariance:
        sample = scores.sample
        partition = sample.partition("Newey-West")
        levels, ranks, count, lags = self._periods(scores, panel=self.unit is not None)
        # Units lie end to end on one time line, further apart than any lag reaches.
        places = ranks.take(partition.codes(levels))
        for units in sample.levels(self.keys):
            places += partition.codes(units) * (ranks.max() + 1 + lags)
        if sample.nobs > sample.size or ((np.diff(places) <= 0).any() and not np.diff(np.sort(places)).all()):
            where = f"for one '{self.unit}'" if self.unit else "in the series"
            remedy = "Remove the duplicates" if self.unit else "For a panel give NeweyWest(time, unit=) or --unit"
            raise FwlError(
                f"A value of '{self.time}' occurs more than once {where}, but Newey-West needs one observation per "
                f"period. {remedy}, or use DriscollKraay."
            )
        meat = bartlett(scores.rows(), places, lags, sample.threads)
        name = "Newey-West" + (f" within {self.unit}" if self.unit else "")
        return self.from_meat(meat, name=name, periods=count, lags=lags, nobs=sample.nobs, rank=scores.rank)
