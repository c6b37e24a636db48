"""Taking separated rows out of a sample, and listing them afterwards."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwl.errors import NotEstimable
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import PartitionScan

# The reason for which such a row is left out.
SEPARATED = "separated"


def require_rows(sample: Sample, outcome: str) -> Sample:
    """The sample that separation has left, unless that is no rows at all."""
    if sample.size:
        return sample
    separated = sample.dropped_rows.get(SEPARATED, 0)
    if not separated:
        raise NotEstimable("Every row is a singleton, which the absorbed effects fit exactly. Absorb coarser effects.")
    raise NotEstimable(
        f"No rows are left to estimate from: '{outcome}' is predicted perfectly in {separated:,} rows, which are "
        "separated, and any others are singletons. No coefficient has a finite estimate. The outcome must vary within "
        "some absorbed levels, in a way that the regressors do not give away."
    )


def separated_rows(whole: Sample, left: Sample) -> Any:
    """For each input row, whether it is separated. `left` is what the removal of such rows has left of `whole`."""
    scans = whole.scans

    def compute(partition: SamplePartition, scan: PartitionScan) -> np.ndarray:
        separated = _in_sample(scans[partition.position]) & ~_in_sample(scan)
        if scan.singletons is not None:
            separated[scan.singletons] = False
        return separated

    return left.per_row(compute, SEPARATED, ())


def _in_sample(scan: PartitionScan) -> np.ndarray:
    mask = scan.mask()
    return np.ones(scan.rows, bool) if mask is None else mask
