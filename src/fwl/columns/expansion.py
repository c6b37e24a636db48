"""Terms to the columns of the design."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, product

from fwl.columns.codings import Coding, codings_of
from fwl.columns.column import CONSTANT, Column, Indicator, Product, as_stored
from fwl.columns.contrasts import contrasts_of, names_contrasts, refuse_numbers_as_text
from fwl.columns.level_terms import LevelColumn, level_columns
from fwl.errors import FwlError
from fwl.formula.spec import MOST_COLUMNS, Term, span_constant
from fwl.formula.variable import Variable
from fwl.sample.sample import Sample


def numeric_column(variable: Variable, sample: Sample) -> Column:
    """The one column of a variable that must be numeric, such as an outcome."""
    columns = _numeric_columns(variable, sample, Term((variable,)))
    if len(columns) != 1:
        raise FwlError(f"'{variable.name}' must be one numeric column here.")
    return columns[0]


def expand(
    terms: Sequence[Term],
    sample: Sample,
    intercept: bool,
    *later: Sequence[Term],
    writes_constant: bool = False,
    unreported: Collection[Term] = (),
) -> dict[Term, list[Column]]:
    """The columns of each term. Categories lose their base level where terms of lower degree already span it.

    Each of the `later` lists of terms is coded given `terms`, but not given the other lists. `writes_constant` says
    that the caller gives the intercept a column where no effect spans it. An i() term may be left without a column
    only if it is `unreported`.
    """
    effects = sample.rules.effects
    if intercept and effects and not span_constant(effects) and not writes_constant:
        raise FwlError(
            "Here slopes such as g[[t]] need an effect with intercepts beside them. Absorb the column of the groups "
            "or periods too, as in 'date + g[[t]]', or else a column of ones."
        )
    all_terms = list(chain(terms, *later))
    categorical = {variable for term in all_terms for variable in term.variables if sample.shape(variable) is None}
    if categorical:
        _check_categories([term for term in all_terms if not term.goes_by_level], categorical, sample)
    expanded: dict[Term, list[Column]] = {}
    count = 0

    def add(some_terms: Sequence[Term], spanned: set[frozenset[Variable]]) -> None:
        nonlocal count
        for term in sorted(some_terms, key=lambda term: len(term.variables)):
            if categorical and term.goes_by_level:
                numeric = {one: _numeric_columns(one, sample, term) for one in term.variables if one not in categorical}
                expanded[term] = level_columns(term, sample, numeric, spanned)
                if not expanded[term] and term not in unreported:
                    raise FwlError(
                        f"'{term.name}' has no level but its reference in the rows used, so it has no coefficient."
                    )
                count += len(expanded[term])
                if count > MOST_COLUMNS:
                    raise _too_many_columns(term, count)
                continue
            expanded[term] = []
            codings = codings_of(term, categorical, spanned, sample) if categorical else [{}]
            for coding in codings:
                choices = _choices(term, coding, categorical, sample)
                count += math.prod(map(len, choices))
                if count > MOST_COLUMNS:
                    raise _too_many_columns(term, count)
                # The first variable's levels change fastest, as in R and formulaic.
                expanded[term] += [_product_of(term, factors[::-1]) for factors in product(*choices[::-1])]

    spanned: set[frozenset[Variable]] = {frozenset()} if intercept else set()
    add(terms, spanned)
    for more in later:
        add(more, set(spanned))
    return _with_distinct_names(expanded, intercept)


def offered_columns(term: Term, sample: Sample) -> list[Column]:
    """A control's columns, for a choice among them. A category has all its levels, as a base could never be chosen."""
    if len(term.variables) == 1 and (numeric := _numeric_columns(term.variables[0], sample, term, at_face_value=True)):
        return list(numeric)  # there may be thousands of these, and they need no coding
    has_base = any(map(names_contrasts, term.variables))
    return as_stored(expand([term], sample, has_base, writes_constant=True, unreported=[term])[term])


