"""Each row's outcome less its untreated outcome, as a regression on the comparison rows gives it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fwl.data.sources.source import MemorySource
from fwl.estimation.design import Design
from fwl.estimation.free_parts import FreeParts
from fwl.estimation.roles import build_design
from fwl.estimation.solve import Estimate, solve
from fwl.formula.spec import Absorbed, Spec
from fwl.formula.variable import column
from fwl.kernels.layout import Dummies
from fwl.projection.effects import Effects
from fwl.projection.sweep import rows_of
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.sample import Sample


@dataclass(frozen=True, eq=False, kw_only=True)
class Counterfactual:
    """A model of the untreated outcome. Both partitions hold all of a sample's rows, coded by the fit's levels."""

    estimate: Estimate  # of the controls
    fitted: np.ndarray | None  # the rows that it was fitted on; None if all
    actual: SamplePartition
    untreated: SamplePartition  # the rows as they would be without treatment
    unseen: np.ndarray  # the rows that have a level which the fit lacks

    @property
    def design(self) -> Design:
        """The controls and the outcome, net of the effects."""
        return self.estimate.design

    @property
    def effects(self) -> Effects:
        """The absorbed effects."""
        assert self.design.swept.effects is not None
        return self.design.swept.effects

    @property
    def dummies(self) -> Dummies:
        """The effects' dummies in the rows as they would be without treatment."""
        return self.effects.layout.dummies(self.untreated)

    def swept(self, combination: np.ndarray) -> np.ndarray:
        """A combination of the columns, less their effects without treatment."""
        return rows_of(self.design.swept.reader, self.untreated, combination, self.design.sample.threads)

    @cached_property
    def gaps(self) -> np.ndarray:
        """Each row's outcome less its untreated outcome. In a comparison row that is the residual."""
        return self.swept(self.estimate.residual)

    def unidentified(self) -> np.ndarray:
        """The rows whose untreated outcome the fit does not pin down."""
        return self.unseen | FreeParts(self.estimate).unidentified(self.design.swept.reader, self.untreated)


def fit_on_rows(spec: Spec, sample: Sample, fitted: np.ndarray) -> Counterfactual:
    """Fit the untreated outcome on some rows alone."""
    smaller = sample.where(lambda _: fitted, (), reason="treated")
    estimate = _estimate(spec, smaller)
    whole, untreated = sample.partition(), _same_rows(sample)
    unseen = np.zeros(sample.size, bool)
    for levels in _levels_of(estimate.design):
        (all_levels,) = sample.levels([levels.key])
        code_in_fit = np.full(all_levels.size, -1, np.int32)
        code_in_fit[whole.codes(all_levels)[fitted]] = smaller.partition().codes(levels)
        codes = whole.codes(all_levels)
        if not np.array_equal(code_in_fit, np.arange(all_levels.size)):
            codes = code_in_fit.take(codes)
            unseen |= codes < 0
            codes = np.maximum(codes, 0)
        untreated.set_codes(levels, codes)
    return Counterfactual(estimate=estimate, fitted=fitted, actual=untreated, untreated=untreated, unseen=unseen)


def fit_with_cells(spec: Spec, sample: Sample, cells: np.ndarray, name: str) -> Counterfactual:
    """Fit all the rows, with one more absorbed effect whose level 0 holds the comparison rows.

    `name` is that effect's among the data's columns. Other cells need another name.
    """
    table, effect = sample.partition().values.table, Absorbed((column(name),))
    table.add(name, sample.partition().spread(cells, 0))
    effects = (*spec.effects, effect)
    wider = Sample(MemorySource(table), replace(sample.rules, effects=effects), sample.scans, sample.threads)
    estimate = _estimate(replace(spec, effects=effects), wider)
    actual, untreated = wider.partition(), _same_rows(wider)
    for levels in _levels_of(estimate.design):
        codes = actual.codes(levels)
        untreated.set_codes(levels, np.full_like(codes, codes[cells.argmin()]) if levels.key == effect.key else codes)
    unseen = np.zeros(sample.size, bool)
    return Counterfactual(estimate=estimate, fitted=None, actual=actual, untreated=untreated, unseen=unseen)


def _estimate(spec: Spec, sample: Sample) -> Estimate:
    design, roles = build_design(spec, sample)
    return solve(design, roles.outcome, roles.controls, roles.controls)


def _same_rows(sample: Sample) -> SamplePartition:
    """The sample's rows, with no codes yet."""
    return SamplePartition(sample.partition().values, 0, sample.scans[0].mask(), None)


def _levels_of(design: Design) -> list[Levels]:
    """The levels of the effects and of the categories among the controls, even of one that has no column."""
    sample = design.sample
    categories = [(variable.plain,) for variable in sample.rules.terms if sample.shape(variable) is None]
    looked_up = [levels.key for one in design.columns for levels, _ in one.lookups]
    keys = [*(effect.key for effect in design.effects), *categories, *looked_up]
    return sample.levels(list(dict.fromkeys(keys)))
