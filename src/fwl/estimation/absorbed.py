"""The estimated absorbed effects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.data.ids import label_order
from fwl.errors import FwlError, warn
from fwl.estimation.solve import Estimate
from fwl.formula.spec import Absorbed
from fwl.sample.cells import cells_of
from fwl.sample.partition import Levels


@dataclass(frozen=True)
class EffectValues:
    """One absorbed effect: a row per level, with its intercept (zero for `g[[t]]`) and then its slopes."""

    absorbed: Absorbed
    levels: Levels
    values: np.ndarray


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
    return [EffectValues(one, cells[one].levels, values.T) for one, values in found.items()]
