"""The groups, cells and controls that many signals share.

A cell is a level of the first effect within a group or, with nothing absorbed, of a category among the controls.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from fwl.columns.column import Column, Product, as_stored, variables_of
from fwl.columns.expansion import expand, numeric_column
from fwl.data.ids import locate
from fwl.formula.spec import Absorbed, Key
from fwl.formula.variable import Variable
from fwl.projection.grouped.category import CategoryCells, CategoryDummies, widest_category
from fwl.projection.grouped.partialling import Partialling
from fwl.sample.groups import Groups, label_text
from fwl.sample.partition import Levels, SamplePartition, tally
from fwl.sample.periods import refuse_two_spellings
from fwl.sample.sample import Sample, add
from fwl.sample.scan import SampleRules
from fwl.sample.straddling import census, straddling

# Effects beside the largest are faster as dummy columns, up to this many levels in all.
_MOST_DUMMIES = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupedDesign:
    """All that a partition needs in order to project signals. It is small enough to send to a worker."""

    model: Partialling
    rules: SampleRules
    controls: tuple[Column, ...]
    outcome: tuple[Column, ...]  # none or one
    levels: dict[Key, Levels]  # of the groups, the cells, the effects and the categorical controls
    sizes: np.ndarray  # by group: its rows
    straddles: np.ndarray  # by group: whether it lies in several partitions
    cell_key: Key
    category: CategoryCells | None  # if the cells are those of a category among the controls
    cell_counts: np.ndarray  # by group: its cells
    cell_places: np.ndarray  # by cell: where it comes among its group's
    keep_slopes: bool = False  # whether the results hold the controls' slopes
    keep_fits: bool = False  # whether they hold all that the sums find, and what is in doubt is left to the caller

    @property
    def shared(self) -> tuple[Column, ...]:
        """The columns that every signal is compared with."""
        return self.controls + self.outcome

    @cached_property
    def summed_controls(self) -> tuple[Column, ...]:
        """The controls, less the dummies that the cells stand for."""
        if self.category is None:
            return self.controls
        return tuple(self.controls[position] for position in self.category.others)

    @property
    def summed_shared(self) -> tuple[Column, ...]:
        """The shared columns of the grouped sums."""
        return self.summed_controls + self.outcome

    @property
    def cells_are_groups(self) -> bool:
        """Whether each group has just one cell."""
        return len(self.cell_places) == len(self.sizes)

    @property
    def summable(self) -> bool:
        """Whether the model comes to some controls and one intercept for each cell, as the grouped sums need."""
        if self.category is not None:
            return True
        effects = self.rules.effects
        return self.model.constant and len(effects) <= 1 and not any(effect.slopes for effect in effects)

    @property
    def variables(self) -> list[Variable]:
        """What a pass reads beside the signals."""
        ids = [variable for key in self.levels for variable in key]
        slopes = [slope for effect in self.rules.effects for slope in effect.slopes]
        return [*variables_of(self.shared), *ids, *slopes]

    def groups(self, partition: SamplePartition) -> np.ndarray:
        """Each sample row's group."""
        return self._codes(partition, self.model.by)

    def cells(self, partition: SamplePartition) -> np.ndarray:
        """Each sample row's cell."""
        return self._codes(partition, self.cell_key)

    def _codes(self, partition: SamplePartition, key: Key) -> np.ndarray:
        if key:
            return partition.codes(self.levels[key])
        return partition.remember(GroupedDesign, lambda: np.zeros(partition.size, np.uint32))

    def group_name(self, group: int) -> str:
        """A group's label, for a message."""
        return label_text(self.levels[self.model.by].labels if self.model.by else (), group)


