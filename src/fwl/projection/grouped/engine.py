"""Projecting many signals within groups, for data in memory or in any partitions.

A small group that lies in one partition is *local*, and is solved there and then. A large one, or one that straddles
partitions, is *merged*: its sums are added up over a pass, and the coefficients that follow are applied in a later
one. Either way, what the sums leave in doubt is done again by factors.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fwl import progress
from fwl.columns.column import variables_of
from fwl.data.needs import Role
from fwl.projection.grouped import sums
from fwl.projection.grouped.blocks import GroupedBlock, PartitionColumns, sorted_rows, starts_of
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.merged import FirstLook, MergedGroups, project_merged
from fwl.projection.grouped.results import GroupResults, ResidualWriter
from fwl.projection.grouped.scores import Groupings, ScoreSums
from fwl.projection.grouped.signal import Signal
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.threads import map_threads, split

# The grouped sums only save time: with this off, the factors of `qr` give the same answers.
USE_SUMS = True


def uses_sums(grouped: GroupedDesign) -> bool:
    """Whether the grouped sums serve a design. Only they can add up scores."""
    return USE_SUMS and grouped.summable


class SolvedBlock(NamedTuple):
    """What the sums give in a block of whole groups."""

    groups: np.ndarray
    origins: np.ndarray
    coefficients: sums.GroupCoefficients


class SignalProjector:
    """Some signals to project, and what is known of the merged groups. It is small enough to send to a worker.

    Arrays called `out` have a row for each signal and a column for each of a partition's rows.
    """

    def __init__(self, grouped: GroupedDesign, signals: Sequence[Signal]) -> None:
        self.grouped, self.signals = grouped, signals
        self.variables = [*grouped.variables, *variables_of(signals)]
        self.summed = uses_sums(grouped)
        self._group_values = sums.group_values(grouped, len(signals))
        too_large = (self._group_values > sums.BLOCK_VALUES) & self.summed
        self.merged = MergedGroups(grouped, grouped.straddles | too_large, signals)
        self.merges_sums = self.summed and bool(self.merged.mask.any())
        # For the merged groups. A later one overwrites what an earlier one was in doubt about.
        self.writers: list[ResidualWriter] = []

    def blank(self, partition: SamplePartition) -> np.ndarray:
        """Room for the residuals, with NaN wherever nothing will be written."""
        out = np.empty((len(self.signals), partition.values.table.size))
        if not self.summed:
            out.fill(np.nan)
        elif partition.rows is not None:
            in_sample = partition.spread(np.ones(partition.size, bool), False)
            out[:, np.flatnonzero(~in_sample)] = np.nan
        return out

    def residuals(self, partition: SamplePartition) -> np.ndarray:
        """Each signal's residuals in all of a partition's rows, once `project` has kept the writers."""
        out = self.blank(partition)
        if partition.size:
            self.project_local(partition, out, threads=1)
            for writer in self.writers:
                writer.write(partition, out, threads=1)
        return out

    def project_local(
        self, partition: SamplePartition, out: np.ndarray | None, *, threads: int, scores: ScoreSums | None = None
    ) -> list[GroupResults]:
        """Project in a partition's local groups, and add to any `scores`. A later result overrides an earlier one."""
        grouped, signals = self.grouped, [signal.tied(partition) for signal in self.signals]
        local = self.groups_in(partition) & ~self.merged.mask
        if not local.any():
            return []
        found = self.by_sums(partition, signals, local, out=out, scores=scores, threads=threads) if self.summed else []
        in_doubt = np.repeat(local[:, None], len(signals), axis=1)
        for results in found:
            in_doubt[results.groups] = np.isnan(results.moments.xx)
        if scores:
            scores.in_doubt |= in_doubt.any(axis=0)
        if in_doubt.any() and not grouped.keep_fits:
            at_hand = Sample.of_partition(partition, grouped.rules, threads)
            for results, writer in _by_factors(at_hand, grouped, signals, in_doubt):
                found.append(results)
                if out is not None:
                    writer.write(partition, out, threads)
        return found

    def groups_in(self, partition: SamplePartition) -> np.ndarray:
        """A mask of the groups that have rows in a partition."""
        sizes = self.grouped.sizes
        if partition.size == sizes.sum():
            return np.ones(len(sizes), bool)
        present = np.zeros(len(sizes), bool)
        present[self.grouped.groups(partition)] = True
        return present

    def by_sums(
        self,
        partition: SamplePartition,
        signals: list[Signal],
        local: np.ndarray,
        *,
        out: np.ndarray | None,
        scores: ScoreSums | None,
        threads: int,
        then: Callable[[SolvedBlock], None] | None = None,
        make_block: Callable[..., GroupedBlock] | None = None,
    ) -> list[GroupResults]:
        """Sum, solve and write the local groups, a block of whole groups at a time, and give each block to `then`.

        `make_block` takes the place of a `GroupedBlock` of the signals' own values, less its first argument.
        """
        grouped, groups = self.grouped, np.flatnonzero(local)
        new_block = make_block or partial(GroupedBlock, PartitionColumns(grouped, signals, partition))
        rows = sorted_rows(grouped.groups(partition), grouped.sizes * local)
        row_starts = starts_of(grouped.sizes[groups])
        by_columns = scores is None and sums.goes_by_columns(grouped, len(signals))
        block_values = sums.BLOCK_VALUES * (sums.LONGER_BY_COLUMNS if by_columns else 1)
        block_of_group = self._group_values[groups].cumsum() // block_values
        block_starts = np.flatnonzero(np.diff(block_of_group)) + 1
        blocks = list(pairwise([0, *block_starts, len(groups)]))

        def project_block(bounds: tuple[int, int], run_scores: ScoreSums | None = None) -> GroupResults:
            first, stop = bounds
            own, members = groups[first:stop], rows[row_starts[first] : row_starts[stop]]
            totals = sums.GroupSums(grouped, groups=own, signals=np.arange(len(signals)))
            origins = sums.no_origins(grouped, own, len(signals))
            block = new_block(members, sizes=grouped.sizes[own], first_cells=totals.tables.first_cells)
            block.find_origins(origins)
            shared = None if by_columns else sums.shared_rows(block, origins)
            totals.add(block, shared, origins)
            results, coefficients = totals.solve(grouped, signals, origins, scored=bool(run_scores))
            if out is not None:
                coefficients.write(block, shared, out)
            if run_scores and coefficients.scored and shared is not None:
                run_scores.add(block, shared, coefficients.scored)
            if then:
                then(SolvedBlock(own, origins, coefficients))
            advance(block.size)
            return results

        def project_run(run: tuple[int, int]) -> tuple[list[GroupResults], ScoreSums]:
            assert scores is not None
            first, stop = run
            run_scores = ScoreSums(scores.groupings, len(signals)) if first else scores
            return [project_block(bounds, run_scores) for bounds in blocks[first:stop]], run_scores

        with progress.track("Projecting", len(rows)) as advance:
            if scores is None:
                return map_threads(project_block, blocks, threads)
            # Each thread adds a fixed run of blocks to tables of its own, so that the sums repeat to the last digit.
            by_run = map_threads(project_run, split(len(blocks), min(threads, len(blocks))), threads)
        for _, later_scores in by_run[1:]:
            scores.merge(later_scores)
        return [results for found, _ in by_run for results in found]


