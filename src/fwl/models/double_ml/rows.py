"""Each input row's fold and out-of-fold residuals."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fwl.columns.held import by_partition
from fwl.estimation.rows import among_input
from fwl.models.double_ml.model import DoubleMLRecord
from fwl.projection.sweep import rows_of
from fwl.sample.partition import SamplePartition
from fwl.sample.passes import Compute
from fwl.sample.scan import PartitionScan


def row_frame(record: DoubleMLRecord, repeat: int) -> Any:
    """A frame like the data."""
    design = record.by_split[repeat].design
    return design.sample.frame(_compute(record, repeat), _names(record), design.swept.variables)


def row_batches(record: DoubleMLRecord, repeat: int) -> Iterator[dict[str, np.ndarray]]:
    """The same columns, a partition at a time."""
    design = record.by_split[repeat].design
    return design.sample.batches(_compute(record, repeat), design.swept.variables)


def _names(record: DoubleMLRecord) -> list[str]:
    return ["fold", *(f"{name}_resid" for name in record.learners)]


def _compute(record: DoubleMLRecord, repeat: int) -> Compute[dict[str, np.ndarray]]:
    design, split, names = record.by_split[repeat].design, record.splits[repeat], _names(record)
    reader, targets = design.swept.reader, [column.name for column in design.columns]
    picked = np.column_stack([design.unit(targets.index(name)) for name in record.learners])
    parts, fold_of_part = by_partition(design.sample, split.parts), split.fold_of_part().astype(float)

    def compute(partition: SamplePartition, scan: PartitionScan) -> dict[str, np.ndarray]:
        folds = partition.spread(fold_of_part[parts[partition.position]])
        residuals = among_input(partition, scan, rows_of(reader, partition, picked), 0.0)
        return dict(zip(names, [folds, *residuals.T.copy()], strict=True))

    return compute
