"""Groups that are too large for one piece, or that straddle partitions: their sums are added up over a pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.kernels.picking import find_gaps
from fwl.model.chunk import Chunk, Span
from fwl.model.columns import Column, variables_of
from fwl.model.sample import Sample
from fwl.projection.precision import noise_bounds
from fwl.signals import sums
from fwl.signals.columns import Signal
from fwl.signals.moments import Found
from fwl.signals.panel import Plan
from fwl.signals.pieces import Piece, direct_addresses, sorted_rows, starts_of
from fwl.threads import map_threads, split, worth


def _pieces(
    plan: Plan, merged: np.ndarray, signals: Sequence[Signal], spans: Iterable[Span]
) -> Iterator[tuple[Piece, np.ndarray]]:
    """The merged groups' rows in each span, with the addresses of the shared columns and the signals."""
    columns: list[Column] = [*plan.shared, *signals]
    first, chunk = starts_of(plan.cell_counts[merged]), None
    for span in spans:
        if span.chunk is not chunk:
            chunk, direct = span.chunk, direct_addresses(columns, span.chunk)
        codes = plan.groups(span.chunk)[span.start : span.stop]
        sizes = np.bincount(codes, minlength=len(merged)) * merged
        if sizes.any():
            piece = Piece(plan, span.chunk, sorted_rows(codes, sizes) + np.uint32(span.start), sizes[merged], first)
            yield piece, piece.addresses(columns, direct)


class Seen:
    """What a first look at the merged groups shows: the origins, and which signals have gaps or only 32 bits."""

    def __init__(self, plan: Plan, merged: np.ndarray, signals: int) -> None:
        self.origins = sums.no_origins(plan, np.flatnonzero(merged), signals)
        self.gappy, self.single = np.zeros(signals, bool), np.zeros(signals, bool)

    def look(self, plan: Plan, merged: np.ndarray, signals: Sequence[Signal], spans: Iterable[Span]) -> Seen:
        """Take in some rows."""
        first = starts_of(plan.cell_counts[merged])
        for piece, addresses in _pieces(plan, merged, signals, spans):
            sums.find_origins(piece, addresses, first, self.origins)
            find_gaps(addresses[len(plan.shared) :], piece.order, self.gappy)
            self.single |= [signal.is_single(piece.chunk) for signal in signals]
        return self

    def merge(self, other: Seen) -> Seen:
        """Take in what was seen of later rows."""
        np.copyto(self.origins, other.origins, where=np.isnan(self.origins))
        self.gappy, self.single = self.gappy | other.gappy, self.single | other.single
        return self


@dataclass(frozen=True)
class Batch:
    """Signals whose sums in the merged groups fit in memory together. It is small enough to send to a worker."""

    plan: Plan
    merged: np.ndarray
    numbers: np.ndarray
    signals: Sequence[Signal]
    origins: np.ndarray
    gappy: bool
    coefficients: sums.Coefficients | None = None

    def add_up(self, spans: Iterable[Span]) -> sums.Sums:
        """The sums of some rows."""
        tables = sums.Sums(self.plan, np.flatnonzero(self.merged), len(self.signals), self.gappy).clear_lost()
        for piece, addresses in _pieces(self.plan, self.merged, self.signals, spans):
            tables.add(piece, addresses, self.origins, sums.shared_rows(self.plan, piece, addresses, self.origins))
        return tables

    def write(self, chunk: Chunk, out: np.ndarray, threads: int) -> None:
        """Put the residuals in `out[numbers]`."""

        def fill(run: tuple[int, int]) -> None:
            assert self.coefficients is not None
            spans = chunk.spans(sums.piece_rows(self.plan, len(self.signals)), *run)
            for piece, addresses in _pieces(self.plan, self.merged, self.signals, spans):
                z = sums.shared_rows(self.plan, piece, addresses, self.origins)
                self.coefficients.write(piece, addresses, z, out, self.numbers)

        runs = worth(threads, chunk.size * len(self.origins))
        map_threads(fill, split(chunk.size, runs), runs)


def merged_sums(
    sample: Sample, plan: Plan, merged: np.ndarray, signals: Sequence[Signal], seen: Seen | None
) -> Iterator[tuple[Found, Batch]]:
    """Project in the merged groups, with a pass for each batch of signals, and one more if they are not yet `seen`."""
    count, groups = len(plan.shared), np.flatnonzero(merged)
    runs = worth(sample.threads, sample.size * (count + len(signals)))

    def look(spans: Iterator[Span]) -> Seen:
        return Seen(plan, merged, len(signals)).look(plan, merged, signals, spans)

    if seen is None:
        seen = sample.reduce(look, (), block_rows=sums.piece_rows(plan, len(signals)), runs=runs, merge=Seen.merge)
    own, more = (int(sizes[merged].sum()) for sizes in sums.table_sizes(plan))
    for gappy in (False, True):
        alike = np.flatnonzero(seen.gappy == gappy)
        step = max(1, max(sums.PIECE_VALUES, more) // (own + more * gappy))
        for numbers in (alike[start : start + step] for start in range(0, len(alike), step)):
            some = [replace(signals[j], single_precision=bool(seen.single[j])) for j in numbers]
            batch = Batch(plan, merged, numbers, some, seen.origins[[*range(count), *(count + numbers)]], gappy)
            variables, rows = [*plan.variables, *variables_of(some)], sums.piece_rows(plan, len(some))
            tables = sample.reduce(batch.add_up, variables, block_rows=rows, runs=runs, merge=sums.Sums.merge)
            stored = noise_bounds([*plan.shared, *some])
            found, coefficients = tables.solve(plan, groups, numbers, batch.origins, stored)
            yield found, replace(batch, coefficients=coefficients)
