"""From what the two ways of projecting have found, to coefficients of the data's own numbers and levels.

A *table* has a row for each sum, and a column for each coefficient of each part.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from fwl.columns.column import Column
from fwl.formula.spec import Absorbed, Key
from fwl.models.fitted.record import Part, Sum
from fwl.projection.free_effects import MOVED
from fwl.projection.grouped.design import GroupedDesign, owning_groups
from fwl.projection.grouped.outside_writer import OutsideWriter
from fwl.projection.grouped.sums import GroupCoefficients

# The rounding error of a sum, as a share of its intercepts, which cancel any large offsets of the numbers.
_SUM_NOISE = 1e-14
# The unit of a relation that has no slack, as that of a column of zeros has none.
_EXACT_SLACK = 1e-100


class PartsLayout:
    """The parts of a design, and where each one's coefficients lie in a table.

    Attributes:
        parts: The groups' constants first.
        owners: The group of each column of a table.
    """

    def __init__(self, grouped: GroupedDesign) -> None:
        self.grouped, self.groups = grouped, len(grouped.sizes)
        self._by = (grouped.model.by,) if grouped.model.by else ()
        self.constant, self._cells = Part(self._by), Part((grouped.cell_key,) if grouped.cell_key else self._by)
        effects = [part for effect in grouped.rules.effects for part in _parts_of(effect)]
        controls = [self._part_of(control) for control in grouped.controls]
        self.parts = tuple(dict.fromkeys([self.constant, self._cells, *effects, *controls]))
        by_key = {key: self._owners_of(key) for key in (grouped.cell_key, *(e.key for e in grouped.rules.effects))}
        owners = [
            by_key[part.keys[0]] if len(part.keys) == 1 and part.keys[0] in by_key else self._crossed_owners(part)
            for part in self.parts
        ]
        stops = accumulate(map(len, owners))
        self._spans = {part: slice(stop - len(own), stop) for part, own, stop in zip(self.parts, owners, stops)}  # noqa: B905
        self.owners = np.concatenate(owners)
        self._cells_by_group = np.argsort(self.owners[self._spans[self._cells]], kind="stable")
        self._first_cells = grouped.cell_counts.cumsum() - grouped.cell_counts

    def _part_of(self, control: Column) -> Part:
        return Part((*self._by, *(levels.key for levels, _ in control.lookups)), control.numbers)

    def _owners_of(self, key: Key) -> np.ndarray:
        """The group of each level of a key that is crossed with the groups."""
        levels = self.grouped.levels
        return owning_groups(levels[key], levels.get(self.grouped.model.by)) if key else np.zeros(1, np.int64)

    def _crossed_owners(self, part: Part) -> np.ndarray:
        size = math.prod(self.grouped.levels[key].size for key in part.keys)
        return np.repeat(np.arange(self.groups), size // self.groups)

    def zeros(self, sums: int) -> np.ndarray:
        """A table of zeros."""
        return np.zeros((sums, len(self.owners)))

    def of(self, table: np.ndarray, part: Part) -> np.ndarray:
        """A view of one part's coefficients in a table, or in a row of one."""
        return table[..., self._spans[part]]

    def as_sum(self, row: np.ndarray, *, every_number: bool = False) -> Sum:
        """A row of a table, less the parts that are zero. With `every_number`, a missing number always gives NaN."""
        found = {position: self.of(row, part) for position, part in enumerate(self.parts)}
        return {p: own.copy() for p, own in found.items() if own.any() or (every_number and self.parts[p].numbers)}

    def with_slopes(self, slopes: np.ndarray) -> np.ndarray:
        """The table of the controls' slopes, which go by group, control and sum. Contrasts are multiplied out."""
        table = self.zeros(slopes.shape[2])
        for control, own in zip(self.grouped.controls, slopes.transpose(1, 2, 0), strict=True):
            sizes = [levels.size for levels, _ in control.lookups]
            target = self.of(table, self._part_of(control)).reshape(len(table), self.groups, math.prod(sizes))
            contrasts = [contrast for _, contrast in control.lookups]
            codes = [contrast for contrast in contrasts if isinstance(contrast, int)]
            if len(codes) == len(contrasts):
                target[:, :, np.ravel_multi_index(codes, sizes) if codes else 0] += own
            else:
                by_level = [np.arange(n) == c if isinstance(c, int) else c for c, n in zip(contrasts, sizes)]  # noqa: B905
                target += own[:, :, None] * reduce(np.kron, by_level)
        return table

    @np.errstate(all="ignore")  # a group that is in doubt may hold anything
    def from_sums(self, fits: Sequence[tuple[np.ndarray, GroupCoefficients]], signals: int) -> np.ndarray:
        """The table of the fitted values that the grouped sums have found, each fit in its own groups."""
        grouped = self.grouped
        summed = np.arange(len(grouped.controls)) if grouped.category is None else grouped.category.others
        slopes = np.zeros((self.groups, len(grouped.controls), signals))
        intercepts = np.zeros((signals, len(self._cells_by_group)))
        for groups, found in fits:
            own = found.fits.slopes[:, :, : len(summed)].transpose(0, 2, 1)
            slopes[np.ix_(groups, summed, found.signals)] = own
            counts = grouped.cell_counts[groups]
            places = np.repeat(np.arange(len(groups)), counts)
            by_cell = found.fits.origins + found.fits.effects
            for control, origins in enumerate(found.control_origins):
                by_cell -= own[places, control].T * origins
            in_panel = np.arange(len(places)) + (self._first_cells[groups] - (counts.cumsum() - counts))[places]
            intercepts[np.ix_(found.signals, self._cells_by_group[in_panel])] = by_cell
        table = self.with_slopes(slopes)
        self.of(table, self._cells)[:] += intercepts
        return table


