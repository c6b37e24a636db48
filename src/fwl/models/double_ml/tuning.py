"""The built-in learners, fitted and tuned on the cross products of each part of the rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fwl.errors import NotEstimable
from fwl.estimation.penalized import lasso_path, ridge_path
from fwl.models.double_ml.folds import Fold
from fwl.threads import checkpoint

# The penalties that are tried, in units that no data enter. The lasso's is the largest correlation that a control may
# keep with the residuals, times their length over the target's. The ridge's is a share of a control's sum of squares.
LASSO_LEVELS = np.logspace(0, -7, 57)
RIDGE_LEVELS = np.logspace(4, -10, 57)
# The share of the lasso's shrinkage that is undone, by moving towards least squares on the controls that it keeps.
# Shrinkage that is left in both residuals is confounding that is left in the estimate.
RELAXATIONS = np.array([0.0, 0.5, 1.0])
# Losses that differ by less than this share are equal, so that rounding never chooses.
_EQUAL = 1e-9
# The lasso's path is followed for some steps, and then ever further, until the last few levels are not the best.
_FIRST_STEPS, _FURTHER, _PATIENCE = 48, 3, 2
# A centred sum of squares below this share of the uncentred one is lost in the subtraction.
_CANCELLED = 1e-13

Parts = tuple[int, ...]


@dataclass(frozen=True)
class _Training:
    """The cross products of some rows, net of the constant."""

    gram: np.ndarray
    means: np.ndarray  # each column's slope on the constant
    varying: np.ndarray  # the positions of the controls that vary in these rows


class PartGrams:
    """Cross products by part, of the constant if there is one, then `controls`, then the targets.

    A fitted learner is a *combination* of these columns: the one that gives its residuals.
    `noise` is the length below which a column is only rounding error. `mended` is given some parts and their summed
    cross products, and returns those to train on.
    """

    def __init__(
        self, grams: np.ndarray, controls: range, noise: np.ndarray, mended: Callable[[Parts, np.ndarray], np.ndarray]
    ) -> None:
        self._grams, self._controls, self._noise, self._mended = grams, controls, noise, mended
        # Two folds that leave each other out for tuning train on the same rows.
        self._paths: dict[tuple[Parts, int, int | None], np.ndarray] = {}

    def residual(self, learner: str, target: int, fold: Fold) -> np.ndarray:
        """The combination for a target's residuals, from a fold's training rows alone."""
        if learner == "ols":
            return self._least_squares(fold.train, target)
        if len(fold.groups) < 2:
            raise NotEstimable(f"There are too few rows or clusters to tune the {learner} within a fold.")
        if learner == "ridge":
            losses = sum(_losses(self._ridge(rest, target), gram) for rest, gram in self._left_out(fold))
            return self._ridge(fold.train, target)[:, np.argmin(losses)]
        level, relaxation = self._best_lasso(target, fold)
        fits = self._lasso(fold.train, target, LASSO_LEVELS[: level + 1], self._most_steps)
        return fits[:, relaxation - len(RELAXATIONS)]

    @property
    def _most_steps(self) -> int:
        """Several times what a whole path takes."""
        return _FIRST_STEPS + 20 * len(self._controls)

    def _best_lasso(self, target: int, fold: Fold) -> tuple[int, int]:
        """The positions of the level and of the relaxation that predict the left-out groups best."""
        steps, left_out = _FIRST_STEPS, list(self._left_out(fold))
        while True:
            losses = [_losses(self._lasso_so_far(rest, target, steps), gram) for rest, gram in left_out]
            count = min(map(len, losses))
            level, relaxation = divmod(_last_least(np.sum([one[:count] for one in losses], axis=0)), len(RELAXATIONS))
            reached = count // len(RELAXATIONS)
            if level < reached - _PATIENCE or reached == len(LASSO_LEVELS) or steps >= self._most_steps:
                return level, relaxation
            steps *= _FURTHER

    def _left_out(self, fold: Fold) -> Iterator[tuple[Parts, np.ndarray]]:
        """For each group of a fold's training parts: the others, and the group's own cross products."""
        for group in fold.groups:
            yield tuple(part for part in fold.train if part not in group), self._summed(group)

    def _summed(self, parts: Parts) -> np.ndarray:
        return sum((self._grams[part] for part in parts[1:]), self._grams[parts[0]])

    def _training(self, parts: Parts) -> _Training:
        checkpoint()
        whole = self._mended(parts, self._summed(parts))
        has_constant = self._controls.start > 0 and whole[0, 0] > self._noise[0] ** 2
        means = whole[0] / whole[0, 0] if has_constant else np.zeros(len(whole))
        gram = whole - np.outer(means, whole[0])
        varies = gram.diagonal() > self._noise**2 + _CANCELLED * whole.diagonal()
        return _Training(gram, means, self._controls.start + np.flatnonzero(varies[self._controls]))

    def _combinations(self, training: _Training, target: int, slopes: np.ndarray) -> np.ndarray:
        """A combination for each column of slopes on the varying controls."""
        combinations = np.zeros((len(training.gram), slopes.shape[1]))
        combinations[target], combinations[training.varying] = 1.0, -slopes
        combinations[0] -= training.means @ combinations
        return combinations

    def _least_squares(self, parts: Parts, target: int) -> np.ndarray:
        training = self._training(parts)
        used = training.varying
        lengths = np.sqrt(training.gram.diagonal()[used, None])
        inverse = np.linalg.pinv(training.gram[np.ix_(used, used)] / lengths / lengths.T, _CANCELLED, hermitian=True)
        slopes = inverse @ (training.gram[used, target, None] / lengths) / lengths
        return self._combinations(training, target, slopes)[:, 0]

    def _lasso(self, parts: Parts, target: int, levels: np.ndarray, steps: int) -> np.ndarray:
        """A combination for each level that is reached, and within it for each relaxation."""
        training = self._training(parts)
        used, gram = training.varying, training.gram
        shrunk, refitted = lasso_path(gram[np.ix_(used, used)], gram[used, target], gram[target, target], levels, steps)
        slopes = shrunk[:, :, None] + (refitted - shrunk)[:, :, None] * RELAXATIONS
        return self._combinations(training, target, slopes.reshape(len(used), shrunk.shape[1] * len(RELAXATIONS)))

    def _lasso_so_far(self, parts: Parts, target: int, steps: int) -> np.ndarray:
        key = (parts, target, steps)
        if key not in self._paths:
            self._paths[key] = self._lasso(parts, target, LASSO_LEVELS, steps)
        return self._paths[key]

    def _ridge(self, parts: Parts, target: int) -> np.ndarray:
        """The combination at each level. One decomposition serves all the targets."""
        if (parts, target, None) not in self._paths:
            training = self._training(parts)
            used, first = training.varying, self._controls.stop
            slopes = np.zeros((0, len(RIDGE_LEVELS), len(training.gram) - first))
            if len(used):
                slopes = ridge_path(training.gram[np.ix_(used, used)], training.gram[used, first:], RIDGE_LEVELS)
            for column, own in enumerate(np.moveaxis(slopes, 2, 0), first):
                self._paths[parts, column, None] = self._combinations(training, column, own)
        return self._paths[parts, target, None]


def _losses(combinations: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The sum of squares of each combination, in the rows that have these cross products."""
    return np.einsum("ij,ij->j", gram @ combinations, combinations)


def _last_least(losses: np.ndarray) -> int:
    least = losses.min()
    return int(np.flatnonzero(losses <= least + _EQUAL * abs(least))[-1])
