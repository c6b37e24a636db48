"""Each arm's regression of the outcome on the strata and the covariates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fwl.columns.column import CONSTANT, Column
from fwl.columns.held import Held
from fwl.errors import TooLarge
from fwl.estimation.design import Design, design_of
from fwl.formula.spec import MOST_COLUMNS, Absorbed, Key
from fwl.formula.variable import column
from fwl.inference.covariance.hat import MOST_VALUES
from fwl.models.randomised.covariates import Masked, RowFlag, with_small_strata
from fwl.models.randomised.strata import Assignment, cell_codes
from fwl.sample.sample import Sample

# From this many values of columns on, a design for each arm is quicker than one with every arm's columns.
_WORTH_SPLITTING = 100_000
_MOST_CROSSED = 16


@dataclass(frozen=True, eq=False)
class ArmsDesign:
    """The design of some arms: their intercepts unless cells are absorbed, each one's covariates, and the outcome."""

    design: Design
    arms: list[int]
    width: int  # the number of covariates

    @property
    def outcome(self) -> int:
        """The outcome's position among the columns, all the others of which are regressors."""
        return len(self.design.columns) - 1

    @property
    def intercepts(self) -> int:
        """The number of columns before the covariates."""
        return self.outcome - len(self.arms) * self.width

    def names_of(self, covariates: Iterable[int]) -> list[str]:
        """The names of the covariates at some positions, without repeats."""
        return list(dict.fromkeys(self.design.columns[self.intercepts + place].name for place in sorted(covariates)))

    @cached_property
    def cells(self) -> np.ndarray:
        """What `cell_codes` calls each absorbed level."""
        (levels,) = self.design.sample.levels([self.design.effects[0].key])
        return np.asarray(levels.labels[0])

    @property
    def masses(self) -> np.ndarray:
        """The weight of each absorbed level; with none, that of all the rows."""
        effects = self.design.swept.effects
        return np.array([self.design.total_weight]) if effects is None else effects.masses

    @property
    def means(self) -> np.ndarray:
        """The mean of each centred column in the same rows as `masses`."""
        r = self.design.factor.r
        return self.design.swept.reader.effects_table if self.design.effects else r[:1] / r[0, 0]


def ids_key(sample: Sample, name: str, codes: np.ndarray) -> Key:
    """Make codes, one for each sample row, an id of the sample's data."""
    partition, name = sample.partition(), f"({name})"
    partition.values.table.add(name, partition.spread(codes, 0))
    return (column(name),)


def arm_designs(assignment: Assignment, covariates: Sequence[Column], outcome: Column) -> list[ArmsDesign]:
    """Designs that hold every arm once. Arms are kept together if a cluster may tie them."""
    sample, arms = assignment.sample, assignment.arms
    if arms.size * (len(covariates) + 1) > MOST_COLUMNS:
        raise TooLarge(
            f"{len(covariates):,} columns of covariates in each of {arms.size} arms are more than the limit of "
            f"{MOST_COLUMNS:,}. Pass a category with many levels as strata=."
        )
    if assignment.small is not None:
        covariates, outcome = with_small_strata(covariates, outcome, assignment)
        if assignment.weights is not None:
            sample = sample.with_weights(replace(Held.of("weights", sample, assignment.weights), centre=1.0))
    effects = []
    if assignment.strata is not None:
        effects = [Absorbed(ids_key(sample, "cell", cell_codes(assignment.strata, arms)))]
    constant = [] if effects else [CONSTANT]

    def fitted(rows: Sample, some_arms: list[int], columns: Sequence[Column]) -> ArmsDesign:
        rows = rows.with_effects(effects) if effects else rows
        return ArmsDesign(design_of(rows, [*constant, *columns, outcome], effects), some_arms, len(covariates))

    if _goes_arm_by_arm(assignment, len(covariates) + 1):
        return [fitted(_only(sample, arms.codes == arm), [arm], covariates) for arm in range(arms.size)]
    masks = [sample.partition().spread(arms.codes == arm, False) for arm in range(arms.size)]
    dummies = [] if effects else [RowFlag(term, mask) for term, mask in zip(arms.terms, masks[1:], strict=True)]
    slopes = [Masked(one.name, one, mask) for mask in masks for one in covariates]
    return [fitted(sample, list(range(arms.size)), [*dummies, *slopes])]


def _goes_arm_by_arm(assignment: Assignment, width: int) -> bool:
    """Whether a design for each arm, with `width` regressors, is possible and quicker."""
    size, clusters = assignment.sample.size, assignment.clusters
    if size * width <= _WORTH_SPLITTING or clusters is None:
        return size * width > _WORTH_SPLITTING
    # CR2 then comes from each cluster's cross products, which must be few.
    values = (int(clusters.max()) + 1) * width * max(width, assignment.arms.size**2)
    fits = width <= _MOST_CROSSED and values <= min(size * width * assignment.arms.size**2, MOST_VALUES // 4)
    return fits and assignment.nested and assignment.weights is None


def _only(sample: Sample, rows: np.ndarray) -> Sample:
    return sample.where(lambda _: rows, [], reason="in another arm")
