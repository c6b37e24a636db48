"""What the user should hear of an experiment's result."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fwl.errors import listing
from fwl.inference.distributions import t_pvalue
from fwl.linalg.arrays import reciprocal
from fwl.models.randomised.effects import ArmEffects
from fwl.models.randomised.variances import MOST_BORROWED
from fwl.sample.sample import Sample
from fwl.sample.scan import MISSING

# Covariates are out of balance if they move an effect so far that chance would do it this seldom.
_HARDLY_BY_CHANCE = 1e-5
_FEW_ERRORS = 4  # no smaller move is that rare


def notes_on_fit(sample: Sample, effects: ArmEffects, unseen: Sequence[str]) -> list[str]:
    """Notes on lost rows, on the `unseen` covariates, whose slope some arm leaves open, and on the variance."""
    notes = []
    if lost := sample.dropped_rows.get(MISSING):
        notes.append(
            f"{lost:,} rows lack {listing(variable.name for variable in sample.missing)} and are dropped. The "
            "effect is biased if the treatment bears on which rows those are."
        )
    if unseen:
        notes.append(
            f"Some arm lacks a level of {listing(unseen, 3)}, or it does not vary there apart from other covariates. "
            "Rows of a kind that an arm lacks are taken to have the average effect."
        )
    terms, borrowed = np.array(effects.terms), effects.variance.borrowed
    if (untested := borrowed > MOST_BORROWED).any():
        notes.append(
            f"No standard error for {listing(terms[untested], 4)}: most of its variance comes from rows or clusters "
            "that are fitted exactly. Each arm needs more of them than it has strata and covariates."
        )
    if (share := borrowed[~untested].max(initial=0)) >= 0.01:
        notes.append(
            f"Up to {share:.0%} of an effect's variance comes from rows or clusters that are fitted exactly, such as "
            "one that is alone in its arm and level. They are taken to vary as the others do."
        )
    if not effects.variance.matrix.any():
        notes.append("The fit is exact, so there are no t statistics.")
    return notes


def notes_on_balance(unadjusted: ArmEffects, adjusted: ArmEffects) -> list[str]:
    """A note if the covariates move an effect too far. By chance, the move varies less than the unadjusted effect."""
    errors = np.sqrt(unadjusted.variance.matrix.diagonal())
    moves = np.abs(adjusted.estimates - unadjusted.estimates) * reciprocal(errors)
    if moves.max() < _FEW_ERRORS or not (t_pvalue(moves, unadjusted.table.df) < _HARDLY_BY_CHANCE).any():
        return []
    return [
        f"The covariates move the effect by {moves.max():,.1f} unadjusted standard errors, far more than chance would. "
        "One may have been measured after assignment, or the chances of the arms differ with it; then it is a stratum."
    ]
