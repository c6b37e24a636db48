"""The ways to move effects with varying slopes that no row sees, found from random null vectors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fwl.linalg.arrays import reciprocal
from fwl.projection.schur import Schur

if TYPE_CHECKING:
    from fwl.projection.structure import EffectsStructure

# Cells times random probes that may be spent.
_MOST_PROBED = 2e8
_FIRST_PROBES = 8
# It takes this many probes more than directions to be sure that none was missed.
_SPARE_PROBES = 3
# A probe has unit size in each direction; what is left below this is the solver's error.
_LEAST_LEFT = 1e-4


@dataclass(frozen=True)
class NullSpace:
    """The null space of the reduced system."""

    constants: int  # directions that shift one effect's intercepts in one connected set
    further: np.ndarray  # the other directions as columns, orthonormal under the masses and orthogonal to those

    @property
    def dimension(self) -> int:
        """The number of redundant dummies."""
        return self.constants + self.further.shape[1]


def random_directions(inverse_mass: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Seeded columns that have unit size in every direction under the masses, and their expected squared lengths."""
    directions = np.random.default_rng(0).standard_normal((len(inverse_mass), count))
    directions *= np.sqrt(inverse_mass)[:, None]
    return directions, np.full(count, float(len(inverse_mass)))


def probe_null_space(
    structure: EffectsStructure, schur: Schur, null_vectors: Callable[[int], np.ndarray]
) -> NullSpace | None:
    """The null space, given a maker of a padded number of random vectors in it; None if that takes too many."""
    widest, *others = structure.effects
    starts = [offset - widest.width for offset in structure.offsets[1:-1]]
    intercepts = [slice(start, start + effect.size) for start, effect in zip(starts, others, strict=True)]
    constants = sum(int(sets.max()) + 1 for sets in structure.connected_sets if sets is not None)
    roots = np.sqrt(schur.masses)[:, None]
    work_per_probe = max(schur.cells, 10 * schur.size)
    probes = _FIRST_PROBES
    while probes == _FIRST_PROBES or probes * work_per_probe <= _MOST_PROBED:
        null = null_vectors(probes)
        for rows, sets in zip(intercepts, structure.connected_sets, strict=True):
            if sets is not None:
                null[rows] -= _set_means(null[rows], schur.masses[rows], sets)
        directions, sizes, _ = np.linalg.svd(null * roots, full_matrices=False)
        found = sizes > _LEAST_LEFT
        if found.sum() <= probes - _SPARE_PROBES:
            return NullSpace(constants, further=directions[:, found] * reciprocal(roots))
        probes *= 4
    return None


def _set_means(values: np.ndarray, masses: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """For each level, the weighted mean of its connected set."""
    sums = np.column_stack([np.bincount(sets, column * masses) for column in values.T])
    return (sums / np.bincount(sets, masses)[:, None])[sets]
