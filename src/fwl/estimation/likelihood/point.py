"""The likelihood at one index, and the steps that single levels of the effects can take from there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fwl.estimation.likelihood.blocks import over_blocks, weighted_sum
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.problem import Problem
from fwl.kernels.layout import address
from fwl.sample.partition import BlockRange
from fwl.sample.sample import Sample

# Rounds in which each effect's levels in turn are fitted exactly. One costs a twentieth of a step of Newton's.
_ROUNDS = 2
# Beyond this, an index puts the mean at its bound to double precision, so its moves count in proportion to it.
_FAR = 1000.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Point:
    """What one pass finds at an index. Sums are under the sample's weights."""

    index: LinearIndex
    loss: float  # minus the log likelihood, up to a constant; NaN or infinite if it overflows
    by_level: np.ndarray  # the sums of scores and of curvatures, for each row of a table of effects
    curvatures: np.ndarray | None  # those by row, if `shifted` has use for them; it overwrites them
    # How far the step that led here moved the index: by its root mean square under the curvatures, and at most.
    mean_move: float
    most_move: float

    def level_moves(self) -> list[float]:
        """For each effect, the largest of its levels' scores over their curvatures. It is 0 at the maximum."""
        moves = []
        for rows in _intercepts(self.index):
            scores, curvatures = self.by_level[rows].T
            with np.errstate(invalid="ignore"):
                moves.append(float((np.abs(scores) / curvatures).max(initial=0.0)))
        return moves


def evaluate(
    sample: Sample,
    problem: Problem,
    index: LinearIndex,
    step: LinearIndex | None = None,
    *,
    spare: np.ndarray | None = None,
) -> Point:
    """The point at an index, to which `step` has led. It takes a pass.

    Given a `spare` number for each row, it keeps there what `shifted` needs to move the levels of every effect.
    """
    layout, family = index.layout, problem.family
    curvatures = spare if not family.binary and len(problem.effects) > 1 else None

    def work(blocks: Iterator[BlockRange]) -> tuple[np.ndarray, np.ndarray, float]:
        sums, by_level, most_move = np.zeros(3), np.zeros((len(index.effects), 2)), 0.0
        for block in blocks:
            eta = index.in_block(block)
            with np.errstate(all="ignore"):
                loss, score, curvature = problem.derivatives(block, eta)
                sums[:2] += weighted_sum(loss, block), weighted_sum(curvature, block)
                if block.weights is not None:
                    score *= block.weights
                    curvature *= block.weights
                if step is not None:
                    moves = np.abs(step.in_block(block))
                    if eta.min() < -_FAR or eta.max() > _FAR:
                        moves /= np.maximum(np.abs(eta) / _FAR, 1.0)
                    sums[2] += (curvature * moves) @ moves
                    most_move = max(most_move, moves.max())
            if layout is not None:
                from fwl.kernels.index import sum_by_level

                sum_by_level(layout.dummies(block.partition).unrolled, block.start, score, curvature, by_level)
            if curvatures is not None:
                curvatures[block.start : block.stop] = curvature
        return sums, by_level, most_move

    def merge(first: tuple, later: tuple) -> tuple:
        return first[0] + later[0], first[1] + later[1], max(first[2], later[2])

    with np.errstate(all="ignore"):
        (loss, mass, squares), by_level, most_move = over_blocks(sample, work, problem.variables, merge)
        mean_move = float(np.sqrt(squares / mass))
    return Point(
        index=index,
        loss=float(loss),
        by_level=by_level,
        curvatures=curvatures,
        mean_move=mean_move,
        most_move=float(most_move),
    )


def shifted(sample: Sample, problem: Problem, point: Point) -> LinearIndex:
    """A point's index, after levels have each moved to their own best value. It reads no data.

    Newton's step is poor for a level that is far from that value, and blind to one of little weight. This mends both,
    and about halves the number of steps.
    """
    index, family = point.index, problem.family
    intercepts, effects = _intercepts(index), index.effects.copy()
    if point.curvatures is not None:
        _scale_in_turn(sample, problem, point, effects)
    elif intercepts:
        rows = intercepts[int(np.argmax(point.level_moves()))]
        effects[rows] += family.shift(*point.by_level[rows].T)
    return replace(index, effects=effects)


def _scale_in_turn(sample: Sample, problem: Problem, point: Point, effects: np.ndarray) -> None:
    """Add the shifts of all effects. A Poisson shift only scales the means, so the next one's sums follow from them."""
    from fwl.kernels.index import scale_by_level
    from fwl.kernels.levels import sum_products

    layout, means = point.index.layout, point.curvatures
    assert layout is not None and means is not None
    partition = sample.partition()
    for levels, rows in _ROUNDS * list(zip(layout.levels, _intercepts(point.index), strict=True))[::-1]:
        if rows.start == rows.stop:
            continue
        codes, sums = partition.codes(levels), np.zeros(levels.size)
        sum_products(codes, address(means), 0, 0, sums)
        scores, earlier_sums = point.by_level[rows].T
        shifts = problem.family.shift(scores + (earlier_sums - sums), sums)
        effects[rows] += shifts
        scale_by_level(codes, np.exp(shifts), means)


def _intercepts(index: LinearIndex) -> list[slice]:
    """The rows of each effect's intercepts in a table of effects; empty for slopes alone."""
    layout = index.layout
    if layout is None:
        return []
    parts = zip(layout.absorbed, layout.levels, layout.offsets, strict=False)
    return [slice(start, start + levels.size * effect.intercepts) for effect, levels, start in parts]
