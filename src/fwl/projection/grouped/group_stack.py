"""The outcome's regression in each whole group, with all that standard errors need."""

from __future__ import annotations

import numpy as np

from fwl.linalg.regressions import regress_factors
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.group_fits import fit_groups
from fwl.projection.grouped.stacks import RankDecisions, Stack, from_decisions
from fwl.sample.sample import Sample


def stack_of_groups(grouped: GroupedDesign, sample: Sample) -> tuple[Stack, np.ndarray]:
    """The regressions, and the group that each is for. The outcome must be present in all the sample's rows."""
    fits = fit_groups(grouped, sample, signals=[])
    spreads, own = fits.gathered.spreads, slice(fits.constants, None)
    # Without the constant's row and column, a factor is that of the centred columns.
    factors, noise = fits.gathered.factors[:, own, own], fits.noise[:, own]
    regressions = regress_factors(factors, noise, len(grouped.controls)) if fits.constants else fits.regressions
    means, totals = fits.means[:, own].T, spreads.squares[:, own].T
    if not grouped.model.constant:
        means, totals = np.zeros_like(means), totals + spreads.weights * means**2
    decisions = RankDecisions(regressions=regressions, factors=factors, noise=noise)
    return from_decisions(decisions, weight=spreads.weights, means=means, totals=totals), fits.gathered.groups
