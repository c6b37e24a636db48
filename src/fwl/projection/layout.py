"""Where each level's effects lie in a table of effects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.kernels.layout import Dummies
from fwl.model.chunk import Chunk, Levels
from fwl.model.spec import Absorbed
from fwl.model.variable import Variable
from fwl.projection.slopes import Basis


@dataclass(frozen=True, eq=False)
class Layout:
    """Which row of a table of effects belongs to which level. It is small enough to send to a worker."""

    absorbed: tuple[Absorbed, ...]
    levels: tuple[Levels, ...]
    bases: tuple[Basis, ...]
    offsets: tuple[int, ...]  # of each effect, then the total; an effect's intercepts come first, then each slope

    @property
    def variables(self) -> list[Variable]:
        """What it reads."""
        return [variable for effect in self.absorbed for variable in (*effect.key, *effect.slopes)]

    def dummies(self, chunk: Chunk) -> Dummies:
        """The dummy matrix of a chunk's rows."""

        def make() -> Dummies:
            codes = [chunk.codes(levels) for levels in self.levels]
            slopes = [[chunk.number(slope) for slope in effect.slopes] for effect in self.absorbed]
            return self.join(codes, list(map(Basis.values, self.bases, codes, slopes)))

        return chunk.remember(self, make)

    def unseen_slopes(self, chunk: Chunk) -> np.ndarray:
        """Which of a chunk's rows move a slope that did not vary in their level."""
        components, moved = iter(self.dummies(chunk).components), np.zeros(chunk.size, bool)
        for levels, basis in zip(self.levels, self.bases, strict=True):
            moved |= basis.unseen(chunk.codes(levels), [next(components)[1] for _ in basis.masses])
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
