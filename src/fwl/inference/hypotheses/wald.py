"""Wald tests of linear restrictions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fwl.errors import FwlError, NotEstimable
from fwl.estimation.solve import Estimate
from fwl.inference.covariance.cancelling import cancelling
from fwl.inference.covariance.effective_clusters import FEWEST_DF
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.hypotheses.test import Test
from fwl.inference.scores import Scores
from fwl.linalg.select import select

# A restriction is implied by others if it adds less than this share of its own standard error to theirs.
_IMPLIED = 1e-11
# A variance below this share of the largest is zero.
_SINGULAR = 1e-13


def restriction_test(
    estimate: Estimate, estimator: Estimator, covariance: Covariance, matrix: np.ndarray, values: np.ndarray, null: str
) -> Test:
    """The Wald test of `matrix @ coefficients = values`. Restrictions that others imply are left out."""
    kept = independent_restrictions((matrix @ estimate.loadings).T, values, null)
    return wald_test(estimate, estimator, covariance, null, matrix[kept], values[kept])


def independent_restrictions(spreads: np.ndarray, values: np.ndarray, null: str) -> list[int]:
    """The restrictions that others do not imply. `spreads` has a column for each, in any basis."""
    chosen = select(spreads, _IMPLIED * np.linalg.norm(spreads, axis=0), range(len(values)))
    kept, implied = chosen.kept, list(chosen.dependent)
    multiples = (chosen.inverse @ (chosen.q.T @ spreads[:, implied])).T
    misfit = np.abs(values[implied] - multiples @ values[kept])
    if (misfit > 1e-9 * (np.abs(values[implied]) + np.abs(multiples) @ np.abs(values[kept]))).any():
        raise FwlError(f"The restrictions '{null}' contradict one another.")
    return kept


def wald_test(
    estimate: Estimate,
    estimator: Estimator,
    covariance: Covariance,
    null: str,
    matrix: np.ndarray | None = None,
    values: np.ndarray | float = 0.0,
) -> Test:
    """The F test of independent restrictions `matrix @ coefficients = values`; by default, that all are zero.

    Where each coefficient has degrees of freedom of its own, the statistic is scaled as Hotelling's T² is.
    """
    matrix = np.eye(len(estimate.coefficients)) if matrix is None else matrix
    if needs_own_covariance(covariance, matrix):
        return wald_test(*as_own_estimates(estimate, estimator, matrix, null), null, values=values)
    count, used = len(matrix), np.flatnonzero(matrix.any(axis=0))
    variance, notes = restricted_variance(covariance, matrix)
    statistic = quadratic_form(matrix @ estimate.coefficients - values, variance, covariance) / count
    method = f"Wald test, {covariance.label}"
    if len(used) == 1:
        df = float(covariance.each_df[used[0]])
        if np.isnan(df):
            raise NotEstimable(f"There is no test of '{null}'. {' '.join(covariance.notes)}")
        return Test(statistic, count, df, null, method)
    directions = _principal_directions(estimate, matrix, variance)
    restricted = estimate.combined(directions)
    _refuse_cancelling(restricted, estimator, _combined(covariance, directions), null)
    if covariance.term_df is None:
        return Test(statistic, count, covariance.df, null, method, notes)
    hotelling_df = estimator.joint_df(Scores.of(restricted))
    df = hotelling_df - count + 1
    if not df >= (FEWEST_DF if covariance.effective_clusters is not None else 1e-9):
        raise NotEstimable(
            f"There is no test of '{null}': it rests on about {hotelling_df + 1:.1f} clusters, too few for "
            f"{count} restriction{'s' * (count > 1)}. Test fewer, or leave out terms that vary in few clusters."
        )
    return Test(statistic * df / hotelling_df, count, df, null, method, notes)


def needs_own_covariance(covariance: Covariance, matrix: np.ndarray) -> bool:
    """Whether restrictions combine several estimates, each of which chose an estimator that may not suit them."""
    variances = covariance.matrix.diagonal()[matrix.any(axis=0)]
    return covariance.adaptive and len(variances) > 1 and not np.isnan(variances).any()


def as_own_estimates(
    estimate: Estimate, estimator: Estimator, matrix: np.ndarray, null: str
) -> tuple[Estimate, Estimator, Covariance]:
    """`matrix @ coefficients`, with an estimator and a covariance chosen by their own scores."""
    combined = estimate.combined(matrix)
    scores = Scores.of(combined)
    if len(matrix) > 1:
        estimator = estimator.settled(scores)
        return combined, estimator, estimator.compute(scores)
    covariance = estimator.compute(scores)
    _refuse_cancelling(combined, estimator, covariance, null)
    return combined, estimator, covariance


def _refuse_cancelling(restricted: Estimate, estimator: Estimator, covariance: Covariance, null: str) -> None:
    if cancelling(restricted, estimator, covariance).any():
        raise NotEstimable(
            f"There is no test of '{null}' under {covariance.label}: the scores of a combination of these terms "
            "cancel. Test fewer restrictions, or use another covariance."
        )


def quadratic_form(distances: np.ndarray, variance: np.ndarray, covariance: Covariance) -> float:
    """distances' variance^-1 distances, refused where the covariance cannot support it."""
    if len(distances) > covariance.most_restrictions:
        raise NotEstimable(
            f"{len(distances)} restrictions are too many for this covariance, {covariance.label}, which supports at "
            f"most {covariance.most_restrictions:g}. Test fewer, or use more clusters or periods."
        )
    if not _is_positive_definite(variance):
        cause = " ".join(covariance.notes) or "Test fewer restrictions, or use another covariance."
        raise NotEstimable(f"These restrictions have no positive definite covariance under {covariance.label}. {cause}")
    errors = np.sqrt(variance.diagonal())
    scaled = distances / errors
    return float(scaled @ np.linalg.solve(variance / errors / errors[:, None], scaled))


