"""A sample's columns carried over to a sample of some of its rows, which numbers its levels in its own way."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from fwl.columns.column import Column, Lookup
from fwl.columns.contrasts import Contrast
from fwl.data.ids import locate
from fwl.sample.partition import Levels
from fwl.sample.sample import Sample


def carried_over(columns: Iterable[Column], smaller: Sample) -> list[Column]:
    """The columns of a larger sample, in some of its rows. No base changes: a level that is gone gives zeros."""

    def lookup(levels: Levels, contrast: Contrast) -> Lookup:
        own, codes = own_levels(smaller, levels)
        if not isinstance(contrast, int):
            return own, contrast[codes]
        picked = codes == contrast
        return own, int(picked.argmax()) if picked.any() else np.zeros(own.size)

    return [with_lookups(column, lookup) for column in columns]


def own_levels(smaller: Sample, levels: Levels) -> tuple[Levels, np.ndarray]:
    """A sample's levels of a key, and the code of each among `levels`, which are those of a larger sample."""
    (own,) = smaller.levels([levels.key])
    return own, smaller.remember((own_levels, levels.key), lambda: locate(own.labels, levels.labels, levels.name))


def with_lookups(column: Column, change: Callable[[Levels, Contrast], Lookup]) -> Column:
    """A column with each of its lookups changed."""
    if not column.lookups:
        return column
    return replace(column, lookups=tuple(change(levels, contrast) for levels, contrast in column.lookups))
