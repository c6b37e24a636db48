"""One signal's slope over all groups, and its standard error."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from fwl.errors import FwlError
from fwl.estimation.design import Design, design_of
from fwl.estimation.model import estimate_model
from fwl.inference.cluster import Clustered
from fwl.inference.covariance import Estimator, Iid, covariance_of
from fwl.inference.result import Result
from fwl.model.cells import cells_of
from fwl.model.chunk import Chunk
from fwl.model.columns import Column
from fwl.model.sample import Sample
from fwl.model.spec import Spec
from fwl.signals.columns import Signal
from fwl.signals.engine import project
from fwl.signals.finish import OK
from fwl.signals.moments import Moments
from fwl.signals.panel import Plan
from fwl.signals.series import Serial
from fwl.signals.subsets import Choice, Scope, drop_singletons, profile, restrict, translated

EXACT, CANCELLED = "the fit is exact", "the scores cancel under this covariance"
# Where less of the outcome than this is left, the difference of sums that gives it has lost too many digits.
_NEARLY_EXACT = 1e-4


class Slope(NamedTuple):
    """An estimate, and why it has no standard error if it has none."""

    estimate: float = np.nan
    error: float = np.nan
    df: float = np.nan
    status: str = OK


@dataclass(frozen=True)
class Pooler:
    """Gives each signal's slope under one covariance: from the groups' moments if they settle it, else by a fit."""

    sample: Sample
    plan: Plan
    estimator: Estimator
    serial: Serial

    def slope(self, signal: Signal, moments: Moments, periods: np.ndarray) -> Slope:
        """`moments` are the signal's own, by group in time order, with zeros for a group that is not used."""
        xx, yy = moments.xx.sum(), moments.yy.sum()
        estimate = float(moments.xy.sum() / xx)
        rss, scores = yy - estimate**2 * xx, (moments.xy - estimate * moments.xx) / xx
        nobs, rank = (moments.rows - moments.singletons).sum(), moments.control_rank.sum() + 1
        if yy == 0:
            return Slope(estimate, status="the outcome is spanned by the controls and effects")
        if self.serial.horizon > 1:
            varies = moments.xx > 0
            if varies.sum() < self.serial.fewest:
                return Slope(estimate, status="too few periods for the horizon")
            exact = rss <= 1e-12 * yy
            return (
                Slope(estimate, status=EXACT)
                if exact
                else Slope(estimate, *self.serial.of_sum(scores[varies], periods))
            )
        if rss > _NEARLY_EXACT * yy:
            df = nobs - rank - moments.absorbed_rank.sum()
            if isinstance(self.estimator, Iid) and df > 0:
                return Slope(estimate, (rss / df / xx) ** 0.5, df)
            if self.by_group:
                count = int(np.count_nonzero(moments.rows > moments.singletons))
                if np.count_nonzero(moments.xx) < 2:
                    return Slope(estimate, status="it varies in only one cluster")
                # The effects are nested in the clusters, so that they count as one parameter.
                factor = (nobs - 1) / (nobs - rank - bool(self.plan.recipe.effects)) * count / (count - 1)
                variance = scores @ scores * (factor if getattr(self.estimator, "kind", "") == "cr1" else 1.0)
                noise = variance <= 1e-16 * rss / nobs / xx
                return Slope(estimate, status=CANCELLED) if noise else Slope(estimate, variance**0.5, count - 1)
        return self._fitted(signal, int(rank) - 1, estimate)

    @property
    def by_group(self) -> bool:
        """Whether the clusters are the groups."""
        estimator, model = self.estimator, self.plan.model
        if type(estimator) is not Clustered or any(effect.slopes for effect in model.effects):
            return False
        return [set(key) for key in estimator.clusters] == [set(model.by)]

    def _fitted(self, signal: Signal, control_rank: int, estimate: float) -> Slope:
        """Run the core on the signal's rows. Controls that vary by group are first taken out of both sides."""
        plan, scope = self.plan, Scope(self.sample)
        choice = Choice(plan, signal, np.ones(len(plan.sizes), bool))
        controls: tuple[Column, ...]
        outcome: Column
        if plan.model.by:
            controls, (focal, outcome) = (), self._residualised(signal)
        else:
            controls, (outcome,), ((_, focal),) = plan.controls, plan.outcome, profile(scope, [choice])
        sample = drop_singletons(restrict(scope, choice, [focal, outcome])[0])
        if plan.model.by and plan.recipe.effects:
            cells_of(sample)
            sample.hold({})  # the two sides are made from the ids, so every pass must read them
        spec = Spec("", plan.recipe.numbers[0], (), (), (), (), plan.recipe.effects, plan.model.intercept)
        design = design_of(spec, sample, [translated(controls, sample), [focal], [], []], outcome)
        if plan.model.by:
            design = _Residualised(
                **{f.name: getattr(design, f.name) for f in fields(design)}, control_rank=control_rank
            )
        try:
            model = estimate_model(design)
            result = Result(model, self.estimator, covariance_of(model.estimate, self.estimator))
        except FwlError as refusal:
            # Too few degrees of freedom, clusters or periods are the signal's own trouble. The rest would stop all.
            if not re.search("degrees of freedom|only one cluster|too few|identified", str(refusal)):
                raise
            return Slope(estimate, status=str(refusal))
        estimate, error, df = result.coefficients[-1], result.std_errors[-1], result.df[-1]
        if not error > 0:
            return Slope(estimate, status=EXACT if error == 0 else " ".join(result.covariance.notes) or CANCELLED)
        return Slope(estimate, error, df)

    def _residualised(self, signal: Signal) -> tuple[Signal, Signal]:
        """The signal and the outcome, each net of the controls and effects on the signal's rows."""
        (outcome,), parts, weight = self.plan.outcome, self.sample.parts, self.plan.recipe.weight

        def where_present(chunk: Chunk) -> np.ndarray:
            size = chunk.values.table.size
            return np.where(np.isfinite(signal.window(chunk, 0, size)), outcome.window(chunk, 0, size), np.nan)

        both = [signal, Signal(outcome.name, read=where_present, reads=(*signal.reads, *outcome.variables))]
        projected = project(self.sample, replace(self.plan, outcome=()), both, residuals=True)
        job, ready = projected.job, projected.residuals

        def residuals(subset: Chunk) -> np.ndarray:
            whole = Chunk(subset.values, subset.position, parts[subset.position].mask(), weight)
            return job.residuals(whole)

        def side(j: int) -> Signal:
            if ready is not None:
                return Signal(both[j].name, fixed=ready[j])
            return Signal(
                both[j].name,
                read=lambda chunk: chunk.remember(residuals, lambda: residuals(chunk))[j],
                reads=tuple(job.variables),
            )

        return side(0), side(1)


@dataclass(frozen=True, eq=False)
class _Residualised(Design):
    """A design whose columns are already net of controls, which still cost their degrees of freedom."""

    control_rank: int

    @property
    def absorbed_rank(self) -> int:
        return super().absorbed_rank + self.control_rank
