"""Where each level's effects lie in a table of effects."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fwl.formula.spec import Absorbed
from fwl.formula.variable import Variable
from fwl.kernels.layout import Component, Dummies
from fwl.projection.slopes import Basis, RoundedSlope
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
        return [variable for effect in self.absorbed for variable in effect.variables]

    @property
    def height(self) -> int:
        """The number of rows in a table of effects."""
        return self.offsets[-1]

    def rows(self, effect: Absorbed) -> slice:
        """One effect's rows in a table of effects."""
        position = self.absorbed.index(effect)
        return slice(self.offsets[position], self.offsets[position + 1])

    def natural(self, effect: Absorbed, table: np.ndarray) -> list[np.ndarray]:
        """From a vector of effects, one effect's intercept by level, and then its slope on each variable as given."""
        basis = self.bases[self.absorbed.index(effect)]
        return basis.natural(np.split(table[self.rows(effect)], len(basis.masses)))

    def unrotated(self) -> EffectsLayout:
        """The layout in which slopes are not made orthogonal, so that it is the same under any weights."""
        return replace(self, bases=tuple(basis.unrotated() for basis in self.bases))

    def unrotate(self, table: np.ndarray) -> np.ndarray:
        """A vector of effects, as that of `unrotated` which adds up to the same in every row."""
        return self._by_effect(Basis.unrotate, table)

    def rotate(self, table: np.ndarray) -> np.ndarray:
        """The reverse of `unrotate`."""
        return self._by_effect(Basis.rotate, table)

    def _by_effect(
        self, change: Callable[[Basis, list[np.ndarray]], list[np.ndarray]], table: np.ndarray
    ) -> np.ndarray:
        if not any(effect.slopes for effect in self.absorbed):
            return table
        parts = []
        for effect, basis in zip(self.absorbed, self.bases, strict=True):
            parts += change(basis, np.split(table[self.rows(effect)], len(basis.masses)))
        return np.concatenate(parts)

    def followed_by(self, other: EffectsLayout) -> EffectsLayout:
        """This layout, and then the effects of another that it lacks."""
        joint = self
        for effect, levels, basis in zip(other.absorbed, other.levels, other.bases, strict=True):
            if effect not in joint.absorbed:
                joint = EffectsLayout(
                    absorbed=(*joint.absorbed, effect),
                    levels=(*joint.levels, levels),
                    bases=(*joint.bases, basis),
                    offsets=(*joint.offsets, joint.height + levels.size * len(basis.masses)),
                )
        return joint

    def rounded_slopes(self, errors: Mapping[Variable, float]) -> list[RoundedSlope]:
        """The slopes whose values have an error, given that of each."""
        rounded = []
        for effect, levels, basis, start in zip(self.absorbed, self.levels, self.bases, self.offsets, strict=False):
            for slope in effect.slopes:
                start += levels.size
                if errors[slope]:
                    rows = slice(start, start + levels.size)
                    rounded.append(RoundedSlope(slope.columns, error=errors[slope], rows=rows, weights=basis.weights))
        return rounded

    def dummies(self, partition: SamplePartition) -> Dummies:
        """The dummy matrix of a partition's sample rows, made once."""

        def make() -> Dummies:
            codes = [partition.codes(levels) for levels in self.levels]
            slopes = [[partition.number(slope) for slope in effect.slopes] for effect in self.absorbed]
            return self.join(codes, list(map(Basis.values, self.bases, codes, slopes)))

        return partition.remember(self, make)

    def unseen_slopes(self, partition: SamplePartition) -> np.ndarray:
        """Which of a partition's rows move a slope that did not vary in their level."""
        dummies = self.dummies(partition)
        moved = np.zeros(partition.size, bool)
        for basis, (start, stop) in zip(self.bases, pairwise(self.offsets), strict=True):
            components = dummies.between(start, stop).components
            moved |= basis.unseen(components[0].codes, [component.values for component in components])
        return moved

    def join(self, codes: Sequence[np.ndarray], values: Sequence[Sequence[np.ndarray | None]]) -> Dummies:
        """The dummy matrix from each effect's codes, and the values of each of its components."""
        return Dummies(
            Component(codes[effect], component, offset=self.offsets[effect] + position * levels.size)
            for effect, levels in enumerate(self.levels)
            for position, component in enumerate(values[effect])
        )
