"""The shares of Gelbach's decomposition.

A group's share is a'h, where `a` holds each row's weight in the short coefficient and h is what the group adds to
the long model's fitted values. docs/algebra.md has the derivation.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fwl.analysis.derived import Shortened
from fwl.analysis.effects import with_effect_columns
from fwl.analysis.names import Group
from fwl.estimation.design import Design
from fwl.estimation.solve import Estimate, solve
from fwl.estimation.variation import total_squares
from fwl.formula.spec import Absorbed

if TYPE_CHECKING:
    from fwl.projection.effects import Effects

# A share moves with a redundant column if it does so by this much of what a whole column could add.
_TIED = 1e-7
# The squares of the row weights count this many times over in a solve for sums that carry an earlier solve's error.
_SECOND_SOLVE_SLACK = 100


@dataclass(frozen=True)
class Decomposition:
    """The two regressions, each reporting the one term."""

    long: Estimate
    short: Estimate
    shortened: Shortened
    fitted: dict[Absorbed, int]  # the short design's column for each omitted effect, unless a finer one spans it
    ties: list[int]  # columns that the long model dropped as redundant

    @cached_property
    def every_slope(self) -> np.ndarray:
        """The term's coefficient in the short regression of each of the short design's columns."""
        r = self.short.design.factor.r
        return r.T @ (r @ self.short.influence[:, 0])

    @cached_property
    def slopes(self) -> np.ndarray:
        """The term's coefficient in the short regression of each of the long design's columns; 0 for the outcome."""
        return np.append(self.every_slope[self.shortened.positions(range(self.long.outcome_column))], 0.0)

    @property
    def table(self) -> np.ndarray:
        """The absorbed effects of each of the long design's columns."""
        return self.long.design.swept.reader.effects_table

    @property
    def effects(self) -> Effects:
        """The long model's absorbed effects."""
        effects = self.long.design.swept.effects
        assert effects is not None
        return effects

    @cached_property
    def _weight_by_level(self) -> np.ndarray:
        """D'a for the dummies D of all the long model's effects."""
        short, influence = self.short.design, self.short.influence[:, 0]
        on_long_columns = np.append(influence[self.shortened.positions(range(self.long.outcome_column))], 0.0)
        # Only the part of `a` that is not orthogonal to D counts, and that is the same in all rows of a cell.
        in_cells = self.effects.apply(self.table @ on_long_columns) + influence[self.shortened.added_constant].sum()
        if short.swept.effects:
            in_cells -= short.swept.effects.apply(short.swept.reader.effects_table @ influence)
        if self.effects.weights is not None:
            in_cells *= self.effects.weights
        return self.effects.adjoint(in_cells)

    def sums_of(self, group: Group) -> np.ndarray:
        """D'a for the dummies D of a group's effects, and 0 for the long model's other effects."""
        layout = self.effects.layout
        sums = np.zeros(layout.height)
        for effect in set(group.effects).intersection(layout.absorbed):
            sums[layout.rows(effect)] = self._weight_by_level[layout.rows(effect)]
        return sums


class Shares:
    """The decomposition among some groups."""

    def __init__(self, decomposition: Decomposition, groups: list[Group]) -> None:
        self.decomposition, self.groups = decomposition, groups
        # One group with effects is found as what the others leave, which saves a pass and a solve.
        self._rest = next((g for g, group in enumerate(groups) if group.effects), None)

    @cached_property
    def contributions(self) -> np.ndarray:
        """h for each group, as a combination of the short design's columns."""
        both = self.decomposition
        columns = [both.shortened.lift(-both.long.residual * self._mask(group)) for group in self.groups]
        for column, group in zip(columns, self.groups, strict=True):
            column[[both.fitted[effect] for effect in group.effects if effect in both.fitted]] = 1.0
        return np.column_stack(columns)

    @property
    def values(self) -> np.ndarray:
        """Each group's share."""
        return self.decomposition.every_slope @ self.contributions

    def _mask(self, group: Group) -> np.ndarray:
        """Ones at a group's columns of the long design."""
        mask = np.zeros(len(self.decomposition.slopes))
        mask[list(group.columns)] = 1.0
        return mask

    @cached_property
    def _gradients(self) -> np.ndarray:
        """How each share moves with each column's coefficient, if the effects make up for that column as they can."""
        both = self.decomposition
        gradients = np.column_stack([both.slopes * self._mask(group) for group in self.groups])
        for g, group in enumerate(self.groups):
            if group.effects and g != self._rest:
                gradients[:, g] -= both.sums_of(group) @ both.table
        return gradients

    def tied(self) -> list[Group]:
        """Groups among which a redundant column could move the bias without changing the long model's fit."""
        long, design = self.decomposition.long, self.decomposition.long.design
        for column in self.decomposition.ties:
            null = solve(design, column, long.regressors, []).residual
            moves = null @ self._gradients
            if self._rest is not None:
                moves[self._rest] -= moves.sum()
            noise = _TIED * np.sqrt(self.decomposition.short.bread[0, 0] * total_squares(long, column))
            tied = [group for group, move in zip(self.groups, moves, strict=True) if abs(move) > noise > 0]
            if len(tied) > 1:
                return tied
        return []

    def weights(self) -> tuple[Design, np.ndarray]:
        """Each row's weight in each share, as combinations of the short design's columns and of some more."""
        both, long, short = self.decomposition, self.decomposition.long, self.decomposition.short.design
        dense = long.basis @ (long.basis.T @ self._gradients)
        if self._rest is None:
            return short, dense
        dense[:, self._rest] = 0.0
        dense[:, self._rest] = -long.influence[:, 0] - dense.sum(axis=1)
        lifted = np.column_stack([both.shortened.lift(column) for column in dense.T])
        tables = both.table @ -dense
        for g, group in enumerate(self.groups):
            if group.effects and g != self._rest:
                solved = both.effects.solve(both.sums_of(group), _SECOND_SOLVE_SLACK * both.short.bread[0, 0])
                tables[:, g] += solved
                tables[:, self._rest] -= solved
        design = with_effect_columns(short, both.effects.layout, tables, lifted)
        lifted[:, self._rest] += both.short.influence[:, 0]
        return design, np.vstack([lifted, np.eye(len(self.groups))])
