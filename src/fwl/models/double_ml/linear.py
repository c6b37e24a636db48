"""Cross-fitting the built-in learners: one pass for each part's cross products, and one for the residuals."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fwl.columns.column import CONSTANT, Column
from fwl.columns.held import by_partition
from fwl.errors import NotEstimable, TooLarge
from fwl.estimation.design import swept_of
from fwl.formula.spec import span_constant
from fwl.models.double_ml.controls import controls_by_fold
from fwl.models.double_ml.folds import Split
from fwl.models.double_ml.identification import refuse_spanned
from fwl.models.double_ml.resweep import has_faint_controls, is_left, swept_on
from fwl.models.double_ml.tuning import PartGrams, Parts
from fwl.projection.factor import noise_in_products
from fwl.projection.reader import Block
from fwl.projection.sweep import Swept, refuse_overflow
from fwl.sample.sample import Sample
from fwl.threads import single_blas

_MOST_PRODUCTS = 250_000_000  # that one thread holds
# For each part, this many sets of cross products from a sweep of training rows are kept: all that five folds need.
_KEPT_BY_PART = 3


def linear_residuals(
    sample: Sample,
    controls: list[Column],
    targets: Sequence[Column],
    learners: Sequence[str],
    split: Split,
    apart: Sequence[Sequence[Column]],
) -> np.ndarray:
    """The out-of-fold residuals of each target, as a row, from controls and targets that were swept first.

    The cross products also show whether the controls span some of the targets in `apart`; see `refuse_spanned`.
    """
    effects = sample.rules.effects
    constant = [] if span_constant(effects) else [CONSTANT]
    first_target = len(constant) + len(controls)
    _refuse_too_many(split.part_count, len(controls))
    if "ols" in learners:
        _refuse_wide(split, len(controls))
    residuals = np.empty((len(targets), sample.size))
    fold_of_row = split.fold_of_part()[split.parts]
    for folds, columns in controls_by_fold(sample, controls, split):
        swept = swept_of(sample, [*constant, *columns, *targets], effects)
        grams = _grams_by_part(swept, split)
        gram = grams.sum(axis=0)
        refuse_overflow(swept.reader.columns, gram.diagonal())
        places, noise = range(len(constant), first_target), noise_in_products(swept, gram)
        varying = [place for place in places if gram[place, place] > noise[place] ** 2]
        fitter = PartGrams(grams, places, noise, _mender(swept, split, gram, varying))
        with single_blas():
            if split.number == 0 and folds[0] is split.folds[0]:
                refuse_spanned(swept, gram, first_target, apart)
            combinations = [
                [fitter.residual(learner, target, fold) for target, learner in enumerate(learners, first_target)]
                for fold in folds
            ]
        if len(folds) == len(split.folds):
            return _out_of_fold(swept, np.array(combinations), fold_of_row).T
        found = _out_of_fold(swept, np.array(combinations), np.zeros_like(fold_of_row))
        np.copyto(residuals, found.T, where=np.isin(split.parts, folds[0].test))
    return residuals


def _refuse_too_many(parts: int, controls: int) -> None:
    if parts * controls**2 > _MOST_PRODUCTS:
        raise TooLarge(
            f"The cross products of {controls:,} controls in {parts:,} parts of the rows are more than the limit of "
            f"{_MOST_PRODUCTS:,} numbers. Use fewer folds or controls, or a scikit-learn estimator."
        )


def _refuse_wide(split: Split, controls: int) -> None:
    sizes = np.bincount(split.parts, minlength=split.part_count)
    rows = min(int(sizes[list(fold.train)].sum()) for fold in split.folds)
    if controls >= rows:
        raise NotEstimable(
            f"Least squares cannot learn from {controls:,} controls on a fold's {rows:,} training rows. "
            "Use learner='lasso' or 'ridge'."
        )


def _mender(
    swept: Swept, split: Split, whole: np.ndarray, controls: list[int]
) -> Callable[[Parts, np.ndarray], np.ndarray]:
    """What keeps the cross products of some parts, unless the effects must be swept out of those rows alone."""
    sample, among, sizes = swept.sample, np.ix_(controls, controls), np.bincount(split.parts)
    found: dict[Parts, np.ndarray | None] = {}

    def anew(parts: Parts, gram: np.ndarray) -> np.ndarray | None:
        if not has_faint_controls(gram[among], whole[among], sizes[list(parts)].sum() / sample.size):
            return None
        own = swept_of(swept_on(sample, np.isin(split.parts, parts)), swept.reader.columns, sample.rules.effects)
        products = _grams_by_part(own, split)[list(parts)].sum(axis=0)
        left = is_left(products.diagonal(), gram.diagonal())
        return products * np.outer(left, left)

    def mended(parts: Parts, gram: np.ndarray) -> np.ndarray:
        if swept.effects and parts not in found:
            if len(found) >= _KEPT_BY_PART * split.part_count:
                found.clear()
            found[parts] = anew(parts, gram)
        own = found.get(parts)
        return gram if own is None else own

    return mended


def _grams_by_part(swept: Swept, split: Split) -> np.ndarray:
    """The weighted cross products of the swept columns in each part."""
    parts, count, size = by_partition(swept.sample, split.parts), split.part_count, len(swept.reader.columns)

    def work(blocks: Iterator[Block]) -> np.ndarray:
        grams = np.zeros((count, size, size))
        with np.errstate(all="ignore"):
            for block in blocks:
                own = _in_block(parts, block)
                values = _in_order(block.values, np.argsort(own, kind="stable"))
                for gram, rows in zip(grams, np.split(values, np.bincount(own).cumsum()[:-1]), strict=False):
                    gram += rows.T @ rows
        return grams

    return swept.reduce(work)


def _in_order(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """values[rows], gathered along the axis on which that is quick."""
    return values.T.take(rows, axis=1).T if values.flags.f_contiguous else values[rows]


def _out_of_fold(swept: Swept, combinations: np.ndarray, fold_of_row: np.ndarray) -> np.ndarray:
    """By sample row and target, the combination of its own fold. `combinations` is by fold, target and column."""
    folds, (count, targets, _) = by_partition(swept.sample, fold_of_row), combinations.shape
    matrix = combinations.reshape(count * targets, -1).T

    def work(blocks: Iterator[Block]) -> list[np.ndarray]:
        found = []
        for block in blocks:
            own = _in_block(folds, block)
            found.append((block.values @ matrix).reshape(len(own), count, targets)[np.arange(len(own)), own])
        return found

    return np.concatenate(swept.reduce(work, merge=list.__iadd__, weighted=False))


def _in_block(values: Sequence[np.ndarray], block: Block) -> np.ndarray:
    rows = block.range
    return values[rows.partition.position][rows.start : rows.stop]
