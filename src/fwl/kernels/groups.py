"""Sums within groups of rows, and the small regressions that follow from them.

A piece of rows is described by `columns` (the address of each column's values), `order` (positions in those columns,
sorted by group), `cells` and `weights` (for each sorted row; `weights` is an address, or 0 for none) and `runs` (a row
of group, start and stop for each group). Group g owns cells `first[g]` to `first[g + 1]`.

Every value is taken less its cell's origin, one of the cell's own values: little then cancels, and a column that is
constant within cells becomes exactly zero. `z` holds the K shared columns row by row, then a one, then zeros. A row of
sums has the same layout, so lane K is the weight; lane K + 1 counts rows, or holds a signal's sum of squares.
"""

from __future__ import annotations

import math
from typing import Any

from numba import uint64
from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import double_at, fetch_ahead, load, madd, scale, splat, store, value_at
from fwl.kernels.lanes import total as lane_sum

LANES = 16
_L = (0,) * LANES
# Signals that share a read of z; rows of z that stay in the nearest cache; rows that get their fitted values together.
BUNDLE, _HOT_ROWS, PANEL_ROWS = 4, 128, 320
# A result is trusted only if this share of each sum of squares survives, which keeps about ten digits ...
_SURVIVING = 1e-5
# ... and if what survives is this many times `linalg.noise.largest_noise`. Only `linalg.select` says "spanned".
_MARGIN = 10.0


@helper
def _add(target: ndarray, at: int, factor: float, source: ndarray, start: int, width: int) -> None:
    for lane in range(0, width, LANES):
        store(target, at + lane, madd(load(_L, target, at + lane), factor, load(_L, source, start + lane)))


@helper
def _set(target: ndarray, at: int, factor: float, source: ndarray, start: int, width: int) -> None:
    for lane in range(0, width, LANES):
        store(target, at + lane, scale(factor, load(_L, source, start + lane)))


@helper
def _clear(target: ndarray, at: int, size: int) -> None:
    for lane in range(0, size, LANES):
        store(target, at + lane, splat(_L, 0.0))


@helper
def _dot(a: ndarray, at: int, b: ndarray, start: int, width: int) -> float:
    total = splat(_L, 0.0)
    for lane in range(0, width, LANES):
        total = madd(total, load(_L, a, at + lane), load(_L, b, start + lane))
    return lane_sum(total)


@helper
def _add_products(cross: ndarray, at: int, count: int, work: ndarray, z: ndarray, start: int, stop: int) -> None:
    """Rows `at` onwards of `cross` += `work[:count] @ z`. One read of z serves the whole bundle."""
    width = z.shape[1]
    for lane in range(0, width, LANES):
        a = b = c = d = splat(_L, 0.0)
        for i in range(start, stop):
            row, u = load(_L, z, i * width + lane), uint64(i)
            a, b = madd(a, work[0, u], row), madd(b, work[1, u], row)
            c, d = madd(c, work[2, u], row), madd(d, work[3, u], row)
        _add_four(cross, at * width + lane, width, count, a, b, c, d)


@helper
def _add_squares(
    gram: ndarray, at: int, count: int, z: ndarray, weights: int, places: ndarray, start: int, stop: int, listed: bool
) -> None:
    """Rows `at` onwards of `gram` += z' W z, over the rows start..stop or, if `listed`, those at these places."""
    width = z.shape[1]
    for top in range(0, count, BUNDLE):
        for lane in range(0, width, LANES):
            a = b = c = d = splat(_L, 0.0)
            for place in range(start, stop):
                i = int(places[uint64(place)]) if listed else place
                row, u = scale(value_at(weights, i), load(_L, z, i * width + lane)), uint64(i)
                a, b = madd(a, z[u, uint64(top)], row), madd(b, z[u, uint64(top + 1)], row)
                c, d = madd(c, z[u, uint64(top + 2)], row), madd(d, z[u, uint64(top + 3)], row)
            _add_four(gram, (at + top) * width + lane, width, count - top, a, b, c, d)


