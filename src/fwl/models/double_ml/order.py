"""An order of rows, or of levels, that depends on their values alone: not on where they lie, nor on their units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fwl.columns.column import CONSTANT, Column, Product
from fwl.columns.expansion import numeric_column
from fwl.data.ids import label_order
from fwl.data.raw import decoded
from fwl.estimation.design import swept_of
from fwl.estimation.rows import values_in_rows
from fwl.formula.variable import Variable
from fwl.linalg.arrays import places_in
from fwl.projection.reader import Block
from fwl.projection.sweep import rows_of
from fwl.sample.partition import Levels
from fwl.sample.sample import Sample


def level_ranks(levels: Levels) -> np.ndarray:
    """Each level's place among the sorted labels. A declared order of categories plays no part."""
    return places_in(label_order(tuple(one if isinstance(one, np.ndarray) else decoded(one) for one in levels.labels)))


def row_ranks(sample: Sample, outcome: Column, others: Sequence[Column]) -> np.ndarray:
    """Each sample row's place by its outcome. Only rows that are alike in all else too are left in the data's order."""
    found = sample.map(lambda part: values_in_rows(outcome, part) if part.size else np.empty(0), outcome.variables)
    values = np.concatenate(found)
    order = np.argsort(values)
    if not np.diff(values[order]).all():
        order = np.lexsort([_mixture(sample, others), values])
    return places_in(order)


def level_codes(sample: Sample, levels: Levels) -> np.ndarray:
    """Each sample row's code."""
    return np.concatenate(sample.map(lambda part: part.codes(levels) if part.size else np.empty(0, int), levels.key))


def _mixture(sample: Sample, columns: Sequence[Column]) -> np.ndarray:
    """A number for each sample row that differs if any column, id or weight does: a fixed sum of them, standardized."""
    rules = sample.rules
    ids = sample.levels([*rules.id_keys, *((time,) for time in rules.times)])
    columns = [*columns, *(Product(one.name, lookups=((one, level_ranks(one).astype(float)),)) for one in ids)]
    columns += [numeric_column(one, sample) for one in (rules.weight, *rules.slopes) if isinstance(one, Variable)]
    swept = swept_of(sample, [CONSTANT, *sorted(columns, key=lambda column: column.name)], ())
    reader, threads = swept.reader, sample.threads

    def moments(blocks: Iterator[Block]) -> np.ndarray:
        totals = np.zeros((2, len(reader.columns)))
        for block in blocks:
            totals += block.values.sum(axis=0), np.einsum("ij,ij->j", block.values, block.values)
        return totals

    means, squares = swept.reduce(moments, weighted=False) / sample.size
    variances = squares - means**2
    factors = np.random.default_rng(0).uniform(1, 2, len(means)) / np.sqrt(np.where(variances > 0, variances, np.inf))
    return np.concatenate(sample.map(lambda part: rows_of(reader, part, factors, threads), swept.variables))
