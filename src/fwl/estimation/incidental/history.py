"""The order of each unit's rows, which matters where a regressor depends on earlier outcomes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, permutations

import numpy as np

from fwl.columns.held import Held
from fwl.data.needs import Role
from fwl.errors import FwlError
from fwl.estimation.likelihood.newton import Maximum
from fwl.estimation.likelihood.problem import Problem, in_block, over_blocks
from fwl.formula.spec import Absorbed, Key
from fwl.sample.partition import BlockRange, Levels, SamplePartition
from fwl.sample.periods import period_ranks
from fwl.sample.sample import Sample

# A regressor is the outcome of the row before if it agrees in this share of the rows after a zero, and of those after
# a one, with this many of each.
_AGREEMENT, _LEAST_PAIRS = 0.85, 10
# In rows of no known order it may be if its levels' sums stray from the outcome's by under this share of what chance
# gives, among this many rows in which the two differ, and have this correlation with them.
_OF_CHANCE, _LEAST_DIFFERENT, _LEAST_CORRELATION = 0.3, 60, 0.6
# In levels this long, the bias is too small to matter.
_LONG = 2000


@dataclass(frozen=True, kw_only=True)
class History:
    """How many earlier outcomes of the same level of an effect a regressor may depend on."""

    unit: Absorbed
    time: Key
    lags: int
    lagged_outcomes: tuple[int, ...]  # the regressors that hold one


def history_of(maximum: Maximum, whole: Sample, problem: Problem, lags: int | None) -> History | None:
    """The history that the user asked for. If `lags` is None: one lag if the outcome's is among the regressors.

    `whole` and `problem` still have the separated rows. The order of the rows plays no part.
    """
    if lags == 0:
        return None
    assert maximum.design.swept.effects is not None
    effects = [effect for effect in problem.effects if effect in maximum.design.swept.effects.layout.absorbed]
    panel = whole.rules.beforehand.index
    if panel is None:
        return _history_by_effects(whole, problem, effects, lags)
    # Only a unit's own effect is fitted to so few of its outcomes that their order matters.
    unit, time = next((effect for effect in effects if set(panel.unit) <= set(effect.key)), None), (panel.time,)
    if unit is None or unit.key == time:
        if lags:
            raise FwlError("correction_lags is for a model that absorbs the effect of the unit that unit= names.")
        return None
    lagged = _written_lags(problem) or _lagged_outcomes(whole, problem, _dummies(whole, problem), unit, time)
    return History(unit=unit, time=time, lags=lags or 1, lagged_outcomes=lagged) if lags or lagged else None


def _history_by_effects(sample: Sample, problem: Problem, effects: list[Absorbed], lags: int | None) -> History | None:
    """Without `time=`, an absorbed effect is the time if a regressor is the lagged outcome in its order."""
    dummies = _dummies(sample, problem)
    suspects = {unit: _tracking_the_outcome(sample, problem, dummies, unit) for unit in effects}
    for unit, time in permutations(problem.effects, 2):
        if suspects.get(unit) and len(time.key) == 1:
            with suppress(FwlError):  # labels that are no times
                if lagged := _lagged_outcomes(sample, problem, suspects[unit], unit, time.key):
                    return History(unit=unit, time=time.key, lags=lags or 1, lagged_outcomes=lagged)
    for unit, found in suspects.items():
        if found:
            raise FwlError(
                f"'{problem.regressors[found[0]].name}' looks like the lagged outcome of each '{unit.name}', and the "
                "correction of its bias needs the rows' order in time. Name it with unit= and time=. If it is no "
                "lagged outcome, pass correction_lags=0."
            )
    if lags:
        raise FwlError("correction_lags needs each unit's rows in their order in time. Name it with unit= and time=.")
    return None


def _written_lags(problem: Problem) -> tuple[int, ...]:
    """The regressors whose code takes a lag of the outcome."""
    (outcome,) = problem.outcome.variables
    dated = [[pair for one in column.variables for pair in one.dated_columns] for column in problem.regressors]
    return tuple(j for j, own in enumerate(dated) if any(name in outcome.columns and lag > 0 for name, lag in own))


def _dummies(sample: Sample, problem: Problem) -> list[int]:
    """The regressors that are only ever 0 or 1, other than the levels of a category that has more than two."""
    columns = problem.regressors
    simple = [j for j, column in enumerate(columns) if all(levels.size <= 2 for levels, _ in column.lookups)]

    def work(blocks: Iterator[BlockRange]) -> set[int]:
        left = set(simple)
        for block in blocks:
            left = {j for j in left if not problem.family.impossible(in_block(columns[j], block)).any()}
        return left

    found: set[int] = over_blocks(sample, work, problem.variables, set.intersection)
    return sorted(found)


def _tracking_the_outcome(sample: Sample, problem: Problem, dummies: list[int], unit: Absorbed) -> list[int]:
    """The dummies whose sum in nearly every level is within one of the outcome's, as that of its lag is."""
    (levels,) = sample.levels([unit.key])
    if not dummies or sample.size > _LONG * levels.size:
        return []

    def work(blocks: Iterator[BlockRange]) -> np.ndarray:
        sums = np.zeros((len(dummies) + 1, levels.size + 1))  # by level, and last the rows that differ
        for block in blocks:
            codes, y = block.codes(levels), in_block(problem.outcome, block)
            gaps = chain([y], (y - in_block(problem.regressors[j], block) for j in dummies))
            for own, gap in zip(sums, gaps, strict=True):
                np.add.at(own, codes, gap)
                own[-1] += gap @ gap
        return sums

    sums = over_blocks(sample, work, problem.variables)
    ones, gaps, different = sums[0, :-1], sums[1:, :-1], sums[1:, -1]
    # A dummy that is 1 once in each level is within one of any rare outcome, but does not move with it.
    of_outcome, of_dummies = (one - one.mean(axis=-1, keepdims=True) for one in (ones, ones - gaps))
    lengths = np.linalg.norm(of_dummies, axis=1) * np.linalg.norm(of_outcome)
    moves_along = of_dummies @ of_outcome > _LEAST_CORRELATION * lengths
    # A lag's gaps of 1 and -1 take turns. By chance, the square of their sum would be their number.
    odd = (gaps % 2).sum(axis=1)
    strayed, chance = np.square(gaps).sum(axis=1) - odd, different - odd
    return np.array(dummies)[moves_along & (strayed < _OF_CHANCE * chance) & (chance >= _LEAST_DIFFERENT)].tolist()


