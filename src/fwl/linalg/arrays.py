"""Elementwise steps on tables in which 0 or None stands for something that is absent."""

from __future__ import annotations

import numpy as np

_FEW_ROWS, _LONG_ROW = 11, 4000


def reciprocal(masses: np.ndarray) -> np.ndarray:
    """1 / masses, and 0 where they are 0."""
    return np.divide(1.0, masses, out=np.zeros(masses.shape), where=masses > 0)


def multiply(values: np.ndarray, *factors: np.ndarray | float | None) -> np.ndarray:
    """Multiply in place; None stands for one."""
    for factor in factors:
        if factor is not None:
            values *= factor
    return values


def stable_order(codes: np.ndarray) -> np.ndarray:
    """The stable argsort of 32-bit codes. Sorting them with their positions packed in is several times quicker."""
    packed = np.left_shift(codes, 32, dtype=np.int64)
    packed += np.arange(len(codes))
    packed.sort()
    return np.bitwise_and(packed, 0xFFFFFFFF, out=packed)


def places_in(order: np.ndarray) -> np.ndarray:
    """Where each item lies in an order."""
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order))
    return places


def row_products(rows: np.ndarray) -> np.ndarray:
    """rows @ rows.T. For a few long rows, BLAS is several times quicker if it takes them one at a time."""
    count, length = rows.shape
    if count > _FEW_ROWS or length < _LONG_ROW or not rows.flags.c_contiguous:
        return rows @ rows.T
    products = np.empty((count, count))
    for last, row in enumerate(rows):
        products[last, : last + 1] = products[: last + 1, last] = rows[: last + 1] @ row
    return products
