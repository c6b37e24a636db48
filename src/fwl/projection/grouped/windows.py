"""Residuals of each row's regression on a trailing window of its own group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fwl import progress
from fwl.columns.column import CONSTANT, Column, variables_of
from fwl.data.needs import Role
from fwl.errors import FwlError, listing, warn
from fwl.formula.variable import Variable
from fwl.kernels.givens import WindowRows, window_factors
from fwl.linalg.regressions import Regressions, regress_factors
from fwl.linalg.select import select_stack
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.rescaling import Rescaling
from fwl.projection.grouped.results import in_sets
from fwl.projection.grouped.signal import Signal
from fwl.projection.precision import noise_of
from fwl.projection.sweep import refuse_overflow
from fwl.sample.partition import SamplePartition
from fwl.sample.periods import time_ranks
from fwl.sample.sample import Sample
from fwl.threads import map_threads

# The values in the factors of the windows that one thread solves together.
_BLOCK_VALUES = 1 << 19
# The signals that share those factors.
_MOST_SIGNALS = 16


@dataclass(frozen=True, kw_only=True)
class WindowRule:
    """Which usable rows of its group make up a row's window."""

    time: Variable  # puts the rows in order
    length: int  # the most rows
    min_size: int  # the fewest
    lag: int  # how many rows before its own the window ends


