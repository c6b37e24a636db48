"""The uncertainty of a sum over periods."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.errors import FwlError, warn
from fwl.inference.cosine import cosine_terms, cosine_variance
from fwl.inference.periods import period_ranks, refuse_twins
from fwl.inference.serial import bartlett, default_lags
from fwl.model.chunk import Levels
from fwl.model.sample import Sample
from fwl.signals.panel import whole


@dataclass(frozen=True)
class Serial:
    """How far a period's error may reach: Newey-West with `lags`, or the cosine estimator if returns overlap."""

    lags: int | None
    horizon: int

    @classmethod
    def of(cls, lags: int | None, horizon: int) -> Serial:
        """From the user's arguments."""
        serial = cls(None if lags is None else whole(lags, "lags", 0), whole(horizon, "horizon", 1))
        if serial.horizon > 1 and lags is not None:
            raise FwlError(
                f"horizon={horizon} uses the cosine estimator, which has no lags: Newey-West rejects too often "
                "when returns overlap. Leave out lags=."
            )
        return serial

    @property
    def fewest(self) -> int:
        """The fewest periods that give a standard error."""
        return max(2 * self.horizon, 4) if self.horizon > 1 else max(2, (self.lags or 0) + 1)

    def check(self, periods: int, name: str) -> None:
        """Refuse data with too few periods."""
        if periods < self.fewest:
            cause = f"horizon={self.horizon}" if self.horizon > 1 else f"lags={self.lags}" if self.lags else "a mean"
            raise FwlError(
                f"'{name}' has {periods:,} usable period{'s' * (periods != 1)}, and the standard error of "
                f"{cause} needs at least {self.fewest}."
            )

    def label(self, periods: int) -> str:
        """The estimator's name in a summary."""
        if self.horizon > 1:
            return f"equal-weighted cosine, {cosine_terms(periods, self.horizon)} terms (horizon {self.horizon})"
        lags = self._lags(periods)
        return f"Newey-West, {lags} lag{'s' * (lags != 1)}" if lags else "classical (periods independent)"

    def _lags(self, periods: int) -> int:
        return default_lags(periods) if self.lags is None else self.lags

    def of_sum(self, scores: np.ndarray, periods: np.ndarray) -> tuple[float, float]:
        """The standard error of the sum of scores, which are in time order and add up to zero; and its df."""
        count = len(scores)
        if count < self.fewest:
            return np.nan, np.nan
        if self.horizon > 1:
            terms = cosine_terms(count, self.horizon)
            return cosine_variance(scores, terms) ** 0.5, terms
        return float(
            bartlett(scores[:, None], periods, self._lags(count))[0, 0] * count / (count - 1)
        ) ** 0.5, count - 1

    def of_mean(self, values: np.ndarray, periods: np.ndarray) -> tuple[float, float, float]:
        """The mean of the values that are not NaN, its standard error and its df. The error is 0 if they all agree."""
        known = ~np.isnan(values)
        if not known.any():
            return np.nan, np.nan, np.nan
        mean = float(values[known].mean())
        error, df = self.of_sum((values[known] - mean) / known.sum(), periods[known])
        return mean, 0.0 if error <= 1e-13 * abs(mean) else error, df


def warn_of_overlap(name: str, slopes: np.ndarray) -> bool:
    """Warn, and say so, if a term's slopes in time order follow each other far more closely than chance allows."""
    known = slopes[~np.isnan(slopes)]
    if len(known) <= 25 or np.ptp(known) <= 1e-10 * np.abs(known).max():
        return False
    known = known - known.mean()
    correlation = known[1:] @ known[:-1] / (known @ known)
    if correlation <= max(0.5, 5 / len(known) ** 0.5):
        return False
    warn(
        f"The slopes of '{name}' have an autocorrelation of {correlation:.2f}, so its t statistic is too large. "
        "If each outcome spans several periods, give their number as horizon=."
    )
    return True


def group_periods(sample: Sample, groups: Levels) -> np.ndarray:
    """Each group's position in time."""
    if len(groups.key) > 1:
        raise FwlError(f"The groups '{groups.name}' are cells of several columns, which have no order in time.")
    ranks = period_ranks(sample, groups)
    refuse_twins(ranks, groups.names(), groups.name)
    return ranks
