"""Levels that a fit never saw, but that fall in a bin at an end of an i() term."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from fwl.columns.column import Column
from fwl.columns.level_terms import LevelColumn
from fwl.columns.level_values import LevelValue, is_before, is_named, label_of, place_of, values_of
from fwl.data.ids import cross, factorize
from fwl.data.raw import Raw
from fwl.formula.variable import LevelOptions, Variable
from fwl.sample.gaps import ids_of
from fwl.sample.partition import Levels
from fwl.sample.values import Values

# For each variable of a key, how each term that goes by that key treats it.
Binning = list[set[LevelOptions]]


def outer_bins(columns: Iterable[Column]) -> dict[Levels, Binning]:
    """The levels that some of these columns put in bins."""
    found: dict[Levels, Binning] = {}
    for column in columns:
        for levels, _ in column.lookups:
            binning = found.setdefault(levels, [set() for _ in levels.key])
            for variable, options in zip(levels.key, binning, strict=True):
                options.add(_options_in(column, variable))
    return {
        levels: binning
        for levels, binning in found.items()
        if any(one.ends != (None, None) for options in binning for one in options)
    }


def with_stand_ins(codes: np.ndarray, levels: Levels, binning: Binning, values: Values) -> np.ndarray:
    """New rows' codes, where a row that has none takes that of a level which every term treats as it would its own."""
    each = [ids_of(values, variable) for variable in levels.key]
    unseen = np.flatnonzero(np.logical_and.reduce([codes < 0, *(ids.codes >= 0 for ids in each)]))
    if not len(unseen):
        return codes
    new = cross([ids.at(unseen) for ids in each]).compact()
    code_of = {bins: code for code, bins in enumerate(_bins(levels.labels, binning))}
    codes = codes.copy()
    codes[unseen] = np.array([code_of.get(bins, -1) for bins in _bins(new.labels, binning)])[new.codes]
    return codes


def _options_in(column: Column, variable: Variable) -> LevelOptions:
    """The arguments of the call of i() through which a column reads a variable; none if it reads it otherwise."""
    written = column.term.variables if isinstance(column, LevelColumn) and column.term else ()
    return next((one.by_level for one in written if one.by_level and one.plain == variable), LevelOptions(variable))


def _bins(labels: Sequence[Raw], binning: Binning) -> list[Hashable]:
    """For each combination of labels, what is equal for those that no term tells apart."""
    columns = []
    for own, options in zip(labels, binning, strict=True):
        ids = factorize(own).compact()
        bins = [tuple(_bin_of(value, one) for one in options) for value in values_of(ids.labels[0])]
        columns.append([bins[code] for code in ids.codes])
    return list(zip(*columns, strict=True))


def _bin_of(value: object, options: LevelOptions) -> Hashable:
    """The bin that holds a level, or else its label. A reference beyond an end stays out of the bin."""
    level, place = LevelValue(value, label_of(value), codes=(), span=None), place_of(value)
    if any(is_named(level, base) for base in options.bases if base not in options.ends):
        return level.label
    low, high = map(place_of, options.ends)
    if low is not None and type(low) is type(place) and not is_before(low, place):
        return "<=", low
    if high is not None and type(high) is type(place) and not is_before(place, high):
        return ">=", high
    return level.label
