"""One signal's slope over all groups, and its standard error."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fwl.columns.column import Column
from fwl.errors import NotEstimable
from fwl.estimation.identify import estimate_model
from fwl.estimation.roles import design_with_roles
from fwl.inference.covariance.cancelling import is_rounding
from fwl.inference.covariance.cluster_sums import ClusterTotals
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.estimator import Covariance, Estimator, Iid, iid_covariance
from fwl.inference.covariance.long_run import LongRun
from fwl.inference.covariance.reliable import covariance_of
from fwl.inference.covariance.serial import DriscollKraay, bartlett
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.engine import project
from fwl.projection.grouped.moments import Moments
from fwl.projection.grouped.rescaling import OK
from fwl.projection.grouped.signal import Signal
from fwl.projection.grouped.subsets import Scope, SignalRows, drop_singletons, profile, restrict, translated
from fwl.sample.cells import cells_of
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample

EXACT, CANCELLED = "the fit is exact", "the scores cancel under this covariance"
ONE_CLUSTER = "it rests on about one cluster"
# Where less of the outcome than this is left, the difference of sums that gives it has lost too many digits ...
_NEARLY_EXACT = 1e-4
# ... and where less than this is left, all of them.
_EXACT = 1e-12


class Slope(NamedTuple):
    """An estimate, and why it has no test if it has none."""

    estimate: float = np.nan
    error: float = np.nan
    df: float = np.nan
    status: str = OK
    overlap: int = 1  # the periods that each outcome was taken to span

    @classmethod
    def under(cls, estimate: float, covariance: Covariance) -> Slope:
        """With the error and degrees of freedom of a covariance's last estimate."""
        error, df = float(np.sqrt(covariance.matrix[-1, -1])), float(covariance.each_df[-1])
        if not error > 0:
            return cls(estimate, status=EXACT if error == 0 else " ".join(covariance.notes) or CANCELLED)
        return cls(estimate, error, df, ONE_CLUSTER if np.isnan(df) else OK)


