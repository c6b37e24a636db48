"""The triangular factor R of swept columns, and which of them are independent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.column import CONSTANT, Indicator
from fwl.linalg.noise import double_noise
from fwl.linalg.select import ColumnSelection, select
from fwl.projection.cholesky import MOST_INFLATION, UNRESOLVED, Cholesky, cholesky, cholesky_skipping
from fwl.projection.precision import noise_of
from fwl.projection.reader import Block
from fwl.projection.sweep import Swept, refuse_overflow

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

    def slopes(self, products: np.ndarray) -> np.ndarray:
        """The slopes on the first columns of what has these `products` with them, along the last axis; 0 if spanned."""
        chosen, slopes = self.select(range(products.shape[-1])), np.zeros(products.shape)
        slopes[..., chosen.kept] = products[..., chosen.kept] @ chosen.inverse @ chosen.inverse.T
        return slopes


def factorise(swept: Swept) -> Factor:
    """R by Cholesky where that is accurate, else by QR; with a second, tighter sweep if a column nearly vanishes."""
    columns, effects = swept.reader.columns, swept.effects
    gram, found = swept.gram, None
    if gram is not None:
        refuse_overflow(columns, gram.diagonal())
        found = _factor_of(gram, swept)
    if gram is None or (found is not None and _lost_digits(found, swept)):
        gram = swept.cross_products()
        refuse_overflow(columns, gram.diagonal())
        found = _factor_of(gram, swept)
    spread = np.sqrt(gram.diagonal() if swept.squares is None else swept.squares)
    if effects and (found is None or _nearly_vanishes(found, effects.accuracy * spread)):
        swept = swept.refined()
        if found is not None:
            found = _factor_of(swept.cross_products(), swept)
    if found is not None and len(found.skipped) and not _are_spanned(found, swept, spread):
        found = None
        swept = swept.refined() if effects else swept
    # Leaving out some dummies costs no digits. An outcome that is spanned has residuals that are all rounding.
    well_conditioned = found is not None and all(isinstance(columns[j], Indicator) for j in found.skipped)
    r = _householder(swept) if found is None else found.r
    size = _sizes(swept, spread, r)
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
    """The sum of the weights, where there is a constant or an effect; else 0."""
    if swept.effects:
        return float(swept.effects.layout.bases[-1].weights.sum())
    columns = swept.reader.columns
    return float(np.square(r[:, columns.index(CONSTANT)]).sum()) if CONSTANT in columns else 0.0


def noise_in_products(swept: Swept, gram: np.ndarray) -> np.ndarray:
    """For each swept column, the length below which it is only rounding error. `gram` has their cross products."""
    lengths = np.sqrt(gram.diagonal())
    spreads = lengths if swept.squares is None else np.sqrt(swept.squares)
    return double_noise(_sizes(swept, spreads, lengths[None]), spreads, swept=swept.effects is not None)


def _sizes(swept: Swept, spreads: np.ndarray, r: np.ndarray) -> np.ndarray:
    """A bound on each column's length about zero, from that about its centre."""
    return spreads + np.abs(swept.reader.centres[: len(spreads)]) * np.sqrt(total_weight(swept, r))


def _factor_of(gram: np.ndarray, swept: Swept) -> Cholesky | None:
    """The factor of cross products. Where a category makes QR dear, columns that seem to be spanned are skipped."""
    if swept.reader.entries is None:
        return cholesky(gram)
    squares = gram.diagonal() if swept.squares is None else swept.squares
    found = cholesky(gram) if (gram.diagonal() > UNRESOLVED * squares).all() else None
    return found or cholesky_skipping(gram, squares)


def _lost_digits(found: Cholesky, swept: Swept) -> bool:
    """Whether a pass would give a better factor than this one, which comes from the sums by level.

    Their errors are a share of the columns' size before the sweep, which matters if the sweep leaves little.
    """
    if swept.effects is None or swept.squares is None:
        return False
    inflation = (found.precisions * swept.squares).max()
    return bool(inflation > min(MOST_INFLATION, _ACCURACY / swept.effects.accuracy))


def _nearly_vanishes(found: Cholesky, errors: np.ndarray) -> bool:
    """Whether so little is left of a kept column that the sweep's `errors` matter."""
    too_small = np.abs(found.r.diagonal()) * _ACCURACY < errors
    too_small[found.skipped] = False
    return bool(too_small.any())


def _are_spanned(found: Cholesky, swept: Swept, spread: np.ndarray) -> bool:
    """Whether the rows show the residual of each skipped column to be noise, so that QR would find it spanned too."""
    count, reader = len(found.skipped), swept.reader

    def work(blocks: Iterator[Block]) -> np.ndarray:
        squares = np.zeros(count)
        for block in blocks:
            residuals = block.values[:, :count]
            squares += np.einsum("ij,ij->j", residuals, residuals)
        return squares

    squares = replace(swept, reader=reader.combined(found.relations, swept.sample.threads)).reduce(work)
    noise = double_noise(spread, spread, swept=swept.effects is not None)
    return bool((np.sqrt(squares) <= noise @ np.abs(found.relations)).all())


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
