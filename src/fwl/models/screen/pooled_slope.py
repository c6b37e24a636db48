"""One signal's slope over all groups, and its standard error."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fwl.columns.carrying import carried_over
from fwl.columns.column import Column
from fwl.errors import NotEstimable
from fwl.estimation.identify import estimate_model
from fwl.estimation.roles import design_with_roles
from fwl.inference.covariance.bartlett import bartlett
from fwl.inference.covariance.cancelling import is_rounding
from fwl.inference.covariance.cluster_sums import ClusterTotals
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.estimator import Covariance, Iid, iid_covariance
from fwl.inference.covariance.reliable import covariance_of
from fwl.inference.covariance.serial import DriscollKraay
from fwl.kernels.group_solve import Moments
from fwl.models.screen.clusters import ScreenClusters, SignalScores
from fwl.models.screen.errors import ScreenErrors
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.engine import project
from fwl.projection.grouped.signal import Signal
from fwl.projection.grouped.status import Status
from fwl.projection.grouped.subsets import SignalRows, profile, subset_of
from fwl.sample.cells import cells_of
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample

# Where less of the outcome than this is left, the difference of sums that gives it has lost too many digits ...
_NEARLY_EXACT = 1e-4
# ... and where less than this is left, all of them.
_EXACT = 1e-12


class Slope(NamedTuple):
    """An estimate, and why it has no test if it has none."""

    estimate: float = np.nan
    error: float = np.nan
    df: float = np.nan
    status: Status | str = Status.OK  # text is a refusal or a covariance's note
    overlap: int = 1  # the periods that each outcome was taken to span

    @classmethod
    def under(cls, estimate: float, covariance: Covariance) -> Slope:
        """With the error and degrees of freedom of a covariance's last estimate."""
        error, df = float(np.sqrt(covariance.matrix[-1, -1])), float(covariance.each_df[-1])
        if error == 0:
            return cls(estimate, status=Status.EXACT)
        if np.isnan(error):
            return cls(estimate, status=" ".join(covariance.notes) or Status.CANCELLED)
        return cls(estimate, error=error, df=df, status=Status.RESTS_ON_ONE_CLUSTER if np.isnan(df) else Status.OK)


