"""Standard errors, tests and intervals for functions of coefficients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fwl.errors import FwlError, NotEstimable, warn
from fwl.estimation.solve import Estimate
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.covariance.long_run import LongRun, scores_of_means
from fwl.inference.distributions import t_critical, t_pvalue
from fwl.inference.expressions import Linearised
from fwl.inference.hypotheses.wald import as_own_estimates, needs_own_covariance, restricted_variance, restriction_test
from fwl.inference.table import CoefficientTable

# From about this t statistic of its denominator on, the delta method's interval for a ratio has its stated coverage
# however numerator and denominator are correlated.
_CLEARLY_NOT_ZERO = 10.0


class SumSpread(NamedTuple):
    """The standard error of a weighted sum of coefficients, and the degrees of freedom of its t statistic."""

    error: float
    df: float


# From a weight for each term, and the words by which a message names the sum.
ErrorOfSum = Callable[[np.ndarray, str], SumSpread]


def error_in_regression(
    estimate: Estimate, estimator: Estimator, covariance: Covariance, weights: np.ndarray, name: str
) -> SumSpread:
    """The error of `weights @ coefficients`, on the degrees of freedom of the Wald test of that same sum."""
    if estimate.rss == 0:
        return SumSpread(0.0, covariance.df)
    if needs_own_covariance(covariance, weights[None]):
        estimate, estimator, covariance = as_own_estimates(estimate, estimator, weights[None], name)
        weights = np.ones(1)
    test = restriction_test(estimate, estimator, covariance, weights[None], np.zeros(1), name)
    variance, notes = restricted_variance(covariance, weights[None])
    for note in notes:
        warn(note)
    return SumSpread(float(np.sqrt(variance[0, 0])), test.df_den)


def error_over_periods(slopes: np.ndarray, periods: np.ndarray, long_run: LongRun, weights: np.ndarray) -> SumSpread:
    """The error of a weighted sum of the means of slopes, each over the periods in which it is known."""
    used = np.flatnonzero(weights)
    slopes = slopes[:, used]
    known = ~np.isnan(slopes)
    counts, present = known.sum(axis=0), known.any(axis=1)
    if counts.min() < long_run.fewest:
        raise NotEstimable("One of its terms has too few periods.")
    scores = scores_of_means(slopes, weights[used])
    spread = long_run.of_sum(scores[present], periods[present])
    return SumSpread(spread.error, min(spread.df, counts.min() - 1))


def error_from_matrix(table: CoefficientTable, matrix: np.ndarray | None, weights: np.ndarray) -> SumSpread:
    """The error of `weights @ estimates`, on the fewest degrees of freedom among its terms."""
    if matrix is None:
        raise FwlError("This result has no covariance between its terms, so an expression may hold only one of them.")
    used = np.flatnonzero(weights)
    variance = weights[used] @ matrix[np.ix_(used, used)] @ weights[used]
    return SumSpread(float(np.sqrt(variance)) if variance >= 0 else np.nan, float(table.df[used].min()))


def combination_row(name: str, function: Linearised, error_of: ErrorOfSum, level: float) -> dict[str, Any]:
    """A row like a coefficient's, by the delta method; by Fieller's where a denominator may be near zero."""
    try:
        own = error_of(function.gradient, name)
        below = [(denominator, error_of(denominator.gradient, name)) for denominator in function.denominators]
    except NotEstimable as refusal:
        warn(f"'{name}' has no standard error. {refusal}")
        own, below = SumSpread(np.nan, np.nan), []
    estimates, errors, df = np.array([[function.value], [own.error], [own.df]])
    columns = CoefficientTable(terms=[name], estimates=estimates, errors=errors, df=df).columns(level)
    row = {column: values[0] for column, values in columns.items()}
    weak = [(denominator, spread) for denominator, spread in below if not _is_clear(denominator, spread, level)]
    if not weak or not own.error > 0:
        return row
    denominator, spread = min(weak, key=lambda pair: abs(pair[0].value) / pair[1].error)
    strength = denominator.value / spread.error
    correlation = _correlation(function.gradient / own.error, denominator.gradient / spread.error, error_of, name)
    row |= _fieller(function.value, own.error, correlation / strength, strength, np.minimum(own.df, spread.df), level)
    if np.isinf(row["conf_low"]):
        consequence = "It may be zero, so there is no test, and the interval has no bounds."
    else:
        consequence = "The test and the interval are therefore Fieller's, and do not follow from std_error."
    warn(f"The denominator of '{name}' is only {abs(strength):.1f} standard errors from zero. {consequence}")
    return row


def _is_clear(denominator: Linearised, spread: SumSpread, level: float) -> bool:
    """Whether a denominator is far enough from zero for the delta method."""
    needed = max(_CLEARLY_NOT_ZERO, float(t_critical(level, spread.df)))
    return not abs(denominator.value) < needed * spread.error


def _correlation(first: np.ndarray, second: np.ndarray, error_of: ErrorOfSum, name: str) -> float:
    """The correlation of two sums of coefficients that each have variance one, from the variance of their total."""
    if np.allclose(first, -second, rtol=1e-9, atol=0):
        return -1.0
    try:
        return min(error_of(first + second, name).error ** 2 / 2 - 1, 1.0)
    except NotEstimable:
        return np.nan


def _fieller(value: float, error: float, skew: float, strength: float, df: float, level: float) -> dict[str, float]:
    """The test that a ratio is zero, and the values r at which numerator - r x denominator passes a t test.

    `strength` is the denominator's t statistic, and `skew` its correlation with the ratio over that statistic. With
    u = (value - r) / error, the statistic is u / sqrt(1 + 2 skew u + (u / strength)²).
    """
    critical = float(t_critical(level, df))
    curvature = 1 / critical**2 - 1 / strength**2
    if curvature <= 0:
        return {"statistic": np.nan, "p_value": np.nan, "conf_low": -np.inf, "conf_high": np.inf}
    at_zero = value / error
    with np.errstate(divide="ignore"):  # 1 / b is never zero
        statistic = at_zero / np.sqrt(np.maximum(1 + 2 * skew * at_zero + (at_zero / strength) ** 2, 0.0))
    test = {"statistic": statistic, "p_value": float(t_pvalue(statistic, df))}
    reach = np.sqrt(skew**2 + curvature)
    low, high = value - error * (skew + np.array([reach, -reach])) / curvature
    return test | {"conf_low": low, "conf_high": high}
