"""The F test of a block of terms and absorbed effects, and what each mistake about that block costs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fwl.analysis.derived import shorten
from fwl.analysis.effects import components_of
from fwl.analysis.names import Group, joined, require_least_squares
from fwl.columns.column import Column, Indicator
from fwl.errors import FwlError, NotEstimable, listing
from fwl.estimation.solve import Estimate, solve
from fwl.formula.spec import Absorbed
from fwl.inference.covariance.clustered import nested_effects
from fwl.inference.covariance.estimator import Iid
from fwl.inference.covariance.reliable import covariance_of
from fwl.inference.distributions import check_share
from fwl.inference.hypotheses.test import Test
from fwl.inference.hypotheses.wald import wald_test
from fwl.models.regress import Regression
from fwl.sample.cells import cells_of
from fwl.sample.sample import Sample

# The most dummies of absorbed effects that are written out for a robust test.
_MOST_DUMMIES = 200


@dataclass(frozen=True, repr=False, kw_only=True)
class NestedF(Test):
    """The test of a smaller model within a bigger one, under the bigger one's covariance."""

    classical: Test  # the F test from the residual sums of squares, which assumes iid errors
    robust: Test | None  # the Wald test under the fit's covariance, where that is not iid and supports one
    rss_small: float
    rss_big: float
    alpha: float  # the size at which the decision is printed
    costs: dict[str, list[Any]] = field(hash=False)


def without_block(regression: Regression, block: Group) -> Estimate:
    """The fit less a block, on the same rows. It reports the terms that are left."""
    short = shorten(regression.design, block.effects)
    regressors = [column for column in regression.roles.exogenous if column not in block.columns]
    reported = [column for column in regression.estimate.reported if column not in block.columns]
    return solve(short.design, short.outcome, short.regressors(regressors), short.positions(reported))


def dropping_test(regression: Regression, groups: list[Group], alpha: float) -> NestedF:
    """Test that some terms, controls and absorbed effects of a fit can be dropped."""
    require_least_squares(regression, "The F test from residual sums of squares")
    block = joined(groups)
    small = without_block(regression, block)
    if small.rank >= regression.estimate.rank:
        raise FwlError(
            f"The rest of the model spans '{block.name}', so dropping it changes nothing and there is nothing to "
            "test. Drop what spans it too."
        )
    null = f"{listing(group.name for group in groups)} can be dropped"
    return nested_test(small, regression, null, alpha, ordered_last(regression, block, small))


def ordered_last(regression: Regression, block: Group, small: Estimate) -> Estimate | None:
    """The fit, reporting the columns that a block adds.

    Absorbed effects that add something are written out as dummies, if a robust test needs them and could take so many.
    Otherwise there is no such regression.
    """
    design = regression.design
    rest = [column for column in regression.roles.exogenous if column not in block.columns]
    if small.design.absorbed_rank + len(small.design.constant) >= design.absorbed_rank + len(design.constant):
        return solve(design, regression.roles.outcome, [*rest, *block.columns], block.columns)
    restrictions = regression.estimate.rank - small.rank
    width = sum(cells_of(design.sample).effects[effect].width for effect in block.effects)
    if (
        isinstance(regression.estimator, Iid)
        or width > _MOST_DUMMIES
        or restrictions > regression.covariance.most_restrictions
    ):
        return None
    if nested_effects(design.sample, block.effects, design.sample.levels(regression.estimator.clusters_within)):
        return None
    dummies = [column for effect in block.effects for column in _dummies(design.sample, effect)]
    short = shorten(design, block.effects, dummies)
    added = [*short.positions(block.columns), *short.more]
    return solve(short.design, short.outcome, [*short.regressors(rest), *added], added)


def _dummies(sample: Sample, effect: Absorbed) -> list[Column]:
    """An effect's intercept, if it has one, and its slopes in each of its levels."""
    (levels,) = sample.levels([effect.key])
    return [
        Indicator(effect.name, numbers=numbers, lookups=((levels, level),))
        for numbers in components_of(effect)
        for level in range(levels.size)
    ]


def nested_test(
    small: Estimate,
    regression: Regression,
    null: str,
    alpha: float,
    added: Estimate | None,
    redefined: Collection[str] = (),
) -> NestedF:
    """`added` is the bigger model reporting what it adds, for the robust test; None if some of that is absorbed.

    `redefined` names terms of both models that do not mean the same in each.
    """
    big, restrictions = regression.estimate, regression.estimate.rank - small.rank
    if big.rss == 0:
        raise FwlError("The bigger model fits the outcome exactly, so there is no error variance to test against.")
    gain = max(small.rss - big.rss, 0.0)
    if added is not None:  # the same difference without the cancellation
        gain = _explained_by_last(added)
    statistic = gain / restrictions / (big.rss / big.df_resid)
    classical = Test(statistic, restrictions, big.df_resid, null, "F test of nested models")
    notes, robust, decisive = [], None, classical
    effects = [estimate.design.swept.effects for estimate in (small, big)]
    if not all(one is None or one.rank.exact for one in effects):
        notes.append("The rank of the absorbed effects is an upper bound, so the degrees of freedom are approximate.")
    if not isinstance(regression.estimator, Iid):
        label = regression.covariance.label
        try:
            robust = decisive = _robust_test(regression, null, added)
            notes += [f"The decision is that of the Wald test under the fit's covariance, {label}.", *robust.notes]
        except FwlError as refusal:
            decisive = Test(np.nan, restrictions, np.nan, null, f"No test under {label}")
            notes.append(f"There is no decision under the fit's covariance, {label}. {refusal}")
        notes.append("The classical F assumes iid errors.")
    return NestedF(
        statistic=decisive.statistic,
        df_num=decisive.df_num,
        df_den=decisive.df_den,
        null=null,
        method=decisive.method,
        notes=tuple(notes),
        classical=classical,
        robust=robust,
        rss_small=small.rss,
        rss_big=big.rss,
        alpha=check_share("alpha", alpha),
        costs=_costs(small, big, redefined),
    )


def _explained_by_last(added: Estimate) -> float:
    """The sum of squares that the reported columns, which come last, add to the others."""
    design = added.design
    directions = design.factor.r @ added.basis[:, -len(added.reported) :]
    return float(np.square((design.factor.r @ added.outcome) @ directions).sum())


def _robust_test(regression: Regression, null: str, added: Estimate | None) -> Test:
    if added is None:
        raise NotEstimable(
            f"A robust test takes absorbed effects of up to {_MOST_DUMMIES} levels in all, which must be fewer than "
            "the clusters or periods and must cross them."
        )
    return wald_test(added, regression.estimator, covariance_of(added, regression.estimator), null)


def _costs(small: Estimate, big: Estimate, redefined: Collection[str]) -> dict[str, list[Any]]:
    columns, kept = big.design.columns, {small.design.columns[column].name for column in small.regressors}
    # A set of dummies whose base comes back in the smaller model is measured from another base there.
    rebased = [part for column, parts in big.dependent.items() if columns[column].name in kept for part in parts]
    apart = {*redefined, *(columns[column].name for column in big.design.constant + rebased)}
    terms = [name for name in big.names if name in small.names and name not in apart]
    values, variances = [], []
    for estimate in (small, big):
        rows = [estimate.names.index(term) for term in terms]
        values.append(estimate.coefficients[rows])
        variances.append(estimate.bread.diagonal()[rows])
    return {
        "term": terms,
        "short": values[0].tolist(),
        "long": values[1].tolist(),
        "shift": (values[0] - values[1]).tolist(),
        "variance_inflation": (variances[1] / variances[0]).tolist(),
    }
