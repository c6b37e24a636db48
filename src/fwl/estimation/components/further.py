"""What the controls and further effects add to the model of workers and firms.

Q is an orthonormal basis of them, net of workers and firms, and T the table of the effects that were taken out of it.
The whole model's worker and firm effects are those of the model without them, less T Q'W y.
"""

from __future__ import annotations

import numpy as np

from fwl.errors import TooLarge, listing
from fwl.estimation.components.matches import Matches
from fwl.estimation.solve import Estimate
from fwl.formula.spec import Absorbed
from fwl.kernels.layout import Dummies, pad, padded, zeros
from fwl.projection.dummies import times_table
from fwl.projection.reader import scatter
from fwl.projection.remainder import remainder_basis
from fwl.projection.structure import effects_of
from fwl.projection.sweep import rows_of
from fwl.threads import checkpoint, split

BLOCK_VALUES = 200_000
MOST_FURTHER_LEVELS = 5000
MOST_VALUES = 500_000_000
# So many tables with a row for each worker and firm, and a column for each of Q, are held at once.
_TABLES = 4


class FurtherColumns:
    """Q and T. The further effects' part of Q is made when it is asked for, a block of rows at a time."""

    def __init__(self, estimate: Estimate, worker: Absorbed, firm: Absorbed) -> None:
        sample, swept = estimate.design.sample, estimate.design.swept
        assert swept.effects is not None
        whole, self._pair, self._rows = swept.effects, (worker, firm), sample.size
        others = [effect for effect in whole.effects if effect.absorbed not in self._pair]
        self._two_way = effects_of(sample, self._pair) if others else whole
        levels, terms, height = sum(one.width for one in others), estimate.basis.shape[1], self._two_way.layout.height
        if levels > MOST_FURTHER_LEVELS or max(sample.size * terms, _TABLES * height * (terms + levels)) > MOST_VALUES:
            named = f" ({listing(one.absorbed.name for one in others)})" if others else ""
            raise TooLarge(
                f"The leave-out correction takes up to {MOST_FURTHER_LEVELS:,} levels of further effects and tables of "
                f"{MOST_VALUES * 8e-9:g} GB; this model has {terms:,} terms and {levels:,} further levels{named}. To "
                "treat them as known, subtract them from the outcome with fixef_rows() and coef(), and fit the rest "
                f"on '{worker.name} + {firm.name}' alone."
            )

        self._of_terms = rows_of(swept.reader, sample.partition(), estimate.basis, sample.threads)
        self._table = np.empty((height, terms))
        for effect in self._pair:
            own = swept.reader.effects_table[whole.layout.rows(effect)]
            self._table[self._two_way.layout.rows(effect)] = own @ estimate.basis
        self._of_effects: tuple[Dummies, np.ndarray] | None = None
        if others:
            self._of_effects = remainder_basis(whole, [effect.absorbed for effect in others], self._two_way)
            self._table = np.hstack([self._table, -self._of_effects[1][levels:]])
        self.width = self._table.shape[1]

    def at(self, rows: np.ndarray | slice) -> np.ndarray:
        """Some rows of Q, unweighted."""
        checkpoint()
        if self._of_effects is None:
            return self._of_terms[rows]
        dummies, table = self._of_effects
        return np.hstack([self._of_terms[rows], times_table(dummies.at(rows), table)])

    def _blocks(self) -> list[slice]:
        return [slice(*run) for run in split(self._rows, self._rows * self.width // BLOCK_VALUES)]

    def leverages(self) -> np.ndarray:
        """What they add to each row's leverage, for a unit of weight."""
        return np.concatenate([np.einsum("ij,ij->i", block, block) for block in map(self.at, self._blocks())])

    def bias(self, matches: Matches, *, own: np.ndarray, with_match: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """What the error of Q'W y adds to the components, by its variance and by its covariance with the effects.

        Args:
            matches: Those of the sample.
            own: The variance of each weighted error that was left out alone, and zero for the other rows.
            with_match: The covariance of each row's weighted error with the total of its match.
            scores: The variance of Q'W y from the other rows.
        """
        if not self.width:
            return np.zeros(3)
        two_way, variance = self._two_way, scores.copy()
        sums, squares = zeros(two_way.layout.height, padded(self.width)), np.zeros(padded(self.width))
        for rows in self._blocks():
            block = self.at(rows)
            variance += (block.T * own[rows]) @ block
            scatter(pad(block), two_way.dummies, sums, factors=with_match[rows], start=rows.start, squares=squares)
        sums = sums[:, : self.width]
        covariance = two_way.solve(sums, (1 / two_way.masses) @ np.square(sums) + self._noise(with_match))
        return matches.moments(self._by_effect(self._table @ variance - 2 * covariance), self._by_effect(self._table))

    def _noise(self, with_match: np.ndarray) -> float:
        """A floor under the size of a column of covariances, whose sums by level may be nothing but rounding."""
        weights = self._two_way.weights
        return float(np.mean(np.square(with_match if weights is None else with_match / weights)))

    def _by_effect(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        worker, firm = self._pair
        return table[self._two_way.layout.rows(worker)], table[self._two_way.layout.rows(firm)]
