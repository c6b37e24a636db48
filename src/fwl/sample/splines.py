"""Learning a spline: formulaic judges the options and chooses the knots."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl.sample.spline_bases import BSplines, CubicSplines

MOST_DEGREE = 50
_DEFAULT_DEGREE = 3
# Each function's arguments after the first, in order.
_BS_OPTIONS = ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound", "extrapolation")
_CUBIC_OPTIONS = ("df", "knots", "lower_bound", "upper_bound", "constraints")


@dataclass(frozen=True, eq=False)
class SplineRequest:
    """A spline function and its options, all by name."""

    function: str
    options: dict[str, Any]  # as the user typed them, for formulaic to judge

    @classmethod
    def of(cls, function: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> SplineRequest:
        """The request in a call's further arguments."""
        names = _BS_OPTIONS if function == "bs" else _CUBIC_OPTIONS
        if len(args) > len(names) or keywords.keys() & set(names[: len(args)]):
            raise ValueError("it has too many arguments.")
        given = dict(zip(names, args, strict=False)) | keywords
        options = {name: value for name, value in given.items() if value is not None}
        if "knots" in options:
            options["knots"] = sorted(map(float, options["knots"]))
        if not 0 <= options.get("degree", 0) <= MOST_DEGREE:
            raise ValueError(f"the degree must lie between 0 and {MOST_DEGREE}.")
        if function in ("cr", "cs") and _inner_knots(options) == 0:
            raise ValueError("with no inner knot it is a straight line. Use the column itself, or a larger df.")
        return cls(function, options)

    @property
    def width(self) -> int:
        """The number of columns, give or take the constant."""
        if "df" in self.options:
            return int(self.options["df"])
        return int(len(self.options.get("knots", ())) + self.options.get("degree", _DEFAULT_DEGREE))

    @property
    def needs_range_only(self) -> bool:
        """Whether the smallest and the largest value are all that it learns from."""
        return self.function == "bs" and "df" not in self.options

    def learn(self, values: np.ndarray) -> Spline:
        """The basis for these finite values."""
        if not len(values):
            raise ValueError("it has no usable rows.")
        if self.function != "bs" or "extrapolation" in self.options:
            return Spline.fitted(self.function, self.options, values)
        # Bounds that were typed end the spline's domain. Beyond those that were learnt, its end pieces go on.
        low = self.options.get("lower_bound", -np.inf)
        high = self.options.get("upper_bound", np.inf)
        options: dict[str, Any] = self._bounds(values) | self.options | {"extrapolation": "extend"}
        spline = Spline.fitted(self.function, options, values[(values >= low) & (values <= high)])
        knots = spline.basis.knots
        if len(knots) > 2:
            # Tied values can put a knot on a bound, which leaves no end piece to go on with.
            if knots[1] == knots[0]:
                low = max(low, knots[0])
            if knots[-2] == knots[-1]:
                high = min(high, knots[-1])
        return replace(spline, low=low, high=high)

    def _bounds(self, values: np.ndarray) -> dict[str, float]:
        """The range of the values, widened to hold every knot, as those typed for all groups may lie outside one's."""
        low, high = float(values.min()), float(values.max())
        if knots := self.options.get("knots"):
            width = (max(high, knots[-1]) - min(low, knots[0])) or 1.0
            low = low if low < knots[0] else knots[0] - width
            high = high if high > knots[-1] else knots[-1] + width
        return {"lower_bound": low, "upper_bound": high}


@dataclass(frozen=True, eq=False)
class Spline:
    """A learnt basis. It is missing outside `low` to `high`, and `extrapolation` rules beyond its end knots."""

    basis: BSplines | CubicSplines
    extrapolation: str
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def fitted(cls, function: str, options: dict[str, Any], values: np.ndarray) -> Spline:
        """The basis whose knots formulaic chooses. This alone knows `_state`, the dict in which it leaves them."""
        from formulaic.transforms import TRANSFORMS

        state: dict[str, Any] = {}
        with np.errstate(all="ignore"):
            TRANSFORMS[function](values, **options, _state=state)
        knots, extrapolation = np.array(state["knots"], float), options.get("extrapolation", "extend")
        if function != "bs":
            return cls(CubicSplines.of(knots, state["constraints"], cyclic=state["cyclic"]), extrapolation)
        degree = int(options.get("degree", _DEFAULT_DEGREE))
        first = 0 if options.get("include_intercept") else 1
        return cls(BSplines(knots[degree : len(knots) - degree], degree, first), extrapolation)

    @np.errstate(all="ignore")
    def __call__(self, values: np.ndarray) -> dict[int, np.ndarray]:
        missing = ~(np.isfinite(values) & (values >= self.low) & (values <= self.high))
        clipped = np.clip(values, self.basis.knots[0], self.basis.knots[-1])
        beyond = (clipped != values) & ~missing
        if self.extrapolation == "raise" and beyond.any():
            raise ValueError(f"{values[beyond][0]:g} lies beyond the bounds, and extrapolation is 'raise'.")
        if self.extrapolation == "na":
            missing |= beyond
        columns = self.basis(values if self.extrapolation == "extend" else clipped)
        for column in columns.values():
            if self.extrapolation == "zero":
                column[beyond] = 0.0
            column[missing] = np.nan
        return columns


def _inner_knots(options: dict[str, Any]) -> int | None:
    """How many knots a natural spline has between its ends, or None if its options do not plainly say."""
    if "knots" in options:
        return len(options["knots"])
    constraints = options.get("constraints", ())
    if "df" not in options or np.ndim(constraints) > 1:
        return None
    return int(options["df"]) - 2 + bool(len(constraints))
