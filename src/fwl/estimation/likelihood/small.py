"""A start for a problem so small that a step on the general sweep would be nearly all overhead.

It is an accelerator: it offers an index or nothing, and the general iteration checks what it offers.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fwl.estimation.likelihood.blocks import in_block
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.problem import Problem
from fwl.kernels.layout import padded, zeros
from fwl.sample.partition import BlockRange
from fwl.sample.sample import Sample

# The most values in the design, with the dummies of all effects but the widest written out.
_MOST_VALUES = 250_000
_MOST_STEPS = 12
# The step after one this small is below what the general iteration accepts as none.
_LAST_MOVE = 2e-4
# Added to the Hessian, as a share of its diagonal, so that collinear columns need no decision here.
_RIDGE = 1e-11


def small_start(sample: Sample, problem: Problem, start: LinearIndex, *, first: bool) -> LinearIndex | None:
    """The maximum by undamped steps on a dense design; None if that does not suit the problem or does not settle.

    `first` says that `start` is far from it.
    """
    layout, count = start.layout, len(problem.regressors)
    if sample.streamed or layout is None or any(effect.slopes for effect in layout.absorbed):
        return None
    levels = layout.offsets[1]
    size = count + layout.height - levels
    if sample.size * padded(size + 2) > _MOST_VALUES or size**2 > sample.size:
        return None
    from fwl.projection.reader import scatter

    block = BlockRange(sample.partition(), 0, sample.size)
    dummies = layout.dummies(block.partition)
    widest, codes = dummies.between(0, levels), dummies.components[0].codes.astype(np.intp)
    # The regressors and the other effects' dummies, then the working residual, and last ones.
    design = zeros(sample.size, padded(size + 2))
    for position, column in enumerate(problem.regressors):
        design[:, position] = in_block(column, block) - start.centres[position]
    for other in dummies.components[1:]:
        design[np.arange(sample.size), other.codes + (count + other.offset - levels)] = 1.0
    design[:, size + 1] = 1.0

    family, y, eta = problem.family, in_block(problem.outcome, block), start.in_block(block)
    slopes, effects = np.zeros(size), np.zeros(levels)
    for steps in range(_MOST_STEPS):
        with np.errstate(all="ignore"):
            at = family.halfway(y, eta) if first and not steps else eta
            _, score, curvature = family.derivatives(y, at)
            design[:, size] = score / curvature + (at - eta)
            weights = curvature if block.weights is None else curvature * block.weights
            sums = zeros(levels, design.shape[1])
            scatter(design, widest, sums, factors=weights)
            means = sums / sums[:, size + 1, None]
            products = design.T @ (design * weights[:, None])
            ridge = np.diag(_RIDGE * products.diagonal()[:size])
            products -= sums.T @ means
            try:
                step = np.linalg.solve(products[:size, :size] + ridge, products[:size, size])
            except np.linalg.LinAlgError:
                return None
            level_step = means[:, size] - means[:, :size] @ step
            move = design[:, :size] @ step + level_step.take(codes)
            slopes, effects, eta = slopes + step, effects + level_step, eta + move
        if steps and np.abs(move).max() < _LAST_MOVE:
            effects = start.effects + np.concatenate([effects, slopes[count:]])
            return replace(start, coefficients=start.coefficients + slopes[:count], effects=effects)
    return None
