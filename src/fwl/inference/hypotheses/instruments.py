"""Diagnostics for instruments: their strength, their agreement, and inference that survives their weakness."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fwl.errors import FwlError, NotEstimable, listing
from fwl.estimation.solve import Estimate, solve
from fwl.inference.covariance.cancelling import is_rounding
from fwl.inference.covariance.clustered import Clustered, cluster_levels, counted_parameters
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.covariance.reliable import covariance_of
from fwl.inference.distributions import check_share, f_critical
from fwl.inference.hypotheses.test import Test
from fwl.inference.hypotheses.wald import quadratic_form, restricted_variance, wald_test
from fwl.inference.scores import ScoreProduct, Scores
from fwl.linalg.select import select

# As a share of the observations.
_FEW_REGRESSORS = 0.05


@dataclass(frozen=True, repr=False)
class AndersonRubin(Test):
    """The Anderson-Rubin test. With one endogenous term, `conf_set` lists the intervals that it does not reject."""

    conf_set: tuple[tuple[float, float], ...] | None = None


class Stages:
    """The regressions around a two-stage estimate."""

    def __init__(self, estimate: Estimate, estimator: Estimator) -> None:
        if estimate.instruments is None:
            raise FwlError("This needs a model with instruments, such as 'y ~ x + [d ~ z]'.")
        self.estimate, self.estimator, self.design = estimate, estimator, estimate.design
        self.instruments = estimate.instruments
        self.excluded = [column for column in self.instruments if column not in estimate.regressors]
        self.endogenous = [column for column in estimate.regressors if column not in self.instruments]

    def _reduced(self, outcome: int | np.ndarray) -> Estimate:
        """A regression on all the instruments that reports the excluded ones."""
        reduced = solve(self.design, outcome, self.instruments, self.excluded)
        if reduced.df_resid <= 0:
            raise FwlError("The first stage has no residual degrees of freedom. Use fewer instruments.")
        return reduced

    def _explained(self, reduced: Estimate) -> float:
        """The sum of squares that the excluded instruments account for."""
        lengths = np.linalg.norm(reduced.loadings, axis=1)
        coordinates = np.linalg.lstsq(reduced.loadings / lengths[:, None], reduced.coefficients / lengths)[0]
        return float(coordinates @ coordinates)

    @cached_property
    def strength(self) -> list[dict[str, Any]]:
        """A row per endogenous term: the first stage's F statistics."""
        rows, count = [], len(self.excluded)
        for column in self.endogenous:
            first = self._reduced(column)
            explained, covariance = self._explained(first), self.estimator.compute(Scores.of(first))
            noise = float(np.trace(np.linalg.solve(first.bread, covariance.matrix))) if first.rss else 0.0
            row = {
                "term": self.design.columns[column].name,
                "f": _ratio(explained / count, first.rss / first.df_resid),
                "df_num": count,
                "df_den": first.df_resid,
                "robust_f": self._robust_f(first, covariance),
                "effective_f": _ratio(explained, noise),
                "conditional_f": self._conditional_f(column),
                "partial_r2": explained / (explained + first.rss),
            }
            rows.append(row)
        joint_f = self._kleibergen_paap_f() if len(rows) > 1 else None
        return [row | {"kleibergen_paap_f": row["robust_f"] if joint_f is None else joint_f} for row in rows]

    def _robust_f(self, first: Estimate, covariance: Covariance) -> float:
        """The Wald statistic over the number of instruments; NaN if the covariance cannot support that many."""
        if not first.rss:
            return np.inf
        # Another group's instrument has neither a coefficient nor a variance in this group's first stage.
        classical = first.bread.diagonal() * first.rss / first.df_resid
        idle = is_rounding(covariance.matrix.diagonal(), classical) & is_rounding(first.coefficients**2, classical)
        active = np.flatnonzero(~idle)
        variance = covariance.matrix[np.ix_(active, active)]
        try:
            return quadratic_form(first.coefficients[active], variance, covariance) / len(self.excluded)
        except NotEstimable:
            return np.nan

    def _conditional_f(self, column: int) -> float:
        """Sanderson and Windmeijer's F: the strength that is left once the other endogenous terms have had theirs."""
        others = [other for other in self.estimate.regressors if other != column]
        left = self._reduced(solve(self.design, column, others, [], self.instruments).residual)
        spare = len(self.excluded) - len(self.endogenous) + 1
        return _ratio(self._explained(left) / spare, left.rss / left.df_resid)

    def _weakest_link(self) -> tuple[np.ndarray, np.ndarray]:
        """The smallest canonical correlation of endogenous terms and instruments, both net of the exogenous terms.

        Returns that combination of the endogenous terms, and as columns the directions among the instruments that
        the stronger combinations do not use. These are coordinates in the basis of `_reduced`.
        """
        r, count = self.design.factor.r, len(self.endogenous)
        exogenous = [column for column in self.instruments if column not in self.excluded]
        net = np.column_stack([solve(self.design, column, exogenous, []).residual for column in self.endogenous])
        orthonormal, triangle = np.linalg.qr(r @ net)
        excluded = self._reduced(self.endogenous[0]).basis[:, len(exogenous) :]
        directions, _, combinations = np.linalg.svd((r @ excluded).T @ orthonormal)
        spare = np.pad(directions[:, count - 1 :], ((len(exogenous), 0), (0, 0)))
        return net @ np.linalg.solve(triangle, combinations[-1]), spare

    def _kleibergen_paap_f(self) -> float:
        """The rk Wald statistic over the number of excluded instruments."""
        weakest, spare = self._weakest_link()
        reduced, r = self._reduced(weakest), self.design.factor.r
        moments = (r @ reduced.basis @ spare).T @ (r @ weakest)
        link = replace(reduced, reported=[], coefficients=moments, loadings=spare.T)
        return self._robust_f(link, self.estimator.compute(Scores.of(link)))

    def underidentification(self) -> Test:
        """Anderson's canonical correlation test under iid errors, and otherwise Kleibergen and Paap's rk LM test."""
        self._endogenous_names()
        weakest, spare = self._weakest_link()
        statistic, label, notes = self._score_statistic(weakest, self._reduced(weakest).basis @ spare)
        method = "Anderson LM test" if label == "iid" else f"Kleibergen-Paap rk LM test, {label}"
        null = "the instruments do not identify the endogenous terms"
        return Test(statistic, spare.shape[1], np.inf, null, method, notes)

    def endogeneity(self) -> Test:
        """The Wald test of the first stages' residuals, added to the least-squares regression of the outcome."""
        names, factor = self._endogenous_names(), self.design.factor
        plain = solve(self.design, self.estimate.outcome, self.estimate.regressors, [])
        controls = np.column_stack([self._reduced(column).residual for column in self.endogenous])
        controls -= plain.basis @ ((factor.r @ plain.basis).T @ (factor.r @ controls))
        chosen = select(factor.r @ controls, factor.noise @ np.abs(controls), range(len(names)))
        count = len(chosen.kept)
        if not count:
            raise NotEstimable(f"The instruments fit {listing(names)} exactly, so this is least squares already.")
        if plain.df_resid <= count or self.estimate.rss == 0:
            raise NotEstimable("The model fits the outcome exactly, so there is no error to test for endogeneity.")
        added = controls[:, chosen.kept] @ chosen.inverse
        coefficients = chosen.q.T @ (factor.r @ plain.residual)
        residual = plain.residual - added @ coefficients
        # Given the regressors, each residual is a combination of the instruments. As many of those count in the rank.
        augmented = replace(
            plain,
            regressors=plain.regressors + self.excluded[:count],
            reported=[self.endogenous[position] for position in chosen.kept],
            coefficients=coefficients,
            residual=residual,
            basis=np.hstack([plain.basis, added]),
            loadings=np.eye(count, len(plain.regressors) + count, len(plain.regressors)),
            rss=float(np.square(factor.r @ residual).sum()),
        )
        covariance = covariance_of(augmented, self.estimator)
        null = f"{listing(names)} {'are' if len(names) > 1 else 'is'} exogenous"
        test = wald_test(augmented, self.estimator, covariance, null)
        return replace(test, method=f"Wu-Hausman test, {covariance.label}")

    def _endogenous_names(self) -> list[str]:
        """The names of the endogenous columns, of which a test needs one at least."""
        if not self.endogenous:
            raise NotEstimable("No endogenous term is identified, so there is nothing to test.")
        return [self.design.columns[column].name for column in self.endogenous]

    def overidentification(self) -> Test:
        """Sargan's test under iid errors, and otherwise Hansen's J under the fit's kind of covariance."""
        spare, estimate, r = len(self.excluded) - len(self.endogenous), self.estimate, self.design.factor.r
        if not spare:
            raise FwlError("The model is exactly identified, so there is nothing to test. That needs more instruments.")
        if estimate.rss == 0:
            raise NotEstimable("The model fits the outcome exactly, so there is no error to test the instruments on.")
        whole = self._reduced(estimate.outcome).basis
        # The directions among the instruments that the estimate does not use.
        unused = whole @ np.linalg.svd((r @ whole).T @ (r @ estimate.basis))[0][:, -spare:]
        statistic, label, notes = self._score_statistic(estimate.residual, unused)
        method = "Sargan test" if label == "iid" else f"Hansen J test, {label}"
        return Test(statistic, spare, np.inf, "all the instruments are uncorrelated with the error", method, notes)

    def _score_statistic(self, residual: np.ndarray, directions: np.ndarray) -> tuple[float, str, tuple[str, ...]]:
        """The chi-squared statistic that a residual is unrelated to some orthonormal combinations of the instruments.

        Returns it with the covariance's label and notes.
        """
        r, identity = self.design.factor.r, np.eye(directions.shape[1])
        scores = replace(
            Scores.of(self.estimate),
            products=(ScoreProduct(residual, directions),),
            bread=identity,
            rss=float(np.square(r @ residual).sum()),
        )
        estimator = self._settled(residual).without_leverage
        covariance = estimator.compute(scores)
        variance, notes = restricted_variance(covariance, identity)
        statistic = quadratic_form((r @ directions).T @ (r @ residual), variance / covariance.factor, covariance)
        return statistic * (1 - self._spent_observations(estimator) / self.estimate.nobs), covariance.label, notes

    def _settled(self, residual: np.ndarray) -> Estimator:
        """One estimator for the products of a residual with all the excluded instruments."""
        if not self.estimator.times:
            return self.estimator
        return self.estimator.settled(Scores.of(self._reduced(residual)))

    def _spent_observations(self, estimator: Estimator) -> int:
        """What a score test takes off N, since each parameter shrinks the residuals.

        That is the rank of the absorbed effects and of categories, less that of effects nested in a cluster. The
        textbook statistic ignores other regressors, and so does this one while they are few.
        """
        estimate, design = self.estimate, self.design
        categories = sum(bool(design.columns[column].lookups) for column in estimate.regressors)
        # A category's base level is the intercept, which an absorbed effect would count too.
        levels = design.absorbed_rank + (categories + len(design.constant) if categories else 0)
        spent = levels if estimate.rank - levels <= _FEW_REGRESSORS * estimate.nobs else estimate.rank
        if isinstance(estimator, Clustered):
            clusters = cluster_levels(design.sample, estimator.keys)
            spent -= estimate.rank - counted_parameters(Scores.of(estimate), clusters)
        return spent

    def anderson_rubin(self, values: ArrayLike, level: float) -> AndersonRubin:
        """The test that the endogenous terms have these coefficients."""
        names, alpha = self._endogenous_names(), 1 - check_share("level", level)
        try:
            null_values = np.broadcast_to(np.asarray_chkfinite(values, float), len(names))
        except (TypeError, ValueError):
            raise FwlError(f"value must be one number, or one for each of {listing(names)}.") from None
        outcome = self.estimate.outcome.copy()
        outcome[self.endogenous] = -null_values
        reduced, count = self._reduced(outcome), len(self.excluded)
        # The set needs one estimator at every value.
        estimator = self._settled(self.estimate.residual)
        covariance = covariance_of(reduced, estimator)
        null = ", ".join(f"{name} = {value:g}" for name, value in zip(names, null_values, strict=True))
        test = wald_test(reduced, estimator, covariance, null)
        intervals, notes = None, []
        if len(names) == 1:
            hotelling = 1.0 if covariance.term_df is None else (test.df_den + count - 1) / test.df_den
            intervals = self._accepted(count * hotelling * f_critical(alpha, count, test.df_den), estimator)
            shown = " and ".join(f"[{low:.4g}, {high:.4g}]" for low, high in intervals) or "empty"
            notes.append(f"{100 * level:g}% confidence set: {shown}")
        method = f"Anderson-Rubin test, {covariance.label}"
        return AndersonRubin(test.statistic, count, test.df_den, null, method, tuple(notes), intervals)

    def _accepted(self, bar: float, estimator: Estimator) -> tuple[tuple[float, float], ...]:
        """The exact set. Moments m are linear in the coefficient and their variance V is quadratic in it, so the edges
        solve det(bar V - m m') = 0, a quadratic eigenvalue problem."""
        from scipy.linalg import eigvals

        (column,), estimate = self.endogenous, self.estimate
        centre = float(estimate.coefficients[estimate.reported.index(column)])
        first = self._reduced(column)
        unit = np.sqrt(estimate.rss / (self._explained(first) + first.rss))

        def gap(step: float) -> np.ndarray:
            reduced = self._reduced(estimate.residual - step * unit * self.design.unit(column))
            scale = np.sqrt(reduced.bread.diagonal() * estimate.rss / estimate.df_resid)
            variance, repairs = restricted_variance(estimator.compute(Scores.of(reduced)), np.eye(len(scale)))
            if repairs or np.isnan(variance).any():
                raise NotEstimable(
                    "The Anderson-Rubin set is not defined under this covariance, which gives the instruments no "
                    "positive variance at some values. Use fewer instruments, or cluster in one way."
                )
            return (bar * variance - np.outer(reduced.coefficients, reduced.coefficients)) / scale / scale[:, None]

        if not estimate.rss:
            return ((centre, centre),)
        below, constant, above = gap(-1), gap(0), gap(1)
        linear, square = (above - below) / 2, (above + below) / 2 - constant
        zero, one = np.zeros(constant.shape), np.eye(len(constant))
        roots = eigvals(np.block([[zero, one], [-constant, -linear]]), np.block([[one, zero], [zero, square]]))
        edges = np.sort(roots[np.isfinite(roots) & (roots.imag == 0)].real)
        reach = 1 + 2 * np.abs(edges).max(initial=0)
        intervals: list[tuple[float, float]] = []
        for low, high in pairwise([-np.inf, *edges, np.inf]):
            step = (max(low, -reach) + min(high, reach)) / 2
            if np.linalg.eigvalsh(constant + step * linear + step**2 * square)[0] >= 0:
                intervals.append((float(centre + unit * low), float(centre + unit * high)))
        return tuple(intervals)


def _ratio(a: float, b: float) -> float:
    return a / b if b else np.inf
