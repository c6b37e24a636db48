"""The first read of a partition: which rows are usable, and a fingerprint to tell later whether it has changed."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from fwl.data.needs import Role, combine
from fwl.data.table import Table
from fwl.errors import BadValues, DataChanged, FwlError
from fwl.formula.spec import Absorbed, Key
from fwl.formula.variable import Variable, column
from fwl.sample.groups import Groups
from fwl.sample.partition import SamplePartition, Selection, Weight, require_positive
from fwl.sample.shape import Shape, shape_of
from fwl.sample.values import States, Values
from fwl.threads import map_threads, useful_threads

MISSING, ZERO_WEIGHT, SINGLETON = "missing or infinite", "zero weight", "singleton"
_MOST_ROWS = 2**31 - 1


@dataclass(frozen=True)
class SampleRules:
    """What a row must have to be in the sample."""

    numbers: tuple[Variable, ...] = ()  # must be numeric, as an outcome is
    terms: tuple[Variable, ...] = ()  # numeric or categorical, by their type or by C()
    effects: tuple[Absorbed, ...] = ()
    keys: tuple[Key, ...] = ()  # further ids, such as clusters
    times: tuple[Variable, ...] = ()
    weight: Weight | None = None
    frequency: bool = False
    states: States = field(default_factory=dict)
    groups: Groups | None = None  # within which transforms are computed and learnt; their key is among `keys`

    def values(self, table: Table) -> Values:
        """The variables' values in a partition."""
        return Values(table, self.states, self.groups)

    def roles(self) -> dict[Variable, Role]:
        """Every variable, with the strictest of its uses."""
        ids = [variable for key in (*(effect.key for effect in self.effects), *self.keys) for variable in key]
        slopes = [slope for effect in self.effects for slope in effect.slopes]
        weight = [self.weight] if isinstance(self.weight, Variable) else []
        roles = dict.fromkeys(ids, Role.ID) | dict.fromkeys(self.times, Role.TIME)
        roles |= {variable: Role.TERM if variable.contrasts is None else Role.ID for variable in self.terms}
        return roles | dict.fromkeys([*self.numbers, *slopes, *weight], Role.NUMBER)


def needs_of(roles: Iterable[tuple[Variable, Role]]) -> dict[str, Role]:
    """The columns behind some variables."""
    return combine(*(dict.fromkeys(v.columns, role if v.code is None else Role.TERM) for v, role in roles))


@dataclass(frozen=True)
class PartitionScan:
    """What the driver remembers of a partition."""

    rows: int
    size: int  # rows in the sample
    nobs: int  # the same, or the sum of frequency weights
    keep: np.ndarray | None  # packed bits; None if all rows are in the sample
    singletons: np.ndarray | None  # positions
    dropped: dict[str, int]
    missing: dict[Variable, int]  # a row may count under several variables
    fingerprints: dict[tuple[Variable, bool], int]  # by variable and whether it is read as ids
    shapes: dict[Variable, Shape]

    def mask(self) -> np.ndarray | None:
        """Which rows are in the sample; None if all."""
        return None if self.keep is None else np.unpackbits(self.keep, count=self.rows).view(bool)

    def keeping(self, selection: Selection, *, reason: str, frequency: bool) -> PartitionScan:
        """The scan of a partition whose unselected rows leave the sample, for `reason`."""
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
        if reason != SINGLETON:
            return smaller
        left = ~selection.keep if self.keep is None else self.keep & ~selection.keep
        singletons = np.flatnonzero(np.unpackbits(left, count=self.rows).view(bool))
        if self.singletons is not None:
            singletons = np.union1d(self.singletons, singletons)
        return replace(smaller, singletons=singletons)


def scan_at_hand(partition: SamplePartition, rules: SampleRules) -> PartitionScan:
    """The scan of a partition that is already open. It has no fingerprints, and the shapes of slopes only."""
    rows = partition.values.table.size
    first_row = np.zeros(1, np.intp) if partition.rows is None else partition.rows[:1]
    slopes = [slope for effect in rules.effects for slope in effect.slopes if partition.size]
    counts = partition.weights if rules.frequency else None
    return PartitionScan(
        rows=rows,
        size=partition.size,
        nobs=partition.size if counts is None else int(counts.sum()),
        keep=None if partition.rows is None else np.packbits(partition.spread(np.ones(partition.size, bool), False)),
        singletons=None,
        dropped={},
        missing={},
        fingerprints={},
        shapes={slope: shape_of(partition.values, slope, first_row) for slope in slopes},
    )


def scan_weights(partition: SamplePartition, scan: PartitionScan, weight: Variable, frequency: bool) -> PartitionScan:
    """A partition's scan under another weight variable, which must be positive in all its sample rows."""
    if not scan.size:
        return scan
    values, keep = partition.values, scan.mask()
    require_positive(partition.number(weight), weight.name, partition)
    _, _, nobs = _weigh(values, weight, frequency, keep)
    return replace(
        scan,
        nobs=nobs,
        fingerprints=scan.fingerprints | fingerprints_of(partition, [weight]),
        shapes=scan.shapes | {weight: shape_of(values, weight, _first_rows(keep, scan.rows))},
    )


def fingerprints_of(partition: SamplePartition, variables: Iterable[Variable]) -> dict[tuple[Variable, bool], int]:
    """The fingerprints of those variables that are numeric columns of the data."""
    values = partition.values
    stored = [variable for variable in variables if variable.code is None and partition.size]
    numeric = [variable for variable in stored if values.kind(variable) == "number"]
    return {(variable, False): values.number(variable).inspect()[0] for variable in numeric}


