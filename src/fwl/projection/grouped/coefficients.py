"""The coefficients of a stack of regressions, with their standard errors and measures of fit.

A row's error has variance σ²/w, where w is its weight. A decay d says how much the row is to count, and nothing of its
variance. With A = X'WDX and B = X'WD²X, the coefficients then have the covariance σ² A⁻¹BA⁻¹, and the residuals' sum
of squares under the weights wd has the mean σ² (sum(d) - trace(A⁻¹B)). Without decay these are the classical formulas.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fwl.projection.grouped.stacks import Stack

# The constant is a part of a redundant control if it supplies this many times the noise.
_CONSTANT_OVER_NOISE = 1e3
# Degrees of freedom are a difference of sums near 1 or more, so fewer than this would have lost most of their digits.
_FEWEST_DEGREES = 1e-6


@dataclass(frozen=True, kw_only=True)
class Decay:
    """Sums under decaying weights. The controls are centred and then made orthonormal under the weights wd."""

    total: np.ndarray  # of d
    weight: np.ndarray  # of wd²
    means: np.ndarray  # of those controls, under the weights wd²
    products: np.ndarray  # their cross products about those means, under the same weights


class Coefficients(NamedTuple):
    """The results, with NaN where there is none. The last axis of each array runs over the regressions."""

    estimates: np.ndarray  # by control, and then for the constant
    errors: np.ndarray  # likewise
    r2: np.ndarray
    resid_sd: np.ndarray


def coefficients_of(
    stack: Stack, *, rows: np.ndarray, intercepts: np.ndarray | int, decay: Decay | None
) -> Coefficients:
    """The results for a stack's one signal. `intercepts` is 1 for a constant, 0 for none, or the absorbed levels."""
    count = len(stack.inverse)
    slopes, squares, totals = stack.slopes[:, 0], stack.squares[0], stack.totals[0]
    estimates = np.empty((count + 1, len(rows)))
    estimates[:count] = slopes
    estimates[count] = stack.means[count] - np.einsum("in,in->n", slopes, stack.means[:count])

    variances = _unit_variances(stack, decay)
    degrees = rows - stack.ranks - intercepts
    counted = rows
    if decay is not None:
        leverage = np.einsum("iin->n", decay.products)
        leverage += decay.weight * (intercepts / stack.weight + np.einsum("in,in->n", decay.means, decay.means))
        degrees, counted = decay.total - leverage, decay.total
    error_variance = np.where(degrees > _FEWEST_DEGREES, squares / degrees, np.nan)
    variances *= error_variance
    found = Coefficients(
        estimates=estimates,
        errors=np.sqrt(variances, out=variances),
        r2=np.where(totals > 0, np.maximum(1 - squares / totals, 0.0), np.nan),
        resid_sd=np.sqrt(error_variance * counted / stack.weight),  # as if the weights had a mean of 1
    )
    if not stack.kept.all():
        lost = _unidentified(stack)
        found.estimates[lost] = found.errors[lost] = np.nan
    if stack.decisions is not None:
        saturated = rows <= stack.ranks + intercepts
        for values in found:
            values[..., saturated] = np.nan
    return found


def _unit_variances(stack: Stack, decay: Decay | None) -> np.ndarray:
    """The variance of each slope and then of the intercept, if σ² is 1."""
    count, inverse = len(stack.inverse), stack.inverse
    # The intercept is the mean less this combination of the orthonormal controls' slopes.
    at_zero = np.einsum("in,ijn->jn", stack.means[:count], inverse)
    variances = np.empty((count + 1, len(stack.weight)))
    if decay is None:
        variances[:count] = stack.variances
        variances[count] = 1 / stack.weight + np.einsum("in,in->n", at_zero, at_zero)
        return variances
    combinations = np.concatenate([inverse, -at_zero[None]])
    at_mean = np.einsum("ijn,jn->in", combinations, decay.means)
    at_mean[count] += 1 / stack.weight
    about_mean = np.einsum("ijn,ijn->in", np.einsum("ijn,jkn->ikn", combinations, decay.products), combinations)
    return about_mean + decay.weight * at_mean**2


def _unidentified(stack: Stack) -> np.ndarray:
    """For each slope and then the intercept: whether it is redundant, or helps to make up a column that is."""
    count = len(stack.inverse)
    if stack.decisions is None:
        flat = ~stack.kept
        return np.vstack([flat, (flat & (stack.means[:count] != 0)).any(axis=0)])
    regressions = stack.decisions.regressions
    # From here on the first axis runs over the regressions.
    redundant = ~regressions.kept
    lost = redundant.copy()
    offsets, noise = stack.means[:count].T.copy(), stack.decisions.noise[:, :count].copy()
    if regressions.selection is not None:
        collinear = regressions.collinear
        parts = regressions.selection.parts & redundant[collinear, None]
        lost[collinear] |= parts.any(axis=2)
        recipes = regressions.selection.slopes * parts
        offsets[collinear] -= np.einsum("gi,gij->gj", offsets[collinear], recipes)
        noise[collinear] += np.einsum("gi,gij->gj", noise[collinear], np.abs(recipes))
    needs_constant = np.abs(offsets) * np.sqrt(stack.weight)[:, None] > _CONSTANT_OVER_NOISE * noise
    return np.column_stack([lost, (redundant & needs_constant).any(axis=1)]).T