class Windows:
    """The rows of each group in time order, and the rule that gives each its window."""

    def __init__(self, sample: Sample, grouped: GroupedDesign, rule: WindowRule) -> None:
        self.sample, self.grouped, self.rule = sample, grouped, rule
        self.controls = [CONSTANT, *grouped.controls] if grouped.model.constant else list(grouped.controls)
        self._check()
        self.order = _time_order(sample, grouped, rule.time)

    def _check(self) -> None:
        sample, rule = self.sample, self.rule
        if self.grouped.model.effects:
            raise FwlError("window= cannot absorb effects. Put a few categories among the controls, as C(name).")
        for variable in sample.rules.terms:
            if variable.calls or not variable.row_wise:
                raise FwlError(
                    f"'{variable.name}' depends on other rows, later ones included, so window= cannot use it. "
                    "Compute the column beforehand."
                )
        if sample.streamed:
            raise FwlError(f"window= needs all rows in memory, but this data is streamed. {sample.source.how_to_load}.")
        if rule.min_size > rule.length:
            raise FwlError(f"min_size={rule.min_size} is more than window={rule.length} can hold. Lower it.")
        if rule.length <= len(self.controls):
            raise FwlError(
                f"window={rule.length} leaves no residual after {len(self.controls)} parameters. Lengthen it."
            )

    def residuals(self, signals: Sequence[Signal], rescaling: Rescaling) -> np.ndarray:
        """A row for each signal and a column for each input row."""
        partition = self.sample.partition(needs=self.sample.needs(variables_of(signals), Role.NUMBER))
        signals = [signal.tied(partition) for signal in signals]
        out = np.full((len(signals), partition.values.table.size), np.nan)
        # Signals that are missing in the same rows have the same windows.
        by_gaps: dict[bytes, list[int]] = {}
        for j, signal in enumerate(signals):
            by_gaps.setdefault(np.packbits(signal.present(partition)).tobytes(), []).append(j)
        with progress.track("Rolling", len(signals)) as advance:
            for alike in by_gaps.values():
                for numbers in in_sets(alike, _MOST_SIGNALS):
                    self._roll(partition, [signals[j] for j in numbers], rescaling, [out[j] for j in numbers])
                    advance(len(numbers))
        self._warn_of_nothing_left(signals, out)
        return out

    def _warn_of_nothing_left(self, signals: Sequence[Signal], out: np.ndarray) -> None:
        largest = {signal.name: np.fmax.reduce(np.abs(values)) for signal, values in zip(signals, out, strict=True)}
        if empty := [name for name, value in largest.items() if np.isnan(value)]:
            warn(
                f"The result is NaN throughout for {listing(empty)}: no window has {self.rule.min_size:,} usable rows "
                "in which the controls leave something."
            )
        if spanned := [name for name, value in largest.items() if value == 0]:
            warn(f"The result is 0 throughout for {listing(spanned)}: every window predicts its row exactly.")

    def _roll(
        self, partition: SamplePartition, signals: list[Signal], rescaling: Rescaling, outs: list[np.ndarray]
    ) -> None:
        """Put in `outs` the results of signals that are missing in the same rows."""
        members = self.order[signals[0].present(partition)[self.order]]
        starts, stops = _window_bounds(self.grouped.groups(partition)[members], self.rule)
        targets = np.flatnonzero(stops - starts >= self.rule.min_size)
        columns: list[Column] = [*self.controls, *signals]
        step = max(_BLOCK_VALUES // ((len(self.controls) + 1) * len(columns)), 1)

        def solve_block(first: int) -> None:
            own = targets[first : first + step]
            low = int(starts[own[0]])
            read = members[low : own[-1] + 1]
            rising = np.argsort(read, kind="stable")
            rising_rows = read[rising]
            values = np.empty((len(read), len(columns)))
            for c, column in enumerate(columns):
                values[rising, c] = column.at(partition, rising_rows)
            windows = WindowRows(
                values=values,
                roots=np.ones(len(read)) if partition.weights is None else np.sqrt(partition.weights[read]),
                starts=starts[own] - low,
                stops=stops[own] - low,
                centred=self.grouped.model.constant,
            )
            fitted = _fit_windows(windows, columns, len(self.controls))
            results = self._results(windows, fitted, own - low, rescaling)
            rows = partition.positions(members[own])
            for out, result in zip(outs, results.T, strict=True):
                out[rows] = result

        map_threads(solve_block, list(range(0, len(targets), step)), self.sample.threads)

    def _results(self, windows: WindowRows, fitted: _WindowFits, own: np.ndarray, rescaling: Rescaling) -> np.ndarray:
        """By window and signal: the result in the window's `own` row."""
        count, fits = len(self.controls), fitted.regressions
        rows, roots = windows.values[own] - fitted.origins, windows.roots[own, None]
        lengths = (windows.stops - windows.starts)[:, None]
        results = rows[:, count:] - np.einsum("gi,gij->gj", rows[:, :count], fits.slopes)
        scales = rescaling.scales(
            rows=lengths, weight=fitted.weights, total=fitted.totals[:, count:], left=fits.squares
        )
        if self.rule.lag:
            # The row is outside its window, so a window that is fitted exactly still leaves it a residual.
            exact = (fits.squares == 0) & (lengths > fits.ranks[:, None])
            results[exact & (np.abs(results) * roots <= fits.noise)] = 0.0
            if not rescaling.standardize:
                scales[exact] = 1.0
            scales[_leaves_window(fitted, rows[:, :count] * roots)] = np.nan
        if rescaling.kept:
            unprojected = windows.values[own, count:] - fitted.means[:, count:] * rescaling.standardize
            results += rescaling.kept * (unprojected - results)
        return results * scales


def _time_order(sample: Sample, grouped: GroupedDesign, time: Variable) -> np.ndarray:
    """The sample's rows by group and then by time. It refuses a time that occurs twice in a group."""
    partition = sample.partition()
    (times,) = sample.levels([(time,)], Role.TIME)
    groups, codes = grouped.groups(partition), partition.codes(times)
    ranks = time_ranks(times.labels[0], time.name, sample.source.dayfirst).take(codes)
    places = groups.astype(np.int64) * times.size + ranks
    order = np.argsort(places, kind="stable")
    repeats = order[1:][np.diff(places[order]) == 0]
    if len(repeats):
        when = times.names()[codes[repeats[0]]]
        where = f"for {grouped.group_name(int(groups[repeats[0]]))}" if grouped.model.by else "in the data"
        advice = "Remove the duplicates" if grouped.model.by else "For a panel, name the unit with by="
        raise FwlError(f"'{time.name}' is {when} more than once {where}, so the rows have no order. {advice}.")
    return order


def _window_bounds(groups: np.ndarray, rule: WindowRule) -> tuple[np.ndarray, np.ndarray]:
    """Where each row's window starts and stops, for rows that are sorted by group and time."""
    positions = np.arange(len(groups))
    opens_group = np.diff(groups, prepend=groups[:1]) != 0
    group_starts = np.maximum.accumulate(positions * opens_group)
    stops = positions + 1 - rule.lag
    return np.maximum(group_starts, stops - rule.length), stops


class _WindowFits(NamedTuple):
    """The regression in each window. Every array is by window, and then by column."""

    regressions: Regressions
    factors: np.ndarray  # of the columns less their origins
    origins: np.ndarray
    weights: np.ndarray  # one column
    means: np.ndarray  # 0 without a constant
    totals: np.ndarray  # the sums of squares about those means
    noise: np.ndarray


def _fit_windows(windows: WindowRows, columns: list[Column], controls: int) -> _WindowFits:
    """Regress the later columns on the first `controls` in each window."""
    count, width = len(windows.starts), len(columns)
    factors, origins = np.empty((count, controls + 1, width)), np.empty((count, width))
    longest = int((windows.stops - windows.starts).max())
    window_factors(windows, np.empty((longest + 1, controls + 1, width)), np.empty(width), factors, origins)

    # The constant's row of a factor holds the means, and the other rows what varies about them.
    varying = factors[:, int(windows.centred) : controls]
    with np.errstate(all="ignore"):
        totals = np.einsum("gij,gij->gj", varying, varying) + factors[:, controls]
    refuse_overflow(columns, totals.max(axis=0))
    if windows.centred:
        root_weights = factors[:, 0, :1]
        weights, means = root_weights**2, origins + factors[:, 0] / root_weights
    else:
        running = np.concatenate([[0.0], np.cumsum(windows.roots**2)])
        weights, means = (running[windows.stops] - running[windows.starts])[:, None], origins
    noise = noise_of(
        columns,
        factors[:, :-1],
        factors[:, -1],
        regressors=controls,
        sizes=np.sqrt(totals + weights * means**2),
        spreads=np.sqrt(totals),
        swept=False,
    )
    return _WindowFits(
        regressions=regress_factors(factors, noise, controls),
        factors=factors,
        origins=origins,
        weights=weights,
        means=means,
        totals=totals,
        noise=noise,
    )


def _leaves_window(fitted: _WindowFits, controls: np.ndarray) -> np.ndarray:
    """Whether a row's controls move in a way that they never did in its window, so that it has no fitted value."""
    fits, count = fitted.regressions, controls.shape[1]
    leaves = (~fits.kept & (controls != 0)).any(axis=1)
    collinear = fits.collinear
    if len(collinear):
        with_row = np.concatenate([fitted.factors[collinear, :count, :count], controls[collinear, None]], axis=1)
        # The row brings noise of its own.
        ranks = select_stack(with_row, 2 * fitted.noise[collinear, :count]).kept.sum(axis=1)
        leaves[collinear] = ranks > fits.ranks[collinear]
    return leaves