@dataclass(frozen=True)
class Pooler:
    """Gives each signal's slope and its error: from the groups' moments if they settle it, else by a fit."""

    sample: Sample
    grouped: GroupedDesign
    estimator: Estimator
    long_run: LongRun | None  # if it finds overlap, it overrides the estimator; None if the user chose the estimator

    def slope(self, signal: Signal, moments: Moments, periods: np.ndarray) -> Slope:
        """`moments` are the signal's own, by group in time order, with zeros for a group that is not used."""
        xx, yy = moments.xx.sum(), moments.yy.sum()
        estimate = float(moments.xy.sum() / xx)
        if yy == 0:
            return Slope(estimate, status="the outcome is spanned by the controls and effects")
        rss, scores = yy - estimate**2 * xx, (moments.xy - estimate * moments.xx) / xx
        varies = moments.xx > 0
        if self.long_run and self.long_run.overlaps and rss <= _EXACT * yy:
            return Slope(estimate, status=EXACT)
        if self.long_run and rss > _EXACT * yy and self.long_run.overlap_in(scores[varies]) > 1:
            found = self.long_run.of_sum(scores[varies], periods[varies])
            if np.isnan(found.error):
                return Slope(estimate, status="too few periods for the horizon")
            return Slope(estimate, found.error, found.df, OK, found.overlap)
        if self._clusters_are_groups and varies.sum() < 2:
            return Slope(estimate, status="it varies in only one cluster")
        covariance = self._from_moments(moments, scores, rss, periods) if rss > _NEARLY_EXACT * yy else None
        if covariance is None:
            return self._fitted(signal, int(moments.control_rank.sum()), estimate)
        if is_rounding(covariance.matrix[0], rss / xx / moments.rows.sum()):
            return Slope(estimate, status=CANCELLED)
        return Slope.under(estimate, covariance)

    @property
    def _clusters_are_groups(self) -> bool:
        estimator, groups = self.estimator, set(self.grouped.model.by)
        return isinstance(estimator, Clustered) and [set(key) for key in estimator.clusters] == [groups]

    def _from_moments(self, moments: Moments, scores: np.ndarray, rss: float, periods: np.ndarray) -> Covariance | None:
        """The covariance, if it needs only each group's sum of scores."""
        estimator, model, xx = self.estimator, self.grouped.model, moments.xx.sum()
        used = moments.rows > moments.singletons
        nobs, groups = (moments.rows - moments.singletons).sum(), int(used.sum())
        columns = moments.control_rank.sum() + 1
        rank = columns + moments.absorbed_rank.sum()  # NaN where that of the effects was not counted
        if isinstance(estimator, Iid) and nobs > rank:
            return iid_covariance(np.array([[1 / xx]]), rss=rss, nobs=nobs, rank=rank)
        if isinstance(estimator, Clustered) and self._clusters_are_groups and not any(e.slopes for e in model.effects):
            masses = moments.fitted_weight
            totals = ClusterTotals.of(scores[:, None], moments.xx[:, None] / xx, masses / masses.max())
            # The effects are nested in the clusters, so that they count as one parameter.
            parameters = columns + bool(self.grouped.rules.effects)
            return estimator.from_totals([totals], None, sizes=[groups], nobs=nobs, parameters=parameters)
        if isinstance(estimator, DriscollKraay) and self.long_run and self.long_run.lags and nobs > rank:
            lags = self.long_run.lags
            if (moments.xx > 0).sum() > lags:
                meat = bartlett(scores[:, None], periods, lags)
                return estimator.from_meat(meat, name="Driscoll-Kraay", periods=groups, lags=lags, nobs=nobs, rank=rank)
        return None

    def _fitted(self, signal: Signal, control_rank: int, estimate: float) -> Slope:
        """Run the core on the signal's rows. Controls that vary by group are first taken out of both sides."""
        grouped, scope = self.grouped, Scope(self.sample)
        choice = SignalRows(grouped, signal, np.ones(len(grouped.sizes), bool))
        controls: tuple[Column, ...]
        outcome: Column
        if grouped.model.by:
            controls, (focal, outcome) = (), self._residualised(signal)
        else:
            controls, (outcome,), ((_, focal),) = grouped.controls, grouped.outcome, profile(scope, [choice])
        sample = drop_singletons(restrict(scope, choice, [focal, outcome])[0])
        if grouped.model.by and grouped.rules.effects:
            cells_of(sample)
            sample.hold({})  # the two sides are made from the ids, so every pass must read them
        design, roles = design_with_roles(
            sample,
            grouped.rules.effects,
            intercept=grouped.model.intercept,
            controls=translated(controls, sample),
            focal=[focal],
            outcome=outcome,
        )
        if grouped.model.by:
            design = replace(design, removed_rank=control_rank)
        try:
            regression = estimate_model(design, roles).estimate
            return Slope.under(float(regression.coefficients[-1]), covariance_of(regression, self.estimator))
        except NotEstimable as refusal:  # the signal's own trouble, such as too few clusters; the rest stops all
            return Slope(estimate, status=str(refusal))

    def _residualised(self, signal: Signal) -> tuple[Signal, Signal]:
        """The signal and the outcome, each net of the controls and effects on the signal's rows."""
        (outcome,), parts, weight = self.grouped.outcome, self.sample.scans, self.grouped.rules.weight

        def where_present(partition: SamplePartition) -> np.ndarray:
            size = partition.values.table.size
            return np.where(np.isfinite(signal.window(partition, 0, size)), outcome.window(partition, 0, size), np.nan)

        both = [signal, Signal(outcome.name, read=where_present, reads=(*signal.reads, *outcome.variables))]
        projected = project(self.sample, replace(self.grouped, outcome=()), both, residuals=True)
        job, ready = projected.job, projected.residuals

        def residuals(subset: SamplePartition) -> np.ndarray:
            whole = SamplePartition(subset.values, subset.position, parts[subset.position].mask(), weight)
            return job.residuals(whole)

        def side(j: int) -> Signal:
            if ready is not None:
                return Signal(both[j].name, fixed=ready[j])
            return Signal(
                both[j].name,
                read=lambda partition: partition.remember(residuals, lambda: residuals(partition))[j],
                reads=tuple(job.variables),
            )

        return side(0), side(1)
