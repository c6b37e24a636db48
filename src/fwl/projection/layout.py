"""Where each level's effects lie in a table of effects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.formula.spec import Absorbed
from fwl.formula.variable import Variable
from fwl.kernels.layout import Dummies
from fwl.projection.slopes import Basis
from fwl.sample.partition import Levels, SamplePartition


@dataclass(frozen=True, eq=False)
class EffectsLayout:
    """Which row of a table of effects belongs to which level. It is small enough to send to a worker."""

    absorbed: tuple[Absorbed, ...]
    levels: tuple[Levels, ...]
    bases: tuple[Basis, ...]
    offsets: tuple[int, ...]  # of each effect, then the total; an effect's intercepts come first, then each slope

    @property
    def variables(self) -> list[Variable]:
        """What it reads."""
        return [variable for effect in self.absorbed for variable in (*effect.key, *effect.slopes)]

    def dummies(self, partition: SamplePartition) -> Dummies:
        """The dummy matrix of a chunk's rows."""

        def make() -> Dummies:
            codes = [partition.codes(levels) for levels in self.levels]
            slopes = [[partition.number(slope) for slope in effect.slopes] for effect in self.absorbed]
            return self.join(codes, list(map(Basis.values, self.bases, codes, slopes)))

        return partition.remember(self, make)

    def unseen_slopes(self, partition: SamplePartition) -> np.ndarray:
        """Which of a chunk's rows move a slope that did not vary in their level."""
        components, moved = iter(self.dummies(partition).components), np.zeros(partition.size, bool)
        for levels, basis in zip(self.levels, self.bases, strict=True):
            moved |= basis.unseen(partition.codes(levels), [next(components)[1] for _ in basis.masses])
        return moved

    def join(self, codes: Sequence[np.ndarray], values: Sequence[Sequence[np.ndarray | None]]) -> Dummies:
        """The dummy matrix from each effect's codes and components."""
        return Dummies(
            [
                (codes[e], component, self.offsets[e] + s * levels.size)
                for e, levels in enumerate(self.levels)
                for s, component in enumerate(values[e])
            ]
        )
