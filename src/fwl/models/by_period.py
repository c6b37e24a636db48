"""One regression in each period, with coefficients that mean the same in all of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl.columns.column import CONSTANT
from fwl.columns.expansion import numeric_column
from fwl.data.ids import label_order, locate
from fwl.errors import FwlError, NotEstimable
from fwl.estimation.identify import tied_columns
from fwl.formula.spec import Spec
from fwl.projection.grouped.design import Partialling, build_grouped_design, build_panel_sample
from fwl.projection.grouped.engine import project
from fwl.projection.grouped.moments import GroupResults, Moments
from fwl.projection.grouped.rescaling import NO_VALUES, TOO_FEW, TOO_SMALL
from fwl.projection.grouped.signal import signal_of
from fwl.sample.partition import Levels
from fwl.sample.periods import group_periods
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules

_NOTHING_VARIES = "no term varies net of the controls and effects"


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
    grouped = replace(build_grouped_design(sample, model), keep_slopes=True)
    groups = grouped.levels[model.by]
    positions = _positions(sample, groups, any_labels)
    focal = [position for position, one in enumerate(grouped.controls) if one.term in spec.focal]
    # The intercept follows the other columns here, and comes first in a table.
    reported = [len(grouped.controls), *focal] if spec.intercept and not spec.effects else focal
    if not reported:
        raise FwlError(f"'{spec.formula}' has no term to report. Name one after the ~.")
    found = project(sample, grouped, [signal_of(numeric_column(spec.outcome, sample))]).found
    moments = Moments(*found.moments[:, :, 0])
    fitted = (moments.rows >= model.min_size) & ((moments.rows > moments.singletons) | (not grouped.controls))
    coefficients = _identified(found, fitted, controls=set(range(len(grouped.controls))) - set(focal))
    used = ~np.isnan(coefficients[:, focal or reported]).all(axis=1)
    labels, order = groups.names(), np.argsort(positions)
    skipped = {labels[g]: _why_skipped(moments, g, fitted[g], model.min_size) for g in order[~used[order]]}
    skipped |= _emptied(sample, groups)
    if not used.any():
        raise NotEstimable(
            f"No term is identified in any period of '{groups.name}': {next(iter(skipped.values()))}. A term must "
            "vary within a period, net of the controls and effects."
        )
    order = order[used[order]]
    names = [one.name for one in (*grouped.controls, CONSTANT)]
    unexplained = np.divide(moments.xx, moments.total, out=np.full(len(used), np.nan), where=moments.total > 0)
    return PeriodRegressions(
        terms=[names[position] for position in reported],
        labels=[labels[g] for g in order],
        positions=positions[order],
        slopes=coefficients[np.ix_(order, reported)],
        rows=moments.rows[order].astype(np.int64),
        r2=1 - unexplained[order],
        skipped=skipped,
    )


def _positions(sample: Sample, groups: Levels, any_labels: bool) -> np.ndarray:
    """Each group's position in time or, failing that and if `any_labels`, in the order of the labels."""
    try:
        return group_periods(sample, groups)
    except FwlError:
        if not any_labels:
            raise
        return np.argsort(label_order(groups.labels))


def _identified(found: GroupResults, fitted: np.ndarray, controls: set[int]) -> np.ndarray:
    """Each period's slopes and then its intercept, with NaN for those that mean something else than in the others.

    A column that is redundant in every period is left out, as `regress` would. One that is redundant in only some
    takes with it, there, all that makes it up: without the base category, say, no category has its usual meaning.
    """
    assert found.slopes is not None
    moments = Moments(*found.moments[:, :, 0])
    coefficients = np.column_stack([found.slopes[:, 0], moments.intercept])
    coefficients[~fitted] = np.nan
    usual_parts = _always_redundant(found, np.flatnonzero(fitted & (moments.xx > 0)).tolist())
    for period, redundant in found.dependent.items():
        for column, (parts, with_constant) in redundant.items():
            unusual = [part for part in parts if part not in usual_parts.get(column, ())]
            coefficients[period, [column, *unusual, *tied_columns(parts, controls)]] = np.nan
            if with_constant and column not in usual_parts:
                coefficients[period, -1] = np.nan
    return coefficients


def _always_redundant(found: GroupResults, periods: list[int]) -> dict[int, set[int]]:
    """The columns that are redundant in all these periods, each with those that help to make it up in all."""
    each = [found.dependent.get(period, {}) for period in periods]
    columns = set.intersection(*map(set, each)) if each else set()
    return {column: set.intersection(*(set(redundant[column][0]) for redundant in each)) for column in columns}


def _why_skipped(moments: Moments, period: int, fitted: bool, min_size: int) -> str:
    if moments.rows[period] < min_size:
        return TOO_SMALL
    fits_exactly = moments.xx[period] == 0 and moments.total[period] > 0
    return TOO_FEW if fits_exactly or not fitted else _NOTHING_VARIES


def _emptied(sample: Sample, groups: Levels) -> dict[Any, str]:
    """The periods that lost all their rows."""
    if not sample.dropped_rows:
        return {}
    everything = build_panel_sample(sample.source, SampleRules(times=groups.key), sample.threads)
    (times,) = everything.levels([groups.key])
    names, gone = times.names(), locate(times.labels, groups.labels, groups.name) < 0
    return {names[t]: NO_VALUES for t in label_order(times.labels) if gone[t]}