def scan_partition(values: Values, rules: SampleRules, threads: int, streamed: bool) -> PartitionScan:
    """Look at every variable of one partition."""
    rows = values.table.size
    if rows > _MOST_ROWS:
        raise FwlError(f"One partition may hold {_MOST_ROWS:,} rows, not {rows:,}. Stream the data from Parquet.")
    reads = _reads(values, rules)
    looks = map_threads(lambda read: _look(values, *read, streamed), reads, useful_threads(threads, rows * len(reads)))
    gaps = {variable: usable for (variable, _), (_, usable) in zip(reads, looks, strict=True) if usable is not None}
    keep = None
    for usable in gaps.values():
        keep = usable if keep is None else keep & usable
    complete = rows if keep is None else int(np.count_nonzero(keep))
    size = nobs = complete
    if isinstance(rules.weight, Variable):
        keep, size, nobs = _weigh(values, rules.weight, rules.frequency, keep)
    first = _first_rows(keep, rows)
    return PartitionScan(
        rows,
        size,
        nobs,
        None if keep is None else np.packbits(keep),
        None,
        {MISSING: rows - complete, ZERO_WEIGHT: complete - size},
        {variable: _own_gaps(variable, gaps) for variable in gaps},
        {read: fingerprint for read, (fingerprint, _) in zip(reads, looks, strict=True)},
        {variable: shape_of(values, variable, first) for variable, as_ids in reads if size and not as_ids},
    )


def verify(values: Values, part: PartitionScan, names: Iterable[str], threads: int, streamed: bool) -> None:
    """Refuse if these columns differ from what the survey saw. In memory, ids are our own copies and cannot."""
    names = set(names)
    reads = [
        (variable, as_ids)
        for variable, as_ids in part.fingerprints
        if variable.code is None and variable.columns[0] in names and (streamed or not as_ids)
    ]
    advice = "Leave the data unchanged while the fit is in use, pass a copy, or fit again."
    if values.table.size != part.rows:
        raise DataChanged(f"The data has changed since it was first read: it has other rows. {advice}")
    looks = map_threads(
        lambda read: _look(values, *read, streamed), reads, useful_threads(threads, part.rows * len(reads))
    )
    for read, (fingerprint, _) in zip(reads, looks, strict=True):
        if fingerprint != part.fingerprints[read]:
            raise DataChanged(f"Column '{read[0].name}' has changed since it was first read. {advice}")


def _reads(values: Values, rules: SampleRules) -> list[tuple[Variable, bool]]:
    """Each variable and whether it is read as ids. Ids come first, as they take longest."""
    reads: dict[tuple[Variable, bool], None] = {}
    for variable, role in rules.roles().items():
        inputs = [] if variable.code is None else [(column(name), Role.TERM) for name in variable.required]
        for one, use in [*inputs, (variable, role)]:
            kind = values.kind(one)
            as_term = use is Role.TERM and (kind in ("text", "category") or (kind == "time" and one is not variable))
            reads[one.plain, as_term or use in (Role.ID, Role.TIME)] = None
    for key in (*(effect.key for effect in rules.effects), *rules.keys, rules.times):
        reads |= {(variable, True): None for variable in key}
    return sorted(reads, key=lambda read: not read[1])


def _look(values: Values, variable: Variable, as_ids: bool, streamed: bool) -> tuple[int, np.ndarray | None]:
    if as_ids:
        ids = values.ids(variable)
        return zlib.crc32(ids.codes.data) if streamed else 0, None if ids.complete else ids.codes >= 0
    fingerprints, masks = zip(*(numbers.inspect() for numbers in values.numbers(variable).values()), strict=True)
    gaps = [mask for mask in masks if mask is not None]
    return fingerprints[0], np.logical_and.reduce(gaps) if len(gaps) > 1 else gaps[0] if gaps else None


def _own_gaps(variable: Variable, gaps: dict[Variable, np.ndarray]) -> int:
    """Rows where a variable is missing; for a transform, those where its columns are not."""
    lost = ~gaps[variable]
    for name in variable.required if variable.code else ():
        lost &= gaps.get(column(name), True)
    return int(np.count_nonzero(lost))


def _weigh(
    values: Values, variable: Variable, frequency: bool, keep: np.ndarray | None
) -> tuple[np.ndarray | None, int, int]:
    weights = values.number(variable).window(0, values.table.size)
    if keep is not None:
        weights = np.where(keep, weights, 0.0)
    lowest = weights.min(initial=1.0)
    for wrong, cause in (
        (weights < 0 if lowest < 0 else None, "Weights cannot be negative"),
        (weights != np.trunc(weights) if frequency else None, "Frequency weights must be whole numbers"),
    ):
        if wrong is not None and wrong.any():
            row = int(wrong.argmax())
            found = f"'{variable.name}' is {weights[row]:g} at {values.table.place(row)}"
            raise BadValues(f"{cause}, but {found}.", column=variable.name)
    keep = weights > 0 if lowest == 0 else None
    size = len(weights) if keep is None else int(np.count_nonzero(keep))
    return keep, size, int(weights.sum()) if frequency else size


def _first_rows(keep: np.ndarray | None, rows: int) -> np.ndarray:
    if keep is None:
        return np.arange(min(rows, 31))
    start = int(keep.argmax()) if rows else 0
    return start + np.flatnonzero(keep[start : start + 31])
