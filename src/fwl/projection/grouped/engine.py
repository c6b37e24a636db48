"""Projecting many signals within groups, for data in memory or in any partitions.

A small group that lies in one partition is solved there and then. A large one, or one that straddles partitions, is
merged: its sums are added up over a pass, and the coefficients that follow are applied in a later one. Either way,
what the sums leave in doubt is done again by factors.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from fwl import progress
from fwl.columns.column import variables_of
from fwl.data.needs import Role
from fwl.projection.grouped import sums
from fwl.projection.grouped.blocks import GroupedBlock, direct_addresses, sorted_rows, starts_of
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.merged import FirstLook, merged_sums
from fwl.projection.grouped.moments import GroupResults, Moments, no_moments
from fwl.projection.grouped.signal import Signal
from fwl.projection.grouped.subsets import Scope
from fwl.projection.precision import noise_bounds
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.threads import map_threads

# The grouped sums only save time: with this off, the factors of `factors.py` give the same answers.
USE_SUMS = True


class Writer(Protocol):
    """Coefficients that were found for some groups and signals."""

    def write(self, partition: SamplePartition, out: np.ndarray, threads: int) -> None:
        """Put their residuals in `out`, which has a row for each signal and a column for each of a partition's rows."""


@dataclass
class SignalProjector:
    """Some signals to project, and what is known of the merged groups. It is small enough to send to a worker."""

    grouped: GroupedDesign
    signals: Sequence[Signal]
    # A later one overwrites what an earlier one was in doubt about.
    writers: list[Writer] = field(default_factory=list)

    def __post_init__(self) -> None:
        own, more = sums.table_sizes(self.grouped)
        self.costs = (
            self.grouped.sizes * sums.row_values(self.grouped, len(self.signals))
            + (own + more) * len(self.signals)
            + more
        )
        self.summed = USE_SUMS and self.grouped.simple
        self.merged = self.grouped.straddles | ((self.costs > sums.PIECE_VALUES) & self.summed)
        self.variables = [*self.grouped.variables, *variables_of(self.signals)]

    def blank(self, partition: SamplePartition) -> np.ndarray:
        """Room for the residuals, with NaN wherever nothing will be written."""
        out = np.empty((len(self.signals), partition.values.table.size))
        if not self.summed:
            out.fill(np.nan)
        elif partition.rows is not None:
            out[:, np.flatnonzero(~partition.spread(np.ones(partition.size, bool), False))] = np.nan
        return out

    def residuals(self, partition: SamplePartition, threads: int = 1) -> np.ndarray:
        """Each signal's residuals in all of a partition's rows, once `project` has kept the writers."""
        out = self.blank(partition)
        if partition.size:
            self.whole_groups(partition, out, threads)
            for writer in self.writers:
                writer.write(partition, out, threads)
        return out

    def whole_groups(self, partition: SamplePartition, out: np.ndarray | None, threads: int) -> list[GroupResults]:
        """Project in the partition's groups that are not merged."""
        grouped, signals = self.grouped, [signal.tied(partition) for signal in self.signals]
        here = np.zeros(len(grouped.sizes), bool)
        here[grouped.groups(partition) if partition.size < grouped.sizes.sum() else slice(None)] = True
        here &= ~self.merged
        wanted = np.zeros((len(here), len(signals)), bool)
        wanted[here] = True
        found = self._by_sums(partition, signals, here, out, threads) if self.summed and here.any() else []
        for part in found:
            wanted[part.groups] = np.isnan(Moments(*part.moments).xx)
        for part, writer in _by_factors(
            grouped, Scope.of_partition(partition, grouped.rules, threads), signals, wanted
        ):
            found.append(part)
            if out is not None:
                writer.write(partition, out, threads)
        return found

    def _by_sums(
        self, partition: SamplePartition, signals: list[Signal], here: np.ndarray, out: np.ndarray | None, threads: int
    ) -> list[GroupResults]:
        grouped, groups, numbers = self.grouped, np.flatnonzero(here), np.arange(len(signals))
        columns = [*grouped.shared, *signals]
        direct, stored = direct_addresses(columns, partition), noise_bounds(columns)
        rows, starts = sorted_rows(grouped.groups(partition), grouped.sizes * here), starts_of(grouped.sizes[groups])
        cuts = np.flatnonzero(np.diff(self.costs[groups].cumsum() // sums.PIECE_VALUES)) + 1
        grouped.cells(partition)  # made once, before the threads ask

        def one(bounds: tuple[int, int]) -> GroupResults:
            some = groups[slice(*bounds)]
            tables, origins = sums.GroupSums(grouped, some, len(signals)), sums.no_origins(grouped, some, len(signals))
            piece = GroupedBlock(
                grouped, partition, rows[starts[bounds[0]] : starts[bounds[1]]], grouped.sizes[some], tables.first
            )
            addresses = piece.addresses(columns, direct)
            sums.find_origins(piece, addresses, tables.first, origins)
            z = sums.shared_rows(grouped, piece, addresses, origins)
            tables.add(piece, addresses, origins, z)
            found, coefficients = tables.solve(grouped, some, numbers, origins, stored)
            if out is not None:
                coefficients.write(piece, addresses, z, out, numbers)
            advance(len(piece.order))
            return found

        with progress.track("Projecting", len(rows)) as advance:
            return map_threads(one, list(pairwise([0, *cuts, len(groups)])), threads)


def _by_factors(
    grouped: GroupedDesign, scope: Scope, signals: Sequence[Signal], wanted: np.ndarray
) -> Iterator[tuple[GroupResults, Writer]]:
    if wanted.any():
        from fwl.projection.grouped.qr import by_factors

        with progress.track("Projecting", int(wanted.any(axis=0).sum())) as advance:
            for found, writer in by_factors(grouped, scope, signals, wanted):
                yield found, writer
                advance(len(found.signals))


@dataclass(frozen=True)
class Projected:
    """The results in every group, and the way to the residuals."""

    sample: Sample  # which now notices if a signal changes
    job: SignalProjector
    found: GroupResults
    residuals: np.ndarray | None  # if they were asked for and the data is in memory; else use `job.residuals`

    @property
    def moments(self) -> Moments:
        """By group and signal."""
        return Moments(*self.found.moments)


def project(sample: Sample, grouped: GroupedDesign, signals: Sequence[Signal], residuals: bool = False) -> Projected:
    """Project each signal on its own rows of each group."""
    count, threads, out = len(grouped.sizes), sample.threads, None
    slopes = np.zeros((count, len(signals), len(grouped.controls))) if grouped.keep_slopes else None
    found = GroupResults(np.arange(count), np.arange(len(signals)), no_moments(count, len(signals)), slopes)
    needs = sample.needs(variables_of(signals), Role.NUMBER)
    if sample.streamed:
        job = SignalProjector(grouped, signals)
        sample, parts, seen = _first_pass(sample, job)
    else:
        partition = sample.partition(needs=needs)
        job = SignalProjector(grouped, [signal.tied(partition) for signal in signals])
        out = job.blank(partition) if residuals else None
        parts, seen = job.whole_groups(partition, out, threads), None
    for part in parts:
        found.put(part)
    for part, writer in _merged_groups(sample, job, seen, found):
        found.put(part)
        if out is not None:
            writer.write(partition, out, threads)
        elif residuals:
            job.writers.append(writer)
    return Projected(sample, job, found, out)


def _first_pass(sample: Sample, job: SignalProjector) -> tuple[Sample, list[GroupResults], FirstLook | None]:
    """One read of streamed signals: solve the whole groups, look at the merged ones, and take fingerprints."""
    watched = [] if sample.source.guarded else [v for v in variables_of(job.signals) if v.code is None]
    merging = job.summed and job.merged.any()

    def work(
        partitions: Iterator[SamplePartition],
    ) -> tuple[list[GroupResults], list[dict[Any, int]], FirstLook | None]:
        parts, prints, seen = [], [], FirstLook(job.grouped, job.merged, len(job.signals)) if merging else None
        for partition in partitions:
            parts += job.whole_groups(partition, None, 1) if partition.size else []
            numeric = [v for v in watched if partition.size and partition.values.kind(v) == "number"]
            prints.append({(v, False): partition.values.number(v).inspect()[0] for v in numeric})
            if seen:
                seen.look(
                    job.grouped,
                    job.merged,
                    job.signals,
                    partition.block_ranges(sums.piece_rows(job.grouped, len(job.signals))),
                )
        return parts, prints, seen

    def merge(a: Any, b: Any) -> Any:
        return a[0] + b[0], a[1] + b[1], a[2] and a[2].merge(b[2])

    found, prints, seen = sample.fold(work, merge, job.variables, Role.NUMBER)
    parts = [replace(p, fingerprints=p.fingerprints | more) for p, more in zip(sample.scans, prints, strict=True)]
    watching = Sample(sample.source, sample.rules, parts, sample.threads, job.grouped.levels.values())
    watching.needs(job.variables, Role.NUMBER)
    return watching, found, seen


def _merged_groups(
    sample: Sample, job: SignalProjector, seen: FirstLook | None, found: GroupResults
) -> Iterator[tuple[GroupResults, Writer]]:
    """The caller must put each result in `found` before it asks for the next."""
    wanted = np.repeat(job.merged[:, None], len(job.signals), axis=1)
    if job.summed and job.merged.any():
        yield from merged_sums(sample, job.grouped, job.merged, job.signals, seen)
        wanted &= np.isnan(Moments(*found.moments).xx)
    yield from _by_factors(job.grouped, Scope(sample), job.signals, wanted)
