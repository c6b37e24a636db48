"""The exact leverage of each row in the absorbed effects, without a dummy matrix."""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from fwl.kernels import inverse as kernels
from fwl.kernels.layout import Dummies
from fwl.linalg.arrays import multiply, reciprocal
from fwl.projection.effects import Effects
from fwl.projection.inverse import (
    MOST_CORE_LEVELS,
    Inverse,
    dense_inverse,
    selected_inverse,
    times_inverse,
    too_entangled,
)
from fwl.projection.schur import CrossTable, Schur

_SUM_TOLERANCE = 1e-5


def absorbed_leverage(effects: Effects) -> np.ndarray:
    """w d' (D'WD)^- d for each cell, where d is its row of the dummy matrix D."""
    first, inverse_mass = effects.effects[0], reciprocal(effects.masses)
    leverage = np.zeros(len(first.codes))
    for codes, values, offset in effects.dummies.components[: 1 + len(first.slopes)]:
        leverage += multiply(inverse_mass[offset:].take(codes), values, values)
    if len(effects.effects) > 1:
        schur = effects.solver.schur
        leverage += schur.ungrouped(first, _reduced_leverage(effects, schur))
    leverage = multiply(leverage, effects.weights)
    # Leverages add up to the rank, so a direction that was lost or blurred shows in their sum.
    if effects.delicate and abs(leverage.sum() - effects.rank.value) > _SUM_TOLERANCE:
        raise effects.too_light("The leverage of the effects")
    return leverage


def _reduced_leverage(effects: Effects, schur: Schur) -> np.ndarray:
    """v' S^- v, where v is a cell's row of the other dummies less its fit on the eliminated effect."""
    table = schur.cross_table(schur.others)
    lengths, sizes, groups = np.diff(table.starts), np.diff(schur.starts), len(schur.starts) - 1
    totals = [table.totals, *(schur.cross_table(schur.others, values).totals for values in schur.own[1:])]
    inverse_masses = schur.own_inverse_mass.reshape(-1, groups)
    fits = [total * np.repeat(inverse, lengths) for total, inverse in zip(totals, inverse_masses, strict=True)]
    known = effects.solver.inverse
    inverse = _sparse_inverse(effects, table, totals, fits) if known is None else dense_inverse(known)
    products = [times_inverse(inverse, table.starts, table.levels, fit, schur.threads) for fit in fits]
    components = [
        (table.levels.take(at), at, values)
        for at, (_, values, _) in zip(table.entries, schur.others.components, strict=True)
    ]
    leverage, entry = np.zeros(schur.cells), np.empty(schur.cells)
    for a, b in combinations_with_replacement(components, 2):
        kernels.entries(inverse, a[0], b[0], entry)
        leverage += multiply(entry, a[2], b[2], None if a is b else 2.0)
    for product, own in zip(products, schur.own, strict=True):
        for _, at, values in components:
            leverage -= multiply(product.take(at), own, values, 2.0)
        for fit, other in zip(fits, schur.own, strict=True):
            leverage += multiply(np.repeat(np.add.reduceat(product * fit, table.starts[:-1]), sizes), own, other)
    return leverage


def _sparse_inverse(effects: Effects, table: CrossTable, totals: list[np.ndarray], fits: list[np.ndarray]) -> Inverse:
    from scipy import sparse

    schur = effects.solver.schur
    shape = (len(table.starts) - 1, schur.size)
    if min(np.square(np.diff(table.starts), dtype=float).sum(), schur.size**2) > MOST_CORE_LEVELS**2:
        raise too_entangled(schur.size)

    def cross(left: np.ndarray, right: np.ndarray) -> Any:
        a, b = (
            sparse.csr_array((values, table.levels.view(np.int32), table.starts), shape) for values in (left, right)
        )
        return sparse.csr_array(a.toarray().T @ b.toarray()) if a.nnz > 0.1 * np.prod(shape) else (a.T @ b).tocsr()

    dummies = sparse_dummies(schur.others, schur.size)
    matrix = dummies.T @ (dummies if schur.weights is None else sparse.diags_array(schur.weights) @ dummies)
    for total, fit in zip(totals, fits, strict=True):
        matrix = matrix - cross(total, fit)
    ones = np.ones(len(table.levels), np.float32)
    own_rank = int(np.count_nonzero(schur.own_inverse_mass))
    return selected_inverse(matrix.tocsr(), cross(ones, ones), schur.masses, effects.rank.value - own_rank)


def sparse_dummies(dummies: Dummies, width: int) -> Any:
    """The dummy matrix as scipy holds it."""
    from scipy import sparse

    rows, count = len(dummies.components[0][0]), len(dummies.components)
    columns, data = np.empty((rows, count), np.int32), np.ones((rows, count))
    for c, (codes, values, offset) in enumerate(dummies.components):
        np.add(codes, offset, out=columns[:, c], casting="unsafe")
        if values is not None:
            data[:, c] = values
    return sparse.csr_array((data.ravel(), columns.ravel(), np.arange(0, rows * count + 1, count)), (rows, width))