@helper
def _add_four(target: ndarray, at: int, step: int, count: int, a: Any, b: Any, c: Any, d: Any) -> None:
    for k in range(min(count, BUNDLE)):
        vector = a if k == 0 else b if k == 1 else c if k == 2 else d
        store(target, at + k * step, madd(load(_L, target, at + k * step), 1.0, vector))


@kernel
def share(columns: ndarray, order: ndarray, cells: ndarray, origins: ndarray, z: ndarray) -> None:
    """Fill `z`."""
    for i in range(len(order)):
        _clear(z, i * z.shape[1], z.shape[1])
        for c in range(len(columns)):
            z[i, c] = double_at(columns[c], order[i]) - origins[c, cells[i]]
        z[i, len(columns)] = 1.0


@kernel
def add_shared(
    z: ndarray, cells: ndarray, weights: int, runs: ndarray, sums: ndarray, gram: ndarray, with_gram: bool
) -> None:
    """Add the shared columns to `sums[cell]`, and their cross products to `gram[group]`."""
    count, width = gram.shape[1], z.shape[1]
    for r in range(len(runs)):
        start, stop = runs[r, 1], runs[r, 2]
        for i in range(start, stop):
            _add(sums, cells[uint64(i)] * width, value_at(weights, i), z, i * width, width)
        for i in range(uint64(start), uint64(stop)):
            sums[cells[i], count + 1] += 1.0
        for low in range(start, stop if with_gram else start, _HOT_ROWS):
            _add_squares(gram, runs[r, 0] * count, count, z, weights, z[0], low, min(low + _HOT_ROWS, stop), False)


@kernel
def add_signals(
    columns: ndarray,
    order: ndarray,
    cells: ndarray,
    weights: int,
    runs: ndarray,
    first: ndarray,
    z: ndarray,
    origins: ndarray,
    sums: ndarray,
    cross: ndarray,
    gaps: ndarray,
    lost_sums: ndarray,
    lost_gram: ndarray,
    work: ndarray,
) -> None:
    """Add each signal to `sums[signal, cell]` and its products with `z` to `cross[group, signal]`.

    A row where it is missing counts in `gaps`, and what the row added to the shared sums goes to `lost_sums[signal,
    cell]` and `lost_gram[group, signal]`, which are cleared at the first gap.
    """
    count, width, signals = lost_gram.shape[2], z.shape[1], len(columns)
    for r in range(len(runs)):
        g, start, stop = runs[r, 0], runs[r, 1], runs[r, 2]
        for j in range(signals):
            address, ahead, squares, missing = columns[j], columns[min(j + 1, signals - 1)], 0.0, uint64(0)
            origin, total, weighted, places = origins[j], sums[j], work[j % BUNDLE], work[BUNDLE]
            for i in range(uint64(start), uint64(stop)):
                fetch_ahead(ahead, order[i])
                value = double_at(address, order[i]) - origin[cells[i]]
                if math.isfinite(value):
                    weighted[i] = product = value * value_at(weights, i)
                    total[cells[i]] += product
                    squares += product * value
                else:
                    weighted[i], places[missing] = 0.0, i
                    missing += uint64(1)
            at = g * signals + j
            cross[g, j, count + 1] += squares
            if j % BUNDLE == BUNDLE - 1 or j == signals - 1:
                _add_products(cross, at - j % BUNDLE, j % BUNDLE + 1, work, z, start, stop)
            if missing and len(lost_sums):
                if gaps[g, j] == 0:
                    _clear(lost_sums, (j * sums.shape[1] + first[g]) * width, (first[g + 1] - first[g]) * width)
                    _clear(lost_gram, at * count * width, count * width)
                gaps[g, j] += int(missing)
                for gap in range(missing):
                    row = int(places[gap])
                    cell = j * sums.shape[1] + cells[row]
                    _add(lost_sums, cell * width, value_at(weights, row), z, row * width, width)
                for gap in range(missing):
                    lost_sums[j, cells[uint64(places[gap])], count + 1] += 1.0
                _add_squares(lost_gram, at * count, count, z, weights, places, 0, int(missing), True)


