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
from fwl.inference.scores import ScoreProduct, Scores
from fwl.sample.partition import SamplePartition

# A variance below this share of the classical one is rounding error ...
_ROUNDING = 1e-16
# ... and one that shows less than this share of the true variance of noise is of no use.
_LEAST_SHOWN = 0.2
# The outcomes of noise that are tried at most, and at a time.
_PROBES, _PROBES_AT_ONCE = 16, 4
# The first few clear a term if they show this many times the least. At worst, one with half the least passes 1 in 300.
_PLAINLY = 2
# An outcome of noise is one byte of each row's hash, centred and scaled.
_BYTES_IN_HASH, _BYTE_MEAN, _BYTE_SPREAD = 8, 127.5, np.sqrt((256**2 - 1) / 12)
# The last bits of a computed outcome may depend on the partitions, so its noise does not depend on them.
_IGNORED_BITS = 24
# Multiples of this, 2⁶⁴ over the golden ratio, lie far apart.
_SPREADING = np.uint64(0x9E3779B97F4A7C15)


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
        least = _least_shown(estimate, own)
        (suspects,) = (~cancelled & (variances < least * classical)).nonzero()
        if len(suspects):
            suspected = estimate.combined(np.eye(len(variances))[suspects])
            cancelled[suspects] = _shows_too_little(suspected, way, least[suspects])
    return cancelled


def _least_shown(estimate: Estimate, covariance: Covariance) -> np.ndarray:
    """The share of its true variance that each coefficient must show, allowing for what the estimates use up."""
    least, clusters = _LEAST_SHOWN * estimate.df_resid / estimate.nobs, covariance.effective_clusters
    return np.full(len(covariance.matrix), least) if clusters is None else least * (1 - 1 / clusters)


def _shows_too_little(estimate: Estimate, estimator: Estimator, least: np.ndarray) -> np.ndarray:
    """For each coefficient, whether the estimator finds too little of the variance that is due to noise."""
    shown = np.zeros(len(least))
    for first in range(0, _PROBES, _PROBES_AT_ONCE):
        probes = _fits_of_noise(estimate, range(first, first + _PROBES_AT_ONCE))
        if not first and len(least) <= len(probes) and _all_plainly_shown(probes, estimator, least):
            return np.zeros(len(least), bool)
        for probe in probes:
            covariance = estimator.compute(Scores.of(probe))
            shown += _variances(covariance) / estimate.bread.diagonal() / _PROBES
            too_little = shown < _least_shown(estimate, covariance)
            if not too_little.any():
                return too_little
    return too_little


def _all_plainly_shown(probes: list[Estimate], estimator: Estimator, least: np.ndarray) -> bool:
    """Whether every coefficient shows far more than the least, as one does whose variance was small by chance.

    A score is a row's weight times its residual, so the two can change places: then one pass gives a coefficient's
    variance in all the probes. Corrections for leverage and small samples would only add to it, and are left out.
    """
    first = probes[0]
    residuals = np.column_stack([probe.residual for probe in probes])
    bread = np.eye(len(probes)) * first.nobs  # only its size matters
    for weights, true_variance, bar in zip(first.influence.T, first.bread.diagonal(), _PLAINLY * least, strict=True):
        product = ScoreProduct(residual=weights / np.sqrt(true_variance), influence=residuals)
        scores = replace(Scores.of(first), products=(product,), bread=bread, estimate=None)
        covariance = estimator.without_leverage.compute(scores)
        if _variances(covariance).mean() / covariance.factor < bar:
            return False
    return True


def _variances(covariance: Covariance) -> np.ndarray:
    """With zero for one that is withheld, as a negative one is."""
    return np.fmax(covariance.matrix.diagonal(), 0.0)


def _fits_of_noise(estimate: Estimate, seeds: range) -> list[Estimate]:
    """A regression's regressors, fitted to an outcome of noise for each seed."""
    design, sample = estimate.design, estimate.design.sample
    outcome = design.columns[estimate.outcome_column]
    scaled = not sample.rules.frequency
    noise: list[Column] = [_Noise("noise", outcome=outcome, seed=seed, scaled=scaled) for seed in seeds]
    wider = replace(design, factor=design_of(sample, [*design.columns, *noise], design.effects).factor)
    basis = np.concatenate([estimate.basis, np.zeros((len(noise), estimate.basis.shape[1]))])
    r = wider.factor.r
    fits = []
    for column in range(len(design.columns), len(wider.columns)):
        own = wider.unit(column)
        residual = own - basis @ ((r @ basis).T @ r[:, column])
        fits.append(replace(estimate, design=wider, outcome=own, basis=basis, residual=residual, instruments=None))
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
        hash_number, byte = divmod(self.seed, _BYTES_IN_HASH)
        values = self._hashes(partition, hash_number)[start:stop, byte].astype(np.float64)
        values -= _BYTE_MEAN
        values *= 1 / _BYTE_SPREAD
        weights = partition.weights
        if weights is None or not self.scaled:
            return values
        return values / partition.remember(_Noise, lambda: partition.spread(np.sqrt(weights), 1.0))[start:stop]

    def _hashes(self, partition: SamplePartition, number: int) -> np.ndarray:
        """The bytes of one of each row's hashes."""

        def make() -> np.ndarray:
            keys = _row_keys(self.outcome, partition)
            keys += np.uint64(number << 62)
            return _scrambled(keys).view(np.uint8).reshape(-1, _BYTES_IN_HASH)

        return partition.remember((_Noise, self.outcome.name, number), make)


def _row_keys(outcome: Column, partition: SamplePartition) -> np.ndarray:
    """A different number for each of a partition's rows: from its outcome, and from how many earlier rows have it."""
    values = outcome.window(partition, 0, partition.values.table.size)
    leading = (values if partition.rows is None else values[partition.rows]).view(np.uint64) >> _IGNORED_BITS
    keys = _earlier_equals(leading)
    if partition.position:
        keys[keys > 0] += np.uint64(partition.position << 32)
    keys *= _SPREADING
    keys += leading
    return partition.spread(keys, 0)


def _earlier_equals(leading: np.ndarray) -> np.ndarray:
    """For each of the outcome's leading bits, how many earlier rows have the same."""
    size = len(leading)
    if size <= 1 << _IGNORED_BITS:  # with its position in the spare bits, each needs only the far faster sort
        ordered = leading << _IGNORED_BITS
        ordered |= np.arange(size, dtype=np.uint32)
        ordered.sort()
        order = ordered.view(np.int64) & ((1 << _IGNORED_BITS) - 1)
        ordered >>= _IGNORED_BITS
    else:
        order = np.argsort(leading, kind="stable")
        ordered = leading.take(order)
    repeats = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    first_repeats = np.where(np.diff(repeats, prepend=-1) > 1, repeats, 0)
    counts = np.zeros(size, np.uint64)
    counts[order.take(repeats)] = repeats - np.maximum.accumulate(first_repeats) + 1
    return counts


def _scrambled(keys: np.ndarray) -> np.ndarray:
    """Mix unsigned integers in place, so that each bit depends on every bit before: the last step of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> shift
        keys *= np.uint64(factor)
    keys ^= keys >> 31
    return keys
