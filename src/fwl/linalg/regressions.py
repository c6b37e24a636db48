"""Regressions read off a stack of small triangular factors.

A factor of W columns has K triangular rows for the first K, and a last row with each later column's sum of squares
beyond them. The controls are the first few of the K columns; every column after the controls is regressed on them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.linalg.select import StackSelection, invert_independent, residual_noise, select_stack
from fwl.threads import single_blas


@dataclass(frozen=True)
class Regressions:
    """Each later column on the controls. Every array's first axis runs over the factors."""

    slopes: np.ndarray  # by control and later column; 0 for a control that is left out
    squares: np.ndarray  # of the residuals, by later column; 0 where they are only noise
    products: np.ndarray  # of those residuals with the first later column's, if that is one of the triangular ones
    noise: np.ndarray  # of the residuals, by later column
    kept: np.ndarray  # by control
    inverses: np.ndarray  # of the controls' triangle, with zeros for a control that is left out
    collinear: np.ndarray  # the factors that leave out a control which is not simply zero
    selection: StackSelection | None  # among the controls of those factors

    @property
    def ranks(self) -> np.ndarray:
        """How many controls are kept."""
        return self.kept.sum(axis=1)

    def dependent(self) -> dict[int, dict[int, list[int]]]:
        """For each factor that leaves controls out: those controls, and the kept ones that make up each."""
        found: dict[int, dict[int, list[int]]] = {}
        for factor, control in np.argwhere(~self.kept).tolist():
            found.setdefault(factor, {})[control] = []
        if self.selection is not None:
            found |= {factor: self.selection.dependent(i) for i, factor in enumerate(self.collinear.tolist())}
        return found


@single_blas()
def regress_factors(factors: np.ndarray, noise: np.ndarray, controls: int) -> Regressions:
    """Regress the later columns on the first `controls`, in all factors at once. `noise` is by factor and column."""
    triangles = factors[:, :controls, :controls].copy()
    left = factors[:, :-1, controls:].copy()
    # Givens rotations leave a row of zeros for a column of zeros, which can therefore be given any diagonal.
    kept = np.asarray(triangles.any(axis=1))
    diagonal = np.arange(controls)
    triangles[:, diagonal, diagonal] += ~kept
    control_noise = noise[:, :controls] * kept
    independent, inverses = invert_independent(triangles, control_noise)
    slopes = inverses @ left[:, :controls]
    left[independent, :controls] = 0.0

    collinear, selection = np.flatnonzero(~independent), None
    if len(collinear):
        selection = select_stack(factors[collinear, :controls, :controls], noise[collinear, :controls])
        loadings = selection.basis @ left[collinear, :controls]
        left[collinear, :controls] -= selection.basis.mT @ loadings
        slopes[collinear] = selection.inverse @ loadings
        kept[collinear] = selection.kept
        inverses[collinear] = selection.inverse

    doubts = residual_noise(noise[:, controls:], slopes, control_noise)
    squares = np.einsum("gij,gij->gj", left, left) + factors[:, -1, controls:]
    squares[squares <= doubts**2] = 0.0
    products = np.einsum("gi,gij->gj", left[:, :, 0], left) * (squares > 0) * (squares[:, :1] > 0)
    return Regressions(
        slopes=slopes,
        squares=squares,
        products=products,
        noise=doubts,
        kept=kept,
        inverses=inverses * kept[:, None],
        collinear=collinear,
        selection=selection,
    )