def build_grouped_design(
    sample: Sample,
    model: Partialling,
    *,
    outcome: Variable | None = None,
    residuals_only: bool = False,
    keep_slopes: bool = False,
    rolling: bool = False,
) -> GroupedDesign:
    """Expand the controls, and find the groups' sizes, cells and partitions.

    With `residuals_only`, effects may become controls, which changes what counts as a singleton or a parameter.
    A design for `rolling` windows needs no cells of a category.
    """
    expanded = expand(model.terms, sample, model.constant, unreported=set(model.terms) - set(model.focal))
    rules, dummies = _small_effects_as_dummies(sample, model) if residuals_only else (sample.rules, [])
    controls = as_stored(dummies)
    for term in model.terms:
        controls += expanded[term] if term in model.focal else as_stored(expanded[term])

    category = None if model.effects or rolling else widest_category(controls, constant=model.constant)
    cell_key = rules.effects[0].key if rules.effects else ()
    if category is not None:
        cell_key = tuple(dict.fromkeys(model.by + category.levels.key))

    keys = [key for key in (model.by, cell_key) if key]
    keys += [effect.key for effect in rules.effects]
    keys += [looked_up.key for control in controls for looked_up, _ in control.lookups]
    levels = {one.key: one for one in sample.levels(keys)}
    groups = levels.get(model.by)
    if groups:
        for variable, labels in zip(model.by, groups.labels, strict=True):
            refuse_two_spellings(labels, variable.name, sample.source.dayfirst)

    sizes, partitions = _sizes_and_partitions(sample, groups)
    straddles = partitions > 1
    if sample.streamed and model.universe is not None:  # a row outside it may lie apart from the rest of its group
        straddles = straddling(sample, Groups(model.by, groups.labels) if groups else None).mask
    cells = levels.get(cell_key)
    owners = np.zeros(1, np.int64) if cells is None else owning_groups(cells, groups)
    cell_counts = np.bincount(owners, minlength=len(sizes))
    first_cells = cell_counts.cumsum() - cell_counts
    by_group = np.argsort(owners, kind="stable")
    cell_places = np.empty(len(owners), np.uint32)
    cell_places[by_group] = np.arange(len(owners)) - np.repeat(first_cells, cell_counts)
    category_cells = None
    if category is not None:
        category_cells = CategoryCells(
            dummies=category,
            others=np.delete(np.arange(len(controls)), category.positions),
            slots=_slots(category, levels[cell_key])[by_group],
            first_cells=first_cells,
        )
    return GroupedDesign(
        model=model,
        rules=rules,
        controls=tuple(controls),
        outcome=() if outcome is None else (numeric_column(outcome, sample),),
        levels=levels,
        sizes=sizes,
        straddles=straddles,
        cell_key=cell_key,
        category=category_cells,
        cell_counts=cell_counts,
        cell_places=cell_places,
        keep_slopes=keep_slopes,
    )


def _small_effects_as_dummies(sample: Sample, model: Partialling) -> tuple[SampleRules, list[Column]]:
    """The rules with only the largest effect, and the others as columns, if they are few enough for that to pay."""
    rules = sample.rules
    if len(rules.effects) < 2 or any(effect.slopes for effect in rules.effects):
        return rules, []
    *small, largest = sorted(sample.levels([effect.key for effect in model.effects]), key=lambda levels: levels.size)
    if sum(levels.size for levels in small) > _MOST_DUMMIES:
        return rules, []

    def count_rows(partition: SamplePartition) -> list[np.ndarray]:
        return [tally(partition.codes(levels), levels.size).sizes for levels in small]

    ids = [variable for levels in small for variable in levels.key]
    counts = sample.fold(lambda partitions: reduce(add, map(count_rows, partitions)), add, ids)
    # The commonest level is the base, as a group that lacks the base has collinear dummies and takes the slow way.
    dummies: list[Column] = [
        Product(levels.name, lookups=((levels, level),))
        for levels, sizes in zip(small, counts, strict=True)
        for level in np.argsort(sizes)[:-1].tolist()
    ]
    effects = replace(model, effects=(Absorbed(largest.key),)).crossed
    keys = (*rules.keys, *(levels.key for levels in small))
    return replace(rules, effects=effects, keys=keys), dummies


def _sizes_and_partitions(sample: Sample, groups: Levels | None) -> tuple[np.ndarray, np.ndarray]:
    """Each group's rows, and the number of partitions that they lie in."""
    if groups is None:
        return np.array([sample.size]), np.array([sum(scan.size > 0 for scan in sample.scans)])
    if not sample.streamed:  # the rows were counted when the levels were found
        return sample.partition().tally(groups.key).sizes.astype(np.int64), np.ones(groups.size, np.int64)
    return census(sample, groups.key, groups.size, lambda partition: partition.codes(groups))


def owning_groups(levels: Levels, groups: Levels | None) -> np.ndarray:
    """The group of each level of a key that begins with that of the groups."""
    if groups is None:
        return np.zeros(levels.size, np.int64)
    if levels is groups:
        return np.arange(groups.size)
    return locate(levels.labels[: len(groups.key)], groups.labels, groups.name)


def _slots(category: CategoryDummies, cells: Levels) -> np.ndarray:
    """For each cell, where its level comes in `category.codes`."""
    labels = tuple(cells.labels[cells.key.index(variable)] for variable in category.levels.key)
    return np.argsort(category.codes)[locate(labels, category.levels.labels, category.levels.name)]
