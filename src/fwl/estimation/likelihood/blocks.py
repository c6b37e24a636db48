"""Passes that do arithmetic on whole blocks of plain columns, as a likelihood needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from fwl.columns.column import Column
from fwl.formula.variable import Variable
from fwl.sample.partition import BlockRange
from fwl.sample.sample import Sample, add
from fwl.threads import useful_threads

T = TypeVar("T")
# A few arrays of this many rows stay in the cache. With fewer, threads wait on each other for the interpreter.
BLOCK_ROWS = 65_536
# The work on a row, as a number of the values that `useful_threads` counts.
_ROW_WORK = 10


def in_block(column: Column, block: BlockRange) -> np.ndarray:
    """A column in a block's rows. Do not write to it."""
    return block.pick(column.window(block.partition, *block.window))


def weighted_sum(values: np.ndarray, block: BlockRange) -> float:
    """The sum of a value for each of a block's rows, under the sample's weights."""
    return float(values.sum() if block.weights is None else values @ block.weights)


def over_blocks(
    sample: Sample,
    work: Callable[[Iterator[BlockRange]], T],
    variables: Iterable[Variable],
    merge: Callable[[T, T], T] = add,
) -> T:
    """One pass, in blocks of the size that suits arithmetic on whole arrays."""
    runs = useful_threads(sample.threads, _ROW_WORK * sample.size)
    return sample.reduce(work, variables, block_rows=BLOCK_ROWS, runs=runs, merge=merge)
