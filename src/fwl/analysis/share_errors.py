"""The standard errors of the shares in Gelbach's decomposition.

A share's error has two parts: a'v, with `a` the rows' weights in the short coefficient and v the residual, in the short
model, of what the group adds to the long one; and b'e, with e the long model's residual and b each row's weight in the
share. Both are sums of scores, so every covariance of the fit applies to them. docs/algebra.md has the derivation.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from fwl.analysis.names import Group
from fwl.analysis.shares import Shares
from fwl.estimation.design import Design
from fwl.formula.spec import Absorbed, Key, key_name
from fwl.inference.covariance.clustered import Clustered, nested_effects
from fwl.inference.covariance.estimator import Estimator, Iid
from fwl.inference.covariance.hetero import Hetero
from fwl.inference.scores import ScoreProduct, Scores
from fwl.models.regress import Regression
from fwl.projection.reader import Block
from fwl.projection.sweep import Swept

# A category with fewer levels, such as sex or region, is taken to list them all and not to be a sample of them.
_FEWEST_SAMPLED_LEVELS = 10


@dataclass(frozen=True)
class ShareErrors:
    """The uncertainty of each share, and last of their sum."""

    errors: np.ndarray
    df: np.ndarray
    label: str


def share_errors(shares: Shares, regression: Regression) -> ShareErrors:
    """Under the fit's covariance, and counting that the rows in one level of an omitted effect share one draw of it."""
    parts, estimator = shares.decomposition, regression.estimator.without_leverage
    scores = _share_scores(shares)
    if isinstance(estimator, Iid):
        variances, df, label = _iid_variances(shares, scores), float(parts.long.df_resid), "iid"
    else:
        # A share takes the long model's small-sample factor, and the fewer degrees of freedom of the two models.
        long, own = estimator.compute(Scores.of(parts.long)), estimator.compute(scores)
        variances, label = own.matrix.diagonal() * long.factor / own.factor, own.label
        df = float(long.each_df[0])
        if own.adaptive:
            df = min(df, own.each_df.min())
        if long.term_df is not None:
            df = float(np.minimum(df, estimator.compute(Scores.of(parts.short)).each_df[0]))
    each_df, counted = np.full(len(variances), df), []
    sampled = [_sampled_levels(regression.design, group, estimator) for group in shares.groups]
    added = _added_by_levels(scores, {key for keys in sampled for key in keys}, estimator)
    for position, keys in enumerate(sampled):
        share_and_sum = [position, -1]
        for key in keys:
            variances[share_and_sum] += added[key][share_and_sum]
            by_levels = Clustered("cr1", (key,), effective=True).compute(Scores.of(parts.short))
            each_df[share_and_sum] = np.minimum(each_df[share_and_sum], by_levels.each_df[0])
            counted.append(key_name(key))
    if counted:
        label += f", with the levels of {' and '.join(counted)} as draws"
    return ShareErrors(np.sqrt(variances), each_df, label)


def _share_scores(shares: Shares) -> Scores:
    """The scores of each share, and then of their sum."""
    parts, short = shares.decomposition, shares.decomposition.short
    design, long_influence = shares.weights()
    r = short.design.factor.r
    short_residuals = shares.contributions - short.basis @ ((r @ short.basis).T @ (r @ shares.contributions))
    long_residual = parts.shortened.lift(parts.long.residual)
    long_residual[list(parts.fitted.values())] = -1.0

    def widened(values: np.ndarray) -> np.ndarray:
        """With zeros for the columns that `design` has beyond the short model's."""
        return np.concatenate([values, np.zeros((len(long_influence) - len(r), *values.shape[1:]))])

    def with_sum(matrix: np.ndarray) -> np.ndarray:
        return np.column_stack([matrix, matrix.sum(axis=1)])

    return Scores(
        swept=design.swept,
        products=(
            ScoreProduct(widened(long_residual), with_sum(long_influence)),
            ScoreProduct(widened(short.influence[:, 0]), widened(with_sum(short_residuals))),
        ),
        bread=np.eye(len(shares.groups) + 1) * short.bread[0, 0],  # only its size matters
        rss=short.rss,
        rank=short.rank,
    )


def _iid_variances(shares: Shares, scores: Scores) -> np.ndarray:
    """Each part with its own model's variance of the errors."""
    short, long = shares.decomposition.short, shares.decomposition.long
    r = short.design.factor.r
    long_influence, short_residuals = scores.products[0].influence, scores.products[1].influence[: len(r)]
    if len(long_influence) == len(r):
        influence_squares = np.square(r @ long_influence).sum(axis=0)
    else:
        influence_squares = _squares(scores.swept, long_influence)
    from_short = np.square(r @ short_residuals).sum(axis=0) / short.df_resid * short.bread[0, 0]
    return from_short + influence_squares * long.rss / long.df_resid


def _squares(swept: Swept, combinations: np.ndarray) -> np.ndarray:
    def work(blocks: Iterator[Block]) -> np.ndarray:
        total = np.zeros(combinations.shape[1])
        for block in blocks:
            total += np.square(combinations.T @ block.values.T).sum(axis=1)
        return total

    return swept.reduce(work)


def _sampled_levels(design: Design, group: Group, estimator: Estimator) -> list[Key]:
    """A group's effects and categories whose levels are many, and do not lie inside the fit's clusters or periods."""
    sample = design.sample
    categories = [design.columns[column].lookups for column in group.columns]
    dummies = Counter(tuple(variable for levels, _ in lookups for variable in levels.key) for lookups in categories)
    keys = [effect.key for effect in group.effects]
    # One level's dummy, or a few bins of levels, is no sample of them however many the variable has.
    keys += [key for key, count in dummies.items() if key and count + 1 >= _FEWEST_SAMPLED_LEVELS]
    keys = [one.key for one in sample.levels(list(dict.fromkeys(keys))) if one.size >= _FEWEST_SAMPLED_LEVELS]
    covered = nested_effects(sample, list(map(Absorbed, keys)), sample.levels(estimator.clusters_within))
    return [key for key in keys if Absorbed(key) not in covered]


def _added_by_levels(scores: Scores, keys: Collection[Key], estimator: Estimator) -> dict[Key, np.ndarray]:
    """For each key, what clustering by it as well adds to the variances, if anything."""
    if not keys:
        return {}
    clusters = estimator.clusters_within
    baseline = (Clustered("cr0", clusters) if clusters else Hetero("hc0")).compute(scores).matrix.diagonal()
    added = {}
    for levels in scores.sample.levels(list(keys)):
        variances = Clustered("cr0", (*clusters, levels.key)).compute(scores).matrix.diagonal()
        added[levels.key] = np.maximum(variances - baseline, 0.0) * levels.size / (levels.size - 1)
    return added
