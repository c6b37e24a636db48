"""Transforms that depend on all the rows, learnt once so that every partition and every prediction agrees."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fwl.errors import FwlError, NotEstimable
from fwl.model.chunk import Chunk
from fwl.model.sample import Sample
from fwl.model.values import Values, run_code
from fwl.model.variable import StatefulCall, Variable

_MOST_REPEATED = 10**8

Transform = Callable[[Any], Any]
# Gives a call's argument in a chunk's rows where it is finite, with the number of observations in each.
_Argument = Callable[[Chunk], tuple[np.ndarray, np.ndarray]]


def learn(variable: Variable, sample: Sample) -> tuple[Transform, ...]:
    """The fixed form of each stateful call in a variable, innermost first."""
    learnt: tuple[Transform, ...] = ()
    for call in variable.calls:
        argument = _argument(variable, call, learnt, sample.recipe.frequency)
        args, keywords = run_code(variable, call.options)
        try:
            if call.function in _OURS:
                learnt += (_OURS[call.function](_Moments(sample, variable, argument), *args, **keywords),)
            else:
                by_range = call.function == "bs" and not args and keywords.get("df") is None
                values = _spline_values(sample, variable, argument, by_range)
                learnt += (_Spline.learn(call.function, values, args, keywords),)
        except FwlError:
            raise
        except (TypeError, ValueError) as error:
            raise FwlError(f"Cannot evaluate '{variable.name}': {error}") from error
    return learnt


def _spline_values(sample: Sample, variable: Variable, argument: _Argument, by_range: bool) -> np.ndarray:
    """Every observation, from whose quantiles the knots come; or, if that is all that matters, the extremes."""

    def extremes(chunk: Chunk) -> np.ndarray:
        values = argument(chunk)[0]
        return values[[values.argmin(), values.argmax()]] if len(values) else values

    if by_range:
        return np.concatenate(sample.map(extremes, [variable]))
    if not sample.streamed:
        values, counts = argument(sample.chunk())
        if counts.sum() > max(_MOST_REPEATED, len(counts)):
            raise FwlError(
                f"'{variable.name}' takes its knots from every observation, and the frequency weights count "
                f"{counts.sum():,.0f}, above the limit of {_MOST_REPEATED:,}. Use bs() with knots=[...], or poly()."
            )
        return np.repeat(values, counts.astype(np.intp))
    raise FwlError(
        f"'{variable.name}' needs all rows in memory, but this data is streamed. Use bs() with knots=[...] "
        f"instead of df=, or poly(). {sample.source.how_to_load} to keep it as it is."
    )


def _argument(variable: Variable, call: StatefulCall, inner: tuple[Transform, ...], frequency: bool) -> _Argument:
    def argument(chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        values = np.asarray(Values(chunk.values.table, {variable: inner}).evaluate(variable, call.argument), float)
        values = values if chunk.rows is None else values[chunk.rows]
        counts = chunk.weights if frequency and chunk.weights is not None else np.ones(len(values))
        finite = np.isfinite(values)
        return values[finite], counts[finite]

    return argument


def _polynomials(x: np.ndarray, means: tuple[float, ...], norms: tuple[float, ...]) -> list[np.ndarray]:
    """Monic orthogonal polynomials up to degree len(means), by their three-term recurrence."""
    found = [np.ones_like(x)]
    for k, mean in enumerate(means):
        found.append((x - mean) * found[k] - (norms[k] / norms[k - 1] * found[k - 1] if k else 0.0))
    return found


@dataclass(frozen=True)
class _Moments:
    """Learns the recurrence from sums alone, so it works on streamed data."""

    sample: Sample
    variable: Variable
    argument: _Argument

    def up_to(self, degree: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
        means: tuple[float, ...] = ()
        norms: tuple[float, ...] = ()
        for k in range(degree + 1):
            norm, moment = self._sums(means, norms)
            if not norm > (1e-26 * norms[-1] * means[-1] ** 2 if k else 0):
                raise NotEstimable(f"'{self.variable.name}' needs more than {k} distinct values in the rows used.")
            means, norms = (*means, moment / norm), (*norms, norm)
        return means[:degree], norms

    def mean(self) -> float:
        count, total = self._sums((), ())
        return total / count if count else np.nan

    def _sums(self, means: tuple[float, ...], norms: tuple[float, ...]) -> tuple[float, float]:
        argument = self.argument

        def sums(chunk: Chunk) -> tuple[float, float]:
            x, counts = argument(chunk)
            squares = counts * _polynomials(x, means, norms)[-1] ** 2
            return squares.sum(), (squares * x).sum()

        norm, moment = np.sum(self.sample.map(sums, [self.variable]), axis=0)
        return float(norm), float(moment)


@dataclass(frozen=True)
class _Affine:
    centre: float
    unit: float

    def __call__(self, values: Any) -> Any:
        return (values - self.centre) / self.unit


@dataclass(frozen=True)
class _Polynomial:
    means: tuple[float, ...]
    norms: tuple[float, ...] | None  # None for plain powers

    def __call__(self, values: Any) -> dict[int, np.ndarray]:
        x, degrees = np.asarray(values, float), range(1, len(self.means) + 1)
        if self.norms is None:
            return {k - 1: x**k for k in degrees}  # formulaic numbers these from 0
        columns = _polynomials(x, self.means, self.norms)
        return {k: columns[k] / np.sqrt(self.norms[k]) for k in degrees}


def _scale(moments: _Moments, center: bool | float = True, scale: bool | float = True, ddof: float = 1) -> Transform:
    if scale is not True:
        return _Affine(moments.mean() if center is True else float(center), float(scale or 1))
    (mean,), (count, squares) = moments.up_to(1)
    centre = mean if center is True else float(center)
    return _Affine(centre, float(np.sqrt((squares + count * (mean - centre) ** 2) / (count - ddof))))


def _center(moments: _Moments) -> Transform:
    return _scale(moments, scale=False)


def _standardize(moments: _Moments, center: bool = True, rescale: bool = True, ddof: float = 0) -> Transform:
    return _scale(moments, center, rescale, ddof)


def _poly(moments: _Moments, degree: int = 1, raw: bool = False) -> Transform:
    if not 1 <= degree <= 50:
        raise ValueError("the degree must lie between 1 and 50.")
    return _Polynomial((0.0,) * degree, None) if raw else _Polynomial(*moments.up_to(degree))


_OURS: dict[str, Callable[..., Transform]] = {
    "center": _center,
    "scale": _scale,
    "standardize": _standardize,
    "poly": _poly,
}


@dataclass(frozen=True, eq=False)
class _Spline:
    """One of formulaic's spline bases, with its knots fixed. Outside the learnt range it is missing."""

    function: str
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    state: dict[str, Any]
    low: float
    high: float

    @classmethod
    def learn(cls, function: str, values: np.ndarray, args: tuple[Any, ...], keywords: dict[str, Any]) -> _Spline:
        open_ended = function != "bs" or "extrapolation" in keywords
        low, high = keywords.get("lower_bound", values.min()), keywords.get("upper_bound", values.max())
        spline = cls(function, args, keywords, {}, *((-np.inf, np.inf) if open_ended else (low, high)))
        spline(values)
        return spline

    def __call__(self, values: Any) -> dict[Any, np.ndarray]:
        from formulaic.transforms import TRANSFORMS

        x = np.asarray(values, float)
        inside = np.isfinite(x) & (x >= self.low) & (x <= self.high)
        basis = TRANSFORMS[self.function](x[inside], *self.args, **self.keywords, _state=self.state)
        columns = {key: np.full(len(x), np.nan) for key in basis}
        for key, column in columns.items():
            column[inside] = basis[key]
        return columns
