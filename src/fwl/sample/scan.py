"""The first read of a partition: which rows are usable, and what must be remembered of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from fwl.data.needs import NeededColumns, Role, combine
from fwl.data.table import Table
from fwl.errors import BadValues, FwlError
from fwl.formula.spec import Absorbed, Key
from fwl.formula.variable import Variable, column
from fwl.sample.fingerprints import Fingerprints, Reading, fingerprints_of, inspect
from fwl.sample.groups import Groups
from fwl.sample.lags import PanelIndex
from fwl.sample.partition import SamplePartition, Selection, Weight, require_positive
from fwl.sample.row_filter import truth_of
from fwl.sample.shape import TYPICAL_ROWS, Shape, shape_of
from fwl.sample.values import NOTHING_BEFOREHAND, Beforehand, States, Values

# Reasons for which a row is left out.
MISSING = "missing or infinite"
ZERO_WEIGHT = "zero weight"
SINGLETON = "singleton"
SEPARATED = "separated"
OUTSIDE = "outside fit_on"
EXCLUDED = "outside where"
UNDECIDED = "missing a value that where needs"

_MOST_ROWS = 2**31 - 1  # codes and positions are 32 bits wide


@dataclass(frozen=True)
class SampleRules:
    """What a row must have to be in the sample."""

    numbers: tuple[Variable, ...] = ()  # must be numeric, as an outcome is
    terms: tuple[Variable, ...] = ()  # numeric or categorical, by their type or by C()
    effects: tuple[Absorbed, ...] = ()
    keys: tuple[Key, ...] = ()  # further ids, such as clusters
    times: tuple[Variable, ...] = ()
    weight: Weight | None = None
    frequency: bool = False  # whether the weights count observations
    states: States = field(default_factory=dict)
    groups: Groups | None = None  # within which transforms are computed and learnt; their key is among `keys`
    universe: Variable | None = None  # must be true
    beforehand: Beforehand = NOTHING_BEFOREHAND
    drops_singletons: bool = False  # what `build_sample` was asked, for a refit to do the same

    @property
    def id_keys(self) -> list[Key]:
        """The keys of the effects, and then the others."""
        return [*(effect.key for effect in self.effects), *self.keys]

    @property
    def slopes(self) -> list[Variable]:
        """The variables on which the effects have slopes."""
        return [slope for effect in self.effects for slope in effect.slopes]

    @property
    def weight_variables(self) -> list[Variable]:
        """What a pass must read to have the weights."""
        if self.weight is None:
            return []
        return [self.weight] if isinstance(self.weight, Variable) else self.weight.variables

    def values(self, table: Table, position: int = 0) -> Values:
        """The variables' values in a partition."""
        return Values(table, self.states, self.groups, position, self.beforehand)

    @cached_property
    def roles(self) -> Mapping[Variable, Role]:
        """Every variable that fixes the sample, with the strictest of its uses."""
        roles = {variable: Role.ID for key in self.id_keys for variable in key}
        roles |= dict.fromkeys(self.times, Role.TIME)
        roles |= {variable: Role.TERM if variable.contrasts is None else Role.ID for variable in self.terms}
        roles |= dict.fromkeys([*self.numbers, *self.slopes], Role.NUMBER)
        if isinstance(self.weight, Variable):
            roles[self.weight] = Role.NUMBER
        if self.universe is not None:
            roles.setdefault(self.universe, Role.TERM)
        return roles

    @property
    def variables(self) -> list[Variable]:
        """Those that fix the sample, and those that are formed beforehand."""
        return [*self.roles, *(variable for variable, _ in self.beforehand.roles)]

    @property
    def lag_index(self) -> PanelIndex | None:
        """The ids by which lags go, if there are any lags."""
        return self.beforehand.index if any(variable.lags for variable in self.variables) else None

    @cached_property
    def needs(self) -> NeededColumns:
        """The columns that are read to fix a sample."""
        index = self.lag_index
        return needs_of([*self.roles.items(), *self.beforehand.roles, *(index.roles if index else ())])


def needs_of(roles: Iterable[tuple[Variable, Role]]) -> dict[str, Role]:
    """The columns behind some variables. A column inside code may hold anything, as a term may."""
    needs = [
        dict.fromkeys(variable.columns, role if variable.code is None else Role.TERM)
        | dict.fromkeys(variable.read_as_dates, Role.TIME)
        for variable, role in roles
    ]
    return combine(*needs)


