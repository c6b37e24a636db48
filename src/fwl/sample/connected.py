"""`connected=`: the rows in which the levels of two effects can all be compared.

Of the two, the effect with more levels is called the worker and the other the firm. A match is a worker at a firm.
Workers stay or leave with all their rows.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

import numpy as np

from fwl.data.ids import label_order
from fwl.data.sources.source import Source
from fwl.errors import FwlError, NotEstimable
from fwl.formula.spec import Absorbed
from fwl.sample.build import build_sample
from fwl.sample.cells import Effect, cells_of
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules
from fwl.sample.singletons import without_singletons

LARGEST, LEAVE_OUT = "largest", "leave-out"
REASONS = {LARGEST: "outside the largest connected set", LEAVE_OUT: "outside the leave-out connected set"}


@dataclass(frozen=True, kw_only=True)
class ConnectedRules(SampleRules):
    """Rules that also ask for one connected set."""

    connected: str
    # The worker and the firm, once they are chosen. In the rows that are left, other effects may be larger.
    pair: tuple[Absorbed, Absorbed] | None = None

    @classmethod
    def of(cls, rules: SampleRules, connected: str, pair: tuple[Absorbed, Absorbed] | None = None) -> ConnectedRules:
        """Plain rules with `connected` added."""
        plain = {field.name: getattr(rules, field.name) for field in fields(SampleRules)}
        return cls(**plain, connected=connected, pair=pair)


def build_connected_sample(source: Source, rules: SampleRules, *, drop_singletons: bool, threads: int) -> Sample:
    """`build_sample`, cut down to one connected set if the rules ask for that."""
    if not isinstance(rules, ConnectedRules):
        return build_sample(source, rules, drop_singletons=drop_singletons, threads=threads)
    sample = build_sample(source, rules, drop_singletons=False, threads=threads)
    pair = linked_pair(rules, cells_of(sample).effects.values()) if rules.effects else None
    if pair is None:
        raise FwlError(
            f"connected={rules.connected!r} needs two absorbed effects of which neither is nested in the other, "
            "as in 'y ~ x | worker + firm'."
        )
    chosen = pair[0].absorbed, pair[1].absorbed
    return connected_part(sample, rules.connected, chosen, drop_singletons=drop_singletons)


def connected_part(sample: Sample, connected: str, pair: tuple[Absorbed, Absorbed], *, drop_singletons: bool) -> Sample:
    """One connected set of a worker and a firm, in a sample that still has its singletons."""
    rules = ConnectedRules.of(replace(sample.rules, drops_singletons=drop_singletons), connected, pair)
    return _connected_sample(
        sample._on_same_rows(rules, sample.scans), *pair, connected, drop_singletons=drop_singletons
    )


def pruned(sample: Sample) -> Sample:
    """What is left of a sample that has lost rows, once `connected=` and `singletons=` are applied again."""
    rules = sample.rules
    if isinstance(rules, ConnectedRules) and rules.pair and set(rules.pair) <= set(rules.effects):
        return _connected_sample(sample, *rules.pair, rules.connected, drop_singletons=rules.drops_singletons)
    return without_singletons(sample) if rules.effects and rules.drops_singletons else sample


def _two_largest(effects: Iterable[Effect]) -> tuple[Effect, Effect] | None:
    """The effect with the most levels, and the next that it does not span. Ties go by name, not by the formula."""
    from fwl.kernels.levels import find_parents

    ordered = [effect for effect in effects if effect.absorbed.intercepts]
    ordered.sort(key=lambda effect: (-effect.size, effect.absorbed.name))
    for other in ordered[1:]:
        if not find_parents(ordered[0].codes, other.codes, np.full(ordered[0].size, -1)):
            return ordered[0], other
    return None


def linked_pair(rules: SampleRules, effects: Iterable[Effect]) -> tuple[Effect, Effect] | None:
    """The worker and the firm among a sample's effects: those that `connected=` went by, or else the two largest."""
    by_absorbed = {effect.absorbed: effect for effect in effects}
    if isinstance(rules, ConnectedRules) and rules.pair and all(one in by_absorbed for one in rules.pair):
        return by_absorbed[rules.pair[0]], by_absorbed[rules.pair[1]]
    return _two_largest(by_absorbed.values())


