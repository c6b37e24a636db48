"""Whether one fit is nested in another, judged by what their columns span and not by what they are called."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fwl.analysis.effects import components_of
from fwl.analysis.names import Group, require_least_squares
from fwl.analysis.nested import NestedF, nested_test, ordered_last, without_block
from fwl.columns.column import Column, Product
from fwl.errors import FwlError, listing
from fwl.estimation.design import Design
from fwl.estimation.roles import build_design, design_with_roles
from fwl.estimation.solve import Estimate, solve
from fwl.formula.spec import span_constant
from fwl.inference.covariance.estimator import Iid
from fwl.inference.covariance.reliable import covariance_of
from fwl.models.regress import Regression
from fwl.sample.build import on_rows_of
from fwl.sample.connected import REASONS
from fwl.sample.sample import Sample
from fwl.sample.scan import EXCLUDED, MISSING, SINGLETON
from fwl.sample.values import Beforehand

T = TypeVar("T")

_WAY_OUT = "Fit the bigger model alone and use its f_test() or --drop, which keep the same rows, outcome and weights."


def compare_fits(first: Regression, second: Regression, alpha: float) -> NestedF:
    """Test the smaller of two fits against the bigger."""
    for regression in (first, second):
        require_least_squares(regression, "The F test from residual sums of squares")
    small, big = sorted((first, second), key=lambda regression: regression.estimate.rank)
    _require_same_rows(small, big)
    if isinstance(big.estimator, Iid) and not isinstance(small.estimator, Iid):
        with suppress(FwlError):  # the bigger fit's data may lack the clusters
            big = replace(big, estimator=small.estimator, covariance=covariance_of(big.estimate, small.estimator))
    block, redefined = _block_by_name(small, big), set[str]()
    if block is None:
        added, redefined = _added_by_span(small, big)
    else:
        again = without_block(big, block)
        _require_same_fit(again, small, big)
        added = ordered_last(big, block, again)
    if small.estimate.rank == big.estimate.rank:
        raise FwlError("The two models span the same columns, so there is nothing to test. Add a term to one.")
    null = f"{_describe(small)} fits as well as {_describe(big)}"
    return nested_test(small.estimate, big, null, alpha, added, redefined)


def _describe(regression: Regression) -> str:
    spec = regression.spec
    controls = f" with controls {listing((term.name for term in spec.controls), 4)}" if spec.controls else ""
    return f"'{spec.formula}'{controls}"


def _require_same_rows(small: Regression, big: Regression) -> None:
    samples = [regression.design.sample for regression in (small, big)]
    if samples[0].size == samples[1].size:
        return
    dropped = [sample.dropped_rows for sample in samples]
    differing = {why for why in dropped[0] | dropped[1] if dropped[0].get(why) != dropped[1].get(why)}
    if len({sample.size + sample.dropped_rows.get(SINGLETON, 0) for sample in samples}) == 1:
        cause = "they drop different singletons. Fit both with singletons='keep'. Or:"
    elif differing & {EXCLUDED, *REASONS.values()} and MISSING not in differing:
        cause = "where= or connected= keeps other rows in each."
    else:
        cause = "the data differ, or a column of only one has missing values."
    raise FwlError(f"The fits use different rows, {samples[0].size:,} and {samples[1].size:,}: {cause} {_WAY_OUT}")


def _require_same_fit(again: Estimate, own: Regression, big: Regression) -> None:
    """Refuse unless a model, run on the bigger fit's rows, outcome and weights, gives its own results."""
    estimate = own.estimate
    same = again.df_resid == estimate.df_resid and abs(again.rss - estimate.rss) <= 1e-8 * estimate.rss
    if same and estimate.rss and not (estimate.dependent or again.dependent):  # else each may have chosen another base
        found = dict(zip(again.names, again.coefficients, strict=True))
        errors = np.sqrt(estimate.bread.diagonal() * estimate.rss / estimate.df_resid)
        for name, value, error in zip(estimate.names, estimate.coefficients, errors, strict=True):
            same &= bool(abs(found.get(name, value) - value) <= 1e-6 * (error + abs(value)))
    if not same:
        raise _different(own, big)


def _different(small: Regression, big: Regression) -> FwlError:
    outcomes = [regression.spec.outcome.name for regression in (small, big)]
    weights = [_weighting(regression.design.sample) for regression in (small, big)]
    if outcomes[0] != outcomes[1]:
        cause = f"have different outcomes, '{outcomes[0]}' and '{outcomes[1]}'"
    elif weights[0] != weights[1]:
        cause = f"have different weights, {weights[0]} and {weights[1]}"
    else:
        cause = "use different rows, or a column of the same name, perhaps the weights, holds different values"
    return FwlError(f"The fits {cause}, so their sums of squares cannot be compared. {_WAY_OUT}")


