"""The components' bias from the same entries of the inverse as exact leverage takes.

S is the Laplacian that is left for the firms once the workers are eliminated, and C its inverse with one firm's
effect held at zero. A match moves the firm effects by C v, where v is its firm's dummy less its worker's shares f.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from fwl.estimation.components.matches import Bias, Movers, VariancesGiven, bias_of_fitted, components_of
from fwl.kernels.inverse import Inverse, entries
from fwl.kernels.schur import Csr
from fwl.projection import inverse as inverses
from fwl.projection.effects import TOLERANCE, Unsolvable

# The largest share by which a weight changes in one step of the difference. The derivative's error is its fourth
# power, and a smaller step would magnify the rounding on a long, thin graph.
_STEP = 2e-3
# The central difference of fourth order: the coefficient at each number of steps.
_STENCIL = {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12}
# How far the leverages' sum may be from the rank. A firm that rounding has cut off takes one from it.
_SUM_TOLERANCE = 1e-3


def exact_bias(movers: Movers, variances_given: VariancesGiven) -> Bias:
    """The bias with nothing drawn at random. It raises `TooLarge` where exact leverage would."""
    laplacian = _Laplacian(movers)
    leverages, on_own_firm = laplacian.leverages()
    variances = variances_given(leverages)

    # The components are about the mean of the firm effects, not about the firm that is held at zero.
    mean = movers.firm_weights / movers.total
    mean[laplacian.held] -= 1
    on_mean = movers.loadings(mean[:, None], tolerance=TOLERANCE)[:, 0]
    across = (on_own_firm - on_mean) @ variances.movers / movers.total
    firm = laplacian.error_of_firms(variances.movers) - np.square(on_mean) @ variances.movers
    values = components_of(bias_of_fitted(movers, leverages, variances), across, firm)
    return Bias(values, simulation_errors=np.zeros(3), leverages=leverages)


class _Laplacian:
    """S, under any weights of the matches. The firm that is `held` at zero has no row."""

    def __init__(self, movers: Movers) -> None:
        self._movers = movers
        self.held = int(np.bincount(movers.firms, movers.weights).argmax())
        self._free = movers.firms != self.held
        self._columns = (movers.firms - (movers.firms > self.held))[self._free]
        self._starts = np.append(0, np.cumsum(np.bincount(movers.workers[self._free])))
        self._size = len(movers.firm_weights) - 1
        inverses.refuse_entangled(self._starts, self._size)
        ones = self._by_worker(np.ones(len(movers.weights), np.float32))
        self._pattern = (ones.T @ ones).tocsr()

    def _by_worker(self, values: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((values[self._free], self._columns, self._starts), (len(self._starts) - 1, self._size))

    def _shares(self, weights: np.ndarray) -> np.ndarray:
        """Each match's share of its worker's weight."""
        return weights / np.bincount(self._movers.workers, weights)[self._movers.workers]

    def _inverse(self, weights: np.ndarray) -> tuple[Inverse, np.ndarray]:
        """C where two firms share a worker, and its diagonal."""
        masses = np.bincount(self._columns, weights[self._free])
        matrix = sparse.diags_array(masses) - self._by_worker(weights).T @ self._by_worker(self._shares(weights))
        inverse = inverses.selected_inverse(matrix.tocsr(), self._pattern, masses, most_rank=self._size)
        firms, diagonal = np.arange(self._size), np.empty(self._size)
        entries(inverse, firms, firms, diagonal)
        return inverse, diagonal

    def leverages(self) -> tuple[np.ndarray, np.ndarray]:
        """For a unit of weight in each match: its leverage, and how far it moves its own firm's effect."""
        movers = self._movers
        shares = self._shares(movers.weights)
        inverse, diagonal = self._inverse(movers.weights)
        own, through_worker = np.zeros((2, len(shares)))  # at the match's firm: C's diagonal, and C f
        own[self._free] = diagonal[self._columns]
        table = Csr(self._starts, self._columns, shares[self._free])
        through_worker[self._free] = inverses.times_inverse(inverse, table)
        by_worker = 1 / movers.worker_weights + np.bincount(movers.workers, shares * through_worker)
        leverages = own - 2 * through_worker + by_worker[movers.workers]
        if abs(leverages @ movers.weights - len(by_worker) - self._size) > _SUM_TOLERANCE:
            raise Unsolvable(
                "The leverage of the matches cannot be found accurately: some firms are tied to the rest only by rows "
                "of tiny weight. Give the lightest rows a weight of 0, or a larger one."
            )
        return leverages, own - through_worker

    def error_of_firms(self, variances: np.ndarray) -> float:
        """The mean over rows of the firm effect's variance, which is C G C with G the sum of variance * v v'.

        G is the derivative of S as the weights move along the variances, so C G C is that of -C. Taking the derivative
        needs no more entries of C than leverage does, where the product would need them all.
        """
        movers = self._movers
        largest = np.abs(variances / movers.weights).max()
        if not largest:
            return 0.0
        step = _STEP / largest
        shares = np.delete(movers.firm_weights, self.held) / movers.total
        diagonals = {steps: self._inverse(movers.weights + steps * step * variances)[1] for steps in _STENCIL}
        return -float(shares @ sum(_STENCIL[steps] * diagonal for steps, diagonal in diagonals.items())) / step
