"""The bias that a correction leaves.

The correction is the first term of a series, so what it leaves is about itself times the ratio of that series. Only the
size of this is known, not its sign: it widens intervals and moves no estimate.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.estimation.incidental.effect_errors import CoefficientBias
from fwl.estimation.incidental.history import History
from fwl.estimation.likelihood.families import Logit
from fwl.estimation.likelihood.newton import Maximum

# The leverage of levels of two rows, which are the shortest, and the share of the correction that is left there.
_MOST_LEVERAGE, _MOST_RATIO = 0.5, 0.3
# A probit's series falls slowly where the outcome is rare: by this times the square of the separated share of rows.
_IN_TAILS = 1.5
# The share of an outcome that carries over to the next period: at most, and where no lagged outcome shows it.
_MOST_PERSISTENCE, _UNKNOWN_PERSISTENCE = 0.75, 0.5
# With no correction, the bias over the true coefficient is about this multiple of the effects' rank over the rows.
_UNCORRECTED = 1.5


@dataclass(frozen=True)
class Leftover:
    """The likely size of the bias in a fit's results."""

    coefficients: np.ndarray  # for each regressor. Signs say only which biases go together.
    leverage: float  # a row's typical share of the information on its effects: about 1 / T

    @property
    def share_of_averages(self) -> float:
        """What it adds to an average over the estimated effects, as a share of that average."""
        return self.leverage**2 / (1 - self.leverage)


def left_by_correction(
    maximum: Maximum, bias: CoefficientBias, history: History | None, *, kept_share: float
) -> Leftover:
    """What is left once a bias is taken from the maximum's coefficients. `kept_share` of the rows are not separated."""
    family, leverage = maximum.problem.family, min(bias.leverage, _MOST_LEVERAGE)
    ratio = min(leverage, _MOST_RATIO)
    if not isinstance(family, Logit):
        ratio = max(ratio, _IN_TAILS * (1 - kept_share) ** 2)
    size = ratio * np.abs(bias.step - bias.feedback)
    if history is not None:
        persistence = _UNKNOWN_PERSISTENCE
        if history.lagged_outcomes:
            slopes = maximum.index.coefficients + bias.step
            half = max(abs(slopes[one.position]) * (one.high - one.low) for one in history.lagged_outcomes) / 2
            persistence = min(float(np.ptp(family.mean(np.array([-half, half])))), _MOST_PERSISTENCE)
        # Each lag's score is off by about the leverage, and the lags beyond the last are left out.
        ratios = min(leverage * history.lags, _MOST_PERSISTENCE), persistence**history.lags
        size += np.abs(bias.feedback) * sum(one / (1 - one) for one in ratios)
    return Leftover(np.copysign(size, bias.step), leverage)


def left_without_correction(maximum: Maximum, history: History | None, *, kept_share: float) -> Leftover:
    """The whole bias, where no correction is known."""
    leverage = min(maximum.design.absorbed_rank / maximum.sample.nobs, _MOST_LEVERAGE)
    share = _UNCORRECTED * leverage / (1.0 if isinstance(maximum.problem.family, Logit) else kept_share)
    size = share / (1 + share) * np.abs(maximum.index.coefficients)
    for dummy in history.lagged_outcomes if history else ():
        # Nickell's bias: each outcome raises its unit's effect, which takes that much from the next period.
        size[dummy.position] += share / maximum.problem.family.slope(np.zeros(1))[0] / (dummy.high - dummy.low)
    return Leftover(np.copysign(size, maximum.index.coefficients), leverage)
