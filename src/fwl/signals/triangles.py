"""Regressions read off a stack of small triangular factors, laid out as in `kernels.givens`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.projection.factor import select
from fwl.threads import single_blas


@dataclass(frozen=True)
class Regressions:
    """Each later column on the controls, in each factor."""

    slopes: np.ndarray  # by factor, control and later column; 0 for a control that is left out
    squares: np.ndarray  # of the residuals, by factor and later column; 0 where they are only rounding noise
    products: np.ndarray  # of those residuals with the first later column's, if that is one of the triangular ones
    ranks: np.ndarray
    dependent: dict[int, dict[int, list[int]]]  # by factor, as in `Selection`, unless all that is left out is zero
    zero: np.ndarray  # by factor and control


@single_blas()
def regress_factors(factors: np.ndarray, noise: np.ndarray, controls: int) -> Regressions:
    """Solve them all at once, except where the rank is in doubt. `noise` is by factor and column."""
    count, diagonal = factors.shape[1] - 1, np.arange(controls)
    r, left = factors[:, :controls, :controls].copy(), factors[:, :count, controls:].copy()
    # A column of zeros leaves a row of zeros, and so can be given any diagonal.
    zero = np.asarray(~r.any(axis=1))
    r[:, diagonal, diagonal] += zero
    doubts = noise[:, :controls] * ~zero
    sure = (np.abs(r[:, diagonal, diagonal]) > doubts).all(axis=1)
    r[~sure] = np.eye(controls)
    inverse = np.linalg.inv(r)
    sure &= (np.einsum("gi,gij->gj", doubts, np.abs(inverse)) < 1).all(axis=1)
    slopes, ranks, dependent = inverse @ left[:, :controls], controls - zero.sum(axis=1), {}
    left[sure, :controls] = 0.0
    for g in np.flatnonzero(~sure).tolist():
        chosen = select(factors[g, :controls, :controls], noise[g, :controls], range(controls))
        loadings = chosen.q.T @ left[g, :controls]
        left[g, :controls] -= chosen.q @ loadings
        slopes[g] = 0.0
        slopes[g, chosen.kept] = chosen.inverse @ loadings
        ranks[g], dependent[g] = len(chosen.kept), chosen.dependent
    squares = np.einsum("gij,gij->gj", left, left) + factors[:, count, controls:]
    squares[squares <= (noise[:, controls:] + np.einsum("gi,gij->gj", doubts, np.abs(slopes))) ** 2] = 0.0
    products = np.einsum("gi,gij->gj", left[:, :, 0], left) * (squares > 0) * (squares[:, :1] > 0)
    return Regressions(slopes, squares, products, ranks, dependent, zero)
