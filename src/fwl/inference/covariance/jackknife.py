"""CR3: the jackknife that leaves out one cluster at a time, by exact downdating instead of refitting."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.errors import NotEstimable
from fwl.estimation.solve import Estimate, solve
from fwl.inference.covariance.clustered import cluster_label, cluster_levels
from fwl.inference.covariance.estimator import Covariance, estimate_behind
from fwl.inference.covariance.hat import ClusterBlock, Hat, LeverageCorrected
from fwl.inference.covariance.matrix_roots import inverse_power
from fwl.inference.scores import Scores
from fwl.sample.partition import Levels


@dataclass(frozen=True)
class Jackknife(LeverageCorrected):
    """(G - 1) / G times the sum of squares of the changes in the coefficients."""

    kind = "cr3"

    def compute(self, scores: Scores) -> Covariance:
        estimate = estimate_behind(scores)
        (cluster,) = cluster_levels(scores.sample, self.keys)
        if estimate.instruments is None or set(estimate.regressors) <= set(estimate.instruments):
            left_out = _leave_out(estimate, cluster, estimate.residual[:, None])
            changes, lost = left_out.shifts[:, :, 0], left_out.lost
        else:
            changes, lost = _two_stage_changes(estimate, estimate.instruments, cluster)
        size = cluster.size
        covariance = Covariance(
            matrix=changes.T @ changes * ((size - 1) / size),
            label=cluster_label(self.kind, self.keys, [size]),
            df=size - 1,
            most_restrictions=size - 1,
        )
        return covariance.without(lost, "it is not identified without one cluster")


@dataclass(frozen=True)
class _LeftOut:
    """What leaving out each cluster takes away from the regressions of several outcomes on the same regressors."""

    shifts: np.ndarray  # from the coefficients, by cluster, term and outcome
    products: np.ndarray  # from the residuals' cross products, by cluster; only for more than one outcome
    lost: np.ndarray  # the terms that are not identified without some cluster


def _leave_out(estimate: Estimate, cluster: Levels, residuals: np.ndarray) -> _LeftOut:
    """Downdate the regressions whose residuals are these combinations of the design's columns."""
    terms, outcomes = len(estimate.loadings), residuals.shape[1]
    shifts = np.empty((cluster.size, terms, outcomes))
    products = np.empty((cluster.size if outcomes > 1 else 0, outcomes, outcomes))

    def downdate(block: ClusterBlock) -> np.ndarray:
        vectors = np.concatenate([block.influence, block.extra], axis=2) if outcomes > 1 else block.influence
        solved = inverse_power(block.times, vectors, 1.0)
        with_residuals = solved.mT @ block.extra
        shifts[block.clusters] = with_residuals[:, :terms]
        if outcomes > 1:
            products[block.clusters] = with_residuals[:, terms:]
        # What of a term's influence lies in directions that the cluster fits exactly.
        unreached = (vectors - solved + block.times(solved))[:, :, :terms]
        return np.einsum("gij,gij->j", unreached, unreached)

    unreached = np.sum(Hat(estimate, cluster, residuals, "CR3", equal_variances=False).map(downdate), axis=0)
    return _LeftOut(shifts, products, lost=unreached > 1e-12 * estimate.bread.diagonal())


def _two_stage_changes(estimate: Estimate, instruments: list[int], cluster: Levels) -> tuple[np.ndarray, np.ndarray]:
    """Refit both stages without each cluster: the change in each coefficient, and the terms that are then lost."""
    design = estimate.design
    exogenous = [column for column in estimate.regressors if column in instruments]
    endogenous = [column for column in estimate.regressors if column not in instruments]

    def without_each(regressors: list[int], report: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients and residual products of the endogenous terms and the outcome, and the lost terms."""
        fits = [solve(design, column, regressors, report) for column in (*endogenous, estimate.outcome_column)]
        residuals = np.column_stack([fit.residual for fit in fits])
        coefficients = np.column_stack([fit.coefficients for fit in fits])
        left_out, left = _leave_out(fits[0], cluster, residuals), design.factor.r @ residuals
        return coefficients - left_out.shifts, left.T @ left - left_out.products, left_out.lost

    slopes, net_of_exogenous, lost = without_each(exogenous, estimate.reported)
    net_of_instruments = without_each(instruments, [])[1]
    explained = net_of_exogenous - net_of_instruments
    among_endogenous, with_outcome = explained[:, :-1, :-1], explained[:, :-1, -1:]
    units = np.sqrt(np.abs(net_of_exogenous).max(axis=0).diagonal()[:-1])
    if np.linalg.eigvalsh(among_endogenous / units / units[:, None]).min() < 1e-11:
        raise NotEstimable(
            f"CR3 is not defined: the instruments identify nothing without one '{cluster.name}'. Use 'cr1'."
        )
    of_endogenous = np.linalg.solve(among_endogenous, with_outcome)
    of_exogenous = slopes[:, :, -1:] - slopes[:, :, :-1] @ of_endogenous
    refits = np.concatenate([of_exogenous, of_endogenous], axis=1)[:, :, 0]
    order = [column for column in estimate.reported if column in exogenous] + endogenous
    places = [order.index(column) for column in estimate.reported]
    return refits[:, places] - estimate.coefficients, np.pad(lost, (0, len(endogenous)))[places]
