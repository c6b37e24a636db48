"""What a scatter plot shows of any number of rows: the rows or weighted bins, and those that move the line most."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from fwl.analysis.names import levels_named
from fwl.checks import whole_number
from fwl.estimation.design import Design
from fwl.projection.reader import Block
from fwl.sample.labels import own_names
from fwl.sample.partition import BlockRange, Levels

MOST_POINTS, MOST_LABELLED, BINS = 2000, 20, 40
# Rows first fall into fine cells on a scale that is linear near the centre and logarithmic in the tails.
_CELLS, _REACH = 16384, 20.0


@dataclass(frozen=True)
class Line:
    """A least-squares line between two combinations of a design's columns."""

    x: np.ndarray
    y: np.ndarray
    slope: float
    x_mean: float = 0.0
    # If x only stands in for an instrumented regressor: that regressor, and the outcome that goes with it.
    structural: np.ndarray | None = None


@dataclass(frozen=True)
class Points:
    """Rows or bins. `pull` is the line's slope less its slope without that one observation."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    pull: np.ndarray
    labels: list[object]

    def take(self, rows: np.ndarray) -> Points:
        """Some of the points."""
        return Points(self.x[rows], self.y[rows], self.weights[rows], self.pull[rows], [self.labels[i] for i in rows])

    def strongest(self, count: int) -> Points:
        """The points with the largest pull, strongest first."""
        return self.take(np.argsort(-np.abs(self.pull), kind="stable")[:count])


_NO_POINTS = Points(np.empty(0), np.empty(0), np.empty(0), np.empty(0), [])


@dataclass(frozen=True)
class Cloud:
    """All that a scatter plot with its line needs."""

    points: Points
    movers: Points
    binned: bool
    line: Line


def cloud_of(
    design: Design, line: Line, squares: float, movers: int = 0, label: str | None = None, bins: int | None = None
) -> Cloud:
    """One pass over the rows. `squares` is the weighted sum of squares of x about `line.x_mean`.

    Without `bins`, only rows that are too many to draw are binned.
    """
    count = BINS if bins is None else whole_number(bins, "bins", least=2)
    sample, levels = design.sample, None if label is None else levels_named(design.sample, label, "label")
    binned, frequency = bins is not None or sample.size > MOST_POINTS, sample.rules.frequency
    keep, pair = movers if binned else MOST_POINTS, np.stack([line.x, line.y])
    spread = np.sqrt(squares / _total_weight(design))
    starts = [0, *accumulate(part.rows for part in sample.scans)]

    def work(blocks: Iterator[Block]) -> tuple[np.ndarray, Points]:
        sums, kept = np.zeros((3, _CELLS)), _NO_POINTS
        for block in blocks:
            x, y = pair @ block.values.T
            weights = np.ones(len(x)) if block.range.weights is None else block.range.weights
            if binned:
                cells = _cells(x - line.x_mean, spread)
                for row, values in zip(sums, (weights, weights * x, weights * y), strict=True):
                    np.add.at(row, cells, values)
            if keep:
                centred = x - line.x_mean
                regressor, outcome = (centred, y) if line.structural is None else line.structural @ block.values.T
                moments = centred if frequency else weights * centred
                pull = _pull(moments, regressor, outcome - line.slope * regressor, squares)
                floor = np.abs(kept.pull).min() if len(kept.x) == keep else -1.0
                rows = np.flatnonzero(np.abs(pull) > floor)
                rows = np.sort(rows[np.argsort(-np.abs(pull[rows]), kind="stable")[:keep]])
                labels = _labels(block.range, rows, starts, levels)
                kept = _both(kept, Points(x[rows], y[rows], weights[rows], pull[rows], labels), keep)
        return sums, kept

    sums, rows = design.swept.reduce(
        work,
        merge=lambda a, b: (a[0] + b[0], _both(a[1], b[1], keep)),
        also=levels.key if levels else (),
        weighted=False,
    )
    if levels:
        names = own_names(design.sample.source, levels)
        rows = replace(rows, labels=[names[code] for code in np.array(rows.labels, int)])
    return Cloud(_bins(sums, count) if binned else rows, rows.strongest(movers), binned, line)


def _total_weight(design: Design) -> float:
    """The factor knows it, unless the model has no constant."""
    known = design.total_weight
    return known or sum(design.sample.map(lambda c: c.size if c.weights is None else c.weights.sum(), ()))


def _labels(block_range: BlockRange, rows: np.ndarray, starts: list[int], levels: Levels | None) -> list[object]:
    """Codes of the levels if there are any; else the rows' pandas index, or their positions in the input."""
    if levels:
        return block_range.codes(levels)[rows].tolist()
    partition = block_range.partition
    positions = rows + block_range.start if partition.rows is None else partition.rows[rows + block_range.start]
    index = partition.values.table.index
    return (positions + starts[partition.position] if index is None or not len(rows) else index[positions]).tolist()


def _pull(moments: np.ndarray, regressor: np.ndarray, residuals: np.ndarray, squares: float) -> np.ndarray:
    """The slope less the slope without each point. `moments` is each point's weight times its x."""
    rest = squares - moments * regressor
    return np.divide(moments * residuals, rest, out=np.zeros(len(rest)), where=np.abs(rest) > 1e-12 * squares)


def _both(first: Points, second: Points, most: int) -> Points:
    if not len(second.x):
        return first
    arrays = [np.concatenate([getattr(first, n), getattr(second, n)]) for n in ("x", "y", "weights", "pull")]
    both = Points(arrays[0], arrays[1], arrays[2], arrays[3], first.labels + second.labels)
    return both if len(both.x) <= most else both.strongest(most)


def _cells(x: np.ndarray, spread: float) -> np.ndarray:
    scaled = np.arcsinh((x * (1000 / spread)).astype(np.float32)) * (_CELLS / 2 / _REACH) + (_CELLS / 2 + 0.5)
    return np.clip(scaled, 0, _CELLS - 1).astype(np.intp)


def _bins(sums: np.ndarray, count: int) -> Points:
    """Neighbouring cells joined into bins of about equal weight."""
    middles = (np.cumsum(sums[0]) - sums[0] / 2) / sums[0].sum()
    count = min(count, _CELLS)
    bins = np.minimum((middles * count).astype(np.intp), count - 1)
    totals = np.array([np.bincount(bins, row) for row in sums])
    weights, x, y = totals[:, totals[0] > 0]
    return Points(x / weights, y / weights, weights, np.zeros(len(x)), [None] * len(x))
