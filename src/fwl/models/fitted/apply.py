"""Applying a fitted projection to new rows, from any source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fwl.columns.column import NumericFactor
from fwl.data.numbers import doubles, simplest
from fwl.data.raw import Raw, kind_of, take, to_arrow
from fwl.data.sources.opening import open_source
from fwl.data.sources.source import Columns, MemorySource
from fwl.data.table import Table
from fwl.errors import FwlError, warn
from fwl.formula.spec import Key, key_name
from fwl.formula.variable import KeptGaps, Variable, column
from fwl.kernels.fitted import PartRows, Sums, TileSpace, subtract_sums
from fwl.kernels.layout import address
from fwl.models.fitted.input_types import compared_columns, in_fitted_types
from fwl.models.fitted.known_ids import KnownId, KnownKey
from fwl.models.fitted.record import ProjectionRecord
from fwl.sample.gaps import ids_of
from fwl.sample.groups import Groups
from fwl.sample.values import Values
from fwl.threads import checkpoint, map_threads, split, useful_threads

# Rows whose products and codes are made at once, and rows whose sums stay in the nearest cache.
_BLOCK_VALUES, _MOST_BLOCK_ROWS, _TILE_ROWS = 1 << 22, 1 << 16, 512
# The reasons that a warning names.
_MOST_NAMED = 6
_NEW_LEVEL = "have a level of '{}' that it has not seen"
_NOT_IDENTIFIED = "have values or a combination of levels that its rows of '{}' do not cover"


class Applied(NamedTuple):
    """The results in a partition."""

    columns: Columns
    lost: Counter[str]  # the rows that lack nothing and yet get NaN, by reason


class Applier:
    """Gives the results in any partition. It is small enough to send to a worker."""

    def __init__(self, record: ProjectionRecord) -> None:
        self.record, self.needs = record, record.needs
        self.names = [signal.name for signal in record.signals]
        self._ids = {variable: KnownId(variable, labels) for variable, labels in record.labels.items()}
        self._keys = {
            key: KnownKey(positions, [len(record.labels[variable]) for variable in key])
            for key, positions in sorted(record.levels.items(), key=lambda item: (item[0] != record.by, len(item[0])))
        }
        self._factors = list(dict.fromkeys(factor for part in record.parts for factor in part.numbers))
        self._inputs = [one for variable in (*record.numbers, *record.labels) for one in variable.inputs]
        self._types = {name: own for name, own in record.types.items() if name in self.needs}
        self._compared = compared_columns([*record.numbers, *record.labels])
        self._groups = None
        if record.by and record.states:
            by_id = zip(record.by, record.levels[record.by], strict=True)
            self._groups = Groups(record.by, tuple(take(record.labels[one], places) for one, places in by_id))
        self._sums = _sums_of(record)

    def __reduce__(self) -> tuple[Any, ...]:
        return Applier, (self.record,)  # addresses mean nothing in another process

    def __call__(self, table: Table, threads: int = 1) -> Applied:
        """Each signal's results in all of a partition's rows."""
        out = np.empty((len(self.names), table.size))
        if not table.size:  # the types of its columns mean nothing
            for name in self.needs:
                table.column(name)
            return Applied(dict(zip(self.names, out, strict=True)), Counter())
        table = self._in_fitted_types(table)
        values = Values(table, self.record.states, self._groups)
        positions = {variable: known.find(values) for variable, known in self._ids.items()}
        codes = {key: known.find([positions[variable] for variable in key]) for key, known in self._keys.items()}
        if self._groups is not None:
            table.remember(self._groups, lambda: codes[self.record.by])
        numbers = {factor: _number(values, *factor) for factor in self._factors}
        signals = [_number(values, column(name), "") for name in self.names]
        usable = np.ones(table.size, bool)
        for found in codes.values():
            usable &= found >= 0
        for variable in self._inputs:
            usable &= ~values.unusable(variable)
        block_rows = min(_MOST_BLOCK_ROWS, max(_TILE_ROWS, _BLOCK_VALUES // (len(self.record.parts) + len(signals))))

        def fill(run: tuple[int, int]) -> None:
            for start in range(*run, block_rows):
                checkpoint()
                self._fill(slice(start, min(start + block_rows, run[1])), codes, numbers, signals, usable, out)

        runs = useful_threads(threads, table.size * (len(self.record.parts) + len(signals)))
        map_threads(fill, split(table.size, runs), runs)
        return Applied(dict(zip(self.names, out, strict=True)), self._count_lost(values, codes, signals, out))

    def _in_fitted_types(self, table: Table) -> Table:
        """The table, or a copy with the columns that had to be converted."""
        if not (converted := in_fitted_types(table, self._types, self._compared)):
            return table
        columns = {name: table.column(name) for name in self.needs} | converted
        table = table.only(())
        for name, raw in columns.items():
            table.add(name, raw)
        return table

    @np.errstate(all="ignore")
    def _fill(
        self,
        rows: slice,
        codes: Mapping[Key, np.ndarray],
        numbers: Mapping[NumericFactor, Raw],
        signals: list[Raw],
        usable: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Write the results of a block of rows."""
        record, size = self.record, rows.stop - rows.start
        by = (record.by,) if record.by else ()
        crossed = {}
        for keys in {by, *(part.keys for part in record.parts)}:
            combined = np.zeros(size, np.uint32)
            for key in keys:  # a row with no level is not usable, and the kernel checks no index
                combined *= np.uint32(record.level_count(key))
                combined += np.maximum(codes[key][rows], 0).astype(np.uint32)
            crossed[keys] = combined
        windows, ones = {factor: doubles(raw[rows]) for factor, raw in numbers.items()}, np.ones(size)
        factors = [[windows[factor] for factor in part.numbers] or [ones] for part in record.parts]
        products = [reduce(np.multiply, own) for own in factors]
        own_values = [doubles(raw[rows]) for raw in signals]
        part_rows = PartRows(
            codes=_addresses([crossed[part.keys] for part in record.parts]),
            values=_addresses(products),
            signals=_addresses(own_values),
            groups=address(crossed[by]),
            usable=usable[rows],
        )
        space = TileSpace(
            np.empty(_TILE_ROWS), np.empty(_TILE_ROWS), np.empty(_TILE_ROWS, bool), np.empty(len(products), np.int64)
        )
        subtract_sums(self._sums, part_rows, space, rows.start, out)

    def _count_lost(
        self, values: Values, codes: Mapping[Key, np.ndarray], signals: list[Raw], out: np.ndarray
    ) -> Counter[str]:
        """Count the rows that lack nothing and yet get NaN. A row with several new levels counts under the first."""
        lost: dict[str, np.ndarray] = {}
        for name, raw, result in zip(self.names, signals, out, strict=True):
            if (blank := np.isnan(result)).any() and (blank := blank & np.isfinite(doubles(raw))).any():
                lost[name] = blank
        counts: Counter[str] = Counter()
        if not lost:
            return counts
        left = reduce(np.logical_or, lost.values()).copy()
        for variable in (*self.record.numbers, *self.record.labels):
            left &= ~_lacks(values, variable)
        for key, found in codes.items():
            counts[_NEW_LEVEL.format(key_name(key))] = int(np.count_nonzero(left & (found < 0)))
            left &= found >= 0
        for name, blank in lost.items():
            counts[_NOT_IDENTIFIED.format(name)] = int(np.count_nonzero(blank & left))
        return +counts


