"""The Poisson, logit and probit likelihoods of one row, as functions of its outcome `y` and its linear index `eta`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# The exponential of this, and its inverse, are still numbers.
_MOST_EXPONENT = 700.0
# No probability starts nearer to a bound than about this.
_LEAST_START = 1e-3
# From this count on, Stirling's series gives the log of its factorial to double precision.
_STIRLING = 1000
_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(_STIRLING + 1)])


class Derivatives(NamedTuple):
    """Minus the log likelihood of some rows, and how it changes with their index. The arrays are the caller's."""

    loss: np.ndarray  # up to a term that does not depend on the index
    score: np.ndarray  # the first derivative of the log likelihood
    curvature: np.ndarray  # the second derivative of the loss: the observed information


class Family(ABC):
    """A likelihood with a link."""

    name: str
    binary: bool
    outcomes: str  # the values that it takes, for a refusal

    @abstractmethod
    def mean(self, eta: np.ndarray) -> np.ndarray:
        """The expected outcome."""

    @abstractmethod
    def link(self, mean: np.ndarray) -> np.ndarray:
        """The index at which this is the expected outcome."""

    @abstractmethod
    def variance(self, eta: np.ndarray) -> np.ndarray:
        """The outcome's variance if the likelihood is the true one."""

    def slope(self, eta: np.ndarray) -> np.ndarray:
        """The derivative of the expected outcome. Under a canonical link it is the variance."""
        return self.variance(eta)

    @abstractmethod
    def bend(self, eta: np.ndarray) -> np.ndarray:
        """The second derivative of the expected outcome, over its first."""

    @abstractmethod
    def twist(self, eta: np.ndarray) -> np.ndarray:
        """The third derivative of the expected outcome, over its first."""

    @abstractmethod
    def derivatives(self, y: np.ndarray, eta: np.ndarray) -> Derivatives:
        """All that Newton's method needs."""

    @abstractmethod
    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Twice the log likelihood that is lost against a perfect fit."""

    @abstractmethod
    def best_loglik(self, y: np.ndarray) -> np.ndarray:
        """The log likelihood of a perfect fit."""

    @abstractmethod
    def impossible(self, y: np.ndarray) -> np.ndarray:
        """Which outcomes it does not take."""

    @abstractmethod
    def halfway(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """An index about halfway from this one to a perfect fit, from which a first step does best."""

    @abstractmethod
    def shift(self, score: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """A safe step to add to the index of all rows of a level, from their sums."""


class Poisson(Family):
    """Counts, or any outcome that is not negative, with a mean of exp(eta)."""

    name = "Poisson"
    binary = False
    outcomes = "cannot be negative"

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def variance(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return np.ones(len(eta))

    def twist(self, eta: np.ndarray) -> np.ndarray:
        return np.ones(len(eta))

    def derivatives(self, y: np.ndarray, eta: np.ndarray) -> Derivatives:
        mean = np.exp(eta)
        return Derivatives(loss=mean - y * eta, score=y - mean, curvature=mean)

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        zero = y == 0
        gap = np.log(y + zero) - eta
        return 2 * np.maximum(y * gap - y + np.exp(eta), 0.0)

    def best_loglik(self, y: np.ndarray) -> np.ndarray:
        small = np.minimum(y, _STIRLING)
        counts = small.astype(np.intp)
        if (counts == small).all():
            log_factorials = _LOG_FACTORIALS.take(counts)
        else:
            from scipy import special

            log_factorials = special.gammaln(small + 1)
        logs = np.log(y + (y == 0))
        best = small * (logs - 1) - log_factorials
        large = np.flatnonzero(y > _STIRLING)
        inverse = 1 / y[large]
        best[large] = -_LOG_ROOT_TWO_PI - logs[large] / 2 - inverse / 12 + inverse**3 / 360
        return best

    def impossible(self, y: np.ndarray) -> np.ndarray:
        return y < 0

    def halfway(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.log((y + np.exp(np.clip(eta, -_MOST_EXPONENT, _MOST_EXPONENT))) / 2)

    def shift(self, score: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        # The exact solution, log(outcomes / means), as far as the difference of the two still shows it.
        return np.log1p(np.maximum(score / curvature, 1e-8 - 1))


class _Binary(Family):
    """An outcome of 0 or 1, with a link that is symmetric about zero."""

    binary = True
    outcomes = "must be 0 or 1"

    def variance(self, eta: np.ndarray) -> np.ndarray:
        return self.mean(eta) * self.mean(-eta)

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return 2 * self.derivatives(y, eta).loss

    def best_loglik(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y))

    def impossible(self, y: np.ndarray) -> np.ndarray:
        return (y != 0) & (y != 1)

    def halfway(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.link((y + np.clip(self.mean(eta), _LEAST_START, 1 - _LEAST_START)) / 2)

    def shift(self, score: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        # The logit's curvature changes by at most exp(|step|), under which bound this step is the best.
        return np.copysign(np.log1p(np.abs(score) / curvature), score)


class Logit(_Binary):
    """A probability of 1 / (1 + exp(-eta))."""

    name = "Logit"

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(eta, 0.0)) / (1 + np.exp(-np.abs(eta)))

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean) - np.log1p(-mean)

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return -np.tanh(eta / 2)

    def twist(self, eta: np.ndarray) -> np.ndarray:
        return 1 - 6 * self.variance(eta)

    def derivatives(self, y: np.ndarray, eta: np.ndarray) -> Derivatives:
        # In terms of the odds against what happened, so that neither tail loses digits.
        sign = 2 * y - 1
        against = -sign * eta
        is_far = against.max(initial=0.0) > _MOST_EXPONENT
        odds = np.exp(np.minimum(against, _MOST_EXPONENT) if is_far else against)
        loss = np.logaddexp(0.0, against) if is_far else np.log1p(odds)
        # From here on arrays are reused, so that all stay in the cache.
        inverse = np.add(odds, 1.0, out=against)  # of the probability of what happened
        missed = np.divide(odds, inverse, out=odds)
        curvature = np.divide(missed, inverse, out=inverse)
        return Derivatives(loss=loss, score=np.multiply(sign, missed, out=sign), curvature=curvature)


class Probit(_Binary):
    """A probability of Phi(eta)."""

    name = "Probit"

    def mean(self, eta: np.ndarray) -> np.ndarray:
        from scipy import special

        return special.ndtr(eta)

    def link(self, mean: np.ndarray) -> np.ndarray:
        from scipy import special

        return special.ndtri(mean)

    def slope(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(-np.square(eta) / 2 - _LOG_ROOT_TWO_PI)

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return -eta

    def twist(self, eta: np.ndarray) -> np.ndarray:
        return np.square(eta) - 1

    def derivatives(self, y: np.ndarray, eta: np.ndarray) -> Derivatives:
        from scipy import special

        sign = 2 * y - 1
        towards = sign * eta
        loss = -special.log_ndtr(towards)
        mills = np.exp(loss - np.square(towards) / 2 - _LOG_ROOT_TWO_PI)
        return Derivatives(loss=loss, score=sign * mills, curvature=np.clip(mills * (mills + towards), 0.0, 1.0))


POISSON, LOGIT, PROBIT = Poisson(), Logit(), Probit()
FAMILIES = {family.name.lower(): family for family in (POISSON, LOGIT, PROBIT)}