def _parts_of(effect: Absorbed) -> list[Part]:
    """An effect's intercepts, and then each of its slopes."""
    return [Part((effect.key,)), *(Part((effect.key,), ((slope, ""),)) for slope in effect.slopes)]


class FactoredTables:
    """The tables of a fit by factors. They say what its `OutsideWriter` would, in the groups that it was fitted on."""

    def __init__(self, layout: PartsLayout, writer: OutsideWriter) -> None:
        assert writer.reader is not None
        self._layout, self._writer, self._reader = layout, writer, writer.reader
        self._effects = writer.reader.layout
        # For each key: the panel's code of each of the fit's own levels.
        self._codes = {
            recoding.levels.key: np.argsort(recoding.codes)[np.count_nonzero(recoding.codes < 0) :]
            for recoding in writer.recodings
        }

    def fitted(self) -> np.ndarray:
        """Each signal's fitted values, with NaN for the levels in which it has no value."""
        table = self._combined(self._writer.slopes, of_signals=True)
        for effect in self._layout.grouped.rules.effects:
            intercepts = self._layout.of(table, Part((effect.key,)))
            intercepts[:, np.delete(np.arange(intercepts.shape[1]), self._codes[effect.key])] = np.nan
        return table

    def checks(self) -> Iterator[np.ndarray]:
        """For each check, a table of its value and its slack."""
        found = [*self._relations(), *self._free_directions(), *self._flat_slopes(), *self._nestings()]
        for table in found:
            for part in self._layout.parts:
                if not part.numbers:
                    value, slack = self._layout.of(table, part)
                    slack += _SUM_NOISE * np.abs(value)
            yield table

    def _combined(self, weights: np.ndarray, *, of_signals: bool) -> np.ndarray:
        """Combinations of the swept controls, by group, column and sum; each plus what was swept out of its signal."""
        layout, reader, effects = self._layout, self._reader, self._effects
        width = weights.shape[1]
        constants = width - len(layout.grouped.controls)
        table = layout.with_slopes(weights[:, constants:])
        offsets = weights[:, :constants].sum(axis=1) - np.einsum("gck,c->gk", weights, reader.centres[:width])
        if of_signals:
            offsets += reader.centres[width : len(reader.columns)]
        if effects is None:
            layout.of(table, layout.constant)[:] += offsets.T
            return table
        # Centres are values of single rows, so they go into the intercepts, where they leave no trace.
        carrier = Part((next(effect.key for effect in effects.absorbed if effect.intercepts),))
        layout.of(table, carrier)[:] += offsets[layout.of(layout.owners, carrier)].T
        owners = np.concatenate(
            [
                layout.of(layout.owners, part)[self._codes[effect.key]]
                for effect in effects.absorbed
                for part in _parts_of(effect)
            ]
        )
        swept_out = reader.effects_table
        for k, row in enumerate(table):
            vector = -np.einsum("hc,hc->h", swept_out[:, :width], weights[owners, :, k])
            self._add_effects(row, vector + swept_out[:, width + k] if of_signals else vector)
        return table

    def _add_effects(self, row: np.ndarray, vector: np.ndarray) -> None:
        """Add a vector of the fit's own effects to a row of a table."""
        assert self._effects is not None
        for effect in self._effects.absorbed:
            self._add(row, effect, self._effects.natural(effect, vector))

    def _add(self, row: np.ndarray, effect: Absorbed, by_part: Sequence[np.ndarray]) -> None:
        """Add to an effect's intercepts, and to as many of its slopes as are given, in the fit's own levels."""
        for part, values in zip(_parts_of(effect), by_part, strict=False):
            self._layout.of(row, part)[self._codes[effect.key]] += values

    def _relations(self) -> Iterator[np.ndarray]:
        """Controls must be collinear in a row as they are in its group's fit.

        One random sum of the relations, each in units of its slack, shows if any is broken.
        """
        combinations, slacks = self._writer.relations
        if not len(slacks):
            return
        shares = np.random.default_rng(0).uniform(1, 2, (len(slacks), 1))
        weights = shares / np.where(slacks > 0, slacks, _EXACT_SLACK)
        table = self._layout.zeros(2)
        table[0] = self._combined(np.einsum("rg,rgc->gc", weights, combinations)[:, :, None], of_signals=False)[0]
        self._layout.of(table[1], self._layout.constant)[:] = (weights * slacks).sum(axis=0)
        yield table

    def _free_directions(self) -> Iterator[np.ndarray]:
        """A way to move the effects that no fitted row sees must not move the row either."""
        effects, directions = self._effects, self._writer.free_effects.directions
        if effects is None or directions is None or not directions.any():
            return
        sizes = np.abs(directions).sum(axis=1)
        for direction in directions.T:
            table = self._layout.zeros(2)
            self._add_effects(table[0], direction)
            self._layout.of(table[1], self._layout.constant)[:] = MOVED * self._writer.free_effects.least_movement
            for effect, basis in zip(effects.absorbed, effects.bases, strict=True):
                typical_values = np.sqrt(np.array(basis.masses) / basis.weights)
                parts = sizes[effects.rows(effect)].reshape(typical_values.shape) * typical_values
                self._add(table[1], effect, [MOVED * parts.sum(axis=0)])
            yield table

    def _flat_slopes(self) -> Iterator[np.ndarray]:
        """A slope that did not vary in a level must keep its value there."""
        if self._effects is None:
            return
        for effect, basis in zip(self._effects.absorbed, self._effects.bases, strict=True):
            for component, slack in enumerate(basis.slacks, start=1):
                if (is_flat := basis.masses[component] == 0).any():
                    picked = np.zeros((len(basis.masses), len(is_flat)))
                    picked[component] = is_flat
                    table = self._layout.zeros(2)
                    self._add(table[0], effect, basis.natural(list(picked)))
                    self._add(table[1], effect, [slack * is_flat])
                    yield table

    def _nestings(self) -> Iterator[np.ndarray]:
        """A level must lie in the same level of a coarser effect as it did in the fit."""
        for nesting in self._writer.free_effects.nestings:
            table = self._layout.zeros(2)
            self._add(table[0], Absorbed(nesting.fine.key), [nesting.parents])
            self._add(table[0], Absorbed(nesting.coarse.key), [-np.arange(nesting.coarse.size)])
            self._layout.of(table[1], self._layout.constant)[:] = 0.5
            yield table
