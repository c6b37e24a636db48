"""Covariances that allow correlation over time.

Without `lags` they follow a rule of thumb, which is too short for scores that persist, as those of overlapping returns
do. So each estimate's scores are examined, and if they persist it takes an estimator that reaches further.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fwl.checks import column_name, whole_number
from fwl.data.needs import Role
from fwl.errors import FwlError, NotEstimable
from fwl.formula.parse import parse_keys
from fwl.formula.spec import Key
from fwl.formula.variable import Variable, column
from fwl.inference.covariance.bartlett import bartlett, default_lags
from fwl.inference.covariance.cluster_sums import cluster_sums
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.estimator import Covariance, Estimator, estimate_behind
from fwl.inference.covariance.long_run import (
    cosine_covariance,
    cosine_terms,
    cosine_transforms,
    fading_lag,
    find_overlap,
    persist_within_units,
    with_variances,
    worth_examining,
)
from fwl.inference.scores import Scores
from fwl.sample.partition import Levels
from fwl.sample.periods import period_ranks


def unit_keys(unit: str | None) -> tuple[Key, ...]:
    """The key of a panel's units, if there is one."""
    keys = () if unit is None else parse_keys(column_name(unit, "unit"))
    if len(keys) > 1:
        raise FwlError(f"unit must be one column, or cells such as 'a^b', not '{unit}'.")
    return keys


def _times(scores: Scores, time: str) -> tuple[Levels, np.ndarray]:
    """The times of the sample, and their ranks."""
    (levels,) = scores.sample.levels([(column(time),)], Role.TIME)
    return levels, period_ranks(scores.sample, levels)


def _sums_by_period(scores: Scores, time: str) -> tuple[np.ndarray, np.ndarray]:
    """The sums of the scores in each period, in time order, and the periods' ranks."""
    levels, ranks = _times(scores, time)
    (by_level,) = cluster_sums(scores, [levels])
    periods, places = np.unique(ranks, return_inverse=True)
    sums = np.zeros((len(periods), scores.count))
    np.add.at(sums, places, by_level.scores)
    return sums, periods


@dataclass(frozen=True)
class _Cosine(Estimator):
    """The equal-weighted cosine estimator on the sums of the scores in each period."""

    time: str
    terms: int

    def compute(self, scores: Scores) -> Covariance:
        return self.from_transforms(cosine_transforms(_sums_by_period(scores, self.time)[0]), scores)

    def from_transforms(self, transforms: np.ndarray, scores: Scores) -> Covariance:
        """The covariance from the cosine transforms of the sums by period."""
        factor = (scores.sample.nobs - 1) / scores.df_resid
        terms = f"{self.terms:,} term{'s' * (self.terms > 1)}"
        return Covariance(
            matrix=cosine_covariance(transforms, self.terms) * factor,
            label=f"equal-weighted cosine over {self.time} ({terms}; scores persist)",
            df=self.terms,
            term_df=np.full(scores.count, float(self.terms)),
            most_restrictions=self.terms,
            factor=factor * (self.terms + 1) / self.terms,
        )

    def joint_df(self, scores: Scores) -> float:
        return self.terms


class _Further(NamedTuple):
    """An estimator that reaches as far as one estimate's scores persist, and what it gives."""

    estimator: Estimator
    covariance: Covariance  # of all the estimates
    df: float  # of that one


def _cosines(sums: np.ndarray, overlaps: dict[int, int], scores: Scores, time: str) -> dict[int, _Further]:
    """For each estimate that has an overlap of several periods, the cosine estimator that allows for it."""
    chosen = {j: _Cosine(time, cosine_terms(len(sums), overlap)) for j, overlap in overlaps.items() if overlap > 1}
    if not chosen:
        return {}
    transforms = cosine_transforms(sums)
    found = {cosine: cosine.from_transforms(transforms, scores) for cosine in set(chosen.values())}
    return {j: _Further(cosine, found[cosine], cosine.terms) for j, cosine in chosen.items()}


def _extended(usual: Covariance, further: dict[int, _Further]) -> Covariance:
    """The rule of thumb's covariance, plus what the estimators that reach further find beyond it.

    No variance shrinks: long cycles can miss a term that varies only briefly, and persistence only adds variance.
    """
    beyond, term_df = np.zeros(len(usual.matrix)), usual.each_df
    for j, one in further.items():
        beyond[j], term_df[j] = max(one.covariance.matrix[j, j] - usual.matrix[j, j], 0.0), one.df
    steadiest = max(further.values(), key=lambda one: one.df)
    by_cosine = {isinstance(one.estimator, _Cosine) for one in further.values()}
    ways = " or ".join("the cosine estimator" if cosine else "clustered by unit" for cosine in sorted(by_cosine))
    return replace(
        usual,
        matrix=usual.matrix + with_variances(steadiest.covariance.matrix, beyond),
        label=f"{usual.label}, and {ways} where scores persist",
        term_df=term_df,
        term_df_are="t on each term's degrees of freedom",
    )


