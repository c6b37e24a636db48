"""The exact leverage of each row in the absorbed effects, without a dummy matrix."""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from fwl.kernels import inverse as kernels
from fwl.kernels.inverse import Inverse
from fwl.kernels.layout import Dummies
from fwl.kernels.schur import Csr
from fwl.linalg.arrays import multiply, reciprocal
from fwl.projection.effects import Effects
from fwl.projection.inverse import dense_inverse, refuse_entangled, selected_inverse, times_inverse

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# How far the leverages' sum may be from the rank.
_SUM_TOLERANCE = 1e-5
# Cross tables with more than this share of their entries filled are multiplied densely.
_DENSE_SHARE = 0.1


def absorbed_leverage(effects: Effects) -> np.ndarray:
    """w d' (D'WD)^- d for each cell, where d is its row of the dummy matrix D."""
    inverse_mass = reciprocal(effects.masses)
    leverage = np.zeros(effects.structure.cells)
    for codes, values, offset in effects.dummies.between(0, effects.effects[0].width).components:
        leverage += multiply(inverse_mass[offset:].take(codes), values, values)
    if len(effects.effects) > 1:
        leverage += effects.structure.cell_order.restore(_reduced_leverage(effects))
    leverage = multiply(leverage, effects.weights)
    # Leverages add up to the rank, so a direction that was lost or blurred shows in their sum.
    if effects.delicate and abs(leverage.sum() - effects.rank.value) > _SUM_TOLERANCE:
        raise effects.too_light("The leverage of the effects")
    return leverage


def _reduced_leverage(effects: Effects) -> np.ndarray:
    """v' S^- v, where v = d - f is a cell's row d of the other dummies less its fit f on the widest effect."""
    schur = effects.solver.schur
    table, entries = schur.cross_table()
    # Each of the widest effect's components has a cross table with the same pattern, and from it a table of fits.
    totals = [table.values, *(schur.cross_table(slope)[0].values for slope in schur.own[1:])]
    inverse_masses = np.split(schur.own_inverse_mass, len(schur.own))
    entries_by_level, cells_by_level = np.diff(table.starts), np.diff(schur.starts)
    fits = [total * np.repeat(one, entries_by_level) for total, one in zip(totals, inverse_masses, strict=True)]
    known = effects.solver.inverse
    inverse = _sparse_inverse(effects, table, totals, fits) if known is None else dense_inverse(known)

    # d' S^- d
    columns = [table.columns.take(entry) for entry in entries]
    values = [component.values for component in schur.others.components]
    leverage, picked = np.zeros(schur.cells), np.empty(schur.cells)
    for a, b in combinations_with_replacement(range(len(columns)), 2):
        kernels.entries(inverse, columns[a], columns[b], picked)
        leverage += multiply(picked, values[a], values[b], None if a == b else 2.0)
    for fit, own in zip(fits, schur.own, strict=True):
        product = times_inverse(inverse, table._replace(values=fit), schur.threads)
        # -2 f' S^- d
        for entry, value in zip(entries, values, strict=True):
            leverage -= multiply(product.take(entry), own, value, 2.0)
        # f' S^- f
        for other_fit, other_own in zip(fits, schur.own, strict=True):
            by_level = np.add.reduceat(product * other_fit, table.starts[:-1])
            leverage += multiply(np.repeat(by_level, cells_by_level), own, other_own)
    return leverage


def _sparse_inverse(effects: Effects, table: Csr, totals: list[np.ndarray], fits: list[np.ndarray]) -> Inverse:
    """S^- at each pair of columns that share a row of the cross table."""
    from scipy import sparse

    schur = effects.solver.schur
    shape = (len(table.starts) - 1, schur.size)
    refuse_entangled(table.starts, schur.size)

    def cross(left_values: np.ndarray, right_values: np.ndarray) -> csr_array:
        left = sparse.csr_array((left_values, table.columns.view(np.int32), table.starts), shape)
        right = sparse.csr_array((right_values, table.columns.view(np.int32), table.starts), shape)
        if left.nnz > _DENSE_SHARE * np.prod(shape):
            return sparse.csr_array(left.toarray().T @ right.toarray())
        return (left.T @ right).tocsr()

    dummies = _sparse_dummies(schur.others, schur.size)
    matrix = dummies.T @ (dummies if schur.weights is None else sparse.diags_array(schur.weights) @ dummies)
    for total, fit in zip(totals, fits, strict=True):
        matrix = matrix - cross(total, fit)
    ones = np.ones(len(table.columns), np.float32)
    own_rank = int(np.count_nonzero(schur.own_inverse_mass))
    return selected_inverse(matrix.tocsr(), cross(ones, ones), schur.masses, most_rank=effects.rank.value - own_rank)


def _sparse_dummies(dummies: Dummies, width: int) -> csr_array:
    """The dummy matrix as scipy holds it."""
    from scipy import sparse

    rows, count = dummies.size, len(dummies.components)
    columns, data = np.empty((rows, count), np.int32), np.ones((rows, count))
    for c, (codes, values, offset) in enumerate(dummies.components):
        np.add(codes, offset, out=columns[:, c], casting="unsafe")
        if values is not None:
            data[:, c] = values
    return sparse.csr_array((data.ravel(), columns.ravel(), np.arange(0, rows * count + 1, count)), (rows, width))
