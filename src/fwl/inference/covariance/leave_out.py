"""How a regression's coefficients change without each row or each cluster, by exact downdating and with no refit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.estimation.rows import leverages
from fwl.estimation.solve import Estimate, solve
from fwl.inference.covariance.hat import ClusterBlock, Hat
from fwl.inference.covariance.matrix_roots import NULL, inverse_power
from fwl.linalg.arrays import reciprocal
from fwl.projection.sweep import rows_of
from fwl.sample.partition import Levels

# A term is lost if more than this share of its squared influence lies in directions that are fitted exactly.
_LOST = 1e-12
# A smaller share than that may still come from a wild value in another column. Below this one it is rounding error.
_ROUNDING = 1e-18
# Downdating loses digits once it multiplies a sum of squares by more than this.
MOST_GROWTH = 1e4
# The instruments identify nothing if they explain less than this share of some endogenous direction.
_LEAST_EXPLAINED = 1e-11


@dataclass(frozen=True)
class Changes:
    """A row for each row or cluster that is left out."""

    changes: np.ndarray  # by term: the coefficient without it, less that with it
    lost: np.ndarray  # by term: whether the coefficient is then not identified
    doubt: np.ndarray  # above one where only a refit gives all the digits, or tells a lost term from a wild value
    no_instruments: np.ndarray  # whether the instruments then identify nothing


def changes_without(estimate: Estimate, cluster: Levels | None, name: str) -> Changes:
    """Leave out each cluster, or each row if there are none. `name` says what for, in refusals."""
    if estimate.instruments is not None and not set(estimate.regressors) <= set(estimate.instruments):
        return _two_stage_changes(estimate, estimate.instruments, cluster, name)
    left_out = _leave_out(estimate, cluster, estimate.residual[:, None], name)
    return Changes(-left_out.shifts[:, :, 0], left_out.lost, left_out.doubt, np.zeros(len(left_out.doubt), bool))


class _LeftOut:
    """What leaving out each cluster takes away from the regressions of several outcomes on the same regressors."""

    def __init__(self, estimate: Estimate, residuals: np.ndarray, count: int) -> None:
        self._terms, outcomes = len(estimate.loadings), residuals.shape[1]
        self.with_products = outcomes > 1
        self.shifts = np.empty((count, self._terms, outcomes))  # from the coefficients
        self.products = np.empty((count * self.with_products, outcomes, outcomes))  # from the residuals' cross products
        self.lost = np.empty((count, self._terms), bool)
        self.doubt = np.empty(count)
        squares = estimate.bread.diagonal()
        if self.with_products:
            squares = np.append(squares, np.square(estimate.design.factor.r @ residuals).sum(axis=0))
        self._per_squares = reciprocal(squares)

    def vectors(self, influence: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """What is to be solved for. Arrays are (cluster, row, column)."""
        return np.concatenate([influence, residuals], axis=2) if self.with_products else influence

    def record(
        self, clusters: np.ndarray | slice, solved: np.ndarray, unreached: np.ndarray, residuals: np.ndarray
    ) -> None:
        """Take in (I - H)^+ times the `vectors`, and what of them lies in directions that a cluster fits exactly."""
        with_residuals = _cross(solved, residuals)
        self.shifts[clusters] = with_residuals[:, : self._terms]
        if self.with_products:
            self.products[clusters] = with_residuals[:, self._terms :]
        growth, missed = (np.einsum("gij,gij->gj", one, one) * self._per_squares for one in (solved, unreached))
        self.lost[clusters] = missed[:, : self._terms] > _LOST
        self.doubt[clusters] = np.maximum(growth / MOST_GROWTH, missed / _ROUNDING).max(axis=1, initial=0.0)


def _cross(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left' right for each cluster. Of single rows, numpy's outer product is far quicker than its matrix product."""
    return left.mT * right if left.shape[1] == 1 else left.mT @ right


