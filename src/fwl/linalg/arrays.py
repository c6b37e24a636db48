"""Elementwise steps on tables in which 0 or None stands for something that is absent."""

from __future__ import annotations

import numpy as np


def reciprocal(masses: np.ndarray) -> np.ndarray:
    """1 / masses, and 0 where they are 0."""
    return np.divide(1.0, masses, out=np.zeros(masses.shape), where=masses > 0)


def multiply(values: np.ndarray, *factors: np.ndarray | float | None) -> np.ndarray:
    """Multiply in place; None stands for one."""
    for factor in factors:
        if factor is not None:
            values *= factor
    return values
