"""Unbiased estimates of the errors' variances: the outcome times the residual of a fit that has not seen it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fwl.estimation.components.further import BLOCK_VALUES, FurtherColumns
from fwl.estimation.components.matches import Matches, Variances
from fwl.linalg.arrays import reciprocal

# What has a leverage within this of one is fitted exactly, and has no residual when left out.
_FITTED_EXACTLY = 1e-8
# A match whose rows' leverages in the further columns sum to less than this needs no care for that.
_SAFE_LEVERAGE = 0.9


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What is known of each sample row."""

    outcome: np.ndarray  # net of the controls, the further effects and its mean
    residuals: np.ndarray
    weights: np.ndarray
    own_weights: np.ndarray  # of one observation: 1 if the weights are frequencies


def _inflation(leverages: np.ndarray) -> np.ndarray:
    """1 / (1 - leverage), and zero for what is fitted exactly."""
    left = 1 - leverages
    return reciprocal(left * (left > _FITTED_EXACTLY))


class _RowsLeftOut:
    """Some rows, each left out alone. `matches` numbers their matches as the arrays of leverages do."""

    def __init__(self, observed: Observed, rows: np.ndarray, matches: np.ndarray, further: np.ndarray) -> None:
        self.rows, self._matches = rows, matches
        self._own_weights, self._further = observed.own_weights[rows], further[rows]
        self._products = (observed.weights * observed.own_weights * observed.outcome * observed.residuals)[rows]

    def inflation(self, leverages: np.ndarray) -> np.ndarray:
        """By what leaving each row out multiplies its residual."""
        return _inflation(self._own_weights * (leverages[self._matches] + self._further))

    def by_row(self, leverages: np.ndarray) -> np.ndarray:
        """The variance of each weighted error."""
        return self._products * self.inflation(leverages)

    def by_match(self, leverages: np.ndarray) -> np.ndarray:
        """The variance of each match's total."""
        return np.bincount(self._matches, self.by_row(leverages), len(leverages))


