"""The shares of Gelbach's decomposition.

A group's share is a'h, where `a` holds each row's weight in the short coefficient and h is what the group adds to
the long model's fitted values. docs/formulas.md has the derivation.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fwl.analysis.derived import Shortened
from fwl.analysis.effects import in_cells, level_sums, table_of, with_effect_columns
from fwl.analysis.names import Group
from fwl.estimation.design import Design
from fwl.estimation.solve import Estimate, solve
from fwl.estimation.variation import total_squares
from fwl.formula.spec import Absorbed
from fwl.kernels.layout import padded, zeros

if TYPE_CHECKING:
    from fwl.projection.effects import Effects


@dataclass(frozen=True)
class Decomposition:
    """The two regressions, each reporting the one term."""

    long: Estimate
    short: Estimate
    shortened: Shortened
    fitted: dict[Absorbed, int]  # the short design's column for each omitted effect, unless a finer one spans it
    ties: list[int]  # columns that the long model dropped as redundant
    _sums: dict[Group, np.ndarray] = field(default_factory=dict)

    @cached_property
    def every_slope(self) -> np.ndarray:
        """The term's coefficient in the short regression of each of the short design's columns."""
        r = self.short.design.factor.r
        return r.T @ (r @ self.short.influence[:, 0])

    @cached_property
    def slopes(self) -> np.ndarray:
        """The same for the long design's columns, with 0 for the outcome."""
        return np.append(self.every_slope[self.shortened.positions(range(self.long.outcome_column))], 0.0)

    @property
    def table(self) -> np.ndarray:
        """The absorbed effects of each of the long design's columns."""
        return table_of(self.long.design)

    @property
    def effects(self) -> Effects:
        """The long model's absorbed effects."""
        effects = self.long.design.swept.effects
        assert effects is not None
        return effects

    @cached_property
    def _weight_in_cells(self) -> np.ndarray:
        """What of `a` is not orthogonal to the long model's effects, in each cell and times the cell's weight."""
        short, weights = self.short.design, self.short.influence[:, 0]
        own = np.append(weights[self.shortened.positions(range(self.long.outcome_column))], 0.0)
        values = in_cells(self.effects, self.table @ own) + weights[short.constant].sum()
        if short.swept.effects:
            values -= in_cells(short.swept.effects, table_of(short) @ weights)
        return values if self.effects.weights is None else values * self.effects.weights

    def sums_of(self, group: Group) -> np.ndarray:
        """D'a for the dummies D of a group's effects, and 0 for the long model's other effects."""
        if group not in self._sums:
            self._sums[group] = level_sums(self.effects, self._weight_in_cells, group.effects)
        return self._sums[group]


class Shares:
    """The decomposition among some groups."""

    def __init__(self, parts: Decomposition, groups: list[Group]) -> None:
        self.parts, self.groups = parts, groups
        # One group with effects is found as what the others leave, which saves a pass and a solve.
        self._rest = next((g for g, group in enumerate(groups) if group.effects), None)

    @cached_property
    def contributions(self) -> np.ndarray:
        """h for each group, as a combination of the short design's columns."""
        parts = self.parts
        columns = [parts.shortened.lift(-parts.long.residual * self._mask(group)) for group in self.groups]
        for column, group in zip(columns, self.groups, strict=True):
            column[[parts.fitted[effect] for effect in group.effects if effect in parts.fitted]] = 1.0
        return np.column_stack(columns)

    @property
    def values(self) -> np.ndarray:
        """Each group's share."""
        return self.parts.every_slope @ self.contributions

    def _mask(self, group: Group) -> np.ndarray:
        mask = np.zeros(len(self.parts.slopes))
        mask[list(group.columns)] = 1.0
        return mask

    @cached_property
    def _gradients(self) -> np.ndarray:
        """How each share moves with each column's coefficient, if the effects make up for that column as they can."""
        parts = self.parts
        gradients = np.column_stack([parts.slopes * self._mask(group) for group in self.groups])
        for g, group in enumerate(self.groups):
            if group.effects and g != self._rest:
                gradients[:, g] -= parts.sums_of(group) @ parts.table
        return gradients

    def tied(self) -> list[Group]:
        """Groups among which a redundant column could move the bias without changing the long model's fit."""
        long, design = self.parts.long, self.parts.long.design
        for column in self.parts.ties:
            null = solve(design, column, long.regressors, []).residual
            moves = null @ self._gradients
            if self._rest is not None:
                moves[self._rest] -= moves.sum()
            noise = 1e-7 * np.sqrt(self.parts.short.bread[0, 0] * total_squares(long, column))
            tied = [group for group, move in zip(self.groups, moves, strict=True) if abs(move) > noise > 0]
            if len(tied) > 1:
                return tied
        return []

    def weights(self) -> tuple[Design, np.ndarray]:
        """Each row's weight in each share, as combinations of the short design's columns and of some more."""
        parts, long, short = self.parts, self.parts.long, self.parts.short.design
        dense = long.basis @ (long.basis.T @ self._gradients)
        if self._rest is None:
            return short, dense
        dense[:, self._rest] = 0.0
        dense[:, self._rest] = -long.influence[:, 0] - dense.sum(axis=1)
        lifted = np.column_stack([parts.shortened.lift(column) for column in dense.T])
        tables = parts.table @ -dense
        for g, group in enumerate(self.groups):
            if group.effects and g != self._rest:
                solved = self._solve(parts.sums_of(group))
                tables[:, g] += solved
                tables[:, self._rest] -= solved
        design = with_effect_columns(short, parts.effects.layout, tables, lifted)
        lifted[:, self._rest] += parts.short.influence[:, 0]
        return design, np.vstack([lifted, np.eye(len(self.groups))])

    def _solve(self, sums: np.ndarray) -> np.ndarray:
        """Effects t with D'D t = sums."""
        table, squares = zeros(len(sums), padded(1)), np.full(padded(1), np.inf)
        # The sums carry the first solve's error, so this one cannot be held to the same accuracy.
        table[:, 0], squares[0] = sums, 100 * self.parts.short.bread[0, 0]
        return self.parts.effects.solve(table, squares)[:, 0]
