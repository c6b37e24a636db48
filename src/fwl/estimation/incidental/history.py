"""The order of each unit's rows, which matters where a regressor depends on earlier outcomes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.columns.held import Held
from fwl.data.needs import Role
from fwl.estimation.likelihood.newton import Maximum
from fwl.formula.spec import Absorbed
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.periods import period_ranks
from fwl.sample.sample import Sample

# About this many rows, in whole levels, show whether a regressor is the outcome of the row before.
_ROWS_TRIED = 2000
# It is if it agrees in this share of the rows after a zero, and of those after a one, with this many of each.
_AGREEMENT, _LEAST_PAIRS = 0.85, 10


@dataclass(frozen=True)
class History:
    """How many earlier outcomes of the same level of an effect a regressor may depend on."""

    unit: Absorbed
    lags: int


def history_of(maximum: Maximum, lags: int | None) -> History | None:
    """The history that the user asked for. If `lags` is None: one lag if the outcome's is among the regressors."""
    assert maximum.design.swept.effects is not None
    effects = [effect for effect in maximum.problem.effects if effect in maximum.design.swept.effects.layout.absorbed]
    panel = maximum.sample.rules.beforehand.index
    if panel is not None:
        effects = [effect for effect in effects if effect.key != (panel.time,)]
        effects.sort(key=lambda effect: set(effect.key) != set(panel.unit))
    if lags == 0 or not effects:
        return None
    if lags is not None:
        return History(effects[0], lags)
    (outcome,) = maximum.problem.outcome.variables
    variables = [variable for column in maximum.problem.regressors for variable in column.variables]
    if any(name in outcome.columns and periods > 0 for one in variables for name, periods in one.dated_columns):
        return History(effects[0], 1)
    return next((History(effect, 1) for effect in effects if _has_lagged_outcome(maximum, effect)), None)


def _has_lagged_outcome(maximum: Maximum, unit: Absorbed) -> bool:
    """Whether some regressor is, in nearly all rows, the outcome of the unit's row before."""
    sample, problem = maximum.sample, maximum.problem
    (levels,) = sample.levels([unit.key])
    tried = _ROWS_TRIED * levels.size // sample.size
    if not tried:  # in levels this long, the bias is too small to matter
        return False
    columns = [problem.outcome, *problem.regressors]

    def values(partition: SamplePartition) -> np.ndarray:
        rows = np.flatnonzero(partition.codes(levels) < tried) if partition.size else np.zeros(0, np.intp)
        return np.column_stack([column.at(partition, rows) if len(rows) else rows for column in columns])

    order, codes = _in_order(sample, levels, below=tried)
    table = np.concatenate(sample.map(values, problem.variables))[order]
    follows = codes[1:] == codes[:-1]
    before, regressors = table[:-1, 0][follows], table[1:, 1:][follows]
    agrees = np.ones(len(problem.regressors), bool)
    for outcome in (0, 1):
        after = regressors[before == outcome]
        agrees &= (after == outcome).sum(axis=0) >= max(_AGREEMENT * len(after), _LEAST_PAIRS)
    return bool(agrees.any())


def _in_order(sample: Sample, levels: Levels, *, below: int) -> tuple[np.ndarray, np.ndarray]:
    """For the rows whose codes are `below` some number: what sorts them by level and time, and the sorted codes.

    Without `time=`, a level's rows are taken in the order of the data.
    """
    panel = sample.rules.beforehand.index
    keys = [levels, *(sample.levels([(panel.time,)], Role.TIME) if panel else ())]

    def gather(partition: SamplePartition) -> np.ndarray:
        if not partition.size:
            return np.zeros((len(keys), 0), np.uint32)
        rows = np.flatnonzero(partition.codes(levels) < below)
        return np.array([partition.codes(one)[rows] for one in keys])

    codes, *times = np.hstack(sample.map(gather, [variable for one in keys for variable in one.key]))
    order = np.lexsort([*(period_ranks(sample, keys[-1])[time] for time in times), codes])
    return order, codes[order]


def earlier_scores(maximum: Maximum, history: History) -> Held:
    """For each row, the sum of its unit's last few weighted scores, each scaled up for the rows that lack it."""
    sample, problem, index = maximum.sample, maximum.problem, maximum.index
    (levels,) = sample.levels([history.unit.key])

    def scores_of(partition: SamplePartition) -> np.ndarray:
        if not partition.size:
            return np.zeros(0)
        y = problem.outcome.at(partition, np.arange(partition.size))
        scores = problem.family.derivatives(y, index.rows(partition)).score
        return scores if partition.weights is None else scores * partition.weights

    order, codes = _in_order(sample, levels, below=levels.size)
    scores = np.concatenate(sample.map(scores_of, problem.variables))[order]
    lengths = np.bincount(codes)[codes]
    sums = np.zeros(len(scores))
    for lag in range(1, min(history.lags + 1, int(lengths.max()))):
        later = lag + np.flatnonzero(codes[lag:] == codes[:-lag])
        sums[order[later]] += scores[later - lag] * lengths[later] / (lengths[later] - lag)
    return Held.of("earlier scores", sample, sums)
