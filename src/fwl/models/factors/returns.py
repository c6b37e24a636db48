"""The returns of the reported factors in every period, and why some are not identified."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fwl.errors import listing
from fwl.models.factors.design import FactorDesign
from fwl.projection.cross_sections.factors import MARKET, factor_returns, first_level_factor, tied_factors
from fwl.projection.cross_sections.solve import PeriodFits, Tie

TOO_FEW_ROWS = "too few rows for the factors"
_MOST_NAMED = 4


class Loss(NamedTuple):
    """Factors that have rows in some period, and yet no return."""

    factors: np.ndarray  # a mask over the reported ones
    reason: str


class FactorReturns(NamedTuple):
    """Everything is by a period's code."""

    returns: np.ndarray  # and by reported factor; NaN where it is not identified
    r2: np.ndarray
    informative: np.ndarray  # whether some return is identified by the rows, and not by the constraint alone
    losses: dict[int, list[Loss]]  # no factor is in two of one period's


def find_returns(design: FactorDesign, batches: list[PeriodFits]) -> FactorReturns:
    """Put the batches of periods together, and blank whatever another least-squares solution would change."""
    count = design.sections.periods.size
    returns = np.full((count, len(design.reported)), np.nan)
    found = FactorReturns(returns, r2=np.full(count, np.nan), informative=np.zeros(count, bool), losses={})
    for fits in batches:
        codes, totals = fits.swept.periods, fits.swept.spreads[:, -1] ** 2
        found.returns[codes] = factor_returns(design.sections, fits)[:, design.reported]
        found.r2[codes] = np.maximum(1 - fits.squares / np.where(totals > 0, totals, np.nan), 0.0)
        without_caps = np.flatnonzero(np.isnan(fits.swept.shares[:, 0])).tolist()
        for position in {*fits.ties, *without_caps}:
            code = int(codes[position])
            for loss in _losses(design, fits, position):
                found.returns[code, loss.factors] = np.nan
                found.losses.setdefault(code, []).append(loss)
        known = ~np.isnan(found.returns[codes]) & ~_sole_levels(design, fits)
        found.informative[codes] = known.any(axis=1)
    return found


def _sole_levels(design: FactorDesign, fits: PeriodFits) -> np.ndarray:
    """By period and reported factor: whether it is a level with all its effect's share, and so a return of zero."""
    shares = fits.swept.shares
    sole = np.zeros((len(shares), len(design.all_names)), bool)
    by_level = sole[:, first_level_factor(design.sections) :]
    for levels in design.sections.level_ranges:
        has_share = shares[:, levels] > 0
        by_level[:, levels] = has_share & (has_share.sum(axis=1, keepdims=True) == 1)
    return sole[:, design.reported]


def _losses(design: FactorDesign, fits: PeriodFits, position: int) -> list[Loss]:
    """What is not identified in the period at some position of a batch, each factor under the first reason."""
    sections, swept = design.sections, fits.swept
    present = swept.level_weights[position] > 0
    causes: list[tuple[np.ndarray, str]] = []
    if np.isnan(swept.shares[position, 0]):
        assert sections.cap is not None
        constrained = np.concatenate([np.zeros(first_level_factor(sections), bool), present])
        constrained[MARKET] = True
        causes.append((constrained, f"'{sections.cap.name}' is zero in every row"))
    levels = present[: sections.widest].sum() + swept.active[position, : sections.dummies].sum()
    too_few = swept.rows[position] < levels + len(sections.numeric)
    for tie in fits.ties.get(position, ()):
        moved, with_widest = tied_factors(sections, swept, position, tie)
        causes.append((moved, TOO_FEW_ROWS if too_few else _describe(design, tie, with_widest=with_widest)))

    losses, unexplained = [], np.ones(len(design.reported), bool)
    for factors, reason in causes:
        own = factors[design.reported] & unexplained
        if own.any():
            losses.append(Loss(own, reason))
            unexplained &= ~own
    return losses


def _describe(design: FactorDesign, tie: Tie, *, with_widest: bool) -> str:
    """Which regressor is spanned, and by what."""
    sections = design.sections
    first_level = first_level_factor(sections)
    regressors = design.all_names[first_level + sections.widest :] + design.all_names[1:first_level]
    parts = [regressors[part] for part in np.flatnonzero(tie.direction) if part != tie.regressor]
    if with_widest:
        parts.insert(0, sections.effects[0].name)
    name = regressors[tie.regressor]
    return f"'{name}' is collinear with {listing(parts, _MOST_NAMED)}" if parts else f"'{name}' is constant"
