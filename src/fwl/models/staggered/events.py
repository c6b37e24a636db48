"""Average effects by event time and by cohort, and the test of trends before adoption."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl.columns.level_terms import LevelTerm, TermLevel
from fwl.data.ids import factorize
from fwl.data.raw import to_list
from fwl.errors import FwlError, NotEstimable
from fwl.inference.covariance.estimator import Covariance
from fwl.inference.hypotheses.test import Test
from fwl.models.staggered.comparison import Averages, Comparison
from fwl.models.staggered.methods import UNDATED, by_event_alone, compare
from fwl.models.staggered.panel import StaggeredPanel
from fwl.sample.time_steps import Step, settled

EVENT, COHORT = "event", "cohort"
# So many leads are tested, and shown under imputation, unless the user says.
USUAL_LEADS = 5


@dataclass(frozen=True, kw_only=True)
class EffectPath:
    """Averages along event times or cohorts."""

    averages: Averages
    levels: LevelTerm  # it also holds the event times that are only a base

    @property
    def values(self) -> list[Any]:
        """Each average's event time or cohort."""
        return [level.value for level in self.levels.levels if not level.is_base]


def event_times(panel: StaggeredPanel, step: Step | None) -> np.ndarray:
    """Each row's number of periods since its unit adopted. It means nothing in a unit that never does."""
    times = panel.adoption.times
    counts, length = settled(step, times).count(times)
    if len(np.unique(counts)) < len(counts) or ((counts - counts[0]) % length).any():
        raise FwlError(f"The times in '{times.name}' are not whole steps of {step} apart. Pass another time_step.")
    counts = (counts - counts[0]) // length
    return counts.take(panel.periods) - counts.take(panel.starts, mode="clip")


def by_cohort(main: Comparison) -> EffectPath:
    """The average effect on each cohort's treated rows."""
    panel = main.panel
    starts, groups = _grouped(panel.starts, _dated(panel, panel.treated))
    labels, times = to_list(panel.adoption.labels), panel.adoption.times
    levels = [_level(COHORT, labels[start], times.text(start)) for start in starts]
    return _path(COHORT, main.averages(groups, [level.name for level in levels]), levels)


def by_event(main: Comparison, step: Step | None, *, leads: int | None, lags: int | None) -> EffectPath:
    """The average effect at each event time from `-leads` to `lags`; None sets no limit."""
    panel, events = main.panel, event_times(main.panel, step)
    shown = _dated(panel, main.targets) & _within(events, leads, lags)
    averages, levels = _event_averages(main, events, shown)
    if main.fits_targets:
        bases = np.unique(events[panel.is_base & _within(events, leads, lags)])
        levels += [_level(EVENT, int(event), is_base=True) for event in np.setdiff1d(bases, events[shown])]
    elif (before := _leads_among_untreated(main, step, USUAL_LEADS if leads is None else leads)) is not None:
        lead_averages, lead_levels = _event_averages(before, event_times(before.panel, step), before.targets)
        averages, levels = _joined(lead_averages, averages), lead_levels + levels
    return _path(EVENT, averages, sorted(levels, key=lambda level: level.value))


def two_way_by_event(main: Comparison, step: Step | None, *, leads: int | None, lags: int | None) -> EffectPath:
    """`by_event` for the usual event study on the same rows, which gives all cohorts one effect at each event time."""
    panel = main.panel.keeping(main.panel.is_dated, UNDATED)
    _, cells = _grouped(event_times(panel, step), panel.in_treated_cohort & ~panel.is_base)
    method = by_event_alone(panel.sample.partition().spread(cells, 0), "event time")
    return by_event(compare(method, panel, main.estimator), step, leads=leads, lags=lags)


def pretrend(main: Comparison, step: Step | None, *, leads: int) -> Test:
    """The test that the nearest leads have no effect."""
    comparison = main if main.fits_targets else _leads_among_untreated(main, step, leads)
    if comparison is None or not (comparison.targets & ~comparison.panel.treated).any():
        raise NotEstimable("There is no test of trends: it needs units with at least two periods before they adopt.")
    events = event_times(comparison.panel, step)
    if comparison is main and main.estimator.effective:
        # If there is no effect the cohorts agree, so errors are measured among all of them, however small each is.
        _, by_time = _grouped(events, main.panel.in_treated_cohort)
        comparison = replace(main, peers=np.where(by_time > 0, main.panel.adoption.never + by_time, main.peers))
    before = comparison.targets & (events < 0)
    tested, groups = _grouped(events, before & (events >= np.unique(events[before])[-leads:][0]))
    span = f"times {tested[0]} to {tested[-1]}" if len(tested) > 1 else f"time {tested[0]}"
    return comparison.test_leads(
        groups, [_level(EVENT, event).name for event in tested], f"there is no effect at event {span}"
    )


