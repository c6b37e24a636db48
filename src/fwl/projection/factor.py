"""The triangular factor R of swept columns, and which of them are independent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.columns.column import CONSTANT
from fwl.linalg.select import ColumnSelection, select
from fwl.projection.precision import noise_of
from fwl.projection.reader import Block
from fwl.projection.sweep import Swept, refuse_overflow

# Above this variance inflation, the Gram matrix would lose digits that Householder QR keeps.
_MOST_INFLATION = 1e4
# The relative error that we accept in what is left of a column.
_ACCURACY = 1e-9


@dataclass(frozen=True)
class Factor:
    """R'R is the weighted cross product of the swept columns, so any regression among them can be run on R."""

    swept: Swept
    r: np.ndarray
    noise: np.ndarray  # for each column, the norm below which a change to it is rounding error
    well_conditioned: bool = False  # cross products of the columns lose no digits that matter

    def select(self, order: Sequence[int]) -> ColumnSelection:
        """The independent columns among `order`."""
        return select(self.r, self.noise, order)


def factorise(swept: Swept) -> Factor:
    """R by Cholesky where that is accurate, else by QR; with a second, tighter sweep if a column nearly vanishes."""
    columns, effects = swept.reader.columns, swept.effects
    gram = swept.gram
    if gram is None or _lost_digits(gram, swept):
        gram = _gram(swept)
    refuse_overflow(columns, gram.diagonal())
    spread = np.sqrt(gram.diagonal() if swept.squares is None else swept.squares)
    r = _cholesky(gram)
    if effects and (r is None or (np.abs(r.diagonal()) * _ACCURACY < effects.accuracy * spread).any()):
        swept = swept.refined()
        if r is not None:
            r = _cholesky(_gram(swept))
    well_conditioned = r is not None
    if r is None:
        r = _householder(swept)
    size = spread + np.abs(swept.reader.centres[: len(columns)]) * np.sqrt(total_weight(swept, r))
    from_effects = swept.slope_noise()
    (noise,) = noise_of(
        columns,
        r[None],
        np.zeros((1, len(columns))),
        regressors=len(columns),
        sizes=size[None],
        spreads=spread[None],
        swept=effects is not None,
        from_effects=None if from_effects is None else from_effects[None],
    )
    return Factor(swept, r, noise, well_conditioned=well_conditioned)


def total_weight(swept: Swept, r: np.ndarray) -> float:
    """The sum of the weights, where the columns are centred; else 0."""
    if swept.effects:
        return float(swept.effects.layout.bases[-1].masses[0].sum())
    columns = swept.reader.columns
    return float(np.square(r[:, columns.index(CONSTANT)]).sum()) if CONSTANT in columns else 0.0


def _lost_digits(gram: np.ndarray, swept: Swept) -> bool:
    """Whether a pass would give a usable factor, and a better one than these cross products from the sums by level.

    Their errors are a share of the columns' size before the sweep, which matters if the sweep leaves little.
    """
    if swept.effects is None or swept.squares is None or (r := _cholesky(gram)) is None:
        return False
    inflation = (np.square(np.linalg.inv(r)).sum(axis=1) * swept.squares).max()
    return bool(inflation > min(_MOST_INFLATION, _ACCURACY / swept.effects.accuracy))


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
    """R from the cross products; None where that would lose digits."""
    norms = np.sqrt(gram.diagonal())
    if not norms.all():
        return None
    try:
        r = np.linalg.cholesky(gram / norms / norms[:, None]).T
    except np.linalg.LinAlgError:
        return None
    inflation = np.square(np.linalg.inv(r)).sum(axis=1)
    return r * norms if inflation.max() <= _MOST_INFLATION else None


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
