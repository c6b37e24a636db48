"""An orthonormal basis of what some small effects add to others."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fwl.formula.spec import Absorbed
from fwl.kernels.layout import Dummies, address
from fwl.kernels.levels import sum_pairs
from fwl.linalg.arrays import reciprocal
from fwl.projection.effects import Effects
from fwl.projection.reduced import whitening


def remainder_basis(whole: Effects, small: Sequence[Absorbed], others: Effects | None) -> tuple[Dummies, np.ndarray]:
    """The basis of the `small` ones among some effects, net of `others`: it is the dummies times the table."""
    dummies, masses = Dummies([]), np.empty(0)
    for effect in small:
        rows = whole.layout.rows(effect)
        dummies = _side_by_side(dummies, whole.dummies.between(rows.start, rows.stop), width=len(masses))
        masses = np.append(masses, whole.masses[rows])

    def cross(left: Dummies, height: int) -> np.ndarray:
        table = np.zeros((height, len(masses)))
        sum_pairs(left.index, dummies.index, address(whole.weights), dummies.size, table)
        return table

    gram = cross(dummies, len(masses))
    if others is None:
        return dummies, whitening(gram, reciprocal(masses))
    sums = cross(others.dummies, others.layout.height)
    fits = others.solve(sums, squares=masses)
    basis = whitening(gram - sums.T @ fits, reciprocal(masses))
    table = np.empty((len(basis) + len(fits), basis.shape[1]))
    table[: len(basis)] = basis
    np.matmul(fits, -basis, out=table[len(basis) :])
    return _side_by_side(dummies, others.dummies, width=len(masses)), table


def _side_by_side(left: Dummies, right: Dummies, width: int) -> Dummies:
    """The columns of one dummy matrix, of which there are `width`, and then those of another."""
    shifted = [(codes, values, offset + width) for codes, values, offset in right.components]
    return Dummies([*left.components, *shifted])
