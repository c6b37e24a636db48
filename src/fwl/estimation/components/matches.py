"""The matches of workers and firms, and the graph that the movers among them make."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fwl.data.ids import factorize, label_order
from fwl.data.sources.opening import open_source
from fwl.formula.spec import Absorbed
from fwl.formula.variable import column
from fwl.linalg.arrays import places_in
from fwl.projection.effects import Effects
from fwl.projection.structure import effects_of
from fwl.sample.build import build_sample
from fwl.sample.cells import Effect
from fwl.sample.scan import SampleRules

_WORKER, _FIRM = Absorbed((column("worker"),)), Absorbed((column("firm"),))


class Matches:
    """The distinct pairs of a worker and a firm, in the order of their labels, so that no draw depends on row order.

    Attributes:
        of_row: The match of each sample row.
        workers, firms: The codes of each match.
        weights: The total weight of each match.
        moves: Whether the match's worker has another.
    """

    def __init__(self, worker: Effect, firm: Effect, row_weights: np.ndarray) -> None:
        worker_order, firm_order = label_order(worker.levels.labels), label_order(firm.levels.labels)
        workers, firms = places_in(worker_order).take(worker.codes), places_in(firm_order).take(firm.codes)
        pairs = factorize(workers * firm.size + firms)
        pairs = pairs.compact()
        keys = np.asarray(pairs.labels[0])
        order = np.argsort(keys)
        self.of_row = places_in(order).take(pairs.codes)
        self._worker_places, self._firm_places = np.divmod(keys[order], firm.size)
        self.workers, self.firms = worker_order[self._worker_places], firm_order[self._firm_places]
        self.weights = np.bincount(self.of_row, row_weights)
        self.total = float(self.weights.sum())
        self.moves = np.bincount(self.workers)[self.workers] > 1
        self._table = sparse.csr_array((self.weights / self.total, (self.workers, self.firms)))

    def moments(self, left: tuple[np.ndarray, np.ndarray], right: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """The components as symmetric forms in two sets of worker and firm effects, summed over any columns."""
        worker_shares, firm_shares = self._table.sum(axis=1), self._table.sum(axis=0)
        (workers, firms), (other_workers, other_firms) = (
            (worker - worker_shares @ worker, firm - firm_shares @ firm) for worker, firm in (left, right)
        )
        across = np.vdot(workers, self._table @ other_firms) + np.vdot(other_workers, self._table @ firms)
        return np.array(
            [np.sum(worker_shares @ (workers * other_workers)), np.sum(firm_shares @ (firms * other_firms)), across / 2]
        )

    def movers(self) -> Movers:
        """The matches of the workers who have several."""
        places = self._worker_places[self.moves]
        return Movers(
            workers=np.append(0, np.cumsum(places[1:] != places[:-1])),
            firms=self._firm_places[self.moves],
            weights=self.weights[self.moves],
            firm_weights=np.bincount(self._firm_places, self.weights),
        )


@dataclass(frozen=True, kw_only=True)
class Movers:
    """The movers' matches, worker by worker. They alone decide the firm effects."""

    workers: np.ndarray
    firms: np.ndarray
    weights: np.ndarray
    firm_weights: np.ndarray  # of all the rows at each firm, those of stayers too

    @cached_property
    def total(self) -> float:
        """The weight of the whole sample."""
        return float(self.firm_weights.sum())

    @cached_property
    def worker_weights(self) -> np.ndarray:
        """The weight of each mover."""
        return np.bincount(self.workers, self.weights)

    @cached_property
    def effects(self) -> Effects:
        """The projection on workers and firms, with a cell for each of these matches."""
        rules = SampleRules(effects=(_WORKER, _FIRM), weight=column("weight"))
        source = open_source({"worker": self.workers, "firm": self.firms, "weight": self.weights}, rules.needs)
        return effects_of(build_sample(source, rules, drop_singletons=False, threads=1), rules.effects)

    @cached_property
    def _firm_rows(self) -> np.ndarray:
        """Each firm's row in a table of `effects`."""
        layout = self.effects.layout
        return layout.rows(_FIRM).start + label_order(layout.levels[layout.absorbed.index(_FIRM)].labels)

    def loadings(self, contrasts: np.ndarray, *, tolerance: float) -> np.ndarray:
        """What a unit of each match's total adds to some contrasts of the firm effects: columns that sum to zero."""
        sums = np.zeros((self.effects.layout.height, contrasts.shape[1]))
        sums[self._firm_rows] = contrasts
        least_squares = (1 / self.effects.masses[self._firm_rows]) @ np.square(contrasts)
        return self.effects.apply(self.effects.solve(sums, least_squares, tolerance=tolerance))


@dataclass(frozen=True)
class Variances:
    """What the errors' variances are estimated to be."""

    movers: np.ndarray  # of the total of each mover's match
    stayers_bias: float  # what the stayers' errors add to var(worker); they add nothing to the others


# The variances, given each mover's match's leverage for a unit of weight.
VariancesGiven = Callable[[np.ndarray], Variances]


@dataclass(frozen=True)
class Bias:
    """The components' bias in the model of workers and firms alone."""

    values: np.ndarray
    simulation_errors: np.ndarray
    leverages: np.ndarray  # of each mover's match, for a unit of weight


def components_of(fitted: np.ndarray | float, across: np.ndarray | float, firm: np.ndarray | float) -> np.ndarray:
    """The three components from var(worker + firm), cov(worker + firm, firm) and var(firm)."""
    return np.array([fitted - 2 * across + firm, firm, across - firm])


def bias_of_fitted(movers: Movers, leverages: np.ndarray, variances: Variances) -> float:
    """The bias of var(worker + firm), for which leverages are all that is needed."""
    return float((leverages - 1 / movers.total) @ variances.movers / movers.total + variances.stayers_bias)
