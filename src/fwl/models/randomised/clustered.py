"""The covariance of an experiment's effects under clustering."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from fwl.estimation.design import Design
from fwl.formula.spec import Key
from fwl.inference.covariance.bias_reduced import AdjustedScores, ClusterProducts
from fwl.inference.covariance.clustered import cr1_factor
from fwl.inference.covariance.hat import ClusterBlock, Hat
from fwl.models.randomised.differences import Contribution, Differences
from fwl.models.randomised.variances import EffectVariance, cell_levels, in_rows, with_borrowed
from fwl.projection.reader import Block, add_by_level
from fwl.sample.partition import Levels


def cluster_variances(fits: Sequence[Differences], kind: str, key: Key) -> list[EffectVariance]:
    """CR0 to CR2 of several fits on the same designs. If there are several designs, no cluster may span two cells."""
    designs = [one.estimate.design for one in fits[0].contributions]
    levels = [design.sample.levels([key])[0] for design in designs]
    count, nobs = sum(one.size for one in levels), sum(design.sample.nobs for design in designs)
    if kind != "cr2":
        return [_uncorrected(fit, levels, cr1_factor(nobs, fit.rank, count) if kind == "cr1" else 1.0) for fit in fits]
    moments = list(map(_moments, designs, levels)) if len(designs) > 1 else None
    variances = []
    for fit in fits:
        if moments is None:
            hat = _HatWithCells(fit.contributions[0], levels[0])
            scores, squares = AdjustedScores.of_hat(hat), hat.squares
        else:
            groups = list(map(_products, fit.contributions, levels, moments))
            scores = AdjustedScores.of_products(groups)
            squares = [np.einsum("gis,gij,gjt->st", one.loadings, one.grams, one.loadings) for one in groups]
        total = np.sum(squares, axis=0)
        variance = with_borrowed(scores.matrix, total, total - scores.expected(), count - 1)
        variances.append(replace(variance, scores=scores))
    return variances


def _uncorrected(fit: Differences, levels: Sequence[Levels], factor: float) -> EffectVariance:
    sums = np.concatenate(list(map(_cluster_sums, fit.contributions, levels)))
    return EffectVariance(sums.T @ sums * factor, len(sums) - 1, np.zeros(sums.shape[1]))


def _cluster_sums(contribution: Contribution, clusters: Levels) -> np.ndarray:
    def work(blocks: Iterator[Block]) -> np.ndarray:
        sums = np.zeros((clusters.size, len(contribution.estimate.loadings)), order="F")
        for block in blocks:
            residuals, influence, _ = in_rows(contribution, block)
            add_by_level(sums, block.range.codes(clusters), (influence * residuals).T)
        return sums

    return contribution.estimate.design.swept.reduce(work, levels=clusters.size)


def _moments(design: Design, clusters: Levels) -> np.ndarray:
    """By column, column and cluster, the sums of products. A column of ones comes first, and the outcome last."""
    first = len(design.constant)
    width = len(design.columns) - first + 1
    pairs = list(combinations_with_replacement(range(width), 2))[:-1]  # the outcome's square is not needed

    def work(blocks: Iterator[Block]) -> np.ndarray:
        sums = np.zeros((width, width, clusters.size))
        for block in blocks:
            codes, columns = block.range.codes(clusters).astype(np.intp), [1.0, *block.values.T[first:]]
            for left, right in pairs:
                np.add.at(sums[left, right], codes, columns[left] * columns[right] if left else columns[right])
        return sums

    sums = design.swept.reduce(work, levels=clusters.size)
    for left, right in pairs:
        sums[right, left] = sums[left, right]
    return sums


def _products(contribution: Contribution, clusters: Levels, moments: np.ndarray) -> ClusterProducts:
    """One arm's sums by cluster, in the orthonormal basis of its regression."""
    estimate, effects = contribution.estimate, contribution.estimate.design.swept.effects
    basis, residual = estimate.basis, estimate.residual
    if effects is not None:  # the design has no column of ones
        basis, residual = np.pad(basis, (1, 0)), np.pad(residual, (1, 0))
        basis[0, 0] = 1.0
    halves = np.tensordot(basis.T, moments, 1)
    grams, scores = basis.T @ halves, residual @ halves
    loadings = np.empty((basis.shape[1], len(estimate.loadings), clusters.size))
    loadings[effects is not None :] = estimate.loadings.T[..., None]
    cells = None
    if effects is not None and contribution.by_cell is not None:
        partition, levels = estimate.design.sample.partition(), cell_levels(contribution)
        own = np.empty(clusters.size, np.intp)
        own[partition.codes(clusters)] = partition.codes(levels)
        roots = np.sqrt(effects.masses).take(own)
        for table in (grams[0], grams[:, 0], scores[0]):
            table /= roots
        loadings[0] = contribution.by_cell[own].T * roots
        cells = np.asarray(levels.labels[0]).take(own)
    # The clusters lie side by side in memory, along which sums over these small matrices are quickest.
    return ClusterProducts(grams.transpose(2, 0, 1), scores.T, loadings.transpose(2, 0, 1), cells)


class _HatWithCells(Hat):
    """The hat matrix, for estimates that hold the means of absorbed cells too."""

    def __init__(self, contribution: Contribution, clusters: Levels) -> None:
        estimate = contribution.estimate
        sample, count = estimate.design.sample, len(estimate.loadings)
        super().__init__(estimate, clusters, estimate.residual[:, None], "CR2", not sample.rules.frequency)
        self.require(clusters.size * count * (2 * self.width + count))
        self._by_cell = contribution.by_cell
        self._cells = None if self._by_cell is None else sample.partition().codes(cell_levels(contribution))
        self.squares: list[np.ndarray] = []  # of the influence in each block that was made

    def _block(self, clusters: np.ndarray, rows: np.ndarray, real: np.ndarray) -> ClusterBlock:
        block = super()._block(clusters, rows, real)
        if self._by_cell is not None and self._cells is not None:
            weights = 1.0 if self._weights is None else self._weights[rows]
            scale = real * (weights if self._unscaled else np.sqrt(weights))
            block.influence += (self._by_cell[self._cells[rows]] * scale[:, None]).reshape(block.influence.shape)
        self.squares.append(np.einsum("gis,git->st", block.influence, block.influence))
        return block
