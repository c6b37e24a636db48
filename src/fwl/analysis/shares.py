"""The shares of Gelbach's decomposition, and their standard errors.

A group's share is a'h, where `a` holds each row's weight in the short coefficient and h is what the group adds to
the long model's fitted values. Its error has two parts: a'v, with v the residual of h in the short model, and b'e,
with e the long model's residual and b each row's weight in the share. Both are sums of scores, so every covariance
of the fit applies to them. docs/formulas.md has the derivation.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fwl.analysis.coefficients import uses_leverage
from fwl.analysis.derived import Shortened
from fwl.analysis.effects import in_cells, level_sums, table_of, with_effect_columns
from fwl.analysis.names import Group
from fwl.estimation.design import Design
from fwl.estimation.solve import Estimate, solve
from fwl.inference.cluster import Clustered
from fwl.inference.covariance import Iid
from fwl.inference.hetero import Hetero
from fwl.inference.result import Result
from fwl.kernels.layout import padded, zeros
from fwl.model.spec import Absorbed
from fwl.projection.sweep import Block

if TYPE_CHECKING:
    from fwl.projection.effects import Effects


@dataclass(frozen=True)
class Decomposition:
    """The two regressions, each reporting the one term."""

    long: Estimate
    short: Estimate
    shortened: Shortened
    fitted: dict[Absorbed, int]  # the short design's column for each omitted effect, unless a finer one spans it
    ties: list[int]  # columns that the long model dropped as redundant
    _sums: dict[Group, np.ndarray] = field(default_factory=dict)

    @cached_property
    def every_slope(self) -> np.ndarray:
        """The term's coefficient in the short regression of each of the short design's columns."""
        r = self.short.design.factor.r
        return r.T @ (r @ self.short.influence[:, 0])

    @cached_property
    def slopes(self) -> np.ndarray:
        """The same for the long design's columns, with 0 for the outcome."""
        return np.append(self.every_slope[self.shortened.positions(range(self.long.design.outcome))], 0.0)

    @property
    def table(self) -> np.ndarray:
        """The absorbed effects of each of the long design's columns."""
        return table_of(self.long.design)

    @property
    def effects(self) -> Effects:
        """The long model's absorbed effects."""
        effects = self.long.design.swept.effects
        assert effects is not None
        return effects

    @cached_property
    def _weight_in_cells(self) -> np.ndarray:
        """What of `a` is not orthogonal to the long model's effects, in each cell and times the cell's weight."""
        short, weights = self.short.design, self.short.influence[:, 0]
        own = np.append(weights[self.shortened.positions(range(self.long.design.outcome))], 0.0)
        values = in_cells(self.effects, self.table @ own) + weights[short.constant].sum()
        if short.swept.effects:
            values -= in_cells(short.swept.effects, table_of(short) @ weights)
        return values if self.effects.weights is None else values * self.effects.weights

    def sums_of(self, group: Group) -> np.ndarray:
        """D'a for the dummies D of a group's effects, and 0 for the long model's other effects."""
        if group not in self._sums:
            self._sums[group] = level_sums(self.effects, self._weight_in_cells, group.effects)
        return self._sums[group]


