"""A key's levels over many partitions, united as they arrive so that a label is not held once per partition."""

from __future__ import annotations

import uuid
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fwl.data.ids import unite
from fwl.data.raw import Raw, kind_of
from fwl.errors import FwlError
from fwl.formula.spec import Key
from fwl.sample.partition import Levels

# Fewer labels than this are not worth uniting before the end.
_FEW = 100_000
# Waiting until the labels are this many times those of the first set keeps the total work linear.
_GROWTH = 4


class _Step(NamedTuple):
    """A set that was united with others, the union that it went into, and where its labels lie there."""

    inner: Hashable
    outer: Hashable
    places: np.ndarray


@dataclass
class _LabelSet:
    """Distinct labels, and the way back from them to the codes of the partitions that they came from."""

    labels: tuple[Raw, ...]
    name: Hashable  # a partition's position, or a random name for a union
    steps: list[_Step] = field(default_factory=list)  # earliest first


@dataclass
class LevelUnion:
    """The labels of one key in the partitions seen so far."""

    key: Key
    _sets: list[_LabelSet] = field(default_factory=list)
    _held: int = 0  # labels in all the sets

    def add(self, position: int, labels: tuple[Raw, ...]) -> None:
        """Take in a partition's labels, of which there must be some."""
        self._take([_LabelSet(labels, position)])

    def merge(self, other: LevelUnion) -> LevelUnion:
        """Take in the labels of later partitions."""
        self._take(other._sets)
        return self

    def _take(self, sets: list[_LabelSet]) -> None:
        self._sets += sets
        self._held += sum(len(one.labels[0]) for one in sets)
        if self._sets and self._held > _GROWTH * len(self._sets[0].labels[0]) + _FEW:
            self._unite()

    def _unite(self) -> None:
        for j, variable in enumerate(self.key):
            kinds = {kind_of(one.labels[j]).replace("category", "text") for one in self._sets}
            if len(kinds) > 1:
                raise FwlError(
                    f"'{variable.name}' holds {' in some partitions and '.join(sorted(kinds))} in others. "
                    "Give it one type."
                )
        labels, places = unite([one.labels for one in self._sets])
        name = uuid.uuid4()
        steps = [step for one in self._sets for step in one.steps]
        steps += [_Step(one.name, name, place) for one, place in zip(self._sets, places, strict=True)]
        self._sets = [_LabelSet(labels, name, steps)]
        self._held = len(labels[0])

    def levels(self, partitions: int) -> Levels:
        """The levels, with each partition's codes among them. This uses the union up."""
        self._unite()
        whole = self._sets.pop()
        places = {whole.name: np.arange(self._held, dtype=np.int32)}
        while whole.steps:
            step = whole.steps.pop()
            places[step.inner] = places[step.outer].take(step.places)
        renumbering = [places.get(position, np.empty(0, np.int32)) for position in range(partitions)]
        return Levels(self.key, whole.labels, renumbering)


def merge_unions(unions: dict[Key, LevelUnion], later: dict[Key, LevelUnion]) -> dict[Key, LevelUnion]:
    """Merge key by key, into the first."""
    for key, union in later.items():
        unions.setdefault(key, LevelUnion(key)).merge(union)
    return unions
