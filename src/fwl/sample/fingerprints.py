"""Fingerprints of a partition's variables, which tell a later pass whether they have changed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fwl.data.changes import changed, fingerprint_codes, fingerprint_numbers
from fwl.data.numbers import NumericView
from fwl.formula.variable import Variable
from fwl.sample.gaps import ids_of
from fwl.sample.partition import SamplePartition
from fwl.sample.values import Values
from fwl.threads import map_threads, useful_threads

LEAVE_UNCHANGED = "Leave the data unchanged while the fit is in use, pass a copy, or fit again."


class Reading(NamedTuple):
    """A variable, and whether it is read as ids or as numbers."""

    variable: Variable
    as_ids: bool


Fingerprints = dict[Reading, int]


class Inspection(NamedTuple):
    """What one read of a variable shows."""

    fingerprint: int | None
    usable: np.ndarray | None  # the rows that have a finite value; None if all


# While the caller has no control: the fingerprint and the finite rows of each column that has been read.
_read: ContextVar[MutableMapping[NumericView, tuple[int, np.ndarray | None]] | None] = ContextVar("read", default=None)


@contextmanager
def reading_once() -> Iterator[None]:
    """Inspect each numeric column in memory once for all the samples that are fixed inside."""
    token = _read.set(WeakKeyDictionary())  # a streamed partition's entries go with it
    try:
        yield
    finally:
        _read.reset(token)


def inspect(values: Values, readings: Sequence[Reading], *, threads: int, with_ids: bool) -> list[Inspection]:
    """Read some variables. Ids get a fingerprint only `with_ids`: in memory they are our own copies."""
    read = _read.get()

    def of_column(numbers: NumericView) -> tuple[int, np.ndarray | None]:
        if read is None:
            return fingerprint_numbers(numbers)
        return read.get(numbers) or read.setdefault(numbers, fingerprint_numbers(numbers))

    def inspect_one(reading: Reading) -> Inspection:
        if reading.as_ids:
            ids = ids_of(values, reading.variable)
            return Inspection(
                fingerprint=fingerprint_codes(ids.codes) if with_ids else None,
                usable=None if ids.complete else ids.codes >= 0,
            )
        columns = [of_column(numbers) for numbers in values.numbers(reading.variable).values()]
        masks = [finite for _, finite in columns if finite is not None]
        first_fingerprint, _ = columns[0]
        return Inspection(first_fingerprint, reduce(np.logical_and, masks) if masks else None)

    return map_threads(inspect_one, readings, useful_threads(threads, values.table.size * len(readings)))


def fingerprints_of(partition: SamplePartition, variables: Iterable[Variable]) -> Fingerprints:
    """The fingerprints of those variables that are numeric columns of the data."""
    values = partition.values
    fingerprints = {}
    for variable in variables:
        if partition.size and variable.code is None and values.kind(variable) == "number":
            fingerprints[Reading(variable, as_ids=False)], _ = fingerprint_numbers(values.number(variable))
    return fingerprints


def verify(values: Values, fingerprints: Mapping[Reading, int], *, rows: int, threads: int, advice: str) -> None:
    """Refuse a partition that has another number of rows, or other fingerprints, than when it was first read."""
    if values.table.size != rows:
        raise changed("The data", advice, how="it has other rows")
    readings = list(fingerprints)
    for reading, now in zip(readings, inspect(values, readings, threads=threads, with_ids=True), strict=True):
        if now.fingerprint != fingerprints[reading]:
            raise changed(f"Column '{reading.variable.name}'", advice)
