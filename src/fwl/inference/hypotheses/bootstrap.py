"""The restricted wild cluster bootstrap. One pass gives sums by cluster, and no draw touches a row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real

import numpy as np

from fwl.checks import whole_number
from fwl.data.ids import label_order
from fwl.errors import FwlError, NotEstimable, printable, unknown, warn
from fwl.estimation.solve import Estimate
from fwl.inference.covariance.cancelling import is_rounding
from fwl.inference.covariance.clustered import Clustered, cluster_levels, counted_parameters, cr1_factor
from fwl.inference.covariance.estimator import Estimator
from fwl.inference.distributions import check_share
from fwl.inference.hypotheses.bootstrap_sums import BootstrapSums, bootstrap_sums
from fwl.inference.scores import Scores
from fwl.threads import single_blas, split

_WEIGHTS = {"rademacher": np.array([-1.0, 1.0]), "webb": np.sqrt([1.5, 1, 0.5, 0.5, 1, 1.5]) * np.repeat([-1, 1], 3)}
MOST_REPS = 10_000_000
_VALUES_AT_ONCE = 200_000
# An interval that reaches beyond this many standard errors is unbounded.
_FARTHEST = 5000


@dataclass(frozen=True, repr=False)
class Bootstrap:
    """A wild cluster bootstrap test of one coefficient, and the interval of values that it does not reject."""

    term: str
    estimate: float
    value: float  # under the null
    statistic: float  # t, under CR1
    pvalue: float
    conf_int: tuple[float, float]
    level: float
    reps: int  # the draws that were made
    enumerated: bool  # whether they were all that there are
    weights: str
    clusters: int

    def __repr__(self) -> str:
        draws = f"all {self.reps:,}" if self.enumerated else f"{self.reps:,} random"
        return (
            f"Wild cluster bootstrap: {self.clusters:,} clusters, {draws} draws of {self.weights.title()} weights\n"
            f"Null: {printable(self.term)} = {self.value:g}\n"
            f"estimate = {self.estimate:.4g}, t = {self.statistic:.4g}, p = {self.pvalue:.4g}; "
            f"{100 * self.level:g}% interval [{self.conf_int[0]:.4g}, {self.conf_int[1]:.4g}]"
        )


def wild_bootstrap(
    estimate: Estimate,
    term: int,
    estimator: Estimator,
    *,
    reps: int,
    seed: int | None,
    weights: str,
    value: float,
    level: float,
) -> Bootstrap:
    """Test that the coefficient at position `term` equals `value`, by the estimator's clusters."""
    if not isinstance(estimator.without_leverage, Clustered) or len(estimator.keys) != 1:
        raise FwlError("The wild bootstrap needs one way of clustering. Pass cluster=, here or to regress.")
    (cluster,) = cluster_levels(estimate.design.sample, estimator.keys)
    weights, name = str(weights).lower(), estimate.names[term]
    _check(estimate, reps, seed, weights, value)
    alpha = 1 - check_share("level", level)
    sums = bootstrap_sums(estimate, term, cluster)
    spread = float(np.linalg.norm(sums.scores))  # the standard error under CR0
    classical = estimate.bread[term, term] * estimate.rss / estimate.df_resid
    if estimate.rss == 0 or is_rounding(np.array(spread**2), classical):
        raise NotEstimable(f"'{name}' has no clustered standard error, so there is no t statistic to bootstrap.")
    support, size = _WEIGHTS[weights], cluster.size
    enumerated = size <= np.log2(MOST_REPS) and len(support) ** size <= reps
    reps = len(support) ** size if enumerated else reps
    draws = _draws(support, size, reps, None if enumerated else np.random.default_rng(seed))
    # Draws go to clusters in the order of their labels, so that the order of the rows does not matter.
    places = np.argsort(label_order(cluster.labels))
    with single_blas():
        moments = np.concatenate([_moments(sums, some[:, places], spread) for some in draws], axis=1)
    curve = _PValueCurve(moments, enumerated)
    coefficient = float(estimate.coefficients[term])
    low, high = (coefficient - spread * curve.edge(side, alpha) for side in (1, -1))
    if np.isinf([low, high]).any():
        warn(f"With {size} clusters and {reps:,} draws no value can be rejected. Use weights='webb' or a lower level.")
    distance = (coefficient - value) / spread
    factor = cr1_factor(estimate.nobs, counted_parameters(Scores.of(estimate), [cluster]), size)
    return Bootstrap(
        term=name,
        estimate=coefficient,
        value=value,
        statistic=distance / float(np.sqrt(factor)),
        pvalue=curve.pvalue(distance),
        conf_int=(low, high),
        level=level,
        reps=reps,
        enumerated=enumerated,
        weights=weights,
        clusters=size,
    )


def _check(estimate: Estimate, reps: int, seed: int | None, weights: str, value: float) -> None:
    if estimate.instruments is not None:
        raise FwlError("The wild bootstrap here is not valid for instrumental variables. Use anderson_rubin().")
    if weights not in _WEIGHTS:
        raise unknown("kind of bootstrap weights", weights, _WEIGHTS)
    if whole_number(reps, "reps", least=1) > MOST_REPS:
        raise FwlError(f"reps must be a whole number from 1 to {MOST_REPS:,}, not {reps!r}.")
    if seed is not None:
        whole_number(seed, "seed", least=0)
    if not isinstance(value, Real) or not np.isfinite(value):
        raise FwlError(f"value must be a finite number, not {value!r}.")


def _draws(support: np.ndarray, size: int, reps: int, random: np.random.Generator | None) -> Iterator[np.ndarray]:
    """A weight for each cluster in each draw, a few draws at a time: random ones, or without `random` all there are."""
    for start, stop in split(reps, reps * size // _VALUES_AT_ONCE):
        if random is None:
            yield support[np.arange(start, stop)[:, None] // len(support) ** np.arange(size) % len(support)]
        else:
            yield support.take(random.integers(len(support), size=(stop - start, size), dtype=np.uint8))


def _moments(sums: BootstrapSums, draws: np.ndarray, spread: float) -> np.ndarray:
    """Each draw's t is (a + b d) / sqrt(c + 2 e d + f d²), where d is the estimate's distance from the null."""
    fixed = draws * sums.scores - draws @ sums.from_residual @ sums.into.T
    moving = draws * sums.shares - draws @ sums.from_regressor @ sums.into.T
    fixed /= spread
    squares = (np.einsum("ij,ij->i", a, b) for a, b in ((fixed, fixed), (fixed, moving), (moving, moving)))
    return np.array([draws @ sums.scores / spread, draws @ sums.shares, *squares])


@dataclass(frozen=True)
class _PValueCurve:
    """The p-value as a function of the estimate's distance from the null, in unadjusted standard errors."""

    moments: np.ndarray
    enumerated: bool

    def pvalue(self, distance: float) -> float:
        a, b, c, e, f = self.moments
        # The draw of all ones is the sample itself, and must count as a tie whatever the rounding.
        bar = distance**2 * (1 - 1e-7) * (c + distance * (2 * e + distance * f))
        itself = not self.enumerated
        return (int(np.count_nonzero((a + b * distance) ** 2 >= bar)) + itself) / (len(a) + itself)

    def edge(self, side: int, alpha: float) -> float:
        """The distance, on one side, beyond which the null is rejected."""
        inside, outside = 0.0, float(side)
        while self.pvalue(outside) > alpha * (1 + 1e-12):
            inside, outside = outside, 2 * outside
            if abs(outside) > _FARTHEST:
                return side * np.inf
        for _ in range(36):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if self.pvalue(middle) > alpha * (1 + 1e-12) else (inside, middle)
        return inside
