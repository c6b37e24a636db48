"""Which of a design's columns play which part in a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fwl.columns.column import CONSTANT, Column, as_stored
from fwl.columns.expansion import expand, numeric_column, offered_columns
from fwl.estimation.comparison_group import check_missing_levels
from fwl.estimation.design import Design, design_of
from fwl.formula.spec import Absorbed, Spec, Term, span_constant
from fwl.sample.sample import Sample


@dataclass(frozen=True, kw_only=True)
class Roles:
    """Positions among a design's columns. Several models may share one design, each with roles of its own."""

    constant: list[int]
    controls: list[int]
    focal: list[int]
    instruments: list[int]
    endogenous: list[int]
    outcome: int

    @property
    def exogenous(self) -> list[int]:
        """The regressors that are their own instruments, in the order in which they are kept."""
        return self.constant + self.controls + self.focal


def build_design(spec: Spec, sample: Sample) -> tuple[Design, Roles]:
    """Expand a model's terms to columns, sweep out its effects and factor."""
    columns, roles = model_columns(spec, sample)
    return design_of(sample, columns, spec.effects), roles


def model_columns(spec: Spec, sample: Sample) -> tuple[list[Column], Roles]:
    """A model's columns in the order of its design, and the part that each plays."""
    check_missing_levels(sample)
    return checked_columns(spec, sample)


def checked_columns(spec: Spec, sample: Sample) -> tuple[list[Column], Roles]:
    """`model_columns` for a sample whose missing levels have been checked, so that no notice is repeated."""
    has_constant = spec.intercept or span_constant(spec.effects)
    in_part = {term for term, _ in spec.chosen}
    whole = tuple(term for term in spec.controls if term not in in_part)
    expanded = expand(spec.focal + whole, sample, has_constant, spec.endogenous, spec.instruments, writes_constant=True)
    for term in in_part:
        expanded[term] = [column for column in offered_columns(term, sample) if (term, column.name) in spec.chosen]

    def columns_of(terms: Sequence[Term]) -> list[Column]:
        return [column for term in terms for column in expanded[term]]

    return _placed(
        spec.effects,
        intercept=spec.intercept,
        controls=as_stored(columns_of(spec.controls)),
        focal=columns_of(spec.focal),
        instruments=columns_of(spec.instruments),
        endogenous=columns_of(spec.endogenous),
        outcome=numeric_column(spec.outcome, sample),
    )


def design_with_roles(
    sample: Sample,
    effects: Sequence[Absorbed],
    *,
    intercept: bool,
    controls: Sequence[Column] = (),
    focal: Sequence[Column] = (),
    instruments: Sequence[Column] = (),
    endogenous: Sequence[Column] = (),
    outcome: Column,
) -> tuple[Design, Roles]:
    """The design of these columns, in this order. Effects with intercepts take the place of the model's own."""
    columns, roles = _placed(
        effects,
        intercept=intercept,
        controls=controls,
        focal=focal,
        instruments=instruments,
        endogenous=endogenous,
        outcome=outcome,
    )
    return design_of(sample, columns, effects), roles


def _placed(
    effects: Sequence[Absorbed],
    *,
    intercept: bool,
    controls: Sequence[Column],
    focal: Sequence[Column],
    instruments: Sequence[Column],
    endogenous: Sequence[Column],
    outcome: Column,
) -> tuple[list[Column], Roles]:
    needs_constant = intercept and not span_constant(effects) and CONSTANT not in controls
    columns: list[Column] = []

    def placed(more: Sequence[Column]) -> list[int]:
        columns.extend(more)
        return list(range(len(columns) - len(more), len(columns)))

    roles = Roles(
        constant=placed([CONSTANT] if needs_constant else []),
        controls=placed(controls),
        focal=placed(focal),
        instruments=placed(instruments),
        endogenous=placed(endogenous),
        outcome=placed([outcome])[0],
    )
    return columns, roles
