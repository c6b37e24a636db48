"""How much a column varies before a regression explains any of it."""

from __future__ import annotations

import numpy as np

from fwl.columns.column import Product
from fwl.estimation.design import design_of
from fwl.estimation.solve import Estimate
from fwl.formula.spec import span_constant


def has_constant(estimate: Estimate) -> bool:
    """Whether a regression spans a constant, by an intercept, absorbed effects or a full set of dummies."""
    design = estimate.design
    if design.constant or span_constant(design.effects):
        return True
    if design.effects:
        return design.sample.remember(
            (has_constant, design.columns, design.effects, *estimate.regressors),
            lambda: _slopes_make_constant(estimate),
        )
    return _hidden_constant(estimate) is not None


def _slopes_make_constant(estimate: Estimate) -> bool:
    """Whether slopes without intercepts span a column of ones together with the regressors."""
    design = estimate.design
    columns = [*(design.columns[column] for column in estimate.regressors), Product("ones")]
    factor = design_of(design.sample, columns, design.effects).factor
    return len(columns) - 1 in factor.select(range(len(columns))).dependent


def total_squares(estimate: Estimate, column: int) -> float:
    """A column's weighted sum of squares before any effect is swept out: about its mean, if the rest span one."""
    design = estimate.design
    swept, r = design.swept, design.factor.r
    if swept.squares is not None and swept.totals is not None:
        of_mean = swept.totals[column] ** 2 / design.total_weight if has_constant(estimate) else 0.0
        return max(float(swept.squares[column] - of_mean), 0.0)
    values, hidden = r[len(design.constant) :, column], _hidden_constant(estimate)
    if hidden is not None:
        ones = r @ hidden
        makes_up_constant = abs(hidden[column]) * np.linalg.norm(values) >= 1e-7 * np.linalg.norm(ones)
        if not makes_up_constant:
            values = values - ones * (ones @ values) / (ones @ ones)
    return float(values @ values)


def _hidden_constant(estimate: Estimate) -> np.ndarray | None:
    """The combination of regressors that is a column of ones, as in `0 + C(g)`; None if there is none."""
    design = estimate.design
    if design.centred:
        return None
    sums, chosen = design.weighted_sums, design.factor.select(estimate.regressors)
    coordinates, combination = sums[chosen.kept] @ chosen.inverse, np.zeros(len(design.columns))
    combination[chosen.kept] = chosen.inverse @ coordinates
    return combination if coordinates @ coordinates > (1 - 1e-10) * sums[-1] else None
