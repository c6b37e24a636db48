"""A factor model's terms and effects as cross sections, and the names and order of its factors."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from fwl.columns.column import Column, as_stored
from fwl.columns.contrasts import refuse_numbers_as_text
from fwl.columns.expansion import expand, numeric_column
from fwl.columns.level_values import as_whole
from fwl.data.ids import label_order
from fwl.errors import FwlError
from fwl.formula.spec import Key, Spec, Term
from fwl.formula.variable import NO_OPTIONS, Variable
from fwl.projection.cross_sections.design import CrossSections
from fwl.projection.cross_sections.factors import MARKET, first_level_factor
from fwl.sample.partition import Levels
from fwl.sample.periods import refuse_two_spellings
from fwl.sample.sample import Sample

MARKET_NAME = "Market"


@dataclass(frozen=True, kw_only=True)
class FactorDesign:
    """The cross sections, and which of their factors are reported."""

    sections: CrossSections
    all_names: list[str]  # by the factors' numbers in the cross sections
    reported: np.ndarray  # the numbers of the market, the styles and each effect's levels, in the order shown
    styles: int  # how many are reported
    effects: list[str]  # the names of those that are reported

    @property
    def names(self) -> list[str]:
        """The names of the reported factors."""
        return [self.all_names[factor] for factor in self.reported]


def build_factor_design(
    sample: Sample, spec: Spec, *, period: Variable, weight: Variable | None, cap: Variable | None
) -> FactorDesign:
    """Expand the terms and find the levels.

    A category on its own is an effect wherever it is written: with a base level, the market's return would be that of
    the base, and would change when a later period brought a level that sorts first.
    """
    categories = _categories(sample, spec.controls + spec.focal)
    reported_keys = [categories[term] for term in spec.focal if term in categories]
    reported_keys = list(dict.fromkeys([*reported_keys, *(effect.key for effect in spec.effects)]))
    keys = list(dict.fromkeys([*reported_keys, *categories.values()]))
    periods, *effects = sample.levels([(period,), *keys])
    refuse_two_spellings(periods.labels[0], period.name, sample.source.dayfirst)

    # The categories are expanded too, as they decide the coding of interactions with them.
    expanded = expand(spec.controls + spec.focal, sample, True)
    controls = as_stored(column for term in spec.controls if term not in categories for column in expanded[term])
    styles: list[Column] = [column for term in spec.focal if term not in categories for column in expanded[term]]
    sections = CrossSections(
        periods=periods,
        effects=tuple(sorted(effects, key=lambda levels: -levels.size)),
        numeric=(*controls, *styles),
        outcome=numeric_column(spec.outcome, sample),
        weight=None if weight is None else numeric_column(weight, sample),
        cap=None if cap is None else numeric_column(cap, sample),
    )

    first_level = first_level_factor(sections)
    names = [MARKET_NAME, *(column.name for column in sections.numeric)]
    names += [name for levels in sections.effects for name in _level_names(levels)] or [MARKET_NAME]
    reported = [MARKET, *range(first_level - len(styles), first_level)]
    reported_effects = effects[: len(reported_keys)]
    for levels in reported_effects:
        first = first_level + sections.first_levels[sections.effects.index(levels)]
        reported += (first + label_order(levels.labels)).tolist()
    design = FactorDesign(
        sections=sections,
        all_names=names,
        reported=np.array(reported),
        styles=len(styles),
        effects=[levels.name for levels in reported_effects],
    )
    _refuse_shared_names(design.names)
    return design


def _categories(sample: Sample, terms: tuple[Term, ...]) -> dict[Term, Key]:
    """The terms that are one category with no coding of the user's choosing, and the key of each."""
    found: dict[Term, Key] = {}
    for term in terms:
        variable, *others = term.variables
        has_options = variable.contrasts not in (None, NO_OPTIONS) or variable.by_level is not None
        if not others and not has_options and sample.shape(variable) is None:
            found[term] = (variable.plain,)
            refuse_numbers_as_text(variable, sample.levels([found[term]])[0])
    return found


def _level_names(levels: Levels) -> list[str]:
    """`industry::banks`, or `industry^country::banks^uk`, for each level."""
    labels = [label if isinstance(label, tuple) else (label,) for label in levels.names()]
    return [f"{levels.name}::{'^'.join(map(_label_text, parts))}" for parts in labels]


def _label_text(label: object) -> str:
    """A code has one name, though pandas turns a column of them into floats as soon as one is missing."""
    return str(as_whole(label))


def _refuse_shared_names(names: list[str]) -> None:
    ((name, count),) = Counter(names).most_common(1)
    if count > 1:
        raise FwlError(f"Two factors would be called '{name}'. Rename the column or the level behind one of them.")
