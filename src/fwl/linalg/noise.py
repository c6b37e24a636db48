"""The noise rule: for each column, the length below which what is left of it is only rounding error.

A column's *size* is its length about zero, and its *spread* is its length about its centre. Arrays are by regression
and column, so one call serves a single fit or every group of a panel.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.linalg.select import select_stack

# Storing and summing doubles, as a share of the size.
DOUBLE = 1e-14
# Sweeping out absorbed effects, as a share of the spread.
SWEEP = 1e-11
# Storing a value in single precision, as a share of its size.
SINGLE = 1e-7
# Arithmetic in single precision before that, as a share of the spread.
SINGLE_ARITHMETIC = 1e-6
# The rounding of other columns is never blamed for more than this share of a column's spread.
MOST_INHERITED = 1e-3
# The normal equations are trusted only if what survives of each column is this many times its `largest_noise`.
TRUST_MARGIN = 10.0


@dataclass(frozen=True)
class Precision:
    """How some columns were stored. Every array is by column."""

    single: np.ndarray  # whether it was rounded to single precision
    # Whether it is a control. Keeping one that is only rounding is harmless, and dropping a real one is not.
    face_value: np.ndarray
    source: np.ndarray  # the first column that is made from the same stored values, as u is for u²


def double_noise(sizes: np.ndarray, spreads: np.ndarray, *, swept: bool) -> np.ndarray:
    """The noise of columns that were stored in double precision. `swept` says that effects were absorbed."""
    return DOUBLE * sizes + SWEEP * swept * spreads


def largest_noise(single: np.ndarray) -> np.ndarray:
    """A bound on the noise that each column has or passes on, as a share of its size, if nothing is swept."""
    return DOUBLE + (SINGLE + SINGLE_ARITHMETIC) * single


def is_constant(sizes: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Whether columns vary by no more than the rounding of doubles."""
    return spreads <= DOUBLE * sizes


def add_rounding(
    noise: np.ndarray,
    triangles: np.ndarray,
    beyond: np.ndarray,
    *,
    regressors: int,
    sizes: np.ndarray,
    spreads: np.ndarray,
    precision: Precision,
    from_effects: np.ndarray,
) -> np.ndarray:
    """`noise`, with the rounding of values that were stored more coarsely than as doubles.

    A column is charged for the full rounding of itself and of the columns before it only where that accounts for all
    that is left of it. Charged always, the large slopes of a polynomial would multiply errors that in truth cancel.

    Args:
        noise: From `double_noise`.
        triangles: Triangular factors of the columns.
        beyond: Each column's sum of squares that its factor leaves out.
        regressors: How many of the first columns can explain later ones.
        sizes: Of the columns.
        spreads: Of the columns.
        precision: Of the columns.
        from_effects: What the rounding of absorbed slopes may leave of each column.
    """
    judged = ~precision.face_value
    noise = noise + SINGLE_ARITHMETIC * spreads * (precision.single & judged)
    # Columns from one source share their errors, so only the first of them brings any.
    positions = np.arange(noise.shape[1])
    stored = SINGLE * sizes * (precision.single & (precision.source == positions))
    most_inherited = MOST_INHERITED * spreads

    # Nearly always, far more is left of every column than rounding could explain.
    pivots = triangles.diagonal(axis1=1, axis2=2)[:, :regressors]
    later_squares = np.square(triangles[:, regressors:, regressors:]).sum(axis=1) + beyond[:, regressors:]
    left = np.concatenate([np.abs(pivots), np.sqrt(later_squares)], axis=1)
    suspect = (judged & (left > noise) & (left <= stored + most_inherited)).any(axis=1)
    if not suspect.any():
        return noise

    found = select_stack(triangles[suspect], noise[suspect], candidates=regressors)
    left = np.sqrt(found.added**2 + beyond[suspect])
    passed_on = (stored + SINGLE_ARITHMETIC * spreads * precision.single)[suspect, :regressors]
    unrelated = precision.source[:regressors, None] != precision.source
    inherited = np.linalg.norm(found.slopes * unrelated * passed_on[:, :, None], axis=1) + from_effects[suspect]
    rounding = np.hypot(stored[suspect], np.minimum(inherited, most_inherited[suspect]))
    noise[suspect] += rounding * (judged & (left <= noise[suspect] + rounding))
    return noise
