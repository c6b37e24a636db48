"""Keeping later rows from choosing what the coefficients of a category mean.

The levels are listed from all the rows. A level that comes later only adds a column that is zero before then, and
changes nothing, unless it sorts first and so becomes the base, or unless the contrasts go by the whole list.
"""

from __future__ import annotations

import numpy as np

from fwl.columns.column import Column
from fwl.errors import FwlError
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.windows import Windows


def has_category_controls(grouped: GroupedDesign) -> bool:
    """Whether each level of some control has an intercept of its own, so that there is no one intercept to report."""
    return any(_is_category_control(column, grouped) for column in grouped.controls)


def _is_category_control(column: Column, grouped: GroupedDesign) -> bool:
    """Whether only the intercept depends on how the column is coded."""
    return bool(column.lookups) and not column.numbers and column.term not in grouped.model.focal


def refuse_later_categories(windows: Windows, *, is_fitted: np.ndarray) -> None:
    """Refuse a coding that would have been another without later rows. `is_fitted` is by input row."""
    grouped, sample = windows.grouped, windows.sample
    coded = [column for column in grouped.controls if column.lookups and not _is_category_control(column, grouped)]
    if not coded:
        return
    partition, timeline = sample.partition(), windows.timeline
    last_rows = np.flatnonzero(is_fitted[partition.positions(timeline.order)]) - windows.rule.lag
    first_result = timeline.periods[last_rows].min(initial=timeline.periods.max())
    terms = {column.term for column in coded if column.term is not None}
    for variable in {variable for term in terms for variable in term.variables if sample.shape(variable) is None}:
        (levels,) = sample.levels([(variable.plain,)])
        contrasts = [contrast for column in coded for own, contrast in column.lookups if own.key == levels.key]
        seen = np.unique(partition.codes(levels)[timeline.order[timeline.periods <= first_result]])
        if len(seen) == levels.size:
            continue
        advice = f"Name a base that is there from the start, as in C({variable.plain.name}, Treatment(...))"
        if not all(isinstance(contrast, int) for contrast in contrasts):
            raise FwlError(f"The contrasts of '{variable.name}' depend on levels that first occur later. {advice}.")
        for base in set(range(levels.size)) - set(contrasts) - set(seen.tolist()):
            raise FwlError(
                f"The base of '{variable.name}' is {levels.names()[base]!r}, which first occurs after some windows "
                f"have ended. {advice}."
            )
