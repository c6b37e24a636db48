"""Ranks and quantiles within groups, on plain arrays. Values that are not finite are left out, and get NaN."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.kernels import picking, ranks, sorting
from fwl.kernels.layout import address
from fwl.threads import map_threads, split, useful_threads


class GroupedRows:
    """The rows of some columns, listed group by group.

    Args:
        groups: Each row's group, from 0 up to `count`; -1 leaves the row out.
        count: The number of groups.
    """

    def __init__(self, groups: np.ndarray, count: int) -> None:
        self.groups, self.count = np.array(groups, np.int32), count
        shifted = (self.groups + 1).view(np.uint32)
        self.starts = np.bincount(shifted, minlength=count + 1)
        self.starts[0] = 0
        self.starts = self.starts.cumsum()
        self.rows = np.empty(self.starts[-1], np.uint32)
        picking.sort_rows(shifted, np.append(-1, self.starts[:-1]), self.rows)

    def by_row(self, by_group: np.ndarray) -> np.ndarray:
        """Each row's entry of an array by group; NaN for a row that is left out."""
        return np.append(by_group, np.nan).take(self.groups)

    def sorted(self, values: np.ndarray) -> sorting.SortedGroups:
        """Each group's finite values in rising order."""
        values = readable(values)
        return sort_column(address(values), self.rows, self.starts)


def rank_within(values: np.ndarray, rows: GroupedRows, threads: int = 1) -> np.ndarray:
    """(average rank - 0.5) / n of each value, among the n finite values of its group."""
    values, out = readable(values), np.empty((1, len(values)))
    if len(rows.rows) < len(values):
        out.fill(np.nan)

    def rank_run(run: tuple[int, int]) -> None:
        first, stop = run
        rank_columns(np.array([address(values)]), rows.rows, rows.starts[first : stop + 1], out)

    runs = useful_threads(threads, len(rows.rows))
    map_threads(rank_run, split(rows.count, runs), runs)
    return out[0]


def rank_columns(columns: np.ndarray, rows: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Put in `out[c]` the ranks of the column at `columns[c]`. Group g has `rows[starts[g] : starts[g + 1]]`."""
    sorting.rank_groups(columns, rows, starts, _space_for(starts), out)


def sort_column(column: int, rows: np.ndarray, starts: np.ndarray) -> sorting.SortedGroups:
    """Each group's finite values in rising order, of the column at an address. The groups are as in `rank_columns`."""
    out = sorting.SortedGroups(np.empty(len(rows)), np.empty(len(rows), np.uint32), np.zeros(len(starts), np.int64))
    sorting.sort_groups(column, rows, starts, _space_for(starts), out)
    return out._replace(values=out.values[: out.starts[-1]], positions=out.positions[: out.starts[-1]])


def _space_for(starts: np.ndarray) -> sorting.SortSpace:
    size = int(np.diff(starts).max(initial=0))
    return sorting.SortSpace(
        found=np.empty(size),
        positions=np.empty(size, np.uint32),
        items=np.empty(size, np.uint64),
        spare=np.empty(size, np.uint64),
        counts=np.empty(sorting.MOST_DIGITS, np.uint32),
    )


def spreads_of(values: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> ranks.GroupSpreads:
    """The number, mean and squares of each group's finite values. The groups are as in `rank_columns`."""
    spreads = ranks.GroupSpreads(*np.empty((len(ranks.GroupSpreads._fields), len(starts) - 1)))
    ranks.find_spreads(readable(values), rows, starts, spreads)
    return spreads


def readable(values: np.ndarray) -> np.ndarray:
    """Doubles of the one array type for which the kernels are compiled."""
    view = np.ascontiguousarray(values, np.float64).view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False)
class Distribution:
    """The values of each group in rising order, against which any others can be ranked."""

    values: np.ndarray
    starts: np.ndarray  # group g has those from starts[g] to starts[g + 1]
    counted: np.ndarray  # the observations before each value, and then all; empty if each value is one

    @classmethod
    def of(cls, values: np.ndarray, rows: GroupedRows, frequencies: np.ndarray | None = None) -> Distribution:
        """That of some rows, each of which is one observation or as many as `frequencies` says."""
        ordered = rows.sorted(values)
        counted = np.empty(0) if frequencies is None else np.append(0.0, frequencies[ordered.positions].cumsum())
        return cls(ordered.values, ordered.starts, counted)

    @property
    def sizes(self) -> np.ndarray:
        """The observations in each group."""
        return np.diff(self.counted[self.starts] if len(self.counted) else self.starts)

    def rank(self, values: np.ndarray, rows: GroupedRows) -> np.ndarray:
        """The share of its group's observations that lie below each value, with those that equal it counting half."""
        out = np.full(len(values), np.nan)
        ranks.rank_among(rows.sorted(values), readable(self.values), self.starts, self.counted, out)
        return out

    def quantile(self, share: float) -> np.ndarray:
        """By group, interpolated linearly as by numpy and pandas; NaN for a group without values."""
        sizes = self.sizes
        filled = np.flatnonzero(sizes)
        place = share * (sizes[filled] - 1)
        below, above = self._observed(filled, np.floor(place)), self._observed(filled, np.ceil(place))
        quantiles = np.full(len(sizes), np.nan)
        quantiles[filled] = below + (place % 1) * (above - below)
        return quantiles

    def _observed(self, groups: np.ndarray, places: np.ndarray) -> np.ndarray:
        """In each of some groups, the observation that has so many before it."""
        starts = self.starts[groups]
        if not len(self.counted):
            return self.values[starts + places.astype(np.int64)]
        return self.values[self.counted.searchsorted(self.counted[starts] + places, side="right") - 1]
