"""Each row's regression on a trailing window of its own group."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from fwl import progress
from fwl.columns.column import Column, variables_of
from fwl.data.needs import Role
from fwl.data.raw import Raw
from fwl.errors import FwlError, listing, warn
from fwl.kernels.layout import whole_vectors
from fwl.kernels.windows import ROW_LANES, TimedRows
from fwl.linalg.select import select_stack
from fwl.projection.grouped.blocks import starts_of
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.rescaling import Rescaling
from fwl.projection.grouped.results import in_sets
from fwl.projection.grouped.signal import Signal
from fwl.projection.grouped.stacks import RankDecisions
from fwl.projection.grouped.window_bounds import Timeline
from fwl.projection.grouped.window_bounds import WindowRule as WindowRule
from fwl.projection.grouped.window_fits import WindowBlock, WindowFits, fit_windows
from fwl.projection.precision import stored_names
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample, needs_memory
from fwl.threads import map_threads

# The values in the rows of the groups that one thread takes at a time.
_BLOCK_VALUES = 1 << 18
# The signals that share the sums of the controls.
_MOST_SIGNALS = 16

# Gives some results for each window, as an array for each kind.
WindowResults = Callable[[WindowFits], Iterable[np.ndarray]]


class Windows:
    """The rows of each group in time order, and the rule that gives each its window."""

    def __init__(self, sample: Sample, grouped: GroupedDesign, rule: WindowRule) -> None:
        self.sample, self.grouped, self.rule = sample, grouped, rule
        self._check()
        self.timeline = Timeline(sample, grouped, rule)

    def _check(self) -> None:
        sample, rule = self.sample, self.rule
        argument = "halflife=" if rule.halflife and rule.length is None else "window="
        if self.grouped.model.effects:
            raise FwlError(f"{argument} cannot absorb effects. Put a few categories among the controls, as C(name).")
        for variable in sample.rules.variables:
            if variable.calls or not variable.row_wise:
                raise FwlError(
                    f"'{variable.name}' depends on other rows, later ones included, so {argument} cannot use it. "
                    "Compute the column beforehand."
                )
            if any(periods < 0 for _, periods in variable.dated_columns):
                raise FwlError(
                    f"'{variable.name}' reads a later period, so {argument} cannot use it. Lag the other variables."
                )
        if sample.streamed:
            raise FwlError(f"{needs_memory(argument, sample.source)}.")
        if isinstance(rule.length, int):
            parameters = len(self.grouped.controls) + self.grouped.model.constant
            if rule.min_size > rule.length:
                raise FwlError(f"min_size={rule.min_size} is more than window={rule.length} can hold. Lower it.")
            if rule.length <= parameters:
                raise FwlError(f"window={rule.length} leaves no residual after {parameters} parameters. Lengthen it.")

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
                    self.roll(
                        partition,
                        [signals[j] for j in numbers],
                        lambda fits: _residuals(fits, rescaling, lagged=self.rule.lag > 0),
                        [out[j] for j in numbers],
                        present=signals[numbers[0]].present(partition),
                    )
                    advance(len(numbers))
        self._warn_of_nothing_left(signals, out)
        return out

    def _warn_of_nothing_left(self, signals: Sequence[Signal], out: np.ndarray) -> None:
        largest = {signal.name: np.fmax.reduce(np.abs(values)) for signal, values in zip(signals, out, strict=True)}
        if empty := [name for name, value in largest.items() if np.isnan(value)]:
            rows = f"{self.rule.min_size:,} usable rows" if self.rule.min_size > 1 else "usable rows"
            warn(
                f"The result is NaN throughout for {listing(empty)}: no window has {rows} in which the controls leave "
                "something."
            )
        if spanned := [name for name, value in largest.items() if value == 0]:
            warn(f"The result is 0 throughout for {listing(spanned)}: every window predicts its row exactly.")

    def roll(
        self,
        partition: SamplePartition,
        signals: Sequence[Column],
        results: WindowResults,
        outs: Sequence[np.ndarray],
        *,
        present: np.ndarray | None = None,
        with_errors: bool = False,
    ) -> None:
        """Regress some signals in every window, and put the `results` in `outs`, each an array by input row.

        `present` marks the sample's rows in which the signals have values, if not all. `with_errors` says that the
        results include standard errors.
        """
        timeline, columns = self.timeline, [*self.grouped.controls, *signals]
        controls, with_decay = len(self.grouped.controls), with_errors and self.rule.halflife is not None
        read, stored = _value_reader(partition, columns), [_stored(partition, column) for column in columns]
        group_starts = starts_of(self.grouped.sizes)
        _, first_groups = np.unique(group_starts[:-1] * len(columns) // _BLOCK_VALUES, return_index=True)

        def roll_block(extent: tuple[int, int]) -> None:
            sorted_by = (timeline.order, timeline.groups, timeline.periods)
            members, groups, periods = (values[slice(*extent)] for values in sorted_by)
            if present is not None and not (usable := present.take(members)).all():
                members, groups, periods = members[usable], groups[usable], periods[usable]
            if not len(members):
                return
            members = members.astype(np.intp)
            rows = TimedRows(
                values=read(members),
                weights=np.ones(len(members)) if partition.weights is None else partition.weights.take(members),
                fades=timeline.fades(periods),
                centred=self.grouped.model.constant,
            )
            positions = partition.positions(members)
            block = WindowBlock(columns=columns, controls=controls, rows=rows, positions=positions, stored=stored)
            with np.errstate(all="ignore"):  # windows that are in doubt hold anything until they are done again
                for fits in fit_windows(block, timeline.bounds(groups, periods), with_decay=with_decay):
                    owners = positions.take(fits.bounds.owners)
                    for out, values in zip(outs, results(fits), strict=True):
                        out[owners] = values

        extents = pairwise([*group_starts[first_groups].tolist(), partition.size])
        map_threads(roll_block, list(extents), self.sample.threads)


def _value_reader(partition: SamplePartition, columns: Sequence[Column]) -> Callable[[np.ndarray], np.ndarray]:
    """A function that gives the columns in any of the sample's rows, by row and padded column."""
    # The columns of a category may be many, so they are made a block at a time.
    whole = [None if column.lookups else _all_rows(partition, column) for column in columns]

    def read(members: np.ndarray) -> np.ndarray:
        values = np.zeros((len(members), whole_vectors(len(columns), ROW_LANES)))
        positions = partition.positions(members)
        rising = np.argsort(members) if any(column.lookups for column in columns) else None
        for c, (column, all_rows) in enumerate(zip(columns, whole, strict=True)):
            if all_rows is None:
                values[rising, c] = column.at(partition, members[rising])
            else:
                values[:, c] = all_rows.take(positions)
        return values

    return read