class _MatchesLeftOut:
    """Some matches, each left out with all its rows.

    A match's block of the hat matrix is that of the further columns, which is inverted here, plus a constant: the
    leverage of the workers and firms. Sherman and Morrison's formula gives the residuals under any such leverage.
    """

    def __init__(self, observed: Observed, rows: np.ndarray, matches: np.ndarray, further: FurtherColumns) -> None:
        order = np.argsort(matches, kind="stable")
        self.rows, self._matches, self._further = rows[order], matches[order], further
        self._weights, self._outcome = observed.weights[self.rows], observed.outcome[self.rows]
        self.fitted_exactly = 0  # by the further columns alone, in some direction

        # The residuals, and a column of ones, with each match left out of the further columns' fit.
        both = np.column_stack([observed.residuals[self.rows], np.ones(len(rows))])
        for places, basis in self._stacks():
            roots = np.sqrt(self._weights[places])[..., None]
            both[places] = self._left_out(basis * roots, both[places] * roots) / roots
        self._residuals, self._ones = both.T
        self._outcome_total, self._residual_total, self._ones_total = map(self._totals, (self._outcome, *both.T))

        # The parts of a match's variance that pair an observation with itself.
        own_weights = observed.own_weights[self.rows]
        self._own_residuals = self._totals(own_weights * self._outcome * self._residuals).sum()
        self._own_ones = self._totals(own_weights * self._outcome * self._ones)
        self._pairs = (self._weights * (self._totals(1.0)[self._matches] - own_weights)).sum()

    def _totals(self, values: np.ndarray | float) -> np.ndarray:
        return np.bincount(self._matches, self._weights * values)

    def _stacks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Matches of one size at a time: their rows' places among `rows`, and the further columns there."""
        sizes, width = np.bincount(self._matches), self._further.width
        starts = np.cumsum(sizes) - sizes
        for size in np.unique(sizes) if width else ():
            own, most = starts[sizes == size], max(1, BLOCK_VALUES // (size * width))
            for first in range(0, len(own), most):
                places = own[first : first + most, None] + np.arange(size)
                yield places, self._further.at(self.rows[places.ravel()]).reshape(*places.shape, width)

    def _left_out(self, basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(I - basis basis')^-1 columns for a stack of matches, through the smaller of the two products."""
        _, size, width = basis.shape
        if size <= width:
            return self._solve(basis @ basis.mT, columns)
        return columns + basis @ self._solve(basis.mT @ basis, basis.mT @ columns)

    def _solve(self, hats: np.ndarray, columns: np.ndarray) -> np.ndarray:
        safe = np.trace(hats, axis1=1, axis2=2) < _SAFE_LEVERAGE
        solved = np.empty(columns.shape)
        solved[safe] = np.linalg.solve(np.eye(hats.shape[1]) - hats[safe], columns[safe])
        leverages, vectors = np.linalg.eigh(hats[~safe])
        inflation = _inflation(leverages)
        solved[~safe] = vectors @ (inflation[..., None] * (vectors.mT @ columns[~safe]))
        self.fitted_exactly += int(np.count_nonzero((inflation == 0).any(axis=1)))
        return solved

    def inflation(self, leverages: np.ndarray) -> np.ndarray:
        """By what leaving each match out of the fit of workers and firms multiplies its total residual."""
        return _inflation(leverages * self._ones_total)

    def by_match(self, leverages: np.ndarray) -> np.ndarray:
        """The variance of each match's total."""
        return self._outcome_total * self._residual_total * self.inflation(leverages)

    def covariance_within(self, leverages: np.ndarray) -> float:
        """The mean covariance of two different errors in one match; zero if no match has two."""
        if self._pairs <= 0:
            return 0.0
        totals = self._residual_total * self.inflation(leverages)
        own = self._own_residuals + self._own_ones @ (leverages * totals)
        return float((self._outcome_total @ totals - own) / self._pairs)

    def for_further(self, leverages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of each row's weighted error with its match's total, and the further scores' variance."""
        totals = self._residual_total * self.inflation(leverages)
        residuals = self._weights * (self._residuals + self._ones * (leverages * totals)[self._matches])
        outcome = self._weights * self._outcome
        scores = np.zeros((self._further.width,) * 2)
        for places, basis in self._stacks():
            of_outcome, of_residuals = (np.einsum("mr,mrk->mk", one[places], basis) for one in (outcome, residuals))
            scores += of_outcome.T @ of_residuals
        return (residuals * self._outcome_total[self._matches] + outcome * totals[self._matches]) / 2, scores


class LeaveOut:
    """The variances of all errors, given the leverage of each mover's match for a unit of weight.

    A stayer's match cannot be left out, so stayers' rows are left out one by one. That misses what their errors have in
    common, which `borrows` takes to be what two errors of a mover's match have on average.
    """

    def __init__(
        self, observed: Observed, matches: Matches, further: FurtherColumns, *, whole_matches: bool, borrows: bool
    ) -> None:
        self._matches, self._further, self._borrows = matches, further, borrows and whole_matches
        moves, further_leverages = matches.moves[matches.of_row], further.leverages()

        def part(in_part: np.ndarray, rows: np.ndarray) -> tuple[Observed, np.ndarray, np.ndarray]:
            return observed, rows, (np.cumsum(in_part) - 1)[matches.of_row[rows]]

        moving = part(matches.moves, np.flatnonzero(moves))
        self._movers = _MatchesLeftOut(*moving, further) if whole_matches else _RowsLeftOut(*moving, further_leverages)
        self._stayers = _RowsLeftOut(*part(~matches.moves, np.flatnonzero(~moves)), further_leverages)
        weights = matches.weights[~matches.moves]
        self._stayer_leverages = 1 / weights
        coefficients = (self._stayer_leverages - 1 / matches.total) / matches.total
        self._stayers_bias = float(coefficients @ self._stayers.by_match(self._stayer_leverages))
        self._per_covariance = float(coefficients @ np.square(weights))

    def borrowed(self, leverages: np.ndarray) -> float:
        """What the covariance that is borrowed from the movers adds to the bias of var(worker)."""
        if not self._borrows or not isinstance(self._movers, _MatchesLeftOut):
            return 0.0
        return self._per_covariance * self._movers.covariance_within(leverages)

    def variances(self, leverages: np.ndarray) -> Variances:
        """Those of the matches' totals."""
        return Variances(self._movers.by_match(leverages), self._stayers_bias + self.borrowed(leverages))

    def further_bias(self, leverages: np.ndarray) -> np.ndarray:
        """What the error of the controls and further effects adds to the components."""
        own, movers = np.zeros(len(self._matches.of_row)), self._movers
        own[self._stayers.rows] = self._stayers.by_row(self._stayer_leverages)
        if isinstance(movers, _RowsLeftOut):
            own[movers.rows] = movers.by_row(leverages)
            with_match, scores = own, np.zeros((self._further.width,) * 2)
        else:
            with_match = own.copy()
            with_match[movers.rows], scores = movers.for_further(leverages)
        return self._further.bias(self._matches, own=own, with_match=with_match, scores=scores)

    def fitted_exactly(self, leverages: np.ndarray) -> int:
        """How many rows or matches cannot be left out, as some control or further effect rests on them alone."""
        inflations = [self._stayers.inflation(self._stayer_leverages), self._movers.inflation(leverages)]
        in_further = self._movers.fitted_exactly if isinstance(self._movers, _MatchesLeftOut) else 0
        return in_further + sum(int(np.count_nonzero(one == 0)) for one in inflations)
