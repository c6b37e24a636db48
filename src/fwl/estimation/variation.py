"""How much a column varies before a regression explains any of it."""

from __future__ import annotations

import numpy as np

from fwl.estimation.solve import Estimate


def has_constant(estimate: Estimate) -> bool:
    """Whether a regression spans a constant, by an intercept, absorbed effects or a full set of dummies."""
    return estimate.design.centred or _hidden_constant(estimate) is not None


def total_squares(estimate: Estimate, column: int) -> float:
    """A column's weighted sum of squares before any effect is swept out: about its mean, if the rest span one."""
    design = estimate.design
    swept, r = design.swept, design.factor.r
    if swept.squares is not None and swept.totals is not None:
        return max(float(swept.squares[column] - swept.totals[column] ** 2 / design.total_weight), 0.0)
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
