"""`did` and its result."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fwl.api.did_results import AverageEffects, Bacon, EffectsBy
from fwl.api.keywords import knowing_other_names
from fwl.checks import flag, whole_number
from fwl.errors import NotEstimable, warn
from fwl.inference.covariance.named import Cluster, Vcov
from fwl.models.model_sample import SampleOptions
from fwl.models.staggered import events
from fwl.models.staggered.did import IMPUTATION, StaggeredEffect, fit_did
from fwl.sample.row_filter import Where

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fwl.api.fit import Fit
    from fwl.inference.hypotheses.test import Test
    from fwl.present.summary import Summary


class DiD(AverageEffects):
    """The average effect on the treated rows. Get one from `did`."""

    def __init__(self, record: StaggeredEffect) -> None:
        super().__init__(record, record.overall)

    def summary(self, level: float = 0.95) -> Summary:
        """The average effect, the units and rows behind it, and what was left out and why, as text to print."""
        from fwl.present.staggered import summarise

        return summarise(self._record, level)

    def by_event(self, *, leads: int | None = None, lags: int | None = None) -> EffectsBy:
        """The average effect at each number of periods since adoption, with terms such as `event::-2` and `event::0`.

        Args:
            leads: How many periods before adoption to show. By default five under imputation, where they are measured
                from all earlier periods, and all under Sun-Abraham.
            lags: The last event time to show. By default there is no limit.
        """
        record = self._record
        with record.reading():
            path = events.by_event(record.main, record.step, leads=_limit(leads, "leads"), lags=_limit(lags, "lags"))
        return self._along(path)

    def by_cohort(self) -> EffectsBy:
        """The average effect on the units that adopt at each time, with terms such as `cohort::2006`."""
        with self._record.reading():
            return self._along(events.by_cohort(self._record.main))

    def pretrend(self, leads: int = events.USUAL_LEADS) -> Test:
        """The joint test that there is no effect in the nearest `leads` periods before adoption."""
        record = self._record
        with record.reading():
            return events.pretrend(record.main, record.step, leads=whole_number(leads, "leads", least=1))

    def two_way(self) -> Fit:
        """The regression on the treatment with the same effects, which can mislead when effects differ or change."""
        from fwl.api.fit import Fit

        with self._record.reading():
            return Fit(self._record.two_way)

    def bacon(self) -> Bacon:
        """Goodman-Bacon's decomposition of the two-way estimate into comparisons of two cohorts. It needs balance."""
        with self._record.reading():
            _ = self._record.decomposition
        return Bacon(self._record)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        leads: int | None = None,
        lags: int | None = None,
        two_way: bool = True,
        level: float = 0.95,
        simultaneous: bool = False,
    ) -> Figure:
        """The effects by event time and their overall average, beside those of the two-way regression.

        `leads` and `lags` are as for `by_event`, and `simultaneous` as for `fwl.coefplot`.
        """
        from fwl.present.plots.canvas import figure_of
        from fwl.present.plots.staggered import axes_for, draw_event_study

        record, paths = self._record, [self.by_event(leads=leads, lags=lags)._path]
        simultaneous = flag(simultaneous, "simultaneous")
        with record.reading():
            if flag(two_way, "two_way"):
                shown = events.USUAL_LEADS if leads is None and record.method == IMPUTATION else leads
                try:
                    _ = record.two_way
                    paths.append(events.two_way_by_event(record.main, record.step, leads=shown, lags=lags))
                except NotEstimable:
                    warn("The two-way event study is not identified in these rows, so it is not drawn.")
            ax = axes_for(ax)
            draw_event_study(ax, record, paths, level=level, simultaneous=simultaneous)
        return figure_of(ax)

    def _along(self, path: events.EffectPath) -> EffectsBy:
        for note in path.averages.covariance.notes:
            warn(note)
        return EffectsBy(self._record, path)


def _limit(value: int | None, argument: str) -> int | None:
    return None if value is None else whole_number(value, argument, least=0)


@knowing_other_names
def did(
    formula: str,
    data: Any,
    *,
    method: str | None = None,
    controls: str | Iterable[str] | None = None,
    where: Where = None,
    unit: str | None = None,
    time: str | None = None,
    time_step: float | str | None = None,
    weights: str | None = None,
    weight_kind: str = "analytic",
    vcov: Vcov = None,
    cluster: Cluster = None,
    threads: int | None = None,
) -> DiD:
    """The average effect of a treatment that units adopt at different times, however it varies by unit and over time.

    Args:
        formula: `outcome ~ treatment | unit + time`, where the treatment is 0 or 1. In its place, `cohort(g)` names
            a column with each unit's time of adoption. Further terms are controls, and further effects are absorbed.
        data, controls, where, weights, weight_kind, threads: As for `regress`, but the data must fit in memory.
        method: `"imputation"` (Borusyak, Jaravel and Spiess), or `"sun-abraham"`. The default is imputation, unless
            the cohorts are written as fixest's `sunab(g, t)`.
        unit, time: Which effects are the unit and the time, if not the first and the second.
        time_step: One period of event time, where the times leave it open: a number, `"month"`, `"observed"`...
        vcov: By default the errors are clustered and corrected for small cohorts. `"cr0"` is the formula of R's
            didimputation, and `"cr1"` that of fixest.
        cluster: Groups of units. By default each unit is a cluster.
    """
    options = SampleOptions(
        weights=weights, weight_kind=weight_kind, threads=threads, where=where, time=time, time_step=time_step
    )
    return DiD(fit_did(formula, data, options, unit=unit, method=method, controls=controls, vcov=vcov, cluster=cluster))
