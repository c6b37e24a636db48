"""The terms that separation leaves with no finite estimate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fwl.columns.column import Column
from fwl.errors import listing
from fwl.estimation.design import Design, design_of
from fwl.estimation.identify import ModelEstimate
from fwl.estimation.level_checks import estimate_with_levels
from fwl.estimation.roles import Roles
from fwl.estimation.solve import solve
from fwl.sample.sample import Sample

# How the reason begins for which such a term has no coefficient.
NOT_FINITE = "without a finite estimate"
# The intercept is a part of a combination if it supplies this many times the noise.
_OVER_NOISE = 100


def separating_columns(design: Design, whole: Sample, columns: Sequence[Column]) -> dict[int, str]:
    """The regressors that `whole` identifies and the design's rows do not, each with the reason.

    `columns` are the design's regressors as they are in `whole`, the sample that still has the separated rows.
    """
    regressors = range(len(columns))
    if design.sample.size == whole.size or not design.factor.select(regressors).dependent:
        return {}
    identified = design_of(whole, columns, design.effects).factor.select(regressors).kept
    left = design.factor.select(identified)
    reasons: dict[int, str] = {}
    for last, parts in left.dependent.items():
        combination = [column for column in (*parts, last) if column not in design.constant]
        if design.constant and _moves_intercept(design, last, left.kept):
            combination.insert(0, design.constant[0])
        for column in combination:
            others = listing((columns[other].name for other in combination if other != column), 3)
            cause = f"together with {others} it varies" if others else "it varies"
            condition = "given the absorbed effects, " if design.effects else ""
            reasons.setdefault(column, f"{NOT_FINITE}: {condition}{cause} only in separated rows")
    return reasons


def _moves_intercept(design: Design, column: int, kept: Sequence[int]) -> bool:
    """Whether the intercept is needed to make up a spanned column, once the columns' centres are put back."""
    (constant,) = design.constant
    relation = solve(design, column, kept, []).residual
    intercept = relation[constant] - design.swept.reader.centres[: len(relation)] @ relation
    return bool(abs(intercept) * np.sqrt(design.total_weight) > _OVER_NOISE * design.factor.noise @ np.abs(relation))


def estimate_finite(design: Design, roles: Roles, separating: dict[int, str]) -> ModelEstimate:
    """`estimate_with_levels`, in which the `separating` columns are controls and are reported as NaN."""
    if not separating:
        return estimate_with_levels(design, roles)
    focal = [column for column in roles.focal if column not in separating]
    if set(focal) <= design.factor.select(roles.exogenous).dependent.keys():
        focal = []  # a refusal of these as collinear would not tell of the separation
    controls = roles.controls + [column for column in roles.focal if column not in focal]
    model = estimate_with_levels(design, replace(roles, controls=controls, focal=focal))
    finite = [row for row, column in enumerate(model.estimate.reported) if column not in separating]
    dropped = model.dropped | {design.columns[column].name: reason for column, reason in sorted(separating.items())}
    terms = [design.columns[column].name for column in roles.constant + roles.focal]
    terms = [term for term in terms if term in model.terms or term in dropped]
    return ModelEstimate(model.estimate.only(finite), roles, terms, dropped)
