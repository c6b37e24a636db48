"""The terms that separation leaves with no finite estimate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from fwl.columns.column import Column, Lookup
from fwl.sample.partition import Levels
from fwl.sample.sample import Sample


def carried_over(columns: Sequence[Column], sample: Sample) -> list[Column]:
    """The columns of a larger sample, in some of its rows. No base changes: a level that is gone gives zeros."""

    @cache
    def renumbered(old: Levels) -> tuple[Levels, np.ndarray]:
        (new,) = sample.levels([old.key])
        code_of = {repr(name): code for code, name in enumerate(old.names())}  # NaN does not equal itself
        return new, np.array([code_of[repr(name)] for name in new.names()])

    def lookup(old: Lookup) -> Lookup:
        (levels, old_codes), contrast = renumbered(old[0]), old[1]
        if not isinstance(contrast, int):
            return levels, contrast[old_codes]
        picked = old_codes == contrast
        return levels, int(picked.argmax()) if picked.any() else np.zeros(levels.size)

    return [replace(column, lookups=tuple(map(lookup, column.lookups))) if column.lookups else column for column in columns]