@dataclass(frozen=True, kw_only=True)
class Pooler:
    """Gives each signal's slope and its error: from the sums by group or cluster if they settle it, else by a fit."""

    sample: Sample
    grouped: GroupedDesign
    errors: ScreenErrors
    periods: np.ndarray  # the groups' positions in time, in rising order
    clusters: ScreenClusters | None  # if scores are summed by other clusters than the groups

    def slope(self, signal: Signal, moments: Moments, by_cluster: SignalScores | None) -> Slope:
        """`moments` are the signal's own, by group in time order, with zeros for a group that is not used."""
        xx, yy = moments.xx.sum(), moments.yy.sum()
        estimate = float(moments.xy.sum() / xx)
        if yy == 0:
            return Slope(estimate, status=Status.OUTCOME_SPANNED)
        rss = yy - estimate**2 * xx
        scores = (moments.xy - estimate * moments.xx) / xx
        varies = moments.xx > 0

        long_run, is_exact = self.errors.long_run, rss <= _EXACT * yy
        if self.errors.by_default and is_exact and long_run.overlaps:
            return Slope(estimate, status=Status.EXACT)
        if self.errors.by_default and not is_exact and long_run.overlap_in(scores[varies]) > 1:
            found = long_run.of_sum(scores[varies], self.periods[varies])
            if np.isnan(found.error):
                return Slope(estimate, status=Status.SHORT_FOR_HORIZON)
            return Slope(estimate, error=found.error, df=found.df, overlap=found.overlap)

        if self._clusters_are_groups and varies.sum() < 2:
            return Slope(estimate, status=Status.VARIES_IN_ONE_CLUSTER)
        if not rss > _NEARLY_EXACT * yy:
            covariance = None
        elif self.clusters and by_cluster:
            covariance = self.clusters.covariance(by_cluster, moments, estimate=estimate, rss=rss)
        else:
            covariance = self._from_moments(moments, scores, rss)
        if covariance is None:
            try:
                return self._fitted(signal, control_rank=int(moments.control_rank.sum()))
            except NotEstimable as refusal:  # the signal's own trouble, such as too few clusters; the rest stops all
                return Slope(estimate, status=str(refusal))
        if is_rounding(covariance.matrix[0], rss / xx / moments.rows.sum()):
            return Slope(estimate, status=Status.CANCELLED)
        return Slope.under(estimate, covariance)

    @property
    def _clusters_are_groups(self) -> bool:
        return self.errors.clusters_only_by(self.grouped.model.by)

    def _from_moments(self, moments: Moments, scores: np.ndarray, rss: float) -> Covariance | None:
        """The covariance, if it needs only each group's sum of scores."""
        estimator, xx = self.errors.estimator, moments.xx.sum()
        nobs = (moments.rows - moments.singletons).sum()
        groups = int(np.count_nonzero(moments.rows > moments.singletons))
        columns = moments.control_rank.sum() + 1
        rank = columns + moments.absorbed_rank.sum()  # NaN where that of the effects was not counted

        if isinstance(estimator, Iid) and nobs > rank:
            return iid_covariance(np.array([[1 / xx]]), rss=rss, nobs=nobs, rank=rank)

        has_slopes = any(effect.slopes for effect in self.grouped.model.effects)
        if isinstance(estimator, Clustered) and self._clusters_are_groups and not has_slopes:
            masses = moments.fitted_weight / moments.fitted_weight.max()
            totals = ClusterTotals.of(scores[:, None], moments.xx[:, None] / xx, masses)
            # The effects are nested in the clusters, so that they count as one parameter.
            parameters = columns + bool(self.grouped.rules.effects)
            return estimator.from_totals([totals], None, sizes=[groups], nobs=nobs, parameters=parameters)

        lags = self.errors.long_run.lags if self.errors.by_default else None
        if isinstance(estimator, DriscollKraay) and lags and nobs > rank and np.count_nonzero(moments.xx > 0) > lags:
            meat = bartlett(scores[:, None], self.periods, lags)
            return estimator.from_meat(meat, name="Driscoll-Kraay", periods=groups, lags=lags, nobs=nobs, rank=rank)
        return None

    def _fitted(self, signal: Signal, *, control_rank: int) -> Slope:
        """Run a regression on the signal's rows. Controls that vary by group are first taken out of both sides."""
        grouped = self.grouped
        rows = SignalRows(grouped, signal, np.ones(len(grouped.sizes), bool))
        controls: tuple[Column, ...] = ()
        outcome: Column
        if grouped.model.by:
            focal, outcome = _both_residualised(self.sample, grouped, signal)
        else:
            controls, outcome = grouped.controls, grouped.outcome[0]
            focal = profile(self.sample, [rows])[0].signal
        sample = subset_of(self.sample, rows, [focal, outcome]).sample
        if grouped.model.by and grouped.rules.effects:
            cells_of(sample)
            sample.hold({})  # the two sides are made from the ids, so every pass must read them
        design, roles = design_with_roles(
            sample,
            grouped.rules.effects,
            intercept=grouped.model.intercept,
            controls=carried_over(controls, sample),
            focal=[focal],
            outcome=outcome,
        )
        if grouped.model.by:
            design = replace(design, removed_rank=control_rank)
        estimate = estimate_model(design, roles).estimate
        return Slope.under(float(estimate.coefficients[-1]), covariance_of(estimate, self.errors.estimator))


def where_present(outcome: Column, signal: Signal) -> Signal:
    """An outcome as a signal that has another's gaps."""

    def read(partition: SamplePartition) -> np.ndarray:
        size = partition.values.table.size
        return np.where(np.isfinite(signal.window(partition, 0, size)), outcome.window(partition, 0, size), np.nan)

    return Signal(outcome.name, read=read, reads=(*signal.reads, *outcome.variables))


def _both_residualised(sample: Sample, grouped: GroupedDesign, signal: Signal) -> tuple[Signal, Signal]:
    """A signal and the outcome, each net of the controls and effects on the signal's rows."""
    (outcome,), scans, weight = grouped.outcome, sample.scans, grouped.rules.weight
    sides = [signal, where_present(outcome, signal)]
    projected = project(sample, replace(grouped, outcome=()), sides, residuals=True)
    projector, ready = projected.projector, projected.residuals

    def residuals(subset: SamplePartition) -> np.ndarray:
        # The projector numbers groups and cells as the whole panel does.
        whole = SamplePartition(subset.values, subset.position, scans[subset.position].mask(), weight)
        return projector.residuals(whole)

    def residualised(j: int) -> Signal:
        if ready is not None:
            return Signal(sides[j].name, fixed=ready[j])
        return Signal(
            sides[j].name,
            read=lambda subset: subset.remember(residuals, lambda: residuals(subset))[j],
            reads=tuple(projector.variables),
        )

    return residualised(0), residualised(1)
