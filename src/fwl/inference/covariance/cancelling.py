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
# In up to this many rows the noise is made once and held. In more, each pass makes it again.
_MOST_HELD_ROWS = 1 << 16
# The last bits of a computed outcome may depend on the partitions, so its noise does not depend on them.
_IGNORED_BITS = 24


def is_rounding(variances: np.ndarray, classical: np.ndarray) -> np.ndarray:
    """Which variances are only rounding error, given those under independent errors."""
    return np.abs(variances) <= _ROUNDING * classical


def cancelling(estimate: Estimate, estimator: Estimator, covariance: Covariance) -> np.ndarray:
    """Which of a regression's reported coefficients have scores that cancel, in any way of clustering."""
    classical = estimate.bread.diagonal() * estimate.rss / estimate.df_resid
    cancelled = is_rounding(covariance.matrix.diagonal(), classical)
    for way, own in zip(estimator.ways, covariance.ways or (covariance,), strict=True):
        variances = own.matrix.diagonal()
        if own is not covariance:
            cancelled |= is_rounding(variances, classical)
        (suspects,) = (~cancelled & (variances < _least_shown(estimate, own) * classical)).nonzero()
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
    scaled = not sample.rules.frequency
    noise: list[Column] = [_Noise("noise", outcome=outcome, seed=seed, scaled=scaled) for seed in seeds]
    if not sample.streamed and (rows := sample.scans[0].rows) <= _MOST_HELD_ROWS:
        partition = sample.partition()
        noise = [_Held(column.name, values=column.window(partition, 0, rows)) for column in noise]
    wider = replace(design, factor=design_of(sample, [*design.columns, *noise], design.effects).factor)
    basis = np.concatenate([estimate.basis, np.zeros((len(noise), estimate.basis.shape[1]))])
    r = wider.factor.r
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
        scrambled = _scrambled(keys[start:stop] + np.uint64(self.seed))
        scrambled -= np.uint64(2**63)  # centred on zero, once it is seen as signed
        values = scrambled.view(np.int64) * (np.sqrt(12) / 2.0**64)
        weights = partition.weights
        if weights is None or not self.scaled:
            return values
        return values / partition.remember(_Noise, lambda: partition.spread(np.sqrt(weights), 1.0))[start:stop]


@dataclass(frozen=True, eq=False)
class _Held(Column):
    """Values that have been made for all the rows of data in memory."""

    name: str
    values: np.ndarray

    @property
    def variables(self) -> list[Variable]:
        return []

    def window(self, partition: SamplePartition, start: int, stop: int) -> np.ndarray:
        return self.values[start:stop]

    def direct(self, partition: SamplePartition) -> np.ndarray:
        return self.values


def _row_keys(outcome: Column, partition: SamplePartition) -> np.ndarray:
    """A different number for each of a partition's rows: from its outcome, and from how many earlier rows have it."""
    values = outcome.window(partition, 0, partition.values.table.size)
    leading = (values if partition.rows is None else values[partition.rows]).view(np.uint64) >> _IGNORED_BITS
    repeats = _earlier_equals(leading)
    repeats[repeats > 0] += np.uint64(partition.position << 32)
    return partition.spread(_scrambled(_scrambled(leading) + repeats), 0)


def _earlier_equals(leading: np.ndarray) -> np.ndarray:
    """For each of the outcome's leading bits, how many earlier rows have the same."""
    positions = np.arange(len(leading), dtype=np.uint64)
    if len(leading) <= 1 << _IGNORED_BITS:  # with its position in the spare bits, each needs only the far faster sort
        order = (np.sort((leading << _IGNORED_BITS) | positions) & ((1 << _IGNORED_BITS) - 1)).view(np.int64)
    else:
        order = np.argsort(leading, kind="stable")
    ordered = leading.take(order)
    first_equal = positions.copy()
    first_equal[1:][ordered[1:] == ordered[:-1]] = 0
    counts = np.empty_like(positions)
    counts[order] = positions - np.maximum.accumulate(first_equal)
    return counts


def _scrambled(keys: np.ndarray) -> np.ndarray:
    """Mix unsigned integers in place, so that each bit depends on every bit before: the last step of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> shift
        keys *= np.uint64(factor)
    keys ^= keys >> 31
    return keys
