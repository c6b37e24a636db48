"""The rows that a model uses: what is known of them, passes over them, and samples derived from them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fwl.data.needs import NeededColumns, Role
from fwl.data.sources.source import Columns, MemorySource, Source
from fwl.errors import FwlError
from fwl.formula.spec import Absorbed, Key
from fwl.formula.variable import Variable
from fwl.sample.fingerprints import Fingerprints, fingerprints_of
from fwl.sample.known_levels import KnownLevels
from fwl.sample.memo import Memo
from fwl.sample.partition import Levels, Reweighting, SamplePartition, Selection, Weight
from fwl.sample.passes import BlockWork, Compute, MemoryPasses, Merge, PartitionWork, StreamedPasses
from fwl.sample.scan import PartitionScan, SampleRules, scan_at_hand, scan_weights
from fwl.sample.shape import Shape

T = TypeVar("T")

# A block of this size stays in a core's cache.
BLOCK_BYTES = 1 << 20


def add(total: Any, more: Any) -> Any:
    """Merge results by summing: numbers, arrays, or lists and tuples of them."""
    if isinstance(total, list | tuple):
        return type(total)(add(a, b) for a, b in zip(total, more, strict=True))
    total += more
    return total


def _positive_totals(counts: Iterable[Mapping[T, int]]) -> dict[T, int]:
    totals: dict[T, int] = {}
    for some in counts:
        for key, count in some.items():
            if count > 0:
                totals[key] = totals.get(key, 0) + count
    return totals


def needs_memory(purpose: str, source: Source) -> str:
    """Why `purpose` cannot be done on a streamed source, and how to load it, without a last full stop."""
    return f"{purpose} needs all rows in memory, but this data is streamed. {source.how_to_load}"


def require_memory(source: Source, purpose: str) -> None:
    """Refuse streamed data. `purpose` names what cannot be done on it."""
    if not isinstance(source, MemorySource):
        raise FwlError(
            f"{needs_memory(purpose, source)}. "
            "The covariances that stream are iid, hc0, hc1, cr0, cr1 and Driscoll-Kraay."
        )


class Sample:
    """The same rows and weights for every stage of a fit and for all that is asked of it later.

    A function that is given to a pass may run in another process. It must not close over the sample, and it may read
    only the weights and the `variables` that are declared. `role` is how to read those that did not fix the sample.
    """

    def __init__(
        self,
        source: Source,
        rules: SampleRules,
        scans: Sequence[PartitionScan],
        threads: int,
        levels: Iterable[Levels] = (),
    ) -> None:
        self.source = source
        self.rules = rules
        self.scans = scans
        self.threads = threads
        self.streamed = not isinstance(source, MemorySource)
        self.size = sum(scan.size for scan in scans)
        self.nobs = sum(scan.nobs for scan in scans)
        self._levels = KnownLevels(levels)
        self._memo = Memo()
        roles = dict(rules.needs)
        self._passes = (
            MemoryPasses(source, rules, scans[0], threads, roles)
            if isinstance(source, MemorySource)
            else StreamedPasses(source, rules, scans, roles)
        )

    @property
    def dropped_rows(self) -> dict[str, int]:
        """Input rows left out, by reason."""
        return _positive_totals(scan.dropped for scan in self.scans)

    @property
    def missing(self) -> dict[Variable, int]:
        """Rows in which each variable is missing."""
        return _positive_totals(scan.missing for scan in self.scans)

    @property
    def typical_weight(self) -> float:
        """The weight of some row."""
        weight = self.rules.weight
        if not isinstance(weight, Variable):
            return 1.0 if weight is None else weight.centre
        shape = self.shape(weight)
        assert shape is not None
        (centre,) = shape.centres.values()
        return centre

    def shape(self, variable: Variable) -> Shape | None:
        """The columns of a numeric variable; None for a categorical one."""
        if variable.contrasts is not None:
            return None
        return next(scan for scan in self.scans if scan.size).shapes.get(variable)

    def levels(self, keys: Sequence[Key], role: Role = Role.ID) -> list[Levels]:
        """The levels in use of each key. A key that did not fix the sample must be present in all its rows."""
        return self._levels.of(keys, self._passes, role, self.threads)

    def remember(self, key: Hashable, make: Callable[[], T], *, any_weights: bool = False) -> T:
        """Something derived from the whole sample, made once. With `any_weights`, `with_weights` shares it."""
        return self._memo.remember(key, make, any_weights=any_weights)

    def needs(self, variables: Iterable[Variable], role: Role = Role.ID) -> NeededColumns:
        """The columns to read for some variables. In streamed data, a column keeps the role that it is first given."""
        return self._passes.needs(variables, role)

    @property
    def exposed(self) -> bool:
        """Whether passes verify arrays that are the caller's own. Set it when control returns to the caller."""
        return isinstance(self._passes, MemoryPasses) and self._passes.exposed

    @exposed.setter
    def exposed(self, exposed: bool) -> None:
        if isinstance(self._passes, MemoryPasses):
            self._passes.exposed = exposed

    def checked(self) -> AbstractContextManager[None]:
        """Verify the caller's arrays once for all the passes inside, between which the caller has no control."""
        return self._passes.checked() if isinstance(self._passes, MemoryPasses) else nullcontext()

    def hold(self, codes: Mapping[Key, np.ndarray]) -> None:
        """Offer every sample row's codes of some keys, which later passes over streamed data then need not find."""
        if isinstance(self._passes, StreamedPasses):
            self._passes.hold(codes)

    def partition(self, purpose: str = "This", needs: NeededColumns | None = None) -> SamplePartition:
        """All the rows at once. `purpose` names, for the refusal, what cannot be done on streamed data."""
        require_memory(self.source, purpose)
        assert isinstance(self._passes, MemoryPasses)
        return self._passes.partition(needs)

    def map(
        self, function: Callable[[SamplePartition], T], variables: Iterable[Variable], role: Role = Role.ID
    ) -> list[T]:
        """One result per partition, in order."""
        return self.fold(lambda partitions: list(map(function, partitions)), list.__iadd__, variables, role)

    def fold(
        self,
        work: PartitionWork[T],
        merge: Merge[T],
        variables: Iterable[Variable],
        role: Role = Role.ID,
        threads: int | None = None,
    ) -> T:
        """Run `work` over consecutive runs of partitions, and merge the results in order."""
        return self._passes.fold(work, merge, variables, role, threads or self.threads)

    def reduce(
        self, work: BlockWork[T], variables: Iterable[Variable], *, block_rows: int, runs: int, merge: Merge[T] = add
    ) -> T:
        """Run `work` over up to `runs` consecutive runs of blocks, and merge the results in order."""
        passes = self._passes
        if isinstance(passes, MemoryPasses):
            return passes.reduce(work, merge, block_rows=block_rows, runs=runs)
        to_read = [variable for variable in variables if not self._levels.needs_only_codes(variable, passes.held)]
        return passes.reduce(work, merge, to_read, block_rows=block_rows, runs=runs)

    def per_row(self, compute: Compute[np.ndarray], name: str, variables: Iterable[Variable]) -> Any:
        """One value per input row, as the caller would hold it. `compute` gives those of a whole partition."""
        function, needs = self._passes.for_source(compute, variables)
        return self.source.per_row(function, name, needs, self.threads)

    def frame(self, compute: Compute[Columns], names: Sequence[str], variables: Iterable[Variable]) -> Any:
        """Columns with one value per input row, in the caller's frame type. `compute` gives a whole partition's."""
        function, needs = self._passes.for_source(compute, variables)
        return self.source.frame(function, names, needs, self.threads)

    def batches(self, compute: Compute[T], variables: Iterable[Variable]) -> Iterator[T]:
        """The result of each partition, in order, of which only a few are held at a time."""
        function, needs = self._passes.for_source(compute, variables)
        return self.source.batches(function, needs, self.threads)

    @classmethod
    def of_partition(cls, partition: SamplePartition, rules: SampleRules, threads: int) -> Sample:
        """A partition that is at hand, as if it were all the data.

        Passes are given that very partition, whose codes are those of the sample that it came from. So ask for
        levels only of what `where` or `keeping` makes of it. Those too keep the partition's position.
        """
        sample = cls(MemorySource(partition.values.table), rules, [scan_at_hand(partition, rules)], threads)
        assert isinstance(sample._passes, MemoryPasses)
        sample._passes.opened, sample._passes.position = partition, partition.position
        return sample

    def where(
        self,
        choose: Callable[[SamplePartition], np.ndarray],
        variables: Iterable[Variable],
        *,
        reason: str,
        role: Role = Role.ID,
    ) -> Sample:
        """The sample of some of these rows, with levels of its own. It takes one pass.

        `choose` reads `variables` and gives a mask over a partition's sample rows. The others are counted in
        `dropped_rows` under `reason`. Singletons that this leaves are not dropped.
        """

        def select(partition: SamplePartition) -> Selection:
            return partition.select(choose(partition) if partition.size else np.zeros(0, bool))

        return self.keeping(self.map(select, variables, role), reason=reason)

    def keeping(self, selections: Sequence[Selection], *, reason: str) -> Sample:
        """The second half of `where`, for a caller whose own pass has called `select` on each partition."""
        scans = [
            scan.keeping(selection, reason=reason, frequency=self.rules.frequency)
            for scan, selection in zip(self.scans, selections, strict=True)
        ]
        smaller = Sample(self.source, self.rules, scans, self.threads)
        smaller._passes.roles = self._passes.roles
        if isinstance(self._passes, MemoryPasses):
            smaller._passes = replace(self._passes, scan=scans[0], opened=None, exposed=False)
        return smaller

    def with_weights(self, weight: Weight | None, *, frequency: bool = False) -> Sample:
        """The same rows under a weight variable, a column of computed weights, or none.

        It shares the levels, the codes and all that was remembered with `any_weights`. Every weight must be
        positive and finite. A variable takes a pass to check, and only a variable can hold frequencies.
        A `Reweighting` of this sample's weights leaves the count of observations as it is.
        """
        if isinstance(weight, Variable):
            changes = self.map(lambda partition: scan_weights(partition, weight, frequency), [weight], Role.NUMBER)
            scans = [scan.with_weights(change) for scan, change in zip(self.scans, changes, strict=True)]
        elif isinstance(weight, Reweighting):
            scans, frequency = list(self.scans), self.rules.frequency
        elif frequency:
            raise ValueError("Frequency weights must be a variable.")
        else:
            scans = [replace(scan, nobs=scan.size) for scan in self.scans]
        other = self._on_same_rows(replace(self.rules, weight=weight, frequency=frequency), scans)
        if isinstance(other._passes, MemoryPasses):
            other._passes.opened = self.partition().with_weights(weight)
        return other

    def with_effects(self, effects: Sequence[Absorbed]) -> Sample:
        """The same rows with other effects, which must be made of ids and slopes that this sample's rules have."""
        keys = (*self.rules.keys, *(effect.key for effect in self.rules.effects))
        other = self._on_same_rows(replace(self.rules, effects=tuple(effects), keys=keys), self.scans)
        other._memo = Memo()
        return other

    def fold_and_watch(
        self, work: PartitionWork[T], merge: Merge[T], variables: Iterable[Variable], *, watched: Iterable[Variable]
    ) -> tuple[T, Sample]:
        """A `fold` that also takes fingerprints of `watched`, numbers among `variables` that did not fix the sample.

        Returns the fold's result, and a sample of the same rows whose passes refuse if those numbers change.
        """
        unguarded = [] if self.source.guarded else list(watched)

        def work_and_watch(partitions: Iterator[SamplePartition]) -> tuple[T, list[Fingerprints]]:
            fingerprints = []

            def fingerprinted() -> Iterator[SamplePartition]:
                for partition in partitions:
                    yield partition
                    fingerprints.append(fingerprints_of(partition, unguarded))

            return work(fingerprinted()), fingerprints

        def merge_both(
            first: tuple[T, list[Fingerprints]], later: tuple[T, list[Fingerprints]]
        ) -> tuple[T, list[Fingerprints]]:
            return merge(first[0], later[0]), first[1] + later[1]

        result, found = self.fold(work_and_watch, merge_both, variables, Role.NUMBER)
        scans = [scan.watching(more) for scan, more in zip(self.scans, found, strict=True)]
        return result, self._on_same_rows(self.rules, scans)

    def _on_same_rows(self, rules: SampleRules, scans: Sequence[PartitionScan]) -> Sample:
        other = copy.copy(self)
        other.rules = rules
        other.scans = scans
        other.nobs = sum(scan.nobs for scan in scans)
        other._memo = self._memo.for_other_weights()
        if isinstance(self._passes, MemoryPasses):
            other._passes = replace(self._passes, rules=rules, scan=scans[0], exposed=False)
        else:
            other._passes = replace(self._passes, rules=rules, scans=scans)
        return other
