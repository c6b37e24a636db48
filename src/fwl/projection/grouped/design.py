"""The rows, groups and controls that many signals share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from fwl.checks import whole_number
from fwl.columns.column import Column, Product, as_stored, variables_of
from fwl.columns.expansion import expand, numeric_column
from fwl.data.ids import locate
from fwl.data.needs import Role, combine
from fwl.data.sources.opening import as_literal, column_names, open_source
from fwl.data.sources.source import Source
from fwl.formula.parse import parse_controls, parse_effects, parse_keys
from fwl.formula.spec import Absorbed, Key, Term
from fwl.formula.variable import Variable
from fwl.sample.build import build_sample, needed_columns, weighting
from fwl.sample.groups import Groups, label_text
from fwl.sample.partition import Levels, SamplePartition, tally
from fwl.sample.periods import refuse_two_spellings
from fwl.sample.sample import Sample, add
from fwl.sample.scan import SampleRules
from fwl.threads import thread_count

# Effects beside the largest are faster as dummy columns, up to this many levels in all.
_MOST_DUMMIES = 64


@dataclass(frozen=True)
class Partialling:
    """What is partialled out, and within which groups."""

    terms: tuple[Term, ...]
    intercept: bool
    effects: tuple[Absorbed, ...]
    by: Key
    weight: Variable | None
    min_size: int
    focal: tuple[Term, ...] = ()  # those of the terms whose slopes are reported

    @property
    def constant(self) -> bool:
        """Whether each group has a constant, of its own or within its effects."""
        return self.intercept or bool(self.effects)

    @property
    def crossed(self) -> tuple[Absorbed, ...]:
        """The effects of all the groups at once."""
        if self.effects:
            return tuple(dict.fromkeys(replace(e, key=tuple(dict.fromkeys(self.by + e.key))) for e in self.effects))
        return (Absorbed(self.by),) if self.by and self.intercept else ()

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return list(needed_columns(self.rules(SampleRules())))

    def rules(self, also: SampleRules) -> SampleRules:
        """What a row must have. `also` holds an outcome, or the ids of a covariance."""
        variables = tuple(dict.fromkeys(variable for term in self.terms for variable in term.variables))
        keys = (self.by, *also.keys) if self.by else also.keys
        groups = Groups(self.by) if self.by else None
        return replace(also, terms=variables, effects=self.crossed, keys=keys, weight=self.weight, groups=groups)


def parse_partialling(
    data: Any,
    controls: str | Iterable[str] | None,
    absorb: str | Iterable[str] | None,
    weights: str | None,
    by: str | Sequence[str] | None,
    min_size: int | None,
) -> Partialling:
    """The model that the public arguments describe."""
    controls, absorb = as_literal(controls, data), as_literal(absorb, data)
    effects = parse_effects(absorb if absorb is None or not isinstance(absorb, str) or absorb.strip() else None)
    terms, intercept = parse_controls(controls)
    return Partialling(
        terms, intercept, effects, group_key(by, data), weighting(weights)[0], whole(min_size, "min_size", 1)
    )


def group_key(by: str | Sequence[str] | None, data: Any) -> Key:
    """The ids whose cells are the groups."""
    if by is None:
        return ()
    keys = parse_keys(by, lambda: column_names(data, {}), argument="by")
    return tuple(dict.fromkeys(variable for key in keys for variable in key))


def whole(value: int | None, name: str, least: int) -> int:
    """A count that the user gave; `least` if none."""
    return least if value is None else whole_number(value, name, least=least)


@dataclass(frozen=True, eq=False)
class GroupedDesign:
    """All that a partition needs in order to project signals. It is small enough to send to a worker."""

    model: Partialling
    rules: SampleRules
    controls: tuple[Column, ...]
    outcome: tuple[Column, ...]  # none or one
    levels: dict[Key, Levels]  # of the groups, the effects and the categorical controls
    sizes: np.ndarray  # rows in each group
    straddles: np.ndarray  # whether a group lies in several partitions
    cell_counts: np.ndarray  # levels of the first effect in each group
    cell_places: np.ndarray  # where each of those levels comes within its group
    keep_slopes: bool = False

    @property
    def shared(self) -> tuple[Column, ...]:
        """The columns that every signal is compared with."""
        return self.controls + self.outcome

    @property
    def simple(self) -> bool:
        """Whether the constant and the effects come to one intercept for each cell."""
        effects = self.rules.effects
        return self.model.constant and len(effects) <= 1 and not any(effect.slopes for effect in effects)

    @property
    def variables(self) -> list[Variable]:
        """What a pass reads beside the signals."""
        slopes = [slope for effect in self.rules.effects for slope in effect.slopes]
        return [*variables_of(self.shared), *(variable for key in self.levels for variable in key), *slopes]

    def groups(self, partition: SamplePartition) -> np.ndarray:
        """Each sample row's group."""
        return _codes(partition, self.levels.get(self.model.by))

    def cells(self, partition: SamplePartition) -> np.ndarray:
        """Each sample row's level of the first effect."""
        return _codes(partition, self.levels[self.rules.effects[0].key] if self.rules.effects else None)

    def group_name(self, group: int) -> str:
        """A group's label, for a message."""
        return label_text(self.levels[self.model.by].labels if self.model.by else (), group)


