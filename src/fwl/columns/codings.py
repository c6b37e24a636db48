"""Which categories of a term lose a level, so that the term adds only what earlier ones do not span."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from fwl.columns.contrasts import named_base, names_contrasts, only_orders_levels
from fwl.errors import FwlError
from fwl.formula.spec import Absorbed, Term
from fwl.formula.variable import Variable
from fwl.sample.extremes import Extremes
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample

# One product of a term's numeric variables and some of its categories, and whether each of those loses a level.
Coding = dict[Variable, bool]


def codings_of(
    term: Term, categorical: set[Variable], spanned: set[frozenset[Variable]], sample: Sample
) -> list[Coding]:
    """The products that add what this term spans and earlier ones do not. They are added to `spanned`.

    A category with named contrasts always keeps them. So `C(g, Treatment("b")):x` gives `x`, which is the slope of the
    base, and the differences from it. An absorbed effect may span that `x`, which is then left out.
    """
    categories = [variable for variable in term.variables if variable in categorical]
    numeric = frozenset(term.variables) - categorical
    codings: list[Coding] = []
    for size in range(len(categories) + 1):
        for subset in combinations(categories, size):
            if numeric.union(subset) not in spanned:
                spanned.add(numeric.union(subset))
                codings.append(dict.fromkeys(subset, True))
    named = [variable for variable in categories if names_contrasts(variable)]
    brings_constant = not numeric and {} in codings
    if named and brings_constant and named == categories:
        _require_no_base(term, named)
        named = []
    if named:
        if numeric:
            for variable in named:
                _require_base_in_use(term, variable, numeric, sample)
        codings = [
            coding
            for coding in codings
            if len(coding) == len(categories) or not _is_absorbed(numeric.union(coding), sample)
        ]
    free = [variable for variable in categories if variable not in named]
    while _merge_a_pair(codings, free):
        pass
    return codings


def _merge_a_pair(codings: list[Coding], free: list[Variable]) -> bool:
    """Join a product, and that product times a reduced `free` category, into one with the category in full.

    Returns whether there was such a pair.
    """
    for short, long in combinations(codings, 2):
        if len(long) != len(short) + 1:
            continue
        for variable in free:
            if variable not in short and short | {variable: True} == long:
                codings.remove(short)
                long[variable] = False
                return True
    return False


def _require_no_base(term: Term, named: list[Variable]) -> None:
    if not all(map(only_orders_levels, named)):
        raise FwlError(
            f"'{term.name}' names a base or contrasts, but without an intercept every level gets a coefficient of its "
            "own. Remove the '0 +', or write C() with the column alone."
        )


def _require_base_in_use(term: Term, variable: Variable, numeric: frozenset[Variable], sample: Sample) -> None:
    """Refuse a base in which the term is zero throughout, since another level would take its place."""
    (levels,) = sample.levels([(variable.plain,)])
    base = named_base(variable, levels)
    if base is None:
        return

    def in_use(partition: SamplePartition) -> bool:
        if not partition.size:
            return False
        rows = partition.codes(levels) == base
        for number in numeric:
            rows &= np.any([column != 0 for column in _columns(partition, number)], axis=0)
        return bool(rows.any())

    if not any(sample.map(in_use, [variable, *numeric])):
        raise FwlError(
            f"'{term.name}' is zero in every row of its base, {levels.names()[base]}, so there is nothing to compare "
            "the other levels with. Name another base."
        )


def _is_absorbed(variables: frozenset[Variable], sample: Sample) -> bool:
    """Whether an effect spans a product: it is constant within each level, or that times one of the slopes."""
    for effect in sample.rules.effects:
        varying = [variable for variable in variables if not _is_constant_within(effect, variable, sample)]
        if (not varying and effect.intercepts) or (len(varying) == 1 and varying[0] in effect.slopes):
            return True
    return False


def _is_constant_within(effect: Absorbed, variable: Variable, sample: Sample) -> bool:
    if variable.plain in effect.key:
        return True
    (levels,) = sample.levels([effect.key])
    shape = sample.shape(variable)
    categories = sample.levels([(variable.plain,)])[0] if shape is None else None
    width = 1 if shape is None else len(shape.centres)

    def gather(partitions: Iterator[SamplePartition]) -> Extremes:
        extremes = Extremes(width * levels.size)  # a stretch of codes for each column
        for partition in partitions:
            if not partition.size:
                continue
            if categories is None:
                columns = _columns(partition, variable)
            else:
                columns = [partition.codes(categories).astype(np.float64)]
            for position, column in enumerate(columns):
                extremes.add(partition.codes(levels) + np.intp(position * levels.size), column)
        return extremes

    found = sample.fold(gather, Extremes.merge, [variable, *effect.key])
    return bool((found.lows == found.highs).all())


def _columns(partition: SamplePartition, variable: Variable) -> list[np.ndarray]:
    return [numbers.at(partition.rows) for numbers in partition.values.numbers(variable).values()]