@helper
def _floor(squares: float, origin_squares: float, stored: float) -> float:
    """The length below which what is left of a column is in doubt. `stored` bounds its noise, relative to size."""
    return math.sqrt(_SURVIVING * squares) + _MARGIN * stored * math.sqrt(squares + origin_squares)


@helper
def _eliminate(matrix: ndarray, gram: ndarray, g: int, controls: int, floors: ndarray, room: float) -> int:
    """Gauss-Jordan on the controls, leaving their inverse and the outcome's slopes. The rank, or -1 if in doubt."""
    count, width, rank = gram.shape[1], gram.shape[2], 0
    for c in range(controls):
        pivot = matrix[c, c]
        if gram[g, c, c] == 0 or rank == room:
            _clear(matrix, c * width, width)
            for a in range(count):
                matrix[a, c] = 0.0
        elif pivot > floors[c] ** 2:
            rank += 1
            _set(matrix, c * width, 1 / pivot, matrix, c * width, width)
            for a in range(count):
                if a != c:
                    factor = matrix[a, c]
                    _add(matrix, a * width, -factor, matrix, c * width, width)
                    matrix[a, c] = -factor / pivot
            matrix[c, c] = 1 / pivot
        else:
            return -1
    for c in range(controls):
        if not matrix[c, c] * floors[c] ** 2 < 1:
            return -1
    for y in range(controls, count):
        doubt = floors[y]
        for c in range(controls):
            doubt += abs(matrix[c, y]) * floors[c]
        if gram[g, y, y] == 0 or rank == room:
            matrix[y, y] = 0.0
        elif not matrix[y, y] > doubt**2:
            return -1
    return rank


@kernel
def solve_groups(
    controls: int,
    first: ndarray,
    origins: ndarray,
    stored: ndarray,
    shared_sums: ndarray,
    gram: ndarray,
    sums: ndarray,
    cross: ndarray,
    gaps: ndarray,
    lost_sums: ndarray,
    lost_gram: ndarray,
    matrix: ndarray,
    means: ndarray,
    floors: ndarray,
    slopes: ndarray,
    moments: ndarray,
) -> None:
    """Regress each signal on the first `controls` shared columns and the cells, in each group.

    `sums` become the cells' effects. `moments[:, group, signal]` is laid out as `signals.moments.Moments`; the
    residual sum of squares is NaN where the answer is in doubt. `matrix`, `means` and `floors` are scratch space.
    """
    count, width, signals = gram.shape[1], gram.shape[2], len(sums)
    for g in range(len(gram)):
        low, high = first[g], first[g + 1]
        for c in range(count):
            size = 0.0
            for cell in range(low, high):
                size += shared_sums[cell, count] * origins[c, cell] ** 2
            floors[c] = _floor(gram[g, c, c], size, stored[c])
        rows = singles = single_weight = levels = 0.0
        rank = 0
        for j in range(signals):
            at = g * signals + j
            if j == 0 or gaps[g, j] or gaps[g, j - 1]:  # complete signals share one factorisation
                _set(matrix, 0, 1.0, gram, g * count * width, count * width)
                if gaps[g, j]:
                    _add(matrix, 0, -1.0, lost_gram, at * count * width, count * width)
                rows = singles = single_weight = levels = 0.0
                cancelled = False
                for cell in range(low, high):
                    m = cell - low
                    _set(means, m * width, 1.0, shared_sums, cell * width, width)
                    if gaps[g, j]:
                        _add(means, m * width, -1.0, lost_sums, (j * sums.shape[1] + cell) * width, width)
                    mass, members = means[m, count], means[m, count + 1]
                    if members:
                        rows, singles, levels = rows + members, singles + (members == 1), levels + 1
                        single_weight += mass if members == 1 else 0.0
                        cancelled |= mass < _SURVIVING * shared_sums[cell, count]
                        _set(means, m * width, 1 / mass, means, m * width, width)
                        for a in range(count):
                            _add(matrix, a * width, -mass * means[m, a], means, m * width, width)
                    means[m, count] = mass if members else 0.0
                rank = -1 if cancelled else _eliminate(matrix, gram, g, controls, floors, rows - levels)
            squares = within = cross[g, j, count + 1]
            weight = mean = between = size = 0.0
            for cell in range(low, high):
                mass = means[cell - low, count]
                if mass:
                    _add(cross, at * width, -sums[j, cell], means, (cell - low) * width, width)
                    within -= sums[j, cell] ** 2 / mass
                    sums[j, cell] /= mass
                    size += mass * origins[count + j, cell] ** 2
                    step = origins[count + j, cell] - mean + sums[j, cell]
                    between += step**2 * (mass * (weight / (weight + mass)))
                    weight += mass
                    mean += step * (mass / weight)
            _clear(slopes, at * width, width)
            for c in range(controls):
                _add(slopes, at * width, cross[g, j, c], matrix, c * width, width)
            product = cross[g, j, controls] - slopes[g, j, controls] if count > controls else 0.0
            for c in range(controls, width):
                slopes[g, j, c] = 0.0
            left, doubt, intercept = within, _floor(squares, size, stored[count + j]), mean
            for c in range(controls):
                left -= slopes[g, j, c] * cross[g, j, c]
                doubt += abs(slopes[g, j, c]) * floors[c]
                intercept -= slopes[g, j, c] * (origins[c, low] + means[0, c])
            for cell in range(low, high):
                sums[j, cell] -= _dot(slopes, at * width, means, (cell - low) * width, width)
            if rank >= 0 and (squares == 0 or rank == rows - levels):
                left = product = 0.0
            elif rank < 0 or not left > doubt**2:
                left = math.nan
            outcome = matrix[controls, controls] if count > controls else 0.0
            moments[0, g, j], moments[1, g, j], moments[2, g, j] = rows, singles, levels - singles
            moments[3, g, j], moments[4, g, j], moments[5, g, j] = rank, weight, mean
            moments[6, g, j], moments[7, g, j], moments[8, g, j] = within + between, left, product
            moments[9, g, j], moments[10, g, j], moments[11, g, j] = outcome, intercept, weight - single_weight


