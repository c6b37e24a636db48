"""Transforms that place each value in the distribution of its group: ranks, normal scores, winsorising and scaling."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fwl.errors import FwlError
from fwl.kernels import ranks
from fwl.linalg.noise import is_constant
from fwl.sample.ranking import Distribution, GroupedRows, rank_within, readable, spreads_of

# The values of groups that straddle partitions are gathered in one place, up to this many.
MOST_GATHERED = 100_000_000
_USUAL_TAIL = 0.01
_HOW_TO_WINSORIZE = (
    "winsorize takes the share to clip in each tail, from 0 to under 0.5: 0.01 clips at the 1st and 99th "
    "percentiles, and 0.01, 0.05 at the 1st and 95th."
)


class CrossSectional(ABC):
    """A transform that reads the values of a group, and neither their order nor their analytic weights."""

    # Whether the result is in the values' own units or a multiple of them, and so keeps their rounding.
    keeps_rounding = False

    @abstractmethod
    def against(self, known: Distribution, values: np.ndarray, rows: GroupedRows) -> np.ndarray:
        """Some values, each transformed as the known values of its group say."""

    def within(self, values: np.ndarray, rows: GroupedRows, threads: int = 1) -> np.ndarray:
        """Some values, each transformed as those of its own group say."""
        return self.against(Distribution.of(values, rows), values, rows)


@dataclass(frozen=True)
class Ranking(CrossSectional):
    """(average rank - 0.5) / n."""

    def against(self, known: Distribution, values: np.ndarray, rows: GroupedRows) -> np.ndarray:
        return known.rank(values, rows)

    def within(self, values: np.ndarray, rows: GroupedRows, threads: int = 1) -> np.ndarray:
        return rank_within(values, rows, threads)


@dataclass(frozen=True)
class NormalScoring(CrossSectional):
    """The standard normal quantile of the rank."""

    def against(self, known: Distribution, values: np.ndarray, rows: GroupedRows) -> np.ndarray:
        # A value beyond all the known ones has rank 0 or 1, whose score would be infinite.
        least = rows.by_row(0.5 / np.maximum(known.sizes, 1))
        return _normal_quantiles(np.clip(known.rank(values, rows), least, 1 - least))

    def within(self, values: np.ndarray, rows: GroupedRows, threads: int = 1) -> np.ndarray:
        return _normal_quantiles(rank_within(values, rows, threads))


def _normal_quantiles(shares: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri(shares, out=shares)


@dataclass(frozen=True)
class Winsorizing(CrossSectional):
    """Values clipped at the quantiles that leave these shares below and above."""

    lower: float
    upper: float
    keeps_rounding = True

    def against(self, known: Distribution, values: np.ndarray, rows: GroupedRows) -> np.ndarray:
        # A share of 0 leaves that tail alone, even beyond the known values.
        unbounded = np.where(known.sizes > 0, np.inf, np.nan)
        floors = known.quantile(self.lower) if self.lower else -unbounded
        ceilings = known.quantile(1 - self.upper) if self.upper else unbounded
        clipped = np.empty(len(values))
        ranks.clip(readable(values), rows.groups, floors, ceilings, clipped)
        return clipped


def _winsorizing(lower: float | tuple[float, float] = _USUAL_TAIL, upper: float | None = None) -> Winsorizing:
    """The transform for the shares that a user gives: one for both tails, or two, alone or as a pair."""
    shares: list[Any] = [lower, lower if upper is None else upper]
    if isinstance(lower, list | tuple) and upper is None:
        shares = list(lower)
    if len(shares) != 2 or not all(isinstance(share, Real) and 0 <= float(share) < 0.5 for share in shares):
        raise ValueError(_HOW_TO_WINSORIZE)
    return Winsorizing(*map(float, shares))


@dataclass(frozen=True)
class ZScoring(CrossSectional):
    """Values less their mean, over their standard deviation with divisor n - 1; zeros where they do not vary."""

    keeps_rounding = True

    def against(self, known: Distribution, values: np.ndarray, rows: GroupedRows) -> np.ndarray:
        in_order = np.arange(len(known.values), dtype=np.uint32)
        return _z_scores(spreads_of(known.values, in_order, known.starts), values, rows)

    def within(self, values: np.ndarray, rows: GroupedRows, threads: int = 1) -> np.ndarray:
        return _z_scores(spreads_of(values, rows.rows, rows.starts), values, rows)


@np.errstate(all="ignore")
def _z_scores(spreads: ranks.GroupSpreads, values: np.ndarray, rows: GroupedRows) -> np.ndarray:
    lengths, scores = np.sqrt(spreads.squares), np.empty(len(values))
    is_flat = is_constant(np.abs(spreads.origins) * np.sqrt(spreads.sizes), lengths)
    scales = np.where(is_flat, 0.0, np.sqrt(spreads.sizes - 1) / lengths)
    ranks.standardize(readable(values), rows.groups, spreads, scales, scores)
    return scores


_WITHOUT_OPTIONS = {"rank": Ranking(), "normal_scores": NormalScoring(), "scale": ZScoring()}
NAMES = (*_WITHOUT_OPTIONS, "winsorize")


def cross_sectional(name: str, /, *options: Any, **named_options: Any) -> CrossSectional:
    """The transform with one of the `NAMES`. Options that do not suit it raise ValueError."""
    if name == "winsorize":
        if not options and len(named_options) == 1:  # a tail that is named alone is clipped alone
            named_options = {"lower": 0.0, "upper": 0.0} | named_options
        try:
            return _winsorizing(*options, **named_options)
        except TypeError:
            raise ValueError(_HOW_TO_WINSORIZE) from None
    if options or named_options:
        raise ValueError(f"{name} takes no options.")
    return _WITHOUT_OPTIONS[name]


class PartitionGroups:
    """A partition's rows, by where the distribution of their group is found.

    Args:
        groups: Each row's group, or -1.
        learnt_on: Which rows make up the distributions; None if all.
        straddles: By group: whether it has rows in other partitions, so that its values were gathered beforehand.
        others: Whether the rows that are not learnt on are transformed too.
    """

    def __init__(
        self, groups: np.ndarray, *, learnt_on: np.ndarray | None, straddles: np.ndarray, others: bool
    ) -> None:
        def rows_where(chosen: np.ndarray) -> GroupedRows:
            return GroupedRows(np.where(chosen, groups, -1), len(straddles))

        is_learnt = np.ones(len(groups), bool) if learnt_on is None else learnt_on
        is_far = np.append(straddles, False).take(groups) if straddles.any() else np.zeros(len(groups), bool)
        self._local = rows_where(is_learnt & ~is_far)
        self._local_others = rows_where(~is_learnt & ~is_far) if others and learnt_on is not None else None
        self._far = rows_where(is_far & (is_learnt | others)) if is_far.any() else None

    def transform(
        self, transform: CrossSectional, values: np.ndarray, gathered: Distribution | None, threads: int = 1
    ) -> np.ndarray:
        """A column of the partition, transformed. `gathered` is its distribution in the groups that straddle."""
        out = transform.within(values, self._local, threads)

        def fill(rows: GroupedRows, known: Distribution) -> None:
            np.copyto(out, transform.against(known, values, rows), where=rows.groups >= 0)

        if self._local_others is not None:
            fill(self._local_others, Distribution.of(values, self._local))
        if self._far is not None and gathered is not None:
            fill(self._far, gathered)
        return out


def refuse_to_gather(count: int, what: str, advice: str) -> None:
    """Refuse if a transform would gather more values than the limit."""
    if count > MOST_GATHERED:
        raise FwlError(
            f"{what} must gather the values of each group that lies in several partitions. Those are {count:,}, and "
            f"the limit is {MOST_GATHERED:,}. {advice}"
        )
