"""Each signal's regression in each group, from its sums. `group_layout` describes the arrays.

The normal equations square the columns, so an answer is either clearly right or marked as in doubt. Only
`linalg.select` may say that a column is spanned. Throughout, g is a group and j a signal.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fwl.kernels.elimination import pivot_on
from fwl.kernels.group_layout import COUNT_LANE, LANES, SQUARES_LANE, VECTOR, WEIGHT_LANE, SumTables, add_scaled, clear
from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import load, madd, scale, splat, store, total

# A result is trusted only if this share of each sum of squares survives, which keeps about ten digits ...
_SURVIVING = 1e-5
# ... and if what survives is this many times `linalg.noise.largest_noise`.
_MARGIN = 10.0
# In place of a rank.
_IN_DOUBT = -1


class Moments(NamedTuple):
    """Weighted sums over a signal's own rows, each an array by group and signal."""

    rows: ndarray
    singletons: ndarray  # rows that an absorbed effect fits on their own
    absorbed_rank: ndarray  # of the effects or the constant, singletons aside; NaN where it was not counted
    control_rank: ndarray  # what the controls add to it
    weight: ndarray
    fitted_weight: ndarray  # `weight` less that of the singletons
    mean: ndarray  # 0 in a model without a constant
    total: ndarray  # the sum of squares about that mean
    xx: ndarray  # of the signal's residuals; 0 where they are only noise, NaN while in doubt
    xy: ndarray  # of their products with the outcome's residuals
    yy: ndarray  # of the outcome's residuals
    intercept: ndarray  # where nothing is absorbed

    @classmethod
    def zeros(cls, groups: int, signals: int) -> Moments:
        """The moments of no rows."""
        return cls(*np.zeros((len(cls._fields), groups, signals)))

    def of_groups(self, groups: ndarray) -> Moments:
        """The moments in some groups, in their order."""
        return Moments(*[field[groups] for field in self])

    def of_signal(self, signal: int) -> Moments:
        """The moments of one signal, each an array by group."""
        return Moments(*[field[:, signal] for field in self])

    def zeroed(self, unwanted: ndarray) -> Moments:
        """A copy with zeros where a mask is set."""
        return Moments(*np.where(unwanted, 0.0, np.array(self)))


class SummedColumns(NamedTuple):
    """The shared columns, and then the signals."""

    controls: int  # how many of the shared columns are controls; one more is the outcome
    origins: ndarray  # by column and cell
    noise: ndarray  # by column: a bound, as a share of its size


class OutcomeFits(NamedTuple):
    """The outcome's regression on each signal's rows. A signal without gaps that follows another has no entry."""

    effects: ndarray  # by signal and cell
    slopes: ndarray  # by group, signal and control


class Workspace(NamedTuple):
    """Scratch space, which describes the shared columns in one signal's rows of one group."""

    matrix: ndarray  # by column and lane: cross products within cells, and then what `_eliminate` makes of them
    means: ndarray  # by the group's cell and lane; the weight lane holds the cell's weight
    floors: ndarray  # by column: see `_floor`


class _CellCounts(NamedTuple):
    """The cells in which a signal has rows."""

    cells: float
    rows: float
    singletons: float
    singleton_weight: float
    cancelled: bool  # whether the gaps took nearly all of some cell's weight, and with it the digits of its sums


class _SignalSpread(NamedTuple):
    """A signal's weight, mean and sums of squares."""

    weight: float
    mean: float
    within: float  # cells
    between: float  # cells
    floor: float  # see `_floor`


