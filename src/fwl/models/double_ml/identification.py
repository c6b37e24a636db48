"""Models that cross-fitting would answer with a number that means nothing."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fwl.columns.column import CONSTANT, Column, Indicator
from fwl.errors import FwlError, NotEstimable, listing
from fwl.estimation.design import swept_of
from fwl.formula.spec import Absorbed, span_constant
from fwl.inference.covariance.clustered import nested_effects
from fwl.projection.cholesky import rows_of_factor
from fwl.projection.sweep import Swept, refuse_overflow
from fwl.sample.partition import Levels
from fwl.sample.sample import Sample

# More controls than this are not searched for a term that they span: their cross products would take too long.
_MOST_CONTROLS = 3000


def predicted_exactly(targets: Sequence[Column]) -> NotEstimable:
    """The error for a target, or a combination of several, that is a function of the controls."""
    what = "a combination of " * (len(targets) > 1) + listing(target.name for target in targets)
    return NotEstimable(
        f"The controls predict {what} exactly, which leaves none of its variation to estimate from. "
        "Remove the controls that it is made of."
    )


def refuse_spanned(swept: Swept, gram: np.ndarray, first_target: int, apart: Sequence[Sequence[Column]]) -> None:
    """Refuse a combination of one set of targets in `apart` that is linear in the columns before `first_target`.

    Its residuals would be the learner's mistakes and nothing else. `gram` has the swept columns' cross products.
    """
    columns = swept.reader.columns
    if not _can_tell(swept, first_target):
        return
    squares = gram.diagonal() if swept.squares is None else swept.squares
    explained = rows_of_factor(gram, squares[:first_target])
    totals = gram.diagonal() - np.square(explained[0]) * (columns[0] is CONSTANT)
    for targets in apart:
        places = [columns.index(target) for target in targets if target in columns]
        left = gram[np.ix_(places, places)] - explained[:, places].T @ explained[:, places]
        for last in np.flatnonzero(rows_of_factor(left, totals[places]).diagonal() == 0):
            alone = not rows_of_factor(left[last, last, None, None], totals[places[last], None]).any()
            raise predicted_exactly([columns[place] for place in places[last * alone : last + 1]])


def refuse_spanned_in_rows(sample: Sample, controls: Sequence[Column], apart: Sequence[Sequence[Column]]) -> None:
    """`refuse_spanned`, with a pass of its own."""
    if len(controls) > _MOST_CONTROLS:
        return
    effects = sample.rules.effects
    first = [*controls] if span_constant(effects) else [CONSTANT, *controls]
    swept = swept_of(sample, [*first, *dict.fromkeys(target for targets in apart for target in targets)], effects)
    gram = swept.cross_products() if swept.gram is None else swept.gram
    refuse_overflow(swept.reader.columns, gram.diagonal())
    refuse_spanned(swept, gram, len(first), apart)


def _can_tell(swept: Swept, first_target: int) -> bool:
    """Whether the rows outnumber the columns and effects, which otherwise span anything."""
    spare = swept.sample.size - len(swept.reader.columns) - (swept.effects.rank.value if swept.effects else 0)
    return spare > 0 and first_target <= _MOST_CONTROLS + 1


def refuse_unseen_levels(sample: Sample, controls: Sequence[Column], whole: Sequence[Levels]) -> None:
    """Refuse a category with each level inside one level of `whole`, and so inside one fold. It would do nothing."""
    for category, has_slopes in _categories(controls).items():
        around = [levels for levels in whole if levels.size <= category.size and _lies_in(sample, category, levels)]
        if not around:
            continue
        effects = sample.levels([effect.key for effect in sample.rules.effects if effect.intercepts])
        if has_slopes or not any(_lies_in(sample, effect, category) for effect in effects):
            absorbed = f"{category.name}[x]" if has_slopes else category.name
            raise FwlError(
                f"The folds keep each '{around[0].name}' whole, so a learner never trains on the level of "
                f"'{category.name}' that it predicts, and that control would take nothing out. Absorb it instead, "
                f"as in 'y ~ d | {absorbed}'."
            )


def _categories(controls: Sequence[Column]) -> dict[Levels, bool]:
    """The categories that have columns for single levels, and whether any such column is a slope."""
    found: dict[Levels, bool] = {}
    for control in controls:
        for levels, contrast in control.lookups:
            if isinstance(contrast, int) or not isinstance(control, Indicator):  # a bin joins several levels
                found[levels] = found.get(levels, False) or bool(control.numbers)
    return found


def _lies_in(sample: Sample, fine: Levels, coarse: Levels) -> bool:
    return bool(nested_effects(sample, [Absorbed(fine.key)], [coarse]))
