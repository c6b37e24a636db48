"""What every covariance estimator is given and gives back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from fwl.errors import listing
from fwl.estimation.solve import Estimate
from fwl.model.spec import Key
from fwl.model.variable import Variable


@dataclass(frozen=True)
class Covariance:
    """The covariance of an estimate's coefficients, and what tests under it need."""

    matrix: np.ndarray
    label: str
    df: float  # of t statistics, and the denominator of F statistics
    term_df: np.ndarray | None = None  # where each coefficient has its own
    most_restrictions: float = np.inf  # the matrix's rank cannot exceed this
    notes: tuple[str, ...] = ()  # what the user should know
    factor: float = 1.0  # the small-sample factor that the matrix includes

    def without(self, terms: np.ndarray, note: str) -> Covariance:
        """The same with no variance for the terms in a mask."""
        matrix = np.where(terms | terms[:, None], np.nan, self.matrix)
        return replace(self, matrix=matrix, notes=(*self.notes, note))


class Estimator(ABC):
    """A way to estimate the covariance. It declares its columns so that rows that lack them are dropped first."""

    @property
    def keys(self) -> tuple[Key, ...]:
        """The ids that it reads."""
        return ()

    @property
    def times(self) -> tuple[Variable, ...]:
        """The ids whose order it reads."""
        return ()

    @property
    def unstreamable(self) -> str | None:
        """Its name, if it needs all the rows in memory."""
        return None

    @property
    def plain(self) -> Estimator:
        """The same kind without corrections for leverage."""
        return self

    @abstractmethod
    def compute(self, estimate: Estimate) -> Covariance:
        """The covariance of any regression among a design's columns."""


@dataclass(frozen=True)
class Iid(Estimator):
    """Independent errors of equal variance."""

    def compute(self, estimate: Estimate) -> Covariance:
        df = estimate.df_resid
        return Covariance(estimate.bread * (estimate.rss / df), "iid", df, factor=estimate.nobs / df)


def covariance_of(estimate: Estimate, estimator: Estimator) -> Covariance:
    """The covariance, with nothing reported where it would be only rounding noise."""
    covariance = estimator.compute(estimate)
    if estimate.rss == 0:
        design = estimate.design
        name = design.columns[design.outcome].name
        absorbed = np.linalg.norm(design.factor.r[:, design.outcome]) <= design.factor.noise[design.outcome]
        cause = "the absorbed effects" if absorbed and design.spec.effects else "the model"
        note = f"The outcome '{name}' is wholly explained by {cause}: the fit is exact, so there are no t statistics."
        return replace(covariance, matrix=np.zeros_like(covariance.matrix), notes=(note,))
    noise = np.abs(covariance.matrix.diagonal()) <= 1e-16 * estimate.bread.diagonal() * estimate.rss / estimate.df_resid
    if noise.any():
        names = listing(np.array(estimate.names)[noise])
        return covariance.without(noise, f"No standard error for {names}: the scores cancel under this covariance.")
    return covariance