@kernel
def solve_groups(
    sums: SumTables, columns: SummedColumns, work: Workspace, slopes: ndarray, moments: Moments, outcome: OutcomeFits
) -> None:
    """Regress each signal on the controls and cells in each group, filling `slopes[group, signal]` and `moments`.

    This uses the sums up, and leaves the cells' effects in `sums.signals`. It fills `outcome` unless that is empty.
    """
    count, controls = sums.gram.shape[1], columns.controls
    for g in range(len(sums.gram)):
        low, high = sums.first_cells[g], sums.first_cells[g + 1]
        _find_floors(sums.shared[low:high], sums.gram[g], columns, low, work.floors)
        counts, rank = _CellCounts(0.0, 0.0, 0.0, 0.0, False), 0
        for j in range(len(sums.signals)):
            if j == 0 or sums.gaps[g, j] or sums.gaps[g, j - 1]:  # complete signals share one factorisation
                counts = _centre_shared(sums, g, j, work)
                room = counts.rows - counts.cells
                rank = _IN_DOUBT if counts.cancelled else _eliminate(work, sums.gram[g], controls, room)
                if len(outcome.effects):
                    _copy_outcome_fit(work, outcome.slopes[g, j], outcome.effects[j, low:high])
            cross, effects, own = sums.cross[g, j], sums.signals[j, low:high], slopes[g, j]
            all_zero = cross[count + SQUARES_LANE] == 0
            spread = _centre_signal(
                cross, effects, columns.origins[count + j, low:high], columns.noise[count + j], work
            )
            xy = _find_slopes(cross, controls, work, own, effects)

            xx, doubt, intercept = spread.within, spread.floor, spread.mean
            for c in range(controls):
                xx -= own[c] * cross[c]
                doubt += abs(own[c]) * work.floors[c]
                intercept -= own[c] * (columns.origins[c, low] + work.means[0, c])
            if rank != _IN_DOUBT and (all_zero or rank == counts.rows - counts.cells):
                xx = xy = 0.0
            elif rank == _IN_DOUBT or not xx > doubt**2:
                xx = math.nan

            moments.rows[g, j] = counts.rows
            moments.singletons[g, j] = counts.singletons
            moments.absorbed_rank[g, j] = counts.cells - counts.singletons
            moments.control_rank[g, j] = rank
            moments.weight[g, j] = spread.weight
            moments.fitted_weight[g, j] = spread.weight - counts.singleton_weight
            moments.mean[g, j] = spread.mean
            moments.total[g, j] = spread.within + spread.between
            moments.xx[g, j] = xx
            moments.xy[g, j] = xy
            moments.yy[g, j] = work.matrix[controls, controls] if count > controls else 0.0
            moments.intercept[g, j] = intercept


@helper
def _floor(squares: float, origin_squares: float, noise: float) -> float:
    """The length below which what is left of a column is in doubt, given its squares about its origins and theirs."""
    return math.sqrt(_SURVIVING * squares) + _MARGIN * noise * math.sqrt(squares + origin_squares)


@helper
def _find_floors(cell_sums: ndarray, gram: ndarray, columns: SummedColumns, first_cell: int, floors: ndarray) -> None:
    """The floor of each shared column in one group."""
    count = len(floors)
    for c in range(count):
        origin_squares = 0.0
        for cell in range(len(cell_sums)):
            origin_squares += cell_sums[cell, count + WEIGHT_LANE] * columns.origins[c, first_cell + cell] ** 2
        floors[c] = _floor(gram[c, c], origin_squares, columns.noise[c])


@helper
def _centre_shared(sums: SumTables, g: int, j: int, work: Workspace) -> _CellCounts:
    """Put the shared columns' cell means, and their cross products about those, in `work`, less the signal's gaps."""
    matrix, means = work.matrix, work.means
    count, width = matrix.shape
    signals, all_cells = sums.signals.shape
    _set_scaled(matrix, 0, 1.0, sums.gram, g * count * width, count * width)
    if sums.gaps[g, j]:
        add_scaled(matrix, 0, -1.0, sums.lost_gram, (g * signals + j) * count * width, count * width)
    cells = rows = singletons = singleton_weight = 0.0
    cancelled = False
    for cell in range(sums.first_cells[g], sums.first_cells[g + 1]):
        place = cell - sums.first_cells[g]
        _set_scaled(means, place * width, 1.0, sums.shared, cell * width, width)
        if sums.gaps[g, j]:
            add_scaled(means, place * width, -1.0, sums.lost_shared, (j * all_cells + cell) * width, width)
        weight, members = means[place, count + WEIGHT_LANE], means[place, count + COUNT_LANE]
        if members:
            cells += 1
            rows += members
            if members == 1:
                singletons += 1
                singleton_weight += weight
            cancelled |= weight < _SURVIVING * sums.shared[cell, count + WEIGHT_LANE]
            _set_scaled(means, place * width, 1 / weight, means, place * width, width)
            for c in range(count):
                add_scaled(matrix, c * width, -weight * means[place, c], means, place * width, width)
        means[place, count + WEIGHT_LANE] = weight if members else 0.0
    return _CellCounts(cells, rows, singletons, singleton_weight, cancelled)


