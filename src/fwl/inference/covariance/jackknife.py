"""CR3: the jackknife that leaves out one cluster at a time, by exact downdating instead of refitting."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.errors import NotEstimable
from fwl.estimation.solve import Estimate, solve
from fwl.inference.covariance.clustered import cluster_label, cluster_levels
from fwl.inference.covariance.estimator import Covariance, regression_behind
from fwl.inference.covariance.hat import ClusterBlock, Hat, LeverageCorrected
from fwl.inference.covariance.matrix_roots import inverse_power
from fwl.inference.scores import Scores
from fwl.sample.partition import Levels


@dataclass(frozen=True)
class Jackknife(LeverageCorrected):
    """(G - 1) / G times the sum of squares of the changes in the coefficients."""

    kind = "cr3"

    def compute(self, scores: Scores) -> Covariance:
        estimate = regression_behind(scores)
        (cluster,) = cluster_levels(scores.sample, self.keys)
        if estimate.instruments is None:
            shifts, _, lost = _leave_out(estimate, cluster, estimate.residual[:, None])
            changes = shifts[:, :, 0]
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


def _leave_out(estimate: Estimate, cluster: Levels, residuals: np.ndarray) -> tuple[np.ndarray, ...]:
    """For regressions of several outcomes on the estimate's regressors, what leaving out each cluster takes away.

    That is: from each coefficient, from the residuals' cross products, and which coefficients are then lost.
    """
    terms, two_stage = len(estimate.loadings), residuals.shape[1] > 1
    shifts = np.empty((cluster.size, terms, residuals.shape[1]))
    products = np.empty((cluster.size * two_stage, *[residuals.shape[1]] * 2))

    def downdate(slab: ClusterBlock) -> np.ndarray:
        vectors = np.concatenate([slab.influence, slab.extra], axis=2) if two_stage else slab.influence
        solved = inverse_power(slab.times, vectors, 1.0)
        both = solved.mT @ slab.extra
        shifts[slab.clusters] = both[:, :terms]
        if two_stage:
            products[slab.clusters] = both[:, terms:]
        unreached = (vectors - solved + slab.times(solved))[:, :, :terms]
        return np.einsum("gij,gij->j", unreached, unreached)

    unreached = np.sum(Hat(estimate, cluster, residuals, "CR3", equal_variances=False).map(downdate), axis=0)
    return shifts, products, unreached > 1e-12 * estimate.bread.diagonal()


def _two_stage_changes(estimate: Estimate, instruments: list[int], cluster: Levels) -> tuple[np.ndarray, np.ndarray]:
    """Both stages are refitted: what the excluded instruments explain is a difference of two residual products."""
    design = estimate.design
    exogenous = [column for column in estimate.regressors if column in instruments]
    outcomes = [*(column for column in estimate.regressors if column not in instruments), estimate.outcome_column]

    def stage(regressors: list[int], report: list[int]) -> tuple[np.ndarray, ...]:
        fits = [solve(design, outcome, regressors, report) for outcome in outcomes]
        residuals = np.column_stack([fit.residual for fit in fits])
        shifts, products, lost = _leave_out(fits[0], cluster, residuals)
        coefficients, left = np.column_stack([fit.coefficients for fit in fits]), design.factor.r @ residuals
        return coefficients - shifts, left.T @ left - products, lost

    slopes, before, lost = stage(exogenous, estimate.reported)
    explained = before - stage(instruments, [])[1]
    unit = np.sqrt(np.abs(before).max(axis=0).diagonal()[:-1])
    if np.linalg.eigvalsh(explained[:, :-1, :-1] / unit / unit[:, None]).min() < 1e-11:
        raise NotEstimable(
            f"CR3 is not defined: the instruments identify nothing without one '{cluster.name}'. Use 'cr1'."
        )
    endogenous = np.linalg.solve(explained[:, :-1, :-1], explained[:, :-1, -1:])
    refits = np.concatenate([slopes[:, :, -1:] - slopes[:, :, :-1] @ endogenous, endogenous], axis=1)[:, :, 0]
    order = [column for column in estimate.reported if column in exogenous] + outcomes[:-1]
    places = [order.index(column) for column in estimate.reported]
    return refits[:, places] - estimate.coefficients, np.pad(lost, (0, len(outcomes) - 1))[places]
