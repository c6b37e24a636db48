"""A model's columns on its sample, swept and factored: all that a regression among them needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fwl.model.columns import CONSTANT, Column, as_stored, expand, numeric_column
from fwl.model.sample import Sample
from fwl.model.spec import Absorbed, Spec, Term
from fwl.projection.factor import Factor, factorise, total_weight
from fwl.projection.sweep import Block, Swept, sweep_columns


@dataclass(frozen=True, eq=False)
class Design:
    """The factor of [constant, controls, focal, instruments, endogenous, outcome], with each group's positions."""

    spec: Spec
    factor: Factor
    constant: list[int]
    controls: list[int]
    focal: list[int]
    instruments: list[int]
    endogenous: list[int]
    outcome: int

    @property
    def swept(self) -> Swept:
        """The columns net of the absorbed effects."""
        return self.factor.swept

    @property
    def sample(self) -> Sample:
        """The rows in use."""
        return self.swept.sample

    @property
    def columns(self) -> tuple[Column, ...]:
        """Every column, by position."""
        return self.swept.reader.columns

    @property
    def exogenous(self) -> list[int]:
        """The regressors that are their own instruments, in the order in which they are kept."""
        return self.constant + self.controls + self.focal

    @property
    def absorbed_rank(self) -> int:
        """The rank of the absorbed effects."""
        return self.swept.effects.rank.value if self.swept.effects else 0

    @property
    def total_weight(self) -> float:
        """The sum of the weights; 0 if the model has no constant."""
        return total_weight(self.swept, self.factor.r)

    def unit(self, column: int) -> np.ndarray:
        """The combination of columns that picks one."""
        combination = np.zeros(len(self.columns))
        combination[column] = 1.0
        return combination

    @property
    def centred(self) -> bool:
        """Whether the model has an intercept or absorbed effects, so that its columns are centred."""
        return bool(self.constant or self.spec.effects)

    @cached_property
    def _hidden_constant(self) -> np.ndarray | None:
        """The combination of regressors that is a column of ones, as in `0 + C(g)`; None if there is none."""
        if self.centred:
            return None
        size = len(self.columns)

        def work(blocks: Iterator[Block]) -> np.ndarray:
            sums = np.zeros(size + 1)
            for block in blocks:
                weights = np.ones(len(block.values)) if block.span.weights is None else block.span.weights
                sums += np.append(weights @ block.values, weights.sum())
            return sums

        sums, chosen = self.swept.reduce(work, weighted=False), self.factor.select(self.exogenous + self.endogenous)
        coordinates, combination = sums[chosen.kept] @ chosen.inverse, np.zeros(size)
        combination[chosen.kept] = chosen.inverse @ coordinates
        return combination if coordinates @ coordinates > (1 - 1e-10) * sums[-1] else None

    @property
    def has_constant(self) -> bool:
        """Whether the model spans a constant, by an intercept, absorbed effects or a full set of dummies."""
        return self.centred or self._hidden_constant is not None

    def total_squares(self, column: int) -> float:
        """A column's weighted sum of squares before any effect is swept out: about its mean, if the rest span one."""
        swept, r, hidden = self.swept, self.factor.r, self._hidden_constant
        if swept.squares is None or swept.totals is None:
            values = r[len(self.constant) :, column]
            if hidden is not None:
                ones = r @ hidden
                if abs(hidden[column]) * np.linalg.norm(values) < 1e-7 * np.linalg.norm(ones):
                    values = values - ones * (ones @ values) / (ones @ ones)
            return float(values @ values)
        return max(float(swept.squares[column] - swept.totals[column] ** 2 / self.total_weight), 0.0)


def build_design(spec: Spec, sample: Sample) -> Design:
    """Expand the terms, sweep out the effects and factor."""
    constant = spec.intercept or bool(spec.effects)
    expanded = expand(spec.focal + spec.controls, sample, constant, spec.endogenous, spec.instruments)

    def of(terms: Sequence[Term]) -> list[Column]:
        return [column for term in terms for column in expanded[term]]

    groups = [as_stored(of(spec.controls)), of(spec.focal), of(spec.instruments), of(spec.endogenous)]
    return design_of(spec, sample, groups, numeric_column(spec.outcome, sample))


def design_of(spec: Spec, sample: Sample, groups: Sequence[Sequence[Column]], outcome: Column) -> Design:
    """The design of given controls, focal terms, instruments and endogenous terms, net of `spec.effects`.

    The effects may be any subset of those that the sample was fixed for.
    """
    columns = [CONSTANT] if spec.intercept and not spec.effects else []
    positions = [list(range(len(columns)))]
    for group in groups:
        positions.append(list(range(len(columns), len(columns) + len(group))))
        columns += group
    constant, controls, focal, instruments, endogenous = positions
    factor = factor_of(sample, [*columns, outcome], spec.effects)
    return Design(spec, factor, constant, controls, focal, instruments, endogenous, len(columns))


def factor_of(sample: Sample, columns: Sequence[Column], absorbed: Sequence[Absorbed]) -> Factor:
    """The factor of any columns of a sample, net of any of its effects."""
    if not absorbed:
        return factorise(sweep_columns(sample, columns, None))
    from fwl.projection.effects import effects_of  # imports numba

    return factorise(sweep_columns(sample, columns, effects_of(sample, absorbed)))
