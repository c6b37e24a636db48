"""Groups that are too large for one block, or that straddle partitions: their sums are added up over a pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from fwl.columns.column import variables_of
from fwl.kernels.picking import find_gaps
from fwl.projection.grouped import sums
from fwl.projection.grouped.blocks import GroupedBlock, PartitionColumns, sorted_rows, starts_of
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.results import GroupResults, in_sets
from fwl.projection.grouped.scores import Groupings, ScoreSums
from fwl.projection.grouped.signal import Signal
from fwl.sample.partition import BlockRange, SamplePartition
from fwl.sample.sample import Sample
from fwl.threads import map_threads, split, useful_threads


@dataclass(frozen=True)
class FirstLook:
    """What must be known of the merged groups before their sums are begun."""

    origins: np.ndarray  # by shared column or signal, and by cell
    gappy: np.ndarray  # by signal: whether it lacks a value
    single: np.ndarray  # by signal: whether it was rounded to single precision

    def merge(self, later: FirstLook) -> FirstLook:
        """What was seen of these rows and of later ones. This look is used up."""
        np.copyto(self.origins, later.origins, where=np.isnan(self.origins))
        return FirstLook(self.origins, self.gappy | later.gappy, self.single | later.single)


@dataclass(frozen=True)
class MergedGroups:
    """Some signals in the groups whose sums are merged. It is small enough to send to a worker."""

    grouped: GroupedDesign
    mask: np.ndarray  # by group: whether it is one of them
    signals: Sequence[Signal]

    @property
    def block_rows(self) -> int:
        """The rows in a block."""
        return sums.block_rows(self.grouped, len(self.signals))

    def blocks(self, ranges: Iterable[BlockRange]) -> Iterator[GroupedBlock]:
        """The rows of these groups in each range that has any."""
        first_cells = starts_of(self.grouped.cell_counts[self.mask])
        for partition, own_ranges in groupby(ranges, key=lambda one: one.partition):
            source = PartitionColumns(self.grouped, self.signals, partition)
            for one in own_ranges:
                groups = self.grouped.groups(partition)[one.start : one.stop]
                sizes = np.bincount(groups, minlength=len(self.mask)) * self.mask
                if sizes.any():
                    members = sorted_rows(groups, sizes) + np.uint32(one.start)
                    yield GroupedBlock(source, members, sizes=sizes[self.mask], first_cells=first_cells)

    def nothing_seen(self) -> FirstLook:
        """A first look at no rows."""
        count = len(self.signals)
        origins = sums.no_origins(self.grouped, np.flatnonzero(self.mask), count)
        return FirstLook(origins, gappy=np.zeros(count, bool), single=np.zeros(count, bool))

    def look(self, ranges: Iterable[BlockRange], seen: FirstLook) -> FirstLook:
        """Add some rows to what has been seen, in place."""
        for block in self.blocks(ranges):
            block.find_origins(seen.origins)
            find_gaps(block.signal_addresses, block.rows.order, seen.gappy)
            seen.single[[signal.is_single(block.partition) for signal in self.signals]] = True
        return seen


@dataclass(frozen=True)
class MergedWriter:
    """The coefficients of some signals in the merged groups: a `ResidualWriter`."""

    merged: MergedGroups
    origins: np.ndarray
    coefficients: sums.GroupCoefficients

    def write(self, partition: SamplePartition, out: np.ndarray, threads: int) -> None:
        """Put the residuals in `out`, which has a row for each signal and a column for each of the partition's rows."""

        def fill(run: tuple[int, int]) -> None:
            for block in self.merged.blocks(partition.block_ranges(self.merged.block_rows, *run)):
                self.coefficients.write(block, sums.shared_rows(block, self.origins), out)

        runs = useful_threads(threads, partition.size * len(self.origins))
        map_threads(fill, split(partition.size, runs), runs)


def project_merged(
    sample: Sample, merged: MergedGroups, seen: FirstLook | None, scores: ScoreSums | None
) -> Iterator[tuple[GroupResults, MergedWriter]]:
    """Project in the merged groups, with a pass for each set of signals, and one more if they are not yet `seen`.

    Adding to `scores` takes a second pass for each set.
    """
    runs = useful_threads(sample.threads, sample.size * (len(merged.grouped.summed_shared) + len(merged.signals)))
    if seen is None:
        seen = sample.reduce(
            lambda ranges: merged.look(ranges, merged.nothing_seen()),
            (),
            block_rows=merged.block_rows,
            runs=runs,
            merge=FirstLook.merge,
        )
    for gappy in (False, True):
        for numbers in in_sets(np.flatnonzero(seen.gappy == gappy).tolist(), _signals_in_a_pass(merged, gappy=gappy)):
            results, writer = _project_set(sample, merged, seen, np.array(numbers), runs=runs, scored=bool(scores))
            if scores:
                scores.merge(_score_set(sample, writer, scores.groupings, runs=runs), results.signals)
            yield results, writer


def _signals_in_a_pass(merged: MergedGroups, *, gappy: bool) -> int:
    """So many that their tables take no more room than a block, or than those of the shared columns."""
    own = int(sums.signal_table_values(merged.grouped)[merged.mask].sum())
    shared = int(sums.shared_table_values(merged.grouped)[merged.mask].sum())
    return max(1, max(sums.BLOCK_VALUES, shared) // (own + shared if gappy else own))


def _project_set(
    sample: Sample, merged: MergedGroups, seen: FirstLook, numbers: np.ndarray, *, runs: int, scored: bool
) -> tuple[GroupResults, MergedWriter]:
    """Add up and solve the sums of the signals with these numbers."""
    grouped, count = merged.grouped, len(merged.grouped.summed_shared)
    signals = [replace(merged.signals[j], single_precision=bool(seen.single[j])) for j in numbers]
    some, gappy = replace(merged, signals=signals), bool(seen.gappy[numbers].any())
    origins = seen.origins[[*range(count), *(count + numbers)]]

    def add_up(ranges: Iterator[BlockRange]) -> sums.GroupSums:
        totals = sums.GroupSums(grouped, groups=np.flatnonzero(some.mask), signals=numbers, gappy=gappy)
        totals.clear_lost()
        for block in some.blocks(ranges):
            totals.add(block, sums.shared_rows(block, origins), origins)
        return totals

    variables = [*grouped.variables, *variables_of(signals)]
    totals = sample.reduce(add_up, variables, block_rows=some.block_rows, runs=runs, merge=sums.GroupSums.merge)
    results, coefficients = totals.solve(grouped, signals, origins, scored=scored)
    return results, MergedWriter(some, origins, coefficients)


def _score_set(sample: Sample, solved: MergedWriter, groupings: Groupings, *, runs: int) -> ScoreSums:
    """Add up the scores of a set of signals that has been solved."""
    merged, fits = solved.merged, solved.coefficients.scored
    assert fits is not None

    def add_up(ranges: Iterator[BlockRange]) -> ScoreSums:
        scores = ScoreSums(groupings, len(merged.signals))
        for block in merged.blocks(ranges):
            scores.add(block, sums.shared_rows(block, solved.origins), fits)
        return scores

    variables = [*merged.grouped.variables, *variables_of(merged.signals), *groupings.variables]
    return sample.reduce(add_up, variables, block_rows=merged.block_rows, runs=runs, merge=ScoreSums.merge)
