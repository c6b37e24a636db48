"""One regression's gaps, and their averages over any groups of rows, with a covariance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fwl.errors import FwlError, NotEstimable, listing
from fwl.inference.covariance.clustered import Clustered, cluster_levels, counted_parameters, nested_effects
from fwl.inference.covariance.effective_clusters import FEWEST_DF
from fwl.inference.covariance.estimator import Covariance
from fwl.inference.hypotheses.test import Test
from fwl.inference.hypotheses.wald import quadratic_form, restricted_variance
from fwl.inference.scores import ScoreProduct, Scores
from fwl.inference.table import CoefficientTable
from fwl.linalg.arrays import reciprocal
from fwl.linalg.noise import DOUBLE
from fwl.models.staggered.counterfactual import Counterfactual
from fwl.models.staggered.influence import scores_of_averages
from fwl.models.staggered.panel import StaggeredPanel
from fwl.models.staggered.residuals import WeightedClusters, pooled_by_event
from fwl.projection.reader import Block
from fwl.sample.partition import Levels

# The most averages at once, and the most values in their table of effects.
MOST_AVERAGES, _MOST_VALUES = 1000, 100_000_000


@dataclass(frozen=True, kw_only=True)
class Averages:
    """The average gap in each of some groups of rows."""

    terms: list[str]
    estimates: np.ndarray
    rows: np.ndarray  # how many each group has
    covariance: Covariance

    @property
    def table(self) -> CoefficientTable:
        """A row for each group."""
        errors = np.sqrt(self.covariance.matrix.diagonal())
        return CoefficientTable(terms=self.terms, estimates=self.estimates, errors=errors, df=self.covariance.each_df)


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    """Some rows, the *targets*, set against what the other rows say their outcome would have been.

    Attributes:
        peers: Each row's group for measuring errors. The comparison rows of a period have that period's number.
        estimator: With `effective`, residuals are scaled to their errors' size. Without, the textbook formula is used.
    """

    panel: StaggeredPanel
    fit: Counterfactual
    targets: np.ndarray
    peers: np.ndarray
    estimator: Clustered

    @cached_property
    def clusters(self) -> list[Levels]:
        """The clusters of each way."""
        return cluster_levels(self.panel.sample, self.estimator.keys)

    def averages(self, groups: np.ndarray, terms: list[str]) -> Averages:
        """The average gap in groups of targets, which are numbered from 1. Other rows have 0."""
        return self._averages(groups, terms)[0]

    def test(self, groups: np.ndarray, terms: list[str], null: str) -> Test:
        """The Wald test that the averages are all zero. One that has no standard error is left out."""
        averages, scores = self._averages(groups, terms)
        covariance, known = averages.covariance, averages.table.errors > 0
        count = int(known.sum())
        if not count:
            raise NotEstimable(f"There is no test of whether {null}. {' '.join(covariance.notes)}")
        variance, notes = restricted_variance(covariance, np.eye(len(terms))[known])
        statistic = quadratic_form(averages.estimates[known], variance, covariance) / count
        method, notes = f"Wald test, {covariance.label}", (*covariance.notes, *notes)
        if not self.estimator.effective:
            return Test(statistic, count, covariance.df, null, method, notes)
        (product,) = scores.products
        influence = product.influence[:, known]
        root = np.linalg.cholesky(influence.T @ _cross_products(scores) @ influence)
        whitened = ScoreProduct(product.residual, influence @ np.linalg.inv(root).T)
        hotelling_df = self.estimator.joint_df(replace(scores, products=(whitened,), bread=np.eye(count)))
        df = hotelling_df - count + 1
        if not df >= FEWEST_DF:
            raise NotEstimable(
                f"There is no test of whether {null}: it rests on about {hotelling_df + 1:.1f} clusters, too few for "
                f"{count} leads. Test fewer, with leads=."
            )
        return Test(statistic * df / hotelling_df, count, df, null, method, notes)

    def _averages(self, groups: np.ndarray, terms: list[str]) -> tuple[Averages, Scores]:
        most = min(MOST_AVERAGES, max(_MOST_VALUES // self.fit.effects.layout.height, 1))
        if len(terms) > most:
            raise FwlError(
                f"That makes {len(terms):,} averages, and on this data the limit is {most:,}. Use coarser periods, or "
                "choose event times with leads= and lags=."
            )
        weights = self.panel.weights
        residuals, unseen = self._residuals
        scores = scores_of_averages(
            self.fit, self.panel.sample, groups=groups, weights=weights, residuals=residuals, rank=self._parameters
        )
        covariance = self.estimator.compute(scores)
        if self.estimator.effective:
            covariance = _allowing_for(unseen, covariance, scores)
        elif unseen.any():
            covariance = covariance.noting(
                f"Under vcov='{self.estimator.kind}' a cluster that is alone in its cohort, or is a period's only "
                "comparison, adds no error, so standard errors are too small. Leave vcov out to allow for it."
            )
        estimates = np.bincount(groups, weights * self.fit.gaps)[1:] / np.bincount(groups, weights)[1:]
        covariance = self._only_supported(covariance, terms)
        return Averages(terms=terms, estimates=estimates, rows=np.bincount(groups)[1:], covariance=covariance), scores

    @cached_property
    def _parameters(self) -> int:
        """What the factor of CR1 counts: the fit's parameters, and the means of targets that it did not fit."""
        if self.estimator.kind != "cr1":
            return 0
        estimate = self.fit.estimate
        means = 0 if self.fit.fitted is None else len(np.unique(self.peers[self.targets]))
        return counted_parameters(Scores.of(estimate), estimate.design.sample.levels(self.estimator.keys)) + means

    @cached_property
    def _residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """What stands for each row's error, and the rows for whose error nothing does."""
        panel, gaps, targets = self.panel, self.fit.gaps, self.targets
        rows = WeightedClusters(panel.weights, [panel.sample.partition().codes(levels) for levels in self.clusters])
        by_unit = all(levels.key == panel.study.unit for levels in self.clusters)
        kept = rows.kept(self.peers, one_row_each=by_unit and not panel.has_repeats)
        alone, is_comparison = kept == 0, self.peers < panel.adoption.never
        residuals = gaps - rows.means(gaps, self.peers) * targets
        if np.abs(residuals).max() <= self._noise:
            residuals[:] = 0.0
        if not self.estimator.effective:
            return residuals, alone & (targets | is_comparison)
        kept[alone] = 1.0
        residuals /= np.sqrt(kept * self._kept_by_further_effects(rows))
        if (alone & targets).any():
            events = (panel.periods - panel.starts)[targets]
            residuals[alone & targets] = pooled_by_event(gaps[targets], events, rows.at(targets))[alone[targets]]
        return residuals, alone & is_comparison

    @property
    def _noise(self) -> float:
        """The rounding error of a gap."""
        design = self.fit.design
        of_fit = design.factor.noise @ np.abs(self.fit.estimate.residual) / np.sqrt(design.total_weight)
        return float(10 * of_fit + DOUBLE * np.abs(self.fit.gaps).max())

    def _kept_by_further_effects(self, rows: WeightedClusters) -> np.ndarray | float:
        """The share of each row's variance that is left by the effects beyond the unit and the time."""
        sample, further = self.panel.sample, self.panel.study.spec.effects[2:]
        if not further:
            return 1.0
        nested = nested_effects(sample, further, self.clusters)
        fitted = np.ones(sample.size, bool) if self.fit.fitted is None else self.fit.fitted
        kept = np.ones(sample.size)
        for levels in sample.levels([effect.key for effect in further if effect not in nested]):
            own = rows.at(fitted).kept(sample.partition().codes(levels)[fitted].astype(np.intp))
            kept[fitted] *= np.where(own > 0, own, 1.0)
        return kept

    def _only_supported(self, covariance: Covariance, terms: list[str]) -> Covariance:
        """The covariance under its name, without the variances that the data cannot show."""
        if self.estimator.effective:
            covariance = replace(covariance, label=covariance.label.replace("CR0", "leverage-adjusted,", 1))
        if not self._residuals[0].any():
            untested = np.ones(len(terms), bool)
            reason = "no residual is left from which to tell it"
        else:
            untested = np.isnan(covariance.each_df) | ~(covariance.matrix.diagonal() > 0)
            reason = "it rests on about one cluster, and nothing shows how much that varies by chance"
        if not untested.any():
            return covariance
        note = f"No standard error for {listing(np.array(terms)[untested], 4)}: {reason}."
        return covariance.without(untested, reason).noting(note)


def _cross_products(scores: Scores, rows: np.ndarray | None = None) -> np.ndarray:
    """The cross products of the scores' columns, in all rows or in some."""

    def work(blocks: Iterator[Block]) -> np.ndarray:
        size = scores.count + 1
        total = np.zeros((size, size))
        for block in blocks:
            values = block.values if rows is None else block.values[rows[block.range.start : block.range.stop]]
            total += values.T @ values
        return total

    return scores.swept.reduce(work)


def _allowing_for(unseen: np.ndarray, covariance: Covariance, scores: Scores) -> Covariance:
    """The covariance if rows whose error cannot be seen add as much, for their squared weights, as the others do."""
    if not unseen.any():
        return covariance
    every, seen = (_cross_products(scores, rows).diagonal()[:-1] for rows in (None, ~unseen))
    factors = np.sqrt(every * reciprocal(seen))

    def scaled(one: Covariance) -> Covariance:
        unrepaired = None if one.unrepaired is None else one.unrepaired * factors * factors[:, None]
        matrix = one.matrix * factors * factors[:, None]
        return replace(one, matrix=matrix, unrepaired=unrepaired, ways=tuple(map(scaled, one.ways)))

    return scaled(covariance)
