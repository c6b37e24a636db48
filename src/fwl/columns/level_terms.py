"""Terms with i() in them: a dummy, or a slope, for each level that is not a base."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from fwl.columns.column import Column, Indicator, Product
from fwl.columns.contrasts import Contrast, refuse_numbers_as_text
from fwl.columns.level_values import LevelValue, Place, first_level, level_values
from fwl.data.ids import factorize
from fwl.errors import FwlError
from fwl.formula.spec import MOST_COLUMNS, Term
from fwl.formula.variable import NO_OPTIONS, LevelOptions, Variable
from fwl.sample.partition import Levels
from fwl.sample.sample import Sample

# Bins may pool many levels, but each is looked at in Python first.
_MOST_BINNED_LEVELS = 100_000


@dataclass(frozen=True, kw_only=True)
class TermLevel:
    """One level of an i() term.

    Attributes:
        value: A number, date or text. A bin has the value of its end. The never treated may have an infinite value,
            or None for a missing one.
        label: The level as it is printed: "-2", "<=-5", "2020-03-31".
        name: The name of its coefficient, such as "rel::-2". A base has such a name too, but no coefficient.
        is_base: Whether it is a reference, whose coefficient is zero by construction.
        series: Where the term has several coefficients for each level, the part of `name` that tells them apart, such
            as "region::north". Otherwise "".
        span: The lowest and the highest value that it holds, as floats or datetimes. None for text, and for infinite
            and missing values.
    """

    value: Any
    label: str
    name: str
    is_base: bool
    series: str = ""
    span: tuple[Place, Place] | None = None


@dataclass(frozen=True, kw_only=True)
class LevelTerm:
    """An i() term of a model.

    Attributes:
        name: The term as it is written, such as "i(year, treat, ref=2003)".
        variable: The name of the variable whose levels it goes by, such as "year".
        partners: The names of the variables that it is multiplied by, such as ("treat",).
        levels: In ascending order, bases included, and one series after another.
    """

    name: str
    variable: str
    partners: tuple[str, ...]
    levels: tuple[TermLevel, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelColumn(Indicator):
    """The column of one level of an i() term."""

    level_term: LevelTerm
    level: TermLevel


# A combination of levels: for each categorical variable of a term, a position among its level values.
_Combination = tuple[int, ...]


def level_terms_of(columns: Iterable[Column]) -> list[LevelTerm]:
    """The i() terms that some columns belong to."""
    found = {column.term: column.level_term for column in columns if isinstance(column, LevelColumn)}
    return list(found.values())


def level_columns(
    term: Term, sample: Sample, numeric: Mapping[Variable, Sequence[Product]], spanned: set[frozenset[Variable]]
) -> list[Column]:
    """The columns of a term with i() in it, given those of its `numeric` variables. It adds itself to `spanned`."""
    lead = next(variable for variable in term.variables if variable.by_level is not None)
    categories = [lead, *(variable for variable in term.variables if variable != lead and variable not in numeric)]
    (levels,) = sample.levels([tuple(variable.plain for variable in categories)])
    values, codes = _combinations(term, categories, levels, sample)
    bases = _bases(term, categories, values, codes.keys(), spanned)
    spanned.add(frozenset(term.variables))
    if not bases:  # the levels add up to what they are multiplied by
        spanned.add(frozenset(numeric))

    varying = [*categories[1:], *(variable for variable in numeric if len(numeric[variable]) > 1)]
    described = []
    for factors in product(*numeric.values()):
        for combination in codes:
            chosen = [own[position] for own, position in zip(values, combination, strict=True)]
            names = {one: f"{one.plain.name}::{level.label}" for one, level in zip(categories, chosen, strict=True)}
            names |= {one: factor.name for one, factor in zip(numeric, factors, strict=True)}
            level = TermLevel(
                value=chosen[0].value,
                label=chosen[0].label,
                name=":".join(names[variable] for variable in term.variables),
                is_base=combination in bases,
                series=":".join(names[variable] for variable in varying),
                span=chosen[0].span,
            )
            described.append((level, combination, factors))
    level_term = LevelTerm(
        name=term.name,
        variable=lead.plain.name,
        partners=tuple(variable.plain.name for variable in term.variables if variable != lead),
        levels=tuple(level for level, _, _ in described),
    )
    return [
        LevelColumn(
            name=level.name,
            term=term,
            numbers=tuple(number for factor in factors for number in factor.numbers),
            lookups=((levels, _contrast(codes[combination], levels)),),
            single_precision=any(factor.single_precision for factor in factors),
            level_term=level_term,
            level=level,
        )
        for level, combination, factors in described
        if not level.is_base
    ]


def _combinations(
    term: Term, categories: Sequence[Variable], levels: Levels, sample: Sample
) -> tuple[list[list[LevelValue]], dict[_Combination, list[int]]]:
    """Each category's level values, and the codes in each combination that has rows. The first changes fastest."""
    is_binned = any(_options(variable, term).ends != (None, None) for variable in categories)
    limit = _MOST_BINNED_LEVELS if is_binned else MOST_COLUMNS
    if levels.size > limit:
        raise FwlError(
            f"'{term.name}' has {levels.size:,} levels, and the limit is {limit:,}. The variable with levels comes "
            "first in i(), and the number second. Absorb categories with many levels by writing them right of the bar."
        )
    values, positions = [], []
    for variable, labels in zip(categories, levels.labels, strict=True):
        if variable.by_level is None:
            refuse_numbers_as_text(variable, sample.levels([(variable.plain,)])[0])
        ids = factorize(labels).compact()
        own = level_values(ids.labels[0], _options(variable, term), term.name)
        position_of = {code: position for position, level in enumerate(own) for code in level.codes}
        values.append(own)
        positions.append([position_of[code] for code in ids.codes.tolist()])
    codes: dict[_Combination, list[int]] = {}
    for code, combination in enumerate(zip(*positions, strict=True)):
        codes.setdefault(combination, []).append(code)
    return values, dict(sorted(codes.items(), key=lambda item: item[0][::-1]))


