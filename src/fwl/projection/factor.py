"""The triangular factor R of swept columns, and which of them are independent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.model.columns import CONSTANT, Column
from fwl.projection.sweep import Block, Swept, refuse_overflow

# Above this variance inflation, the Gram matrix would lose digits that Householder QR keeps.
_MOST_INFLATION = 1e4
# What rounding may have done to a column: as a share of its size, and of its spread if stored in single precision
# or swept.
_STORED_DOUBLE, _STORED_SINGLE, _SWEPT = 1e-14, 1e-6, 1e-11
# The relative error that we accept in what is left of a column.
_ACCURACY = 1e-9


@dataclass(frozen=True)
class Selection:
    """Columns taken in order, skipping each one that the earlier ones span."""

    kept: list[int]
    dependent: dict[int, list[int]]  # a skipped column, and the kept ones of which it is a combination
    q: np.ndarray  # orthonormal: matrix[:, kept] @ inverse
    inverse: np.ndarray  # upper triangular


@dataclass(frozen=True)
class Factor:
    """R'R is the weighted cross product of the swept columns, so any regression among them can be run on R."""

    swept: Swept
    r: np.ndarray
    noise: np.ndarray  # for each column, the norm below which a change to it is rounding error
    well_conditioned: bool = False  # cross products of the columns lose no digits that matter

    def select(self, order: Sequence[int]) -> Selection:
        """The independent columns among `order`."""
        return select(self.r, self.noise, order)


def factorise(swept: Swept) -> Factor:
    """R by Cholesky where that is accurate, else by QR; with a second, tighter sweep if a column nearly vanishes."""
    columns, effects = swept.reader.columns, swept.effects
    gram = _gram(swept)
    refuse_overflow(columns, gram.diagonal())
    spread = np.sqrt(gram.diagonal() if swept.squares is None else swept.squares)
    r = _cholesky(gram)
    if effects and (r is None or (np.abs(r.diagonal()) * _ACCURACY < effects.accuracy * spread).any()):
        swept = swept.refined()
        r = r if r is None else _cholesky(_gram(swept))
    well_conditioned = r is not None
    r = _householder(swept) if r is None else r
    size = spread + np.abs(swept.reader.centres[: len(columns)]) * np.sqrt(total_weight(swept, r))
    return Factor(swept, r, noise_of(columns, size, spread, effects is not None), well_conditioned)


def noise_of(columns: Sequence[Column], size: np.ndarray, spread: np.ndarray, swept: bool) -> np.ndarray:
    """The norm of each column's rounding error, from its norms about zero and about its centre."""
    # The rounding of a control shows in what it leaves of the other columns.
    inherited = any(column.single_precision and column.at_face_value for column in columns)
    single = np.array([(inherited or column.single_precision) and not column.at_face_value for column in columns])
    return _STORED_DOUBLE * size + (_STORED_SINGLE * single + _SWEPT * swept) * spread


def total_weight(swept: Swept, r: np.ndarray) -> float:
    """The sum of the weights, where the columns are centred; else 0."""
    if swept.effects:
        return float(swept.effects.layout.bases[-1].masses[0].sum())
    columns = swept.reader.columns
    return float(np.square(r[:, columns.index(CONSTANT)]).sum()) if CONSTANT in columns else 0.0


def _gram(swept: Swept) -> np.ndarray:
    size = len(swept.reader.columns)

    def work(blocks: Iterator[Block]) -> np.ndarray:
        gram = np.zeros((size, size))
        with np.errstate(all="ignore"):
            for block in blocks:
                gram += block.gram()
        return gram

    return swept.reduce(work)


def _cholesky(gram: np.ndarray) -> np.ndarray | None:
    norms = np.sqrt(gram.diagonal())
    if not norms.all():
        return None
    try:
        r = np.linalg.cholesky(gram / norms / norms[:, None]).T
    except np.linalg.LinAlgError:
        return None
    return r * norms if np.square(np.linalg.inv(r)).sum(axis=1).max() <= _MOST_INFLATION else None


def _householder(swept: Swept) -> np.ndarray:
    size = len(swept.reader.columns)

    def stack(r: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.asarray(np.linalg.qr(np.concatenate([rows, r]), mode="r"))

    def work(blocks: Iterator[Block]) -> np.ndarray:
        r = np.zeros((size, size))
        for block in blocks:
            r = stack(r, block.values)
        return r

    return swept.reduce(work, merge=stack)


def select(matrix: np.ndarray, noise: np.ndarray, order: Sequence[int]) -> Selection:
    """Take columns of a small matrix in order. One is dependent if noise could account for all that it adds.

    The noise is that of the column and of those it is compared with, so units never matter, and `q` is found
    to be `total - p` even where the other two are a million times its size.
    """
    order, count = list(order), len(order)
    # The usual case, that nothing is dependent, shows in one factorisation.
    if count <= len(matrix):
        leading = matrix[:, order]
        triangular = not np.tril(leading, -1).any()
        q, r = (np.eye(len(matrix), count), leading[:count]) if triangular else np.linalg.qr(leading)
        if (abs(r.diagonal()) > noise[order]).all():
            inverse = np.linalg.inv(r)
            if (noise[order] @ np.abs(inverse) < 1).all():
                return Selection(order, {}, q, inverse)
    kept: list[int] = []
    dependent: dict[int, list[int]] = {}
    q, inverse = np.zeros((count, len(matrix))), np.zeros((count, count))
    lengths = np.linalg.norm(matrix, axis=0)
    for column in order:
        rank = len(kept)
        left, loadings = matrix[:, column].copy(), np.zeros(rank)
        for _ in range(2):  # Gram-Schmidt twice is as accurate as Householder
            step = q[:rank] @ left
            left -= step @ q[:rank]
            loadings += step
        slopes, length = inverse[:rank, :rank] @ loadings, np.linalg.norm(left)
        doubt = noise[column] + np.abs(slopes) @ noise[kept]
        if length <= doubt:
            matters = np.abs(slopes) * lengths[kept] > max(100 * doubt, 1e-7 * lengths[column])
            dependent[column] = [kept[i] for i in np.flatnonzero(matters)]
        else:
            q[rank], inverse[:rank, rank], inverse[rank, rank] = left / length, -slopes / length, 1 / length
            kept.append(column)
    return Selection(kept, dependent, q[: len(kept)].T, inverse[: len(kept), : len(kept)])
