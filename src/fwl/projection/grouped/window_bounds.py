"""Which rows make up each row's trailing window, and how their weights decay."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fwl.data.needs import Role
from fwl.data.raw import take
from fwl.errors import FwlError
from fwl.formula.variable import Variable
from fwl.projection.grouped.blocks import sorted_rows
from fwl.projection.grouped.design import GroupedDesign
from fwl.sample.partition import tally
from fwl.sample.periods import time_ranks
from fwl.sample.sample import Sample
from fwl.sample.spans import Clock, Span, read_clock

# A row that lies this many half-lives back is not summed. Its weight, 6e-61, is too small for any value to make up
# for, and the squares of much smaller ones would underflow.
_MOST_HALFLIVES = 200


@dataclass(frozen=True, kw_only=True)
class WindowRule:
    """Which usable rows of its group make up a row's window."""

    time: Variable  # puts the rows in order
    length: int | Span | None  # the most rows, or the time that they cover; None for no limit
    halflife: float | Span | None  # in rows or in time; None for no decay
    min_size: int  # the fewest rows
    lag: int  # how many rows before its own the window ends


class Bounds(NamedTuple):
    """Some windows, by positions among rows that are sorted by group and time."""

    owners: np.ndarray  # the row that each is for
    starts: np.ndarray  # the first row that is summed
    stops: np.ndarray  # the row after the last
    sizes: np.ndarray  # the number of rows, with those that have decayed to nothing

    def some(self, which: slice | np.ndarray) -> Bounds:
        """Some of the windows."""
        return Bounds(*(field[which] for field in self))


class Timeline:
    """The sample's rows by group and then by time. It refuses a time that occurs twice in a group.

    Attributes:
        order: The sample's rows, sorted.
        groups: The group of each of those.
        periods: The position of each one's time among the distinct times.
    """

    def __init__(self, sample: Sample, grouped: GroupedDesign, rule: WindowRule) -> None:
        self._rule, partition, name = rule, sample.partition(), rule.time.name
        (times,) = sample.levels([(rule.time,)], Role.TIME)
        ranks = time_ranks(times.labels[0], name, sample.source.dayfirst).astype(np.uint32)
        self._period_count = int(ranks.max()) + 1
        codes = partition.codes(times)
        periods = ranks.take(codes)
        self.groups = np.repeat(np.arange(len(grouped.sizes), dtype=np.uint32), grouped.sizes)
        self.order = sorted_rows(grouped.groups(partition), grouped.sizes)
        self.periods = periods.take(self.order)
        if len(self._out_of_order()):
            by_time = sorted_rows(periods, tally(periods, self._period_count).sizes.astype(np.int64))
            self.order = by_time.take(sorted_rows(grouped.groups(partition).take(by_time), grouped.sizes))
            self.periods = periods.take(self.order)
            if len(repeats := self._out_of_order()):
                repeat = repeats[0]
                when = times.names()[codes[self.order[repeat]]]
                where = f"for {grouped.group_name(int(self.groups[repeat]))}" if grouped.model.by else "in the data"
                advice = "For a panel, by= must name the unit, such as the stock. If it does, remove the duplicates"
                raise FwlError(f"'{name}' is {when} more than once {where}, so the rows have no order. {advice}.")

        def clock_of(span: Span) -> Clock:
            _, in_order = np.unique(ranks, return_index=True)
            return read_clock(take(times.labels[0], in_order), span, name, sample.source.dayfirst)

        # By period: the earliest that is in its window, and the earliest that still has weight.
        self._in_span = clock_of(rule.length).earliest_within() if isinstance(rule.length, Span) else None
        self._decay_clock = clock_of(rule.halflife) if isinstance(rule.halflife, Span) else None
        self._with_weight = self._decay_clock.earliest_within(_MOST_HALFLIVES) if self._decay_clock else None

    def _out_of_order(self) -> np.ndarray:
        """The positions whose time is no later than the one before in the same group."""
        return np.flatnonzero((self.periods[1:] <= self.periods[:-1]) & (self.groups[1:] == self.groups[:-1])) + 1

    def bounds(self, groups: np.ndarray, periods: np.ndarray) -> Bounds:
        """The windows that are large enough, among sorted rows with these groups and periods."""
        rule, count = self._rule, len(groups)
        positions = np.arange(count)
        firsts = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1]]))
        group_starts = np.repeat(firsts, np.diff(firsts, append=count))

        def first_rows_since(earliest: np.ndarray) -> np.ndarray:
            group_places = group_starts * self._period_count
            return (group_places + periods).searchsorted(group_places + earliest.take(periods))

        # The window that ends at each row.
        starts = group_starts
        if isinstance(rule.length, int):
            starts = np.maximum(starts, positions + 1 - min(rule.length, count))
        elif self._in_span is not None:
            starts = first_rows_since(self._in_span)
        sizes = positions + 1 - starts
        if isinstance(rule.halflife, float):
            starts = np.maximum(starts, positions + 1 - math.ceil(min(_MOST_HALFLIVES * rule.halflife, count)))
        elif self._with_weight is not None:
            starts = np.maximum(starts, first_rows_since(self._with_weight))

        lag = min(rule.lag, count)
        lasts = np.flatnonzero((sizes[: count - lag] >= rule.min_size) & (groups[: count - lag] == groups[lag:]))
        return Bounds(owners=lasts + lag, starts=starts.take(lasts), stops=lasts + 1, sizes=sizes.take(lasts))

    def fades(self, periods: np.ndarray) -> np.ndarray:
        """What the arrival of each of some sorted rows multiplies the weights of its group's earlier rows by."""
        if isinstance(self._rule.halflife, float):
            return np.full(len(periods), 0.5 ** (1 / self._rule.halflife))
        if self._decay_clock is None:
            return np.ones(len(periods))
        readings = self._decay_clock.readings.take(periods)
        # Time falls only where a group begins, and that fade is never used.
        elapsed = np.maximum(np.diff(readings, prepend=readings[:1]), 0)
        return np.exp2(elapsed / -float(self._decay_clock.span))
