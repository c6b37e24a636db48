"""Putting times in order."""

from __future__ import annotations

import numpy as np

from fwl.data.ids import Ids, factorize, unite
from fwl.data.needs import Role
from fwl.data.raw import Raw, decoded, kind_of, sort_order, to_arrow, to_list
from fwl.errors import FwlError
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.time_values import time_values


def period_ranks(sample: Sample, levels: Levels) -> np.ndarray:
    """Each level's position among the input's distinct times, so that a period whose rows were all dropped is a gap."""
    (variable,) = levels.key

    def input_times(partition: SamplePartition) -> tuple[Raw, ...]:
        ids = partition.values.ids(variable)
        return Ids(ids.codes[ids.codes >= 0], ids.labels).compact().labels

    if not sample.dropped_rows:
        return time_ranks(levels.labels[0], variable.name, sample.source.dayfirst)
    by_partition = sample.map(input_times, [variable], Role.TIME)
    (times,), places = unite([levels.labels, *by_partition])
    return time_ranks(times, variable.name, sample.source.dayfirst)[places[0]]


def group_periods(sample: Sample, groups: Levels) -> np.ndarray:
    """Each group's position in time. Groups that are not distinct times are refused."""
    if len(groups.key) > 1:
        raise FwlError(f"The groups '{groups.name}' are cells of several columns, which have no order in time.")
    ranks = period_ranks(sample, groups)
    _refuse_twins(ranks, groups.names(), groups.name)
    return ranks


def time_ranks(times: Raw, name: str, dayfirst: bool | None = None) -> np.ndarray:
    """The rank of each number, date or date typed as text. Two spellings of one time share a rank."""
    ids = factorize(time_values(times, name, dayfirst)).compact()
    ranks = np.empty(ids.size, np.int64)
    ranks[sort_order(ids.labels[0])] = np.arange(ids.size)
    return ranks.take(ids.codes)


def refuse_two_spellings(labels: Raw, name: str, dayfirst: bool | None) -> None:
    """Refuse text that would split one date into two groups. Other text, and numbers typed as text, are just ids."""
    labels = decoded(to_arrow(labels)) if kind_of(labels) == "category" else labels
    if kind_of(labels) != "text":
        return
    (distinct,) = factorize(labels).labels
    try:
        times = time_values(distinct, name, dayfirst)
    except FwlError:
        return
    if kind_of(times) == "time":
        _refuse_twins(factorize(times).codes, to_list(distinct), name)


def _refuse_twins(ranks: np.ndarray, labels: list[object], name: str) -> None:
    """Refuse labels of which two stand for one time."""
    order = np.argsort(ranks, kind="stable")
    twins = np.flatnonzero(np.diff(ranks[order]) == 0)
    if len(twins):
        first, second = (labels[i] for i in order[twins[0] : twins[0] + 2])
        raise FwlError(f"'{name}' spells one time as both {first!r} and {second!r}. Convert it to dates.")
