"""The factor R from cross products, where that loses no digits that matter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# Above this variance inflation, the Gram matrix would lose digits that Householder QR keeps.
MOST_INFLATION = 1e4
# A column that adds less than this share of its squares is too small for cross products to tell from a spanned one.
UNRESOLVED = 1e-9


@dataclass(frozen=True)
class Cholesky:
    """R, with a row of zeros for each column that was skipped as seeming to be spanned by earlier ones."""

    r: np.ndarray
    precisions: np.ndarray  # by column: one over the squares that the other kept columns leave of it; 0 if skipped
    skipped: np.ndarray  # positions
    relations: np.ndarray  # for each skipped column, as a column: the combination that is its residual


def cholesky(gram: np.ndarray) -> Cholesky | None:
    """The factor of independent columns; None where it would lose digits."""
    norms = np.sqrt(gram.diagonal())
    if not norms.all():
        return None
    try:
        r = np.linalg.cholesky(gram / norms / norms[:, None]).T
    except np.linalg.LinAlgError:
        return None
    inflation = np.square(np.linalg.inv(r)).sum(axis=1)
    if not inflation.max() <= MOST_INFLATION:
        return None
    return Cholesky(r * norms, inflation / norms**2, skipped=np.empty(0, int), relations=np.empty((len(r), 0)))


def rows_of_factor(gram: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The rows of R for the first columns, whose sizes are `squares`. One that adds next to nothing has zeros."""
    r = np.zeros((len(squares), len(gram)))
    for j in range(len(squares)):
        left = gram[j, j:] - r[:j, j] @ r[:j, j:]
        if left[0] > UNRESOLVED * squares[j]:
            r[j, j:] = left / np.sqrt(left[0])
    return r


def cholesky_skipping(gram: np.ndarray, squares: np.ndarray) -> Cholesky | None:
    """The factor of the columns that clearly add to earlier ones, of which `squares` has the size before any sweep.

    Only the rows can show that the skipped columns really are spanned: the caller must check the `relations`.
    """
    size, r = len(gram), rows_of_factor(gram, squares)
    kept, skipped = np.flatnonzero(r.diagonal()), np.flatnonzero(r.diagonal() == 0)
    inverse = np.linalg.inv(r[np.ix_(kept, kept)])
    precisions = np.zeros(size)
    precisions[kept] = np.square(inverse).sum(axis=1)
    if not (precisions * gram.diagonal()).max() <= MOST_INFLATION:
        return None
    relations = np.zeros((size, len(skipped)))
    relations[skipped, np.arange(len(skipped))] = 1.0
    relations[kept] = -inverse @ r[np.ix_(kept, skipped)]
    return Cholesky(r, precisions, skipped=skipped, relations=relations)
