"""One regression's gaps, and their averages over any groups of rows, with a covariance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fwl.errors import FwlError, NotEstimable, listing
from fwl.inference.covariance.cancelling import is_rounding
from fwl.inference.covariance.clustered import Clustered, cluster_levels, counted_parameters
from fwl.inference.covariance.effective_clusters import FEWEST_DF
from fwl.inference.covariance.estimator import Covariance
from fwl.inference.hypotheses.restrictions import Restrictions
from fwl.inference.hypotheses.test import Test
from fwl.inference.hypotheses.wald import quadratic_form, restricted_variance
from fwl.inference.scores import ScoreProduct, Scores
from fwl.inference.table import CoefficientTable
from fwl.linalg.arrays import reciprocal
from fwl.models.staggered.counterfactual import Counterfactual
from fwl.models.staggered.influence import scores_of_averages
from fwl.models.staggered.panel import StaggeredPanel
from fwl.models.staggered.residuals import RowErrors, row_errors
from fwl.projection.reader import Block
from fwl.sample.partition import Levels

# The most averages at once, and the most values in their table of effects.
_MOST_AVERAGES, _MOST_VALUES = 1000, 100_000_000


@dataclass(frozen=True, kw_only=True)
class Averages:
    """The average gap in each of some groups of rows."""

    terms: list[str]
    estimates: np.ndarray
    rows: np.ndarray  # how many each group has
    covariance: Covariance
    origins: tuple[tuple[Comparison, np.ndarray], ...]  # each regression behind them in turn, and its rows' groups

    @property
    def table(self) -> CoefficientTable:
        """A row for each group."""
        errors = np.sqrt(self.covariance.matrix.diagonal())
        return CoefficientTable(terms=self.terms, estimates=self.estimates, errors=errors, df=self.covariance.each_df)

    def test(self, restrictions: Restrictions) -> Test:
        """The Wald test of independent restrictions, whose terms must all come from one regression."""
        matrix, first = restrictions.matrix, 0
        for comparison, groups in self.origins:
            own = slice(first, first + int(groups.max()))
            if np.count_nonzero(matrix[:, own]) == np.count_nonzero(matrix):
                return comparison.test(groups, self.terms[own], restrictions._replace(matrix=matrix[:, own]))
            first = own.stop
        raise NotEstimable(
            f"There is no test of '{restrictions.null}': under imputation, leads and later effects come from two "
            "regressions. Test them apart, as 'event < 0' and 'event >= 0', or use method='sun-abraham'."
        )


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

    @property
    def fits_targets(self) -> bool:
        """Whether the regression holds the targets too, with effects of their own. Otherwise it imputes them."""
        return self.fit.fitted is None

    @cached_property
    def clusters(self) -> list[Levels]:
        """The clusters of each way."""
        return cluster_levels(self.panel.sample, self.estimator.keys)

    def averages(self, groups: np.ndarray, terms: list[str]) -> Averages:
        """The average gap in groups of targets, which are numbered from 1. Other rows have 0."""
        return self._averages(groups, terms)[0]

    def test(self, groups: np.ndarray, terms: list[str], restrictions: Restrictions) -> Test:
        """The Wald test of independent restrictions on some averages."""
        averages, scores = self._averages(groups, terms)
        return self._wald(averages, scores, restrictions, self._errors.kept)

    def test_leads(self, groups: np.ndarray, terms: list[str], null: str) -> Test:
        """The Wald test that the averages are all zero. One that has no standard error is left out."""
        averages, scores = self._averages(groups, terms)
        notes, known = averages.covariance.notes, averages.table.errors > 0
        if not known.any():
            raise NotEstimable(f"There is no test of whether {null}. {' '.join(notes)}")
        # Here the cohorts share their peers, so their means cost next to no degrees of freedom.
        restrictions = Restrictions(np.eye(len(terms))[known], np.zeros(known.sum()), null)
        test = self._wald(averages, scores, restrictions, kept=None)
        return replace(test, notes=(*notes, *test.notes))

    def _wald(self, averages: Averages, scores: Scores, restrictions: Restrictions, kept: np.ndarray | None) -> Test:
        """Hotelling's test. By `kept`, a cohort of n clusters counts as n - 1 of them, since its mean uses one."""
        matrix, values, null = restrictions
        covariance, count = averages.covariance, len(matrix)
        variance, notes = restricted_variance(covariance, matrix)
        statistic = quadratic_form(matrix @ averages.estimates - values, variance, covariance) / count
        method = f"Wald test, {covariance.label}"
        if not self.estimator.effective:
            return Test(statistic, count, covariance.df, null, method, notes)
        (product,) = scores.products
        influence = product.influence @ matrix.T
        root = np.linalg.cholesky(influence.T @ _cross_products(scores) @ influence)
        whitened = ScoreProduct(product.residual, influence @ np.linalg.inv(root).T)
        hotelling_df = self.estimator.joint_df(replace(scores, products=(whitened,), bread=np.eye(count)))
        if kept is not None:
            inflated = whitened.influence.T @ _cross_products(scores, 1 / kept) @ whitened.influence
            hotelling_df *= count / float(np.trace(inflated))
        df = hotelling_df - count + 1
        if not df >= FEWEST_DF:
            raise NotEstimable(
                f"There is no test of '{null}': it rests on about {hotelling_df + 1:.1f} clusters, too few for "
                f"{count} restrictions. Test fewer, as pretrend does with leads=."
            )
        return Test(statistic * df / hotelling_df, count, df, null, method, notes)

    def _averages(self, groups: np.ndarray, terms: list[str]) -> tuple[Averages, Scores]:
        most = min(_MOST_AVERAGES, max(_MOST_VALUES // self.fit.effects.layout.height, 1))
        if len(terms) > most:
            raise FwlError(
                f"That makes {len(terms):,} averages, and on this data the limit is {most:,}. Use coarser periods, or "
                "choose event times with leads= and lags=."
            )
        weights = self.panel.weights
        residuals, unseen, _ = self._errors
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
        covariance = self._only_supported(covariance, scores, terms)
        rows, origins = np.bincount(groups)[1:], ((self, groups),)
        return Averages(terms=terms, estimates=estimates, rows=rows, covariance=covariance, origins=origins), scores

    @cached_property
    def _parameters(self) -> int:
        """What the factor of CR1 counts: the fit's parameters, and the means of targets that it did not fit."""
        if self.estimator.kind != "cr1":
            return 0
        estimate = self.fit.estimate
        means = 0 if self.fits_targets else len(np.unique(self.peers[self.targets]))
        return counted_parameters(Scores.of(estimate), estimate.design.sample.levels(self.estimator.keys)) + means

    @cached_property
    def _errors(self) -> RowErrors:
        return row_errors(
            self.panel, self.fit, self.clusters, targets=self.targets, peers=self.peers, scaled=self.estimator.effective
        )

    def _only_supported(self, covariance: Covariance, scores: Scores, terms: list[str]) -> Covariance:
        """The covariance under its name, without the variances that the data cannot show."""
        if self.estimator.effective:
            covariance = replace(covariance, label=covariance.label.replace("CR0", "leverage-adjusted,", 1))
        residuals = self._errors.residuals
        if not residuals.any():
            untested = np.ones(len(terms), bool)
            reason = "no residual is left from which to tell it"
        else:
            classical = scores.bread.diagonal() * (self.panel.weights @ np.square(residuals)) / len(residuals)
            untested = np.isnan(covariance.each_df) | is_rounding(covariance.matrix.diagonal(), classical)
            reason = "it rests on about one cluster, and nothing shows how much that varies by chance"
        if not untested.any():
            return covariance
        note = f"No standard error for {listing(np.array(terms)[untested], 4)}: {reason}."
        return covariance.without(untested, reason).noting(note)


def _cross_products(scores: Scores, factors: np.ndarray | None = None) -> np.ndarray:
    """The cross products of the scores' columns, with each row counted so many times."""

    def work(blocks: Iterator[Block]) -> np.ndarray:
        total = np.zeros((scores.count + 1,) * 2)
        for block in blocks:
            total += block.gram(None if factors is None else np.sqrt(factors[block.range.start : block.range.stop]))
        return total

    return scores.swept.reduce(work)


def _allowing_for(unseen: np.ndarray, covariance: Covariance, scores: Scores) -> Covariance:
    """The covariance if the errors that no residual shows add as much, for their squared weights, as the others do."""
    if not unseen.any():
        return covariance
    every, seen = (_cross_products(scores, rows).diagonal()[:-1] for rows in (None, 1.0 - unseen))
    factors = np.sqrt(every * reciprocal(seen))

    def scaled(one: Covariance) -> Covariance:
        unrepaired = None if one.unrepaired is None else one.unrepaired * factors * factors[:, None]
        matrix = one.matrix * factors * factors[:, None]
        return replace(one, matrix=matrix, unrepaired=unrepaired, ways=tuple(map(scaled, one.ways)))

    return scaled(covariance)
