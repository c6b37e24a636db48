"""The means of coefficients over periods and their tests, for `fama_macbeth` and `factor_model`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fwl.errors import listing, warn
from fwl.formula.spec import Spec
from fwl.inference.covariance.long_run import LongRun, SumError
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
