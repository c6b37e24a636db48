"""One regression in each period, with coefficients that mean the same in all of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fwl.columns.column import CONSTANT
from fwl.columns.expansion import numeric_column
from fwl.data.ids import label_order, locate
from fwl.errors import FwlError, NotEstimable
from fwl.estimation.identify import tied_columns
from fwl.formula.spec import Spec
from fwl.kernels.group_solve import Moments
from fwl.models.panel import build_panel_sample
from fwl.projection.grouped.design import build_grouped_design
from fwl.projection.grouped.engine import project
from fwl.projection.grouped.partialling import Partialling
from fwl.projection.grouped.results import GroupResults
from fwl.projection.grouped.signal import signal_of
from fwl.projection.grouped.status import Status
from fwl.sample.labels import own_names
from fwl.sample.partition import Levels
from fwl.sample.periods import group_periods
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules


@dataclass(frozen=True, kw_only=True)
class PeriodRegressions:
    """The periods in which some term is identified, in time order."""

    terms: list[str]
    labels: list[Any]
    positions: np.ndarray  # among all the input's periods, so that one that is skipped leaves a gap
    slopes: np.ndarray  # by period and term; NaN where the term is not identified
    rows: np.ndarray
    r2: np.ndarray
    skipped: dict[Any, str]  # the other periods, with the reason


def regress_by_period(sample: Sample, spec: Spec, model: Partialling, *, any_labels: bool) -> PeriodRegressions:
    """Regress the outcome in each group of `model.by`. With `any_labels`, the groups need not be times."""
    grouped = build_grouped_design(sample, model, keep_slopes=True)
    groups = grouped.levels[model.by]
    positions = period_positions(sample, groups, any_labels)
    # The intercept follows the other columns here, and comes first in a table.
    names = [column.name for column in (*grouped.controls, CONSTANT)]
    focal = [c for c, column in enumerate(grouped.controls) if column.term in spec.focal]
    reported = [len(grouped.controls), *focal] if spec.intercept and not spec.effects else focal
    if not reported:
        raise FwlError(f"'{spec.formula}' has no term to report. Name one after the ~.")

    results = project(sample, grouped, [signal_of(numeric_column(spec.outcome, sample))]).results
    moments = results.moments.of_signal(0)
    fitted = moments.rows >= model.min_size
    if grouped.controls:  # singletons say nothing of a slope
        fitted &= moments.rows > moments.singletons
    coefficients = _identified(results, fitted, controls=set(range(len(grouped.controls))) - set(focal))
    identified = ~np.isnan(coefficients[:, focal or reported]).all(axis=1)

    labels, in_time = own_names(sample.source, groups), np.argsort(positions)
    used, unused = in_time[identified[in_time]], in_time[~identified[in_time]]
    reasons = {labels[g]: _why_skipped(moments, g, fitted[g], model.min_size) for g in unused}
    reasons |= dict.fromkeys(emptied_periods(sample, groups), Status.NO_VALUES)
    if not len(used):
        raise NotEstimable(
            f"No term is identified in any period of '{groups.name}': {next(iter(reasons.values()))}. A term must "
            "vary within a period, net of the controls and effects."
        )
    unexplained = np.divide(moments.xx, moments.total, out=np.full(groups.size, np.nan), where=moments.total > 0)
    return PeriodRegressions(
        terms=[names[c] for c in reported],
        labels=[labels[g] for g in used],
        positions=positions[used],
        slopes=coefficients[np.ix_(used, reported)],
        rows=moments.rows[used].astype(np.int64),
        r2=1 - unexplained[used],
        skipped={label: str(reason) for label, reason in reasons.items()},
    )


def period_positions(sample: Sample, groups: Levels, any_labels: bool) -> np.ndarray:
    """Each group's position in time or, failing that and if `any_labels`, in the order of the labels."""
    try:
        return group_periods(sample, groups)
    except FwlError:
        if not any_labels:
            raise
        return np.argsort(label_order(groups.labels))


def _identified(results: GroupResults, fitted: np.ndarray, controls: set[int]) -> np.ndarray:
    """Each period's slopes and then its intercept, with NaN for those that mean something else than in the others.

    A column that is redundant in every period is left out, as `regress` would. One that is redundant in only some
    takes with it, there, all that makes it up: without the base category, say, no category has its usual meaning.
    """
    assert results.slopes is not None
    moments = results.moments.of_signal(0)
    coefficients = np.column_stack([results.slopes[:, 0], moments.intercept])
    coefficients[~fitted] = np.nan
    usual_parts = _always_redundant(results, np.flatnonzero(fitted & (moments.xx > 0)).tolist())
    for period, redundant in results.redundant.items():
        for column, (parts, with_constant) in redundant.items():
            unusual = [part for part in parts if part not in usual_parts.get(column, ())]
            coefficients[period, [column, *unusual, *tied_columns(parts, controls)]] = np.nan
            if with_constant and column not in usual_parts:
                coefficients[period, -1] = np.nan
    return coefficients


def _always_redundant(results: GroupResults, periods: list[int]) -> dict[int, set[int]]:
    """The columns that are redundant in all these periods, each with those that help to make it up in all."""
    each = [results.redundant.get(period, {}) for period in periods]
    columns = set.intersection(*map(set, each)) if each else set()
    return {column: set.intersection(*(set(redundant[column].parts) for redundant in each)) for column in columns}


def _why_skipped(moments: Moments, period: int, fitted: bool, min_size: int) -> Status:
    if moments.rows[period] < min_size:
        return Status.TOO_SMALL
    fits_exactly = moments.xx[period] == 0 and moments.total[period] > 0
    return Status.TOO_FEW if fits_exactly or not fitted else Status.NOTHING_VARIES


def emptied_periods(sample: Sample, groups: Levels) -> list[Any]:
    """The labels of the periods that lost all their rows, other than by `where=`."""
    if not sample.dropped_rows:
        return []
    everything = build_panel_sample(
        sample.source, SampleRules(times=groups.key, beforehand=sample.rules.beforehand), sample.threads
    )
    (times,) = everything.levels([groups.key])
    names, gone = own_names(sample.source, times), locate(times.labels, groups.labels, groups.name) < 0
    return [names[t] for t in label_order(times.labels) if gone[t]]
