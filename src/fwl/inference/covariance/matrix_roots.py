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
NULL = 1e-9
_MOST_DENSE_ROWS, _MOST_STEPS = 100, 600
# The series is given up after this many terms, or when a term's squares are more than this share of the last one's.
_MOST_TERMS, _SLOWEST_DECAY = 60, 0.3
# A new Lanczos vector shorter than this means that the space is complete.
_EXHAUSTED = 1e-13
_STEPS_PER_CHECK = 4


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
    """The binomial series; None if it converges slowly."""
    lengths = np.sqrt(np.einsum("gij,gij->j", vectors, vectors))
    units = np.tile(np.where(lengths > 0, lengths, 1.0), (vectors.shape[1], 1))
    # At unit length, one sum of squares can watch over all the vectors.
    result = term = vectors / units
    previous = float(len(lengths))
    for k in range(_MOST_TERMS):
        term = times(term)
        term *= (power + k) / (k + 1)
        result += term
        size = float(np.vdot(term, term))
        if size <= _TOLERANCE**2:
            return np.multiply(result, units, out=result)
        if size > _SLOWEST_DECAY * previous:
            break
        previous = size
    return None


def _by_eigenvalues(matrices: np.ndarray, vectors: np.ndarray, power: float) -> np.ndarray:
    values, directions = np.linalg.eigh(matrices)
    factors = np.where(values > NULL, values, np.inf) ** -power
    return directions @ (factors[..., None] * (directions.mT @ vectors))


def _lanczos(times: Action, vectors: np.ndarray, power: float) -> np.ndarray:
    """Each vector gets its own Krylov space, in which I - E is tridiagonal."""
    lengths = np.linalg.norm(vectors, axis=1)[..., None]
    current = vectors.mT / np.where(lengths > 0, lengths, np.inf)
    stack, count, rows = current.shape
    basis = np.empty((stack, count, 0, rows))
    tridiagonal = np.empty((stack, count, 0, 0))
    for step in range(_MOST_STEPS):
        checkpoint()
        if step == basis.shape[2]:  # make room for twice as many steps
            basis = np.pad(basis, [(0, 0), (0, 0), (0, max(step, 8)), (0, 0)])
            more = basis.shape[2] + 1 - tridiagonal.shape[2]
            tridiagonal = np.pad(tridiagonal, [(0, 0), (0, 0), (0, more), (0, more)])
        basis[:, :, step] = current
        known = basis[:, :, : step + 1]
        current = current - times(np.ascontiguousarray(current.mT)).mT
        for _ in range(2):  # Gram-Schmidt twice keeps the basis orthogonal
            overlaps = known @ current[..., None]
            current = current - (overlaps.mT @ known)[:, :, 0]
            tridiagonal[:, :, step, step] += overlaps[:, :, step, 0]
        length = np.linalg.norm(current, axis=2)
        growing = length > _EXHAUSTED
        tridiagonal[:, :, step + 1, step] = length * growing
        current /= np.where(growing, length, np.inf)[..., None]
        if (step + 1) % _STEPS_PER_CHECK == 0:
            weights = _by_eigenvalues(tridiagonal[:, :, : step + 1, : step + 1], np.eye(step + 1, 1), power)
            latest = np.abs(weights[:, :, -2:]).max(axis=2)
            if (latest <= _TOLERANCE * (1 + np.abs(weights).max(axis=2))).all():
                return ((weights.mT @ known)[:, :, 0] * lengths).mT
    raise FwlError("The leverage correction within a cluster did not converge. Use vcov='cr1' or wild_bootstrap.")