def _by_factors(
    sample: Sample, grouped: GroupedDesign, signals: Sequence[Signal], wanted: np.ndarray
) -> Iterator[tuple[GroupResults, ResidualWriter]]:
    from fwl.projection.grouped.qr import project_by_factors

    with progress.track("Projecting", int(wanted.any(axis=0).sum())) as advance:
        for results, writer in project_by_factors(sample, grouped, signals, wanted):
            yield results, writer
            advance(len(results.signals))


@dataclass(frozen=True, kw_only=True)
class Projected:
    """The results in every group, and the way to the residuals."""

    sample: Sample  # which now notices if a signal changes
    projector: SignalProjector
    results: GroupResults
    residuals: np.ndarray | None  # if they were asked for and the data is in memory; else use `projector.residuals`
    scores: ScoreSums | None  # if they were asked for


def project(
    sample: Sample,
    grouped: GroupedDesign,
    signals: Sequence[Signal],
    *,
    residuals: bool = False,
    scores_by: Groupings | None = None,
) -> Projected:
    """Project each signal on its own rows of each group. `scores_by` needs an outcome and `uses_sums`."""
    needs = sample.needs(variables_of(signals), Role.NUMBER)
    out = seen = None
    if sample.streamed:
        projector = SignalProjector(grouped, signals)
        (local_results, seen, scores), sample = _first_pass(sample, projector, scores_by)
    else:
        partition = sample.partition(needs=needs)
        projector = SignalProjector(grouped, [signal.tied(partition) for signal in signals])
        out = projector.blank(partition) if residuals else None
        scores = ScoreSums(scores_by, len(signals)) if scores_by else None
        local_results = projector.project_local(partition, out, threads=sample.threads, scores=scores)
    slopes = len(grouped.controls) if grouped.keep_slopes else None
    results = GroupResults.zeros(len(grouped.sizes), len(signals), slopes=slopes)
    for some in local_results:
        results.put(some)

    def take_in(solved: Iterator[tuple[GroupResults, ResidualWriter]]) -> None:
        for some, writer in solved:
            results.put(some)
            if out is not None:
                writer.write(partition, out, sample.threads)
            if residuals and (out is None or grouped.model.universe is not None):
                projector.writers.append(writer)

    in_doubt = np.repeat(projector.merged.mask[:, None], len(signals), axis=1)
    if projector.merges_sums:
        take_in(project_merged(sample, projector.merged, seen, scores))
        in_doubt &= np.isnan(results.moments.xx)
    if scores:
        scores.in_doubt |= in_doubt.any(axis=0)
    if in_doubt.any() and not grouped.keep_fits:
        take_in(_by_factors(sample, grouped, projector.signals, in_doubt))
    return Projected(sample=sample, projector=projector, results=results, residuals=out, scores=scores)