def _too_many_columns(term: Term, count: int) -> FwlError:
    return FwlError(
        f"With '{term.name}' the model has {count:,} columns, and the limit is {MOST_COLUMNS:,}. "
        "Absorb categories with many levels by writing them right of the bar."
    )


def _check_categories(terms: Sequence[Term], categorical: set[Variable], sample: Sample) -> None:
    """Refuse categories that are really numbers, or that have too many levels or combinations, before any is coded."""
    in_terms = categorical.intersection(variable for term in terms for variable in term.variables)
    variables = sorted(in_terms, key=lambda variable: variable.name)
    keys = [(variable.plain,) for variable in variables]
    sizes = {}
    for variable, levels in zip(variables, sample.levels(keys), strict=True):
        refuse_numbers_as_text(variable, levels)
        sizes[variable] = max(levels.size, 2)  # even a lone level doubles the codings that are tried
    for term in terms:
        combinations = math.prod(sizes.get(variable, 1) for variable in term.variables)
        if combinations > MOST_COLUMNS:
            raise _too_many_columns(term, combinations)


def _choices(term: Term, coding: Coding, categorical: set[Variable], sample: Sample) -> list[list[Product]]:
    """For each variable that has a part in one coding of a term, the columns that it can contribute."""
    choices = []
    for variable in term.variables:
        if variable not in categorical:
            choices.append(_numeric_columns(variable, sample, term))
        elif variable in coding:
            choices.append(_category_columns(variable, sample, reduced=coding[variable]))
    return choices


def _numeric_columns(variable: Variable, sample: Sample, term: Term, at_face_value: bool = False) -> list[Product]:
    shape = sample.shape(variable)
    if shape is None:
        return []
    return [
        Product(
            variable.name + suffix,
            term,
            numbers=((variable, suffix),),
            centre=centre,
            single_precision=shape.single_precision,
            at_face_value=at_face_value,
        )
        for suffix, centre in shape.centres.items()
    ]


def _category_columns(variable: Variable, sample: Sample, *, reduced: bool) -> list[Product]:
    (levels,) = sample.levels([(variable.plain,)])
    contrasts = contrasts_of(variable, levels, reduced=reduced)
    return [Product(variable.name + suffix, lookups=((levels, contrast),)) for suffix, contrast in contrasts]


def _product_of(term: Term, factors: Sequence[Product]) -> Product:
    if len(factors) == 1 and factors[0].term is term:  # a numeric variable alone is its own product
        return factors[0]
    lookups = tuple(lookup for factor in factors for lookup in factor.lookups)
    picks_levels = bool(lookups) and all(isinstance(contrast, int) for _, contrast in lookups)
    kind = Indicator if picks_levels else Product
    return kind(
        name=":".join(factor.name for factor in factors),
        term=term,
        numbers=tuple(number for factor in factors for number in factor.numbers),
        lookups=lookups,
        centre=math.prod(factor.centre for factor in factors),
        single_precision=any(factor.single_precision for factor in factors),
    )


def _with_distinct_names(expanded: dict[Term, list[Column]], intercept: bool) -> dict[Term, list[Column]]:
    """A user's own column named `Intercept` or `a:b` keeps its back quotes where the name is taken."""
    names = [column.name for columns in expanded.values() for column in columns]
    if intercept:
        names.append(CONSTANT.name)
    if len(set(names)) == len(names):
        return expanded
    uses = Counter(names)

    def distinct(term: Term, column: Column) -> Column:
        if uses[column.name] > 1 and isinstance(column, LevelColumn):
            raise FwlError(f"'{term.name}' makes the column '{column.name}', and so does another term. Keep one.")
        if uses[column.name] > 1 and column.name == term.variables[0].columns[0]:
            return replace(column, name=f"`{column.name}`")
        return column

    return {term: [distinct(term, column) for column in columns] for term, columns in expanded.items()}
