"""The default covariances of a model whose controls were chosen from the same rows.

A control is chosen partly because it fits the noise, so it takes more out of the residuals than the one degree of
freedom that HC1 allows for. Standard errors are multiplied by 1 + chosen controls / residual degrees of freedom. That
is about what HC3 adds where leverage is even, but it streams, and absorbed effects do not inflate it. Under
clustering the same is counted in clusters, where that gives more.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fwl.estimation.design import Design
from fwl.estimation.identify import ModelEstimate
from fwl.inference.covariance.clustered import Clustered, cluster_levels
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.covariance.hetero import Hetero
from fwl.inference.scores import Scores
from fwl.projection.reader import Block
from fwl.sample.partition import Levels


def after_selection(estimator: Estimator, model: ModelEstimate, chosen: int) -> Estimator:
    """HC1 or CR1, widened for a model whose last so many controls were chosen."""
    if not chosen:
        return estimator
    estimate, design = model.estimate, model.estimate.design
    always = model.roles.constant + model.roles.controls
    independent = design.factor.select(always)
    places = [place for place, column in enumerate(independent.kept) if column in always[-chosen:]]
    by_rows = 1 + len(places) / estimate.df_resid
    if isinstance(estimator, Hetero):
        return _WidenedHetero(estimator.kind, by_rows**2)

    assert isinstance(estimator, Clustered)
    basis = np.zeros((len(design.columns), len(places)))
    basis[independent.kept] = independent.inverse[:, places]
    terms = [place for place, column in enumerate(estimate.reported) if column not in model.roles.constant]
    influence = (estimate.influence / np.sqrt(estimate.bread.diagonal()))[:, terms]
    widest = by_rows
    for levels in cluster_levels(design.sample, estimator.clusters):
        # A control uses up a whole cluster's worth, as far as both it and a term vary between clusters.
        controls, reported = np.split(_between_shares(design, np.hstack([basis, influence]), levels), [len(places)])
        used = controls.sum() * reported.max(initial=0.0)
        widest = max(widest, float(levels.size / max(levels.size - used, 1)))
    # The one degree of freedom of a control is counted in rows by CR1, so it is counted anew too.
    return _WidenedClustered(estimator.kind, estimator.clusters, estimator.effective, factor=widest**3 / by_rows)


def _between_shares(design: Design, combinations: np.ndarray, levels: Levels) -> np.ndarray:
    """The share of their squares that lies between clusters, for some combinations of columns of length one."""
    swept = design.swept

    def work(blocks: Iterator[Block]) -> list[np.ndarray]:
        sums, masses = swept.reader.level_table(levels.size), np.zeros(levels.size)
        for block in blocks:
            codes = block.range.codes(levels)
            weights = np.ones(len(codes)) if block.range.weights is None else block.range.weights
            block.add_by_level(sums, codes, np.sqrt(weights))
            np.add.at(masses, codes, weights)
        return [sums, masses]

    sums, masses = swept.reduce(work, also=levels.key, levels=levels.size)
    return (1 / masses) @ np.square(sums[:, : len(combinations)] @ combinations)


@dataclass(frozen=True)
class _WidenedHetero(Hetero):
    factor: float

    def compute(self, scores: Scores) -> Covariance:
        return _widened(super().compute(scores), self.factor)


@dataclass(frozen=True)
class _WidenedClustered(Clustered):
    factor: float = 1.0

    def compute(self, scores: Scores) -> Covariance:
        return _widened(super().compute(scores), self.factor)


def _widened(covariance: Covariance, factor: float) -> Covariance:
    return replace(
        covariance,
        matrix=covariance.matrix * factor,
        label=f"{covariance.label}, widened for selection",
        factor=covariance.factor * factor,
        ways=tuple(_widened(way, factor) for way in covariance.ways),
        unrepaired=None if covariance.unrepaired is None else covariance.unrepaired * factor,
    )