class _FirstPass(NamedTuple):
    """What the first pass finds in some partitions."""

    local_results: list[GroupResults]
    seen: FirstLook | None  # of the merged groups, if their sums will be needed
    scores: ScoreSums | None  # of the local groups

    def merge(self, later: _FirstPass) -> _FirstPass:
        seen = self.seen.merge(later.seen) if self.seen and later.seen else None
        scores = self.scores.merge(later.scores) if self.scores and later.scores else None
        return _FirstPass(self.local_results + later.local_results, seen, scores)


def _first_pass(sample: Sample, projector: SignalProjector, scores_by: Groupings | None) -> tuple[_FirstPass, Sample]:
    """One read of streamed signals, which also gives a sample that notices if they change."""
    merged = projector.merged

    def work(partitions: Iterator[SamplePartition]) -> _FirstPass:
        local_results, seen = [], merged.nothing_seen() if projector.merges_sums else None
        scores = ScoreSums(scores_by, len(projector.signals)) if scores_by else None
        for partition in partitions:
            if partition.size:
                local_results += projector.project_local(partition, None, threads=1, scores=scores)
                if seen:
                    merged.look(partition.block_ranges(merged.block_rows), seen)
        return _FirstPass(local_results, seen, scores)

    variables = [*projector.variables, *(scores_by.variables if scores_by else ())]
    return sample.fold_and_watch(work, _FirstPass.merge, variables, watched=variables_of(projector.signals))
