"""The exact coefficient without each row or each group, with all else in the model estimated again."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from fwl.analysis.cases import Cases
from fwl.analysis.coefficients import coefficients_of, estimate_of
from fwl.analysis.downdate import can_downdate, downdated
from fwl.analysis.names import Names, regressor_of
from fwl.errors import TooLarge
from fwl.estimation.refit import refit
from fwl.estimation.solve import Estimate
from fwl.estimation.wild import wild_cases
from fwl.inference.covariance.leave_out import Changes, changes_without
from fwl.models.regress import Regression
from fwl.projection.sweep import rows_of
from fwl.sample.sample import needs_memory
from fwl.threads import single_blas

# From this many rows on, groups are downdated by a compiled kernel.
WORTH_COMPILING = 20_000
# How many cases in doubt are settled by a refit, and how many groups are refitted where downdating is out of reach.
_MOST_SETTLED, _MOST_REFITTED = 20, 200


class LeaveOneOut:
    """Arrays have an entry for each case."""

    def __init__(self, regression: Regression, term: str, by: Names | None, label: Names | None) -> None:
        sample = regression.design.sample
        self.regression, self.column = regression, regressor_of(regression, term)
        if sample.streamed:
            raise TooLarge(
                f"{needs_memory('Influence', sample.source)}. "
                "Each group's partial leverage does stream: it is the effective share in implied_weights."
            )
        self.term = regression.design.columns[self.column].name
        self.cases = Cases(sample, by, label)
        self.coefficient = coefficients_of(regression, [self.column])
        self.estimate, self.std_error = float(self.coefficient.estimates[0]), float(self.coefficient.errors[0])
        self.whole = estimate_of(regression, [self.column])
        self.changes, self.without = self._changes_and_estimates()  # NaN where the term is not identified
        self.partial_leverage = self.cases.sums(leverage_on_term(self.whole))

    def _changes_and_estimates(self) -> tuple[np.ndarray, np.ndarray]:
        """Both are kept, as a wild value may make the change too large to leave digits for the estimate."""
        found = self._downdate()
        if found is None:
            changes, doubted = np.zeros(self.cases.count), np.arange(self.cases.count)
        else:
            changes, doubted = np.where(found.lost, np.nan, found.changes)[:, 0], np.flatnonzero(found.doubt > 1)
            doubted = doubted[np.argsort(-found.doubt[doubted])[:_MOST_SETTLED]]
            doubted = np.union1d(doubted, wild_cases(self.regression.design, self.cases.codes))
        estimates = self.estimate + changes
        for case in doubted.tolist():
            without = refit(self.whole, self.cases.outside([case]))
            estimates[case] = np.nan if without is None else without.coefficients[0]
        changes[doubted] = estimates[doubted] - self.estimate
        return changes, estimates

    def _downdate(self) -> Changes | None:
        """The changes without any refit; None if that is out of reach, and the groups are few enough to refit."""
        groups, sample = self.cases.groups, self.regression.design.sample
        if groups is not None and sample.size >= WORTH_COMPILING and can_downdate(self.whole, groups):
            found = downdated(self.whole, groups)
            if np.count_nonzero(found.doubt) <= _MOST_SETTLED:
                return found
        with suppress(TooLarge):
            return changes_without(self.whole, groups, "Influence")
        if self.cases.count <= _MOST_REFITTED:
            return None
        raise TooLarge(
            f"Exact influence of {self.cases.counted(self.cases.count)} is out of reach: the model has too many "
            f"columns or linked levels. Give by= a column with at most {_MOST_REFITTED} values, which always works."
        )

    @cached_property
    def nobs(self) -> np.ndarray:
        """The observations in each case."""
        partition = self.cases.partition
        counts = partition.counts if self.regression.design.sample.rules.frequency else None
        return self.cases.sums(np.ones(partition.size) if counts is None else counts).astype(np.int64)

    def strongest(self, count: int) -> np.ndarray:
        """The cases that matter most, first those without which the term is not identified."""
        sizes = np.where(np.isnan(self.changes), np.inf, np.abs(self.changes))
        chosen = np.argpartition(-sizes, count)[:count] if count < len(sizes) else np.arange(len(sizes))
        return chosen[np.lexsort([chosen, -sizes[chosen]])]

    def figures(self, cases: np.ndarray) -> dict[str, Any]:
        """The columns of the table, for some cases."""
        changes = self.changes[cases]
        return {
            "nobs": self.nobs[cases],
            "partial_leverage": self.partial_leverage[cases],
            "estimate_without": self.without[cases],
            "change": changes,
            "change_over_se": changes / (self.std_error or np.nan),
            "identified": ~np.isnan(changes),
        }


def leverage_on_term(estimate: Estimate) -> np.ndarray:
    """Each sample row's share of what is left of the reported term: its weight times rx², over their sum."""
    design, partition = estimate.design, estimate.design.sample.partition()
    unit = estimate.influence[:, 0] / np.sqrt(estimate.bread[0, 0])
    with single_blas(partition.size * len(unit)):
        shares = np.square(rows_of(design.swept.reader, partition, unit, design.sample.threads))
    return shares if partition.weights is None else shares * partition.weights
