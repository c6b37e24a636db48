"""The covariates of an experiment as columns that have a value in every row.

A missing covariate never drops its row. It is filled in, and an indicator of the gap becomes a covariate too, so the
filling has no bearing on the result (Zhao and Ding, 2024).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.columns.column import Column, as_stored
from fwl.columns.expansion import expand
from fwl.columns.held import Held
from fwl.errors import NotEstimable, listing, notices_into
from fwl.estimation.rows import values_in_rows
from fwl.formula.spec import Term
from fwl.formula.variable import Variable
from fwl.linalg.arrays import reciprocal
from fwl.models.randomised.strata import Assignment
from fwl.sample.build import build_sample
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules


@dataclass(frozen=True, eq=False)
class FromHome(Column):
    """A column of another sample of the same data, which knows its levels and transforms."""

    name: str
    source: Column
    home: SamplePartition
    centre: float = 0.0
    at_face_value: bool = True

    @property
    def variables(self) -> list[Variable]:
        return []

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        return self.source.window(self.home, start, stop)


@dataclass(frozen=True, eq=False)
class Masked(Column):
    """A column less its centre in some rows, and zero in the others."""

    name: str
    source: Column
    rows: np.ndarray  # a mask over all the input rows
    has_gaps: bool = False  # whether the source may be NaN in the other rows
    at_face_value: bool = True

    @property
    def variables(self) -> list[Variable]:
        return []

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        with np.errstate(all="ignore"):  # rows outside the sample hold anything
            values = self.source.window(partition, start, stop) - self.source.centre
            if self.has_gaps:
                return np.where(self.rows[start:stop], values, 0.0)
            return np.multiply(values, self.rows[start:stop], out=values)


@dataclass(frozen=True, eq=False)
class RowFlag(Column):
    """One in some rows, and zero in the others."""

    name: str
    rows: np.ndarray  # a mask over all the input rows
    at_face_value: bool = True

    @property
    def variables(self) -> list[Variable]:
        return []

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        return self.rows[start:stop].astype(np.float64)


@dataclass(frozen=True)
class Covariates:
    """The columns, and for each term with gaps the number of rows that lack it."""

    columns: list[Column]
    missing: dict[str, int]


def covariate_columns(terms: Sequence[Term], sample: Sample) -> Covariates:
    """The columns of some terms in all the rows of a sample, which the terms had no part in fixing."""
    if not terms:
        return Covariates([], {})
    complete = _rows_with(terms, sample)
    if complete is not None and complete.size == sample.size:
        return Covariates(_expanded(terms, complete, sample), {})
    columns, missing, whole = [], {}, []
    for term in terms:
        own = complete if len(terms) == 1 else _rows_with([term], sample)
        if own is None:
            raise NotEstimable(f"The covariate {listing([term.name])} is missing in every row used. Leave it out.")
        if own.size == sample.size:
            whole.append(term)
            continue
        missing[term.name] = sample.size - own.size
        columns += [*_expanded([term], own, sample), RowFlag(f"missing({term.name})", ~_mask(own))]
    return Covariates(covariate_columns(whole, sample).columns + columns, missing)


def _mask(sample: Sample) -> np.ndarray:
    (scan,) = sample.scans
    mask = scan.mask()
    return np.ones(scan.rows, bool) if mask is None else mask


def _rows_with(terms: Sequence[Term], sample: Sample) -> Sample | None:
    """Those of a sample's rows that have all of some terms; None if there are none."""
    variables = tuple(dict.fromkeys(variable for term in terms for variable in term.variables))
    rules = SampleRules(terms=variables, beforehand=sample.rules.beforehand)
    try:
        with notices_into([]):  # they would say that rows are dropped
            found = build_sample(sample.source, rules, drop_singletons=False, threads=sample.threads)
    except NotEstimable:
        return None
    if sample.scans[0].keep is not None:
        used = _mask(sample)
        found = found.where(lambda rows: used if rows.rows is None else used.take(rows.rows), [], reason="unused")
    return found if found.size else None


def _expanded(terms: Sequence[Term], own: Sample, sample: Sample) -> list[Column]:
    """The columns of some terms, which the rows `own` have, in a form that a pass over `sample` can read."""
    expanded = expand(terms, own, True, unreported=terms)
    columns = as_stored(column for term in terms for column in expanded[term])
    columns = [one if _is_stored(one) else FromHome(one.name, one, own.partition(), one.centre) for one in columns]
    if own.size == sample.size:
        return columns
    mask = _mask(own)
    return [Masked(one.name, one, mask, has_gaps=True) for one in columns]


def _is_stored(column: Column) -> bool:
    return not (column.lookups or any(variable.code for variable in column.variables))


def with_small_strata(
    covariates: Sequence[Column], outcome: Column, assignment: Assignment
) -> tuple[list[Column], Column]:
    """Columns whose slopes come from within the small strata. Slopes from between them would undo the matching."""
    sample = assignment.sample

    def split(column: Column) -> tuple[Column, Column]:
        means, rest = _means_in_small_strata(values_in_rows(column, sample.partition()) - column.centre, assignment)
        return Held.of(column.name, sample, means), Held.of(column.name, sample, rest)

    if assignment.balanced:  # only then does a stratum's mean cancel between the arms
        _, outcome = split(outcome)
    if sample.size == assignment.small_count * assignment.arms.size:
        return [split(column)[1] for column in covariates], outcome
    # Beyond pairs, taking out a mean would give an arm that lacks a level a faint copy of it, and so a wild slope.
    return [*covariates, *(split(column)[0] for column in covariates)], outcome


def _means_in_small_strata(values: np.ndarray, assignment: Assignment) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean in its small stratum, and what that leaves. All other rows count as one stratum."""
    assert assignment.small is not None
    groups, weights = assignment.small + 1, assignment.sample.partition().weights
    some_value = np.zeros(assignment.small_count + 1)
    some_value[groups] = values
    rest = values - some_value.take(groups)  # what is constant in a stratum is now exactly zero
    means = np.bincount(groups, rest if weights is None else rest * weights) * reciprocal(np.bincount(groups, weights))
    return (some_value + means).take(groups), rest - means.take(groups)
