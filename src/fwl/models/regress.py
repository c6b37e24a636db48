"""Least squares and two-stage least squares."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fwl.checks import described
from fwl.columns.level_terms import LevelTerm
from fwl.data.sources.opening import as_literal
from fwl.errors import FwlError, listing, unknown, warn
from fwl.estimation.design import Design
from fwl.estimation.identify import ModelEstimate
from fwl.estimation.level_checks import estimate_with_levels, reported_level_terms
from fwl.estimation.roles import Roles, build_design
from fwl.estimation.solve import Estimate
from fwl.estimation.variation import has_constant, total_squares
from fwl.formula.code_text import as_spaced_in
from fwl.formula.parse import parse_model
from fwl.formula.spec import Spec
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.covariance.reliable import covariance_of
from fwl.inference.hypotheses.instruments import Stages
from fwl.inference.hypotheses.restrictions import read_restrictions
from fwl.inference.hypotheses.test import Test
from fwl.inference.hypotheses.wald import restriction_test
from fwl.inference.shared_covariances import Precomputed
from fwl.inference.table import CoefficientTable
from fwl.models.model_sample import SampleOptions, model_sample
from fwl.sample.sample import Sample
from fwl.threads import single_blas


@dataclass(frozen=True)
class Regression:
    """All that a fit knows."""

    spec: Spec
    model: ModelEstimate
    estimator: Estimator
    covariance: Covariance

    @property
    def estimate(self) -> Estimate:
        """The coefficients that are identified, and what makes their residuals and scores."""
        return self.model.estimate

    @property
    def design(self) -> Design:
        """The columns and rows."""
        return self.model.estimate.design

    @property
    def roles(self) -> Roles:
        """What each of the design's columns is in this model."""
        return self.model.roles

    @property
    def terms(self) -> list[str]:
        """The reported terms."""
        return self.model.terms

    @cached_property
    def level_terms(self) -> list[LevelTerm]:
        """The reported i() terms. A level that is not identified is no base, and is among `model.dropped`."""
        return reported_level_terms(self.model)

    @cached_property
    def _bases(self) -> list[str]:
        return [level.name for term in self.level_terms for level in term.levels if level.is_base]

    @cached_property
    def stages(self) -> Stages:
        """The diagnostics of a model with instruments."""
        return Stages(self.estimate, self.estimator)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.estimate.names)}

    def position(self, term: str) -> int:
        """Where a term is among the estimate's coefficients."""
        if not isinstance(term, str):
            raise FwlError(f"Name one term as text, not {described(term)}.")
        if term in self._positions:
            return self._positions[term]
        term = as_spaced_in(term, self.terms)
        if term in self.model.dropped:
            raise FwlError(f"'{term}' has no coefficient: it is {self.model.dropped[term]}.")
        if term in self._bases:
            raise FwlError(f"'{term}' has no coefficient: it is a reference level, which the others are compared with.")
        if term not in self.terms:
            raise unknown("reported term", term, self.terms)
        return self._positions[term]

    def test(self, restrictions: str | Sequence[str]) -> Test:
        """The Wald test of restrictions written as text."""
        groups: dict[str, list[str]] = {}
        for column in (self.design.columns[j] for j in self.estimate.reported):
            if column.term is not None:
                groups.setdefault(column.term.name, []).append(column.name)
        groups |= {name: [name] for name in (*self.terms, *self.model.dropped, *self._bases)}
        matrix, values, null = read_restrictions(
            restrictions,
            groups,
            self.level_terms,
            identified=self._positions,
            position=self.position,
            size=len(self.estimate.reported),
        )
        return restriction_test(self.estimate, self.estimator, self.covariance, matrix, values, null)

    def by_term(self, values: Any) -> np.ndarray:
        """A number, vector or matrix over the identified terms, over all terms."""
        found = np.array([term not in self.model.dropped for term in self.terms], bool)
        axes = max(np.ndim(values), 1)
        whole = np.full((len(found),) * axes, np.nan)
        whole[np.ix_(*[found] * axes)] = values
        return whole

    @cached_property
    def table(self) -> CoefficientTable:
        """A row for each reported term, identified or not."""
        return CoefficientTable.of(self.estimate, self.covariance).select(self.terms)

    @property
    def r2(self) -> float:
        """The share of the outcome's variation that the whole model explains."""
        return self._explained(total_squares(self.estimate, self.roles.outcome))

    @property
    def r2_adjusted(self) -> float:
        """R² corrected for the rank of the whole design."""
        return 1 - (1 - self.r2) * (self.estimate.nobs - has_constant(self.estimate)) / self.estimate.df_resid

    @property
    def r2_within(self) -> float:
        """The share explained of the variation that the effects and any intercept leave; NaN without effects."""
        design = self.design
        within = design.factor.r[len(design.constant) :, self.roles.outcome]
        return self._explained(np.square(within).sum()) if design.effects else np.nan

    def _explained(self, total: float) -> float:
        varies = total > self.design.factor.noise[self.roles.outcome] ** 2
        return float(1 - self.estimate.rss / total) if varies else np.nan


def infer(spec: Spec, model: ModelEstimate, estimator: Estimator, computed: Covariance | None = None) -> Regression:
    """Add a covariance to a model, and tell the user what it has to say. The estimator may have `computed` it."""
    covariance = covariance_of(model.estimate, estimator if computed is None else Precomputed(estimator, computed))
    for note in covariance.notes:
        warn(note)
    return Regression(spec, model, estimator, covariance)


def fit_regression(
    formula: str,
    data: Any,
    estimator: Estimator,
    options: SampleOptions,
    *,
    controls: str | Iterable[str] | None = None,
) -> Regression:
    """Parse the formula, fix the sample, sweep and factor the columns, solve, and compute the covariance."""
    spec = parse_model(formula, as_literal(controls, data))
    sample = model_sample(spec, data, estimator, options)
    with blas_for(sample):
        model = estimate_with_levels(*build_design(spec, sample))
    return finished(spec, model, estimator)


def blas_for(sample: Sample) -> AbstractContextManager[None]:
    """Hold BLAS to one thread while a sample's columns are swept, if they are enough to wake it."""
    rules = sample.rules
    # Several effects give BLAS matrices by level, which wake it however few the rows are.
    return single_blas(np.inf if len(rules.effects) > 1 else sample.size * (len(rules.numbers) + len(rules.terms)))


def finished(spec: Spec, model: ModelEstimate, estimator: Estimator, computed: Covariance | None = None) -> Regression:
    """The last steps of a fit, after which the caller has control of the data again."""
    _warn_of_dropped_terms(model)
    regression = infer(spec, model, estimator, computed)
    has_constant(model.estimate)  # this may read rows, which a summary must never need to
    model.estimate.design.sample.exposed = True
    return regression


def _warn_of_dropped_terms(model: ModelEstimate) -> None:
    lost = [term for term in model.terms if term in model.dropped]
    if lost:
        causes = "; ".join(f"'{term}' is {model.dropped[term]}" for term in lost[:3])
        more = f"; likewise {listing(lost[3:])}" if lost[3:] else ""
        parts = {part for column in model.roles.focal for part in model.estimate.dependent.get(column, ())}
        shared = not parts.isdisjoint(model.estimate.reported)
        effect = " The terms that make it up now carry its effect too." if shared else ""
        warn(f"Not identified, so reported as NaN: {causes}{more}.{effect}")
