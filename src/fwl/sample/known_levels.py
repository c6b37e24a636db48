"""Finding the levels of keys in a sample, each once."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence, Set

from fwl.data.needs import Role
from fwl.data.raw import Raw, kind_of
from fwl.formula.spec import Key
from fwl.formula.variable import Variable
from fwl.sample.level_union import LevelUnion, merge_unions
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.passes import MemoryPasses, StreamedPasses
from fwl.sample.rereading import StreamedPartition, require_complete
from fwl.threads import map_threads, useful_threads


class KnownLevels:
    """The levels that have been found in some rows. Samples of the same rows share them."""

    def __init__(self, found: Iterable[Levels] = ()) -> None:
        self._by_key = {levels.key: levels for levels in found}

    def of(self, keys: Sequence[Key], passes: MemoryPasses | StreamedPasses, role: Role, threads: int) -> list[Levels]:
        """The levels of each key. Those that are not known yet are found in one pass."""
        new = [key for key in dict.fromkeys(keys) if key not in self._by_key]
        if new:
            if isinstance(passes, MemoryPasses):
                found = _find_in_memory(new, passes, role, threads)
            else:
                found = _find_streamed(new, passes, role, threads)
            self._by_key.update(zip(new, found, strict=True))
        return [self._by_key[key] for key in keys]

    def only(self, columns: Set[str]) -> KnownLevels:
        """Those of the keys that read no other columns."""
        known = self._by_key.items()
        return KnownLevels(levels for key, levels in known if all(columns >= set(one.columns) for one in key))

    def needs_only_codes(self, variable: Variable, held: Collection[Key]) -> bool:
        """Whether the codes of the `held` keys can stand in for a variable: it is no number, and in no other key."""
        keys = [key for key in self._by_key if variable in key]
        if not keys or any(key not in held for key in keys):
            return False
        return all(kind_of(self._by_key[key].labels[key.index(variable)]) != "number" for key in keys)


def _find_in_memory(keys: Sequence[Key], passes: MemoryPasses, role: Role, threads: int) -> list[Levels]:
    partition = passes.partition(passes.needs(_variables_in(keys), role))
    assert not isinstance(partition, StreamedPartition), "its codes are those of the sample that it came from"
    threads = useful_threads(threads, partition.size * len(keys))
    labels = _labels(partition, keys, counted=bool(passes.rules.effects), threads=threads)
    return list(map(Levels, keys, labels))


def _find_streamed(keys: Sequence[Key], passes: StreamedPasses, role: Role, threads: int) -> list[Levels]:
    counted = bool(passes.rules.effects)

    def unite(partitions: Iterator[SamplePartition]) -> dict[Key, LevelUnion]:
        unions = {key: LevelUnion(key) for key in keys}
        for partition in partitions:
            if partition.size:
                for key, labels in zip(keys, _labels(partition, keys, counted=counted, threads=1), strict=True):
                    unions[key].add(partition.position, labels)
        return unions

    unions = passes.fold(unite, merge_unions, _variables_in(keys), role, threads)
    return [unions[key].levels(len(passes.scans)) for key in keys]


def _labels(partition: SamplePartition, keys: Sequence[Key], *, counted: bool, threads: int) -> list[tuple[Raw, ...]]:
    for variable in _variables_in(keys):
        require_complete(partition, variable)
    return map_threads(lambda key: partition.ids(key, counted=counted).labels, keys, threads)


def _variables_in(keys: Iterable[Key]) -> list[Variable]:
    return [variable for key in keys for variable in key]
