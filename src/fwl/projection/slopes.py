"""Varying slopes, made orthogonal within each level so that every component of an effect is solved on its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.data.numbers import decimal_step, spaced_values
from fwl.errors import FwlError
from fwl.kernels.layout import address
from fwl.linalg.arrays import multiply, reciprocal
from fwl.linalg.noise import SINGLE, SINGLE_ARITHMETIC
from fwl.sample.cells import Effect

# A slope whose spread in a level is below these shares of its size, or of its own range, is rounding noise there.
_OF_SIZE, _OF_RANGE, _OF_RANGE_IF_ROUNDED = 1e-14, 1e-10, 1e-5
# A new row moves such a slope if it lies this many times that noise from the level's value.
_MOVED_OVER_NOISE = 30
# Without an intercept to centre it, a slope may lie this many times its spread from zero.
_MOST_OFFSET = 1e4


@dataclass(frozen=True)
class Basis:
    """Per level, component s + 1 is slope s less `origins[s]`, less `loadings[s][r]` times earlier component r.

    Component 0 is the intercept. An effect without intercepts has zeros there, which fit nothing and add no rank.
    """

    weights: np.ndarray  # of the levels
    intercepts: bool
    origins: list[np.ndarray]
    loadings: list[list[np.ndarray]]
    noises: list[np.ndarray]  # of each slope: the size below which its component is rounding error
    masses: list[np.ndarray]  # weighted sum of squares of each component, the intercept first; 0 where degenerate

    def values(self, codes: np.ndarray, slopes: Sequence[np.ndarray]) -> list[np.ndarray | None]:
        """Each component's values in some rows; None for ones."""
        components: list[np.ndarray | None] = [None if self.intercepts else np.zeros(len(codes))]
        for slope, origin, loadings in zip(slopes, self.origins, self.loadings, strict=True):
            values = slope - origin.take(codes)
            for loading, earlier in zip(loadings, components, strict=True):
                values -= multiply(loading.take(codes), earlier)
            components.append(values)
        return components

    def unseen(self, codes: np.ndarray, components: Sequence[np.ndarray | None]) -> np.ndarray:
        """Which rows move a slope that did not vary in their level."""
        moved = np.zeros(len(codes), bool)
        for values, mass, slack in zip(components[1:], self.masses[1:], self.slacks, strict=True):
            moved |= (mass[codes] == 0) & (np.abs(np.asarray(values)) > slack[codes])
        return moved

    @property
    def slacks(self) -> list[np.ndarray]:
        """For each slope, by level: how far from zero its component may be in a row that does not move it."""
        return [_MOVED_OVER_NOISE * noise for noise in self.noises]

    def natural(self, coefficients: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Coefficients on the components as an intercept and a slope on each variable as given."""
        natural = self.unrotate(coefficients)
        for origin, slope in zip(self.origins, natural[1:], strict=True):
            natural[0] -= origin * slope
        return natural

    def unrotated(self) -> Basis:
        """The basis whose components are the slopes less their origins, which no weights change."""
        return replace(self, loadings=[[np.zeros_like(loading) for loading in own] for own in self.loadings])

    def unrotate(self, coefficients: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Coefficients on the components, as those on the components of `unrotated`."""
        plain = [values.copy() for values in coefficients]
        for s in reversed(range(len(self.origins))):
            for r, loading in enumerate(self.loadings[s]):
                plain[r] -= loading * plain[s + 1]
        return plain

    def rotate(self, plain: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The reverse of `unrotate`."""
        coefficients = [values.copy() for values in plain]
        for s, loadings in enumerate(self.loadings):
            for r, loading in enumerate(loadings):
                coefficients[r] += loading * plain[s + 1]
        return coefficients


@dataclass(frozen=True)
class RoundedSlope:
    """An absorbed slope whose values were rounded."""

    columns: Sequence[str]  # of the data, that it is made from
    error: float  # in each value
    rows: slice  # of its coefficients in a table of effects
    weights: np.ndarray  # of its levels

    def noise(self, table: np.ndarray) -> np.ndarray:
        """The length of the error that this brings to the fitted values of each column of a table of effects."""
        return self.error * np.sqrt(self.weights @ np.square(table[self.rows]))


def orthogonalise(
    effect: Effect, weights: np.ndarray | None, *, rounded: bool
) -> tuple[Basis, list[np.ndarray | None]]:
    """An effect's basis by Gram-Schmidt within levels, and its components' values in the cells.

    `rounded` says that one of its slopes was stored in single precision.
    """
    from fwl.kernels.levels import sum_products

    def inner(a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray:
        sums = np.zeros(effect.size)
        sum_products(effect.codes, address(weights), address(a), address(b), sums)
        return sums

    level_weights = effect.tally.sizes if weights is None else inner(None, None)
    intercepts = effect.absorbed.intercepts
    masses = [level_weights if intercepts else np.zeros(effect.size)]
    basis = Basis(weights=level_weights, intercepts=intercepts, origins=[], loadings=[], noises=[], masses=masses)
    of_range = _OF_RANGE_IF_ROUNDED if rounded else _OF_RANGE
    components: list[np.ndarray | None] = [None if intercepts else np.zeros(len(effect.codes))]
    codes = effect.codes.astype(np.intp) if effect.slopes else effect.codes
    for slope in effect.slopes:
        # One of the level's own values: a slope that is constant in a level then becomes exactly zero.
        origin = np.zeros(effect.size)
        if intercepts:
            origin[codes] = slope
        values = slope - origin.take(codes)
        loadings = [np.zeros(effect.size) for _ in components]
        for _ in range(min(len(components), 2)):  # twice is enough
            for loading, earlier, mass in zip(loadings, components, basis.masses, strict=True):
                step = inner(values, earlier) * reciprocal(mass)
                values -= multiply(step.take(codes), earlier)
                loading += step
        mass = inner(values, values)
        explained = sum(loading**2 * earlier for loading, earlier in zip(loadings, basis.masses, strict=True))
        if not np.isfinite(mass).all():
            raise FwlError(f"A slope in '{effect.absorbed.name}' is too large to square. Rescale it.")
        noise = np.hypot(_OF_SIZE * origin, of_range * np.sqrt(explained / level_weights))
        mass[mass <= noise**2 * level_weights] = 0.0
        basis.noises.append(noise)
        basis.origins.append(origin)
        basis.loadings.append(loadings)
        basis.masses.append(mass)
        components.append(values)
    return basis, components


def refuse_far_origin(effect: Effect) -> None:
    """Refuse slopes without intercepts that lie so far from zero that the solver would take them for intercepts."""
    codes, sizes = effect.codes.astype(np.intp), effect.tally.sizes
    for variable, slope in zip(effect.absorbed.slopes, effect.slopes, strict=True):
        origin = np.empty(effect.size)
        origin[codes] = slope
        spreads = np.sqrt(np.bincount(codes, np.square(slope - origin.take(codes)), effect.size) / sizes)
        varies = spreads > _OF_SIZE * np.abs(origin)
        if varies.any() and np.median(np.abs(origin[varies]) / spreads[varies]) > _MOST_OFFSET:
            raise FwlError(
                f"In '{effect.absorbed.name}', '{variable.name}' lies too far from zero, for how little it varies, to "
                "be solved for beside other effects. Measure it from a nearer origin, or give the levels intercepts."
            )


def rounding_of(slope: np.ndarray, single: bool) -> float:
    """How far each of a slope's values may be from the one it stands for; 0 if they are as exact as doubles."""
    values = spaced_values(slope)
    if single and len(values):
        return float(SINGLE * np.abs(values).mean() + SINGLE_ARITHMETIC * values.std())
    return decimal_step(values)