@dataclass(frozen=True)
class PartitionScan:
    """What is remembered of a partition between passes."""

    rows: int
    size: int  # rows in the sample
    nobs: int  # those rows, or the sum of their frequency weights
    keep: np.ndarray | None = None  # a packed bit for each row; None if all are in the sample
    singletons: np.ndarray | None = None  # the positions of the rows fitted exactly: singletons and separated rows
    dropped: dict[str, int] = field(default_factory=dict)  # by reason
    missing: dict[Variable, int] = field(default_factory=dict)  # a row may count under several variables
    fingerprints: Fingerprints = field(default_factory=dict)
    shapes: dict[Variable, Shape] = field(default_factory=dict)

    def mask(self) -> np.ndarray | None:
        """Which rows are in the sample; None if all."""
        return None if self.keep is None else np.unpackbits(self.keep, count=self.rows).view(bool)

    def keeping(self, selection: Selection, *, reason: str, frequency: bool) -> PartitionScan:
        """This scan once the rows that are not selected have left the sample, for `reason`."""
        lost = self.size - selection.size
        if not lost:
            return self
        smaller = replace(
            self,
            size=selection.size,
            nobs=int(selection.weight) if frequency else selection.size,
            keep=selection.keep,
            dropped=self.dropped | {reason: self.dropped.get(reason, 0) + lost},
        )
        if reason not in (SINGLETON, SEPARATED):
            return smaller
        leaving = ~selection.keep if self.keep is None else self.keep & ~selection.keep
        singletons = np.flatnonzero(np.unpackbits(leaving, count=self.rows).view(bool))
        if self.singletons is not None:
            singletons = np.union1d(self.singletons, singletons)
        return replace(smaller, singletons=singletons)

    def watching(self, fingerprints: Fingerprints) -> PartitionScan:
        """This scan with further fingerprints. A variable that has one keeps it."""
        return replace(self, fingerprints=fingerprints | self.fingerprints)

    def with_weights(self, weights: PartitionScan) -> PartitionScan:
        """This scan, joined with what `scan_weights` found in the same rows."""
        return replace(self.watching(weights.fingerprints), nobs=weights.nobs, shapes=weights.shapes | self.shapes)


def scan_partition(values: Values, rules: SampleRules, threads: int, streamed: bool) -> PartitionScan:
    """Look at every variable of one partition. `streamed` says that its ids will be read again, and may change."""
    rows = values.table.size
    if rows > _MOST_ROWS:
        raise FwlError(f"One partition may hold {_MOST_ROWS:,} rows, not {rows:,}. Stream the data from Parquet.")
    readings = _readings(values, rules)
    inspections = inspect(values, readings, threads=threads, with_ids=streamed)
    fingerprints: Fingerprints = {}
    usable: dict[Variable, np.ndarray] = {}  # only for variables that have gaps
    for reading, inspection in zip(readings, inspections, strict=True):
        if inspection.fingerprint is not None and reading.variable.code is None:
            fingerprints[reading] = inspection.fingerprint
        if inspection.usable is not None:
            usable[reading.variable] = inspection.usable

    keep = reduce(np.logical_and, usable.values()) if usable else None
    inside, left_out = _candidates(values, rules)
    candidates = _count(inside, rows)
    if inside is not None:
        keep = inside if keep is None else keep & inside
        usable = {variable: present | ~inside for variable, present in usable.items()}
    complete = size = nobs = _count(keep, rows)
    if isinstance(rules.weight, Variable):
        weights = values.number(rules.weight).window(0, rows)
        if keep is not None:
            weights = np.where(keep, weights, 0.0)
        keep = _rows_with_weight(weights, rules.weight, values.table, frequency=rules.frequency)
        size = _count(keep, rows)
        nobs = int(weights.sum()) if rules.frequency else size

    first_rows = _first_rows(keep, rows)
    numeric = [reading.variable for reading in readings if size and not reading.as_ids]
    return PartitionScan(
        rows=rows,
        size=size,
        nobs=nobs,
        keep=None if keep is None else np.packbits(keep),
        dropped=left_out | {MISSING: candidates - complete, ZERO_WEIGHT: complete - size},
        missing={variable: _own_gaps(variable, usable) for variable in usable},
        fingerprints=fingerprints,
        shapes={variable: shape_of(values, variable, first_rows) for variable in numeric},
    )


def _candidates(values: Values, rules: SampleRules) -> tuple[np.ndarray | None, dict[str, int]]:
    """The rows that `where=` and `fit_on=` let in, or None for all; and the number of others, by reason."""
    rows = values.table.size
    inside, left_out = None, {}
    if (verdict := values.verdict()) is not None:
        inside, excluded = verdict.true, _count(verdict.false, rows)
        left_out = {EXCLUDED: excluded, UNDECIDED: rows - excluded - _count(inside, rows)}
    if rules.universe is not None:
        before, chosen = _count(inside, rows), in_universe(values, rules.universe)
        inside = chosen if inside is None else inside & chosen
        left_out[OUTSIDE] = before - _count(inside, rows)
    return inside, left_out