def _leave_out(estimate: Estimate, cluster: Levels | None, residuals: np.ndarray, name: str) -> _LeftOut:
    """Downdate the regressions whose residuals are these combinations of the design's columns."""
    if cluster is None:
        return _leave_out_rows(estimate, residuals, name)
    left_out = _LeftOut(estimate, residuals, cluster.size)

    def downdate(block: ClusterBlock) -> None:
        vectors = left_out.vectors(block.influence, block.extra)
        solved = inverse_power(block.times, vectors, 1.0)
        left_out.record(block.clusters, solved, vectors - solved + block.times(solved), block.extra)

    Hat(estimate, cluster, residuals, name, equal_variances=False).map(downdate)
    return left_out


def _leave_out_rows(estimate: Estimate, residuals: np.ndarray, name: str) -> _LeftOut:
    """The same where each row is a cluster, with all its copies if it has a frequency weight."""
    design, terms = estimate.design, len(estimate.loadings)
    sample, partition = design.sample, design.sample.partition(name)
    leverage = leverages(estimate, name)
    values = rows_of(design.swept.reader, partition, np.hstack([estimate.influence, residuals]), sample.threads)
    if partition.weights is not None:
        values *= np.sqrt(partition.weights)[:, None]
        if sample.rules.frequency:
            leverage *= partition.weights
    room = (1 - leverage)[:, None, None]
    exact = room <= NULL
    left_out = _LeftOut(estimate, residuals, sample.size)
    own_residuals = values[:, None, terms:]
    vectors = left_out.vectors(values[:, None, :terms], own_residuals)
    left_out.record(slice(None), vectors / np.where(exact, np.inf, room), vectors * exact, own_residuals)
    return left_out


def _two_stage_changes(estimate: Estimate, instruments: list[int], cluster: Levels | None, name: str) -> Changes:
    """Downdate both stages."""
    design = estimate.design
    exogenous = [column for column in estimate.regressors if column in instruments]
    endogenous = [column for column in estimate.regressors if column not in instruments]

    def without_each(regressors: list[int], report: list[int]) -> tuple[np.ndarray, np.ndarray, _LeftOut]:
        """The coefficients and residual products of the endogenous terms and the outcome."""
        fits = [solve(design, column, regressors, report) for column in (*endogenous, estimate.outcome_column)]
        residuals = np.column_stack([fit.residual for fit in fits])
        coefficients = np.column_stack([fit.coefficients for fit in fits])
        left_out, left = _leave_out(fits[0], cluster, residuals, name), design.factor.r @ residuals
        return coefficients - left_out.shifts, left.T @ left - left_out.products, left_out

    slopes, net_of_exogenous, short = without_each(exogenous, estimate.reported)
    _, net_of_instruments, long = without_each(instruments, [])
    explained = net_of_exogenous - net_of_instruments
    among_endogenous, with_outcome = explained[:, :-1, :-1], explained[:, :-1, -1:]
    units = np.sqrt(np.abs(net_of_exogenous).max(axis=0).diagonal()[:-1])
    strength = np.linalg.eigvalsh(among_endogenous / units / units[:, None])[:, 0]
    no_instruments = strength < _LEAST_EXPLAINED
    among_endogenous[no_instruments] = np.eye(len(endogenous))
    of_endogenous = np.linalg.solve(among_endogenous, with_outcome)
    of_exogenous = slopes[:, :, -1:] - slopes[:, :, :-1] @ of_endogenous
    refits = np.concatenate([of_exogenous, of_endogenous], axis=1)[:, :, 0]
    order = [column for column in estimate.reported if column in exogenous] + endogenous
    places = [order.index(column) for column in estimate.reported]
    weakening = np.where(no_instruments, np.inf, strength.max() / np.maximum(strength, _LEAST_EXPLAINED))
    return Changes(
        changes=refits[:, places] - estimate.coefficients,
        lost=np.pad(short.lost, [(0, 0), (0, len(endogenous))])[:, places] | no_instruments[:, None],
        doubt=np.max([short.doubt, long.doubt, weakening / MOST_GROWTH], axis=0),
        no_instruments=no_instruments,
    )
