"""Every separated row, whatever combination of regressors, effects and slopes separates it.

A row's *margin* is how far a combination moves it towards its bound. Rows are *pinned* if no separating combination
can move them, as rows inside the bounds are from the start; the others are *open*. Least squares looks for a margin of
0 in every pinned row and of at least 1 in every open one.

If it finds one, every open row is separated. If not, its residuals are orthogonal to all combinations and are nowhere
negative in open rows, so an open row that falls short of 1 cannot be separated. Those are pinned, and it looks again.
Either answer thus comes with its proof, and neither depends on units.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from fwl.columns.column import Column, as_stored
from fwl.columns.held import Held, by_partition
from fwl.errors import NotEstimable, Unsolvable
from fwl.estimation.design import design_of
from fwl.estimation.separation.rows import require_rows
from fwl.estimation.solve import solve
from fwl.formula.variable import Variable
from fwl.projection.sweep import rows_of
from fwl.sample.sample import Sample
from fwl.sample.scan import SEPARATED

# A pinned row counts as unmoved within this share of the least margin, and this share of the largest.
_UNMOVED, _ROUNDING = 1e-7, 1e-14
# A row that has its margin is as good as left out. This weight keeps the steps unique.
_LIGHT = 1e-6
# It falls as the margin grows, down to a floor, which rises by a factor whenever the effects cannot be solved.
_LIGHTEST, _LESS_LIGHT = 1e-40, 100
# A residual proves something if it is this share of the largest, and this multiple of any that has the wrong sign.
_OF_LARGEST, _OVER_WRONG = 1e-3, 1e7
# Open rows fall short by the square of what pinned rows move. Below this, pinned rows are made heavier by a factor.
_FAINT, _HEAVIER = 1e-7, 1e4
# Full steps are quickest but can cycle, so after this many with no row pinned each one's length is chosen.
_FULL_STEPS, _LONGEST_STEP = 12, 1e6
_MOST_STEPS = 1000
# A step of Newton's moves a separated row by about 1, or in a probit by 1 over its index.
_DRIFTING = 0.02


class _Span:
    """All combinations of some columns and the sample's effects. Its vectors have a value for each sample row."""

    def __init__(self, sample: Sample, columns: Sequence[Column]) -> None:
        self.sample = sample
        if columns:
            design = design_of(sample.with_weights(None), columns, sample.rules.effects)
            columns = [columns[j] for j in design.factor.select(range(len(columns))).kept]
        self.columns = as_stored(columns)

    def residuals(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What weighted least squares leaves of a vector."""
        sample = self.sample.with_weights(Held.of("weights", self.sample, weights))
        count = len(self.columns)
        design = design_of(sample, [*self.columns, Held.of("margins", sample, target)], sample.rules.effects)
        reader, threads = design.swept.reader, 1 if sample.streamed else sample.threads
        combination = solve(design, count, range(count), []).residual
        parts = sample.map(lambda partition: rows_of(reader, partition, combination, threads), reader.variables)
        return np.concatenate(parts)


def without_separated(
    sample: Sample, columns: Sequence[Column], outcome: Variable, *, binary: bool, moves: np.ndarray | None = None
) -> Sample:
    """The sample less its separated rows; the same object if it has none. `CONSTANT` may only come first.

    `moves` is a step of Newton's in each row. The rows that it took towards their bound are tried first, and alone.
    That, or a row that moves a ten-millionth as far as others, may leave some, so ask again of a sample that shrank.
    """
    positive = np.concatenate(sample.map(lambda one: one.number(outcome) if one.size else np.zeros(0), [outcome])) > 0
    span, signs, at_bound = _Span(sample, columns), np.where(positive, 1.0, -1.0), ~positive | binary
    separated = np.zeros(len(signs), bool)
    if moves is not None:
        with suppress(NotEstimable):
            separated = _search(span, signs, is_open=at_bound & (signs * moves > _DRIFTING))
    if not separated.any():
        separated = _search(span, signs, is_open=at_bound)
    if not separated.any():
        return sample
    stays = by_partition(sample, ~separated)
    smaller = sample.where(lambda partition: stays[partition.position], (), reason=SEPARATED)
    return require_rows(smaller, outcome.name)


def _search(span: _Span, signs: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """Which of the open rows are separated. `signs` says in which direction each row's bound lies."""
    margins = np.zeros(len(signs))
    pinned_weight, lightest, pinned_at = 1.0, _LIGHTEST, 0
    for count in range(_MOST_STEPS):
        broken = max(np.abs(margins).max(where=~is_open, initial=0.0), -margins.min())
        separated = margins > max(0.5, broken / _UNMOVED)
        if not is_open.any() or (separated.any() and broken <= _UNMOVED + _ROUNDING * margins.max()):
            return separated

        # A Newton step, in which the rows that have their margin hardly count.
        has_margin = is_open & (margins > 1)
        gaps = np.where(has_margin, 0.0, is_open - margins)
        weights = np.where(is_open, 1.0, pinned_weight)
        weights[has_margin] = np.maximum(_LIGHT / np.square(margins[has_margin]), lightest)
        try:
            residuals = signs * span.residuals(signs * gaps, weights)
        except Unsolvable:
            if weights.min() >= 1:
                raise
            lightest = min(1.0, _LESS_LIGHT * weights.min())
            continue

        # A residual of the wrong sign could hide a combination that moves its row far, so its margin counts too.
        shortfalls = np.where(is_open, weights * residuals, 0.0)
        largest, wrong = shortfalls.max(), -(shortfalls * np.maximum(margins, 1.0)).min()
        if largest > max(_FAINT, _OVER_WRONG * wrong):
            is_open = is_open & (shortfalls <= max(_OF_LARGEST * largest, _OVER_WRONG * wrong))
            pinned_at = count
            continue
        if wrong / _OF_LARGEST <= largest <= _FAINT and np.abs(residuals).max(where=~is_open, initial=0.0) > _UNMOVED:
            pinned_weight *= _HEAVIER
        step = gaps - residuals
        if count - pinned_at > _FULL_STEPS:
            step *= _best_length(margins, step, is_open, pinned_weight)
        margins += step
    raise NotEstimable(
        "It cannot be told in double precision which rows are separated: the model predicts some outcomes almost "
        "perfectly. Use fewer terms, slopes or effects."
    )


def _best_length(margins: np.ndarray, step: np.ndarray, is_open: np.ndarray, pinned_weight: float) -> float:
    """The multiple of a step that leaves the least sum of squared gaps."""
    from scipy.optimize import brentq

    pinned = ~is_open
    level, curvature = pinned_weight * (step[pinned] @ np.column_stack([margins[pinned], step[pinned]]))
    gaps, step = 1 - margins[is_open], step[is_open]

    def slope(length: float) -> float:
        return float(level + length * curvature - step @ np.maximum(gaps - length * step, 0.0))

    if slope(0.0) >= 0:
        return 1.0
    longest = 1.0
    while slope(longest) < 0:
        if longest >= _LONGEST_STEP:
            return longest
        longest *= 4
    return float(brentq(slope, 0.0, longest, xtol=1e-14, disp=False))
