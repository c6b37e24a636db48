"""Bartlett's weights over time, and the rule of thumb for how far they reach."""

from __future__ import annotations

import math

import numpy as np

from fwl.threads import map_threads, useful_threads

_WINDOWS_AT_ONCE = 4096


def default_lags(periods: int, panel: bool = False) -> int:
    """T^(1/4) for a panel and 4 (T / 100)^(2/9) for a single series, rounded down."""
    rule = math.isqrt(math.isqrt(periods)) if panel else int(4 * (periods / 100) ** (2 / 9))
    return min(rule, periods - 1)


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
