"""Which groups have rows in several partitions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fwl.sample.groups import Groups
from fwl.sample.partition import SamplePartition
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
    assert groups.labels is not None
    count = len(groups.labels[0])

    def count_rows(partitions: Iterator[SamplePartition]) -> tuple[np.ndarray, np.ndarray]:
        sizes, homes = np.zeros(count, np.int64), np.zeros(count, np.int64)
        for partition in partitions:
            if partition.values.table.size:
                codes = partition.values.codes_among(groups.key, groups.labels)
                here = np.bincount(codes + 1, minlength=count + 1)[1:]
                sizes += here
                homes += here > 0
        return sizes, homes

    sizes, homes = sample.fold(count_rows, add, groups.key)
    return Straddling(homes > 1, int(sizes[homes > 1].sum()))
