"""Residuals of each row's regression on a trailing window of its own group."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fwl import progress
from fwl.columns.column import CONSTANT, Column
from fwl.data.needs import Role
from fwl.errors import FwlError, listing, warn
from fwl.kernels.givens import window_factors
from fwl.linalg.regressions import Regressions, regress_factors
from fwl.linalg.select import select_stack
from fwl.projection.grouped.blocks import values_at
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.rescaling import Rescaling
from fwl.projection.grouped.signal import Signal
from fwl.projection.precision import noise_of
from fwl.projection.sweep import refuse_overflow
from fwl.sample.partition import SamplePartition
from fwl.sample.periods import time_ranks
from fwl.sample.sample import Sample
from fwl.threads import map_threads

# The values in the factors of the windows that one thread solves together, and the signals that share them.
_BATCH_VALUES, _MOST_SIGNALS = 1 << 19, 16


class Windows:
    """The rows of each group in time order, and the rule that gives each its window."""

    def __init__(self, sample: Sample, grouped: GroupedDesign, length: int, least: int, lag: int) -> None:
        self.sample, self.grouped, self.length, self.least, self.lag = sample, grouped, length, least, lag
        self.controls = [*[CONSTANT] * grouped.model.constant, *grouped.controls]
        if grouped.model.effects:
            raise FwlError("window= cannot absorb effects. Put a few categories among the controls, as C(name).")
        for variable in sample.rules.terms:
            if variable.calls or not variable.row_wise:
                raise FwlError(
                    f"'{variable.name}' depends on other rows, later ones included, so window= cannot use it. "
                    "Compute the column beforehand."
                )
        if sample.streamed:
            raise FwlError(f"window= needs all rows in memory, but this data is streamed. {sample.source.how_to_load}.")
        if least > length:
            raise FwlError(f"min_size={least} is more than window={length} can hold. Lower it.")
        if length <= len(self.controls):
            raise FwlError(f"window={length} leaves no residual after {len(self.controls)} parameters. Lengthen it.")
        partition, (time,) = sample.partition(), sample.rules.times
        (levels,) = sample.levels([(time,)], Role.TIME)
        ranks = time_ranks(levels.labels[0], time.name, sample.source.dayfirst).take(partition.codes(levels))
        places = grouped.groups(partition).astype(np.int64) * levels.size + ranks
        self.order = np.argsort(places, kind="stable")
        repeats = self.order[1:][np.diff(places[self.order]) == 0]
        if len(repeats):
            when, group = levels.names()[partition.codes(levels)[repeats[0]]], grouped.groups(partition)[repeats[0]]
            where = f"for {grouped.group_name(int(group))}" if grouped.model.by else "in the data"
            advice = "Remove the duplicates" if grouped.model.by else "For a panel, name the unit with by="
            raise FwlError(f"'{time.name}' is {when} more than once {where}, so the rows have no order. {advice}.")

    def residuals(self, signals: Sequence[Signal], finish: Rescaling) -> np.ndarray:
        """A row for each signal and a column for each input row."""
        partition = self.sample.partition()
        signals = [signal.tied(partition) for signal in signals]
        out = np.full((len(signals), partition.values.table.size), np.nan)
        patterns: dict[bytes, list[int]] = {}
        for j, signal in enumerate(signals):
            patterns.setdefault(np.packbits(signal.present(partition)).tobytes(), []).append(j)
        with progress.track("Rolling", len(signals)) as advance:
            for alike in patterns.values():
                for numbers in (alike[i : i + _MOST_SIGNALS] for i in range(0, len(alike), _MOST_SIGNALS)):
                    self._roll(partition, [signals[j] for j in numbers], finish, [out[j] for j in numbers])
                    advance(len(numbers))
        self._warn_of_nothing_left(signals, out)
        return out

    def _warn_of_nothing_left(self, signals: Sequence[Signal], out: np.ndarray) -> None:
        largest = {signal.name: np.fmax.reduce(np.abs(values)) for signal, values in zip(signals, out, strict=True)}
        if empty := [name for name, value in largest.items() if np.isnan(value)]:
            warn(
                f"The result is NaN throughout for {listing(empty)}: no window has {self.least:,} usable rows "
                "in which the controls leave something."
            )
        if spanned := [name for name, value in largest.items() if value == 0]:
            warn(f"The result is 0 throughout for {listing(spanned)}: every window predicts its row exactly.")

    def _roll(
        self, partition: SamplePartition, signals: list[Signal], finish: Rescaling, outs: list[np.ndarray]
    ) -> None:
        members = self.order[signals[0].present(partition)[self.order]]
        groups, positions = self.grouped.groups(partition)[members], np.arange(len(members))
        stops = positions + 1 - self.lag
        firsts = np.maximum.accumulate(positions * (np.diff(groups, prepend=groups[:1]) != 0))
        starts = np.maximum(firsts, stops - self.length)
        targets = np.flatnonzero(stops - starts >= self.least)
        columns: list[Column] = [*self.controls, *signals]
        step = max(_BATCH_VALUES // ((len(self.controls) + 1) * len(columns)), 1)

        def batch(bounds: tuple[int, int]) -> None:
            own = targets[slice(*bounds)]
            low = int(starts[own[0]])
            some = members[low : own[-1] + 1]
            rows, rising = some if partition.rows is None else partition.rows[some], np.argsort(some, kind="stable")
            values = np.empty((len(some), len(columns)))
            for c, column in enumerate(columns):
                values[rising, c] = values_at(column, partition, some[rising], rows[rising])
            roots = np.ones(len(some)) if partition.weights is None else np.sqrt(partition.weights[some])
            results = self._solve(columns, values, roots, starts[own] - low, stops[own] - low, own - low, finish)
            for out, result in zip(outs, results.T, strict=True):
                out[rows[own - low]] = result

        map_threads(batch, list(pairwise([*range(0, len(targets), step), len(targets)])), self.sample.threads)

    def _solve(
        self,
        columns: list[Column],
        values: np.ndarray,
        roots: np.ndarray,
        starts: np.ndarray,
        stops: np.ndarray,
        own: np.ndarray,
        finish: Rescaling,
    ) -> np.ndarray:
        """The result for each of the rows `own` of `values`, whose windows are `starts:stops`."""
        count, width, constant = len(self.controls), len(columns), self.grouped.model.constant
        factors, origins = np.empty((len(own), count + 1, width)), np.empty((len(own), width))
        tails = np.empty((int((stops - starts).max()) + 1, count + 1, width))
        window_factors(values, roots, starts, stops, constant, tails, np.empty(width), factors, origins)
        with np.errstate(all="ignore"):
            totals = (
                np.einsum("gij,gij->gj", factors[:, constant:count], factors[:, constant:count]) + factors[:, count]
            )
        refuse_overflow(columns, totals.max(axis=0))
        if constant:
            weights, means = factors[:, 0, :1] ** 2, origins + factors[:, 0] / factors[:, 0, :1]
        else:
            running = np.concatenate([[0.0], np.cumsum(roots**2)])
            weights, means = (running[stops] - running[starts])[:, None], origins
        noise = noise_of(
            columns,
            factors[:, :-1],
            factors[:, -1],
            regressors=count,
            sizes=np.sqrt(totals + weights * means**2),
            spreads=np.sqrt(totals),
            swept=False,
        )
        fits = regress_factors(factors, noise, count)
        rows, lengths = values[own] - origins, (stops - starts)[:, None]
        results = rows[:, count:] - np.einsum("gi,gij->gj", rows[:, :count], fits.slopes)
        scales = finish.scales(lengths, weights, totals[:, count:], fits.squares)
        if self.lag:
            # The row is outside its window, so a window that is fitted exactly still leaves it a residual.
            exact = (fits.squares == 0) & (lengths > fits.ranks[:, None])
            results[exact & (np.abs(results) * roots[own, None] <= fits.noise)] = 0.0
            if not finish.standardize:
                scales[exact] = 1.0
            scales[_beyond(fits, factors[:, :count, :count], rows[:, :count] * roots[own, None], noise)] = np.nan
        if finish.kept:
            results += finish.kept * (values[own, count:] - means[:, count:] * finish.standardize - results)
        return results * scales


def _beyond(fits: Regressions, factors: np.ndarray, rows: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Rows whose controls move in a way that they never did in the window, so that no fitted value is identified."""
    beyond = (~fits.kept & (rows != 0)).any(axis=1)
    if len(windows := fits.collinear):
        with_row = np.concatenate([factors[windows], rows[windows, None]], axis=1)
        ranks = select_stack(with_row, 2 * noise[windows, : rows.shape[1]]).kept.sum(axis=1)
        beyond[windows] = ranks > fits.ranks[windows]
    return beyond
