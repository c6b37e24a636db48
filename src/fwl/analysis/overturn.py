"""A search for a few rows or groups without which a coefficient has the other sign, or the other verdict.

It is greedy. It takes out the cases that promise most, half as many as seem needed, refits, and ranks the rest afresh.
Approximations only rank: every figure that it reports is a refit's.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real

import numpy as np

from fwl.analysis.influence import LeaveOneOut
from fwl.checks import described, one_of
from fwl.errors import FwlError, NotEstimable
from fwl.estimation.refit import refit
from fwl.estimation.solve import Estimate
from fwl.formula.spec import crossed_key
from fwl.inference.covariance.estimator import Iid
from fwl.inference.covariance.reliable import covariance_of
from fwl.inference.distributions import check_share, t_critical, t_pvalue
from fwl.inference.table import CoefficientTable
from fwl.projection.sweep import rows_of

GOALS = ("sign", "significance")
# The share of the cases that may be removed, unless the user says otherwise.
MOST_SHARE = 0.1
# When one case is to be added, so many are refitted and the best is taken.
_CANDIDATES = 3
# A large set is found to about one part in this many.
_RESOLUTION = 100
# One step takes out at most this share of the cases.
_LONGEST_STEP = 0.025
# The search ends after so many cases without which there is no estimate or no test.
_MOST_BARRED = 20
# A coefficient within this share of the fit's own is zero, and has no sign.
_ZERO = 1e-10


@dataclass(frozen=True)
class Trial:
    """The fit without some cases."""

    removed: np.ndarray  # in the order in which they were chosen
    estimate: Estimate
    leave_one_out: LeaveOneOut

    @property
    def value(self) -> float:
        """The coefficient."""
        return float(self.estimate.coefficients[0])

    @cached_property
    def _error_and_df(self) -> tuple[float, float]:
        table = self.leave_one_out.coefficient
        if len(self.removed):
            if self.estimate.df_resid <= 0:
                return math.nan, math.nan
            try:
                covariance = covariance_of(self.estimate, self.leave_one_out.regression.estimator)
            except NotEstimable:  # such as one cluster left
                return math.nan, math.nan
            table = CoefficientTable.of(self.estimate, covariance)
        return float(table.errors[0]), float(table.df[0])

    @property
    def std_error(self) -> float:
        """Under the fit's kind of covariance."""
        return self._error_and_df[0]

    @property
    def pvalue(self) -> float:
        """NaN if there is no test."""
        error, df = self._error_and_df
        return float(t_pvalue(self.value / error, df)) if error > 0 else math.nan

    def critical_value(self, alpha: float) -> float:
        """Of the t statistic; NaN if there is no test."""
        return math.nan if math.isnan(self.pvalue) else float(t_critical(1 - alpha, self._error_and_df[1]))


@dataclass(frozen=True)
class Removal:
    """What a search ended on: a set that reaches its goal if `found`, and otherwise the nearest that it came."""

    found: bool
    cases: np.ndarray
    estimate: float
    std_error: float
    pvalue: float
    nobs: int

    @classmethod
    def of(cls, trial: Trial, found: bool) -> Removal:
        """The figures of a trial, which lets go of its rows."""
        return cls(found, trial.removed, trial.value, trial.std_error, trial.pvalue, trial.estimate.nobs)


class Overturning:
    """A `Removal` for each goal, beside the fit's own figures in `whole`."""

    def __init__(self, leave_one_out: LeaveOneOut, goal: str | None, alpha: float, most: float) -> None:
        goals = GOALS if goal is None else (one_of(goal, "goal", GOALS),)
        self.leave_one_out, self.term, self.cases = leave_one_out, leave_one_out.term, leave_one_out.cases
        self.alpha, self.most = check_share("alpha", alpha), _count_of(most, self.cases.count)
        start = Trial(np.empty(0, np.intp), leave_one_out.whole, leave_one_out)
        self.whole = Removal.of(start, found=False)
        self.significant = start.pvalue < self.alpha
        self.removals = {one: _Search(start, one, self.alpha, self.most).run() for one in goals}


def _count_of(most: object, cases: int) -> int:
    """The most cases to remove, from a count or a share."""
    if isinstance(most, Integral) and not isinstance(most, bool) and int(most) >= 1:
        return min(int(most), cases - 1)
    if isinstance(most, Real) and 0 < float(most) < 1:
        return min(math.ceil(round(float(most) * cases, 6)), cases - 1)
    raise FwlError(f"most must be a count, or a share between 0 and 1, not {described(most)}.")


