"""The rows in use, and passes over them."""

from __future__ import annotations

import copy
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fwl.data.needs import NeededColumns, Role
from fwl.data.raw import kind_of
from fwl.data.sources.source import Columns, MemorySource, Partitions, Source
from fwl.data.table import Table
from fwl.errors import FwlError
from fwl.formula.spec import Absorbed, Key
from fwl.formula.variable import Variable
from fwl.sample.level_union import LevelUnion, merge_unions
from fwl.sample.partition import BlockRange, Levels, SamplePartition, Selection, Weight
from fwl.sample.rereading import PartitionOpener, changed, require_complete
from fwl.sample.scan import PartitionScan, SampleRules, fingerprints_of, needs_of, scan_at_hand, scan_weights, verify
from fwl.sample.shape import Shape
from fwl.threads import map_threads, split, useful_threads

T = TypeVar("T")

# A block of this size stays in a core's cache.
BLOCK_BYTES = 1 << 20

# The samples whose shared arrays the running call has already verified.
_verified: ContextVar[tuple[Sample, ...]] = ContextVar("verified", default=())


def add(total: Any, more: Any) -> Any:
    """Merge results by summing: numbers, arrays, or lists and tuples of them."""
    if isinstance(total, list | tuple):
        return type(total)(add(a, b) for a, b in zip(total, more, strict=True))
    total += more
    return total


