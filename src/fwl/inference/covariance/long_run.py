"""The standard error of a sum over periods whose errors may follow each other, as those of overlapping returns do."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.checks import whole_number
from fwl.errors import FwlError, NotEstimable
from fwl.inference.covariance.bartlett import bartlett, default_lags
from fwl.inference.covariance.estimator import Covariance
from fwl.linalg.arrays import reciprocal

# Autocorrelation counts as overlap beyond this many standard errors, which 1 in 100 independent series pass.
_EVIDENCE = 2.5
# The default Newey-West window leaves at least this many periods for each lag, or short series reject too often.
_PERIODS_PER_LAG = 9
# A sum that varies by less than this share of what its parts do is constant.
_ROUNDING = 1e-11
# So many values stay in the cache for all the lags, and are too few to wake the threads of BLAS.
_VALUES_AT_ONCE = 8192


@dataclass(frozen=True)
class SumError:
    """The standard error of a sum over periods, and how it was found."""

    error: float = np.nan
    df: float = np.nan
    overlap: int = 1  # the periods that each outcome was taken to span
    label: str = ""


@dataclass(frozen=True)
class LongRun:
    """How far a period's error may reach. With neither `lags` nor `horizon`, each series is examined for overlap."""

    lags: int | None = None
    horizon: int | None = None

    @classmethod
    def of(cls, lags: int | None, horizon: int | None) -> LongRun:
        """From the user's arguments."""
        lags = None if lags is None else whole_number(lags, "lags", least=0)
        horizon = None if horizon is None else whole_number(horizon, "horizon", least=1)
        rule = cls(lags, horizon)
        if rule.overlaps and lags is not None:
            raise FwlError(
                f"horizon={horizon} uses the cosine estimator, which has no lags: Newey-West rejects too often "
                "when returns overlap. Leave out lags=."
            )
        return rule

    @property
    def overlaps(self) -> bool:
        """Whether the user said that outcomes span several periods."""
        return self.horizon is not None and self.horizon > 1

    @property
    def needs_order(self) -> bool:
        """Whether the user asked for something that means nothing unless the groups are times."""
        return self.overlaps or bool(self.lags)

    @property
    def fewest(self) -> int:
        """The fewest periods that give a standard error."""
        return max(2 * (self.horizon or 0), 4) if self.overlaps else max(2, (self.lags or 0) + 1)

    def check(self, periods: int, name: str) -> None:
        """Refuse data with too few periods."""
        if periods < self.fewest:
            cause = f"horizon={self.horizon}" if self.overlaps else f"lags={self.lags}" if self.lags else "a mean"
            raise NotEstimable(
                f"'{name}' has {periods:,} usable period{'s' * (periods != 1)}, and the standard error of "
                f"{cause} needs at least {self.fewest}."
            )

    def overlap_in(self, scores: np.ndarray) -> int:
        """The periods that each outcome spans: as the user said, or else as a series of scores shows."""
        if self.horizon is not None:
            return self.horizon
        return find_overlap(scores) if self.lags is None else 1

    def of_sum(self, scores: np.ndarray, periods: np.ndarray) -> SumError:
        """The error of the sum of scores, which are in time order and add up to zero."""
        count = len(scores)
        if count < self.fewest:
            return SumError()
        overlap = self.overlap_in(scores)
        covariance = self.of_sums(scores[:, None], periods, overlap)
        df = covariance.df if overlap > 1 else count - 1
        return SumError(float(covariance.matrix[0, 0]) ** 0.5, df, overlap, covariance.label)

    def of_sums(self, scores: np.ndarray, periods: np.ndarray, overlap: int) -> Covariance:
        """The covariance of the sums of several such series, a column each.

        Its `df` is the number of independent squares that it is worth, which Hotelling's test needs.
        """
        count = len(scores)
        if overlap > 1:
            terms = cosine_terms(count, overlap)
            source = f"horizon {overlap}" if self.overlaps else f"slopes persist for about {overlap} periods"
            label = f"equal-weighted cosine, {terms} term{'s' * (terms > 1)} ({source})"
            return Covariance(matrix=cosine_covariance(cosine_transforms(scores), terms), label=label, df=terms)
        lags = min(default_lags(count), count // _PERIODS_PER_LAG) if self.lags is None else self.lags
        matrix = bartlett(scores, periods, lags) * count / (count - 1)
        label = f"Newey-West, {lags} lag{'s' * (lags != 1)}" if lags else "classical (periods independent)"
        squared_weights = 1 + lags * (2 * lags + 1) / (3 * (lags + 1))
        return Covariance(matrix=matrix, label=label, df=(count - 1) / squared_weights)

    def of_mean(self, values: np.ndarray, periods: np.ndarray) -> tuple[float, SumError]:
        """The mean of the values that are not NaN, and its error, which is 0 if they all agree."""
        known = ~np.isnan(values)
        if not known.any():
            return np.nan, SumError()
        mean = float(values[known].mean())
        scores = (values[known] - mean) / known.sum()
        if np.linalg.norm(scores) <= 1e-13 * abs(mean):
            scores = np.zeros(len(scores))
        return mean, self.of_sum(scores, periods[known])


def scores_of_means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What each period adds to the errors of `weights @ means`, where each column's mean leaves out its NaNs.

    A sum that never varies, as that of a factor model's constrained returns, gets zeros in place of rounding error.
    """
    each = np.nan_to_num(values - np.nanmean(values, axis=0)) / np.count_nonzero(~np.isnan(values), axis=0)
    scores = each @ weights.T
    return scores * (np.linalg.norm(scores, axis=0) > _ROUNDING * (np.abs(weights) @ np.linalg.norm(each, axis=0)))


def find_overlap(scores: np.ndarray) -> int:
    """The `fading_lag` of a series with mean zero; 1 if it shows no autocorrelation."""
    count, size = len(scores), np.abs(scores).max(initial=0)
    if count < 3 or not size > 0:
        return 1
    scores = scores / size
    # Independent values have autocorrelations of mean -1 / T and variance 1 / T.
    products = _lagged_products(scores, default_lags(count))
    early = products[1:] / products[0]
    return fading_lag(scores) if _is_evidence((early + 1 / count) * np.sqrt(count)) else 1


def worth_examining(covariance: np.ndarray) -> np.ndarray:
    """The combinations of estimates to examine for a joint test, a row each: themselves and their principal axes.

    The coefficients of a slow regressor and of its lag show no persistence, though their sum does.
    """
    inverses = reciprocal(np.sqrt(covariance.diagonal()))
    axes = np.linalg.eigh(covariance * inverses * inverses[:, None])[1].T * inverses
    return np.vstack([np.eye(len(axes)), axes]) if len(axes) > 1 else np.eye(len(axes))


def persist_within_units(scores: np.ndarray, units: np.ndarray, reach: int) -> list[int]:
    """The columns of a panel's scores that are autocorrelated. The rows come unit by unit, each in time order."""
    # Zeros keep each unit out of the next one's reach.
    places = np.arange(len(units))
    places[1:] += reach * np.cumsum(units[1:] != units[:-1])
    line, found = np.zeros(places[-1] + 1), []
    for position, own in enumerate(scores.T):
        line[places] = own
        line /= max(line.max(), -line.min()) or 1.0
        # Units differ in scale, so the spread of a sum of products is taken from the products themselves.
        spread = np.sqrt(_lagged_products(np.square(line), 1)[1])
        if spread > 0 and _is_evidence(_lagged_products(line, reach)[1:] / spread):
            found.append(position)
    return found


def _lagged_products(series: np.ndarray, reach: int) -> np.ndarray:
    """The sum of each value times the one so many places later, from 0 to `reach`."""
    total = np.zeros(reach + 1)
    for start in range(0, len(series), _VALUES_AT_ONCE):
        own = series[start : start + _VALUES_AT_ONCE]
        later = series[start : start + len(own) + reach]
        if missing := len(own) + reach - len(later):
            later = np.concatenate([later, np.zeros(missing)])
        total += np.correlate(later, own)
    return total


def _is_evidence(standardised: np.ndarray) -> bool:
    """Whether the first few autocorrelations, each over its standard error, are more than chance."""
    # Short overlap shows at the first lag. Long overlap of a signal that is mostly new each period is faint at many.
    fading = np.arange(len(standardised), 0, -1)
    return bool(max(standardised[0], fading @ standardised / np.linalg.norm(fading)) >= _EVIDENCE)


def fading_lag(scores: np.ndarray) -> int:
    """The lag at which the autocorrelation of a series with mean zero first falls to zero."""
    count, size = len(scores), np.abs(scores).max() or 1.0
    covariances = np.fft.irfft(np.abs(np.fft.rfft(scores / size, 2 * count)) ** 2)[:count]
    return int(np.argmax(covariances <= 0))


def cosine_terms(periods: int, horizon: int) -> int:
    """min(0.4 T^(2/3), T / 2h), rounded down, which takes only cycles of four horizons or longer; at least 1."""
    return max(1, min(int(0.4 * periods ** (2 / 3) + 1e-9), periods // (2 * horizon)))


def cosine_transforms(scores: np.ndarray) -> np.ndarray:
    """The cosine transforms of some series, a column each in time order, from the slowest on."""
    from scipy.fft import dct

    return dct(scores, norm="ortho", axis=0)


def cosine_covariance(transforms: np.ndarray, terms: int) -> np.ndarray:
    """The covariance of the sums of some series, by the equal-weighted cosine estimator.

    It averages the products of the first few `cosine_transforms`. They are close to independent, so the statistic is
    Student's t with as many degrees of freedom (Lazarus, Lewis, Stock and Watson 2018).
    """
    # The transform of frequency zero is the sum itself. It is zero except in a score test, which must count it.
    slowest = transforms[: terms + 1]
    return slowest.T @ slowest * (len(transforms) / terms)


def with_variances(matrix: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The covariance that has these variances, and the correlations of another."""
    inverses, errors = reciprocal(np.sqrt(matrix.diagonal())), np.sqrt(variances)
    correlations = matrix * inverses * inverses[:, None]
    np.fill_diagonal(correlations, 1.0)
    return correlations * np.outer(errors, errors)
