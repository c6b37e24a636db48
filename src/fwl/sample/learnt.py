"""The learnt forms of transforms, which hold no rows and apply to any.

What is learnt is held in arrays by group, with NaN for a group that cannot give it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fwl.sample.evaluation import Result
from fwl.sample.groups import GroupCodes, rows_by_group
from fwl.sample.splines import Spline


def members_of(groups: GroupCodes) -> Iterable[tuple[int, np.ndarray | slice]]:
    """Each group with the index of its rows."""
    if isinstance(groups, int):
        return [(groups, slice(None))] if groups >= 0 else []
    return rows_by_group(groups)


def _by_row(learnt: np.ndarray, groups: GroupCodes) -> np.ndarray | float:
    """Each row's entry of an array by group; NaN for a row in no group."""
    if isinstance(groups, int):
        return learnt[groups] if groups >= 0 else np.nan
    return np.append(learnt, np.nan)[groups]


def polynomials(
    x: np.ndarray, groups: GroupCodes, means: list[np.ndarray], norms: list[np.ndarray]
) -> list[np.ndarray]:
    """Monic orthogonal polynomials up to degree len(means), by their three-term recurrence."""
    found = [np.ones_like(x)]
    for k, mean in enumerate(means):
        earlier = _by_row(norms[k], groups) / _by_row(norms[k - 1], groups) * found[k - 1] if k else 0.0
        found.append((x - _by_row(mean, groups)) * found[k] - earlier)
    return found


@dataclass(frozen=True, eq=False)
class Scaling:
    """Values less a centre, in some unit."""

    centres: np.ndarray
    units: np.ndarray

    def __call__(self, values: Result, groups: GroupCodes) -> Result:
        return (values - _by_row(self.centres, groups)) / _by_row(self.units, groups)


@dataclass(frozen=True, eq=False)
class Clipping:
    """Values kept between a floor and a ceiling."""

    floors: np.ndarray
    ceilings: np.ndarray

    def __call__(self, values: Result, groups: GroupCodes) -> Result:
        clipped = np.minimum(np.maximum(values, _by_row(self.floors, groups)), _by_row(self.ceilings, groups))
        return clipped + (values - values)  # an infinite value stays missing


@dataclass(frozen=True, eq=False)
class OrthogonalPolynomials:
    """Orthonormal polynomials from degree one up, given by the means and squared norms of their recurrence."""

    means: list[np.ndarray]
    norms: list[np.ndarray]

    def __call__(self, values: Result, groups: GroupCodes) -> dict[int, np.ndarray]:
        columns = polynomials(np.asarray(values, float), groups, self.means[:-1], self.norms)
        return {k: columns[k] / np.sqrt(_by_row(self.norms[k], groups)) for k in range(1, len(columns))}


@dataclass(frozen=True)
class Powers:
    """Plain powers from the first up."""

    degree: int

    def __call__(self, values: Result, groups: GroupCodes) -> dict[int, np.ndarray]:
        x = np.asarray(values, float)
        return {k: x ** (k + 1) for k in range(self.degree)}  # formulaic numbers these from 0


@dataclass(frozen=True, eq=False)
class GroupSplines:
    """A spline basis for each group that can give one."""

    by_group: dict[int, Spline]
    keys: tuple[int, ...]  # of the columns

    def __call__(self, values: Result, groups: GroupCodes) -> dict[int, np.ndarray]:
        x = np.asarray(values, float)
        if isinstance(groups, int) and groups in self.by_group:
            return self.by_group[groups](x)
        columns = {key: np.full(len(x), np.nan) for key in self.keys}
        for group, rows in members_of(groups):
            if group in self.by_group:
                for key, column in self.by_group[group](x[rows]).items():
                    columns[key][rows] = column
        return columns
