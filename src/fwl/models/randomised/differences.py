"""Lin's estimator: each arm's regression predicts every row, and an effect is the difference of two arms' means."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.errors import NotEstimable, listing
from fwl.estimation.solve import Estimate, solve
from fwl.linalg.select import select
from fwl.models.randomised.arms import Arms
from fwl.models.randomised.regressions import ArmsDesign

# A change to the coefficients does nothing if it does less than this share of what its parts would.
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True, eq=False)
class Differences:
    """Each arm's mean less that of the control."""

    estimates: np.ndarray
    parts: list[Estimate]  # each design's regression, with the weights that its rows have in the effects
    unseen: list[str]  # the covariates whose slope some arm's rows leave open, where that matters

    @property
    def rank(self) -> int:
        """The rank of the whole interacted regression."""
        return sum(part.rank for part in self.parts)


def differences(designs: Sequence[ArmsDesign], arms: Arms, *, adjusted: bool) -> Differences:
    """The effects, with the covariates or without."""
    contrasts = np.hstack([-np.ones((arms.size - 1, 1)), np.eye(arms.size - 1)])
    fits = [_solved(one, one.outcome if adjusted else one.intercepts) for one in designs]
    shares = _cell_shares(designs, arms.size)
    means = _covariate_means(designs)
    # The effects are these weights times the coefficients of the centred columns, plus the cells' mean outcomes.
    weights = [contrasts @ _predictions(one, share, means, arms) for one, share in zip(designs, shares, strict=True)]
    unseen: list[str] = []
    if any(fit.dependent for fit in fits):
        weights, unseen = _with_open_slopes_settled(designs, fits, weights, means, arms)

    estimates, parts = np.zeros(arms.size - 1), []
    for one, fit, weight, share in zip(designs, fits, weights, shares, strict=True):
        estimates -= weight @ fit.residual[:-1]
        by_cell = None
        if share is not None:
            estimates += contrasts @ share @ one.means[:, one.outcome]
            by_cell = (contrasts @ share / one.masses).T
        parts.append(replace(fit, loadings=weight @ fit.basis[:-1], by_level=by_cell))
    return Differences(estimates, parts, unseen)


def _solved(one: ArmsDesign, regressors: int) -> Estimate:
    return solve(one.design, one.outcome, range(regressors), report=[])


