"""Many small regressions side by side, one for each window or group, and the two ways of solving them.

The columns are K controls, among which the constant is not counted, and then some signals. Each is taken about its
weighted mean if there is a constant. The last axis of every array runs over the regressions.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.kernels.normal_equations import Solutions, solve_systems
from fwl.linalg.noise import TRUST_MARGIN, is_constant, largest_noise
from fwl.linalg.regressions import Regressions

# The normal equations are trusted only if this share of each sum of squares survives, which keeps about ten digits ...
_SURVIVING = 1e-5
# ... and is far from underflow.
_LEAST_SQUARES = 1e-200


@dataclass(frozen=True, kw_only=True)
class RankDecisions:
    """What the rank rule found. Here the first axis of each array runs over the regressions."""

    regressions: Regressions
    factors: np.ndarray  # see `kernels.givens`
    noise: np.ndarray  # by column


@dataclass(frozen=True, kw_only=True)
class Stack:
    """Each signal's regression on the controls."""

    weight: np.ndarray
    means: np.ndarray  # by column; 0 without a constant
    slopes: np.ndarray  # by control and signal; 0 for a control that is left out
    inverse: np.ndarray  # of the controls' triangular factor, with zeros for a control that is left out
    variances: np.ndarray  # by control: the diagonal of the inverse of their cross products
    totals: np.ndarray  # by signal: the sum of squares about the mean
    squares: np.ndarray  # by signal: that of the residuals; 0 where they are only noise
    kept: np.ndarray  # by control
    ranks: np.ndarray | int  # how many are kept
    decisions: RankDecisions | None  # None where each column is exactly flat, or clearly adds to the others


def from_products(
    products: np.ndarray, *, weight: np.ndarray, means: np.ndarray, flat: np.ndarray, single: np.ndarray
) -> tuple[Stack, np.ndarray]:
    """Solve the normal equations, and mark the regressions that are in doubt, whose results are arbitrary.

    Args:
        products: As `kernels.windows` lays them out, padded for `kernels.normal_equations`. They are used up.
        weight, means: As in `Stack`.
        flat: By control: whether it is exactly its mean in every row, and so is to be left out.
        single: By column: whether it may have been rounded to single precision.
    """
    count, (columns, size) = len(products) - 1, means.shape
    signals, padded = columns - count, products.shape[2]
    solved = Solutions(
        inverse=np.zeros((count, count, padded)),
        slopes=np.empty((count, signals, padded)),
        explained=np.empty((signals, padded)),
    )
    # A flat control has no products with the others, so any diagonal will do for it.
    left_out, places = np.divmod(np.flatnonzero(flat), size)
    products[left_out, left_out, places] = 1.0
    solve_systems(products, solved)
    solved.inverse[left_out, left_out, places] = 0.0
    inverse, slopes, totals = solved.inverse[..., :size], solved.slopes[..., :size], products[count, :, :size]
    squares = totals[count:] - solved.explained[:, :size]
    variances = np.einsum("ijn,ijn->in", inverse, inverse)

    squared_sizes = totals + weight * means**2
    least = _SURVIVING * totals + (TRUST_MARGIN * largest_noise(single)) ** 2 * squared_sizes + _LEAST_SQUARES
    independent = variances * least[:count] < 1
    inexact = squares > least[count:] + np.einsum("isn,in->sn", slopes**2, least[:count])
    stack = Stack(
        weight=weight,
        means=means,
        slopes=slopes,
        inverse=inverse,
        variances=variances,
        totals=totals[count:],
        squares=squares,
        kept=~flat,
        ranks=count - flat.sum(axis=0) if len(places) else count,
        decisions=None,
    )
    return stack, ~(independent.all(axis=0) & inexact.all(axis=0))


def from_decisions(decisions: RankDecisions, *, weight: np.ndarray, means: np.ndarray, totals: np.ndarray) -> Stack:
    """The regressions that were read off factors. `means` and `totals` are by column and regression."""
    regressions = decisions.regressions
    count = regressions.kept.shape[1]
    constant = is_constant(np.sqrt(totals + weight * means**2), np.sqrt(totals))
    return Stack(
        weight=weight,
        means=means,
        slopes=regressions.slopes.transpose(1, 2, 0),
        inverse=regressions.inverses.transpose(1, 2, 0),
        variances=np.einsum("nij,nij->in", regressions.inverses, regressions.inverses),
        totals=np.where(constant, 0.0, totals)[count:],
        squares=regressions.squares.T,
        kept=regressions.kept.T,
        ranks=regressions.ranks,
        decisions=decisions,
    )
