"""The order of each unit's rows, which matters where a regressor depends on earlier outcomes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from fwl.columns.held import Held
from fwl.errors import FwlError
from fwl.estimation.incidental.lagged_outcomes import (
    Dummy,
    dummies_of,
    in_time_order,
    outcomes_before,
    tracking_the_outcome,
    written_lags,
)
from fwl.estimation.likelihood.newton import Maximum
from fwl.estimation.likelihood.problem import Problem
from fwl.estimation.rows import values_in_rows
from fwl.formula.spec import Absorbed, Key
from fwl.sample.lags import PanelIndex
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample

_NAME_THEM = "Name them with unit= and time=."


@dataclass(frozen=True, kw_only=True)
class History:
    """How many earlier outcomes of the same level of an effect a regressor may depend on."""

    unit: Absorbed
    time: Key
    lags: int
    lagged_outcomes: tuple[Dummy, ...]  # the regressors that hold one


def history_of(maximum: Maximum, whole: Sample, problem: Problem, lags: int | None) -> History | None:
    """The history that the user asked for. If `lags` is None: as long as the lags of the outcome in the regressors.

    `whole` and `problem` still have the separated rows.
    """
    if lags == 0:
        return None
    assert maximum.design.swept.effects is not None
    effects = [effect for effect in problem.effects if effect in maximum.design.swept.effects.layout.absorbed]
    panel = whole.rules.beforehand.index
    found = _by_index(whole, problem, effects, panel) if panel and panel.unit else _by_effects(whole, problem, effects)
    if found is None:
        if lags:
            raise FwlError(f"correction_lags needs an absorbed unit and the order of its rows in time. {_NAME_THEM}")
        return None
    unit, time, lagged = found
    (levels,) = maximum.sample.levels([unit.key])
    length = maximum.sample.size / levels.size
    if lags and lags > max(1, length / 2):
        raise FwlError(
            f"correction_lags={lags} is over half of the {length:.1f} rows that each '{unit.name}' has. A unit's "
            "scores add up to zero, so that many lags cancel the correction. Use fewer."
        )
    lags = lags or max(lagged.values(), default=0)
    return History(unit=unit, time=time, lags=lags, lagged_outcomes=tuple(lagged)) if lags else None


# The unit's effect, the time, and the lagged outcomes with their lags.
_Found = tuple[Absorbed, Key, dict[Dummy, int]]


def _by_index(sample: Sample, problem: Problem, effects: list[Absorbed], panel: PanelIndex) -> _Found | None:
    """Only a unit's own effect, under whatever name, is fitted to so few of its outcomes that their order matters."""
    time, (units, *levels) = (panel.time,), sample.levels([panel.unit, *(effect.key for effect in effects)])
    named = [effect for effect in effects if set(panel.unit) <= set(effect.key)]
    alike = [effect for effect, own in zip(effects, levels, strict=True) if own.size == units.size and own.key != time]
    if not named and not alike:
        return None
    unit, lagged = (named or alike)[0], written_lags(problem)
    try:
        return unit, time, lagged or outcomes_before(sample, problem, dummies_of(sample, problem), unit, time)
    except FwlError:  # rows with no order, which matters only if a dummy looks like a lag
        return _by_effects(sample, problem, effects)


def _by_effects(sample: Sample, problem: Problem, effects: list[Absorbed]) -> _Found | None:
    """Without `unit=`, an absorbed effect is the time if a regressor is the lagged outcome in its order."""
    dummies = dummies_of(sample, problem)
    suspects = {unit: tracking_the_outcome(sample, problem, dummies, unit) for unit in effects}
    for unit, time in permutations(problem.effects, 2):
        tried = suspects.get(unit, []) if len(time.key) == 1 else []
        with suppress(FwlError):  # labels that are no times, or that repeat in a unit
            if lagged := outcomes_before(sample, problem, tried, unit, time.key):
                return unit, time.key, lagged
    for unit, found in suspects.items():
        if found:
            raise FwlError(
                f"'{problem.regressors[found[0].position].name}' looks like the lagged outcome of each '{unit.name}', "
                f"whose bias depends on the units and their periods. {_NAME_THEM} If it is no lagged outcome, pass "
                "correction_lags=0."
            )
    return None


def earlier_scores(maximum: Maximum, history: History) -> Held:
    """For each row, the sum of its unit's last few weighted scores, each scaled up for the rows that lack it."""
    sample, problem, index = maximum.sample, maximum.problem, maximum.index

    def scores_of(partition: SamplePartition) -> np.ndarray:
        if not partition.size:
            return np.zeros(0)
        y = values_in_rows(problem.outcome, partition)
        scores = problem.family.derivatives(y, index.rows(partition)).score
        return scores if partition.weights is None else scores * partition.weights

    order, codes = in_time_order(sample, history.unit, history.time)
    scores = np.concatenate(sample.map(scores_of, problem.variables))[order]
    lengths = np.bincount(codes)[codes]
    sums = np.zeros(len(scores))
    for lag in range(1, min(history.lags + 1, int(lengths.max()))):
        later = lag + np.flatnonzero(codes[lag:] == codes[:-lag])
        sums[order[later]] += scores[later - lag] * lengths[later] / (lengths[later] - lag)
    return Held.of("earlier scores", sample, sums)