def in_universe(values: Values, universe: Variable) -> np.ndarray:
    """The rows in which a column of truth values, or of ones and zeros, is true. A missing value is false."""
    rule = f"fit_on must name a column of true and false, or of 1 and 0, but '{universe.name}'"
    return truth_of(values.single(universe), universe.name, values.table, rule).true


def scan_at_hand(partition: SamplePartition, rules: SampleRules) -> PartitionScan:
    """The scan of a partition that is already open. It has no fingerprints, and the shapes of slopes only."""
    first_row = partition.positions(np.arange(min(partition.size, 1)))
    counts = partition.weights if rules.frequency else None
    return PartitionScan(
        rows=partition.values.table.size,
        size=partition.size,
        nobs=partition.size if counts is None else int(counts.sum()),
        keep=None if partition.rows is None else np.packbits(partition.spread(np.ones(partition.size, bool), False)),
        shapes={slope: shape_of(partition.values, slope, first_row) for slope in rules.slopes if partition.size},
    )


def scan_weights(partition: SamplePartition, weight: Variable, frequency: bool) -> PartitionScan:
    """The scan of a new weight variable alone, which must be positive in all the partition's sample rows."""
    values = partition.values
    if not partition.size:
        return PartitionScan(rows=values.table.size, size=0, nobs=0)
    weights = partition.number(weight)
    require_positive(weights, weight.name, partition)
    if frequency:
        _rows_with_weight(partition.spread(weights, 0.0), weight, values.table, frequency=True)
    return PartitionScan(
        rows=values.table.size,
        size=partition.size,
        nobs=int(weights.sum()) if frequency else partition.size,
        fingerprints=fingerprints_of(partition, map(column, weight.columns)),
        shapes={weight: shape_of(values, weight, partition.positions(np.arange(min(partition.size, TYPICAL_ROWS))))},
    )


def _readings(values: Values, rules: SampleRules) -> list[Reading]:
    """Each variable, and each column that code requires. Ids come first, as they take longest."""
    readings = []
    for variable, role in rules.roles.items():
        for source in variable.inputs:
            readings.append(Reading(source, as_ids=values.kind(source) in ("text", "category", "time")))
        is_categorical = values.kind(variable) in ("text", "category") and role is Role.TERM
        readings.append(Reading(variable.plain, as_ids=is_categorical or role in (Role.ID, Role.TIME)))
    # A variable may be both a number and an id, as `t` is in `y ~ t | t^g`.
    readings += [Reading(variable, as_ids=True) for key in (*rules.id_keys, rules.times) for variable in key]
    return sorted(dict.fromkeys(readings), key=lambda reading: not reading.as_ids)


def _count(keep: np.ndarray | None, rows: int) -> int:
    return rows if keep is None else int(np.count_nonzero(keep))


def _own_gaps(variable: Variable, usable: dict[Variable, np.ndarray]) -> int:
    """The rows in which a variable is missing; for code, only those in which its columns are not."""
    gaps = ~usable[variable]
    for source in variable.inputs:
        gaps &= usable.get(source, True)
    return int(np.count_nonzero(gaps))


def _rows_with_weight(weights: np.ndarray, variable: Variable, table: Table, *, frequency: bool) -> np.ndarray | None:
    """Which weights are positive; None if all. Refuses negative weights, and frequencies that are not whole."""

    def refusal(rule: str, wrong: np.ndarray) -> BadValues:
        row = int(wrong.argmax())
        found = f"'{variable.name}' is {weights[row]:g} at {table.place(row)}"
        return BadValues(f"{rule}, but {found}.", column=variable.name)

    lowest = weights.min(initial=1.0)
    if lowest < 0:
        raise refusal("Weights cannot be negative", weights < 0)
    if frequency:
        fractional = weights != np.trunc(weights)
        if fractional.any():
            raise refusal("Frequency weights must be whole numbers", fractional)
    return weights > 0 if lowest == 0 else None


def _first_rows(keep: np.ndarray | None, rows: int) -> np.ndarray:
    """The sample rows in a short stretch that starts at the first of them."""
    if keep is None:
        return np.arange(min(rows, TYPICAL_ROWS))
    start = int(keep.argmax()) if rows else 0
    return start + np.flatnonzero(keep[start : start + TYPICAL_ROWS])