def least(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge arrays by taking the smaller of each pair of entries."""
    return np.minimum(first, second)


def require_memory(source: Source, purpose: str) -> MemorySource:
    """Refuse streamed data. `purpose` names what cannot be done on it."""
    if not isinstance(source, MemorySource):
        raise FwlError(
            f"{purpose} needs all rows in memory, but this data is streamed. {source.how_to_load}. "
            "The covariances that stream are iid, hc0, hc1, cr0, cr1 and Driscoll-Kraay."
        )
    return source


class Sample:
    """The same rows and weights for every stage of a fit and for all that is asked of it later.

    Functions given to `map`, `reduce` and `per_row` may run in another process: they must not close over the
    sample, and they may read only the weights and the `variables` that are declared.
    """

    def __init__(
        self,
        source: Source,
        rules: SampleRules,
        parts: Sequence[PartitionScan],
        threads: int,
        levels: Iterable[Levels] = (),
    ) -> None:
        self.source, self.rules, self.scans, self.threads = source, rules, parts, threads
        self.streamed = not isinstance(source, MemorySource)
        self.size = sum(part.size for part in parts)
        self.nobs = sum(part.nobs for part in parts)
        # Set once control returns to the caller, who may then write to the arrays that we share.
        self.exposed = False
        self._needs = needs_of(rules.roles().items())
        self._levels = {one.key: one for one in levels}
        self._held: dict[Key, list[np.ndarray]] = {}
        self._partition: SamplePartition | None = None
        self._memo: dict[Any, Any] = {}
        self._unweighted_memo: dict[Any, Any] = {}

    @classmethod
    def of_partition(cls, partition: SamplePartition, rules: SampleRules, threads: int) -> Sample:
        """A partition that is at hand, as if it were all the data.

        Passes are given that very partition, whose codes are those of the sample that it came from. So ask for
        levels only of what `where` or `keeping` makes of it.
        """
        sample = cls(MemorySource(partition.values.table), rules, [scan_at_hand(partition, rules)], threads)
        sample._partition = partition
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
        smaller._needs = self._needs
        return smaller

    def with_weights(self, weight: Weight | None, *, frequency: bool = False) -> Sample:
        """The same rows under a weight variable, a column of computed weights, or none.

        It shares the levels, the codes and all that was remembered with `any_weights`. Every weight must be
        positive and finite. A variable takes a pass to check, and only a variable can hold frequencies.
        """
        if isinstance(weight, Variable):
            scans = self.scans

            def rescan(partition: SamplePartition) -> PartitionScan:
                scan = scans[partition.position if len(scans) > 1 else 0]
                return scan_weights(partition, scan, weight, frequency)

            weighed = self.map(rescan, [weight], Role.NUMBER)
        elif frequency:
            raise ValueError("Frequency weights must be a variable.")
        else:
            weighed = [replace(scan, nobs=scan.size) for scan in self.scans]
        other = self._on_same_rows(replace(self.rules, weight=weight, frequency=frequency), weighed)
        if not self.streamed:
            other._partition = self.partition().with_weights(weight)
        return other

    def with_effects(self, effects: Sequence[Absorbed]) -> Sample:
        """The same rows with other effects, which must be made of ids and slopes that this sample's rules have."""
        keys = (*self.rules.keys, *(effect.key for effect in self.rules.effects))
        other = self._on_same_rows(replace(self.rules, effects=tuple(effects), keys=keys), self.scans)
        other._unweighted_memo = {}
        return other

    def fold_and_watch(
        self,
        work: Callable[[Iterator[SamplePartition]], T],
        merge: Callable[[T, T], T],
        variables: Iterable[Variable],
        *,
        watched: Iterable[Variable],
    ) -> tuple[T, Sample]:
        """A `fold` that also takes fingerprints of `watched`, numbers among `variables` that did not fix the sample.

        Returns the fold's result, and a sample of the same rows whose passes refuse if those numbers change.
        """
        unguarded = [] if self.source.guarded else list(watched)

        def watch(partitions: Iterator[SamplePartition]) -> tuple[T, list[dict[tuple[Variable, bool], int]]]:
            fingerprints = []

            def fingerprinted() -> Iterator[SamplePartition]:
                for partition in partitions:
                    yield partition
                    fingerprints.append(fingerprints_of(partition, unguarded))

            return work(fingerprinted()), fingerprints

        result, found = self.fold(watch, lambda a, b: (merge(a[0], b[0]), a[1] + b[1]), variables, Role.NUMBER)
        scans = [
            replace(scan, fingerprints=scan.fingerprints | more) for scan, more in zip(self.scans, found, strict=True)
        ]
        return result, self._on_same_rows(self.rules, scans)

    def _on_same_rows(self, rules: SampleRules, scans: Sequence[PartitionScan]) -> Sample:
        other = copy.copy(self)
        other.rules, other.scans, other._memo, other._held = rules, scans, {}, self._held
        other.nobs = sum(scan.nobs for scan in scans)
        other._needs = self._needs if self.streamed else needs_of(rules.roles().items()) | self._needs
        other.exposed = False
        return other

    @property
    def typical_weight(self) -> float:
        """The weight of some row."""
        weight = self.rules.weight
        if not isinstance(weight, Variable):
            return 1.0 if weight is None else weight.centre
        shape = self.shape(weight)
        assert shape is not None
        return next(iter(shape.centres.values()))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_held": {}}  # they are views of the cells, but would be pickled as copies

    @property
    def dropped_rows(self) -> dict[str, int]:
        """Input rows left out, by reason."""
        return dict(sum((Counter(part.dropped) for part in self.scans), Counter()))

    @property
    def missing(self) -> dict[Variable, int]:
        """Rows in which each variable is missing."""
        return dict(sum((Counter(part.missing) for part in self.scans), Counter()))

    def shape(self, variable: Variable) -> Shape | None:
        """The columns of a numeric variable; None for a categorical one."""
        if variable.contrasts is not None:
            return None
        return next(part for part in self.scans if part.size).shapes.get(variable)

    def remember(self, key: Any, make: Callable[[], T], *, any_weights: bool = False) -> T:
        """Something derived from the whole sample, made once. With `any_weights`, `with_weights` shares it."""
        memo = self._unweighted_memo if any_weights else self._memo
        if key not in memo:
            memo[key] = make()
        return memo[key]

    def needs(self, variables: Iterable[Variable], role: Role = Role.ID) -> NeededColumns:
        """The columns to read for some variables. `role` is for those that the fit itself did not use."""
        variables = list(variables)
        if self.rules.groups is not None and any(variable.reads_other_rows for variable in variables):
            variables += self.rules.groups.key
        wanted = needs_of((variable, role) for variable in variables)
        if self.streamed:
            # A column's role decides how it is read, and so how a partition numbers its ids: it must not vary.
            return {name: self._needs.setdefault(name, use) for name, use in wanted.items()}
        return {name: self._needs.get(name, use) for name, use in wanted.items()}

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Verify the caller's arrays once for all the passes inside, between which the caller has no control."""
        if not self.streamed:
            self.partition()
        token = _verified.set((*_verified.get(), self))
        try:
            yield
        finally:
            _verified.reset(token)

    def partition(self, purpose: str = "This", needs: NeededColumns | None = None) -> SamplePartition:
        """All the rows at once. `purpose` names, for the refusal, what cannot be done on streamed data."""
        values = self.rules.values(require_memory(self.source, purpose).table(needs or {}))
        if self.exposed and self not in _verified.get():
            verify(values, self.scans[0], self._needs, self.threads, streamed=False)
        if self._partition is None:
            self._partition = SamplePartition(values, 0, self.scans[0].mask(), self.rules.weight)
        return self._partition

    def hold(self, codes: Mapping[Key, np.ndarray]) -> None:
        """Offer every sample row's level of some keys, which later passes in this process then need not find."""
        if self.source.local:
            ends = np.cumsum([part.size for part in self.scans[:-1]], dtype=np.int64)
            self._held = {key: np.split(values, ends) for key, values in codes.items()}

    def _is_held(self, variable: Variable) -> bool:
        """Whether blocks can do without reading it: it is no number, and the codes of all its keys are held."""
        uses = [(key, one.labels[key.index(variable)]) for key, one in self._levels.items() if variable in key]
        return bool(uses) and all(key in self._held and kind_of(labels) != "number" for key, labels in uses)

    def _opener(self, variables: Iterable[Variable], role: Role = Role.ID) -> PartitionOpener:
        weight = self.rules.weight
        needs = dict(self.needs(variables, role))
        if weight is not None:
            needs |= self.needs([weight] if isinstance(weight, Variable) else weight.variables, Role.NUMBER)
        return PartitionOpener(
            self.rules, self.scans, needs, self.source.guarded, self.source.how_to_steady, self._held
        )

    def map(
        self, function: Callable[[SamplePartition], T], variables: Iterable[Variable], role: Role = Role.ID
    ) -> list[T]:
        """One result per partition."""
        if not self.streamed:
            return [function(self.partition(needs=self.needs(variables, role)))]
        return self.fold(
            lambda partitions: [function(partition) for partition in partitions], list.__iadd__, variables, role
        )

    def fold(
        self,
        work: Callable[[Iterator[SamplePartition]], T],
        merge: Callable[[T, T], T],
        variables: Iterable[Variable],
        role: Role = Role.ID,
        threads: int | None = None,
    ) -> T:
        """Run `work` over consecutive runs of partitions, and merge the results in order."""
        if not self.streamed:
            return work(iter([self.partition(needs=self.needs(variables, role))]))
        opener = self._opener(variables, role)

        def over(partitions: Partitions) -> tuple[T, int]:
            seen: list[int] = []

            def opened() -> Iterator[SamplePartition]:
                for position, table in partitions:
                    seen.append(position)
                    yield opener(position, table)

            return work(opened()), len(seen)

        result, count = self.source.reduce(
            over, lambda a, b: (merge(a[0], b[0]), a[1] + b[1]), opener.needs, threads or self.threads
        )
        if count != len(self.scans):
            raise changed("it has fewer rows")
        return result

    def reduce(
        self,
        work: Callable[[Iterator[BlockRange]], T],
        variables: Iterable[Variable],
        *,
        block_rows: int,
        runs: int,
        merge: Callable[[T, T], T] = add,
    ) -> T:
        """Run `work` over up to `runs` consecutive runs of blocks, and merge the results in order."""
        if not self.streamed:
            partition = self.partition()
            results = map_threads(
                lambda run: work(partition.block_ranges(block_rows, *run)), split(partition.size, runs), runs
            )
            return functools.reduce(merge, results)

        def over(partitions: Iterator[SamplePartition]) -> T:
            return work(block_range for partition in partitions for block_range in partition.block_ranges(block_rows))

        return self.fold(over, merge, [v for v in variables if not self._is_held(v)], threads=runs)

    def _by_partition(
        self, compute: Callable[[SamplePartition, PartitionScan], T], variables: Iterable[Variable]
    ) -> tuple[Callable[[int, Table], T], NeededColumns]:
        """`compute` as the source calls it, and the columns to read."""
        parts = self.scans
        if not self.streamed:
            partition = self.partition()
            return lambda i, table: compute(partition, parts[0]), {}
        opener = self._opener(variables)
        return lambda i, table: compute(opener(i, table), parts[i]), opener.needs

    def per_row(
        self, compute: Callable[[SamplePartition, PartitionScan], np.ndarray], name: str, variables: Iterable[Variable]
    ) -> Any:
        """One value per input row, as the caller would hold it. `compute` gives those of a whole partition."""
        function, needs = self._by_partition(compute, variables)
        return self.source.per_row(function, name, needs, self.threads)

    def frame(
        self,
        compute: Callable[[SamplePartition, PartitionScan], Columns],
        names: Sequence[str],
        variables: Iterable[Variable],
    ) -> Any:
        """The same for several columns, in the caller's frame type."""
        function, needs = self._by_partition(compute, variables)
        return self.source.frame(function, names, needs, self.threads)

    def batches(
        self, compute: Callable[[SamplePartition, PartitionScan], T], variables: Iterable[Variable]
    ) -> Iterator[T]:
        """The result of each partition, in order, of which only a few are held at a time."""
        return self.source.batches(*self._by_partition(compute, variables), self.threads)

    def levels(self, keys: Sequence[Key], role: Role = Role.ID) -> list[Levels]:
        """The levels in use of each key. A key that the fit did not use must be present in all its rows."""
        new = [key for key in dict.fromkeys(keys) if key not in self._levels]
        counted, threads = (
            bool(self.rules.effects),
            1 if self.streamed else useful_threads(self.threads, self.size * len(new)),
        )

        def labels(partition: SamplePartition) -> list[tuple[Any, ...]]:
            for variable in (variable for key in new for variable in key):
                require_complete(partition, variable)
            return map_threads(lambda key: partition.ids(key, counted).labels, new, threads)

        def united(partitions: Iterator[SamplePartition]) -> dict[Key, LevelUnion]:
            unions = {key: LevelUnion(key) for key in new}
            for partition in (partition for partition in partitions if partition.size):
                for key, found in zip(new, labels(partition), strict=True):
                    unions[key].add(partition.position, found)
            return unions

        variables = [variable for key in new for variable in key]
        if new and self.streamed:
            unions = self.fold(united, merge_unions, variables, role)
            self._levels |= {key: unions[key].levels(len(self.scans)) for key in new}
        elif new:
            (found,) = self.map(labels, variables, role)
            self._levels |= {key: Levels(key, one) for key, one in zip(new, found, strict=True)}
        return [self._levels[key] for key in keys]
