"""Terms to the columns of the design. A column is a rule for making values, never the values themselves."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, product

import numpy as np

from fwl.columns.codings import codings_of
from fwl.columns.contrasts import Contrast, contrasts_of, refuse_numbers_as_text
from fwl.data.numbers import doubles_at
from fwl.errors import FwlError
from fwl.formula.spec import MOST_COLUMNS, Absorbed, Term
from fwl.formula.variable import Variable
from fwl.sample.partition import Levels, SamplePartition, Weight
from fwl.sample.sample import Sample


@dataclass(frozen=True, eq=False)
class Column:
    """A product of numeric columns and of values looked up by level. With no factors it is the constant."""

    name: str
    term: Term | None = None
    numbers: tuple[tuple[Variable, str], ...] = ()  # with the suffix of the variable's column
    lookups: tuple[tuple[Levels, Contrast], ...] = ()
    centre: float = 0.0  # a typical value
    single_precision: bool = False
    at_face_value: bool = False  # never taken for the rounding noise of single precision

    @property
    def variables(self) -> list[Variable]:
        """What it reads."""
        return [variable for variable, _ in self.numbers] + [v for levels, _ in self.lookups for v in levels.key]

    def direct(self, partition: SamplePartition) -> np.ndarray | None:
        """The column in all the partition's rows, if it lies in memory as it is."""
        if self.lookups or len(self.numbers) != 1:
            return None
        variable, suffix = self.numbers[0]
        return partition.values.numbers(variable)[suffix].direct

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        """The column in a range of the partition's rows. Rows outside the sample hold anything."""
        factors = [partition.values.numbers(variable)[suffix].window(start, stop) for variable, suffix in self.numbers]
        for levels, contrast in self.lookups:
            factors.append(_looked_up(contrast, _spread_codes(partition, levels)[start:stop]))
        return _product(factors) if factors else np.ones(stop - start)

    def at(self, partition: SamplePartition, rows: np.ndarray) -> np.ndarray:
        """The column in some rows, given in rising order by their positions among the partition's sample rows."""
        if not len(rows):
            return np.empty(0)
        positions = rows if partition.rows is None else partition.rows.take(rows)
        factors = [doubles_at(partition.values.raw(variable)[suffix], positions) for variable, suffix in self.numbers]
        for levels, contrast in self.lookups:
            factors.append(_looked_up(contrast, partition.codes(levels).take(rows)))
        if factors:
            return _product(factors)
        start = int(positions[0])
        return self.window(partition, start, int(positions[-1]) + 1).take(positions - start)


def _looked_up(contrast: Contrast, codes: np.ndarray) -> np.ndarray:
    return (codes == contrast).astype(np.float64) if isinstance(contrast, int) else contrast[codes]


def _product(factors: Sequence[np.ndarray]) -> np.ndarray:
    if len(factors) == 1:
        return factors[0]
    with np.errstate(all="ignore"):
        return reduce(np.multiply, factors)


class _Constant(Column):
    def __reduce__(self) -> str:
        return "CONSTANT"  # it is known by its identity, which must survive a pickle


CONSTANT = _Constant("Intercept", at_face_value=True)


def _spread_codes(partition: SamplePartition, levels: Levels) -> np.ndarray:
    return partition.remember(
        ("spread", levels.key), lambda: partition.spread(partition.codes(levels), 0), any_weights=True
    )


def variables_of(columns: Iterable[Column]) -> list[Variable]:
    """What some columns read."""
    return list(dict.fromkeys(variable for column in columns for variable in column.variables))


def numeric_column(variable: Weight, sample: Sample) -> Column:
    """The one column of a variable that must be numeric, such as an outcome."""
    if not isinstance(variable, Variable):
        assert isinstance(variable, Column)
        return variable
    choices = _numeric_choices(variable, sample)
    if len(choices) != 1:
        raise FwlError(f"'{variable.name}' must be one numeric column here.")
    return _multiply(Term((variable,)), choices)


def is_rounded(sample: Sample, effect: Absorbed) -> bool:
    """Whether one of an effect's slopes was stored in single precision."""
    return any(shape and shape.single_precision for shape in map(sample.shape, effect.slopes))