@helper
def _eliminate(work: Workspace, gram: ndarray, controls: int, room: float) -> int:
    """Gauss-Jordan on the controls, which leaves their inverse and the outcome's slopes and squares in `work.matrix`.

    It gives the controls' rank, or `_IN_DOUBT`. `room` is the highest rank that the rows allow.
    """
    matrix, floors = work.matrix, work.floors
    count, width = matrix.shape
    rank = 0
    for c in range(controls):
        pivot = matrix[c, c]
        if gram[c, c] == 0 or rank == room:  # the control is left out
            clear(matrix, c * width, width)
            for other in range(count):
                matrix[other, c] = 0.0
        elif pivot > floors[c] ** 2:
            rank += 1
            pivot_on(matrix, c)
        else:
            return _IN_DOUBT
    # The inverse's diagonal is one over what all the other controls leave of each.
    for c in range(controls):
        if not matrix[c, c] * floors[c] ** 2 < 1:
            return _IN_DOUBT
    for outcome in range(controls, count):
        doubt = floors[outcome]
        for c in range(controls):
            doubt += abs(matrix[c, outcome]) * floors[c]
        if gram[outcome, outcome] == 0 or rank == room:
            matrix[outcome, outcome] = 0.0
        elif not matrix[outcome, outcome] > doubt**2:
            return _IN_DOUBT
    return rank


@helper
def _copy_outcome_fit(work: Workspace, slopes: ndarray, effects: ndarray) -> None:
    """Read the outcome's slopes and its effect in each cell off what `_eliminate` has left."""
    outcome = len(slopes)
    for c in range(outcome):
        slopes[c] = work.matrix[c, outcome]
    for cell in range(len(effects)):
        effect = work.means[cell, outcome]
        for c in range(outcome):
            effect -= slopes[c] * work.means[cell, c]
        effects[cell] = effect


@helper
def _centre_signal(
    cross: ndarray, cell_sums: ndarray, origins: ndarray, noise: float, work: Workspace
) -> _SignalSpread:
    """Turn a signal's sums by cell into means, and its `cross` products into those about the cells' means."""
    count, width = work.matrix.shape
    squares = within = cross[count + SQUARES_LANE]
    weight = mean = between = origin_squares = 0.0
    for cell in range(len(cell_sums)):
        cell_weight = work.means[cell, count + WEIGHT_LANE]
        if cell_weight:
            add_scaled(cross, 0, -cell_sums[cell], work.means, cell * width, width)
            within -= cell_sums[cell] ** 2 / cell_weight
            cell_sums[cell] /= cell_weight
            origin_squares += cell_weight * origins[cell] ** 2
            # Welford's update, a cell at a time.
            step = origins[cell] - mean + cell_sums[cell]
            between += step**2 * (cell_weight * (weight / (weight + cell_weight)))
            weight += cell_weight
            mean += step * (cell_weight / weight)
    return _SignalSpread(weight, mean, within, between, _floor(squares, origin_squares, noise))


@helper
def _find_slopes(cross: ndarray, controls: int, work: Workspace, slopes: ndarray, cell_means: ndarray) -> float:
    """Fill a signal's `slopes` and turn its cell means into effects. It gives the residuals' product, `Moments.xy`."""
    count, width = work.matrix.shape
    clear(slopes, 0, width)
    for c in range(controls):
        add_scaled(slopes, 0, cross[c], work.matrix, c * width, width)
    # The outcome's lane now holds the part of the product that the controls account for.
    product = cross[controls] - slopes[controls] if count > controls else 0.0
    for lane in range(controls, width):
        slopes[lane] = 0.0
    for cell in range(len(cell_means)):
        fitted = splat(VECTOR, 0.0)
        for lane in range(0, width, LANES):
            fitted = madd(fitted, load(VECTOR, slopes, lane), load(VECTOR, work.means, cell * width + lane))
        cell_means[cell] -= total(fitted)
    return product


@helper
def _set_scaled(target: ndarray, at: int, factor: float, source: ndarray, start: int, size: int) -> None:
    """target[at : at + size] = factor * source[start : start + size]."""
    for lane in range(0, size, LANES):
        store(target, at + lane, scale(factor, load(VECTOR, source, start + lane)))
