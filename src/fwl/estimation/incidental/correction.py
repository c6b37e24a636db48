"""Coefficients less their estimated bias."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fwl.errors import NotEstimable
from fwl.estimation.identify import ModelEstimate
from fwl.estimation.incidental.history import History, history_of
from fwl.estimation.incidental.noise import effect_noise, expected_design
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.newton import Maximum
from fwl.estimation.likelihood.refit import at_coefficients
from fwl.projection.reader import Block

# The bias is estimated at the plain coefficients while it is below this share of them. A larger one, as in a panel of
# few periods, is overstated there, even so far as to turn their sign, and is estimated at the corrected ones.
_ONE_STEP = 0.25
# Those are found to this share of the bias.
_TOLERANCE, _MOST_STEPS = 1e-7, 100


@dataclass(frozen=True, kw_only=True)
class Correction:
    """How a fit was corrected."""

    plain: LinearIndex  # at the maximum of the likelihood
    estimates: dict[str, float]  # the reported coefficients there
    history: History | None
    iterated: bool  # whether the bias was estimated at the corrected coefficients


def why_no_correction(maximum: Maximum) -> str | None:
    """What the model has for which no correction is known; None if it has no such thing."""
    effects = maximum.design.swept.effects
    if effects is not None and effects.structure.has_slopes:
        return "varying slopes"
    return "more than two effects" if effects is not None and len(effects.effects) > 2 else None


def corrected(maximum: Maximum, model: ModelEstimate, lags: int | None) -> tuple[Maximum, Correction]:
    """The fit at the corrected coefficients, with its effects fitted again. `model` is that of the plain maximum."""
    history = history_of(maximum, lags)
    plain, root = maximum.index.coefficients, maximum.design.factor.r[:, :-1].copy()
    step = _minus_bias(maximum, history)

    def length(coefficients: np.ndarray) -> float:
        return float(np.linalg.norm(root @ coefficients))

    size = length(step)
    correction = Correction(
        plain=maximum.index,
        estimates=dict(zip(model.estimate.names, model.estimate.coefficients.tolist(), strict=True)),
        history=history,
        iterated=size > _ONE_STEP * length(plain),
    )
    if not correction.iterated:
        return at_coefficients(maximum, plain + step), correction
    share = length(plain) / (length(plain) + size)
    for _ in range(_MOST_STEPS):
        maximum = at_coefficients(maximum, maximum.index.coefficients + share * step)
        last, step = step, plain + _minus_bias(maximum, history) - maximum.index.coefficients
        if length(step) <= _TOLERANCE * max(size, length(plain)):
            return maximum, correction
        # By the secant, the share of the last step that would have been best. The bias grows with the coefficients.
        change = root @ (last - step)
        share = float(np.clip(share * (root @ last) @ change / (change @ change), share / 10, 1.0))
    raise NotEstimable(
        "The correction of the coefficients' bias did not converge: the absorbed levels have too few rows for it. "
        "Absorb coarser effects, or pass correction='none' for the plain, biased estimates."
    )


def _minus_bias(maximum: Maximum, history: History | None) -> np.ndarray:
    """What must be added to each coefficient, as estimated at an index whose effects fit best."""
    design, count = expected_design(maximum), len(maximum.problem.regressors)
    noise = effect_noise(maximum, design, history)

    def work(blocks: Iterator[Block]) -> np.ndarray:
        sums = np.zeros(count)
        for block in blocks:
            sums += ((noise.pull(block.range) * block.range.weights) @ block.values)[:count]
        return sums

    sums = design.swept.reduce(work, weighted=False, also=maximum.problem.variables)
    chosen, step = design.factor.select(range(count)), np.zeros(count)
    step[chosen.kept] = chosen.inverse @ (chosen.inverse.T @ sums[chosen.kept])
    return step


def at_index(model: ModelEstimate, index: LinearIndex) -> ModelEstimate:
    """A working regression with the coefficients of its own index, in place of those of a step from there."""
    estimate = model.estimate
    residual = np.append(-index.coefficients, 1.0)
    return replace(
        model, estimate=replace(estimate, coefficients=index.coefficients[estimate.reported], residual=residual)
    )
