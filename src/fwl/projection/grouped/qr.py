"""The general way to project, by a sweep and an R factor for each group.

It takes any effects and any conditioning, and signals that are missing in the same rows share the work.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fwl.errors import Unsolvable
from fwl.kernels.group_solve import Moments
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.group_fits import GroupFits, factor_groups, fit_groups
from fwl.projection.grouped.outside_writer import OutsideWriter
from fwl.projection.grouped.qr_writer import SubsetWriter
from fwl.projection.grouped.results import GroupResults
from fwl.projection.grouped.signal import Signal
from fwl.projection.grouped.subsets import SignalRows, Subset, profile, subset_of
from fwl.projection.sweep import sweep_columns
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.threads import split

_MOST_SIGNALS = 32  # in one sweep
# Any number will do that is unlikely to have seeded the data.
_PROBE_SEED = 0x9E3779B97F4A7C15


def project_by_factors(
    panel: Sample, grouped: GroupedDesign, signals: Sequence[Signal], wanted: np.ndarray, *, for_outside: bool = False
) -> Iterator[tuple[GroupResults, SubsetWriter]]:
    """Project each signal in the groups where `wanted[group, signal]`. A later result overrides an earlier one.

    With `for_outside`, the writers serve rows outside the universe, and the results are not to be used.
    """
    needed = np.flatnonzero(wanted.any(axis=0)).tolist()
    profiles = profile(panel, [SignalRows(grouped, signals[j], wanted[:, j]) for j in needed])
    by_pattern: dict[bytes, dict[int, Signal]] = {}
    for j, (pattern, signal) in zip(needed, profiles, strict=True):
        by_pattern.setdefault(pattern, {})[j] = signal
    for alike in by_pattern.values():
        first = next(iter(alike))
        yield from _project_alike(
            panel, SignalRows(grouped, alike[first], wanted[:, first]), alike, for_outside=for_outside
        )


def _project_alike(
    panel: Sample, rows: SignalRows, signals: dict[int, Signal], *, for_outside: bool
) -> Iterator[tuple[GroupResults, SubsetWriter]]:
    """Project signals that have the same rows: in all groups at once, and then apart in those where that fails."""
    numbers, queue = np.array(list(signals)), [rows.groups]
    columns = [*rows.grouped.shared, *signals.values()]
    while queue:
        # A singleton tells nothing of the slopes, but it does tell an outside row the effect of its level.
        subset = subset_of(panel, replace(rows, groups=queue.pop()), columns, keep_singletons=for_outside)
        together = subset.rows.groups
        failed = np.zeros(len(together), bool)
        try:
            for start, stop in split(len(numbers), math.ceil(len(numbers) / _MOST_SIGNALS)):
                some = numbers[start:stop]
                solved = _solve(panel, subset, some, [signals[j] for j in some], for_outside=for_outside)
                failed[solved.drowned] = True
                yield solved.results, solved.writer
        except Unsolvable:
            # The weights of different groups, for one, may be too far apart for a joint solve.
            if together.sum() <= 1:
                raise
            failed = together
        if failed.any():
            queue += _halves(failed) if failed.sum() == together.sum() else [failed]


def _halves(mask: np.ndarray) -> list[np.ndarray]:
    first = mask & (mask.cumsum() <= mask.sum() // 2)
    return [first, mask & ~first]


class _Solved(NamedTuple):
    results: GroupResults
    writer: SubsetWriter
    drowned: np.ndarray  # the groups that must be solved again without the others


def _solve(panel: Sample, subset: Subset, numbers: np.ndarray, signals: list[Signal], *, for_outside: bool) -> _Solved:
    """Project some signals in a subset."""
    grouped, present = subset.rows.grouped, np.flatnonzero(subset.counts)
    moments = Moments.zeros(len(subset.counts), len(signals))
    moments.rows[:] = moments.singletons[:] = subset.counts[:, None]
    if not subset.sample.size:
        if subset.with_singletons.size:
            _put_own_moments(moments, subset, None, signals)
        results = GroupResults(groups=present, signals=numbers, moments=moments.of_groups(present))
        return _Solved(results, SubsetWriter(subset, numbers, None, np.empty(0)), drowned=present[:0])

    fits = fit_groups(grouped, subset.sample, signals)
    groups, own = fits.gathered.groups, slice(-len(signals), None)
    slopes = fits.regressions.slopes[:, :, own]
    intercepts = fits.means[:, own] - np.einsum("gi,gij->gj", fits.means[:, : slopes.shape[1]], slopes)
    if grouped.keep_slopes:
        slopes, intercepts = fits.without_noise(slopes, intercepts)
    moments.intercept[groups] = intercepts
    _put_residual_moments(moments, grouped, fits)
    _put_own_moments(moments, subset, fits, signals)
    _put_absorbed_ranks(moments, panel, subset, fits)

    panel_slopes = np.zeros((len(subset.counts), *slopes.shape[1:]))
    panel_slopes[groups] = slopes
    results = GroupResults(groups=present, signals=numbers, moments=moments.of_groups(present))
    if grouped.keep_slopes:
        results.slopes = panel_slopes[present, fits.constants :].transpose(0, 2, 1)
        results.redundant = fits.redundant()
    if for_outside:
        return _Solved(results, OutsideWriter(subset, numbers, fits, panel_slopes), groups[fits.drowned])
    return _Solved(results, SubsetWriter(subset, numbers, fits.swept.reader, panel_slopes), groups[fits.drowned])


def _put_residual_moments(moments: Moments, grouped: GroupedDesign, fits: GroupFits) -> None:
    """Fill in what the regressions give. Singletons have no part in it."""
    groups, spreads, regressions = fits.gathered.groups, fits.gathered.spreads, fits.regressions
    own = slice(len(grouped.outcome), None)
    moments.singletons[groups] -= spreads.rows[:, None]
    moments.fitted_weight[groups] = spreads.weights[:, None]
    moments.control_rank[groups] = regressions.ranks[:, None] - fits.constants
    moments.xx[groups] = regressions.squares[:, own]
    if grouped.outcome:
        moments.xy[groups] = regressions.products[:, own]
        moments.yy[groups] = regressions.squares[:, :1]


def _put_own_moments(moments: Moments, subset: Subset, fits: GroupFits | None, signals: list[Signal]) -> None:
    """Fill in the signals' weight, mean and total sum of squares, in which singletons count."""
    grouped = subset.rows.grouped
    if fits is not None and subset.sample.size == subset.with_singletons.size:
        gathered, means = fits.gathered, fits.means
    else:
        unswept = sweep_columns(subset.with_singletons, signals, None)
        gathered = factor_groups(grouped, subset.with_singletons, unswept, triangular=0)
        means = gathered.spreads.means + unswept.reader.centres[: len(signals)]
    groups, own, weights = gathered.groups, slice(-len(signals), None), gathered.spreads.weights[:, None]
    moments.weight[groups] = weights
    moments.total[groups] = gathered.spreads.squares[:, own]
    if grouped.model.constant:
        moments.mean[groups] = means[:, own]
    else:
        moments.total[groups] += weights * means[:, own] ** 2