@kernel
def write_residuals(
    columns: ndarray,
    order: ndarray,
    cells: ndarray,
    runs: ndarray,
    z: ndarray,
    origins: ndarray,
    effects: ndarray,
    slopes: ndarray,
    targets: ndarray,
    panel: ndarray,
    out: ndarray,
) -> None:
    """Each signal's residuals, to the flat positions `targets[signal] + order` of `out`; NaN where it is missing.

    `panel` is scratch space: `PANEL_ROWS` values of each control, and of the fitted values.
    """
    for r in range(len(runs)):
        g, start, stop = runs[r, 0], runs[r, 1], runs[r, 2]
        for low in range(start, stop, PANEL_ROWS):
            high = min(low + PANEL_ROWS, stop)
            for i in range(uint64(high - low)):
                for c in range(uint64(len(panel) - 1)):
                    panel[c, i] = z[uint64(low) + i, c]
            fitted = panel[len(panel) - 1]
            for j in range(len(columns)):
                for row in range(0, high - low, 4 * LANES):
                    a = b = d = e = splat(_L, 0.0)
                    for k in range(len(panel) - 1):
                        slope, at = slopes[g, j, k], k * PANEL_ROWS + row
                        a, b = madd(a, slope, load(_L, panel, at)), madd(b, slope, load(_L, panel, at + LANES))
                        d = madd(d, slope, load(_L, panel, at + 2 * LANES))
                        e = madd(e, slope, load(_L, panel, at + 3 * LANES))
                    _clear(fitted, row, 4 * LANES)
                    _add_four(fitted, row, LANES, 4, a, b, d, e)
                address, ahead, target = columns[j], columns[min(j + 1, len(columns) - 1)], uint64(targets[j])
                origin, effect = origins[j], effects[j]
                for i in range(uint64(low), uint64(high)):
                    fetch_ahead(ahead, order[i])
                    value = double_at(address, order[i]) - origin[cells[i]]
                    # Infinity less itself is NaN.
                    out[target + order[i]] = (value - value) + (value - effect[cells[i]] - fitted[i - uint64(low)])
