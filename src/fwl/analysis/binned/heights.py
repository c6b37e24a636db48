"""The height of each bin at the controls' means, and its error, from a regression on the bins' dummies.

A height is the mean outcome plus a contrast of coefficients. docs/algebra.md has the derivation.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.column import Column
from fwl.estimation.solve import Estimate
from fwl.estimation.variation import total_squares
from fwl.formula.spec import span_constant
from fwl.inference.covariance.cancelling import cancelling
from fwl.inference.covariance.clustered import nested_effects
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.scores import ScoreProduct, Scores
from fwl.kernels.layout import padded, zeros

# A combination of coefficients is identified if a redundant column of unit spread moves it by less than this.
_UNMOVED = 1e-6


@dataclass(frozen=True)
class Anchor:
    """The bins whose mean outcome the heights are measured from."""

    column: Column  # their indicator
    weight: float


def free_directions(estimate: Estimate) -> np.ndarray:
    """As columns, the changes to the coefficients that would leave the fit as it is."""
    design, redundant = estimate.design, list(estimate.dependent)
    r = design.factor.r
    directions = np.eye(len(r))[:, redundant] - estimate.basis @ ((r @ estimate.basis).T @ r[:, redundant])
    spreads = [np.sqrt(total_squares(estimate, column) / design.total_weight) or 1.0 for column in redundant]
    return directions / spreads


def heaviest_linked(moves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mask of the heaviest set of bins whose differences are identified. `moves` has a row for each bin."""
    heaviest, left = np.zeros(len(moves), bool), np.ones(len(moves), bool)
    while left.any():
        linked = (np.abs(moves - moves[left.argmax()]) < _UNMOVED).all(axis=1)
        left &= ~linked
        if linked.sum() > 1 and weights[linked].sum() > weights[heaviest].sum():
            heaviest = linked
    return heaviest


def is_identified(estimate: Estimate, contrasts: np.ndarray) -> bool:
    """Whether the data pin down some combinations of coefficients, given as rows over the design's columns."""
    return bool((np.abs(contrasts @ free_directions(estimate)) < _UNMOVED).all())


def height_covariance(contrasts: Estimate, anchor: Anchor, estimator: Estimator) -> Covariance:
    """The covariance of the anchor's mean outcome plus each contrast, less those whose scores cancel."""
    design, sample = contrasts.design, contrasts.design.sample
    clusters = estimator.without_leverage.clusters_within
    # CR2 and CR3 make their scores from the regression's own basis, so the mean must lie in that or have no score.
    if not clusters or estimator.without_leverage == estimator:
        scores = _with_mean(contrasts, anchor)
    elif not design.effects and np.isclose(anchor.weight, design.total_weight):
        # The constant comes first in the basis, and no contrast has a part in it.
        loadings = contrasts.loadings.copy()
        loadings[:, 0] += np.sign(contrasts.basis[0, 0]) / np.sqrt(anchor.weight)
        first_row = design.factor.r[0]
        means = first_row / first_row[0] + design.swept.reader.centres[: len(first_row)]
        scores = Scores.of(replace(contrasts, loadings=loadings, contrasts=contrasts.contrasts + means))
    elif span_constant(nested_effects(sample, design.effects, sample.levels(clusters))):
        scores = Scores.of(contrasts)  # the residuals sum to zero in each cluster, so the mean has no score
    else:
        scores, estimator = _with_mean(contrasts, anchor), estimator.without_leverage
    covariance = estimator.compute(scores)
    if not contrasts.rss:
        return replace(covariance, matrix=np.zeros_like(covariance.matrix))
    return covariance.without(cancelling(contrasts, estimator, covariance), "the scores cancel")


def _with_mean(contrasts: Estimate, anchor: Anchor) -> Scores:
    """The contrasts' scores plus the mean's, which need the anchor's column with no effect swept out of it."""
    scores = Scores.of(contrasts)
    reader, count = scores.swept.reader, len(contrasts.residual)
    centres, table = np.zeros(count + 1 if reader.layout is None else padded(count + 1)), None
    centres[:count] = reader.centres[:count]
    if reader.table is not None:
        table = zeros(len(reader.table), padded(count + 1))
        table[:, :count] = reader.effects_table
    reader = replace(reader, columns=(*reader.columns, anchor.column), centres=centres, table=table)
    influence = np.vstack([contrasts.influence, np.full(scores.count, 1 / anchor.weight)])
    return replace(
        scores,
        swept=replace(scores.swept, reader=reader),
        products=(ScoreProduct(np.append(contrasts.residual, 0.0), influence),),
        bread=scores.bread + 1 / anchor.weight,
    )