def _lacks(values: Values, variable: Variable) -> np.ndarray:
    """The rows that lack a column of a variable. Code that merely gives no number does not count."""
    if variable.code is not None:
        return reduce(np.logical_or, map(values.unusable, variable.inputs), np.zeros(values.table.size, bool))
    return values.unusable(variable) if variable.kept_gaps is KeptGaps.NONE else ids_of(values, variable).codes < 0


def _number(values: Values, variable: Variable, suffix: str) -> Raw:
    raw = values.raw(variable).get(suffix)
    if raw is None:
        raise FwlError(f"'{variable.name}' gives other columns here than it did in the fit.")
    if kind_of(raw) == "number":
        return simplest(raw)
    if to_arrow(raw).null_count < len(raw):  # nulls alone may have any type
        values.numbers(variable)  # refuses, with the row and the value
    return np.full(len(raw), np.nan)


def _addresses(arrays: list[np.ndarray]) -> np.ndarray:
    return np.array([address(array) for array in arrays], np.int64)


def _sums_of(record: ProjectionRecord) -> Sums:
    """A record's coefficients as the kernel takes them. The record keeps them alive."""
    sums = [signal.fitted for signal in record.signals]
    starts = list(accumulate((2 * len(checks) for checks in record.checks), initial=len(sums)))
    sums += [one for checks in record.checks for check in checks for one in check]
    limits = [(signal.scales, *(signal.bounds or (None, None))) for signal in record.signals]
    return Sums(
        starts=np.array(list(accumulate(map(len, sums), initial=0)), np.int64),
        parts=np.array([part for one in sums for part in one], np.int64),
        coefficients=_addresses([own for one in sums for own in one.values()]),
        checks=np.array([starts[signal.checks : signal.checks + 2] for signal in record.signals], np.int64),
        limits=np.array([list(map(address, own)) for own in limits], np.int64),
    )


def apply_to(applier: Applier, data: Any, threads: int) -> Any:
    """The results in the data's frame type, with one warning of the rows that the fit does not identify."""
    source = open_source(data, applier.needs)
    own_threads = threads if isinstance(source, MemorySource) else 1
    lost: dict[int, Counter[str]] = {}
    if not source.local:  # its results are made later or elsewhere, so they are counted in a pass of their own
        lost = dict(enumerate(source.map(lambda _, table: applier(table).lost, applier.needs, threads)))

    def compute(position: int, table: Table) -> Columns:
        columns, lost[position] = applier(table, own_threads)
        return columns

    results = source.frame(compute, applier.names, applier.needs, threads)
    _warn_of_lost(sum((lost[position] for position in sorted(lost)), Counter()))
    return results


def applied_batches(applier: Applier, data: Any, threads: int) -> Iterator[Columns]:
    """The results a partition at a time, with the warning after the last."""
    source = open_source(data, applier.needs)
    own_threads = threads if isinstance(source, MemorySource) else 1
    total: Counter[str] = Counter()
    for columns, lost in source.batches(lambda _, table: applier(table, own_threads), applier.needs, threads):
        total += lost
        yield columns
    _warn_of_lost(total)


def _warn_of_lost(lost: Counter[str]) -> None:
    if not lost:
        return
    named = [f"{count:,} {reason}" for reason, count in lost.most_common(_MOST_NAMED)]
    more = f"; and {len(lost) - len(named):,} more such counts" if len(lost) > len(named) else ""
    warn(f"The result is NaN in rows that the fit does not identify: {'; '.join(named)}{more}.")
