"""The routes to one coefficient: those that the theorem allows, and the usual wrong turns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fwl.analysis.cloud import Cloud, Line, cloud_of
from fwl.analysis.coefficients import estimate_of
from fwl.analysis.derived import combination_columns
from fwl.analysis.names import others_than, regressor_of, require_least_squares
from fwl.analysis.partial import PartialRegression
from fwl.columns.column import CONSTANT, Column
from fwl.errors import FwlError
from fwl.estimation.design import design_of
from fwl.estimation.solve import Estimate, solve
from fwl.estimation.variation import has_constant, total_squares
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.covariance.hetero import Hetero
from fwl.inference.covariance.reliable import covariance_of
from fwl.models.regress import Regression

# Two routes agree if they differ by less than this share of what is left of the outcome.
_SAME = 1e-8


@dataclass(frozen=True)
class Route:
    """What one way of running the regression reports."""

    slope: float
    std_error: float
    df: int
    same_slope: bool
    same_residuals: bool
    intercept: float


class Routes:
    """Each route, run as a regression of its own on the fit's rows, under the fit's kind of covariance."""

    def __init__(self, regression: Regression, term: str) -> None:
        require_least_squares(regression, "Explaining a coefficient by partialling out")
        design, column = regression.design, regressor_of(regression, term)
        self.regression, self.term = regression, design.columns[column].name
        self.partial = partial = PartialRegression(regression, self.term)
        residuals = combination_columns(design, {"rx": partial.x_combinations[:, 0], "ry": partial.y_combination})
        weighted = design.sample.rules.weight is not None
        columns = [design.columns[column], *residuals, *(_unweighted_residuals(regression, column) if weighted else [])]
        constant = [CONSTANT] if has_constant(regression.estimate) else []
        simple = design_of(design.sample, [*constant, *columns, design.columns[regression.roles.outcome]], ())
        x, rx, ry, *unweighted, y = range(len(constant), len(simple.columns))
        self._design, self._x, self._rx, self._ry, one = simple, x, rx, ry, simple.constant
        self._runs = {
            "both_naive_df": solve(simple, ry, [rx], [rx]),
            "outcome_only": solve(simple, ry, [*one, x], [*one, x]),
            "regressor_only": solve(simple, y, [*one, rx], [*one, rx]),
        }
        if weighted:
            self._runs["unweighted_partialling"] = solve(simple, unweighted[1], unweighted[:1], unweighted[:1])
        self.routes = self._routes()

    def _routes(self) -> dict[str, Route]:
        full, estimate = self.partial.coefficients, self.regression.estimate
        slope, error, r = float(full.estimates[0]), float(full.errors[0]), self._design.factor.r
        residuals, noise = r[:, self._ry] - slope * r[:, self._rx], self._design.factor.noise[-1]
        tolerance = _SAME * np.linalg.norm(r[:, self._ry]) + noise
        full_route = Route(slope, error, estimate.df_resid, same_slope=True, same_residuals=True, intercept=np.nan)
        routes = {"full": full_route}
        for name, run in self._runs.items():
            covariance = _covariance(run, self.regression.estimator)
            route = Route(
                slope=float(run.coefficients[-1]),
                std_error=np.nan if covariance is None else float(np.sqrt(covariance.matrix[0, 0])),
                df=run.df_resid,
                same_slope=bool(abs(run.coefficients[-1] - slope) * np.linalg.norm(r[:, self._rx]) <= tolerance),
                same_residuals=bool(np.linalg.norm(r @ run.residual - residuals) <= tolerance),
                intercept=float(run.coefficients[0]) if len(run.coefficients) > 1 else 0.0,
            )
            if name == "both_naive_df":
                # The short regression has the full model's scores. It needs only that model's corrections.
                if covariance is not None and _has_one_factor(self.regression.estimator, covariance):
                    error = route.std_error * float(np.sqrt(self.regression.covariance.factor / covariance.factor))
                routes["both"] = replace(route, std_error=error, df=estimate.df_resid)
            routes[name] = route
        return routes

    def columns_of_table(self) -> dict[str, list[Any]]:
        """A row per route, as plain lists."""
        names = ("slope", "std_error", "df", "same_slope", "same_residuals", "intercept")
        return {"route": list(self.routes)} | {n: [getattr(r, n) for r in self.routes.values()] for n in names}

    def robust_errors(self, kinds: tuple[str, ...]) -> dict[str, list[Any]]:
        """Heteroskedasticity-robust errors of the full model and of the short regression on its own."""
        full, short = estimate_of(self.regression, self.partial.columns), self._runs["both_naive_df"]
        table: dict[str, list[Any]] = {"vcov": [kind.upper() for kind in kinds], "full": [], "residualised": []}
        for name, run, plain in zip(("full", "residualised"), (full, short), self._hc0, strict=True):
            for kind in kinds:
                if kind in ("hc0", "hc1"):
                    table[name].append(plain * float(np.sqrt(run.nobs / run.df_resid if kind == "hc1" else 1.0)))
                else:
                    table[name].append(_error(run, kind))
        pairs = zip(table["full"], table["residualised"], strict=True)
        return table | {"same": [None if np.isnan(a - b) or not a else bool(abs(a - b) <= _SAME * a) for a, b in pairs]}

    @cached_property
    def _hc0(self) -> tuple[float, float]:
        full = estimate_of(self.regression, self.partial.columns)
        return _error(full, "hc0"), _error(self._runs["both_naive_df"], "hc0")

    def cloud(self, route: str, label: str | None = None) -> Cloud:
        """The picture of `outcome_only` or of `both`."""
        design, slope = self._design, self.routes[route].slope
        r, y = design.factor.r, design.unit(self._ry)
        if route == "both":
            line = Line(design.unit(self._rx), y, slope)
            return cloud_of(design, line, np.square(r[:, self._rx]).sum(), label=label)
        x, mean = design.unit(self._x), 0.0
        if design.constant:  # the column was centred; the picture shows it as it is
            x[0] = design.swept.reader.centres[self._x]
            mean = x[0] + r[0, self._x] / r[0, 0]
        return cloud_of(design, Line(x, y, slope, mean), total_squares(self._runs[route], self._x), label=label)


def _covariance(run: Estimate, estimator: Estimator) -> Covariance | None:
    """That of the slope alone; None where the route has no degrees of freedom."""
    return covariance_of(run.only([-1]), estimator) if run.df_resid > 0 else None


def _has_one_factor(estimator: Estimator, covariance: Covariance) -> bool:
    """Whether the small-sample correction is a single number: not by leverage, nor that of two estimators."""
    is_extended = covariance.adaptive and covariance.term_df is not None
    return estimator.without_leverage == estimator and not is_extended


def _error(run: Estimate, kind: str) -> float:
    if kind in ("hc2", "hc3") and run.design.sample.streamed:
        return np.nan
    try:
        return float(np.sqrt(covariance_of(run, Hetero(kind)).matrix[0, 0]))
    except FwlError:
        if kind == "hc0":
            raise
        return np.nan  # the exact leverage does not fit in memory


def _unweighted_residuals(regression: Regression, column: int) -> list[Column]:
    """The term and the outcome net of the rest, on the fit's rows but without its weights."""
    design = regression.design
    plain = design_of(design.sample.with_weights(None), design.columns, design.effects)
    others = others_than(regression, [column])
    x, y = (solve(plain, target, others, []).residual for target in (column, regression.roles.outcome))
    return combination_columns(plain, {"unweighted rx": x, "unweighted ry": y})