def _is_positive_definite(variance: np.ndarray) -> bool:
    if not (variance.diagonal() > 0).all():
        return False
    errors = np.sqrt(variance.diagonal())
    values = np.linalg.eigvalsh(variance / errors / errors[:, None])
    return bool(values[0] > _SINGULAR * values[-1])


def _sandwiched(variance: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """matrix @ variance @ matrix', in which a NaN of a coefficient that is not involved plays no part."""
    used = matrix.any(axis=0)
    return matrix[:, used] @ variance[np.ix_(used, used)] @ matrix[:, used].T


def restricted_variance(covariance: Covariance, matrix: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """The covariance of `matrix @ coefficients`, and what to say of it. A multiway one is repaired on its own."""
    variance = _sandwiched(covariance.matrix, matrix)
    if covariance.unrepaired is None or not (np.isfinite(variance).all() and variance.any()):
        return variance, ()
    variance = _sandwiched(covariance.unrepaired, matrix)
    if _is_positive_definite(variance):
        return variance, ()
    note = "The multiway covariance of these restrictions is indefinite, so the overlap of the ways is left in."
    return np.sum([_sandwiched(way.matrix, matrix) for way in covariance.ways], axis=0), (note,)


def _principal_directions(estimate: Estimate, matrix: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Combinations of some restrictions that span them, whose bread is the identity and covariance diagonal."""
    triangle = np.linalg.qr((matrix @ estimate.loadings).T, mode="r")
    whitening = np.linalg.inv(triangle).T
    rotation = np.linalg.eigh(whitening @ variance @ whitening.T)[1]
    return rotation.T @ whitening @ matrix


def _combined(covariance: Covariance, matrix: np.ndarray) -> Covariance:
    """The covariance of some combinations of the estimates, as far as it follows without reading a row."""
    return replace(
        covariance,
        matrix=_sandwiched(covariance.matrix, matrix),
        effective_clusters=None,
        ways=tuple(_combined(way, matrix) for way in covariance.ways),
    )
