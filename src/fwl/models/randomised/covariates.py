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
from fwl.models.randomised.strata import Assignment
from fwl.sample.build import build_sample
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules


@dataclass(frozen=True, eq=False)
class Masked(Column):
    """A column less its centre in some rows, and zero in the others."""

    name: str
    source: Column
    rows: np.ndarray  # a mask over all the input rows
    home: SamplePartition | None = None  # that knows the source's levels and transforms, if the reader's does not
    has_gaps: bool = False  # whether the source may be NaN in the other rows
    at_face_value: bool = True

    @property
    def variables(self) -> list[Variable]:
        return []

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        with np.errstate(all="ignore"):  # rows outside the sample hold anything
            values = self.source.window(self.home or partition, start, stop) - self.source.centre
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
    has_gaps = own.size < sample.size

    def is_stored(column: Column) -> bool:
        return not (has_gaps or column.lookups or any(variable.code for variable in column.variables))

    mask, home = _mask(own), own.partition()
    return [one if is_stored(one) else Masked(one.name, one, mask, home, has_gaps) for one in columns]


def within_small_strata(column: Column, assignment: Assignment) -> Column:
    """A column less its mean in each small stratum. Slopes from between strata would undo the matching."""
    small, sample = assignment.small, assignment.sample
    assert small is not None
    values = values_in_rows(column, sample.partition())
    groups = small + 1  # all other rows are one group
    some_value = np.zeros(assignment.small_count + 1)
    some_value[groups] = values
    values = values - some_value.take(groups)  # what is constant in a stratum is now exactly zero
    weights = sample.partition().weights
    sums = np.bincount(groups, values if weights is None else values * weights)
    masses = np.bincount(groups, weights)
    values -= (sums / np.where(masses > 0, masses, 1)).take(groups)
    return Held.of(column.name, sample, values)
