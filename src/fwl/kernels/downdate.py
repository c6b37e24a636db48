"""What each group of rows adds to the normal equations, once the widest effect is eliminated without that group."""

from __future__ import annotations

from typing import NamedTuple

from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import code_at, value_at

# What a group leaves of a level's weight counts as nothing below this share.
_NOTHING_LEFT = 1e-13
# If a level meets more than one in this many groups, a vector loop over all of them beats picking them out.
_DENSE = 4


class RowsByLevel(NamedTuple):
    """Rows in the order of the widest effect's levels."""

    groups: ndarray
    weights: int  # their address
    dummies: ndarray  # the `Dummies.index` of the other effects
    columns: ndarray  # each has a weighted sum of zero in every level


class GroupVectors(NamedTuple):
    """A vector for each group."""

    by_dummy: ndarray  # (dummy, group); with no rows, it stands for zeros
    by_column: ndarray  # (group, column)


class LevelSpace(NamedTuple):
    """Working space for one level, which starts as zeros. All but `fitted` have an entry for each group."""

    fitted: ndarray  # each row times its own group's vector
    met: ndarray  # a list of the groups in the level
    own_mass: ndarray  # the weight of the group's rows
    own_sum: ndarray  # their weighted sum of `fitted`
    level_sum: ndarray  # the weighted sum of all rows times the group's vector
    rest_mean: ndarray  # the mean of that over the rows outside the group
    gap: ndarray  # that mean, less the one over all rows


@helper
def _fit_rows(
    rows: RowsByLevel, first: int, last: int, wanted: ndarray, vectors: GroupVectors, space: LevelSpace
) -> tuple[int, float]:
    """Fill `fitted`, `met` and the wanted groups' own sums. Returns the number of those met, and the level's weight."""
    dummies, found, mass = rows.dummies, 0, 0.0
    for row in range(first, last):
        group, weight, value = rows.groups[row], value_at(rows.weights, row), 0.0
        mass += weight
        if not wanted[group]:
            continue
        for j in range(rows.columns.shape[1]):
            value += rows.columns[row, j] * vectors.by_column[group, j]
        for c in range(len(dummies) if len(vectors.by_dummy) else 0):
            dummy = dummies[c, 2] + code_at(dummies[c, 0], row)
            value += value_at(dummies[c, 1], row) * vectors.by_dummy[dummy, group]
        if space.own_mass[group] == 0.0:
            space.met[found], space.own_sum[group], space.level_sum[group] = group, 0.0, 0.0
            found += 1
        space.fitted[row - first] = value
        space.own_mass[group] += weight
        space.own_sum[group] += weight * value
    return found, mass


@helper
def _add_for_groups(target: ndarray, factor: float, source: ndarray, met: ndarray, found: int) -> None:
    """target += factor * source, at least for the groups that were met."""
    if found * _DENSE > len(target):
        for g in range(len(target)):
            target[g] += factor * source[g]
    else:
        for i in range(found):
            target[met[i]] += factor * source[met[i]]


@helper
def _exchange(
    rows: RowsByLevel, first: int, last: int, by_dummy: ndarray, space: LevelSpace, found: int, gathers: bool
) -> None:
    """Add the rows' entries of a table to `level_sum` if it `gathers`, and otherwise `gap` to those entries."""
    dummies = rows.dummies
    for c in range(len(dummies)):
        factor = 0.0
        for row in range(first, last):
            factor += value_at(rows.weights, row) * value_at(dummies[c, 1], row)
            code = code_at(dummies[c, 0], row)
            if row + 1 < last and code_at(dummies[c, 0], row + 1) == code:  # such as a worker's years at one firm
                continue
            if gathers:
                _add_for_groups(space.level_sum, factor, by_dummy[dummies[c, 2] + code], space.met, found)
            else:
                _add_for_groups(by_dummy[dummies[c, 2] + code], factor, space.gap, space.met, found)
            factor = 0.0


@helper
def _find_means(space: LevelSpace, found: int, mass: float) -> None:
    """Fill `rest_mean` and `gap`, in a level that holds rows of several groups."""
    for i in range(found):
        g = space.met[i]
        total, rest = space.level_sum[g], mass - space.own_mass[g]
        space.rest_mean[g] = (total - space.own_sum[g]) / rest if rest > _NOTHING_LEFT * mass else total / mass
        space.gap[g] = space.rest_mean[g] - total / mass


@kernel
def add_group_products(
    starts: ndarray,
    absorbs: bool,
    rows: RowsByLevel,
    wanted: ndarray,
    vectors: GroupVectors,
    space: LevelSpace,
    out: GroupVectors,
) -> None:
    """For each wanted group: out += (the normal matrix of all rows - that of the rows outside it) @ its own vector.

    The rows of a level run from its entry in `starts` to the next. Unless `absorbs`, these are mere stretches.
    """
    dummies = rows.dummies
    for level in range(len(starts) - 1):
        first, last = starts[level], starts[level + 1]
        found, mass = _fit_rows(rows, first, last, wanted, vectors, space)
        if not found:
            continue
        some = space.met[0]
        is_shared = absorbs and (found > 1 or space.own_mass[some] < mass)
        if is_shared:
            if len(vectors.by_dummy):
                _exchange(rows, first, last, vectors.by_dummy, space, found, True)
            _find_means(space, found, mass)
            _exchange(rows, first, last, out.by_dummy, space, found, False)
        elif absorbs:
            space.rest_mean[some] = space.own_sum[some] / mass
        for row in range(first, last):
            group = rows.groups[row]
            if not wanted[group]:
                continue
            left = value_at(rows.weights, row) * (space.fitted[row - first] - space.rest_mean[group])
            for j in range(rows.columns.shape[1]):
                out.by_column[group, j] += left * rows.columns[row, j]
            for c in range(len(dummies)):
                out.by_dummy[dummies[c, 2] + code_at(dummies[c, 0], row), group] += left * value_at(dummies[c, 1], row)
        for i in range(found):
            space.own_mass[space.met[i]] = space.gap[space.met[i]] = 0.0
