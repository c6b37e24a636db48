"""A category among the controls, whose dummies the grouped sums replace by an intercept for each cell.

The sums then solve another model with the same residuals. This file turns what they find into the results of the model
with the dummies, which is the one that the general way solves.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fwl.columns.column import Column, Indicator
from fwl.formula.spec import Term
from fwl.kernels.group_solve import Moments
from fwl.projection.grouped.results import GroupResults, Redundancy
from fwl.sample.partition import Levels


class CategoryDummies(NamedTuple):
    """The columns of a term that has a dummy for each level of a category, except for a base beside a constant."""

    levels: Levels
    positions: np.ndarray  # among the controls, in rising order
    codes: np.ndarray  # the level of each dummy, and then the base if there is one


def widest_category(controls: Sequence[Column], *, constant: bool) -> CategoryDummies | None:
    """Of the terms that, with any constant, span an intercept for each level of a category, that with most levels."""
    by_term: dict[tuple[Term | None, Levels], dict[int, int]] = {}
    for position, column in enumerate(controls):
        if isinstance(column, Indicator) and not column.numbers and len(column.lookups) == len(column.places) == 1:
            levels, _ = column.lookups[0]
            by_term.setdefault((column.term, levels), {})[position] = column.places[0]
    complete = []
    for (_, levels), code_at in by_term.items():
        bases = set(range(levels.size)).difference(code_at.values())
        if len(bases) == constant and len(code_at) + len(bases) == levels.size:
            complete.append(CategoryDummies(levels, np.array(list(code_at)), np.array([*code_at.values(), *bases])))
    return max(complete, key=lambda dummies: dummies.levels.size, default=None)


class CellEffects(NamedTuple):
    """What the sums have found of one signal in the cells of some groups."""

    groups: np.ndarray  # by cell: its group's position among those groups
    control_origins: np.ndarray  # by summed control and cell
    origins: np.ndarray  # of the signal, by cell; NaN where it has no value
    effects: np.ndarray  # by cell, with the signal and the controls each less its origin


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoryCells:
    """The cells of a category: its levels within each group. It is small enough to send to a worker."""

    dummies: CategoryDummies
    others: np.ndarray  # the positions of the controls that are summed
    slots: np.ndarray  # by cell, group after group: its level's position in `dummies.codes`
    first_cells: np.ndarray  # by group: where its cells start in `slots`

    @property
    def has_base(self) -> bool:
        """Whether one level has no dummy, as the model has a constant."""
        return len(self.dummies.codes) > len(self.dummies.positions)

    def count_as_controls(self, moments: Moments) -> None:
        """Change moments in place, so that only the constant counts as absorbed and only it makes singletons."""
        cells = moments.absorbed_rank + moments.singletons
        constants = (cells > 0) & self.has_base
        moments.control_rank[:] += cells - constants
        moments.singletons[:] = constants & (moments.rows == 1)
        moments.absorbed_rank[:] = constants - moments.singletons
        moments.fitted_weight[:] = moments.weight * (moments.rows > moments.singletons)
        if not self.has_base:
            moments.total[:] += moments.weight * moments.mean**2
            moments.mean[:] = 0.0

    def put_slopes(self, results: GroupResults, found: Sequence[CellEffects]) -> None:
        """Widen `results.slopes` by the dummies', and fill in the intercepts and the dummies that are redundant."""
        assert results.slopes is not None
        summed, dummies = results.slopes, self.dummies.positions
        results.slopes = np.empty((*summed.shape[:2], len(self.others) + len(dummies)))
        results.slopes[:, :, self.others] = summed
        for j, cells in enumerate(found):
            effects, offsets = self._effects_by_level(results.groups, cells, summed[:, j])
            present = ~np.isnan(effects)
            if self.has_base:
                # A group that lacks the base measures from the last level that it has, whose dummy is redundant.
                last = present.shape[1] - 1 - present[:, ::-1].argmax(axis=1)
                bases = effects[np.arange(len(effects)), last]
                results.moments.intercept[:, j] = offsets + bases
                effects -= bases[:, None]
            else:
                effects += offsets[:, None]
            results.slopes[:, j, dummies] = np.where(present, effects, 0.0)[:, : len(dummies)]
            for g in np.flatnonzero(~present.all(axis=1) & (results.moments.xx[:, j] > 0)).tolist():
                results.redundant[int(results.groups[g])] = self._redundant(present[g])

    def _effects_by_level(
        self, groups: np.ndarray, cells: CellEffects, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each level's effect by group and slot, NaN where it has no row, less an offset by group; and the offsets.

        The offsets are kept apart so that differences between levels keep their digits.
        """
        firsts = np.searchsorted(cells.groups, np.arange(len(groups)))
        signal_bases = np.fmin.reduceat(cells.origins, firsts)
        control_bases = cells.control_origins[:, firsts]
        offsets = signal_bases - np.einsum("cg,gc->g", control_bases, slopes)

        control_steps = cells.control_origins - control_bases[:, cells.groups]
        steps = cells.origins - signal_bases[cells.groups]
        steps -= np.einsum("ck,kc->k", control_steps, slopes[cells.groups])

        in_panel = np.arange(len(steps)) + (self.first_cells[groups] - firsts)[cells.groups]
        effects = np.full((len(groups), len(self.dummies.codes)), np.nan)
        effects[cells.groups, self.slots[in_panel]] = steps + cells.effects
        return effects, offsets

    def _redundant(self, present: np.ndarray) -> dict[int, Redundancy]:
        """The dummies that add nothing in a group, given which slots have rows there."""
        dummies = self.dummies.positions
        in_use = present[: len(dummies)]
        redundant = dict.fromkeys(dummies[~in_use].tolist(), Redundancy([], with_constant=False))
        if self.has_base and not present[-1]:
            *parts, last = dummies[in_use].tolist()
            redundant[last] = Redundancy(parts, with_constant=True)
        return redundant
