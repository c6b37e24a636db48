"""Negative powers of I - E times some vectors, for a stack of symmetric E that are known only by their action."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fwl.errors import FwlError
from fwl.threads import checkpoint

# Arrays are (stack, rows, vectors).
Action = Callable[[np.ndarray], np.ndarray]

_TOLERANCE = 1e-11
# An eigenvalue of I - E below this is zero, and its direction is left out, as in a pseudo-inverse.
_NULL = 1e-9
_MOST_DENSE_ROWS, _MOST_STEPS = 100, 600


def inverse_power(times: Action, vectors: np.ndarray, power: float) -> np.ndarray:
    """(I - E)^-power @ vectors: by the binomial series where E is small, else by eigenvalues or by Lanczos."""
    result = _series(times, vectors, power)
    if result is not None:
        return result
    stack, rows, _ = vectors.shape
    if rows > _MOST_DENSE_ROWS:
        return _lanczos(times, vectors, power)
    identity = np.tile(np.eye(rows), (stack, 1, 1))
    return _by_eigenvalues(identity - times(identity), vectors, power)


def _series(times: Action, vectors: np.ndarray, power: float) -> np.ndarray | None:
    lengths = np.sqrt(np.einsum("gij,gij->j", vectors, vectors))
    units = np.tile(np.where(lengths > 0, lengths, 1.0), (vectors.shape[1], 1))
    # At unit length, one sum of squares can watch over all the vectors.
    result = term = vectors / units
    previous = float(len(lengths))
    for k in range(60):
        term = times(term)
        term *= (power + k) / (k + 1)
        result += term
        size = float(np.vdot(term, term))
        if size <= _TOLERANCE**2:
            return np.multiply(result, units, out=result)
        if size > 0.3 * previous:
            break
        previous = size
    return None


def _by_eigenvalues(matrices: np.ndarray, vectors: np.ndarray, power: float) -> np.ndarray:
    values, directions = np.linalg.eigh(matrices)
    factors = np.where(values > _NULL, values, np.inf) ** -power
    return directions @ (factors[..., None] * (directions.mT @ vectors))


def _lanczos(times: Action, vectors: np.ndarray, power: float) -> np.ndarray:
    """Each vector gets its own Krylov space, in which I - E is tridiagonal."""
    lengths = np.linalg.norm(vectors, axis=1)[..., None]
    current = vectors.mT / np.where(lengths > 0, lengths, np.inf)
    basis, tridiagonal = np.empty((*current.shape[:2], 0, current.shape[2])), np.empty((*current.shape[:2], 0, 0))
    for step in range(_MOST_STEPS):
        checkpoint()
        if step == basis.shape[2]:
            basis = np.pad(basis, [(0, 0), (0, 0), (0, max(step, 8)), (0, 0)])
            tridiagonal = np.pad(tridiagonal, [(0, 0), (0, 0), *[(0, basis.shape[2] + 1 - tridiagonal.shape[2])] * 2])
        basis[:, :, step] = current
        known, current = basis[:, :, : step + 1], current - times(np.ascontiguousarray(current.mT)).mT
        for _ in range(2):
            overlaps = known @ current[..., None]
            current = current - (overlaps.mT @ known)[:, :, 0]
            tridiagonal[:, :, step, step] += overlaps[:, :, step, 0]
        length = np.linalg.norm(current, axis=2)
        tridiagonal[:, :, step + 1, step] = length * (length > 1e-13)
        current /= np.where(length > 1e-13, length, np.inf)[..., None]
        if step % 4 == 3:
            weights = _by_eigenvalues(tridiagonal[:, :, : step + 1, : step + 1], np.eye(step + 1, 1), power)
            if (np.abs(weights[:, :, -2:]).max(axis=2) <= _TOLERANCE * (1 + np.abs(weights).max(axis=2))).all():
                return ((weights.mT @ known)[:, :, 0] * lengths).mT
    raise FwlError("The leverage correction within a cluster did not converge. Use vcov='cr1' or wild_bootstrap.")
