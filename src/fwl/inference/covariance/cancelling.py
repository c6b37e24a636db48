"""Estimates whose scores cancel by construction, so that a robust covariance cannot see their error.

Least squares makes the residuals sum to zero against each regressor. If a term has regressors of its own in each of its
clusters, as `C(year):treated` has under clustering by year, its scores sum to zero there whatever the outcome. What is
left comes from the other regressors and says nothing of the term. The same befalls the dummy of one row under HC1.

A variance far below that of independent errors may be real, or may be this. Fitting pure noise in place of the outcome
tells which, since the true variance is then known.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.column import Column
from fwl.estimation.design import design_of
from fwl.estimation.solve import Estimate
from fwl.formula.variable import Variable
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.scores import Scores
from fwl.sample.partition import SamplePartition

# A variance below this share of the classical one is rounding error ...
_ROUNDING = 1e-16
# ... and one that shows less than this share of the true variance of noise is of no use.
_LEAST_SHOWN = 0.2
# The outcomes of noise that are tried at most, and at a time.
_PROBES, _PROBES_AT_ONCE = 16, 4


def is_rounding(variances: np.ndarray, classical: np.ndarray) -> np.ndarray:
    """Which variances are only rounding error, given those under independent errors."""
    return np.abs(variances) <= _ROUNDING * classical


def cancelling(estimate: Estimate, estimator: Estimator, covariance: Covariance) -> np.ndarray:
    """Which of a regression's reported coefficients have scores that cancel, in any way of clustering."""
    classical = estimate.bread.diagonal() * estimate.rss / estimate.df_resid
    cancelled = is_rounding(covariance.matrix.diagonal(), classical)
    for way, own in zip(estimator.ways, covariance.ways or (covariance,), strict=True):
        variances = own.matrix.diagonal()
        cancelled |= is_rounding(variances, classical)
        suspects = np.flatnonzero(~cancelled & (variances < _least_shown(estimate, own) * classical))
        if len(suspects):
            cancelled[suspects] = _shows_too_little(estimate.combined(np.eye(len(variances))[suspects]), way)
    return cancelled


def _least_shown(estimate: Estimate, covariance: Covariance) -> float | np.ndarray:
    """The share of its true variance that each coefficient must show, allowing for what the estimates use up."""
    least = _LEAST_SHOWN * estimate.df_resid / estimate.nobs
    return least if covariance.effective_clusters is None else least * (1 - 1 / covariance.effective_clusters)


def _shows_too_little(estimate: Estimate, estimator: Estimator) -> np.ndarray:
    """For each coefficient, whether the estimator finds too little of the variance that is due to noise."""
    shown = np.zeros(len(estimate.coefficients))
    for first in range(0, _PROBES, _PROBES_AT_ONCE):
        for probe in _fits_of_noise(estimate, range(first, first + _PROBES_AT_ONCE)):
            covariance = estimator.compute(Scores.of(probe))
            shown += covariance.matrix.diagonal() / estimate.bread.diagonal() / _PROBES
            too_little = shown < _least_shown(estimate, covariance)
            if not too_little.any():
                return too_little
    return too_little


def _fits_of_noise(estimate: Estimate, seeds: range) -> list[Estimate]:
    """A regression's regressors, fitted to an outcome of noise for each seed."""
    design, sample = estimate.design, estimate.design.sample
    outcome = design.columns[estimate.outcome_column]
    noise = [_Noise("noise", outcome=outcome, seed=seed, scaled=not sample.rules.frequency) for seed in seeds]
    wider = replace(design, factor=design_of(sample, [*design.columns, *noise], design.effects).factor)
    basis, r = np.pad(estimate.basis, [(0, len(noise)), (0, 0)]), wider.factor.r
    fits = []
    for column in range(len(design.columns), len(wider.columns)):
        residual = wider.unit(column) - basis @ ((r @ basis).T @ r[:, column])
        fits.append(replace(estimate, design=wider, basis=basis, residual=residual, instruments=None))
    return fits


@dataclass(frozen=True, eq=False)
class _Noise(Column):
    """Independent values of variance one.

    Each is a hash of the row's outcome, so that it stays with its row however the rows are ordered or partitioned.
    """

    name: str
    outcome: Column
    seed: int
    scaled: bool  # whether the variance is one after the row is multiplied by the root of its weight

    @property
    def variables(self) -> list[Variable]:
        return self.outcome.variables

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        keys = partition.remember((_Noise, self.outcome.name), lambda: _row_keys(self.outcome, partition))
        uniform = _scrambled(keys[start:stop] + np.uint64(self.seed)) / 2.0**64
        values = (uniform - 0.5) * np.sqrt(12)
        weights = partition.weights
        if weights is None or not self.scaled:
            return values
        return values / partition.remember(_Noise, lambda: partition.spread(np.sqrt(weights), 1.0))[start:stop]


def _row_keys(outcome: Column, partition: SamplePartition) -> np.ndarray:
    """A different number for each of a partition's rows: from its outcome, and from how many earlier rows have it."""
    values = outcome.window(partition, 0, partition.values.table.size)
    # The last digits of a computed outcome may depend on the partitions.
    leading = (values if partition.rows is None else values[partition.rows]).view(np.uint64) >> np.uint64(24)
    order = np.argsort(leading, kind="stable")
    repeats = np.empty(len(order), np.uint64)
    repeats[order] = np.arange(len(order)) - np.searchsorted(leading[order], leading[order])
    repeats[repeats > 0] += np.uint64(partition.position << 32)
    return partition.spread(_scrambled(_scrambled(leading) + repeats), 0)


def _scrambled(keys: np.ndarray) -> np.ndarray:
    """Unsigned integers in which each bit depends on every bit of the keys: the mixing step of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))
