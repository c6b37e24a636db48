"""Which marginal effects a model has: one for each variable or level, through all the terms that it is in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.analysis.marginal.settings import (
    Recomputed,
    Setting,
    extent_of,
    is_continuous,
    others_in,
    value_at,
    with_factor,
)
from fwl.columns.column import Column, Product
from fwl.data.ids import label_order
from fwl.errors import NotEstimable
from fwl.estimation.design import design_of
from fwl.estimation.likelihood.newton import Maximum
from fwl.formula.variable import Variable, column
from fwl.sample.groups import label_text
from fwl.sample.partition import Levels


@dataclass(frozen=True, kw_only=True)
class Change:
    """One marginal effect: from the `low` setting of some regressors to the `high` one.

    With no `low` it is a derivative, and `high` gives those of the regressors.
    """

    name: str
    variable: str  # as the user would name it; a category has a change for each level
    columns: tuple[int, ...] = ()  # the regressors that the variable is in
    high: Setting | None = None  # None if there is no such effect
    low: Setting | None = None
    note: str = ""  # what a discrete change is from and to, or why there is no effect


def changes_of(maximum: Maximum, focal: Sequence[int]) -> list[Change]:
    """The changes of the variables in the `focal` regressors, in the formula's order."""
    model = _Model(maximum)
    subjects: dict[tuple[Variable, bool], None] = {}
    for position in focal:
        for variable in model.columns[position].variables:
            if variable.lags or model.moves_alone(variable):
                subjects[variable, False] = None
            else:
                subjects |= {(column(name), True): None for name in variable.columns}
    changes = []
    for variable, is_source in subjects:
        name = variable.name
        try:
            changes += model.source_changes(variable) if is_source else model.own_changes(variable)
        except NotEstimable as refusal:
            changes.append(Change(name=name, variable=name, note=str(refusal)))
    return changes