class _OverTime(Estimator):
    time: str
    lags: int | None

    def __post_init__(self) -> None:
        column_name(self.time, "time")
        if self.lags is not None:
            whole_number(self.lags, "lags", least=0)

    @property
    def times(self) -> tuple[Variable, ...]:
        return (column(self.time),)

    def compute(self, scores: Scores) -> Covariance:
        usual, _, further = self._examined(scores)
        return replace(_extended(usual, further) if further else usual, adaptive=self._examines(scores))

    def settled(self, scores: Scores) -> Estimator:
        if self.lags is not None:
            return self
        _, lags, further = self._examined(Scores.of(estimate_behind(scores).combined(worth_examining(scores.bread))))
        if not further:
            return replace(self, lags=lags)  # type: ignore[type-var]
        return min(further.values(), key=lambda one: one.df).estimator

    def joint_df(self, scores: Scores) -> float:
        return float(self.compute(scores).each_df.min())

    @abstractmethod
    def _examined(self, scores: Scores) -> tuple[Covariance, int, dict[int, _Further]]:
        """The covariance under Bartlett's weights, its lags, and the estimates whose scores persist beyond them."""

    def _examines(self, scores: Scores) -> bool:
        """Whether to look for persistence. The scores of an exact fit are only rounding error."""
        return self.lags is None and scores.rss != 0

    def _beyond_series(self, sums: np.ndarray, scores: Scores) -> dict[int, _Further]:
        """The estimates whose scores persist, from one row for each period in time order."""
        return _cosines(sums, dict(enumerate(map(find_overlap, sums.T))), scores, self.time)

    def _window(self, ranks: np.ndarray, panel: bool) -> tuple[int, int]:
        """How many periods there are, and the lags to use."""
        count = int(np.count_nonzero(np.bincount(ranks)))
        lags = default_lags(count, panel) if self.lags is None else int(self.lags)
        if count < 2 or lags > np.ptp(ranks):
            raise NotEstimable(
                f"'{self.time}' has {count:,} period{'s' * (count > 1)} in the rows used, too few for {lags:,} lags. "
                "There must be at least two periods, and more periods than lags."
            )
        return count, lags

    def from_meat(self, meat: np.ndarray, *, name: str, periods: int, lags: int, nobs: int, rank: int) -> Covariance:
        """The covariance from the Bartlett-weighted products of the scores."""
        factor = (nobs - 1) / (nobs - rank) * periods / (periods - 1)
        label = f"{name} over {self.time} ({periods:,} periods, {lags} lag{'s' * (lags != 1)})"
        return Covariance(matrix=meat * factor, label=label, df=periods - 1, factor=factor)


@dataclass(frozen=True)
class DriscollKraay(_OverTime):
    """Errors may be correlated across all units, and over `lags` periods.

    By default lags is T^(1/4), and a term whose scores persist, as under overlapping returns, gets a longer reach.
    """

    time: str
    lags: int | None = None

    @property
    def clusters_within(self) -> tuple[Key, ...]:
        return (self.times,)

    def _examined(self, scores: Scores) -> tuple[Covariance, int, dict[int, _Further]]:
        sums, periods = _sums_by_period(scores, self.time)
        count, lags = self._window(periods, panel=True)
        meat = bartlett(sums, periods, lags)
        nobs, rank = scores.sample.nobs, scores.rank
        covariance = self.from_meat(meat, name="Driscoll-Kraay", periods=count, lags=lags, nobs=nobs, rank=rank)
        further = self._beyond_series(sums, scores) if self._examines(scores) else {}
        return replace(covariance, most_restrictions=count - 1), lags, further


@dataclass(frozen=True)
class NeweyWest(_OverTime):
    """Errors may be correlated over `lags` periods: in one series, or within each `unit` of a panel.

    By default lags is 4 (T / 100)^(2/9) for a series and T^(1/4) for a panel, and a term whose scores persist, as
    under overlapping returns, gets a longer reach.
    """

    time: str
    unit: str | None = None
    lags: int | None = None

    @property
    def unstreamable(self) -> str | None:
        return "Newey-West"

    @property
    def keys(self) -> tuple[Key, ...]:
        return unit_keys(self.unit)

    def _examined(self, scores: Scores) -> tuple[Covariance, int, dict[int, _Further]]:
        sample = scores.sample
        partition = sample.partition("Newey-West")
        levels, ranks = _times(scores, self.time)
        count, lags = self._window(ranks, panel=self.unit is not None)
        # Units lie end to end on one time line, further apart than any lag reaches.
        places, stride = ranks.take(partition.codes(levels)), ranks.max() + 1 + lags
        for units in sample.levels(self.keys):
            places += partition.codes(units) * stride
        rows = scores.rows()
        if (np.diff(places) < 0).any():
            order = np.argsort(places)
            places, rows = places.take(order), rows.take(order, axis=0)
        if sample.nobs > sample.size or not np.diff(places).all():
            raise self._repeated_period()
        meat = bartlett(rows, places, lags, sample.threads)
        name = "Newey-West" + (f" within {self.unit}" if self.unit else "")
        covariance = self.from_meat(meat, name=name, periods=count, lags=lags, nobs=sample.nobs, rank=scores.rank)
        if not self._examines(scores):
            return covariance, lags, {}
        if places[0] // stride == places[-1] // stride:
            return covariance, lags, self._beyond_series(rows, scores)
        return covariance, lags, self._beyond_panel(persist_within_units(rows, places // stride, lags), scores)

    def _beyond_panel(self, persistent: list[int], scores: Scores) -> dict[int, _Further]:
        """Clusters by unit or the cosine estimator, whichever leaves each estimate more degrees of freedom."""
        if not persistent:
            return {}
        sums, _ = _sums_by_period(scores, self.time)
        further = _cosines(sums, {j: max(fading_lag(sums[:, j]), 2) for j in persistent}, scores, self.time)
        by_unit = Clustered("cr1", self.keys, effective=True)
        clustered = by_unit.compute(scores)
        for j in persistent:
            if clustered.each_df[j] > further[j].df:
                further[j] = _Further(by_unit, clustered, clustered.each_df[j])
        return further

    def _repeated_period(self) -> FwlError:
        where = f"for one '{self.unit}'" if self.unit else "in the series"
        remedy = "Remove the duplicates" if self.unit else "For a panel give NeweyWest(time, unit=) or --unit"
        return FwlError(
            f"A value of '{self.time}' occurs more than once {where}, but Newey-West needs one observation per "
            f"period. {remedy}, or use DriscollKraay."
        )