def _lagged_outcomes(sample: Sample, problem: Problem, tried: list[int], unit: Absorbed, time: Key) -> tuple[int, ...]:
    """Those of some dummies that are, in nearly all rows, the outcome of the unit's row before."""
    if not tried:
        return ()
    columns = [problem.outcome, *(problem.regressors[j] for j in tried)]

    def values(partition: SamplePartition) -> np.ndarray:
        rows = np.arange(partition.size)
        return np.column_stack([(column.at(partition, rows) if len(rows) else rows) == 1 for column in columns])

    order, codes = _in_order(sample, unit, time)
    table = np.concatenate(sample.map(values, problem.variables))[order]
    follows = codes[1:] == codes[:-1]
    before, regressors = table[:-1, 0][follows], table[1:, 1:][follows]
    agrees = np.ones(len(tried), bool)
    for outcome in (False, True):
        after = regressors[before == outcome]
        agrees &= (after == outcome).sum(axis=0) >= max(_AGREEMENT * len(after), _LEAST_PAIRS)
    return tuple(np.array(tried)[agrees].tolist())


def _in_order(sample: Sample, unit: Absorbed, time: Key) -> tuple[np.ndarray, np.ndarray]:
    """What sorts the rows by unit and time, and the sorted units. Rows that have no such order are refused."""
    keys: list[Levels] = [*sample.levels([unit.key]), *sample.levels([time], Role.TIME)]

    def gather(partition: SamplePartition) -> np.ndarray:
        return np.array([partition.codes(one) for one in keys]) if partition.size else np.zeros((2, 0), np.uint32)

    codes, times = np.hstack(sample.map(gather, [*unit.key, *time]))
    places = codes.astype(np.int64) << 32 | period_ranks(sample, keys[1])[times]
    order = np.argsort(places)
    if not np.diff(places[order]).all():
        raise FwlError(
            f"A level of '{unit.name}' has several rows at one '{keys[1].name}', so the correction cannot tell which "
            "outcomes came earlier. Absorb the unit itself, or pass correction_lags=0."
        )
    return order, codes[order]


def earlier_scores(maximum: Maximum, history: History) -> Held:
    """For each row, the sum of its unit's last few weighted scores, each scaled up for the rows that lack it."""
    sample, problem, index = maximum.sample, maximum.problem, maximum.index

    def scores_of(partition: SamplePartition) -> np.ndarray:
        if not partition.size:
            return np.zeros(0)
        y = problem.outcome.at(partition, np.arange(partition.size))
        scores = problem.family.derivatives(y, index.rows(partition)).score
        return scores if partition.weights is None else scores * partition.weights

    order, codes = _in_order(sample, history.unit, history.time)
    scores = np.concatenate(sample.map(scores_of, problem.variables))[order]
    lengths = np.bincount(codes)[codes]
    sums = np.zeros(len(scores))
    for lag in range(1, min(history.lags + 1, int(lengths.max()))):
        later = lag + np.flatnonzero(codes[lag:] == codes[:-lag])
        sums[order[later]] += scores[later - lag] * lengths[later] / (lengths[later] - lag)
    return Held.of("earlier scores", sample, sums)
