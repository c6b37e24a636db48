"""formulaic's spline bases, with their knots fixed."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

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
        spline = Spline.fitted(self.function, options, values, low=low, high=high)
        knots = spline.knots
        repeats = options.get("degree", _DEFAULT_DEGREE) + 1  # of each bound among the knots
        if len(knots) > 2 * repeats:
            # Tied values can put a knot on a bound, which leaves no end piece to go on with.
            if knots[repeats] == knots[0]:
                spline = replace(spline, low=max(low, knots[0]))
            if knots[-repeats - 1] == knots[-1]:
                spline = replace(spline, high=min(high, knots[-1]))
        return spline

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
    """A learnt basis. It is missing outside `low` to `high`.

    This class alone knows formulaic's `_state`: a dict that a transform fills on its first call and obeys after.
    """

    function: str
    options: dict[str, Any]
    low: float
    high: float
    _state: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def fitted(
        cls, function: str, options: dict[str, Any], values: np.ndarray, *, low: float = -np.inf, high: float = np.inf
    ) -> Spline:
        """The basis whose knots formulaic chooses for these values."""
        spline = cls(function, options, low, high)
        spline(values)
        return spline

    @property
    def knots(self) -> list[float]:
        """All the knots in rising order. For `bs`, each bound is among them once more than the degree."""
        return self._state["knots"]

    def settled_options(self) -> dict[str, Any]:
        """Options in plain numbers and text that give this very basis, whatever values it is then fitted on."""
        self(np.empty(0))  # a basis that was built from such options has no state until it is called
        degree = int(self.options.get("degree", _DEFAULT_DEGREE))
        repeats = degree + 1 if self.function == "bs" else 1
        knots = list(map(float, self.knots))
        settled = {"knots": knots[repeats:-repeats], "lower_bound": knots[0], "upper_bound": knots[-1]}
        options: dict[str, Any] = settled | {"extrapolation": str(self.options.get("extrapolation", "extend"))}
        if self.function == "bs":
            return options | {"degree": degree, "include_intercept": bool(self.options.get("include_intercept"))}
        constraints = self._state["constraints"]
        return options | {"constraints": None if constraints is None else np.atleast_2d(constraints).tolist()}

    def __call__(self, values: np.ndarray) -> dict[int, np.ndarray]:
        from formulaic.transforms import TRANSFORMS

        inside = np.isfinite(values) & (values >= self.low) & (values <= self.high)
        with np.errstate(all="ignore"):
            basis = TRANSFORMS[self.function](values[inside], **self.options, _state=self._state)
        columns = {key: np.full(len(values), np.nan) for key in basis}
        for key, column in columns.items():
            column[inside] = basis[key]
        return columns
