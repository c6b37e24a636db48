"""Where a variable is cut into bins: at its exact quantiles, in memory or streamed, or at given edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.checks import whole_number
from fwl.data.needs import Role
from fwl.errors import BadValues, FwlError
from fwl.formula.variable import Variable
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample

# A number of bins, or their edges.
Bins = int | Sequence[float] | np.ndarray

MOST_BINS = 1000
# A first pass over streamed data keeps about this many of each partition's values. It must exceed MOST_BINS.
_SKETCH_VALUES = 4096


@dataclass(frozen=True)
class _Counts:
    """Rising values, and the number of observations that are at most each."""

    values: np.ndarray
    cumulative: np.ndarray
    slack: float = 0.0  # between the values that are listed, the true count may be higher by this much

    def at_rank(self, ranks: np.ndarray) -> np.ndarray:
        """The value of the observation at each rank, counted from one."""
        return self.values[np.minimum(np.searchsorted(self.cumulative, ranks), len(self.values) - 1)]

    def thinned(self) -> _Counts:
        """A few values, evenly spread over the ranks, the least and the greatest among them."""
        if len(self.values) <= _SKETCH_VALUES:
            return self
        step = self.cumulative[-1] / _SKETCH_VALUES
        kept = np.unique(np.searchsorted(self.cumulative, np.linspace(0, self.cumulative[-1], _SKETCH_VALUES + 1)))
        return _Counts(self.values[kept], self.cumulative[kept], slack=step)

    def within(self, lows: np.ndarray, highs: np.ndarray) -> _Counts:
        """Only what makes the counts exact inside some ranges, whose ends both rise."""
        begun, ended = np.searchsorted(lows, self.values, "right"), np.searchsorted(highs, self.values, "left")
        values = np.unique(np.concatenate([self.values[begun > ended], lows, self.values[-1:]]))
        return _Counts(values, np.append(0, self.cumulative)[np.searchsorted(self.values, values, "right")])


def cuts_of(sample: Sample, variable: Variable, bins: Bins) -> np.ndarray:
    """The rising values between the bins. Each belongs to the bin below it, and some bins may be empty."""
    if isinstance(bins, str) or not np.iterable(bins):
        count = whole_number(bins, "bins", least=2)
        _require_few(count)
        return _quantiles(sample, variable, count)
    try:
        edges = np.asarray(bins, float)
    except (TypeError, ValueError):
        raise FwlError("bins must be a count, or a list of numbers for the edges.") from None
    if edges.ndim != 1 or not len(edges) or np.isnan(edges).any() or (edges[1:] <= edges[:-1]).any():
        raise FwlError("The edges in bins must be numbers that rise, as in [0, 10, 25, 50].")
    _require_few(len(edges) - 1)
    if len(edges) > 1 and edges[0] <= _counts(sample, variable).values[0]:
        return edges[1:]  # the lowest bin includes its lower edge
    return edges


def _require_few(count: int) -> None:
    if count > MOST_BINS:
        raise FwlError(f"{count:,} bins are too many: the limit is {MOST_BINS:,}.")


def _quantiles(sample: Sample, variable: Variable, count: int) -> np.ndarray:
    """Cuts that leave equal numbers of observations between them, as far as ties allow."""
    counts = _counts(sample, variable)
    if len(counts.values) <= count and not counts.slack:
        return counts.values[:-1]
    # In floating point, as in binsreg, so that a row at the very edge of a bin falls on the same side.
    ranks = np.ceil(np.linspace(0, 1, count + 1)[1:-1] * sample.nobs)
    if counts.slack:
        ranges = counts.at_rank(ranks - counts.slack - 1), counts.at_rank(ranks)
        counts = _counts(sample, variable, ranges)
    return np.unique(counts.at_rank(ranks))


def _counts(sample: Sample, variable: Variable, ranges: tuple[np.ndarray, np.ndarray] | None = None) -> _Counts:
    """One pass. Of streamed data it gives a sketch, or else counts that are exact within `ranges`."""
    frequency, streamed = sample.rules.frequency, sample.streamed

    def count(partition: SamplePartition) -> _Counts | None:
        if not partition.size:
            return None
        counts = _counts_in(partition, variable, frequency)
        if not streamed:
            return counts
        return counts.thinned() if ranges is None else counts.within(*ranges)

    parts = [part for part in sample.map(count, [variable], Role.NUMBER) if part is not None]
    if len(parts) == 1:
        return parts[0]
    values, places = np.unique(np.concatenate([part.values for part in parts]), return_inverse=True)
    each = np.bincount(places, np.concatenate([np.diff(part.cumulative, prepend=0) for part in parts]))
    return _Counts(values, np.cumsum(each), slack=sum(part.slack for part in parts))


def _counts_in(partition: SamplePartition, variable: Variable, frequency: bool) -> _Counts:
    values = finite_values(partition, variable)
    if frequency:
        distinct, places = np.unique(values, return_inverse=True)
        return _Counts(distinct, np.cumsum(np.bincount(places, partition.weights)))
    values = np.sort(values)
    last_of_each = np.flatnonzero(np.append(values[1:] != values[:-1], True))
    return _Counts(values[last_of_each], last_of_each + 1.0)


def finite_values(partition: SamplePartition, variable: Variable) -> np.ndarray:
    """A variable in the sample rows. It may have gaps if the fit read it only through code such as `x.fillna(0)`."""
    values = partition.number(variable)
    if not np.isfinite(values).all():
        message = f"'{variable.name}' is missing or infinite in some of the fit's rows. Bin by the term that uses it."
        raise BadValues(message, column=variable.name)
    return values
