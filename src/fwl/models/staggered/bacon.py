"""Goodman-Bacon's decomposition of the two-way estimate into comparisons of two cohorts.

If a row's weight is its unit's times its period's, the estimate is a weighted mean over pairs of cohorts and pairs of
periods in which one cohort adopts and the other's treatment stays as it is.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.data.ids import factorize
from fwl.errors import FwlError, NotEstimable
from fwl.formula.spec import key_name
from fwl.linalg.arrays import reciprocal
from fwl.models.regress import Regression
from fwl.models.staggered.panel import StaggeredPanel
from fwl.projection.sweep import rows_of

KINDS = ("treated vs never treated", "earlier vs later", "later vs earlier", "later vs always treated")
# Weights count as a unit's times a period's if none is further from that than this share.
_BALANCE = 1e-6
_MOST_COHORTS = 1000


@dataclass(frozen=True, kw_only=True)
class BaconParts:
    """Arrays have an entry for each comparison. Cohorts are the periods in which they adopt."""

    two_way: float
    treated: np.ndarray
    control: np.ndarray
    kinds: np.ndarray  # positions in `KINDS`
    weights: np.ndarray
    estimates: np.ndarray


def decompose(panel: StaggeredPanel, two_way: Regression) -> BaconParts:
    """The comparisons behind a two-way regression on the same rows, net of its controls and further effects."""
    unit_weights, period_weights = _balanced_weights(panel)
    periods = np.flatnonzero(period_weights)
    # Each unit's first treated period among those in use. Units that agree in it are one cohort here.
    cohorts, cohort_of = np.unique(periods.searchsorted(panel.adoption.starts[unit_weights > 0]), return_inverse=True)
    if len(cohorts) > _MOST_COHORTS:
        raise FwlError(f"There are {len(cohorts):,} cohorts, and bacon() takes {_MOST_COHORTS:,}. Use coarser periods.")
    sizes = np.bincount(cohort_of, unit_weights[unit_weights > 0])

    # Effects of units and periods cancel in each comparison, so it is the estimate plus a comparison of residuals.
    estimate = two_way.estimate
    residuals = rows_of(estimate.design.swept.reader, estimate.design.sample.partition(), estimate.residual)
    cells = cohorts.searchsorted(periods.searchsorted(panel.starts)) * len(periods) + periods.searchsorted(
        panel.periods
    )
    sums = np.bincount(cells, panel.weights * residuals).reshape(len(cohorts), len(periods)) / sizes[:, None]
    running_sums = np.pad(sums.cumsum(axis=1), ((0, 0), (1, 0)))
    running_time = np.pad(period_weights[periods].cumsum() / period_weights.sum(), (1, 0))

    treated, control = np.nonzero(~np.eye(len(cohorts), dtype=bool))
    start, other = cohorts[treated], cohorts[control]
    opens, closes = np.where(other < start, other, 0), np.where(other > start, other, len(periods))

    def window(first: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its share of the time, and the difference between the cohorts' mean residuals in it."""
        length = running_time[stop] - running_time[first]
        own, others = (running_sums[cohort, stop] - running_sums[cohort, first] for cohort in (treated, control))
        return length, (own - others) * reciprocal(length)

    (time_before, before), (time_after, after) = window(opens, start), window(start, closes)
    weights = sizes[treated] * sizes[control] * time_before * time_after
    kinds = np.select([other == len(periods), other > start, other > 0], [0, 1, 2], default=3)
    slope, used = float(estimate.coefficients[0]), weights > 0
    period_of = np.append(periods, panel.adoption.never)
    return BaconParts(
        two_way=slope,
        treated=period_of[start[used]],
        control=period_of[other[used]],
        kinds=kinds[used],
        weights=weights[used] / weights.sum(),
        estimates=slope + (after - before)[used],
    )


def _balanced_weights(panel: StaggeredPanel) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each unit and of each period, of which that of a unit in a period must be the product."""
    by_unit = np.bincount(panel.units, panel.weights, len(panel.adoption.starts))
    by_period = np.bincount(panel.periods, panel.weights)
    pairs = factorize(panel.units * len(by_period) + panel.periods).codes
    expected = by_unit.take(panel.units) * by_period.take(panel.periods) / by_period.sum()
    if (np.abs(np.bincount(pairs, panel.weights).take(pairs) - expected) > _BALANCE * expected).any():
        raise NotEstimable(
            f"The decomposition holds only in a balanced panel, in which each '{key_name(panel.study.unit)}' has the "
            f"same share of the rows, or of the weight, in every '{panel.study.time.name}'. Keep the units that are "
            "complete, with weights that do not change over time."
        )
    return by_unit, by_period
