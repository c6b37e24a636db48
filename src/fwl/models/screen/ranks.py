"""The rank IC: a signal and the outcome are ranked on the rows that have both, and correlated net of the controls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fwl.errors import warn
from fwl.kernels.group_solve import Moments
from fwl.models.screen.pooled_slope import where_present
from fwl.models.signal_transform import transform_signals
from fwl.projection.grouped.design import GroupedDesign, build_grouped_design
from fwl.projection.grouped.engine import project
from fwl.projection.grouped.rank_sums import COLUMNS_WITH_GAPS, Products, rank_products
from fwl.projection.grouped.results import in_sets, signals_at_once
from fwl.projection.grouped.signal import Signal, signal_of
from fwl.projection.grouped.subsets import SignalRows, profile
from fwl.sample.cross_section import Ranking
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample

# So many columns are ranked in a block. With more, fewer rows would fit in one.
_COLUMNS_IN_A_BLOCK = 112
# In memory, so many ranks are held at once ...
_HELD_VALUES = 24_000_000
# ... unless that is fewer columns than this, as each set must also sum the controls.
_FEWEST_COLUMNS = 6
# Streamed groups that straddle partitions are gathered to be ranked: so many values at once ...
_GATHERED_VALUES = 64_000_000
# ... and so many rows at most.
_MOST_GATHERED_ROWS = 50_000_000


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
    return Products.of_moments(moments).correlations()


class RankCorrelator:
    """Finds signals' rank ICs against the outcome of a design."""

    def __init__(self, sample: Sample, grouped: GroupedDesign) -> None:
        self._sample, self._outcome = sample, signal_of(grouped.outcome[0])
        self._grouped = _design_for_ranks(sample, grouped)
        self._with_outcome = replace(self._grouped, outcome=grouped.outcome)

    def correlations(self, signals: Sequence[Signal], moments: Moments, *, are_ranks: bool) -> np.ndarray:
        """The rank ICs by group and signal. `moments` are those of the values, and `are_ranks` saves ranking them."""
        sample, grouped = self._sample, self._grouped
        # The ranks of what the controls span are not linear in them, and would seem to hold something new.
        varies = (moments.xx > 0) & (moments.yy > 0) & (moments.rows >= grouped.model.min_size)
        has_gaps = (varies & (moments.rows < grouped.sizes[:, None])).any(axis=0)
        found, unknown = np.full(varies.shape, np.nan), varies.sum(axis=0) > 0

        def unknown_in_sets(columns: int) -> Iterator[tuple[Sequence[int], list[Signal], bool]]:
            columns = min(columns, signals_at_once(len(grouped.sizes)))
            for gappy, size in ((False, columns), (True, max(1, columns // COLUMNS_WITH_GAPS))):
                for numbers in in_sets(np.flatnonzero(unknown & (has_gaps == gappy)).tolist(), size):
                    yield numbers, [signals[j] for j in numbers], gappy

        for numbers, some, gappy in unknown_in_sets(_COLUMNS_IN_A_BLOCK):
            if products := rank_products(sample, self._with_outcome, some, gappy=gappy, are_ranks=are_ranks):
                found[:, numbers] = products.correlations()
                unknown[numbers] = (np.isnan(products.xx + products.xy) & varies[:, numbers]).any(axis=0)
        for numbers, some, gappy in unknown_in_sets(columns_at_once(sample, grouped)):
            ranks = some if are_ranks else self._ranked(some)
            found[:, numbers] = (self._with_gaps(some, ranks) if gappy else self._without_gaps(ranks)).correlations()
        return np.where(varies, np.clip(found, -1.0, 1.0), np.nan)

    def _ranked(self, signals: list[Signal]) -> list[Signal]:
        return transform_signals(self._sample, self._grouped, signals, Ranking())

    @cached_property
    def _with_ranked_outcome(self) -> GroupedDesign:
        return replace(self._grouped, outcome=tuple(self._ranked([self._outcome])))

    def _without_gaps(self, ranks: list[Signal]) -> Products:
        """The products of signals that share the outcome's ranks."""
        return Products.of_moments(project(self._sample, self._with_ranked_outcome, ranks).results.moments)

    def _with_gaps(self, signals: list[Signal], ranks: list[Signal]) -> Products:
        """The products of signals with gaps. The outcome is ranked again for each distinct set of rows.

        A projection has one outcome for all signals. So these are projected as signals, and so is the sum of each
        pair, whose squares give the pair's product.
        """
        if not self._sample.streamed:
            signals = ranks  # they have the same gaps, and are quicker to read
        all_groups = np.ones(len(self._grouped.sizes), bool)
        choices = [SignalRows(self._grouped, signal, all_groups) for signal in signals]
        patterns = [one.pattern for one in profile(self._sample, choices)]
        signal_with = dict(zip(patterns, signals, strict=True))
        outcomes = self._ranked([where_present(self._outcome, signal) for signal in signal_with.values()])
        outcome_of = list(map(list(signal_with).index, patterns))

        ranks, outcomes = list(map(_read_once, ranks)), list(map(_read_once, outcomes))
        sums = [_sum(signal, outcomes[k]) for signal, k in zip(ranks, outcome_of, strict=True)]
        squares = project(self._sample, self._grouped, [*ranks, *sums, *outcomes]).results.moments.xx
        xx, of_sums, of_outcomes = np.split(squares, [len(ranks), 2 * len(ranks)], axis=1)
        return Products.of_squares(xx=xx, yy=of_outcomes[:, outcome_of], of_sums=of_sums)


def _design_for_ranks(sample: Sample, grouped: GroupedDesign) -> GroupedDesign:
    """The same groups, controls and effects without the outcome, and with a constant, as ranks have no zero."""
    model = grouped.model
    if not model.constant:
        model = replace(model, intercept=True)
        return build_grouped_design(sample.with_effects(model.crossed), model)
    if len(model.effects) > 1:
        return build_grouped_design(sample, model, residuals_only=True)
    return replace(grouped, outcome=())


def _read_once(signal: Signal) -> Signal:
    """A streamed signal whose values are made once for each partition, however many others are made from them."""
    return signal if signal.read is None else replace(signal, read=signal.raw)


def _sum(first: Signal, second: Signal) -> Signal:
    def read(partition: SamplePartition) -> np.ndarray:
        return first.raw(partition) + second.raw(partition)

    return Signal(first.name, read=read, reads=(*first.reads, *second.reads))