def _weighting(sample: Sample) -> str:
    rules = sample.rules
    return f"'{rules.weight.name}' ({'frequency' if rules.frequency else 'analytic'})" if rules.weight else "none"


def _has_intercept(design: Design) -> bool:
    return bool(design.constant) or span_constant(design.effects)


def _block_by_name(small: Regression, big: Regression) -> Group | None:
    """What the bigger model adds, if it has every column and effect of the smaller under the same name."""
    names = {small.design.columns[column].name for column in small.roles.controls + small.roles.focal}
    columns = {big.design.columns[column].name: column for column in big.roles.controls + big.roles.focal}
    inside = names <= columns.keys() and set(small.spec.effects) <= set(big.spec.effects)
    if not inside or _has_intercept(small.design) != _has_intercept(big.design):
        return None
    effects = tuple(effect for effect in big.spec.effects if effect not in small.spec.effects)
    return Group("", tuple(column for name, column in columns.items() if name not in names), effects)


def _added_by_span(small: Regression, big: Regression) -> tuple[Estimate | None, set[str]]:
    """Check the nesting on data that has both models' columns.

    Gives the bigger model, reporting what it adds, and those of its terms that make up another term of the smaller.
    """
    sample = _joint_sample(small, big)

    def columns_of(regression: Regression) -> tuple[Design, list[Column]]:
        design, roles = build_design(replace(regression.spec, outcome=big.spec.outcome), sample)
        _require_same_fit(solve(design, roles.outcome, roles.exogenous, roles.constant + roles.focal), regression, big)
        return design, [design.columns[column] for column in roles.controls + roles.focal]

    (small_design, inner), (big_design, outer) = columns_of(small), columns_of(big)
    if _has_intercept(small.design) and not _has_intercept(big.design):
        inner.insert(0, Product("Intercept"))
    joint, roles = design_with_roles(
        sample,
        big.spec.effects,
        intercept=big.spec.intercept,
        controls=inner,
        focal=outer,
        instruments=_probes(small_design),
        outcome=big_design.columns[-1],
    )
    one, probes = roles.constant, roles.instruments
    spanning = one + roles.focal
    chosen, names = joint.factor.select(spanning + roles.controls + probes), [c.name for c in joint.columns]
    redefined = {names[p] for c in roles.controls for p in chosen.dependent.get(c, ()) if names[p] != names[c]}
    outside = [c for c in chosen.kept if c not in spanning]
    if outside:
        raise FwlError(
            f"The models are not nested: {_describe(big)} does not span "
            f"{listing(dict.fromkeys(names[c] for c in outside))} of {_describe(small)}. "
            "Fit one model with the terms of both, and test each block with its f_test() or --drop."
        )
    # The constant is among what the bigger model adds if the smaller has none, and centring has moved it.
    unabsorbed = joint.factor.select(one + probes).kept == one and _has_intercept(small.design) >= _has_intercept(joint)
    added = solve(joint, roles.outcome, roles.exogenous, roles.focal)
    return added if unabsorbed and len(added.reported) == big.estimate.rank - small.estimate.rank else None, redefined


def _joint_sample(small: Regression, big: Regression) -> Sample:
    """The fits' rows under the bigger one's outcome and weights, with the terms and effects of both."""
    inner, outer = small.design.sample, big.design.sample
    rules = replace(
        outer.rules,
        terms=_union(outer.rules.terms, inner.rules.terms),
        effects=_union(outer.rules.effects, inner.rules.effects),
        keys=_union(outer.rules.keys, inner.rules.keys),
        times=_union(outer.rules.times, inner.rules.times),
        states={**inner.rules.states, **outer.rules.states},
    )
    lags = Beforehand(
        index=outer.rules.lag_index or inner.rules.lag_index,
        states={**inner.rules.beforehand.states, **outer.rules.beforehand.states},
    )
    rules = replace(rules, beforehand=lags)  # where= has had its say in the rows
    try:
        sample = on_rows_of(outer, rules)
    except FwlError:
        try:
            sample = on_rows_of(inner, rules)
        except FwlError as error:
            raise FwlError(f"To check the nesting, one fit's data must hold the columns of both. {error}") from None
    if sample.size != outer.size:
        raise _different(small, big)
    return sample


def _union(first: tuple[T, ...], second: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(first + second))


def _probes(design: Design) -> list[Column]:
    """A random column from each absorbed effect's span. A model that spans it spans the effect, almost surely."""
    rng = np.random.default_rng(0)
    probes: list[Column] = []
    for effect in design.effects:
        (levels,) = design.sample.levels([effect.key])
        for numbers in components_of(effect):
            probes.append(Product(effect.name, None, numbers, ((levels, rng.standard_normal(levels.size)),)))
    return probes