def _all_rows(partition: SamplePartition, column: Column) -> np.ndarray:
    direct = column.direct(partition)
    return np.ascontiguousarray(column.window(partition, 0, partition.values.table.size)) if direct is None else direct


def _stored(partition: SamplePartition, column: Column) -> list[Raw]:
    """The numbers that a column is made from, as the data holds them."""
    if isinstance(column, Signal):
        return [column.raw(partition)]
    table = partition.values.table
    return [table.column(name) for name in stored_names(column) if name in table.names]


def _residuals(fits: WindowFits, rescaling: Rescaling, *, lagged: bool) -> np.ndarray:
    """By signal and window: the result in the window's own row."""
    block, stack, count = fits.block, fits.stack, fits.block.controls
    own = block.values_at(fits.bounds.owners)
    centred = (own - fits.origins) - fits.sums.offsets
    results = centred[count:] - np.einsum("in,isn->sn", centred[:count], stack.slopes)
    scales = rescaling.scales(rows=fits.effective_rows, weight=stack.weight, total=stack.totals, left=stack.squares)
    if lagged and stack.decisions is not None:
        # The row is outside its window, so a window that is fitted exactly still leaves it a residual.
        roots = np.sqrt(block.rows.weights.take(fits.bounds.owners))
        exact = (stack.squares == 0) & (fits.bounds.sizes > stack.ranks + block.rows.centred)
        results[exact & (np.abs(results) * roots <= stack.decisions.regressions.noise.T)] = 0.0
        if not rescaling.standardize:
            scales[exact] = 1.0
        scales[:, _leaves_window(stack.decisions, (centred[:count] * roots).T)] = np.nan
    elif lagged:
        scales[:, (~stack.kept & (centred[:count] != 0)).any(axis=0)] = np.nan
    if rescaling.kept:
        unprojected = centred[count:] if rescaling.standardize else own[count:]
        results += rescaling.kept * (unprojected - results)
    return results * scales


def _leaves_window(decisions: RankDecisions, controls: np.ndarray) -> np.ndarray:
    """Whether a row's controls move in a way that they never did in its window, so that it has no fitted value."""
    fits, count = decisions.regressions, controls.shape[1]
    leaves = (~fits.kept & (controls != 0)).any(axis=1)
    collinear = fits.collinear
    if len(collinear):
        with_row = np.concatenate([decisions.factors[collinear, :count, :count], controls[collinear, None]], axis=1)
        # The row brings noise of its own.
        ranks = select_stack(with_row, 2 * decisions.noise[collinear, :count]).kept.sum(axis=1)
        leaves[collinear] = ranks > fits.ranks[collinear]
    return leaves
