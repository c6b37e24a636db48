"""The F test of a block of terms and absorbed effects, and what each mistake about that block costs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fwl.analysis.derived import shorten
from fwl.analysis.names import Group, joined, require_least_squares
from fwl.errors import FwlError, listing
from fwl.estimation.solve import Estimate, solve
from fwl.inference.covariance import Iid, covariance_of
from fwl.inference.distributions import check_share
from fwl.inference.result import Result
from fwl.inference.test import Test
from fwl.inference.wald import wald_test


@dataclass(frozen=True, repr=False)
class NestedF(Test):
    """The classical F test of a smaller model within a bigger one."""

    rss_small: float = np.nan
    rss_big: float = np.nan
    alpha: float = 0.05  # the size at which the decision is printed
    robust: Test | None = None  # the Wald test under the fit's covariance, where that is not iid
    costs: dict[str, list[Any]] = field(default_factory=dict, hash=False)


def without_block(result: Result, block: Group) -> Estimate:
    """The fit less a block, on the same rows. It reports the terms that are left."""
    short = shorten(result.design, block.effects)
    regressors = [column for column in result.design.exogenous if column not in block.columns]
    reported = [column for column in result.estimate.reported if column not in block.columns]
    return solve(short.design, short.design.outcome, short.regressors(regressors), short.positions(reported))


def dropping_test(result: Result, groups: list[Group], alpha: float) -> NestedF:
    """Test that some terms, controls and absorbed effects of a fit can be dropped."""
    require_least_squares(result, "The F test from residual sums of squares")
    block = joined(groups)
    small = without_block(result, block)
    if small.rank >= result.estimate.rank:
        raise FwlError(
            f"The rest of the model spans '{block.name}', so dropping it changes nothing and there is nothing to "
            "test. Drop what spans it too."
        )
    null = f"{listing(group.name for group in groups)} can be dropped"
    return nested_test(small, result, null, alpha, ordered_last(result, block, small))


def ordered_last(result: Result, block: Group, small: Estimate) -> Estimate | None:
    """The fit, reporting the columns that a block adds. None if the block's absorbed effects add anything."""
    design = result.design
    if small.design.absorbed_rank + len(small.design.constant) < design.absorbed_rank + len(design.constant):
        return None
    rest = [column for column in design.exogenous if column not in block.columns]
    return solve(design, design.outcome, [*rest, *block.columns], block.columns)


def nested_test(
    small: Estimate, result: Result, null: str, alpha: float, added: Estimate | None, redefined: Collection[str] = ()
) -> NestedF:
    """`added` is the bigger model reporting what it adds, for the robust test; None if some of that is absorbed.

    `redefined` names terms of both models that do not mean the same in each.
    """
    big, restrictions = result.estimate, result.estimate.rank - small.rank
    if big.rss == 0:
        raise FwlError("The bigger model fits the outcome exactly, so there is no error variance to test against.")
    gain = max(small.rss - big.rss, 0.0)
    if added is not None:  # the same difference without the cancellation
        gain = _explained_by_last(added)
    notes, robust = [], None
    effects = [estimate.design.swept.effects for estimate in (small, big)]
    if not all(one is None or one.rank.exact for one in effects):
        notes.append("The rank of the absorbed effects is an upper bound, so the degrees of freedom are approximate.")
    if not isinstance(result.estimator, Iid):
        robust, note = _robust_test(result, null, added)
        notes.append(f"This F assumes iid errors, but the fit's covariance is {result.covariance.label}. {note}")
    statistic = gain / restrictions / (big.rss / big.df_resid)
    method, costs = "F test of nested models", _costs(small, big, redefined)
    alpha = check_share("alpha", alpha)
    return NestedF(
        statistic, restrictions, big.df_resid, null, method, tuple(notes), small.rss, big.rss, alpha, robust, costs
    )


def _explained_by_last(added: Estimate) -> float:
    """The sum of squares that the reported columns, which come last, add to the others."""
    design = added.design
    directions = design.factor.r @ added.basis[:, -len(added.reported) :]
    return float(np.square(design.factor.r[:, design.outcome] @ directions).sum())


def _robust_test(result: Result, null: str, added: Estimate | None) -> tuple[Test | None, str]:
    if added is None:
        return None, "There is no robust test of absorbed effects; to get one, write them as terms, C(g)."
    count = len(added.reported)
    try:
        test = wald_test(
            added.coefficients, covariance_of(added, result.estimator), np.eye(count), np.zeros(count), null
        )
    except FwlError as error:
        return None, f"There is no robust test: {error}"
    return test, "Rely on the Wald test beside it."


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
