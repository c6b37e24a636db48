"""Coefficients less their estimated bias."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fwl.errors import NotEstimable
from fwl.estimation.identify import ModelEstimate
from fwl.estimation.incidental.effect_errors import CoefficientBias, bias_at
from fwl.estimation.incidental.history import History
from fwl.estimation.incidental.leftover import Leftover, left_by_correction
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.newton import Maximum, NotConverged
from fwl.estimation.likelihood.refit import design_at, index_at
from fwl.projection.reader import Block

# The bias is estimated at the plain coefficients while it is below this share of them. A larger one, as in a panel of
# few periods, is overstated there, even so far as to turn their sign, and is estimated at the corrected ones.
_ONE_STEP = 0.25
# Likewise if it takes from any one coefficient this share of its size and its standard error.
_OF_ONE = 0.5
# The corrected coefficients are then found to this share of their size.
_TOLERANCE, _MOST_STEPS = 1e-7, 100
# A step is at least this share of the last, and is cut to it if it fails.
_LESS = 0.1
# It moves no row's index by more than this share of its size, to which this is added.
_MOST_MOVE, _NEAR = 0.5, 4.0


@dataclass(frozen=True, kw_only=True)
class Correction:
    """How a fit was corrected."""

    plain: LinearIndex  # at the maximum of the likelihood
    history: History | None
    iterated: bool  # whether the bias was estimated at the corrected coefficients


def why_no_correction(maximum: Maximum) -> str | None:
    """What the model has for which no correction is known; None if it has no such thing."""
    effects = maximum.design.swept.effects
    if effects is not None and effects.structure.has_slopes:
        return "varying slopes"
    return "more than two effects" if effects is not None and len(effects.effects) > 2 else None


def corrected(
    maximum: Maximum, history: History | None, *, kept_share: float
) -> tuple[LinearIndex, Correction, Leftover]:
    """The index at the corrected coefficients, with its effects fitted again, and the bias that it still has.

    The maximum's rows are `kept_share` of those before separation.
    """
    plain, bias, index = maximum.index, bias_at(maximum, history), None
    if not _is_large(bias.step, maximum):
        with suppress(NotConverged):
            index = index_at(maximum, plain.coefficients + bias.step)
    correction = Correction(plain=plain, history=history, iterated=index is None)
    if index is None:
        index, bias = _iterated(maximum, bias.step, history)
    return index, correction, left_by_correction(maximum, bias, history, kept_share=kept_share)


def _is_large(step: np.ndarray, maximum: Maximum) -> bool:
    """Whether a correction is large beside all the coefficients together, or beside one and its standard error."""
    plain, factor, sample = maximum.index.coefficients, maximum.design.factor, maximum.sample
    if np.linalg.norm(factor.r[:, :-1] @ step) > _ONE_STEP * np.linalg.norm(factor.r[:, :-1] @ plain):
        return True
    chosen = factor.select(range(len(plain)))
    errors = np.linalg.norm(chosen.inverse, axis=1) * np.sqrt(1 if sample.rules.frequency else sample.typical_weight)
    shrinkage = (-step * np.sign(plain))[chosen.kept]
    return bool((shrinkage > _OF_ONE * (np.abs(plain[chosen.kept]) + errors)).any())


def _iterated(maximum: Maximum, step: np.ndarray, history: History | None) -> tuple[LinearIndex, CoefficientBias]:
    """The index whose coefficients, with the bias that is estimated there, are the plain ones; and that bias."""
    plain, root = maximum.index.coefficients, maximum.design.factor.r[:, :-1].copy()
    size, plain_size = (float(np.linalg.norm(root @ one)) for one in (step, plain))
    share = max(plain_size / (plain_size + size), _LESS)
    for _ in range(_MOST_STEPS):
        share = min(share, _safe_share(maximum, step))
        try:
            index = index_at(maximum, maximum.index.coefficients + share * step)
        except NotConverged:
            share *= _LESS
            continue
        maximum = replace(maximum, index=index, design=design_at(maximum, index))
        bias = bias_at(maximum, history)
        last, step = root @ step, plain + bias.step - index.coefficients
        if np.linalg.norm(root @ step) <= _TOLERANCE * max(size, plain_size):
            return index, bias
        # By the secant, the share of the last step that would have been best.
        change = last - root @ step
        share = np.clip(share * (last @ change) / (change @ change), share * _LESS, 1.0)
    raise NotEstimable(
        "The correction of the coefficients' bias did not converge: the absorbed levels have too few rows for it. "
        "Absorb coarser effects, or pass correction='none' for the plain, biased estimates."
    )


def _safe_share(maximum: Maximum, step: np.ndarray) -> float:
    """The share of a step that, to first order, throws no row's index far from where it is."""
    index, combination = maximum.index, np.append(step, 0.0)

    def work(blocks: Iterator[Block]) -> float:
        moves = (np.abs(block.times(combination)) / (_NEAR + np.abs(index.in_block(block.range))) for block in blocks)
        return max((move.max() for move in moves), default=0.0)

    most = maximum.design.swept.reduce(work, merge=max, weighted=False, also=maximum.problem.variables)
    return _MOST_MOVE / max(most, _MOST_MOVE)


def at_index(model: ModelEstimate, index: LinearIndex) -> ModelEstimate:
    """A working regression with the coefficients of its own index, in place of those of a step from there."""
    estimate = model.estimate
    residual = np.append(-index.coefficients, 1.0)
    return replace(
        model, estimate=replace(estimate, coefficients=index.coefficients[estimate.reported], residual=residual)
    )
