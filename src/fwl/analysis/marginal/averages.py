"""Marginal effects averaged over the rows, with their bias and the scores of their error."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fwl.analysis.marginal.changes import Change
from fwl.columns.computed import Computed
from fwl.estimation.incidental.effect_errors import EffectErrors, effect_errors_of, expected_design
from fwl.estimation.likelihood.blocks import in_block
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.problem import Problem
from fwl.estimation.separation.rows import separated_positions
from fwl.estimation.solve import Estimate
from fwl.formula.variable import Variable
from fwl.inference.scores import ScoreProduct, Scores
from fwl.kernels.layout import pad, padded, zeros
from fwl.linalg.arrays import reciprocal
from fwl.models.likelihood import Likelihood
from fwl.projection.reader import Block, scatter
from fwl.projection.sweep import Swept, sweep_columns
from fwl.sample.partition import BlockRange, SamplePartition


class ChangeSums(NamedTuple):
    """Weighted sums over the sample's rows, with a last axis for the changes."""

    effects: np.ndarray
    gradients: np.ndarray  # in the coefficients of the working regression, with the absorbed effects fitted again
    by_level: np.ndarray  # the gradients in a table of effects
    moved: np.ndarray  # how far each regressor moves, by which one with no coefficient is found


def sums_of(likelihood: Likelihood, changes: Sequence[Change]) -> ChangeSums:
    """The sums of some changes, less their bias if the fit is corrected."""
    maximum, correction = likelihood.maximum, likelihood.correction
    problem, index, swept = maximum.problem, maximum.index, maximum.design.swept
    layout, count = swept.reader.layout, len(changes)
    height = 0 if layout is None else layout.height
    expected = errors = None
    if correction is not None:
        expected = expected_design(maximum)
        errors = effect_errors_of(maximum, expected, correction.history)

    def work(blocks: Iterator[Block]) -> list[np.ndarray]:
        gradients, moved = np.zeros((2, len(problem.regressors) + 1, count))
        totals, by_level = np.zeros((2, count)), zeros(height, padded(count))
        for block in blocks:
            with np.errstate(all="ignore"):
                effects, slopes, spread = _in_block(block.range, problem, index, changes, errors, gradients, moved)
                totals += effects, spread
                gradients += block.values.T @ slopes
            if layout is not None:
                dummies = layout.dummies(block.range.partition)
                scatter(pad(slopes), dummies, by_level, factors=None, start=block.range.start)
        return [totals, gradients, by_level[:, :count], moved]

    (effects, spread), gradients, by_level, moved = swept.reduce(
        work, weighted=False, also=problem.variables, levels=height
    )
    if expected is not None and errors is not None:
        effects -= spread - _fitted_pull(expected.swept, errors, problem) @ by_level
    return ChangeSums(effects, gradients, by_level, moved)


def _in_block(
    block: BlockRange,
    problem: Problem,
    index: LinearIndex,
    changes: Sequence[Change],
    errors: EffectErrors | None,
    gradients: np.ndarray,
    moved: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each change's sum, its weighted derivative in each row's index, and what the effects' errors add to the sum.

    It adds to `moved`, and to `gradients` what the coefficients do apart from moving the index.
    """
    family, beta, eta = problem.family, index.coefficients, index.in_block(block)
    weights = np.ones(len(eta)) if block.counts is None else block.counts
    effects, spreads, slopes = np.zeros(len(changes)), np.zeros(len(changes)), np.zeros((len(eta), len(changes)))
    variance, feedback = (0.0, 0.0) if errors is None else (errors.variance(block), errors.feedback(block))
    actual: dict[tuple[int, ...], np.ndarray] = {}
    for k, change in enumerate(changes):
        assert change.high is not None
        high, low = change.high(block), {} if change.low is None else change.low(block)
        for j in high.keys() | low.keys():
            moved[j, k] += np.abs(high.get(j, 0.0) - low.get(j, 0.0)).sum()
        if change.low is None:
            density, rate = weights * family.slope(eta), sum(beta[j] * values for j, values in high.items())
            effect = density * rate
            slopes[:, k] = effect * family.bend(eta)
            curvature = 0.0 if errors is None else effect * family.twist(eta)
            for j, values in high.items():
                gradients[j, k] += density @ values
        else:
            own = list(change.columns)
            if change.columns not in actual:
                actual[change.columns] = np.array([in_block(problem.regressors[j], block) for j in own])
            rest = eta - beta[own] @ actual[change.columns]
            effect = curvature = np.zeros(len(eta))
            for sign, setting in ((1, high), (-1, low)):
                there = rest + sum(beta[j] * values for j, values in setting.items())
                density = sign * weights * family.slope(there)
                effect = effect + sign * weights * family.mean(there)
                slopes[:, k] += density
                curvature = curvature + density * family.bend(there)
                for j, values in setting.items():
                    gradients[j, k] += density @ values
            gradients[own, k] -= actual[change.columns] @ slopes[:, k]
        effects[k], spreads[k] = effect.sum(), (curvature * variance / 2 + slopes[:, k] * feedback).sum()
    return effects, slopes, spreads


def _fitted_pull(expected: Swept, errors: EffectErrors, problem: Problem) -> np.ndarray:
    """Minus the bias of the effects at the true coefficients."""
    pull = Computed("pull", errors.pull, problem.variables)
    return sweep_columns(expected.sample, [pull], expected.effects).reader.effects_table[:, 0]


def scores_of(estimate: Estimate, sums: ChangeSums) -> tuple[Scores, Scores | None]:
    """The scores of the sums of changes, and the part of them that is due to the absorbed effects alone.

    A row moves a sum through the coefficients and through its own effects. The second way is a table of effects.
    """
    swept, count = estimate.design.swept, sums.gradients.shape[1]
    loadings = estimate.basis.T @ sums.gradients
    influence, bread = estimate.basis @ loadings, loadings.T @ loadings
    scores = replace(Scores.of(estimate), well_conditioned=False, estimate=None)
    if swept.effects is None:
        return replace(scores, products=(ScoreProduct(estimate.residual, influence),), bread=bread), None
    by_level = np.ascontiguousarray(sums.by_level)
    table = swept.effects.solve(by_level.copy(), reciprocal(swept.effects.masses) @ np.square(by_level))
    wider = swept.beside(table)
    residual, own_bread = np.append(estimate.residual, np.zeros(count)), table.T @ by_level

    def with_influence(through_coefficients: np.ndarray, bread: np.ndarray) -> Scores:
        product = ScoreProduct(residual, np.vstack([through_coefficients, np.eye(count)]))
        return replace(scores, swept=wider, products=(product,), bread=(bread + bread.T) / 2)

    return with_influence(influence, bread + own_bread), with_influence(0 * influence, own_bread)


def total_weight(likelihood: Likelihood) -> tuple[float, float]:
    """The weight of the sample's rows, and that of the separated rows, in which every effect is zero."""
    sample, outcome = likelihood.maximum.sample, likelihood.regression.spec.outcome
    binary, scans, weight = likelihood.options.family.binary, sample.scans, sample.rules.weight

    def weigh(partition: SamplePartition) -> tuple[float, float]:
        rows = separated_positions(partition, scans[partition.position], outcome, binary=binary)
        if not isinstance(weight, Variable):
            return partition.size, len(rows)
        used = partition.number(weight).sum() if partition.size else 0.0
        return used, partition.values.number(weight).at(rows).sum() if len(rows) else 0.0

    used, separated = np.sum(sample.map(weigh, [outcome]), axis=0)
    return used, separated