def _put_absorbed_ranks(moments: Moments, panel: Sample, subset: Subset, fits: GroupFits) -> None:
    """Fill in the rank of the effects in each group where it is known, or where it leaves no row to spare."""
    grouped, groups = subset.rows.grouped, fits.gathered.groups
    if fits.swept.effects is None:
        moments.absorbed_rank[groups] = fits.constants
    elif not grouped.model.by:
        moments.absorbed_rank[groups] = fits.swept.effects.rank.value
    else:
        # The sweep knows only the rank of all groups together.
        moments.absorbed_rank[groups] = np.nan
        suspects = groups[~fits.regressions.squares.any(axis=1)]
        if len(suspects):
            full = _saturated(panel, subset, suspects)
            moments.absorbed_rank[full] = moments.rows[full] - moments.singletons[full] - moments.control_rank[full]


def _saturated(panel: Sample, subset: Subset, suspects: np.ndarray) -> np.ndarray:
    """Those of some groups that have no residual degree of freedom, which shows in their fitting random numbers."""

    def random_values(partition: SamplePartition) -> np.ndarray:
        values = np.random.default_rng([_PROBE_SEED, partition.position]).standard_normal(partition.values.table.size)
        # Every row then counts alike, however light it is.
        return values if partition.weights is None else values / partition.spread(np.sqrt(partition.weights), 1.0)

    grouped, mask = subset.rows.grouped, np.zeros(len(subset.counts), bool)
    mask[suspects] = True
    if len(suspects) < np.count_nonzero(subset.rows.groups):
        with_singletons = subset.sample is subset.with_singletons
        subset = subset_of(panel, replace(subset.rows, groups=mask), grouped.shared, keep_singletons=with_singletons)
    fits = fit_groups(grouped, subset.sample, [Signal("probe", read=random_values)])
    return fits.gathered.groups[fits.regressions.squares[:, -1] == 0]