def _leads_among_untreated(main: Comparison, step: Step | None, leads: int) -> Comparison | None:
    """The regression on the untreated rows with the nearest leads, against earlier periods; None if there are none."""
    panel = main.panel.keeping(~main.panel.treated, "treated")
    panel = panel.keeping(panel.is_dated, UNDATED)
    events, adopts = event_times(panel, step), panel.starts < panel.adoption.never
    # The leads need an earlier event time to be measured from, or two where every unit adopts.
    candidates = np.unique(events[adopts])[2 if adopts.all() else 1 :]
    if not leads or not len(candidates):
        return None
    _, cells = _grouped(events, adopts & (events >= candidates[-leads:][0]))
    method = by_event_alone(panel.sample.partition().spread(cells, 0), f"{leads} leads")
    try:
        return compare(method, panel, main.estimator)
    except NotEstimable:
        return None


def _within(events: np.ndarray, leads: int | None, lags: int | None) -> np.ndarray:
    return (events >= (-np.inf if leads is None else -leads)) & (events <= (np.inf if lags is None else lags))


def _dated(panel: StaggeredPanel, rows: np.ndarray) -> np.ndarray:
    """Those of some rows whose cohort is known, of which there must be some."""
    dated = rows & panel.is_dated
    if not dated.any():
        raise NotEstimable(
            "No treated unit is seen in the period before it adopts, so no cohort is known. Give the times of "
            "adoption, as in 'y ~ cohort(first_treated) | state + year'."
        )
    return dated


def _grouped(values: np.ndarray, rows: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The distinct whole numbers in some rows, in order, and each row's place among them from 1; 0 for other rows."""
    own = values[rows]
    if not len(own):
        raise NotEstimable("No row is at these event times. Widen leads= or lags=.")
    ids = factorize(own).compact()
    order = np.argsort(ids.labels[0])
    groups = np.zeros(len(values), np.intp)
    groups[rows] = (np.argsort(order) + 1).take(ids.codes)
    return np.asarray(ids.labels[0])[order].tolist(), groups


def _event_averages(comparison: Comparison, events: np.ndarray, rows: np.ndarray) -> tuple[Averages, list[TermLevel]]:
    distinct, groups = _grouped(events, rows)
    levels = [_level(EVENT, event) for event in distinct]
    return comparison.averages(groups, [level.name for level in levels]), levels


def _level(variable: str, value: Any, label: str | None = None, *, is_base: bool = False) -> TermLevel:
    label = str(value) if label is None else label
    return TermLevel(value=value, label=label, name=f"{variable}::{label}", is_base=is_base)


def _path(variable: str, averages: Averages, levels: list[TermLevel]) -> EffectPath:
    term = LevelTerm(name=variable, variable=variable, partners=(), levels=tuple(levels))
    return EffectPath(averages=averages, levels=term)


def _joined(first: Averages, second: Averages) -> Averages:
    """The averages of two regressions, whose covariance with each other is not known."""
    size, parts = len(first.terms), (first.covariance, second.covariance)
    matrix = np.full((size + len(second.terms),) * 2, np.nan)
    matrix[:size, :size], matrix[size:, size:] = (part.matrix for part in parts)
    covariance = Covariance(
        matrix=matrix,
        label=second.covariance.label,
        df=second.covariance.df,
        term_df=None if second.covariance.term_df is None else np.concatenate([part.each_df for part in parts]),
        effective_clusters=np.concatenate([np.asarray(part.effective_clusters) for part in parts]),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )
    return Averages(
        terms=first.terms + second.terms,
        estimates=np.concatenate([first.estimates, second.estimates]),
        rows=np.concatenate([first.rows, second.rows]),
        covariance=covariance,
        origins=first.origins + second.origins,
    )