class _Model:
    """The variables of a model's regressors, and what else reads their columns."""

    def __init__(self, maximum: Maximum) -> None:
        problem = maximum.problem
        self.maximum, self.columns = maximum, problem.regressors
        self.numeric = list(dict.fromkeys(variable for one in self.columns for variable, _ in one.numbers))
        self.categories = list(dict.fromkeys(levels for one in self.columns for levels, _ in one.lookups))
        # Each use of a variable that has no derivative, with what to call it.
        self.others = [(one, f"the category '{one.name}'") for levels in self.categories for one in levels.key]
        for effect in problem.effects:
            self.others += [(one, f"the absorbed effect '{effect.name}'") for one in effect.variables]
        self.others += [(one, "the offset") for one in (problem.offset.variables if problem.offset else ())]

    def moves_alone(self, variable: Variable) -> bool:
        """Whether a variable is one number or category, and reads something that nothing else does."""
        shape = self.maximum.sample.shape(variable) if variable in self.numeric else None
        if shape is not None and len(shape.centres) > 1:
            return False
        uses = [*self.numeric, *(one for one, _ in self.others)]
        levels = [one for one in self.categories if variable in one.key]
        if any(len(one.key) > 1 for one in levels):
            return False
        uses.remove(variable)
        return bool(variable.dated_columns.difference(*(one.dated_columns for one in uses)))

    def own_changes(self, variable: Variable) -> list[Change]:
        """The changes of a variable as it is written."""
        if not self.moves_alone(variable):
            raise NotEstimable("a lag that several variables share. Make it a column of the data beforehand")
        columns = self._columns_with([variable])
        if variable not in self.numeric:
            (levels,) = (one for one in self.categories if one.key == (variable,))
            return list(self._level_changes(levels, columns))
        (suffix,) = {suffix for one in columns.values() for own, suffix in one.numbers if own == variable}
        self._require_own_effect(Product(variable.name, numbers=((variable, suffix),)), columns, [variable])
        one = with_factor(columns, variable, dict.fromkeys(columns, 1.0))
        is_dummy = extent_of(variable, self.maximum.sample).is_dummy
        return [_numeric_change(variable, columns, one, with_factor(columns, variable, {}) if is_dummy else None)]

    def source_changes(self, source: Variable) -> list[Change]:
        """The change of a column of the data that several variables read."""
        for other, use in self.others:
            if (source.name, 0) in other.dated_columns:
                raise NotEstimable(f"a part of {use}, which cannot be moved along with the terms")
        readers = [variable for variable in self.numeric if (source.name, 0) in variable.dated_columns]
        for reader in readers:
            if reader.lags or not reader.row_wise:
                raise NotEstimable(f"in several variables, of which '{reader.name}' reads other rows")
        sample = self.maximum.sample
        if source not in self.numeric:
            (kind, *_) = (one for one in sample.map(lambda one: one.size and one.values.kind(source), [source]) if one)
            if kind != "number":
                raise NotEstimable("no number, and in several variables. Make one category of it")
        columns, extent = self._columns_with(readers), extent_of(source, sample)
        self._require_own_effect(Product(source.name, numbers=((source, ""),)), columns, readers)
        recomputed = Recomputed(columns, source, readers, sample.rules)
        if extent.is_dummy:
            return [_numeric_change(source, columns, recomputed.at(1.0), recomputed.at(0.0))]
        for reader in readers:
            if not is_continuous(reader):
                raise NotEstimable(f"in '{reader.name}', which may jump and so has no derivative")
        return [_numeric_change(source, columns, recomputed.derivative(extent), None)]

    def _level_changes(self, levels: Levels, columns: Mapping[int, Column]) -> Iterator[Change]:
        (variable,) = levels.key
        any_values = np.random.default_rng(0).random(levels.size)
        self._require_own_effect(Product(variable.name, lookups=((levels, any_values),)), columns, [variable])
        contrasts = {j: next(contrast for own, contrast in one.lookups if own is levels) for j, one in columns.items()}
        alone = [j for j, one in columns.items() if not others_in(one, [variable]).variables]
        # Levels that every contrast treats alike, as those of a bin, are one.
        codes: dict[tuple[float, ...], int] = {}
        for code in label_order(levels.labels).tolist():
            codes.setdefault(tuple(value_at(contrast, code) for contrast in contrasts.values()), code)
        values = {code: dict(zip(contrasts, row, strict=True)) for row, code in codes.items()}
        bases = [code for code, row in values.items() if not any(row[j] for j in alone or columns)]
        base = (bases or list(values))[0]
        for code, row in values.items():
            picked = [j for j in alone if row[j]]
            is_named = bases and len(picked) == 1 and sum(bool(other[picked[0]]) for other in values.values()) == 1
            if code != base:
                yield Change(
                    name=columns[picked[0]].name if is_named else f"{variable.name}::{label_text(levels.labels, code)}",
                    variable=variable.name,
                    columns=tuple(columns),
                    high=with_factor(columns, variable, row),
                    low=with_factor(columns, variable, values[base]),
                    note=f"from {label_text(levels.labels, base)}",
                )
        for j in alone:
            if not any(row[j] for row in values.values()):
                yield Change(name=columns[j].name, variable=variable.name, note="a level whose rows were all dropped")

    def _columns_with(self, variables: Sequence[Variable]) -> dict[int, Column]:
        return {j: one for j, one in enumerate(self.columns) if any(own in variables for own in one.variables)}

    def _require_own_effect(self, itself: Column, columns: Mapping[int, Column], factors: Sequence[Variable]) -> None:
        """Refuse a variable that is only in products because the absorbed effects hold its own effect."""
        effects = self.maximum.problem.effects
        if not effects or any(not others_in(one, factors).variables and len(factors) == 1 for one in columns.values()):
            return
        if not design_of(self.maximum.sample, [itself], effects).factor.select([0]).kept:
            raise NotEstimable(
                "collinear with the absorbed effects, which hide a part of its effect. For the effect of a product "
                "itself, write it as in I(a * b)"
            )


def _numeric_change(variable: Variable, columns: Mapping[int, Column], high: Setting, low: Setting | None) -> Change:
    note = "" if low is None else "from 0 to 1"
    return Change(name=variable.name, variable=variable.name, columns=tuple(columns), high=high, low=low, note=note)