def _cell_shares(designs: Sequence[ArmsDesign], arm_count: int) -> list[np.ndarray | None]:
    """For each design, by arm and absorbed cell: the share of the cell's stratum in all rows, if it is of that arm."""
    if not designs[0].design.effects:
        return [None] * len(designs)
    strata = np.concatenate([one.cells for one in designs]) // arm_count
    masses = np.bincount(strata, np.concatenate([one.masses for one in designs]))
    shares = masses / masses.sum()
    return [
        (one.cells % arm_count == np.arange(arm_count)[:, None]) * shares[one.cells // arm_count] for one in designs
    ]


def _by_arm(one: ArmsDesign, values: np.ndarray) -> np.ndarray:
    """An array whose last axis runs over a design's columns, with axes for the arm and the covariate in its place."""
    return values[..., one.intercepts : one.outcome].reshape(*values.shape[:-1], len(one.arms), one.width)


def _covariate_means(designs: Sequence[ArmsDesign]) -> np.ndarray:
    """The centred covariates' means over all arms. Every design centres them alike."""
    sums = [_by_arm(one, one.masses @ one.means).sum(axis=0) for one in designs]
    return np.sum(sums, axis=0) / sum(one.masses.sum() for one in designs)


def _predictions(one: ArmsDesign, shares: np.ndarray | None, means: np.ndarray, arms: Arms) -> np.ndarray:
    """By arm and regressor: the weight of the coefficient in the arm's mean prediction."""
    weights = np.zeros((arms.size, one.outcome))
    for place, arm in enumerate(one.arms):
        start = one.intercepts + place * one.width
        weights[arm, start : start + one.width] = means
        if shares is None:
            weights[arm, [0, place]] = 1.0
    return weights if shares is None else weights - shares @ one.means[:, :-1]


def _with_open_slopes_settled(
    designs: Sequence[ArmsDesign],
    fits: Sequence[Estimate],
    weights: Sequence[np.ndarray],
    means: np.ndarray,
    arms: Arms,
) -> tuple[list[np.ndarray], list[str]]:
    """Weights for regressions that have many solutions, as when an arm lacks a level of a covariate.

    Dropping a column would make the result depend on which level is the base. Of all the solutions, this takes the one
    under which the predicted effect varies least between rows: the level is given the average effect. Also returns
    the covariates for which the choice matters.
    """
    nulls = [_null_vectors(one, fit) for one, fit in zip(designs, fits, strict=True)]
    root = _covariance_root(designs, means)
    lengths = np.hypot(np.linalg.norm(root, axis=0), means)
    # By direction in which the coefficients are free: what it does to the effects, and to each arm's slopes.
    moves = np.vstack([null @ weight.T for null, weight in zip(nulls, weights, strict=True)])
    slopes = np.concatenate([_among_arms(one, null, arms.size) for one, null in zip(designs, nulls, strict=True)])
    sizes = (np.abs(slopes) @ lengths).sum(axis=1)
    matters = np.abs(moves).max(axis=1) > _NEGLIGIBLE * sizes
    if not matters.any():
        return list(weights), []
    covariates = [
        (j - one.intercepts) % one.width for one, fit in zip(designs, fits, strict=True) for j in fit.dependent
    ]
    unseen = designs[0].names_of(np.array(covariates)[matters])

    gaps = (slopes - slopes.mean(axis=1, keepdims=True)) @ root.T  # how the arms' predictions then part
    gaps = gaps.reshape(len(gaps), -1).T
    chosen = select(gaps, _NEGLIGIBLE * sizes, range(len(sizes)))
    pull = moves[chosen.kept].T @ chosen.inverse @ chosen.q.T
    if (np.abs(moves.T - pull @ gaps) > 10 * _NEGLIGIBLE * sizes).any():
        raise NotEstimable(
            f"The covariates tell the arms of '{arms.name}' apart exactly, so no effect can be told from theirs. Look "
            f"at {listing(unseen, 3)}: covariates must be fixed before assignment, and be fewer than the rows."
        )
    pull = pull.reshape(len(pull), arms.size, -1) @ root
    pull -= pull.mean(axis=1, keepdims=True)
    settled = [weight.copy() for weight in weights]
    for one, weight in zip(designs, settled, strict=True):
        weight[:, one.intercepts :] -= pull[:, one.arms].reshape(len(pull), -1)
    return settled, unseen


def _null_vectors(one: ArmsDesign, fit: Estimate) -> np.ndarray:
    """A row for each regressor that was left out: the combination of regressors that is zero."""
    r, dependent = one.design.factor.r, list(fit.dependent)
    return (np.eye(len(r))[dependent] - r[:, dependent].T @ (r @ fit.basis) @ fit.basis.T)[:, :-1]


def _among_arms(one: ArmsDesign, coefficients: np.ndarray, arm_count: int) -> np.ndarray:
    """Rows of a design's coefficients, as slopes by arm and covariate."""
    slopes = np.zeros((len(coefficients), arm_count, one.width))
    slopes[:, one.arms] = _by_arm(one, coefficients)
    return slopes


def _covariance_root(designs: Sequence[ArmsDesign], means: np.ndarray) -> np.ndarray:
    """The triangular factor of the covariates' covariance over all the rows."""
    pieces = []
    for one in designs:
        within = _by_arm(one, one.design.factor.r[len(one.design.constant) :]).sum(axis=1)
        between = (_by_arm(one, one.means).sum(axis=1) - means) * np.sqrt(one.masses)[:, None]
        pieces += [within, between]
    return np.linalg.qr(np.vstack(pieces), mode="r") / np.sqrt(sum(one.masses.sum() for one in designs))
