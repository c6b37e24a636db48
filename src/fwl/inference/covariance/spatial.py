"""Conley's covariance, which allows correlation between places that are near each other."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real

import numpy as np

from fwl.checks import column_name, described, one_of, whole_number
from fwl.data.ids import cross, factorize
from fwl.data.needs import Role
from fwl.errors import FwlError, NotEstimable
from fwl.formula.spec import Key
from fwl.formula.variable import Variable, column
from fwl.inference.covariance.bartlett import bartlett
from fwl.inference.covariance.cluster_sums import ClusterSums, cluster_sums
from fwl.inference.covariance.coordinates import check_coordinate_names, coordinates_of, may_be_radians
from fwl.inference.covariance.effective_clusters import effective_clusters, effective_df
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.covariance.serial import unit_keys
from fwl.inference.scores import Scores
from fwl.sample.partition import Levels
from fwl.sample.periods import period_ranks
from fwl.sample.sample import Sample
from fwl.threads import single_blas

EARTH_RADIUS_KM = 6371.0088
# No two places are much further apart.
_MOST_CUTOFF_KM = 20_000
# Sums that differ by less than this share differ only by rounding.
_ROUNDING = 1e-9

_ONE_AREA = (
    "about one area as wide as the cutoff: nothing shows how much such an area varies by chance, and the standard "
    "error leaves that out. Lower the cutoff if errors are correlated over less than that"
)
_INDEFINITE = (
    "The Conley covariance matrix is indefinite: it gives some combinations of terms a negative variance. test() "
    "refuses those, but build nothing else on vcov()."
)


@dataclass(frozen=True)
class _PairSums:
    """Sums over the pairs of rows that may be correlated, each pair times its weight."""

    meat: np.ndarray  # of score times score'
    areas: np.ndarray  # each estimate's effective number of independent areas
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Conley(Estimator):
    """Errors may be correlated between places within `cutoff_km` of each other, along a great circle.

    Args:
        lat: The column of latitudes, in degrees.
        lon: The column of longitudes, in degrees from -180 to 180 or from 0 to 360.
        cutoff_km: The distance beyond which errors are taken to be independent.
        kernel: The weight of a pair: `"bartlett"` falls in a straight line to zero at the cutoff; `"uniform"` is one.
        time: Without it, near rows may be correlated whatever their periods. With it, they may be only within a
            period, and the rows of one unit across periods.
        unit: The panel's unit, with `time`. By default each place is one.
        lags: With `time`, the periods over which a unit's weights fall to zero. By default they never fall.
    """

    lat: str
    lon: str
    cutoff_km: float
    kernel: str = "bartlett"
    _: KW_ONLY
    time: str | None = None
    unit: str | None = None
    lags: int | None = None

    def __post_init__(self) -> None:
        check_coordinate_names(column_name(self.lat, "lat"), column_name(self.lon, "lon"))
        object.__setattr__(self, "cutoff_km", _checked_cutoff(self.cutoff_km))
        object.__setattr__(self, "kernel", one_of(self.kernel, "kernel", ("bartlett", "uniform")))
        if self.time is not None:
            column_name(self.time, "time")
        elif self.unit is not None or self.lags is not None:
            raise FwlError(
                "unit= and lags= need time=, the column of periods. Without all three, rows that are near each other "
                "may be correlated over any number of periods."
            )
        unit_keys(self.unit)
        if self.lags is not None:
            whole_number(self.lags, "lags", least=0)

    @property
    def times(self) -> tuple[Variable, ...]:
        return () if self.time is None else (column(self.time),)

    @property
    def keys(self) -> tuple[Key, ...]:
        """The places in each period, and then the units in each period if they are named."""
        places = (column(self.lat), column(self.lon), *self.times)
        return (places, *((*unit, *self.times) for unit in unit_keys(self.unit)))

    @property
    def clusters_within(self) -> tuple[Key, ...]:
        return self.keys[:1]

    def compute(self, scores: Scores) -> Covariance:
        pairs = self._pair_sums(scores)
        (places,) = scores.sample.levels(self.keys[:1])
        factor = scores.sample.nobs / scores.df_resid
        covariance = Covariance(
            matrix=pairs.meat * factor,
            label=self._label,
            df=min(places.size - 1, scores.df_resid),
            term_df=effective_df(pairs.areas),
            effective_clusters=pairs.areas,
            most_restrictions=places.size - 1,
            notes=pairs.notes,
            factor=factor,
            untested_rests_on=_ONE_AREA,
            note_if_indefinite=_INDEFINITE,
        )
        in_one_area = pairs.areas < 1 + _ROUNDING
        advice = "Use kernel='bartlett' or a lower cutoff" if self.kernel == "uniform" else "Try another cutoff"
        negative = ~in_one_area & (pairs.meat.diagonal() < 0)
        covariance = covariance.without(in_one_area, "all its rows are within the cutoff, so the scores cancel")
        return covariance.without(negative, f"the variance comes out negative. {advice}")

    def joint_df(self, scores: Scores) -> float:
        """Those of the estimate that rests on the fewest areas."""
        return float(self._pair_sums(scores).areas.min()) - 1

    def _pair_sums(self, scores: Scores) -> _PairSums:
        """Sum the rows by place, and then over pairs of places."""
        sample = scores.sample
        sample.levels([(time,) for time in self.times], Role.TIME)  # a column keeps the role it is first read in
        groupings = sample.levels(self.keys)
        if groupings[0].size < 2:
            raise NotEstimable(f"'{self.lat}' and '{self.lon}' give one place in all the rows used. Conley needs many.")
        with single_blas(sample.size * len(scores.swept.reader.columns)):
            sums = cluster_sums(scores, groupings)
            in_space = self._in_space(sample, groupings[0], sums[0])
            if self.time is None:
                return in_space
            meat, overlap = _across_periods(sample, groupings[-1], sums[-1], lags=self.lags)
        return replace(in_space, meat=in_space.meat + meat, areas=1 / (1 / in_space.areas + overlap))

    def _in_space(self, sample: Sample, places: Levels, sums: ClusterSums) -> _PairSums:
        """Over the pairs in one period."""
        from fwl.inference.covariance.neighbours import Neighbours  # imports numba

        latitudes, longitudes = coordinates_of(places)
        periods = np.zeros(places.size, np.int64) if self.time is None else _periods_of(sample, places)
        neighbours = Neighbours(latitudes, longitudes, periods, self.cutoff_km / EARTH_RADIUS_KM)
        tables = [sums.scores, sums.shares, sums.masses[:, None]]
        own, near = neighbours.sums(tables, uniform=self.kernel == "uniform", threads=sample.threads)
        own_scores, own_shares, own_masses = np.split(own, [sums.count, 2 * sums.count])
        near_scores, near_shares, near_masses = np.split(near, [sums.count, 2 * sums.count])

        meat = own_scores @ near_scores.T
        # As `share_moments`, with a place's neighbourhood for its cluster.
        factors = np.concatenate([np.ones_like(near_masses), near_masses])
        moments = np.concatenate([factors @ own_shares.T, np.square(factors) @ (own_shares * near_shares).T])
        notes = []
        if may_be_radians(latitudes, longitudes):
            notes.append(f"'{self.lat}' and '{self.lon}' are taken as degrees, but are small enough to be radians.")
        if near_masses.sum() <= own_masses.sum() * (1 + _ROUNDING):
            notes.append(f"No two places are within {self.cutoff_km:,g} km, so no spatial correlation is allowed for.")
        return _PairSums(meat=(meat + meat.T) / 2, areas=effective_clusters(moments), notes=tuple(notes))

    @property
    def _label(self) -> str:
        label = f"Conley ({self.cutoff_km:,g} km, {self.kernel} kernel"
        if self.time is None:
            return f"{label})"
        lags = "any lag" if self.lags is None else f"{self.lags:,} lag{'s' * (self.lags != 1)}"
        return f"{label}, within {self.time}; {lags} within {self.unit or 'a place'})"


def _checked_cutoff(cutoff_km: object) -> float:
    if not isinstance(cutoff_km, Real) or isinstance(cutoff_km, bool) or not float(cutoff_km) > 0:
        raise FwlError(f"cutoff_km must be a positive number of kilometres, such as 100, not {described(cutoff_km)}.")
    if float(cutoff_km) > _MOST_CUTOFF_KM:
        raise FwlError(
            f"A cutoff of {float(cutoff_km):,g} km spans the whole Earth. Give it in kilometres, not metres."
        )
    return float(cutoff_km)


def _periods_of(sample: Sample, cells: Levels) -> np.ndarray:
    """The position in time of each level of a key that ends with the time."""
    return period_ranks(sample, Levels(cells.key[-1:], cells.labels[-1:]))


def _across_periods(
    sample: Sample, cells: Levels, sums: ClusterSums, *, lags: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Over the pairs of one unit in two periods: the scores' products, and those of each estimate's shares.

    `cells` are the units in each period. Without `lags`, every pair has weight one.
    """
    count = sums.count
    if lags == 0:
        return np.zeros((count, count)), np.zeros(count)
    periods = _periods_of(sample, cells)
    units = cross([factorize(labels) for labels in cells.labels[:-1]]).codes.astype(np.int64)
    span = int(periods.max())
    values = np.concatenate([sums.scores, sums.shares / sums.shares.sum(axis=0)], axis=1)
    # Units lie end to end on one time line, further apart than any lag reaches.
    line = periods + units * (2 * span + 1)
    if lags is not None and lags <= span:
        products = bartlett(values, line, int(lags), sample.threads)
    else:
        products = bartlett(values, units, 0, sample.threads)
        if lags is not None:  # such weights are a mixture of ones and of those that fall over the span
            products += (bartlett(values, line, span, sample.threads) - products) * ((span + 1) / (int(lags) + 1))
    products -= bartlett(values, line, 0, sample.threads)
    return products[:count, :count], products.diagonal()[count:]
