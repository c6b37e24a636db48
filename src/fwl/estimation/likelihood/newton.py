"""Newton's method for a likelihood with absorbed effects."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fwl import progress
from fwl.errors import NotEstimable, Unsolvable
from fwl.estimation.design import Design
from fwl.estimation.likelihood.chord import chord_step
from fwl.estimation.likelihood.flat import flat_index
from fwl.estimation.likelihood.index import LinearIndex
from fwl.estimation.likelihood.point import Point, evaluate, shifted
from fwl.estimation.likelihood.problem import Problem
from fwl.estimation.likelihood.small import small_start
from fwl.estimation.likelihood.working import new_room, start_from, working_design
from fwl.estimation.solve import solve
from fwl.sample.sample import Sample

# The last step moves the index by less than these: on average, and in any row or level. No unit changes them.
_MEAN_MOVE, _MOST_MOVE = 3e-8, 1e-5
# Among few rows one may carry a coefficient, whose standard error is then off by that row's last move.
_MOST_MOVE_IF_FEW, _FEW_ROWS = 5e-8, 5000
# Steps that have stopped shrinking within this multiple of those are rounding error, which in the lightest
# rows of a thin graph may reach `_NEAR_IN_ALL`.
_IF_STUCK = 30
# Only after a step that moves the index less than these, on average and at most, can the next be the last.
_NEAR, _NEAR_IN_ALL = 1e-3, 1e-2
# A solve's error, as a share of the columns: this, times the square of what the step is likely to move, which is
# the last one's mean move times its largest.
_LOOSEST = 1e-4
# A step that moves no row by more than this lowers the loss, though rounding may hide that.
_SURE_MOVE = 0.2
# Any other may raise the loss by this share, which is its rounding.
_ROUNDING = 1e-12
# After a step that fails, the next try moves no row further than this.
_SAFE_MOVE = 10.0
_MOST_STEPS, _MOST_HALVINGS = 200, 40
# Rows seem separated once, so many times running, the fit has all but settled and some row still moves as before.
_MOST_STALLS, _SETTLED, _AS_BEFORE = 3, 0.02, 0.7


class NotConverged(NotEstimable):
    """A likelihood whose maximum was not found, most often because some rows are separated and it has none."""

    drift: LinearIndex | None = None  # the last step, if some rows kept moving while the others settled


@dataclass(frozen=True, eq=False, kw_only=True)
class Maximum:
    """Where a likelihood is greatest."""

    problem: Problem
    sample: Sample  # under the user's own weights
    index: LinearIndex
    design: Design  # of the last working regression: the regressors and then the working outcome
    steps: int


def maximise(sample: Sample, problem: Problem, *, patient: bool = False, start: LinearIndex | None = None) -> Maximum:
    """The maximum, or `NotConverged`. Unless `patient`, it gives up as soon as some rows seem to be separated.

    `start` is an index of this problem that lies near the maximum.
    """
    flat, mean = flat_index(sample, problem)
    problem = replace(problem, typical=mean)
    flat = flat if problem.has_constant else replace(flat, constant=0.0)
    near = small_start(sample, problem, start or flat, first=start is None)
    try:
        if near is not None and (found := _confirmed(sample, problem, near)):
            return found
        return _iterate(sample, problem, start or flat, first=start is None, patient=patient)
    except Unsolvable as error:
        raise _failure(problem, "its absorbed effects could not be solved accurately") from error


def _confirmed(sample: Sample, problem: Problem, index: LinearIndex) -> Maximum | None:
    """The maximum, if one exact step from an index shows it to be there."""
    design = working_design(sample, problem, index)
    step = _step(index, design)
    point = evaluate(sample, problem, index.plus(step), step)
    if not _has_converged(point, sample.size, stuck=False):
        return None
    return Maximum(problem=problem, sample=sample, index=point.index, design=design, steps=1)


def _iterate(sample: Sample, problem: Problem, index: LinearIndex, *, first: bool, patient: bool) -> Maximum:
    # All steps write to the same arrays. The working outcome's is spare once a step that is not the last is solved.
    room = None if sample.streamed else new_room(sample.partition())
    spare = None if room is None else room[1][: sample.size]
    point = evaluate(sample, problem, index, spare=spare)
    move, most_move = (np.inf if first else 0.0), np.inf  # of the last step; `move` is 0 if the next must be exact
    stalls, start, nearer = 0, None, None
    for steps in range(1, _MOST_STEPS + 1):
        design = step = None  # two steps' arrays are never in memory together
        index = nearer or (point.index if first and problem.family.binary else shifted(sample, problem, point))
        far = not nearer and (move > _NEAR or max([point.most_move, *point.level_moves()]) > _NEAR_IN_ALL)
        tolerance = _LOOSEST * (min(move, 1.0) * min(most_move, 1.0)) ** 2 if far else 0.0
        loss = point.loss
        del point
        with progress.stage(f"{problem.family.name}, step {steps}"):
            design = working_design(sample, problem, index, first=first, start=start, tolerance=tolerance, room=room)
            step, start = _step(index, design), start_from(design)
            exact = not first and not (move > _NEAR and design.swept.effects and design.swept.effects.iterative)
            point = evaluate(sample, problem, index.plus(step), step, spare=spare if far else None)
            nearer = None if first else chord_step(problem, design, point)
        is_stuck = point.mean_move > move / 2 > 0
        if not far and _has_converged(point, sample.size, stuck=is_stuck):
            return Maximum(problem=problem, sample=sample, index=point.index, design=design, steps=steps)
        is_stalled = point.mean_move < _SETTLED and point.most_move > max(_AS_BEFORE * most_move, _MOST_MOVE)
        stalls = stalls + 1 if is_stalled else 0
        if stalls >= _MOST_STALLS and not patient:
            raise _failure(problem, "some rows seem to be separated", drift=step)
        move, most_move = point.mean_move, point.most_move
        if not (_is_no_worse(point, loss) or (most_move < _SURE_MOVE and not first)):
            # Only an exact step of Newton's is sure to lead downhill.
            point = _shorter_step(sample, problem, index, step, most_move, halvings=_MOST_HALVINGS if exact else 0)
            move, most_move, start = 0.0, np.inf, None
        first = False
    raise _failure(problem, f"it still moves after {steps} steps")


def _step(index: LinearIndex, design: Design) -> LinearIndex:
    """Newton's step from an index whose working regression has this design."""
    count = len(index.coefficients)
    return index.fitted_by(solve(design, count, range(count), [])).less(index)