class _Search:
    """The goal is a line in the coefficient and its standard error. It is reached when the distance is negative."""

    def __init__(self, start: Trial, goal: str, alpha: float, most: int) -> None:
        self._start, self._alpha, self._most = start, alpha, most
        self._source, self._cases = start.leave_one_out, start.leave_one_out.cases
        self._tests = goal == "significance"
        self._sign = math.copysign(1.0, start.value)
        self._way = -1.0 if self._tests and start.pvalue >= alpha else 1.0  # significance is gained by moving outward
        self._barred: list[int] = []

    def run(self) -> Removal:
        """Remove cases until the goal is reached, none helps, or no more are allowed."""
        current = nearest = self._start
        if math.isnan(self._distance(current)):
            return Removal.of(current, found=False)
        while len(current.removed) < self._most and len(self._barred) < _MOST_BARRED:
            ranked, needed = self._ranked(current)
            if not len(ranked):
                break
            later = self._advance(current, ranked, needed)
            if later is None:
                continue
            if self._distance(later) < 0:
                return Removal.of(self._shortened(len(current.removed), later), found=True)
            current, nearest = later, min(nearest, later, key=self._distance)
        return Removal.of(nearest, found=False)

    def _distance(self, trial: Trial) -> float:
        """How far the goal is; NaN if the trial cannot say."""
        if not self._tests:
            return self._sign * trial.value + _ZERO * abs(self._start.value)
        return self._way * (self._sign * trial.value - trial.critical_value(self._alpha) * trial.std_error)

    def _without(self, removed: np.ndarray) -> Trial | None:
        """A refit; None if it has no estimate, or no test where one is needed."""
        estimate = refit(self._source.whole, self._cases.outside(removed), prune=True)
        trial = None if estimate is None else Trial(removed, estimate, self._source)
        return None if trial is None or math.isnan(self._distance(trial)) else trial

    def _ranked(self, trial: Trial) -> tuple[np.ndarray, int]:
        """The cases that promise to help, best first and no more than are allowed, and how many seem needed."""
        changes, error_ratios = _forecast(trial, with_errors=self._tests)
        gains = -self._sign * changes
        if self._tests:
            gains += trial.critical_value(self._alpha) * trial.std_error * (error_ratios - 1)
        gains *= self._way
        gains[[*self._barred]] = gains[trial.removed] = 0.0
        helpful, room = np.flatnonzero(gains > 0), self._most - len(trial.removed)
        if len(helpful) > room + _CANDIDATES:
            helpful = helpful[np.argpartition(-gains[helpful], room + _CANDIDATES)[: room + _CANDIDATES]]
        ranked = helpful[np.lexsort([helpful, -gains[helpful]])]
        return ranked, 1 + int(np.searchsorted(np.cumsum(gains[ranked]), self._distance(trial)))

    def _advance(self, current: Trial, ranked: np.ndarray, needed: int) -> Trial | None:
        """The trial without some more cases; None if the best ones had to be barred."""
        done = len(current.removed)
        wanted = len(ranked) if needed > len(ranked) else max(needed // 2, 2 * done // _RESOLUTION)
        step = min(wanted, math.ceil(_LONGEST_STEP * self._cases.count), self._most - done, len(ranked))
        while step > 1:
            if trial := self._without(np.append(current.removed, ranked[:step])):
                return trial
            step //= 2
        trials = []
        for case in ranked[:_CANDIDATES]:
            if trial := self._without(np.append(current.removed, case)):
                trials.append(trial)
            else:
                self._barred.append(case)
        return min(trials, key=self._distance, default=None)

    def _shortened(self, too_few: int, enough: Trial) -> Trial:
        """Bisect the last step for a shorter beginning of the set that still reaches the goal."""
        while len(enough.removed) - too_few > max(1, too_few // _RESOLUTION):
            middle = (too_few + len(enough.removed)) // 2
            trial = self._without(enough.removed[:middle])
            if trial is not None and self._distance(trial) < 0:
                enough = trial
            else:
                too_few = middle
        return enough


def _forecast(trial: Trial, *, with_errors: bool) -> tuple[np.ndarray, np.ndarray]:
    """About how far leaving out each case would move a trial's coefficient, and by what it would multiply its error."""
    source, estimate = trial.leave_one_out, trial.estimate
    cases, sample, estimator = source.cases, estimate.design.sample, source.regression.estimator
    partition = sample.partition()
    combinations = np.column_stack([estimate.influence, estimate.residual])
    values = rows_of(estimate.design.swept.reader, partition, combinations, sample.threads)
    if partition.weights is not None:
        values *= np.sqrt(partition.weights)[:, None]
    values = partition.spread(values, 0.0)  # among the input's rows, and then among the fit's
    influence, residuals = (values if cases.partition.rows is None else values[cases.partition.rows]).T
    scores, leverage = influence * residuals, np.square(influence) / estimate.bread[0, 0]
    left = np.maximum(1 - cases.sums(leverage), _ZERO)
    changes = -cases.sums(scores) / left if len(trial.removed) else np.nan_to_num(source.changes)
    if not with_errors:
        return changes, np.ones(cases.count)
    if isinstance(estimator, Iid):
        kept = (1 - cases.sums(np.square(residuals)) / estimate.rss) / np.maximum(
            1 - source.nobs / estimate.nobs, _ZERO
        )
        return changes, np.sqrt(np.maximum(kept, 0.0) / left)
    return changes, np.sqrt(np.maximum(_squared_scores_kept(source, scores, leverage, changes), 0.0)) / left


def _squared_scores_kept(
    source: LeaveOneOut, scores: np.ndarray, leverage: np.ndarray, changes: np.ndarray
) -> np.ndarray:
    """About what share of the squared scores is left without each case. It follows the first way of clustering."""
    cases, sample, keys = source.cases, source.regression.design.sample, source.regression.estimator.clusters_within
    if keys:
        clusters = cases.partition.codes(sample.levels(keys[:1])[0])
        totals = np.bincount(clusters, scores).take(clusters)
        own = scores
        if cases.groups is not None:
            crossed = crossed_key([cases.groups.key, keys[0]])
            cells = cases.partition.codes(sample.levels([crossed])[0])
            own = np.bincount(cells, scores).take(cells)
    else:
        copies = cases.partition.weights if sample.rules.frequency else None
        totals = own = scores if copies is None else scores / copies
    lost = cases.sums(scores * (2 * totals - own)) + 2 * changes * (totals @ leverage)
    return 1 - lost / (totals @ scores)
