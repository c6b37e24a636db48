"""What every covariance estimator is given and gives back, and the simplest of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.formula.spec import Key
from fwl.formula.variable import Variable
from fwl.inference.scores import Scores

_ONE_CLUSTER = (
    "about one cluster: nothing shows how much such a cluster varies by chance, and the standard error leaves that out"
)


@dataclass(frozen=True, kw_only=True)
class Covariance:
    """The covariance of some estimates, and what tests under it need."""

    matrix: np.ndarray
    label: str
    df: float  # of t statistics, and the denominator of F statistics
    term_df: np.ndarray | None = None  # where each estimate has its own; NaN for one that has no test
    term_df_are: str = "Satterthwaite degrees of freedom"  # for the summary, unless they count clusters
    adaptive: bool = False  # whether each estimate's scores chose its estimator, as a combination's then must
    effective_clusters: np.ndarray | None = None  # of each estimate, under CR0, CR1 and Conley
    most_restrictions: float = np.inf  # the matrix's rank cannot exceed this
    notes: tuple[str, ...] = ()  # what the user should know
    withheld: tuple[tuple[np.ndarray, str], ...] = ()  # masks of the estimates that have no variance, with the reason
    factor: float = 1.0  # the small-sample factor that the matrix includes
    # Under multiway clustering: the covariance of each way alone, and the matrix before any variance was repaired.
    ways: tuple[Covariance, ...] = ()
    unrepaired: np.ndarray | None = None
    untested_rests_on: str = _ONE_CLUSTER  # why an estimate's `term_df` is NaN
    note_if_indefinite: str | None = None  # None if the matrix cannot be

    @property
    def each_df(self) -> np.ndarray:
        """The degrees of freedom of each estimate's t statistic."""
        return np.full(len(self.matrix), float(self.df)) if self.term_df is None else self.term_df

    def noting(self, note: str) -> Covariance:
        """A copy with one more thing to tell the user."""
        return replace(self, notes=(*self.notes, note))

    def without(self, mask: np.ndarray, reason: str) -> Covariance:
        """A copy with no variance for the estimates in a mask, if there are any."""
        if not mask.any():
            return self
        matrix = np.where(mask | mask[:, None], np.nan, self.matrix)
        return replace(self, matrix=matrix, withheld=(*self.withheld, (mask, reason)))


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
    def clusters_within(self) -> tuple[Key, ...]:
        """The groups of rows inside which it allows any correlation."""
        return ()

    @property
    def unstreamable(self) -> str | None:
        """The estimator's name if it needs all the rows in memory, and otherwise None."""
        return None

    @property
    def without_leverage(self) -> Estimator:
        """The nearest estimator that needs no leverage: HC1 for HC2 and HC3, CR1 for CR2 and CR3, or else this."""
        return self

    @property
    def ways(self) -> tuple[Estimator, ...]:
        """Under multiway clustering, the estimator of each way alone; otherwise only this one."""
        return (self,)

    @abstractmethod
    def compute(self, scores: Scores) -> Covariance:
        """The covariance of the estimates that have these scores."""

    def settled(self, scores: Scores) -> Estimator:
        """One estimator that suits all these estimates and adapts to no others; this one, unless it adapts."""
        return self

    def joint_df(self, scores: Scores) -> float:
        """The degrees of freedom of Hotelling's test of all these estimates, whose bread must be the identity.

        Only an estimator whose covariance has a `term_df` is asked.
        """
        raise NotImplementedError


def estimate_behind(scores: Scores) -> Estimate:
    """The regression whose leverage a covariance corrects for. Scores that have none use `without_leverage`."""
    assert scores.estimate is not None
    return scores.estimate


@dataclass(frozen=True)
class Iid(Estimator):
    """Independent errors of equal variance."""

    def compute(self, scores: Scores) -> Covariance:
        return iid_covariance(scores.bread, rss=scores.rss, nobs=scores.sample.nobs, rank=scores.rank)


def iid_covariance(bread: np.ndarray, *, rss: float, nobs: int, rank: int) -> Covariance:
    """The bread times the variance of the errors."""
    df = nobs - rank
    return Covariance(matrix=bread * (rss / df), label="iid", df=df, factor=nobs / df)
