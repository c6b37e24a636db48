"""Omitted-variable bias, and Gelbach's decomposition of it among terms and absorbed effects."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from fwl.analysis.coefficients import estimate_of
from fwl.analysis.derived import shorten
from fwl.analysis.effects import fitted_effects
from fwl.analysis.names import Group, Names, every_group, groups_of, joined, regressor_of, require_least_squares
from fwl.analysis.share_errors import ShareErrors, share_errors
from fwl.analysis.shares import Decomposition, Shares
from fwl.errors import FwlError, listing
from fwl.estimation.solve import solve
from fwl.formula.spec import span_constant
from fwl.models.regress import Regression


class Omission:
    """How far a coefficient moves when part of the model is left out, and what each part contributes."""

    def __init__(self, regression: Regression, term: str, omit: Names | Mapping[str, Names] | None) -> None:
        require_least_squares(regression, "The omitted-variable formula")
        design, column = regression.design, regressor_of(regression, term)
        self.regression, self.term, self.outcome = regression, design.columns[column].name, regression.spec.outcome.name
        groups = _everything_else(regression, column) if omit is None else groups_of(regression, omit)
        _check(groups, column, self.term)
        self._parts = parts = _decompose(regression, column, joined(groups))
        self.long, self.short = float(parts.long.coefficients[0]), float(parts.short.coefficients[0])
        self.groups, self.notes = _identified(parts, groups)
        self._shares = Shares(parts, self.groups)

    @property
    def bias(self) -> float:
        """The short coefficient less the long one."""
        return self.short - self.long

    @property
    def shares(self) -> np.ndarray:
        """What each group contributes to the bias."""
        return self._shares.values

    @cached_property
    def uncertainty(self) -> ShareErrors:
        """That of the shares, and then of the bias."""
        return share_errors(self._shares, self.regression)

    def factors(self, group: Group) -> tuple[float, float]:
        """For a group of one column: its slope on the term in the short model, and its long coefficient."""
        columns = [column for column in group.columns if column in self._parts.long.regressors]
        if group.effects or len(columns) != 1:
            return np.nan, np.nan
        return float(self._parts.slopes[columns[0]]), float(-self._parts.long.residual[columns[0]])

    def columns_of_table(self) -> dict[str, list[Any]]:
        """A row per omitted group, as plain lists."""
        slopes, coefficients = zip(*map(self.factors, self.groups), strict=True)
        negligible = abs(self.bias) <= 1e-12 * max(abs(self.short), abs(self.long))
        return {
            "omitted": [group.name for group in self.groups],
            "share": self.shares.tolist(),
            "std_error": self.uncertainty.errors[:-1].tolist(),
            "fraction": (self.shares / (np.nan if negligible else self.bias)).tolist(),
            "slope_on_term": list(slopes),
            "coefficient": list(coefficients),
            "df": self.uncertainty.df[:-1].tolist(),
        }


def _everything_else(regression: Regression, column: int) -> list[Group]:
    groups = [group for group in every_group(regression) if column not in group.columns]
    if not groups:
        raise FwlError(
            f"The model holds nothing but '{regression.design.columns[column].name}'. Add a term to leave out."
        )
    return groups


def _check(groups: list[Group], column: int, term: str) -> None:
    owners: dict[object, str] = {}
    for group in groups:
        if column in group.columns:
            raise FwlError(f"'{group.name}' holds '{term}' itself, which must stay in both models. Omit other terms.")
        for member in (*group.columns, *group.effects):
            if member in owners:
                raise FwlError(f"'{owners[member]}' and '{group.name}' overlap. Put each term in one group only.")
            owners[member] = group.name


def _decompose(regression: Regression, column: int, omitted: Group) -> Decomposition:
    design, long = regression.design, estimate_of(regression, [column])
    fitted = fitted_effects(design, long.residual, omitted.effects) if omitted.effects else {}
    short = shorten(design, omitted.effects, list(fitted.values()))
    # A column that was dropped as the base of a set with the term stays dropped, or the term would change meaning.
    base = [c for c, parts in regression.estimate.dependent.items() if column in parts]
    kept = [c for c in regression.roles.exogenous if c not in omitted.columns and c not in base and c != column]
    estimate = solve(short.design, short.outcome, short.regressors([*kept, column]), short.positions([column]))
    positions = dict(zip(fitted, short.more, strict=False))
    ties = [c for c in regression.estimate.dependent if c not in base]
    return Decomposition(long, estimate, short, positions, ties)


def _identified(parts: Decomposition, groups: list[Group]) -> tuple[list[Group], list[str]]:
    """The groups, with those joined between which the data cannot divide the bias."""
    notes = []
    while tied := _tied_effects(parts, groups) or Shares(parts, groups).tied():
        names, first = listing(group.name for group in tied), groups.index(tied[0])
        notes.append(f"{names} share one row: they are collinear, so any split of their share would be arbitrary.")
        groups = [joined(tied) if i == first else g for i, g in enumerate(groups) if i == first or g not in tied]
    return groups, notes


def _tied_effects(parts: Decomposition, groups: list[Group]) -> list[Group]:
    """Groups whose absorbed effects overlap beyond the short model, as nested or unconnected ones do."""
    holders = [group for group in groups if group.effects]
    if len(holders) < 2:
        return []
    from fwl.projection.structure import effects_of

    kept, sample = parts.shortened.design.effects, parts.long.design.sample

    def added(some: tuple[Group, ...]) -> int:
        effects = kept + joined(some).effects
        constant = len(parts.shortened.added_constant) if span_constant(effects) else 0
        return effects_of(sample, effects).rank.value - parts.short.design.absorbed_rank - constant

    def overlap(some: tuple[Group, ...]) -> bool:
        return added(some) != sum(added((group,)) for group in some)

    if not overlap(tuple(holders)):
        return []
    return list(next(filter(overlap, combinations(holders, 2)), holders))
