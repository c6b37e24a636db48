"""The rank IC: a signal and the outcome are ranked on the rows that have both, and correlated net of the controls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fwl.columns.column import variables_of
from fwl.data.needs import Role
from fwl.errors import warn
from fwl.kernels.group_solve import Moments
from fwl.models.pooled_slope import where_present
from fwl.models.signal_transform import transform_signals
from fwl.projection.grouped.design import GroupedDesign, build_grouped_design
from fwl.projection.grouped.engine import project
from fwl.projection.grouped.results import in_sets, signals_at_once
from fwl.projection.grouped.signal import Signal, signal_of
from fwl.projection.grouped.subsets import SignalRows, profile
from fwl.sample.cross_section import Ranking
from fwl.sample.partition import SamplePartition
from fwl.sample.ranking import GroupedRows, rank_within
from fwl.sample.sample import Sample
from fwl.threads import map_threads, useful_threads

# In memory, so many ranks are held at once ...
_HELD_VALUES = 24_000_000
# ... unless that is fewer columns than this, as each set must also sum the controls.
_FEWEST_COLUMNS = 6
# Streamed groups that straddle partitions are gathered to be ranked: so many values at once ...
_GATHERED_VALUES = 64_000_000
# ... and so many rows at most.
_MOST_GATHERED_ROWS = 50_000_000
# A signal with gaps needs its ranks, the outcome's on its rows, and their sum.
_COLUMNS_WITH_GAPS = 3


def columns_at_once(sample: Sample, grouped: GroupedDesign) -> int:
    """How many columns can be ranked or transformed together in little memory."""
    if sample.streamed:
        return max(1, _GATHERED_VALUES // max(1, _gathered_rows(grouped)))
    return max(_FEWEST_COLUMNS, _HELD_VALUES // sample.scans[0].rows)


def _gathered_rows(grouped: GroupedDesign) -> int:
    return int(grouped.sizes[grouped.straddles].sum())


def can_rank(grouped: GroupedDesign) -> bool:
    """Whether few enough rows must be gathered. It warns if not."""
    rows = _gathered_rows(grouped)
    if rows > _MOST_GATHERED_ROWS:
        advice = "Sort the data by the column of by=" if grouped.model.by else "Name the column of dates with by="
        warn(
            f"rank_ic is NaN. Ranks need all of a group's rows in one place, but {rows:,} are in groups that lie in "
            f"several partitions, and the limit is {_MOST_GATHERED_ROWS:,}. {advice}, or turn rank_ic off."
        )
    return rows <= _MOST_GATHERED_ROWS


def correlations_of(moments: Moments) -> np.ndarray:
    """The correlation of the two residuals in each group; NaN where nothing of either is left."""
    return _correlations(xx=moments.xx, xy=moments.xy, yy=moments.yy)


def _correlations(*, xx: np.ndarray, xy: np.ndarray, yy: np.ndarray) -> np.ndarray:
    both_vary = (xx > 0) & (yy > 0)
    return xy / np.sqrt(np.where(both_vary, xx, np.nan)) / np.sqrt(np.where(both_vary, yy, np.nan))


class RankCorrelator:
    """Finds signals' rank ICs against the outcome of a design."""

    def __init__(self, sample: Sample, grouped: GroupedDesign) -> None:
        self._sample, self._outcome = sample, signal_of(grouped.outcome[0])
        self._grouped = _design_for_ranks(sample, grouped)
        self._columns = (_StreamedRanks if sample.streamed else _HeldRanks)(sample, self._grouped)
        (self._ranked_outcome,) = transform_signals(sample, self._grouped, [self._outcome], Ranking())

    def correlations(self, signals: Sequence[Signal], moments: Moments, *, are_ranks: bool) -> np.ndarray:
        """The rank ICs by group and signal. `moments` are those of the values, and `are_ranks` saves ranking them."""
        grouped = self._grouped
        # The ranks of what the controls span are not linear in them, and would seem to hold something new.
        varies = (moments.xx > 0) & (moments.yy > 0) & (moments.rows >= grouped.model.min_size)
        has_gaps = (varies & (moments.rows < grouped.sizes[:, None])).any(axis=0)
        at_once = min(columns_at_once(self._sample, grouped), signals_at_once(len(grouped.sizes)))
        found = np.full(varies.shape, np.nan)
        for gappy, set_size in ((False, at_once), (True, max(1, at_once // _COLUMNS_WITH_GAPS))):
            for numbers in in_sets(np.flatnonzero(varies.any(axis=0) & (has_gaps == gappy)).tolist(), set_size):
                self._columns.release()
                some = [signals[j] for j in numbers]
                ranks = some if are_ranks else self._columns.ranked(some)
                found[:, numbers] = self._with_gaps(some, ranks) if gappy else self._without_gaps(ranks)
        return np.where(varies, np.clip(found, -1.0, 1.0), np.nan)

    def _without_gaps(self, ranks: list[Signal]) -> np.ndarray:
        """The rank ICs of signals that share the outcome's ranks."""
        if self._sample.streamed:  # where the outcome of a design must be a column of the data
            return self._in_pairs(ranks, [self._ranked_outcome], outcome_of=[0] * len(ranks))
        grouped = replace(self._grouped, outcome=(self._ranked_outcome,))
        return correlations_of(project(self._sample, grouped, ranks).results.moments)

    def _with_gaps(self, signals: list[Signal], ranks: list[Signal]) -> np.ndarray:
        """The rank ICs of signals with gaps. The outcome is ranked again for each distinct set of rows."""
        if not self._sample.streamed:
            signals = ranks  # they have the same gaps, and are quicker to read
        all_groups = np.ones(len(self._grouped.sizes), bool)
        choices = [SignalRows(self._grouped, signal, all_groups) for signal in signals]
        patterns = [one.pattern for one in profile(self._sample, choices)]
        signal_with = dict(zip(patterns, signals, strict=True))
        outcomes = self._columns.ranked([where_present(self._outcome, signal) for signal in signal_with.values()])
        number_of = {pattern: number for number, pattern in enumerate(signal_with)}
        return self._in_pairs(ranks, outcomes, outcome_of=[number_of[pattern] for pattern in patterns])

    def _in_pairs(self, ranks: list[Signal], outcomes: list[Signal], *, outcome_of: list[int]) -> np.ndarray:
        """Each signal's correlation with an outcome that has the same rows.

        A projection has one outcome for all signals. So these are projected as signals, and so is the sum of each
        pair, whose squares give the pair's product.
        """
        ranks, outcomes = list(map(_read_once, ranks)), list(map(_read_once, outcomes))
        sums = self._columns.hold([_sum(signal, outcomes[k]) for signal, k in zip(ranks, outcome_of, strict=True)])
        squares = project(self._sample, self._grouped, [*ranks, *sums, *outcomes]).results.moments.xx
        xx, of_sums, of_outcomes = np.split(squares, [len(ranks), 2 * len(ranks)], axis=1)
        yy = of_outcomes[:, outcome_of]
        return _correlations(xx=xx, xy=(of_sums - xx - yy) / 2, yy=yy)


def _design_for_ranks(sample: Sample, grouped: GroupedDesign) -> GroupedDesign:
    """The same groups, controls and effects without the outcome, and with a constant, as ranks have no zero."""
    model = grouped.model
    if not model.constant:
        model = replace(model, intercept=True)
        return build_grouped_design(sample.with_effects(model.crossed), model)
    if len(model.effects) > 1:
        return build_grouped_design(sample, model, residuals_only=True)
    return replace(grouped, outcome=())


class _StreamedRanks:
    """Makes columns of ranks as each partition is read."""

    def __init__(self, sample: Sample, grouped: GroupedDesign) -> None:
        self._sample, self._grouped = sample, grouped

    def ranked(self, signals: list[Signal]) -> list[Signal]:
        return transform_signals(self._sample, self._grouped, signals, Ranking())

    def hold(self, signals: list[Signal]) -> list[Signal]:
        return signals

    def release(self) -> None:
        pass


class _HeldRanks:
    """Makes columns of ranks in arrays that are used again, as touching new memory takes longer than ranking."""

    def __init__(self, sample: Sample, grouped: GroupedDesign) -> None:
        partition = sample.partition()
        groups = partition.spread(grouped.groups(partition).view(np.int32), -1)
        self._sample, self._rows = sample, GroupedRows(groups, len(grouped.sizes))
        self._arrays: list[np.ndarray] = []
        self._in_use = 0

    def ranked(self, signals: list[Signal]) -> list[Signal]:
        """The signals' ranks within groups, which last until `release`."""
        return self.hold(signals, lambda values: rank_within(values, self._rows, self._sample.threads))

    def hold(self, signals: list[Signal], change: Callable[[np.ndarray], np.ndarray] = np.asarray) -> list[Signal]:
        """The signals' values after some change, which last until `release`."""
        sample, size = self._sample, len(self._rows.groups)
        partition = sample.partition(needs=sample.needs(variables_of(signals), Role.NUMBER))
        first, self._in_use = self._in_use, self._in_use + len(signals)
        self._arrays += [np.empty(size) for _ in range(len(self._arrays), self._in_use)]

        def fill(j: int) -> Signal:
            array = self._arrays[first + j]
            array[:] = change(signals[j].tied(partition).window(partition, 0, size))
            return Signal(signals[j].name, fixed=array)

        return map_threads(fill, range(len(signals)), useful_threads(sample.threads, size * len(signals)))

    def release(self) -> None:
        """Let all the arrays be written over."""
        self._in_use = 0


def _read_once(signal: Signal) -> Signal:
    """A streamed signal whose values are made once for each partition, however many others are made from them."""
    return signal if signal.read is None else replace(signal, read=signal.raw)


def _sum(first: Signal, second: Signal) -> Signal:
    def read(partition: SamplePartition) -> np.ndarray:
        return first.raw(partition) + second.raw(partition)

    return Signal(first.name, read=read, reads=(*first.reads, *second.reads))
