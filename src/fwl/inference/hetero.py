"""Covariances that allow each row its own variance."""

from __future__ import annotations

from dataclasses import dataclass

from fwl.estimation.solve import Estimate
from fwl.inference.covariance import Covariance, Estimator
from fwl.inference.scores import score_squares


@dataclass(frozen=True)
class Hetero(Estimator):
    """HC0, and HC1, which multiplies it by N / (N - K)."""

    kind: str

    def compute(self, estimate: Estimate) -> Covariance:
        factor = estimate.nobs / estimate.df_resid if self.kind == "hc1" else 1.0
        return Covariance(score_squares(estimate) * factor, self.kind.upper(), estimate.df_resid)
