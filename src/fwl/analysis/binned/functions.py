"""Which variables were computed beforehand from the binned one, as `expersq` is from `exper`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fwl.data.needs import Role
from fwl.formula.variable import Variable
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample

# An exact relation shows in any rows, so about this many of each partition are enough.
_JUDGED_ROWS = 500
# A function may miss a variable by this share of its spread, as it does one that was stored with a few decimals.
_MISSED = 1e-4
_MOST_DEGREE = 4
# A function must fit this many more distinct values than it has coefficients, or anything would pass.
_SPARE_VALUES = 2


def computed_from(sample: Sample, x: Variable, candidates: Sequence[Variable]) -> set[Variable]:
    """The numeric variables that are a polynomial in x, or linear in its logarithm, exponential, root or reciprocal."""
    if not candidates:
        return set()
    rows = _some_rows(sample, [x, *candidates])
    if not np.isfinite(rows).all():  # x has gaps, for which it will be refused
        return set()
    values, others = rows[:, 0], rows[:, 1:]
    centred, found = others - others.mean(axis=0), np.zeros(len(candidates), bool)
    for basis in _bases(values):
        missed = centred - basis @ np.linalg.lstsq(basis, centred)[0]
        found |= np.linalg.norm(missed, axis=0) < _MISSED * np.linalg.norm(centred, axis=0)
    # A variable that is constant in these rows, or nearly so, has shown nothing.
    return {candidates[column] for column in np.flatnonzero(found).tolist() if _degree(others[:, column]) > 0}


def _some_rows(sample: Sample, variables: list[Variable]) -> np.ndarray:
    def work(partition: SamplePartition) -> np.ndarray:
        rows = partition.positions(np.arange(0, partition.size, partition.size // _JUDGED_ROWS | 1))
        return np.column_stack([partition.values.number(variable).at(rows) for variable in variables])

    return np.concatenate(sample.map(work, variables, Role.NUMBER))


def _degree(values: np.ndarray) -> int:
    """The highest degree of a polynomial that so many distinct values can put to the test."""
    return min(len(np.unique(values)) - 1 - _SPARE_VALUES, _MOST_DEGREE)


def _bases(x: np.ndarray) -> Iterator[np.ndarray]:
    """For each kind of function that has a value in every row, its columns, a constant among them."""
    degree = _degree(x)
    if degree < 1:
        return
    yield np.vander((x - x.mean()) / x.std(), degree + 1)
    with np.errstate(all="ignore"):
        transforms = [np.log(x), np.log1p(x), np.exp(x - x.max()), np.sqrt(x), 1 / x]
    for values in transforms:
        if np.isfinite(values).all():
            yield np.vander(values / np.abs(values).max(), 2)
