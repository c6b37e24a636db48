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
    """One absorbed effect: a row per level, with its intercept and then its slopes."""

    absorbed: Absorbed
    levels: Levels
    values: np.ndarray


def effect_values(estimate: Estimate) -> list[EffectValues]:
    """Effects that, with the coefficients, add up to the fitted values.

    The first effect carries the constant. Each later one is zero at its first level in each connected block, and one
    that another spans is zero throughout.
    """
    design, reader, effects = estimate.design, estimate.design.swept.reader, estimate.design.swept.effects
    if effects is None or reader.table is None:
        raise FwlError("This model absorbs no effects. Write them right of a bar, as in 'y ~ x | firm'.")
    from fwl.projection.rank import blocks

    columns, cells = len(estimate.residual), cells_of(design.sample).effects
    solution = reader.table[:, :columns] @ estimate.residual
    found = {one: np.zeros((1 + len(one.slopes), cells[one].size)) for one in design.effects}
    for effect, basis, start in zip(effects.effects, effects.layout.bases, effects.layout.offsets, strict=False):
        found[effect.absorbed][:] = basis.natural(list(solution[start : start + effect.width].reshape(-1, effect.size)))
    first, *later = (cells[one] for one in design.effects if one in effects.layout.absorbed)
    found[first.absorbed][0] += reader.centres[:columns] @ estimate.residual
    free = np.count_nonzero(effects.masses) - effects.rank.value
    for effect in later:
        first_blocks, own_blocks = blocks(first, effect)
        order = label_order(effect.levels.labels)
        references = order[np.unique(own_blocks[order], return_index=True)[1]]
        shifts = found[effect.absorbed][0, references]
        found[effect.absorbed][0] -= shifts[own_blocks]
        found[first.absorbed][0] += shifts[first_blocks]
        free -= len(references)
    if free > 0 or not effects.rank.exact:
        warn(
            "The absorbed effects overlap by more than their constants, so these values are one of many that fit "
            "equally well. Their sum in each row is identified; compare levels with care."
        )
    return [EffectValues(one, cells[one].levels, values.T) for one, values in found.items()]
