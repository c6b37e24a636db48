"""What some absorbed effects are like whatever the weights: how they nest, their graph, and the cells' order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from fwl.formula.spec import Absorbed
from fwl.formula.variable import Variable
from fwl.kernels.levels import find_parents
from fwl.projection.cell_order import CellOrder
from fwl.projection.effects import Effects
from fwl.projection.rank import Rank, connected_sets, intercept_rank
from fwl.projection.slopes import refuse_far_origin, rounding_of
from fwl.sample.cells import Cells, Effect, cells_of
from fwl.sample.partition import Levels
from fwl.sample.sample import Sample

# The rounding error of a sum by level, as a share of the column: at least, and for each row that is added.
_LEAST_NOISE, _NOISE_PER_ROW = 1e-14, 5e-17


def structure_of(sample: Sample, absorbed: Sequence[Absorbed]) -> EffectsStructure:
    """The structure of some of a sample's effects (at least one), built once for its rows under any weights."""
    key = (EffectsStructure, frozenset(absorbed))

    def build() -> EffectsStructure:
        return EffectsStructure(sample, absorbed)

    def own() -> EffectsStructure:
        shared = sample.remember(key, build, any_weights=True)
        # Streamed cells that were merged are gathered again under new weights, perhaps in another order.
        return shared if not sample.streamed or shared.has_cells(cells_of(sample)) else build()

    return sample.remember(key, own)


def effects_of(sample: Sample, absorbed: Sequence[Absorbed]) -> Effects:
    """The projection on some of a sample's effects (at least one) under the sample's weights, built once."""

    def build() -> Effects:
        effects = structure_of(sample, absorbed).weighted(cells_of(sample).weights)
        if not sample.streamed:  # each row is a cell, so the cells' dummies serve the passes too
            sample.partition().remember(effects.layout, lambda: effects.dummies)
        return effects

    return sample.remember((Effects, frozenset(absorbed)), build)


def rank_of_intercepts(sample: Sample, absorbed: Sequence[Absorbed]) -> int:
    """The rank of some of a sample's effects, leaving their slopes aside."""
    return structure_of(sample, absorbed).rank_without_slopes.value


@dataclass(frozen=True)
class Nesting:
    """An effect that a finer one spans."""

    fine: Levels
    coarse: Levels
    parents: np.ndarray  # the coarse level of each fine one


class EffectsStructure:
    """All of a projection that no choice of positive weights changes. Each part is found when first needed.

    Attributes:
        absorbed: The effects as they were asked for.
        effects: Those that no finer one spans, widest first.
        with_intercepts: Those of `effects` that have intercepts.
        offsets: The first row of each of `effects` in a table of effects, and then the table's height.
        cells: The number of cells.
        rows: The number of sample rows that they stand for.
        single_precision: The slopes that were stored in single precision.
    """

    def __init__(self, sample: Sample, absorbed: Sequence[Absorbed]) -> None:
        every_effect = cells_of(sample).effects
        self.absorbed = tuple(absorbed)
        self._asked = [every_effect[one] for one in absorbed]
        self.effects = _irredundant(self._asked)
        self.with_intercepts = [effect for effect in self.effects if effect.absorbed.intercepts]
        for effect in self.effects:
            if len(self.effects) > 1 and not effect.absorbed.intercepts:
                refuse_far_origin(effect)
        self.offsets = (0, *accumulate(effect.width for effect in self.effects))
        self.has_slopes = any(effect.slopes for effect in self.effects)
        self.cells = len(self.effects[0].codes)
        self.rows = sample.size
        self.threads = sample.threads
        shapes = {slope: sample.shape(slope) for effect in absorbed for slope in effect.slopes}
        self.single_precision = {slope for slope, shape in shapes.items() if shape and shape.single_precision}

    def weighted(self, weights: np.ndarray | None) -> Effects:
        """The projection under a positive weight for each cell, or under equal weights.

        The weights are not copied, and must not change while it is in use.
        """
        if weights is not None:
            weights = np.ascontiguousarray(weights, np.float64)
            if weights.shape != (self.cells,) or not weights.min() > 0:
                raise ValueError(f"The effects need a positive weight for each of their {self.cells:,} cells.")
        return Effects(self, weights)

    def has_cells(self, cells: Cells) -> bool:
        """Whether these are the cells that it was built on, in the same order."""
        for own in self._asked:
            other = cells.effects[own.absorbed]
            for mine, theirs in zip((own.codes, *own.slopes), (other.codes, *other.slopes), strict=True):
                if mine is not theirs and not np.array_equal(mine, theirs):
                    return False
        return True

    @cached_property
    def cell_order(self) -> CellOrder:
        """The cells, ordered by the levels of the widest effect."""
        return CellOrder(self.effects, self.threads)

    @cached_property
    def intercept_rank(self) -> Rank:
        """The rank of the intercepts of `effects`."""
        return intercept_rank(self.with_intercepts)

    @cached_property
    def rank_without_slopes(self) -> Rank:
        """The rank of the effects if none had slopes. More of them may then be nested, which can make it exact."""
        if not self.has_slopes:
            return self.intercept_rank
        asked = [effect for effect in self._asked if effect.absorbed.intercepts]
        plain = [replace(effect, absorbed=Absorbed(effect.absorbed.key), slopes=()) for effect in asked]
        return intercept_rank(_irredundant(plain))

    @cached_property
    def connected_sets(self) -> list[np.ndarray | None]:
        """For each effect after the widest: the connected set of each of its levels, in the graph of the two.

        It is None unless both have intercepts.
        """
        widest, *others = self.effects
        return [
            connected_sets(widest, other)[1] if widest.absorbed.intercepts and other.absorbed.intercepts else None
            for other in others
        ]

    @cached_property
    def nestings(self) -> list[Nesting]:
        """How each effect that was left out of `effects` lies in those that span it."""
        kept = {effect.absorbed for effect in self.effects}
        found = []
        for coarse in self._asked:
            if coarse.absorbed in kept:
                continue
            for fine in self.effects:
                parents = _parents(fine, coarse)
                if parents is not None:
                    found.append(Nesting(fine.levels, coarse.levels, parents))
        return found

    @cached_property
    def slope_errors(self) -> dict[Variable, float]:
        """How far each slope's values may be from those that they stand for; 0 if they are as exact as doubles."""
        return {
            slope: rounding_of(values, single=slope in self.single_precision)
            for effect in self.effects
            for slope, values in zip(effect.absorbed.slopes, effect.slopes, strict=True)
        }

    @cached_property
    def noise(self) -> float:
        """The rounding error of a column's sums by level, as a share of the column."""
        # Adding the same value many times over makes rounding errors that do not cancel.
        most_cells = max(effect.tally.sizes.max() for effect in self.effects)
        longest_sum = most_cells * self.rows / self.cells
        return max(_LEAST_NOISE, _NOISE_PER_ROW * longest_sum)


def _irredundant(effects: Sequence[Effect]) -> list[Effect]:
    """The effects that no finer one spans, widest first."""
    kept: list[Effect] = []
    for effect in sorted(effects, key=lambda effect: -effect.width):
        if all(_parents(finer, effect) is None for finer in kept):
            kept.append(effect)
    return kept


def _parents(fine: Effect, coarse: Effect) -> np.ndarray | None:
    """The coarse level of each fine one; None unless the fine effect spans the coarse one."""
    if not set(coarse.absorbed.slopes) <= set(fine.absorbed.slopes):
        return None
    if coarse.absorbed.intercepts and not fine.absorbed.intercepts:
        return None
    parents = np.full(fine.size, -1)
    return parents if find_parents(fine.codes, coarse.codes, parents) else None
