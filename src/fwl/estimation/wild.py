"""Rows or groups that hold a wild value, such as 999999999 for a missing one.

Beside it, all else in its column is rounding error to the fit. Downdating cannot bring that back, or even notice.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fwl.estimation.design import Design
from fwl.estimation.refit import refit
from fwl.estimation.rows import values_in_rows
from fwl.estimation.solve import Estimate
from fwl.projection.sweep import rows_of
from fwl.sample.partition import SamplePartition

# A case is wild if a column's range is this many times as wide with it as without it.
_WILD = 1000
# So many rows are looked at first, which clears nearly every case.
_GLANCE = 1000


def wild_cases(design: Design, codes: np.ndarray) -> np.ndarray:
    """Of the sample rows' codes, those with a wild value in a numeric column, an absorbed slope or the weights."""
    found: set[int] = set()
    glance = slice(None, None, 1 + len(codes) // _GLANCE)
    for values in _numbers(design, design.sample.partition()):
        ends = [values.argmin(), values.argmax()]
        narrow = np.ptp(values[ends]) / _WILD
        for case in codes[ends].tolist():
            if _range(values[glance][codes[glance] != case]) < narrow and 0 < _range(values[codes != case]) < narrow:
                found.add(case)
    return np.array(sorted(found), np.intp)


def refitted_changes(estimate: Estimate, codes: np.ndarray) -> Iterator[tuple[int, list[int], np.ndarray]]:
    """For each wild case: its code, the positions of the coefficients that are identified without it, their changes."""
    for code in wild_cases(estimate.design, codes).tolist():
        if (found := _changes_in(estimate, codes != code)) is not None:
            yield code, *found


def error_without(estimate: Estimate, row: int) -> float:
    """A row's weighted residual from the least-squares fit of the other rows, or NaN if they do not identify it.

    Each coefficient changes by that residual times the row's weight in it, so a refit gives it where 1 - leverage is
    lost in rounding.
    """
    whole, design, partition = estimate.in_full(), estimate.design, estimate.design.sample.partition()
    found = _changes_in(whole, np.arange(partition.size) != row)
    if found is None or len(found[0]) < len(whole.reported):
        return np.nan
    (influence,) = rows_of(design.swept.reader, partition, whole.influence, only=np.array([row]))
    influence *= 1.0 if partition.weights is None else np.sqrt(partition.weights[row])
    scaled = influence / whole.bread.diagonal()
    return float(-(scaled @ found[1]) / (scaled @ influence))


def _changes_in(estimate: Estimate, keep: np.ndarray) -> tuple[list[int], np.ndarray] | None:
    """The positions of the coefficients that the sample rows of a mask identify, and their changes by a refit."""
    whole = estimate if estimate.contrasts is None else estimate.in_full()
    if (without := refit(whole, keep)) is None:
        return None
    places = [whole.reported.index(column) for column in without.reported]
    changes = without.coefficients - whole.coefficients[places]
    if estimate.contrasts is None:
        return places, changes
    contrasts = estimate.contrasts[:, whole.reported]
    identified = np.flatnonzero(~np.delete(contrasts, places, axis=1).any(axis=1))
    return identified.tolist(), contrasts[identified][:, places] @ changes


def _range(values: np.ndarray) -> float:
    return float(np.ptp(values)) if len(values) else 0.0


def _numbers(design: Design, partition: SamplePartition) -> Iterator[np.ndarray]:
    """One column at a time, in the sample rows. Dummies are passed over."""
    for column in design.columns:
        if column.numbers:
            yield values_in_rows(column, partition)
    yield from map(partition.number, design.sample.rules.slopes)
    if partition.weights is not None:
        yield partition.weights