def _codes(partition: SamplePartition, levels: Levels | None) -> np.ndarray:
    return (
        partition.remember(GroupedDesign, lambda: np.zeros(partition.size, np.uint32))
        if levels is None
        else partition.codes(levels)
    )


def open_panel(data: Any, rules: SampleRules, signals: Iterable[str]) -> Source:
    """The source, chosen and loaded with the signals in mind."""
    return open_source(data, combine(needed_columns(rules), dict.fromkeys(signals, Role.NUMBER)))


def build_panel_sample(data: Any, rules: SampleRules, threads: int | None) -> Sample:
    """The rows in which all but the signals is usable. Singletons stay, as each signal has its own."""
    return build_sample(open_panel(data, rules, ()), rules, drop_singletons=False, threads=thread_count(threads))


def _as_dummies(sample: Sample, model: Partialling) -> tuple[SampleRules, list[Column]]:
    """The recipe with only the largest effect, and the others as columns, if they are few enough for that to pay."""
    rules = sample.rules
    if len(rules.effects) < 2 or any(effect.slopes for effect in rules.effects):
        return rules, []
    *small, largest = sorted(sample.levels([effect.key for effect in model.effects]), key=lambda levels: levels.size)
    if sum(levels.size for levels in small) > _MOST_DUMMIES:
        return rules, []
    counts = sample.fold(
        lambda partitions: reduce(add, ([tally(c.codes(one), one.size).sizes for one in small] for c in partitions)),
        add,
        [variable for levels in small for variable in levels.key],
    )
    # The commonest level is the base, as a group that lacks the base has collinear dummies and takes the slow way.
    dummies: list[Column] = [
        Product(levels.name, lookups=((levels, level),))
        for levels, sizes in zip(small, counts, strict=True)
        for level in np.argsort(sizes)[:-1].tolist()
    ]
    effects = replace(model, effects=(Absorbed(largest.key),)).crossed
    return replace(rules, effects=effects, keys=(*rules.keys, *(levels.key for levels in small))), dummies


def build_grouped_design(
    sample: Sample, model: Partialling, outcome: Variable | None = None, residuals_only: bool = False
) -> GroupedDesign:
    """Expand the controls, and find the groups' sizes, cells and partitions.

    With `residuals_only`, effects may become controls, which changes what counts as a singleton or a parameter.
    """
    expanded = expand(model.terms, sample, model.constant)
    rules, dummies = _as_dummies(sample, model) if residuals_only else (sample.rules, [])
    columns = (expanded[term] if term in model.focal else as_stored(expanded[term]) for term in model.terms)
    controls = tuple(chain(as_stored(dummies), *columns))
    effects = rules.effects
    keys = [model.by, *(effect.key for effect in effects), *(one.key for c in controls for one, _ in c.lookups)]
    levels = {one.key: one for one in sample.levels([key for key in keys if key])}
    groups = levels.get(model.by)
    count = groups.size if groups else 1
    for variable, labels in zip(model.by, groups.labels if groups else (), strict=True):
        refuse_two_spellings(labels, variable.name, sample.source.dayfirst)

    def census(partitions: Iterator[SamplePartition]) -> list[np.ndarray]:
        sizes, homes = np.zeros(count, np.int64), np.zeros(count, np.int64)
        for partition in partitions:
            here = tally(_codes(partition, groups), count).sizes.astype(np.int64)
            sizes += here
            homes += here > 0
        return [sizes, homes]

    if groups:
        sizes, homes = sample.fold(census, add, model.by)
    else:
        sizes, homes = np.array([sample.size]), np.array([sum(part.size > 0 for part in sample.scans)])
    owners = np.zeros(levels[effects[0].key].size if effects else 1, np.int64)
    if groups and effects:
        owners = locate(levels[effects[0].key].labels[: len(model.by)], groups.labels, groups.name)
    counts, places = np.bincount(owners, minlength=count), np.empty(len(owners), np.uint32)
    places[np.argsort(owners, kind="stable")] = np.arange(len(owners)) - np.repeat(counts.cumsum() - counts, counts)
    outcomes = () if outcome is None else (numeric_column(outcome, sample),)
    return GroupedDesign(model, rules, controls, outcomes, levels, sizes, homes > 1, counts, places)