def _has_converged(point: Point, rows: int, *, stuck: bool) -> bool:
    """Whether the step, which is the scores in the metric of the information, and each level's own score are zero."""
    slack = _IF_STUCK if stuck else 1
    levels_settled = all(move <= slack * _MOST_MOVE for move in point.level_moves())
    most_move = min(_MOST_MOVE, _MOST_MOVE_IF_FEW * max(1.0, rows / _FEW_ROWS))
    rows_settled = point.most_move <= (_NEAR_IN_ALL if stuck else most_move)
    return levels_settled and rows_settled and point.mean_move <= slack * _MEAN_MOVE


def _is_no_worse(point: Point, loss: float) -> bool:
    return bool(point.loss <= loss + _ROUNDING * abs(loss) and np.isfinite(point.loss))


def _shorter_step(
    sample: Sample, problem: Problem, index: LinearIndex, step: LinearIndex, most_move: float, *, halvings: int
) -> Point:
    """The first of ever shorter steps from an index that does not raise the loss, or else the index itself."""
    origin = evaluate(sample, problem, index)
    share = min(0.5, _SAFE_MOVE / max(most_move, 1.0))
    for _ in range(halvings):
        point = evaluate(sample, problem, index.plus(step, share))
        if _is_no_worse(point, origin.loss):
            return point
        share /= 2
    return origin


def _failure(problem: Problem, cause: str, *, drift: LinearIndex | None = None) -> NotConverged:
    failure = NotConverged(
        f"The {problem.family.name} model of '{problem.outcome.name}' did not converge: {cause}. Some fitted values "
        "lie too near a bound, or too far below the others, for double precision. Look for outliers in the outcome, "
        "the terms and any offset, and for terms that all but predict the outcome."
        + (" An offset is on the scale of the index: give the log of a size." if problem.offset else "")
    )
    failure.drift = drift
    return failure
