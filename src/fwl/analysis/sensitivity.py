"""How strong an unobserved confounder would have to be, after Cinelli and Hazlett (2020)."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fwl.analysis.coefficients import coefficients_of, estimate_of
from fwl.analysis.derived import shorten
from fwl.analysis.names import Group, Names, groups_of, joined, others_than, regressor_of, require_least_squares
from fwl.errors import FwlError
from fwl.estimation.solve import solve
from fwl.inference.covariance.estimator import Iid
from fwl.inference.distributions import check_share, t_critical
from fwl.models.regress import Regression

Benchmarks = Names | Mapping[str, Names] | None
Multiples = float | Iterable[float]


class Confounding:
    """A confounder's strength is two partial R²: with the term, and with the outcome given the term."""

    def __init__(
        self,
        regression: Regression,
        term: str,
        benchmark: Benchmarks,
        multiples: Multiples,
        outcome_multiples: Multiples | None,
        q: float,
        alpha: float,
    ) -> None:
        require_least_squares(regression, "This sensitivity analysis")
        self.regression, self._column = regression, regressor_of(regression, term)
        estimate = estimate_of(regression, [self._column])
        if estimate.rss == 0:
            raise FwlError("The model fits the outcome exactly, so nothing is left for a confounder to explain.")
        self.term, self.outcome = estimate.names[0], regression.spec.outcome.name
        (self.q,), self.alpha = _positive("q", [q]), check_share("alpha", alpha)
        self.estimate, self.df = float(estimate.coefficients[0]), estimate.df_resid
        # Whatever the fit's covariance, the bias depends on the classical error: it stands for a ratio of norms.
        self._classical_error = math.sqrt(estimate.bread[0, 0] * estimate.rss / self.df)
        own = coefficients_of(regression, [self._column])
        self.std_error = float(own.errors[0])
        # The confounder costs one residual degree of freedom, but no cluster or period.
        adjusted_df = self.df - 1 if own.df[0] == self.df else own.df[0]
        self.critical_value = float(t_critical(1 - self.alpha, adjusted_df))
        self.notes: list[str] = []
        if not isinstance(regression.estimator, Iid):
            self.notes.append(
                f"Standard errors are the fit's, {regression.covariance.label}. A confounder is taken to change "
                "them by the factor by which it changes classical ones."
            )
        on_term = _positive("multiples", multiples)
        on_outcome = on_term if outcome_multiples is None else _positive("outcome_multiples", outcome_multiples)
        if len(on_term) != len(on_outcome):
            raise FwlError("multiples and outcome_multiples must be equally long, as they are taken in pairs.")
        self.bounds = [
            bound
            for group in self._benchmarks(benchmark)
            for bound in self._bounds(group, list(zip(on_term, on_outcome, strict=True)))
        ]

    @property
    def _f(self) -> float:
        return abs(self.estimate) / self._classical_error / math.sqrt(self.df)

    @property
    def partial_r2(self) -> float:
        """The term's partial R² with the outcome. A confounder that explained all that is left of the outcome would
        need this partial R² with the term to remove the estimate."""
        return self._f**2 / (1 + self._f**2)

    @property
    def robustness_value(self) -> float:
        """The partial R², with both the term and the outcome, at which a confounder removes the share `q`."""
        return _equal_strength(self.q * self._f)

    @property
    def robustness_value_alpha(self) -> float:
        """The strength at which a confounder ends significance at size `alpha`; NaN if there is no interval."""
        margin = self.critical_value * self.std_error
        if self.df < 2 or math.isnan(margin):
            return math.nan
        f, critical = self.q * self._f, margin / self._classical_error / math.sqrt(self.df - 1)
        if f > critical and f * critical > 1:  # a weaker tie to the outcome then does more harm than an equal one
            return (f**2 - critical**2) / (1 + f**2)
        return _equal_strength(max(f - critical, 0.0))

    def adjusted(self, r2_term: ArrayLike, r2_outcome: ArrayLike) -> tuple[Any, Any]:
        """The estimate and its standard error, had a confounder this strong that inflates it been included."""
        try:
            term, outcome = np.broadcast_arrays(np.asarray(r2_term, float), np.asarray(r2_outcome, float))
        except (TypeError, ValueError):
            raise FwlError("r2_term and r2_outcome must be numbers, or arrays of the same shape.") from None
        if ((term < 0) | (term >= 1) | (outcome < 0) | (outcome > 1)).any():
            raise FwlError("A partial R² lies between 0 and 1, and that with the term must be below 1.")
        bias = self._classical_error * np.sqrt(self.df * outcome * term / (1 - term))
        freedom = self.df / (self.df - 1) if self.df > 1 else math.nan
        error = self.std_error * np.sqrt((1 - outcome) / (1 - term) * freedom)
        return self.estimate - math.copysign(1, self.estimate) * bias, error

    def _benchmarks(self, benchmark: Benchmarks) -> list[Group]:
        if benchmark is None or isinstance(benchmark, Mapping):
            return groups_of(self.regression, benchmark) if benchmark else []
        return [
            joined(groups_of(self.regression, one))
            for one in (benchmark if isinstance(benchmark, list | tuple) else [benchmark])
        ]

    def _strength(self, group: Group) -> tuple[float, float]:
        """A benchmark's own two partial R²."""
        regression, column = self.regression, self._column
        if column in group.columns:
            raise FwlError(f"'{self.term}' cannot be its own benchmark. Name another term, control or effect.")
        base = [c for c, parts in regression.estimate.dependent.items() if column in parts]
        short = shorten(regression.design, group.effects)
        rest = short.regressors([c for c in regression.roles.exogenous if c not in (*group.columns, *base, column)])
        (position,) = short.positions([column])
        outcome = solve(short.design, short.outcome, [*rest, position], [])
        if outcome.rank >= regression.estimate.rank:
            raise FwlError(f"The rest of the model spans '{group.name}', so it has no strength to compare with.")
        term = solve(regression.design, column, others_than(regression, [column]), []).rss
        shares = term / solve(short.design, position, rest, []).rss, regression.estimate.rss / outcome.rss
        return max(1 - shares[0], 0.0), max(1 - shares[1], 0.0)

    def _bounds(self, group: Group, multiples: list[tuple[float, float]]) -> list[dict[str, Any]]:
        own_term, own_outcome = self._strength(group)
        rows, impossible, capped = [], [], []
        for k_term, k_outcome in multiples:
            times = f"{k_term:g}x" if k_term == k_outcome else f"{k_term:g}x/{k_outcome:g}x"
            term, outcome = k_term * own_term / (1 - own_term), math.nan
            if term < 1:
                # Given the term, the confounder and the benchmark are correlated even if they are not otherwise.
                shared = term * own_term / (1 - k_term * own_term)
                outcome = (k_outcome**0.5 + shared**0.5) ** 2 / (1 - shared) * own_outcome / (1 - own_outcome)
                if outcome > 1:
                    capped.append(times)
                outcome = min(outcome, 1.0)
            else:
                term = math.nan
                impossible.append(times)
            estimate, error = map(float, self.adjusted(term, outcome))
            margin = self.critical_value * error
            figures = {"r2_term": term, "r2_outcome": outcome, "estimate": estimate, "std_error": error}
            interval = {"conf_low": estimate - margin, "conf_high": estimate + margin}
            rows.append({"bound": f"{times} {group.name}"} | figures | interval)
        if impossible:
            self.notes.append(
                f"No confounder can be {', '.join(impossible)} as strong as '{group.name}': beyond "
                f"{(1 - own_term) / own_term:.3g}x it would explain more than all that is left of '{self.term}'."
            )
        if capped:
            self.notes.append(f"At {', '.join(capped)} '{group.name}', a confounder explains all of the outcome.")
        return rows

    def columns_of_table(self) -> dict[str, list[Any]]:
        """A row per benchmark and multiple, as plain lists."""
        names = ("bound", "r2_term", "r2_outcome", "estimate", "std_error", "conf_low", "conf_high")
        return {name: [row[name] for row in self.bounds] for name in names}


def _equal_strength(f: float) -> float:
    return 2 * f / (f + math.sqrt(f**2 + 4))


def _positive(name: str, given: Any) -> list[float]:
    values = list(given) if isinstance(given, Iterable) else [given]
    if not values or not all(isinstance(value, Real) and 0 < float(value) < math.inf for value in values):
        raise FwlError(f"{name} must be above zero, not {values[0] if len(values) == 1 else given!r}.")
    return [float(value) for value in values]
