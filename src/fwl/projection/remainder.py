"""An orthonormal basis of what some small effects add to others."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fwl.kernels.layout import Dummies, address, padded
from fwl.kernels.levels import sum_pairs
from fwl.linalg.arrays import reciprocal
from fwl.projection.effects import Effects
from fwl.projection.reduced import whitening
from fwl.sample.cells import Effect


def remainder_basis(
    whole: Effects, rest: Sequence[Effect], others: Effects | None
) -> list[tuple[np.ndarray, np.ndarray | None, np.ndarray]]:
    """The basis of `rest` net of `others`, in parts: a row is the sum of their values * table[codes]."""
    components = []
    masses: list[np.ndarray] = []
    for effect, start in zip(whole.effects, whole.layout.offsets, strict=False):
        if any(effect is one for one in rest):
            shift = sum(map(len, masses)) - start
            own = (one for one in whole.dummies.components if start <= one[2] < start + effect.width)
            components += [(codes, values, offset + shift) for codes, values, offset in own]
            masses.append(whole.masses[start : start + effect.width])
    dummies, mass = Dummies(components), np.concatenate(masses)

    def cross(left: Dummies, height: int) -> np.ndarray:
        table = np.zeros((height, padded(len(mass))))
        sum_pairs(left.index, dummies.index, address(whole.weights), len(components[0][0]), table)
        return table

    gram = cross(dummies, len(mass))[:, : len(mass)]
    if others is None:
        basis = whitening(gram, reciprocal(mass))
        return [(codes, values, basis[offset:]) for codes, values, offset in components]
    sums = cross(others.dummies, len(others.masses))
    squares = np.pad(mass, (0, sums.shape[1] - len(mass)), constant_values=np.inf)
    fits = others.solve(sums.copy(), squares)[:, : len(mass)]
    basis = whitening(gram - sums[:, : len(mass)].T @ fits, reciprocal(mass))
    tables = ((dummies, basis), (others.dummies, fits @ -basis))
    return [(codes, values, table[offset:]) for parts, table in tables for codes, values, offset in parts.components]
