"""Spline bases, as plain numbers. Saved files rely on these very formulas, which docs/fitted-projections.md states."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class BSplines:
    """The B-splines of a degree. `knots` has each bound once, at its end."""

    knots: np.ndarray
    degree: int
    first: int  # the number of the first column, which is 1 where the constant is left out

    @property
    def columns(self) -> range:
        """The numbers of the columns."""
        return range(self.first, len(self.knots) + self.degree - 1)

    def __call__(self, x: np.ndarray) -> dict[int, np.ndarray]:
        """By de Boor's recurrence, on the few splines that are not zero in each value's interval."""
        interval = self.knots[1:-1].searchsorted(x, "right")
        padded = np.pad(self.knots, self.degree, mode="edge")
        splines = [np.ones(len(x))]
        for degree in range(1, self.degree + 1):
            lower, splines = splines, [np.zeros(len(x))]
            for start, spline in enumerate(lower, self.degree - degree + 1):
                left, right = padded[start:].take(interval), padded[start + degree :].take(interval)
                share = np.divide(x - left, right - left, out=np.zeros(len(x)), where=left != right)
                splines[-1] += (1 - share) * spline
                splines.append(share * spline)
        columns, rows = np.zeros((self.columns.stop, len(x))), np.arange(len(x))
        for offset, spline in enumerate(splines):
            columns[interval + offset, rows] = spline
        return {number: columns[number] for number in self.columns}


@dataclass(frozen=True, eq=False)
class CubicSplines:
    """Cubic splines, which beyond the end knots are straight lines or, if `cyclic`, repeat."""

    knots: np.ndarray
    cyclic: bool
    values: np.ndarray  # by column and knot
    curvatures: np.ndarray  # the second derivatives, likewise

    @classmethod
    def of(cls, knots: np.ndarray, constraints: np.ndarray | None, *, cyclic: bool) -> CubicSplines:
        """mgcv's basis: each spline is 1 at one knot and 0 at the others, until the constraints are absorbed."""
        count = len(knots) - cyclic
        values = np.eye(count)
        if constraints is not None:
            values = np.linalg.qr(constraints.T, mode="complete").Q[:, len(constraints) :]
        # The slopes of neighbouring pieces meet where `bending @ curvatures` equals `turning @ values`.
        bending, turning = np.zeros((2, count, count))
        for left, width in enumerate(np.diff(knots)):
            ends = [left, (left + 1) % count]
            np.add.at(bending, np.ix_(ends, ends), np.array([[2, 1], [1, 2]]) * width / 6)
            np.add.at(turning, np.ix_(ends, ends), np.array([[-1, 1], [1, -1]]) / width)
        curved = slice(None) if cyclic else slice(1, -1)
        curvatures = np.zeros_like(values)
        curvatures[curved] = np.linalg.solve(bending[curved, curved], turning[curved] @ values)
        by_knot = np.arange(len(knots)) % count
        return cls(knots, cyclic, values[by_knot].T, curvatures[by_knot].T)

    @property
    def columns(self) -> range:
        """The numbers of the columns."""
        return range(1, len(self.values) + 1)

    def __call__(self, x: np.ndarray) -> dict[int, np.ndarray]:
        low, high = self.knots[0], self.knots[-1]
        if self.cyclic:
            x = np.where((x < low) | (x > high), low + (x - low) % (high - low), x)
        left = self.knots[1:-1].searchsorted(x)
        width = np.diff(self.knots).take(left)
        columns = np.zeros((len(self.values), len(x)))
        for own, other in ((left, left + 1), (left + 1, left)):
            share = (self.knots.take(other) - x) / (self.knots.take(other) - self.knots.take(own))
            bend = (np.maximum(share, 0) ** 3 - share) * width**2 / 6
            for column, values, curvatures in zip(columns, self.values, self.curvatures, strict=True):
                column += share * values.take(own) + bend * curvatures.take(own)
        return dict(zip(self.columns, columns, strict=True))
