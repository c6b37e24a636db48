"""The effective sample beside the nominal one, by any columns (Aronow and Samii, 2016)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fwl.analysis.implied import ZERO_RESIDUAL, RowWeights, TermWeights
from fwl.analysis.names import Names, key_named
from fwl.checks import whole_number
from fwl.data.ids import cross, label_order, unite
from fwl.data.needs import Role
from fwl.data.numbers import doubles
from fwl.data.raw import Raw, kind_of, sort_order, take
from fwl.errors import FwlError
from fwl.sample.gaps import ids_of
from fwl.sample.labels import own_labels
from fwl.sample.partition import SamplePartition

MISSING = "(missing)"
# A column of more numbers than this, not all whole, is cut into so many bins unless the user says otherwise.
_MOST_VALUES, _BINS = 50, 10
_MOST_DIGITS = 12
_SUMS = ("nobs", "nominal", "effective", "weight", "negative")


@dataclass(frozen=True)
class GroupShares:
    """A row per group, in the order of their labels, and last one for rows that belong to none."""

    labels: dict[str, list[Any]]  # a list for each id
    figures: dict[str, np.ndarray]
    binned: bool

    @property
    def name(self) -> str:
        """The grouping."""
        return "^".join(self.labels)

    def largest(self, count: int) -> np.ndarray:
        """The rows to show: all of a few groups or of bins, and otherwise those with the largest effective shares."""
        effective = self.figures["effective"]
        if self.binned or len(effective) <= count:
            return np.arange(len(effective))
        return np.argsort(-effective, kind="stable")[:count]

    def names(self, rows: np.ndarray) -> list[Any]:
        """The labels of some rows; tuples, if there are several ids."""
        columns = [[labels[row] for row in rows] for labels in self.labels.values()]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def group_shares(weights: TermWeights, by: Names, bins: int | None) -> GroupShares:
    """Each group's share of the sample, of the effective sample and of the weights on effects. It takes one pass."""
    key, frequency, binary = key_named(weights.sample, by, "by"), weights.sample.rules.frequency, weights.binary
    bins = None if bins is None else whole_number(bins, "bins", least=2)

    def summed(partition: SamplePartition, rows: RowWeights) -> tuple[tuple[Raw, ...], np.ndarray]:
        """The partition's labels, and the sums of each; then those of the rows that lack one."""
        parts = [ids_of(partition.values, variable) for variable in key]
        if all(part.complete for part in parts):
            ids = partition.ids(key)
            codes = ids.codes.astype(np.intp)
        else:
            known = np.flatnonzero(np.all([part.at(partition.rows).codes >= 0 for part in parts], axis=0))
            ids = cross([part.at(partition.positions(known)) for part in parts]).compact()
            codes = np.full(partition.size, ids.size)
            codes[known] = ids.codes
        on_effects = rows.on_effects
        values = [rows.prior if frequency else None, rows.prior, rows.effective, on_effects]
        values += [on_effects * (rows.rx < -ZERO_RESIDUAL)] * binary
        return ids.labels, np.column_stack([np.bincount(codes, one, ids.size + 1) for one in values])

    labels, sums = _merged(weights.map(summed, key))
    order = label_order(labels) if len(labels) > 1 else sort_order(labels[0])
    labels, sums, unlabelled = tuple(take(column, order) for column in labels), sums[order], sums[-1:]
    if bins := _count_of_bins(labels, bins, [variable.name for variable in key]):
        ranges, sums = _pooled(doubles(labels[0]), sums, bins)
    names = [ranges] if bins else [own_labels(weights.sample.source, *pair) for pair in zip(key, labels, strict=True)]
    if unlabelled[0, 0]:
        names, sums = [[*column, MISSING] for column in names], np.vstack([sums, unlabelled])
    figures = dict(zip(_SUMS, sums.T, strict=False))
    figures["nobs"] = figures["nobs"].round().astype(np.int64)
    figures["nominal"] = figures["nominal"] / figures["nominal"].sum()
    shares = {name: figures.pop(name) for name in _SUMS[:3]}
    figures = shares | {"ratio": shares["effective"] / shares["nominal"]} | figures
    return GroupShares({one.name: column for one, column in zip(key, names, strict=True)}, figures, bool(bins))


def _merged(found: list[tuple[tuple[Raw, ...], np.ndarray]]) -> tuple[tuple[Raw, ...], np.ndarray]:
    """The labels and sums of all partitions. The last row of sums has no label."""
    if len(found) == 1:
        return found[0]
    labels, places = unite([labels for labels, _ in found])
    sums = np.zeros((len(labels[0]) + 1, found[0][1].shape[1]))
    for place, (_, own) in zip(places, found, strict=True):
        sums[np.append(place, -1)] += own
    return labels, sums


def _count_of_bins(labels: tuple[Raw, ...], asked: int | None, names: list[str]) -> int | None:
    """None if each value is to be a group."""
    numeric = len(labels) == 1 and kind_of(labels[0]) == "number"
    if asked is not None and not numeric:
        raise FwlError(f"bins= needs one column of numbers, and '{' + '.join(names)}' is not.")
    if asked is not None:
        return asked if len(labels[0]) else None
    return _BINS if numeric and len(labels[0]) > _MOST_VALUES and (doubles(labels[0]) % 1).any() else None


def _pooled(values: np.ndarray, sums: np.ndarray, bins: int) -> tuple[list[str], np.ndarray]:
    """Rising values in bins of about equal nominal weight: their ranges in words, and their sums."""
    nominal = sums[:, _SUMS.index("nominal")]
    middles = (nominal.cumsum() - nominal / 2) / nominal.sum()
    starts = np.flatnonzero(np.diff((middles * bins).astype(np.intp), prepend=-1))
    ends = told_apart(values[np.column_stack([starts, np.append(starts[1:], len(values)) - 1]).ravel()], among=2)
    ranges = [low if low == high else f"{low} to {high}" for low, high in zip(ends[::2], ends[1::2], strict=True)]
    return ranges, np.add.reduceat(sums, starts)


def told_apart(values: np.ndarray, among: int = 1) -> list[str]:
    """Numbers in four digits, or as many more as tell them apart; with `among=2`, every second one."""
    for digits in range(4, _MOST_DIGITS + 1):
        texts = [f"{value + 0.0:.{digits}g}" for value in values]
        if len(set(texts[::among])) == len(texts[::among]):
            return texts
    return [f"{value + 0.0:.4g}" for value in values]


def sample_means(weights: TermWeights, columns: Names) -> dict[str, list[Any]]:
    """The mean of each numeric column in the nominal and in the effective sample, over the rows that have it."""
    variables = key_named(weights.sample, columns, "columns")

    def summed(partition: SamplePartition, rows: RowWeights) -> np.ndarray:
        shares, sums = np.array([rows.nominal, rows.effective]), []
        for variable in variables:
            values = partition.number(variable)
            known = np.isfinite(values)
            sums.append([shares @ np.where(known, values, 0.0), shares @ known])
        return np.array(sums)

    totals, masses = np.sum(weights.map(summed, variables, Role.NUMBER), axis=0).transpose(1, 2, 0)
    nominal, effective = (totals / np.where(masses > 0, masses, np.nan)).tolist()
    return {"column": [variable.name for variable in variables], "nominal": nominal, "effective": effective}
