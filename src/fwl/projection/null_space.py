"""The ways to move effects with varying slopes that no row sees, found from random null vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.linalg.arrays import reciprocal
from fwl.projection.rank import blocks
from fwl.projection.schur import Schur
from fwl.sample.cells import Effect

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

    constants: int  # directions that shift one effect's intercepts in one connected block
    further: np.ndarray  # the other directions as columns, orthonormal under the masses and orthogonal to those

    @property
    def dimension(self) -> int:
        """The number of redundant dummies."""
        return self.constants + self.further.shape[1]


def probe_null_space(
    effects: Sequence[Effect], schur: Schur, null_vectors: Callable[[int], np.ndarray]
) -> NullSpace | None:
    """The null space, given a maker of random vectors in it; None if that takes too many of them."""
    intercepts, start = [], 0
    for effect in effects[1:]:
        intercepts.append((slice(start, start + effect.size), blocks(effects[0], effect)[1]))
        start += effect.width
    constants = sum(int(block.max()) + 1 for _, block in intercepts)
    roots = np.sqrt(schur.masses)[:, None]
    probes = _FIRST_PROBES
    while probes == _FIRST_PROBES or probes * max(schur.cells, 10 * schur.size) <= _MOST_PROBED:
        null = null_vectors(probes)
        for levels, block in intercepts:
            null[levels] -= _block_means(null[levels], schur.masses[levels], block)
        directions, sizes, _ = np.linalg.svd(null * roots, full_matrices=False)
        found = sizes > _LEAST_LEFT
        if found.sum() <= probes - _SPARE_PROBES:
            return NullSpace(constants, directions[:, found] * reciprocal(roots))
        probes *= 4
    return None


def _block_means(values: np.ndarray, masses: np.ndarray, block: np.ndarray) -> np.ndarray:
    """For each row, the weighted mean of its block."""
    sums = np.column_stack([np.bincount(block, column * masses) for column in values.T])
    return (sums / np.bincount(block, masses)[:, None])[block]
