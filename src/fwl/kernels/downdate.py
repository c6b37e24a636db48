"""What each group of rows adds to the normal equations, once the widest effect is eliminated without that group."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import code_at, load, madd, splat, store, total, value_at

# What a group leaves of a level's weight counts as nothing below this share.
_NOTHING_LEFT = 1e-13
# If a level meets more than one in this many groups, a vector loop over all of them beats picking them out.
_DENSE = 4
# The regressors and the groups are padded to whole vectors of these lengths.
LANES, GROUP_LANES = 4, 8
_LANES, _GROUPS = (0,) * LANES, (0,) * GROUP_LANES

# The `Dummies.unrolled` of the effects after the widest; None if there are none.
Others: TypeAlias = "tuple | None"


class RowsByLevel(NamedTuple):
    """Rows in the order of the widest effect's levels."""

    groups: ndarray
    weights: int  # their address
    columns: ndarray  # each has a weighted sum of zero in every level


class GroupVectors(NamedTuple):
    """A vector for each group."""

    by_dummy: ndarray  # (dummy, group); with no rows, it stands for zeros
    by_column: ndarray  # (group, column)


class LevelSpace(NamedTuple):
    """Working space for one level, which starts as zeros. From `met` on, each has an entry for each group."""

    fitted: ndarray  # each row times its own group's vector
    entries: ndarray  # a list of the level's dummies
    factors: ndarray  # the weighted sum of each
    met: ndarray  # a list of the groups in the level
    own_mass: ndarray  # the weight of the group's rows
    own_sum: ndarray  # their weighted sum of `fitted`
    level_sum: ndarray  # the weighted sum of all rows times the group's vector
    rest_mean: ndarray  # the mean of that over the rows outside the group
    gap: ndarray  # that mean, less the one over all rows


@helper
def _fit_rows(
    rows: RowsByLevel, dummies: Others, first: int, last: int, wanted: ndarray, vectors: GroupVectors, space: LevelSpace
) -> tuple[int, float]:
    """Fill `fitted`, `met` and the wanted groups' own sums. Returns the number of those met, and the level's weight."""
    width, found, mass = rows.columns.shape[1], 0, 0.0
    for row in range(np.uint64(first), np.uint64(last)):
        group, weight = rows.groups[row], value_at(rows.weights, row)
        mass += weight
        if not wanted[group]:
            continue
        parts = splat(_LANES, 0.0)
        for j in range(0, width, LANES):
            own = load(_LANES, rows.columns, np.int64(row) * width + j)
            parts = madd(parts, own, load(_LANES, vectors.by_column, group * width + j))
        value = total(parts)
        if dummies is not None and len(vectors.by_dummy):
            for codes, values, offset in dummies:
                value += value_at(values, row) * vectors.by_dummy[np.uint64(offset + code_at(codes, row)), group]
        if space.own_mass[group] == 0.0:
            space.met[found], space.own_sum[group], space.level_sum[group] = group, 0.0, 0.0
            found += 1
        space.fitted[row - np.uint64(first)] = value
        space.own_mass[group] += weight
        space.own_sum[group] += weight * value
    return found, mass


@helper
def _list_entries(weights: int, dummies: Others, first: int, last: int, space: LevelSpace) -> int:
    """Fill `entries` and `factors`, and return their number. A run of rows with one dummy is listed once."""
    listed = 0
    if dummies is not None:
        for codes, values, offset in dummies:
            factor = 0.0
            for row in range(first, last):
                factor += value_at(weights, row) * value_at(values, row)
                code = code_at(codes, row)
                if row + 1 == last or code_at(codes, row + 1) != code:
                    space.entries[listed], space.factors[listed] = offset + code, factor
                    listed, factor = listed + 1, 0.0
    return listed


@helper
def _gather(by_dummy: ndarray, space: LevelSpace, listed: int, found: int) -> None:
    """Fill `level_sum` from the level's rows of a table, at least for the groups that were met."""
    stride = by_dummy.shape[1]
    if found * _DENSE > stride:
        for g in range(0, stride, GROUP_LANES):
            sums = splat(_GROUPS, 0.0)
            for i in range(listed):
                sums = madd(sums, space.factors[i], load(_GROUPS, by_dummy, space.entries[i] * stride + g))
            store(space.level_sum, g, sums)
    else:
        for i in range(listed):
            for k in range(found):
                space.level_sum[space.met[k]] += space.factors[i] * by_dummy[space.entries[i], space.met[k]]


@helper
def _scatter(by_dummy: ndarray, space: LevelSpace, listed: int, found: int) -> None:
    """Add `gap` to the level's rows of a table."""
    stride = by_dummy.shape[1]
    for i in range(listed):
        entry, factor = space.entries[i], space.factors[i]
        if found * _DENSE > stride:
            for g in range(0, stride, GROUP_LANES):
                at = entry * stride + g
                store(by_dummy, at, madd(load(_GROUPS, by_dummy, at), factor, load(_GROUPS, space.gap, g)))
        else:
            for k in range(found):
                by_dummy[entry, space.met[k]] += factor * space.gap[space.met[k]]


@helper
def _find_means(space: LevelSpace, found: int, mass: float) -> None:
    """Fill `rest_mean` and `gap`, in a level that holds rows of several groups."""
    share = 1 / mass
    for i in range(found):
        g = space.met[i]
        mean, rest = space.level_sum[g] * share, mass - space.own_mass[g]
        space.rest_mean[g] = (space.level_sum[g] - space.own_sum[g]) / rest if rest > _NOTHING_LEFT * mass else mean
        space.gap[g] = space.rest_mean[g] - mean


@kernel
def add_group_products(
    starts: ndarray,
    absorbs: bool,
    rows: RowsByLevel,
    dummies: Others,
    wanted: ndarray,
    vectors: GroupVectors,
    space: LevelSpace,
    out: GroupVectors,
) -> None:
    """For each wanted group: out += (the normal matrix of all rows - that of the rows outside it) @ its own vector.

    The rows of a level run from its entry in `starts` to the next. Unless `absorbs`, these are mere stretches.
    """
    width = rows.columns.shape[1]
    for level in range(len(starts) - 1):
        first, last = starts[level], starts[level + 1]
        found, mass = _fit_rows(rows, dummies, first, last, wanted, vectors, space)
        if not found:
            continue
        some = space.met[0]
        is_shared = absorbs and (found > 1 or space.own_mass[some] < mass)
        if is_shared:
            listed = _list_entries(rows.weights, dummies, first, last, space)
            if len(vectors.by_dummy):
                _gather(vectors.by_dummy, space, listed, found)
            _find_means(space, found, mass)
            _scatter(out.by_dummy, space, listed, found)
        elif absorbs:
            space.rest_mean[some] = space.own_sum[some] / mass
        for row in range(np.uint64(first), np.uint64(last)):
            group = rows.groups[row]
            if not wanted[group]:
                continue
            left = value_at(rows.weights, row) * (space.fitted[row - np.uint64(first)] - space.rest_mean[group])
            for j in range(0, width, LANES):
                own, at = load(_LANES, rows.columns, np.int64(row) * width + j), group * width + j
                store(out.by_column, at, madd(load(_LANES, out.by_column, at), left, own))
            if dummies is not None:
                for codes, values, offset in dummies:
                    out.by_dummy[np.uint64(offset + code_at(codes, row)), group] += left * value_at(values, row)
        for i in range(found):
            space.own_mass[space.met[i]] = space.gap[space.met[i]] = 0.0
