"""Averages of gaps as weighted sums of outcomes, in the form that the shared covariances take.

An average gives weights a to some rows. With Z for the model's columns as they would be without treatment, and Z0 and W
for the fitted rows' columns and weights, the outcomes have the weights a - W Z0 (Z0'W Z0)⁻ Z'a. That takes one solve
of the effects for all the averages, after which a row's weights are a few rows of small tables.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fwl.columns.column import CONSTANT
from fwl.inference.scores import ScoreProduct, Scores
from fwl.kernels.layout import Component, Dummies, address, lanes_of, pad, padded, zeros
from fwl.linalg.arrays import reciprocal
from fwl.models.staggered.counterfactual import Counterfactual
from fwl.projection.entries import Entries
from fwl.projection.reader import Block, Reader
from fwl.projection.sweep import Swept
from fwl.sample.partition import BlockRange, SamplePartition
from fwl.sample.sample import Sample

# The error allowed in the outcomes' weights, as a share of the least size that they can have. Theirs may be far more.
_TOLERANCE = 1e-9
_NO_ENTRIES, _NO_MATRIX = Dummies([]).index, np.empty((0, 0))


@dataclass(frozen=True, eq=False, kw_only=True)
class _InfluenceReader(Reader):
    """Makes blocks with a column for each average, of the outcomes' weights over the rows' own, and then residuals."""

    parts: Dummies  # with `table`, the negative of all that the controls do not add
    controls: Reader
    actual: SamplePartition  # as `controls` reads it
    slopes: np.ndarray | None  # on the swept controls, padded
    fitted: np.ndarray | None

    @cached_property
    def entries(self) -> Entries:
        """None of the columns is read from the data, so every combination of them can be had from the tables."""
        return Entries(self.columns, ordinary=[], families=[])

    def combined(self, combinations: np.ndarray, threads: int) -> Reader:
        slopes = None if self.slopes is None else self.slopes[:, : len(self.columns)] @ pad(combinations)
        return replace(super().combined(combinations, threads), slopes=slopes)  # type: ignore[call-arg]

    @property
    def block_rows(self) -> int:
        return min(super().block_rows, self.controls.block_rows)

    def blocks(self, block_ranges: Iterable[BlockRange], weighted: bool = True) -> Iterator[Block]:
        from fwl.kernels.entries import sweep_entries

        parts, buffer = self.parts.index, zeros(self.block_rows, self.width)
        for rows in block_ranges:
            out, weights = buffer[: rows.stop - rows.start], rows.weights if weighted else None
            sweep_entries(lanes_of(out), _NO_ENTRIES, _NO_MATRIX, parts, rows.start, self.table, address(weights), out)
            if self.slopes is not None:
                out -= self._through_controls(rows, weights)
            yield Block(rows, values=out[:, : len(self.columns)], padded=out)

    def _through_controls(self, rows: BlockRange, weights: np.ndarray | None) -> np.ndarray:
        (block,) = self.controls.blocks([BlockRange(self.actual, rows.start, rows.stop)], weighted=False)
        factors = np.ones(len(block.values)) if weights is None else np.sqrt(weights)
        if self.fitted is not None:
            factors *= self.fitted[rows.start : rows.stop]
        return (block.values * factors[:, None]) @ self.slopes


def scores_of_averages(
    fit: Counterfactual, sample: Sample, *, groups: np.ndarray, weights: np.ndarray, residuals: np.ndarray, rank: int
) -> Scores:
    """The scores of the average gap in each of some groups of rows.

    Args:
        fit: The model of the untreated outcome.
        sample: All the rows.
        groups: Each row's group, from 1; 0 for a row that is in none.
        weights: Each row's weight.
        residuals: What stands for each row's error.
        rank: The parameters that a small-sample factor counts.
    """
    count, effects = int(groups.max()), fit.effects
    height = effects.layout.height
    members = np.flatnonzero(groups)
    places, shares = groups.take(members) - 1, weights.take(members)
    totals = np.bincount(places, shares)
    shares /= totals.take(places)

    sums = np.zeros((height, count))
    for codes, values, offset in fit.dummies.at(members).components:
        products = shares if values is None else shares * values
        np.add.at(sums[offset:].reshape(-1), codes.astype(np.intp) * count + places, products)

    # The table's rows: the effects; a row of zeros, and one for each group; one that puts the residual last.
    table = zeros(height + count + 2, padded(count + 1))
    if len(effects.effects) > 1:
        effects.solver.prepare_for(padded(count))
    least_sizes = 1 / totals + reciprocal(effects.masses) @ np.square(sums)
    table[:height, :count] = effects.solve(sums, least_sizes, tolerance=_TOLERANCE)
    table[height + 1 + np.arange(count), np.arange(count)] = -1 / totals
    table[-1, count] = -1.0
    fitted = None if fit.fitted is None else fit.fitted.astype(np.float64)
    parts = [_in_rows(component, fitted) for component in effects.layout.dummies(fit.actual).components]
    parts.append(Component(groups.astype(np.uint32), None, height))
    parts.append(Component(np.zeros(sample.size, np.uint32), residuals, len(table) - 1))

    reader = _InfluenceReader(
        (CONSTANT,) * (count + 1),
        np.zeros(count + 1),
        table=table,
        parts=Dummies(parts),
        controls=fit.design.swept.reader,
        actual=fit.actual,
        slopes=_control_slopes(fit, members, places, shares),
        fitted=fitted,
    )
    columns = np.eye(count + 1)
    product = ScoreProduct(residual=columns[count], influence=columns[:, :count])
    # The covariances in use take only their scale from the bread, and nothing from the sum of squares.
    return Scores(Swept(sample, None, reader), (product,), bread=np.diag(1 / totals), rss=np.nan, rank=rank)


def _in_rows(component: Component, fitted: np.ndarray | None) -> Component:
    """A component that is zero outside the fitted rows."""
    if fitted is None:
        return component
    return component._replace(values=fitted if component.values is None else fitted * component.values)


def _control_slopes(
    fit: Counterfactual, members: np.ndarray, places: np.ndarray, shares: np.ndarray
) -> np.ndarray | None:
    """(X'WX)⁻¹ X'a, for the swept controls X, with room for the residual's column; None if there is no control."""
    if not fit.estimate.regressors:
        return None
    reader, rows = fit.design.swept.reader, fit.untreated
    codes, factors = np.zeros(rows.size, np.uint32), np.zeros(rows.size)
    codes[members], factors[members] = places, shares
    means = reader.level_table(int(places.max()) + 2)
    for block in reader.blocks(rows.block_ranges(reader.block_rows), weighted=False):
        own = slice(block.range.start, block.range.stop)
        block.add_by_level(means, codes[own], factors[own])
    basis = fit.estimate.basis
    return pad(basis @ (means[:, : len(basis)] @ basis).T)
