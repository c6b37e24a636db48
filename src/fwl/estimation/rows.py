"""Results with one value per input row."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fwl.columns.column import Column
from fwl.estimation.design import Design
from fwl.estimation.solve import Estimate
from fwl.projection.reader import Block
from fwl.projection.sweep import rows_of
from fwl.sample.partition import SamplePartition
from fwl.sample.scan import PartitionScan


def values_in_rows(column: Column, partition: SamplePartition) -> np.ndarray:
    """A column as it is, in a partition's sample rows."""
    values = column.window(partition, 0, partition.values.table.size)
    return values if partition.rows is None else values.take(partition.rows)


def among_input(partition: SamplePartition, part: PartitionScan, values: np.ndarray, singleton: float) -> np.ndarray:
    """Values of the sample rows put among all rows: NaN for an unusable row, and `singleton` for a dropped one."""
    whole = partition.spread(values)
    if part.singletons is not None:
        whole[part.singletons] = singleton
    return whole


def _rows(design: Design, combination: np.ndarray) -> Callable[[SamplePartition, PartitionScan], np.ndarray]:
    reader, threads = design.swept.reader, design.sample.threads
    return lambda partition, part: among_input(partition, part, rows_of(reader, partition, combination, threads), 0.0)


def _fitted_and_resid(estimate: Estimate) -> Callable[[SamplePartition, PartitionScan], dict[str, np.ndarray]]:
    design = estimate.design
    outcome, rows = design.columns[estimate.outcome_column], _rows(design, estimate.residual)

    def compute(partition: SamplePartition, part: PartitionScan) -> dict[str, np.ndarray]:
        resid = rows(partition, part)
        return {"fitted": outcome.window(partition, 0, part.rows) - resid, "resid": resid}

    return compute


def combination_rows(design: Design, combination: np.ndarray, name: str) -> Any:
    """A combination of the swept columns, such as a residual."""
    return design.sample.per_row(_rows(design, combination), name, design.swept.variables)


def row_batches(estimate: Estimate) -> Iterator[dict[str, np.ndarray]]:
    """Fitted values and residuals, a partition at a time."""
    return estimate.design.sample.batches(_fitted_and_resid(estimate), estimate.design.swept.variables)


def residuals(estimate: Estimate) -> Any:
    """The outcome less the fitted values."""
    return combination_rows(estimate.design, estimate.residual, "resid")


def fitted_values(estimate: Estimate) -> Any:
    """The fitted values, absorbed effects included."""
    design, both = estimate.design, _fitted_and_resid(estimate)
    return design.sample.per_row(
        lambda partition, part: both(partition, part)["fitted"], "fitted", design.swept.variables
    )


def leverages(estimate: Estimate, purpose: str) -> np.ndarray:
    """The leverage of each sample row in the whole design; with frequency weights, that of one of its copies."""
    in_block, leverage = leverage_in_blocks(estimate, purpose), np.empty(estimate.design.sample.size)

    def work(blocks: Iterator[Block]) -> int:
        for block in blocks:
            np.clip(in_block(block), 0.0, 1.0, out=leverage[block.range.start : block.range.stop])
        return 0

    estimate.design.swept.reduce(work)
    return leverage


def leverage_in_blocks(estimate: Estimate, purpose: str) -> Callable[[Block], np.ndarray]:
    """What gives `leverages` in a block that begins with the design's columns. Rounding may take them over one."""
    effects, sample, basis = estimate.design.swept.effects, estimate.design.sample, estimate.basis
    weights, absorbed = sample.partition(purpose).weights, None
    copies = weights if sample.rules.frequency else None
    if effects is not None:
        from fwl.projection.leverage import absorbed_leverage

        absorbed = sample.remember(("leverage", effects.layout), lambda: absorbed_leverage(effects))

    def in_block(block: Block) -> np.ndarray:
        rows = slice(block.range.start, block.range.stop)
        coordinates = basis.T @ block.values.T[: len(basis)]
        leverage = np.einsum("ij,ij->j", coordinates, coordinates)
        if absorbed is not None:
            leverage += absorbed[rows]
        if copies is not None:
            leverage /= copies[rows]
        return leverage

    return in_block


def leverage_rows(estimate: Estimate) -> Any:
    """The leverage of each input row."""
    leverage = leverages(estimate, "Leverage")
    return estimate.design.sample.per_row(
        lambda partition, part: among_input(partition, part, leverage, 1.0), "leverage", ()
    )
