"""Which rows each method compares with which."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fwl.data.ids import factorize
from fwl.errors import NotEstimable
from fwl.formula.spec import key_name
from fwl.inference.covariance.clustered import Clustered
from fwl.models.staggered.comparison import Comparison
from fwl.models.staggered.counterfactual import fit_on_rows, fit_with_cells
from fwl.models.staggered.panel import StaggeredPanel

# Reasons for which a row is left out.
SWITCHED_OFF = "after the treatment switched off"
ALWAYS_TREATED = "in units with no untreated row"
NO_COMPARISON = "in periods with no comparison"
UNDATED = "in units whose cohort is unknown"
UNIDENTIFIED = "with no identified untreated outcome"

Method = Callable[[StaggeredPanel, Clustered], Comparison]


def compare(method: Method, panel: StaggeredPanel, estimator: Clustered) -> Comparison:
    """A method's comparison, without the targets whose untreated outcome is not identified."""
    while True:
        comparison = method(panel, estimator)
        lost = comparison.fit.unidentified() & comparison.targets
        if not lost.any():
            return comparison
        if np.array_equal(lost, comparison.targets):
            raise NotEstimable(
                "No untreated outcome is identified: the effects and controls cannot be told from the treatment. "
                "Leave out any that varies only among the treated, or with their cohort and period."
            )
        panel = comparison.panel.keeping(~lost, UNIDENTIFIED)


def imputation(panel: StaggeredPanel, estimator: Clustered) -> Comparison:
    """Borusyak, Jaravel and Spiess: the treated rows against a fit to all the untreated ones."""
    panel = _comparable(panel)
    fit = fit_on_rows(panel.study.spec, panel.sample, ~panel.treated)
    # A unit's only untreated row says nothing of its period, so it is no peer of the comparison rows.
    has_one = np.bincount(panel.units, ~panel.treated) == 1
    peers = _cohort_periods(panel, panel.treated | has_one.take(panel.units) if has_one.any() else panel.treated)
    return Comparison(panel=panel, fit=fit, targets=panel.treated, peers=peers, estimator=estimator)


def sun_abraham(panel: StaggeredPanel, estimator: Clustered) -> Comparison:
    """Sun and Abraham: each cohort in each period against its base period and the cohorts that are never treated."""
    panel = _comparable(panel.keeping(panel.is_dated, UNDATED))
    targets = panel.in_treated_cohort & ~panel.is_base
    peers = _cohort_periods(panel, panel.in_treated_cohort)
    fit = fit_with_cells(panel.study.spec, panel.sample, peers * targets, _effect_name("cohort and period", panel))
    return Comparison(panel=panel, fit=fit, targets=targets, peers=peers, estimator=estimator)


def by_event_alone(events: np.ndarray, purpose: str) -> Method:
    """The regression with an effect for each event time, whatever the cohort.

    `events` has a code for each of the data's rows, and 0 for comparison rows. `purpose` tells it from other codes.
    """

    def method(panel: StaggeredPanel, estimator: Clustered) -> Comparison:
        cells = panel.in_sample(events)
        fit = fit_with_cells(panel.study.spec, panel.sample, cells, _effect_name(purpose, panel))
        peers = np.where(cells > 0, panel.adoption.never + cells, panel.periods)
        return Comparison(panel=panel, fit=fit, targets=cells > 0, peers=peers, estimator=estimator)

    return method


def _effect_name(purpose: str, panel: StaggeredPanel) -> str:
    """A name for a derived column. Rows only ever leave a panel, so their number tells its versions apart."""
    return f"({purpose} in {panel.sample.size} rows)"


def _cohort_periods(panel: StaggeredPanel, rows: np.ndarray) -> np.ndarray:
    """A code for each cohort and period among some rows. The others have their period, which is below any of those."""
    never = panel.adoption.never
    codes = (panel.starts + 1) * never
    codes += panel.periods
    if never**2 > panel.sample.size:  # most codes would be unused
        codes = never + factorize(codes).compact().codes.astype(np.intp)
    return np.where(rows, codes, panel.periods)


def _comparable(panel: StaggeredPanel) -> StaggeredPanel:
    """The panel less the units and the periods in which every row is treated. Some treated row must be left."""
    study, untreated = panel.study, ~panel.treated
    has_unit, has_period = panel.units_with(untreated), panel.periods_with(untreated)
    with_unit = has_unit.take(panel.units)
    if not (panel.treated & with_unit & has_period.take(panel.periods)).any():
        raise NotEstimable(f"'{study.treatment_name}' has no effect to estimate: {_why_none(panel, with_unit)}")
    panel = panel.keeping(with_unit, ALWAYS_TREATED)
    return panel.keeping(has_period.take(panel.periods), NO_COMPARISON)


def _why_none(panel: StaggeredPanel, with_untreated_row: np.ndarray) -> str:
    unit = key_name(panel.study.unit)
    if not panel.treated.any():
        return "no row in use is treated."
    if not (panel.treated & with_untreated_row).any():
        return (
            f"no '{unit}' is seen both before and after it adopts. The treatment must be 1 only from adoption on, as "
            "treat:post is. In repeated cross-sections, the unit is the group that adopts."
        )
    return f"every '{unit}' is treated as soon as any is, so there is nothing to compare with."