def is_leave_out_set(sample: Sample, worker: Absorbed, firm: Absorbed) -> bool:
    """Whether the sample is connected without any one worker, and has no singleton."""
    rules = sample.rules
    if isinstance(rules, ConnectedRules) and (rules.connected, rules.pair) == (LEAVE_OUT, (worker, firm)):
        return True
    return bool(_staying_workers(sample, worker, firm, leave_out=True).all()) and without_singletons(sample) is sample


def _connected_sample(
    sample: Sample, worker: Absorbed, firm: Absorbed, connected: str, *, drop_singletons: bool
) -> Sample:
    """The largest connected set or the leave-out one; the sample itself if it is that already.

    A singleton cannot be left out, so the leave-out set has none whatever `drop_singletons` says.
    """
    while True:
        sample = _with_workers(sample, worker, firm, connected)
        if not sample.size or not (drop_singletons or connected == LEAVE_OUT):
            break
        # A singleton of a further effect may have been all that linked a firm.
        before, sample = sample, without_singletons(sample)
        if sample is before or not sample.size:
            break
    if not sample.size:
        raise NotEstimable(
            f"No rows are left in the {connected} connected set of '{worker.name}' and '{firm.name}' once singletons "
            f"are dropped: too few levels of '{worker.name}' are seen with several of '{firm.name}'. "
            f"Use more periods, or coarser levels of '{firm.name}'."
        )
    return sample


def _with_workers(sample: Sample, worker: Absorbed, firm: Absorbed, connected: str) -> Sample:
    """The rows of the workers who stay."""
    stays = _staying_workers(sample, worker, firm, leave_out=connected == LEAVE_OUT)
    (levels,) = sample.levels([worker.key])
    if stays.all():
        return sample
    return sample.where(lambda partition: stays.take(partition.codes(levels)), levels.key, reason=REASONS[connected])


def _staying_workers(sample: Sample, worker: Absorbed, firm: Absorbed, *, leave_out: bool) -> np.ndarray:
    """Take the largest set. To `leave_out`, drop each worker without whom it would split, and begin again."""
    from fwl.kernels.cut_points import search

    cells = cells_of(sample)
    workers, firms = cells.effects[worker], cells.effects[firm]
    observations = workers.tally.sizes if cells.counts is None else np.bincount(workers.codes, cells.counts)
    starts, neighbours = _graph(workers, firms)
    nodes = workers.size + firms.size
    alive, scratch = np.ones(nodes, bool), np.empty((4, nodes), np.int64)
    stays = alive[: workers.size]  # a view
    if leave_out:
        stays &= observations > 1
    while stays.any():
        sets, cuts = np.full(nodes, -1), np.zeros(nodes, bool)
        search(starts, neighbours, alive, sets, cuts, scratch)
        alive &= sets == _largest(sets[: workers.size], observations, workers)
        lone_links = stays & cuts[: workers.size]
        if not leave_out or not lone_links.any():
            break
        stays &= ~lone_links
    return stays


def _graph(workers: Effect, firms: Effect) -> tuple[np.ndarray, np.ndarray]:
    """The first edge of each node, and each edge's other end. The workers come first, and a match is an edge."""
    pairs = np.sort(workers.codes.astype(np.int64) * firms.size + firms.codes)
    worker, firm = np.divmod(pairs[np.append(True, pairs[1:] != pairs[:-1])], firms.size)
    degrees = np.concatenate([np.bincount(worker), np.bincount(firm)])
    return np.append(0, np.cumsum(degrees)), np.concatenate([workers.size + firm, worker[np.argsort(firm)]])


def _largest(sets: np.ndarray, observations: np.ndarray, workers: Effect) -> int:
    """Of the workers' sets (-1 for none), the one with the most observations; in a tie, that of the first label."""
    totals = np.bincount(sets + 1, observations * (sets >= 0))
    in_largest = (totals == totals.max())[sets + 1]
    if np.count_nonzero(totals == totals.max()) == 1:
        return int(sets[in_largest.argmax()])
    order = label_order(workers.levels.labels)
    return int(sets[order[in_largest[order].argmax()]])
