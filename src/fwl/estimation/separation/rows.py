"""Taking separated rows out of a sample, and listing them afterwards."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwl.errors import NotEstimable
from fwl.formula.variable import Variable
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import SEPARATED, PartitionScan


def require_rows(sample: Sample, outcome: str) -> Sample:
    """The sample that separation has left, unless that is no rows at all."""
    if sample.size:
        return sample
    separated = sample.dropped_rows.get(SEPARATED, 0)
    if not separated:
        raise NotEstimable("Every row is a singleton, which the absorbed effects fit exactly. Absorb coarser effects.")
    raise NotEstimable(
        f"No rows are left to estimate from: '{outcome}' is predicted perfectly in {separated:,} rows, which are "
        "separated, and any others are singletons. No coefficient has a finite estimate. The outcome must vary, within "
        "any absorbed levels, in a way that the regressors do not give away."
    )


def separated_positions(
    partition: SamplePartition, scan: PartitionScan, outcome: Variable, *, binary: bool
) -> np.ndarray:
    """Where a partition's separated rows are: those that were dropped as fitted exactly, and are at a bound."""
    if scan.singletons is None:
        return np.zeros(0, np.intp)
    return scan.singletons if binary else scan.singletons[partition.values.number(outcome).at(scan.singletons) == 0]


def separated_rows(sample: Sample, outcome: Variable, *, binary: bool) -> Any:
    """For each input row, whether it is separated."""

    def compute(partition: SamplePartition, scan: PartitionScan) -> np.ndarray:
        separated = np.zeros(scan.rows, bool)
        separated[separated_positions(partition, scan, outcome, binary=binary)] = True
        return separated

    return sample.per_row(compute, SEPARATED, [outcome])
