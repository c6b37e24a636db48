"""The means of coefficients over periods and their tests, for `fama_macbeth` and `factor_model`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fwl.errors import NotEstimable, listing, warn
from fwl.formula.spec import Spec
from fwl.inference.covariance.long_run import LongRun, SumError, scores_of_means, with_variances, worth_examining
from fwl.inference.hypotheses.restrictions import Restrictions
from fwl.inference.hypotheses.test import Test
from fwl.inference.hypotheses.wald import independent_restrictions, quadratic_form
from fwl.inference.table import CoefficientTable
from fwl.models.by_period import PeriodRegressions
from fwl.projection.grouped.status import Status


@dataclass(frozen=True, kw_only=True)
class PeriodMeans:
    """A regression in each period, and each term's mean over the periods in which it is identified."""

    spec: Spec
    time: str
    weights: str | None
    periods: PeriodRegressions
    long_run: LongRun
    dropped_rows: dict[str, int]

    @cached_property
    def _averages(self) -> list[tuple[float, SumError]]:
        return [self.long_run.of_mean(slopes, self.periods.positions) for slopes in self.periods.slopes.T]

    @cached_property
    def table(self) -> CoefficientTable:
        """Each term's mean and its error."""
        return CoefficientTable(
            terms=self.periods.terms,
            estimates=np.array([mean for mean, _ in self._averages]),
            errors=np.array([uncertainty.error for _, uncertainty in self._averages]),
            df=np.array([uncertainty.df for _, uncertainty in self._averages], float),
        )

    @property
    def matrix(self) -> np.ndarray:
        """The covariance of the means. Each has its own variance, and the correlations come from one estimator."""
        errors = self.table.errors
        known = np.flatnonzero(~np.isnan(errors))
        matrix = np.full((len(errors),) * 2, np.nan)
        if len(known):
            together = self.long_run.of_sums(*self._scores(np.eye(len(errors))[known]), min(self._overlaps(known)))
            matrix[np.ix_(known, known)] = with_variances(together.matrix, np.square(errors[known]))
        return matrix

    def test(self, restrictions: Restrictions) -> Test:
        """Hotelling's test of several restrictions, under the longest overlap among their terms or else their sums."""
        matrix, values, null = restrictions
        used = np.flatnonzero(matrix.any(axis=0))
        scores, positions = self._scores(matrix)
        estimates = matrix[:, used] @ self.table.estimates[used]
        # Under constant shares an effect's returns sum to zero, so the last of them follows from the others.
        # With the means beside the scores, a mere lack of periods is not taken for that.
        kept = independent_restrictions(np.vstack([scores, estimates]), values, null)
        overlap = max(self._overlaps(used))
        if overlap == 1:
            overlap = self._hidden_overlap(matrix[kept])
        covariance, count = self.long_run.of_sums(scores[:, kept], positions, overlap), len(kept)
        # A term with gaps is known from only some of the periods.
        hotelling_df = covariance.df * (self.counts[used].min() - 1) / (len(scores) - 1)
        df = hotelling_df - count + 1
        if df < 1:
            raise NotEstimable(
                f"There is no test of '{null}': under {covariance.label}, the periods are worth about "
                f"{hotelling_df + 1:.1f} independent ones, too few for {len(matrix)} restrictions. Test fewer."
            )
        statistic = quadratic_form((estimates - values)[kept], covariance.matrix, covariance) / count
        return Test(statistic * df / hotelling_df, count, df, null, f"Wald test, {covariance.label}")

    def _scores(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores of `weights @ means` in the periods that have any of their terms, and those periods' positions."""
        used = weights.any(axis=0)
        slopes = self.periods.slopes[:, used]
        present = ~np.isnan(slopes).all(axis=1)
        return scores_of_means(slopes[present], weights[:, used]), self.periods.positions[present]

    def _hidden_overlap(self, weights: np.ndarray) -> int:
        """The longest overlap that shows in `weights @ slopes` or in combinations of those sums."""
        used = weights.any(axis=0)
        slopes, weights = self.periods.slopes[:, used], weights[:, used]
        # Where a term starts or ends, a sum takes a step, which would pass for persistence.
        slopes = slopes[~np.isnan(slopes).any(axis=1)]
        if not len(slopes):
            return 1
        scores = scores_of_means(slopes, weights)
        combined = scores_of_means(slopes, worth_examining(scores.T @ scores) @ weights)
        return max(map(self.long_run.overlap_in, combined.T))

    def _overlaps(self, terms: np.ndarray) -> list[int]:
        return [self._averages[term][1].overlap for term in terms]

    @property
    def covariances(self) -> list[str]:
        """How each term's error was found."""
        return [uncertainty.label for _, uncertainty in self._averages]

    @property
    def counts(self) -> np.ndarray:
        """The periods behind each term's mean."""
        return np.count_nonzero(~np.isnan(self.periods.slopes), axis=0)

    @property
    def covariance(self) -> str:
        """`covariance_kinds` as one line."""
        return "; ".join(self.covariance_kinds) or "none"

    @property
    def covariance_kinds(self) -> list[str]:
        """Each way in which errors were found, with its terms if there are several ways."""
        terms_by_kind: dict[str, list[str]] = {}
        for term, kind in zip(self.periods.terms, self.covariances, strict=True):
            if kind:
                terms_by_kind.setdefault(kind, []).append(term)
        if len(terms_by_kind) <= 1:
            return list(terms_by_kind)
        return [f"{kind} for {listing(terms, 4)}" for kind, terms in terms_by_kind.items()]

    @property
    def statistics(self) -> dict[str, np.ndarray]:
        """Each period's `nobs` and `r2`, with `period_` before a name that a term has taken."""
        named = {"nobs": self.periods.rows, "r2": self.periods.r2}
        return {f"period_{name}" if name in self.periods.terms else name: values for name, values in named.items()}

    @property
    def mean_r2(self) -> float:
        """The mean R² of the periods in which the outcome varies."""
        known = self.periods.r2[~np.isnan(self.periods.r2)]
        return float(known.mean()) if len(known) else np.nan


def warn_of_skipped(means: PeriodMeans) -> None:
    """Warn of periods that had enough rows and still gave no coefficient."""
    expected = (Status.NO_VALUES, Status.TOO_SMALL)
    lost = {label: why for label, why in means.periods.skipped.items() if why not in expected}
    if lost:
        label, reason = next(iter(lost.items()))
        periods = "period" if len(lost) == 1 else "periods"
        warn(f"Skipped {len(lost):,} {periods} of '{means.time}', such as {label} ({reason}).")
