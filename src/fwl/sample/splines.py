"""formulaic's spline bases, with their knots fixed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

MOST_DEGREE = 50
_BS_OPTIONS = ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound", "extrapolation")
_CUBIC_OPTIONS = ("df", "knots", "lower_bound", "upper_bound", "constraints")


@dataclass(frozen=True, eq=False)
class SplineRequest:
    """A spline function and its options, all by name."""

    function: str
    options: dict[str, Any]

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
        return cls(function, options)

    @property
    def width(self) -> int:
        """The number of columns, give or take the constant."""
        return int(self.options.get("df", len(self.options.get("knots", ())) + self.options.get("degree", 3)))

    @property
    def needs_range_only(self) -> bool:
        """Whether the smallest and the largest value are all that it learns from."""
        return self.function == "bs" and "df" not in self.options

    def learn(self, values: np.ndarray) -> Spline:
        """The basis for these finite values."""
        if not len(values):
            raise ValueError("it has no usable rows.")
        options, low, high = self.options, -np.inf, np.inf
        if self.function == "bs" and "extrapolation" not in options:
            # Bounds that were typed end the spline's domain. Beyond those that were learnt, its end pieces go on.
            low, high = options.get("lower_bound", low), options.get("upper_bound", high)
            options = self._bounds(values) | options | {"extrapolation": "extend"}
        spline = Spline(self.function, options, {}, low, high)
        spline(values)
        knots = spline.state["knots"]
        if options is not self.options and len(knots) > 2 * (edge := options.get("degree", 3) + 1):
            # Tied values can put a knot on a bound, which leaves no end piece to go on with.
            spline.low = max(low, knots[0]) if knots[edge] == knots[0] else low
            spline.high = min(high, knots[-1]) if knots[-edge - 1] == knots[-1] else high
        return spline

    def _bounds(self, values: np.ndarray) -> dict[str, float]:
        """The range of the values, widened to hold every knot, as those typed for all groups may lie outside one's."""
        low, high = float(values.min()), float(values.max())
        if knots := self.options.get("knots"):
            block_range = (max(high, knots[-1]) - min(low, knots[0])) or 1.0
            low = low if low < knots[0] else knots[0] - block_range
            high = high if high > knots[-1] else knots[-1] + block_range
        return {"lower_bound": low, "upper_bound": high}


@dataclass(eq=False)
class Spline:
    """A learnt basis. It is missing outside `low` to `high`."""

    function: str
    options: dict[str, Any]
    state: dict[str, Any]  # formulaic fills it on the first call
    low: float
    high: float

    def __call__(self, values: np.ndarray) -> dict[Any, np.ndarray]:
        from formulaic.transforms import TRANSFORMS

        inside = np.isfinite(values) & (values >= self.low) & (values <= self.high)
        with np.errstate(all="ignore"):
            basis = TRANSFORMS[self.function](values[inside], **self.options, _state=self.state)
        columns = {key: np.full(len(values), np.nan) for key in basis}
        for key, column in columns.items():
            column[inside] = basis[key]
        return columns
