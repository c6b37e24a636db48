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
from fwl.data.needs import Role
from fwl.model.chunk import Chunk
from fwl.model.columns import variables_of
from fwl.model.sample import Sample
from fwl.projection.precision import noise_bounds
from fwl.signals import sums
from fwl.signals.columns import Signal
from fwl.signals.merged import Seen, merged_sums
from fwl.signals.moments import Found, Moments, no_moments
from fwl.signals.panel import Plan
from fwl.signals.pieces import Piece, direct_addresses, sorted_rows, starts_of
from fwl.signals.subsets import Scope
from fwl.threads import map_threads

# The grouped sums only save time: with this off, the factors of `factors.py` give the same answers.
USE_SUMS = True


class Writer(Protocol):
    """Coefficients that were found for some groups and signals."""

    def write(self, chunk: Chunk, out: np.ndarray, threads: int) -> None:
        """Put their residuals in `out`, which has a row for each signal and a column for each of a partition's rows."""


@dataclass
class Job:
    """Some signals to project, and what is known of the merged groups. It is small enough to send to a worker."""

    plan: Plan
    signals: Sequence[Signal]
    # A later one overwrites what an earlier one was in doubt about.
    writers: list[Writer] = field(default_factory=list)

    def __post_init__(self) -> None:
        own, more = sums.table_sizes(self.plan)
        self.costs = (
            self.plan.sizes * sums.row_values(self.plan, len(self.signals)) + (own + more) * len(self.signals) + more
        )
        self.summed = USE_SUMS and self.plan.simple
        self.merged = self.plan.straddles | ((self.costs > sums.PIECE_VALUES) & self.summed)
        self.variables = [*self.plan.variables, *variables_of(self.signals)]

    def blank(self, chunk: Chunk) -> np.ndarray:
        """Room for the residuals, with NaN wherever nothing will be written."""
        out = np.empty((len(self.signals), chunk.values.table.size))
        if not self.summed:
            out.fill(np.nan)
        elif chunk.rows is not None:
            out[:, np.flatnonzero(~chunk.spread(np.ones(chunk.size, bool), False))] = np.nan
        return out

    def residuals(self, chunk: Chunk, threads: int = 1) -> np.ndarray:
        """Each signal's residuals in all of a partition's rows, once `project` has kept the writers."""
        out = self.blank(chunk)
        if chunk.size:
            self.whole_groups(chunk, out, threads)
            for writer in self.writers:
                writer.write(chunk, out, threads)
        return out

    def whole_groups(self, chunk: Chunk, out: np.ndarray | None, threads: int) -> list[Found]:
        """Project in the partition's groups that are not merged."""
        plan, signals = self.plan, [signal.tied(chunk) for signal in self.signals]
        here = np.zeros(len(plan.sizes), bool)
        here[plan.groups(chunk) if chunk.size < plan.sizes.sum() else slice(None)] = True
        here &= ~self.merged
        wanted = np.zeros((len(here), len(signals)), bool)
        wanted[here] = True
        found = self._by_sums(chunk, signals, here, out, threads) if self.summed and here.any() else []
        for part in found:
            wanted[part.groups] = np.isnan(Moments(*part.moments).xx)
        for part, writer in _by_factors(plan, Scope.of_chunk(chunk, plan.recipe, threads), signals, wanted):
            found.append(part)
            if out is not None:
                writer.write(chunk, out, threads)
        return found

    def _by_sums(
        self, chunk: Chunk, signals: list[Signal], here: np.ndarray, out: np.ndarray | None, threads: int
    ) -> list[Found]:
        plan, groups, numbers = self.plan, np.flatnonzero(here), np.arange(len(signals))
        columns = [*plan.shared, *signals]
        direct, stored = direct_addresses(columns, chunk), noise_bounds(columns)
        rows, starts = sorted_rows(plan.groups(chunk), plan.sizes * here), starts_of(plan.sizes[groups])
        cuts = np.flatnonzero(np.diff(self.costs[groups].cumsum() // sums.PIECE_VALUES)) + 1
        plan.cells(chunk)  # made once, before the threads ask

        def one(bounds: tuple[int, int]) -> Found:
            some = groups[slice(*bounds)]
            tables, origins = sums.Sums(plan, some, len(signals)), sums.no_origins(plan, some, len(signals))
            piece = Piece(plan, chunk, rows[starts[bounds[0]] : starts[bounds[1]]], plan.sizes[some], tables.first)
            addresses = piece.addresses(columns, direct)
            sums.find_origins(piece, addresses, tables.first, origins)
            z = sums.shared_rows(plan, piece, addresses, origins)
            tables.add(piece, addresses, origins, z)
            found, coefficients = tables.solve(plan, some, numbers, origins, stored)
            if out is not None:
                coefficients.write(piece, addresses, z, out, numbers)
            advance(len(piece.order))
            return found

        with progress.track("Projecting", len(rows)) as advance:
            return map_threads(one, list(pairwise([0, *cuts, len(groups)])), threads)


def _by_factors(
    plan: Plan, scope: Scope, signals: Sequence[Signal], wanted: np.ndarray
) -> Iterator[tuple[Found, Writer]]:
    if wanted.any():
        from fwl.signals.factors import by_factors

        with progress.track("Projecting", int(wanted.any(axis=0).sum())) as advance:
            for found, writer in by_factors(plan, scope, signals, wanted):
                yield found, writer
                advance(len(found.signals))


@dataclass(frozen=True)
class Projected:
    """The results in every group, and the way to the residuals."""

    sample: Sample  # which now notices if a signal changes
    job: Job
    found: Found
    residuals: np.ndarray | None  # if they were asked for and the data is in memory; else use `job.residuals`

    @property
    def moments(self) -> Moments:
        """By group and signal."""
        return Moments(*self.found.moments)


def project(sample: Sample, plan: Plan, signals: Sequence[Signal], residuals: bool = False) -> Projected:
    """Project each signal on its own rows of each group."""
    count, threads, out = len(plan.sizes), sample.threads, None
    slopes = np.zeros((count, len(signals), len(plan.controls))) if plan.keep_slopes else None
    found = Found(np.arange(count), np.arange(len(signals)), no_moments(count, len(signals)), slopes)
    needs = sample.needs(variables_of(signals), Role.NUMBER)
    if sample.streamed:
        job = Job(plan, signals)
        sample, parts, seen = _first_pass(sample, job)
    else:
        chunk = sample.chunk(needs=needs)
        job = Job(plan, [signal.tied(chunk) for signal in signals])
        out = job.blank(chunk) if residuals else None
        parts, seen = job.whole_groups(chunk, out, threads), None
    for part in parts:
        found.put(part)
    for part, writer in _merged_groups(sample, job, seen, found):
        found.put(part)
        if out is not None:
            writer.write(chunk, out, threads)
        elif residuals:
            job.writers.append(writer)
    return Projected(sample, job, found, out)


def _first_pass(sample: Sample, job: Job) -> tuple[Sample, list[Found], Seen | None]:
    """One read of streamed signals: solve the whole groups, look at the merged ones, and take fingerprints."""
    watched = [] if sample.source.guarded else [v for v in variables_of(job.signals) if v.code is None]
    merging = job.summed and job.merged.any()

    def work(chunks: Iterator[Chunk]) -> tuple[list[Found], list[dict[Any, int]], Seen | None]:
        parts, prints, seen = [], [], Seen(job.plan, job.merged, len(job.signals)) if merging else None
        for chunk in chunks:
            parts += job.whole_groups(chunk, None, 1) if chunk.size else []
            numeric = [v for v in watched if chunk.size and chunk.values.kind(v) == "number"]
            prints.append({(v, False): chunk.values.number(v).inspect()[0] for v in numeric})
            if seen:
                seen.look(job.plan, job.merged, job.signals, chunk.spans(sums.piece_rows(job.plan, len(job.signals))))
        return parts, prints, seen

    def merge(a: Any, b: Any) -> Any:
        return a[0] + b[0], a[1] + b[1], a[2] and a[2].merge(b[2])

    found, prints, seen = sample.fold(work, merge, job.variables, Role.NUMBER)
    parts = [replace(p, fingerprints=p.fingerprints | more) for p, more in zip(sample.parts, prints, strict=True)]
    watching = Sample(sample.source, sample.recipe, parts, sample.threads, job.plan.levels.values())
    watching.needs(job.variables, Role.NUMBER)
    return watching, found, seen


def _merged_groups(sample: Sample, job: Job, seen: Seen | None, found: Found) -> Iterator[tuple[Found, Writer]]:
    """The caller must put each result in `found` before it asks for the next."""
    wanted = np.repeat(job.merged[:, None], len(job.signals), axis=1)
    if job.summed and job.merged.any():
        yield from merged_sums(sample, job.plan, job.merged, job.signals, seen)
        wanted &= np.isnan(Moments(*found.moments).xx)
    yield from _by_factors(job.plan, Scope(sample), job.signals, wanted)