def as_stored(columns: Iterable[Column]) -> list[Column]:
    """Controls, at face value. Keeping one that is only rounding noise is harmless; dropping a real one is not."""
    return [replace(column, at_face_value=True) for column in columns]


def expand(terms: Sequence[Term], sample: Sample, intercept: bool, *later: Sequence[Term]) -> dict[Term, list[Column]]:
    """The columns of each term. Categories lose their base level where terms of lower degree already span it.

    Each of the `later` groups is coded given `terms`, but not given the others.
    """
    categorical = {v for term in chain(terms, *later) for v in term.variables if sample.shape(v) is None}
    if categorical:
        _check_categories(chain(terms, *later), categorical, sample)
    expanded: dict[Term, list[Column]] = {}
    count = 0

    def add(term: Term, spanned: set[frozenset[Variable]]) -> None:
        nonlocal count
        expanded[term] = []
        for reduced in codings_of(term, categorical, spanned, sample) if categorical else [{}]:
            choices = [
                _level_choices(v, sample, reduced[v]) if v in categorical else _numeric_choices(v, sample)
                for v in term.variables
                if v in reduced or v not in categorical
            ]
            count += math.prod(map(len, choices))
            if count > MOST_COLUMNS:
                raise too_many_columns(term.name, count)
            # The first variable's levels change fastest, as in R and formulaic.
            expanded[term] += [_multiply(term, factors[::-1]) for factors in product(*choices[::-1])]

    first: set[frozenset[Variable]] = {frozenset()} if intercept else set()
    for i, group in enumerate((terms, *later)):
        spanned = set(first) if i else first
        for term in sorted(group, key=lambda term: len(term.variables)):
            add(term, spanned)
    return _with_distinct_names(expanded, intercept)


def too_many_columns(name: str, count: int) -> FwlError:
    """The refusal of a design that is too wide."""
    return FwlError(
        f"With '{name}' the model has {count:,} columns, and the limit is {MOST_COLUMNS:,}. "
        "Absorb categories with many levels by writing them right of the bar."
    )


def _check_categories(terms: Iterable[Term], categorical: set[Variable], sample: Sample) -> None:
    """Refuse categories that are really numbers, or that have too many levels or cells, before any is coded."""
    variables = sorted(categorical, key=lambda variable: variable.name)
    sizes = {}
    for variable, levels in zip(variables, sample.levels([(one.plain,) for one in variables]), strict=True):
        refuse_numbers_as_text(variable, levels)
        sizes[variable] = max(levels.size, 2)
    for term in terms:
        cells = math.prod(sizes.get(variable, 1) for variable in term.variables)
        if cells > MOST_COLUMNS:
            raise too_many_columns(term.name, cells)


def _numeric_choices(variable: Variable, sample: Sample) -> list[Column]:
    shape = sample.shape(variable)
    return [
        Column(variable.name + suffix, None, ((variable, suffix),), (), centre, shape.single_precision)
        for suffix, centre in (shape.centres.items() if shape else ())
        if shape
    ]


def _level_choices(variable: Variable, sample: Sample, reduced: bool) -> list[Column]:
    (levels,) = sample.levels([(variable.plain,)])
    contrasts = contrasts_of(variable, levels, reduced)
    return [Column(variable.name + suffix, lookups=((levels, contrast),)) for suffix, contrast in contrasts]


def _multiply(term: Term, factors: Sequence[Column]) -> Column:
    return Column(
        ":".join(factor.name for factor in factors),
        term,
        tuple(number for factor in factors for number in factor.numbers),
        tuple(lookup for factor in factors for lookup in factor.lookups),
        math.prod(factor.centre for factor in factors),
        any(factor.single_precision for factor in factors),
    )


def _with_distinct_names(expanded: dict[Term, list[Column]], intercept: bool) -> dict[Term, list[Column]]:
    """A user's own column named `Intercept` or `a:b` keeps its back quotes where the name is taken."""
    names = Counter([column.name for columns in expanded.values() for column in columns] + [CONSTANT.name] * intercept)
    return {
        term: [
            replace(c, name=f"`{c.name}`") if names[c.name] > 1 and c.name == term.variables[0].columns[0] else c
            for c in columns
        ]
        for term, columns in expanded.items()
    }
