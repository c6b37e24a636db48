"""The higher derivatives of the families."""

from __future__ import annotations

import numpy as np

from fwl.estimation.likelihood.families import Family, Logit, Probit


def bend(family: Family, eta: np.ndarray) -> np.ndarray:
    """The mean's second derivative in the index, over its first."""
    if isinstance(family, Logit):
        return -np.tanh(eta / 2)
    return -eta if isinstance(family, Probit) else np.ones(len(eta))


def twist(family: Family, eta: np.ndarray) -> np.ndarray:
    """A binary family's third derivative of the mean, over its first."""
    return 1 - 6 * family.variance(eta) if isinstance(family, Logit) else np.square(eta) - 1


def both_scores(family: Family, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A binary family's score of a one, and of a zero. Minus their product is the expected information."""
    one, zero = (family.derivatives(np.full(len(eta), outcome), eta).score for outcome in (1.0, 0.0))
    return one, zero