class Shares:
    """The decomposition among some groups."""

    def __init__(self, parts: Decomposition, groups: list[Group]) -> None:
        self.parts, self.groups = parts, groups
        # One group with effects is found as what the others leave, which saves a pass and a solve.
        self._rest = next((g for g, group in enumerate(groups) if group.effects), None)

    @cached_property
    def contributions(self) -> np.ndarray:
        """h for each group, as a combination of the short design's columns."""
        parts = self.parts
        columns = [parts.shortened.lift(-parts.long.residual * self._mask(group)) for group in self.groups]
        for column, group in zip(columns, self.groups, strict=True):
            column[[parts.fitted[effect] for effect in group.effects if effect in parts.fitted]] = 1.0
        return np.column_stack(columns)

    @property
    def values(self) -> np.ndarray:
        """Each group's share."""
        return self.parts.every_slope @ self.contributions

    def _mask(self, group: Group) -> np.ndarray:
        mask = np.zeros(len(self.parts.slopes))
        mask[list(group.columns)] = 1.0
        return mask

    @cached_property
    def _gradients(self) -> np.ndarray:
        """How each share moves with each column's coefficient, if the effects make up for that column as they can."""
        parts = self.parts
        gradients = np.column_stack([parts.slopes * self._mask(group) for group in self.groups])
        for g, group in enumerate(self.groups):
            if group.effects and g != self._rest:
                gradients[:, g] -= parts.sums_of(group) @ parts.table
        return gradients

    def tied(self) -> list[Group]:
        """Groups among which a redundant column could move the bias without changing the long model's fit."""
        long, design = self.parts.long, self.parts.long.design
        for column in self.parts.ties:
            null = solve(design, column, long.regressors, []).residual
            moves = null @ self._gradients
            if self._rest is not None:
                moves[self._rest] -= moves.sum()
            noise = 1e-7 * np.sqrt(self.parts.short.bread[0, 0] * design.total_squares(column))
            tied = [group for group, move in zip(self.groups, moves, strict=True) if abs(move) > noise > 0]
            if len(tied) > 1:
                return tied
        return []

    def weights(self) -> tuple[Design, np.ndarray]:
        """b for each group, as combinations of the short design's columns and, after them, of some more."""
        parts, long, short = self.parts, self.parts.long, self.parts.short.design
        dense = long.basis @ (long.basis.T @ self._gradients)
        if self._rest is None:
            return short, dense
        dense[:, self._rest] = 0.0
        dense[:, self._rest] = -long.influence[:, 0] - dense.sum(axis=1)
        lifted = np.column_stack([parts.shortened.lift(column) for column in dense.T])
        tables = parts.table @ -dense
        for g, group in enumerate(self.groups):
            if group.effects and g != self._rest:
                solved = self._solve(parts.sums_of(group))
                tables[:, g] += solved
                tables[:, self._rest] -= solved
        design = with_effect_columns(short, parts.effects.layout, tables, lifted)
        lifted[:, self._rest] += parts.short.influence[:, 0]
        return design, np.vstack([lifted, np.eye(len(self.groups))])

    def _solve(self, sums: np.ndarray) -> np.ndarray:
        """Effects t with D'D t = sums."""
        table, squares = zeros(len(sums), padded(1)), np.full(padded(1), np.inf)
        # The sums carry the first solve's error, so this one cannot be held to the same accuracy.
        table[:, 0], squares[0] = sums, 100 * self.parts.short.bread[0, 0]
        return self.parts.effects.solve(table, squares)[:, 0]


def share_errors(shares: Shares, result: Result) -> tuple[np.ndarray, float, str]:
    """The standard errors of the shares and then of their sum, their degrees of freedom, and their kind."""
    parts, short = shares.parts, shares.parts.short
    (design, b), r = shares.weights(), short.design.factor.r
    more = len(b) - len(r)
    v = shares.contributions - short.basis @ ((r @ short.basis).T @ (r @ shares.contributions))
    e = parts.shortened.lift(parts.long.residual)
    e[list(parts.fitted.values())] = -1.0
    b, v = (np.column_stack([matrix, matrix.sum(axis=1)]) for matrix in (b, v))
    if isinstance(result.estimator, Iid):
        variances = np.square(r @ v).sum(axis=0) / short.df_resid * short.bread[0, 0]
        squares = _squares(design, b) if more else np.square(r @ b).sum(axis=0)
        return np.sqrt(variances + squares * parts.long.rss / parts.long.df_resid), parts.long.df_resid, "iid"

    def widened(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.zeros((more, *values.shape[1:]))])

    estimator, factor = result.estimator, result.covariance.factor
    if uses_leverage(estimator):  # leverage is not defined for a share, which rests on two regressions
        estimator = Clustered("cr1", estimator.keys) if estimator.keys else Hetero("hc1")
        factor = estimator.compute(parts.long).factor
    scores = replace(
        short,
        design=design,
        residual=widened(e),
        basis=b,
        loadings=np.eye(b.shape[1]),
        further_scores=((widened(short.influence[:, 0]), widened(v)),),
    )
    covariance = estimator.compute(scores)
    return np.sqrt(covariance.matrix.diagonal() * factor / covariance.factor), covariance.df, covariance.label


def _squares(design: Design, combinations: np.ndarray) -> np.ndarray:
    def work(blocks: Iterator[Block]) -> np.ndarray:
        total = np.zeros(combinations.shape[1])
        for block in blocks:
            total += np.square(combinations.T @ block.values.T).sum(axis=1)
        return total

    return design.swept.reduce(work)
