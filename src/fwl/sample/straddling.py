"""Which groups have rows in several partitions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fwl.formula.spec import Key
from fwl.sample.groups import Groups
from fwl.sample.partition import SamplePartition, tally
from fwl.sample.sample import Sample, add


class Straddling(NamedTuple):
    """The groups that lie in several partitions. Rows that are not in the sample count too."""

    mask: np.ndarray  # by group
    rows: int  # in those groups


def straddling(sample: Sample, groups: Groups | None) -> Straddling:
    """Find them, in one pass."""
    if groups is None:
        straddles = sum(scan.rows > 0 for scan in sample.scans) > 1
        return Straddling(np.array([straddles]), sum(scan.rows for scan in sample.scans) * straddles)
    key, labels = groups.key, groups.labels
    assert labels is not None

    def codes(partition: SamplePartition) -> np.ndarray:
        found = partition.values.codes_among(key, labels) if partition.values.table.size else np.zeros(0, np.int32)
        return found[found >= 0].astype(np.uint32)

    sizes, homes = census(sample, key, len(labels[0]), codes)
    return Straddling(homes > 1, int(sizes[homes > 1].sum()))


def census(
    sample: Sample, key: Key, count: int, codes: Callable[[SamplePartition], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` groups: the rows that `codes` puts in it, and the number of partitions that they lie in."""

    def count_rows(partitions: Iterator[SamplePartition]) -> tuple[np.ndarray, np.ndarray]:
        sizes, homes = np.zeros(count, np.int64), np.zeros(count, np.int64)
        for partition in partitions:
            here = tally(codes(partition), count).sizes.astype(np.int64)
            sizes += here
            homes += here > 0
        return sizes, homes

    return sample.fold(count_rows, add, key)
