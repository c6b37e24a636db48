"""The effects of an experiment's arms, and tests of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fwl.errors import NotEstimable
from fwl.inference.covariance.estimator import Covariance
from fwl.inference.hypotheses.test import Test
from fwl.inference.hypotheses.wald import independent_restrictions, quadratic_form, restricted_variance
from fwl.inference.table import CoefficientTable
from fwl.models.randomised.variances import EffectVariance


@dataclass(frozen=True, eq=False)
class ArmEffects:
    """Each arm's effect against the control."""

    terms: list[str]
    estimates: np.ndarray
    variance: EffectVariance
    label: str  # of the covariance

    @cached_property
    def table(self) -> CoefficientTable:
        """A row for each effect."""
        errors = np.sqrt(self.variance.matrix.diagonal())
        units = np.eye(len(errors))[:, None]
        df = [self.variance.df_of(unit) if error > 0 else np.nan for unit, error in zip(units, errors, strict=True)]
        return CoefficientTable(terms=self.terms, estimates=self.estimates, errors=errors, df=np.array(df, float))

    def test(self, matrix: np.ndarray, values: np.ndarray, null: str) -> Test:
        """The Wald test of `matrix @ effects = values`; under CR2, Hotelling's."""
        kept = independent_restrictions(matrix.T, values, null)
        matrix, values, count = matrix[kept], values[kept], len(kept)
        covariance = Covariance(matrix=self.variance.matrix, label=self.label, df=self.variance.df)
        variance, _ = restricted_variance(covariance, matrix)
        statistic = quadratic_form(matrix @ self.estimates - values, variance, covariance) / count
        df = self.variance.df_of(matrix)
        if not df > 0:
            raise NotEstimable(f"There is no test of '{null}': it rests on too few clusters. Test fewer restrictions.")
        scale = 1.0 if self.variance.scores is None else df / (df + count - 1)
        return Test(statistic * scale, count, df, null, f"Wald test, {self.label}")
