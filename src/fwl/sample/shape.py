"""The columns of a numeric variable: their typical values, and how finely they were stored."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.formula.variable import Variable, column
from fwl.sample.values import Values

# A typical value is taken from the sample rows among this many.
TYPICAL_ROWS = 31


@dataclass(frozen=True)
class Shape:
    """The columns of a numeric variable."""

    centres: dict[str, float]  # by suffix: a typical value, which is subtracted to keep the arithmetic accurate
    single_precision: bool


def shape_of(values: Values, variable: Variable, rows: np.ndarray) -> Shape:
    """A numeric variable's shape, judged by some usable rows that lie close together, in rising order."""
    start, stop = int(rows[0]), int(rows[-1]) + 1
    columns = values.numbers(variable)
    centres = {}
    for suffix, numbers in columns.items():
        window = numbers.window(start, stop)
        usable = window if len(rows) == len(window) else window[rows - start]
        # A median that is one of the values: whole numbers, and values close together, then subtract exactly.
        ordered = sorted(usable.tolist())
        centres[suffix] = ordered[len(ordered) // 2]
    if variable.code is None:
        return Shape(centres, single_precision=columns[""].single_precision)
    # A transform inherits the rounding of its columns.
    inputs = map(column, variable.required)
    rounded = any(values.number(one).single_precision for one in inputs if values.kind(one) == "number")
    return Shape(centres, single_precision=rounded)
