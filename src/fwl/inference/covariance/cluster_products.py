"""Each cluster's cross products, from which CR2 follows without the rows where the columns are few."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from fwl.estimation.design import Design
from fwl.estimation.solve import Estimate
from fwl.projection.reader import Block
from fwl.sample.partition import Levels

# From this many sums on, a kernel saves about as much time as it takes to load the compiler.
_WORTH_COMPILING = 10_000_000


@dataclass(frozen=True)
class ClusterProducts:
    """All that CR2 needs of an unweighted regression with few columns, whose orthonormal basis is F in a cluster."""

    grams: np.ndarray  # by cluster, F'F
    scores: np.ndarray  # by cluster, F' times the residuals
    loadings: np.ndarray  # by cluster, column and estimate: F times these is the influence
    cells: np.ndarray | None  # by cluster, the absorbed level that it lies in, whose dummy is F's first column


def cluster_moments(design: Design, clusters: Levels) -> np.ndarray:
    """By column, column and cluster, the sums of products. A column of ones comes first, and the outcome last."""
    first = len(design.constant)
    width = len(design.columns) - first + 1
    pairs = list(combinations_with_replacement(range(width), 2))
    compiled = design.sample.size * len(pairs) > _WORTH_COMPILING

    def work(blocks: Iterator[Block]) -> np.ndarray:
        sums = np.zeros((clusters.size, len(pairs)), order="C" if compiled else "F")
        for block in blocks:
            rows, codes = block.values[:, first:], block.range.codes(clusters)
            if compiled:
                from fwl.kernels.clusters import add_moments

                add_moments((0,) * (width - 1), rows, codes, sums)
                continue
            codes, columns = codes.astype(np.intp), [1.0, *rows.T]
            for total, (left, right) in zip(sums.T, pairs[:-1], strict=False):  # the outcome's square is not needed
                np.add.at(total, codes, columns[left] * columns[right] if left else columns[right])
        return sums

    moments = np.empty((width, width, clusters.size))
    for total, (left, right) in zip(design.swept.reduce(work, levels=clusters.size).T, pairs, strict=True):
        moments[left, right] = total
        moments[right, left] = moments[left, right]
    return moments


def cluster_products(estimate: Estimate, clusters: Levels, moments: np.ndarray) -> ClusterProducts:
    """The `cluster_moments` of a regression's design in its orthonormal basis. No cluster may span absorbed levels."""
    design, effects = estimate.design, estimate.design.swept.effects
    basis, residual = estimate.basis, estimate.residual
    if effects is not None:  # the design has no column of ones
        basis, residual = np.pad(basis, (1, 0)), np.pad(residual, (1, 0))
        basis[0, 0] = 1.0
    halves = np.tensordot(basis.T, moments, 1)
    grams, scores = basis.T @ halves, residual @ halves
    loadings = np.empty((basis.shape[1], len(estimate.loadings), clusters.size))
    loadings[effects is not None :] = estimate.loadings.T[..., None]
    cells = None
    if effects is not None and estimate.by_level is not None:
        partition, (levels,) = design.sample.partition(), design.sample.levels([design.effects[0].key])
        own = np.empty(clusters.size, np.intp)
        own[partition.codes(clusters)] = partition.codes(levels)
        roots = np.sqrt(effects.masses).take(own)
        for table in (grams[0], grams[:, 0], scores[0]):
            table /= roots
        loadings[0] = estimate.by_level[own].T * roots
        cells = np.asarray(levels.labels[0]).take(own)
    # The clusters lie side by side in memory, along which sums over these small matrices are quickest.
    return ClusterProducts(grams.transpose(2, 0, 1), scores.T, loadings.transpose(2, 0, 1), cells)
