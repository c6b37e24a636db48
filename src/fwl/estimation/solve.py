"""Least squares and two-stage least squares among a design's columns. No row is read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.estimation.design import Design
from fwl.linalg.select import select


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """One regression. With Z for the swept, weighted columns, its parts are combinations of Z's columns."""

    design: Design
    outcome: np.ndarray  # Z @ outcome is the weighted outcome
    regressors: list[int]  # those that were kept
    dependent: dict[int, list[int]]  # those that were not, with the kept ones that make them up
    reported: list[int]  # the kept ones that `coefficients` is about
    coefficients: np.ndarray
    residual: np.ndarray  # Z @ residual are the weighted residuals
    basis: np.ndarray  # Z @ basis is an orthonormal basis of the regressors; for IV, of their fitted values
    loadings: np.ndarray  # coefficients = loadings @ (Z @ basis)' outcome
    rss: float  # 0 if the fit is exact up to rounding
    instruments: list[int] | None  # the kept instruments, exogenous regressors included
    contrasts: np.ndarray | None = None  # after `combined`: coefficients = contrasts @ those of the design's columns
    # If the coefficients hold means of the levels of one absorbed effect, as an average over strata does: by level,
    # what is added to each of its rows' influence. Under clustering, the levels must not all be nested.
    by_level: np.ndarray | None = None

    @property
    def names(self) -> list[str]:
        """The names of the reported columns."""
        return [self.design.columns[column].name for column in self.reported]

    @property
    def outcome_column(self) -> int:
        """The outcome's position among the design's columns; for a combination of them, that of the last."""
        return int(np.flatnonzero(self.outcome)[-1])

    @property
    def influence(self) -> np.ndarray:
        """Z @ influence holds each row's weight in each coefficient, apart from `by_level`."""
        return self.basis @ self.loadings.T

    @property
    def bread(self) -> np.ndarray:
        """The coefficients' covariance if the errors were independent with variance one."""
        bread, effects = self.loadings @ self.loadings.T, self.design.swept.effects
        if self.by_level is not None and effects is not None:
            bread += (self.by_level.T * effects.masses) @ self.by_level
        return bread

    @property
    def nobs(self) -> int:
        """The number of observations."""
        return self.design.sample.nobs

    @property
    def rank(self) -> int:
        """The rank of the whole design, absorbed effects included."""
        return len(self.regressors) + self.design.absorbed_rank

    @property
    def df_resid(self) -> int:
        """Observations less the rank."""
        return self.nobs - self.rank

    def only(self, rows: Sequence[int] | np.ndarray) -> Estimate:
        """This regression, reporting only the coefficients at some positions."""
        assert self.by_level is None
        reported = [self.reported[row] for row in rows]
        return replace(self, reported=reported, coefficients=self.coefficients[rows], loadings=self.loadings[rows])

    def combined(self, matrix: np.ndarray) -> Estimate:
        """This regression, with `matrix @ coefficients` as its coefficients. They belong to no column."""
        assert self.by_level is None
        if self.contrasts is None:
            contrasts = np.zeros((len(matrix), len(self.residual)))
            contrasts[:, self.reported] = matrix
        else:
            contrasts = matrix @ self.contrasts
        coefficients, loadings = matrix @ self.coefficients, matrix @ self.loadings
        return replace(self, reported=[], coefficients=coefficients, loadings=loadings, contrasts=contrasts)

    def in_full(self) -> Estimate:
        """This regression, reporting every regressor."""
        return solve(self.design, self.outcome, self.regressors, self.regressors, self.instruments)


def solve(
    design: Design,
    outcome: int | np.ndarray,
    regressors: Sequence[int],
    report: Sequence[int],
    instruments: Sequence[int] | None = None,
) -> Estimate:
    """Regress a column, or a combination of columns, on others. A regressor that earlier ones span is left out.

    The constant, if the design has one, must come first among the regressors and the instruments.
    """
    r, noise = design.factor.r, design.factor.noise
    target = design.unit(outcome) if isinstance(outcome, int) else outcome
    space = chosen = design.factor.select(regressors if instruments is None else instruments)
    basis = np.zeros((len(r), len(space.kept)))
    basis[space.kept] = space.inverse
    q = space.q
    if instruments is not None:
        chosen = select(space.q.T @ r, noise, regressors)
        basis, q = basis @ chosen.q, q @ chosen.q
    slopes = chosen.inverse @ (q.T @ (r @ target))
    residual = target.copy()
    residual[chosen.kept] -= slopes
    left = r @ residual if instruments is not None else r @ target - q @ (q.T @ (r @ target))
    rss = float(left @ left)
    place = {column: i for i, column in enumerate(chosen.kept)}
    reported = [column for column in report if column in place]
    rows = [place[column] for column in reported]
    coefficients, loadings = slopes[rows], chosen.inverse[rows]
    if design.constant and design.constant[0] in reported:
        # The columns were centred, which moves the intercept and nothing else.
        centres, row = design.swept.reader.centres, reported.index(design.constant[0])
        coefficients[row] += centres @ target - centres[chosen.kept] @ slopes
        loadings[row] -= centres[chosen.kept] @ chosen.inverse
    exact = rss <= (noise @ np.abs(residual)) ** 2
    return Estimate(
        design=design,
        outcome=target,
        regressors=chosen.kept,
        dependent=chosen.dependent,
        reported=reported,
        coefficients=coefficients,
        residual=residual,
        basis=basis,
        loadings=loadings,
        rss=0.0 if exact else rss,
        instruments=None if instruments is None else space.kept,
    )
