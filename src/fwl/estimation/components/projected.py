"""The components' bias from random projections, with its simulation error.

Leverages come from one set of draws and the firm effects' coefficients from another. The bias is not linear in the
leverages, so a jackknife over groups of draws removes what their noise adds to it, and measures that noise.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from fwl.estimation.components.matches import Bias, Movers, VariancesGiven, bias_of_fitted, components_of
from fwl.kernels.layout import WIDEST, Dummies
from fwl.linalg.arrays import reciprocal
from fwl.progress import track
from fwl.projection.dummies import level_sums
from fwl.sample.sample import add
from fwl.threads import checkpoint, map_threads, split, useful_threads

# Draws are solved for this many at a time. Those in the same column are a group of the jackknife.
_GROUPS = WIDEST
LEAST_DRAWS = 2 * _GROUPS
# The error of a solve, as a share of the draw. It is far below the simulation error of any practical number of draws.
_TOLERANCE = 1e-5
# With fewer movers' matches per firm than this, a factor of the graph is cheap and repays itself over many solves.
_THIN_GRAPH = 50
# Firms of one size that all draw one sign leave a contrast of rounding error, which is below this and has no solution.
_ROUNDING = 1e-13
_FOR_LEVERAGES, _FOR_FIRMS = range(2)


def projected_bias(movers: Movers, variances_given: VariancesGiven, *, draws: int, seed: int, threads: int) -> Bias:
    """The bias from `draws` projections for the leverages, and as many for the firm effects."""
    projections = _Projections(movers, draws=draws, seed=seed, threads=threads)
    fitted, left = projections.fitted_and_left()
    all_fitted, all_left = fitted.sum(axis=0), left.sum(axis=0)
    leverages = _leverages(movers, all_fitted, all_left)
    on_own_firm, on_firms, by_draw = projections.firm_coefficients(variances_given(leverages).movers)

    def bias_at(leverages: np.ndarray) -> np.ndarray:
        variances = variances_given(leverages)
        of_fitted = bias_of_fitted(movers, leverages, variances)
        return components_of(of_fitted, on_own_firm @ variances.movers, on_firms @ variances.movers)

    without_group = np.array(
        [bias_at(_leverages(movers, all_fitted - fitted[group], all_left - left[group])) for group in range(_GROUPS)]
    )
    # Groups differ by a draw, so each is weighted by the share of the draws that it leaves.
    shares_left = 1 - np.bincount(np.arange(draws) % _GROUPS) / draws
    values = _GROUPS * bias_at(leverages) - shares_left @ without_group
    variance = (_GROUPS - 1) * without_group.var(axis=0) + by_draw.var(axis=1, ddof=1) / draws
    return Bias(values, simulation_errors=np.sqrt(variance), leverages=leverages)


def _leverages(movers: Movers, fitted: np.ndarray, left: np.ndarray) -> np.ndarray:
    """For a unit of weight. The worker's part is known, and the draws say what share of the rest the firms fit."""
    of_worker = 1 / movers.worker_weights[movers.workers]
    return of_worker + (1 / movers.weights - of_worker) * fitted * reciprocal(fitted + left)


class _Projections:
    """Sums over random signs, each block of which has a seed of its own so that threads change nothing."""

    def __init__(self, movers: Movers, *, draws: int, seed: int, threads: int) -> None:
        self._movers, self._draws, self._seed = movers, draws, seed
        self._threads = useful_threads(threads, len(movers.weights) * draws)
        if len(movers.weights) < _THIN_GRAPH * len(movers.firm_weights):
            movers.effects.solver.factorise()
        # One solve comes first, so that the solver has settled on its method when threads share it.
        contrast = np.cos(np.arange(len(movers.firm_weights)))[:, None]
        movers.loadings(contrast - contrast.mean(), tolerance=_TOLERANCE)

    def fitted_and_left(self) -> tuple[np.ndarray, np.ndarray]:
        """By group and match: the squares of what the firms fit of noise within workers, and of what they leave."""
        movers, effects = self._movers, self._movers.effects
        workers, count = Dummies([(movers.workers.astype(np.uint32), None, 0)]), len(movers.worker_weights)
        sizes, inverse_weights = 1 / np.sqrt(movers.weights)[:, None], 1 / movers.worker_weights[:, None]

        def squares(_: int, signs: np.ndarray) -> list[np.ndarray]:
            noise = signs * sizes
            totals = level_sums(workers, noise, height=count, weights=movers.weights)[0]
            noise -= (totals * inverse_weights).take(movers.workers, axis=0)
            sums, norms = level_sums(effects.dummies, noise, height=effects.layout.height, weights=movers.weights)
            fitted = effects.apply(effects.solve(sums, norms, tolerance=_TOLERANCE))
            noise -= fitted
            return [np.square(fitted, out=fitted), np.square(noise, out=noise)]

        fitted, left = self._sum(squares, _FOR_LEVERAGES, rows=len(movers.weights))
        return fitted.T.copy(), left.T.copy()

    def firm_coefficients(self, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each match's coefficient in cov(worker + firm, firm) and in var(firm), and each draw's part of the bias."""
        movers = self._movers
        shares = movers.firm_weights / movers.total
        roots, own_sizes = np.sqrt(shares), 1 / (np.sqrt(shares)[movers.firms] * movers.total)
        by_draw = np.empty((3, self._draws + _GROUPS))

        def products(block: int, signs: np.ndarray) -> list[np.ndarray]:
            contrasts = roots[:, None] * signs - np.outer(shares, roots @ signs)
            contrasts[:, np.abs(contrasts).max(axis=0) < _ROUNDING] = 0.0
            loadings = movers.loadings(contrasts, tolerance=_TOLERANCE)
            on_own_firm = loadings * signs.take(movers.firms, axis=0)
            on_firms = np.square(loadings, out=loadings)
            part = components_of(0.0, (variances * own_sizes) @ on_own_firm, variances @ on_firms)
            by_draw[:, block * _GROUPS : (block + 1) * _GROUPS] = part
            mean = np.full(_GROUPS, 1 / self._draws)
            return [on_own_firm @ mean * own_sizes, on_firms @ mean]

        on_own_firm, on_firms = self._sum(products, _FOR_FIRMS, rows=len(shares))
        return on_own_firm, on_firms, by_draw[:, : self._draws]

    def _sum(self, work: Callable[[int, np.ndarray], list[np.ndarray]], purpose: int, *, rows: int) -> list[np.ndarray]:
        """The sum of `work` over blocks of signs. The last block has zeros beyond the number of draws."""
        blocks = math.ceil(self._draws / _GROUPS)

        def of_block(block: int) -> list[np.ndarray]:
            checkpoint()
            bits = np.random.default_rng([self._seed, purpose, block]).integers(0, 2, (rows, _GROUPS), dtype=bool)
            signs = 2 * bits.view(np.int8) - 1
            signs[:, self._draws - block * _GROUPS :] = 0
            result = work(block, signs)
            advance(1)
            return result

        def of_run(run: tuple[int, int]) -> list[np.ndarray]:
            return functools.reduce(add, map(of_block, range(*run)))

        with track("Random projections", blocks) as advance:
            return functools.reduce(add, map_threads(of_run, split(blocks, self._threads), self._threads))
