"""The covariance of an experiment's effects: that of the whole interacted regression, which is never formed.

A row or cluster that is fitted exactly has no residual, though its outcome counts. Its part of the variance is taken
to be like that of the others, where the usual formulas give zero or nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.inference.covariance.bias_reduced import AdjustedScores, BiasReduced
from fwl.inference.covariance.cluster_products import cluster_moments, cluster_products
from fwl.inference.covariance.cluster_sums import cluster_totals
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.hetero import Hetero
from fwl.inference.scores import Scores
from fwl.linalg.arrays import reciprocal
from fwl.models.randomised.differences import Differences
from fwl.projection.sweep import rows_of

TrialEstimator = Hetero | Clustered | BiasReduced

# An effect has no standard error if more than this share of its variance would have to be borrowed.
MOST_BORROWED = 0.5
# A share below this is rounding error.
_NO_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class EffectVariance:
    """The covariance of the effects, and the degrees of freedom of their tests."""

    matrix: np.ndarray
    df: float  # of every test, unless there are `scores`
    borrowed: np.ndarray  # by effect: the share of the variance that no residual shows
    scores: AdjustedScores | None = None

    def df_of(self, combinations: np.ndarray) -> float:
        """The denominator degrees of freedom of the test of `combinations @ effects`."""
        return self.df if self.scores is None else self.scores.df(combinations) - len(combinations) + 1


def effect_variances(fits: Sequence[Differences], estimator: TrialEstimator, nobs: int) -> list[EffectVariance]:
    """The covariances of several fits on the same designs. No cluster spans two designs, so their sums add up."""
    if isinstance(estimator, Hetero):
        return _by_rows(fits, estimator, nobs)
    if isinstance(estimator, Clustered):
        return [_by_clusters(fit, estimator, nobs) for fit in fits]
    return _bias_reduced(fits, estimator)


def _by_rows(fits: Sequence[Differences], estimator: Hetero, nobs: int) -> list[EffectVariance]:
    by_design = zip(*(fit.parts for fit in fits), strict=True)
    meats = [estimator.meats([Scores.of(part) for part in parts]) for parts in by_design]
    variances = []
    for fit, own in zip(fits, zip(*meats, strict=True), strict=True):
        meat = np.sum([one.meat for one in own], axis=0)
        covariance = estimator.from_meat(meat, nobs=nobs, df_resid=nobs - fit.rank)
        variance = EffectVariance(covariance.matrix, covariance.df, np.zeros(len(meat)))
        unseen = [_variance_in(part, one.exact) for part, one in zip(fit.parts, own, strict=True) if len(one.exact)]
        if unseen:
            variance = _with_borrowed(variance, _working_variance(fit), np.sum(unseen, axis=0))
        variances.append(variance)
    return variances


def _by_clusters(fit: Differences, estimator: Clustered, nobs: int) -> EffectVariance:
    bread = np.sum([part.bread for part in fit.parts], axis=0)  # an arm has no part in the other arms' effects
    clusters = [part.design.sample.levels(estimator.keys) for part in fit.parts]
    scores = [replace(Scores.of(part), bread=bread) for part in fit.parts]
    first, *others = chain.from_iterable(map(cluster_totals, scores, clusters))
    sizes = [sum(levels.size for (levels,) in clusters)]
    covariance = estimator.from_totals([sum(others, first)], None, sizes=sizes, nobs=nobs, parameters=fit.rank)
    return EffectVariance(covariance.matrix, covariance.df, np.zeros(len(bread)))


def _bias_reduced(fits: Sequence[Differences], estimator: BiasReduced) -> list[EffectVariance]:
    designs = [part.design for part in fits[0].parts]
    clusters = [design.sample.levels(estimator.keys)[0] for design in designs]
    moments = list(map(cluster_moments, designs, clusters)) if len(designs) > 1 else None
    variances, df = [], sum(levels.size for levels in clusters) - 1
    for fit in fits:
        if moments is None:
            scores = estimator.adjusted_scores(fit.parts[0])
        else:
            scores = AdjustedScores.of_products(list(map(cluster_products, fit.parts, clusters, moments)))
        total = _working_variance(fit)
        variance = EffectVariance(scores.matrix, df, np.zeros(len(total)), scores)
        variances.append(_with_borrowed(variance, total, total - scores.expected()))
    return variances


def _working_variance(fit: Differences) -> np.ndarray:
    """The effects' covariance if each observation had an independent error of variance one, whatever its weight."""
    sample = fit.parts[0].design.sample
    counted = sample.rules.weight is None or sample.rules.frequency
    return np.asarray(np.sum([part.bread if counted else _variance_in(part) for part in fit.parts], axis=0))


def _variance_in(part: Estimate, rows: np.ndarray | None = None) -> np.ndarray:
    """What some rows of a design, or all, add to `_working_variance`. A row that is fitted exactly has no copies."""
    scores = Scores.of(part)
    partition = scores.sample.partition()
    influence = rows_of(scores.swept.reader, partition, scores.products[0].influence, scores.sample.threads, only=rows)
    if partition.weights is not None:
        influence *= partition.weights[slice(None) if rows is None else rows, None]
    return influence.T @ influence


def _with_borrowed(variance: EffectVariance, total: np.ndarray, unseen: np.ndarray) -> EffectVariance:
    """A covariance with its unseen part added. `total` and `unseen` are variances under errors of variance one."""
    shares = unseen.diagonal() / total.diagonal()
    shares[shares < _NO_SHARE] = 0.0
    scales = np.sqrt(variance.matrix.diagonal() * reciprocal((total - unseen).diagonal())) * (shares > 0)
    scales[shares > MOST_BORROWED] = np.nan
    return replace(variance, matrix=variance.matrix + unseen * scales * scales[:, None], borrowed=shares)