def _options(variable: Variable, term: Term) -> LevelOptions:
    if variable.by_level is not None:
        return variable.by_level
    if variable.contrasts not in (None, NO_OPTIONS):
        raise FwlError(f"In '{term.name}', a product with i() takes its base as in i(g, ref=...), and not from C().")
    return LevelOptions(ids=variable.plain)


def _bases(
    term: Term,
    categories: Sequence[Variable],
    values: Sequence[list[LevelValue]],
    combinations: Collection[_Combination],
    spanned: set[frozenset[Variable]],
) -> set[_Combination]:
    """The combinations with no column: those with a named reference, or a first level that earlier terms span."""
    earlier = {_sources(variables) for variables in spanned}
    base_positions = []
    for variable, own in zip(categories, values, strict=True):
        positions = {position for position, level in enumerate(own) if level.is_base}
        if not positions and _sources(set(term.variables) - {variable}) in earlier:
            positions = {own.index(first_level(own))}
        base_positions.append(positions)
    bases = {one for one in combinations if any(map(set.__contains__, base_positions, one))}
    if not bases and _sources(set(term.variables).difference(categories)) in earlier:
        return {next(iter(combinations))}
    return bases


def _sources(variables: Iterable[Variable]) -> frozenset[tuple[str | None, tuple[str, ...], bool]]:
    """What some variables are, whichever call of i() or C() they stand in."""
    return frozenset((variable.code, variable.columns, variable.contrasts is None) for variable in variables)


def _contrast(codes: list[int], levels: Levels) -> Contrast:
    if len(codes) == 1:
        return codes[0]
    picked = np.zeros(levels.size)
    picked[codes] = 1.0
    return picked
