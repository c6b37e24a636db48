"""The estimated absorbed effects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fwl.data.ids import label_order
from fwl.errors import FwlError, warn
from fwl.estimation.design import Design
from fwl.estimation.solve import Estimate
from fwl.formula.spec import Absorbed
from fwl.sample.cells import cells_of
from fwl.sample.connected import linked_pair
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.scan import PartitionScan


@dataclass(frozen=True)
class EffectValues:
    """One absorbed effect: a row per level, with its intercept (zero for `g[[t]]`) and then its slopes."""

    absorbed: Absorbed
    levels: Levels
    values: np.ndarray


@dataclass(frozen=True)
class SetCount:
    """How many connected sets the two largest effects have."""

    names: str
    count: int


def count_sets(design: Design) -> SetCount | None:
    """The connected sets of the two largest effects; None unless two are crossed. No row is read."""
    effects = design.swept.effects
    if effects is None or len(crossed := effects.structure.with_intercepts) < 2:
        return None
    from fwl.projection.rank import intercept_rank

    pair = linked_pair(design.sample.rules, crossed)
    if pair is None:
        return None
    # Each further effect costs the rank at least one, and each set of the pair exactly one.
    count = sum(effect.size for effect in crossed) - effects.structure.intercept_rank.value - (len(crossed) - 2)
    if len(crossed) > 2 and (count > 1 or not effects.structure.intercept_rank.exact):
        count = sum(effect.size for effect in pair) - intercept_rank(pair).value
    return SetCount(" and ".join(effect.absorbed.name for effect in pair), count)


def effect_values(estimate: Estimate) -> list[EffectValues]:
    """Effects that, with the coefficients, add up to the fitted values.

    The first effect with intercepts carries the constant. Each later one is zero at its first level in each
    connected set, and one that another spans is zero throughout.
    """
    design = estimate.design
    reader, effects = design.swept.reader, design.swept.effects
    if effects is None:
        raise FwlError("This model absorbs no effects. Write them right of a bar, as in 'y ~ x | firm'.")
    from fwl.projection.rank import connected_sets

    cells = cells_of(design.sample).effects
    solution = reader.effects_table @ estimate.residual
    found = {one: np.zeros((1 + len(one.slopes), cells[one].size)) for one in design.effects}
    for one in effects.layout.absorbed:
        found[one][:] = effects.layout.natural(one, solution)
    with_intercepts = [cells[one] for one in design.effects if one in effects.layout.absorbed and one.intercepts]
    if with_intercepts:  # otherwise the model's own intercept has taken up the centres
        found[with_intercepts[0].absorbed][0] += reader.centres[: len(design.columns)] @ estimate.residual

    # The ways to move the effects that are left once each connected set has its reference level.
    free = np.count_nonzero(effects.masses) - effects.rank.value
    for effect in with_intercepts[1:]:
        first = with_intercepts[0]
        first_sets, own_sets = connected_sets(first, effect)
        order = label_order(effect.levels.labels)
        _, first_in_set = np.unique(own_sets[order], return_index=True)
        shifts = found[effect.absorbed][0, order[first_in_set]]
        found[effect.absorbed][0] -= shifts[own_sets]
        found[first.absorbed][0] += shifts[first_sets]
        free -= len(shifts)
    if free > 0 or not effects.rank.exact:
        warn(
            "The absorbed effects overlap by more than their constants, so these values are one of many that fit "
            "equally well. Their sum in each row is identified; compare levels with care."
        )
    if (sets := count_sets(design)) and sets.count > 1:
        warn(
            f"{sets.names} fall into {sets.count:,} connected sets, each with a reference level of its own. Their "
            "effects compare only within a set, so variances and covariances over all sets mean nothing. "
            "Fit with connected='largest', or see variance_components()."
        )
    return [EffectValues(one, cells[one].levels, values.T) for one, values in found.items()]


def effect_rows(estimate: Estimate) -> Any:
    """A frame of what each effect, with its slopes, adds to each input row; NaN outside the sample."""
    effects = effect_values(estimate)

    def compute(partition: SamplePartition, _: PartitionScan) -> dict[str, np.ndarray]:
        return {effect.absorbed.name: partition.spread(_in_rows(effect, partition)) for effect in effects}

    variables = [variable for effect in effects for variable in effect.absorbed.variables]
    return estimate.design.sample.frame(compute, [effect.absorbed.name for effect in effects], variables)


def _in_rows(effect: EffectValues, partition: SamplePartition) -> np.ndarray:
    if not partition.size:
        return np.empty(0)
    codes = partition.codes(effect.levels)
    total, *slopes = (column.take(codes) for column in effect.values.T)
    for slope, variable in zip(slopes, effect.absorbed.slopes, strict=True):
        total += slope * partition.number(variable)
    return total
