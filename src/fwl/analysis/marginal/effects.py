"""Average marginal effects, from a fit to a record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.analysis.marginal.averages import ChangeSums, scores_of, sums_of, total_weight
from fwl.analysis.marginal.changes import Change, changes_of
from fwl.errors import NotEstimable, unknown, warn
from fwl.inference.covariance.clustered import nested_effects
from fwl.inference.covariance.estimator import Covariance
from fwl.inference.covariance.hetero import Hetero
from fwl.inference.covariance.widened import widened
from fwl.inference.table import CoefficientTable
from fwl.models.likelihood import Likelihood
from fwl.models.regress import Regression
from fwl.threads import single_blas

# With fewer rows than this for each absorbed level, an average over the levels is not identified.
_FEWEST_ROWS = 3.3
_MOST_CAUSES = 3  # named in a message


@dataclass(frozen=True, kw_only=True)
class MarginalAverages:
    """A row for each variable or level, with NaN where it has no effect."""

    table: CoefficientTable
    matrix: np.ndarray  # their covariance
    covariance: Covariance  # of those that have an effect
    discrete: dict[str, str]  # what each discrete change is from
    dropped: dict[str, str]  # why there is no effect
    separated_share: float  # of the rows averaged over, by weight


def average_effects(likelihood: Likelihood, variables: Sequence[str] | None) -> MarginalAverages:
    """The effects of some variables on the expected outcome; by default of all that are not only controls."""
    regression = likelihood.regression
    roles = regression.roles
    _require_long_levels(likelihood)
    with single_blas(), likelihood.maximum.sample.checked(), regression.design.sample.checked():
        changes = changes_of(likelihood.maximum, roles.focal + ([] if variables is None else roles.controls))
        changes = changes if variables is None else _chosen(changes, variables)
        dropped = {change.name: change.note for change in changes if change.high is None}
        found = [change for change in changes if change.high is not None]
        _require_some(found, dropped)
        sums = sums_of(likelihood, found)
        dropped |= _unidentified(regression, found, sums)
        kept = [k for k, change in enumerate(found) if change.name not in dropped]
        found, sums = [found[k] for k in kept], ChangeSums(*(part[..., kept] for part in sums))
        _require_some(found, dropped)
        used, separated = total_weight(likelihood)
        sums = ChangeSums(*(part / (used + separated) for part in sums))
        covariance = _covariance(regression, sums)
    if (leftover := likelihood.leftover) is not None:
        biases = np.abs(leftover.coefficients @ sums.gradients[:-1]) + leftover.share_of_averages * np.abs(sums.effects)
        covariance = widened(covariance, np.copysign(biases, sums.effects))
    if dropped:
        warn(f"No marginal effect, so reported as NaN: {_causes(dropped)}.")
    names, is_found = [change.name for change in found], [change.name not in dropped for change in changes]
    table = CoefficientTable(
        terms=names, estimates=sums.effects, errors=np.sqrt(covariance.matrix.diagonal()), df=covariance.each_df
    )
    matrix = np.full((len(changes), len(changes)), np.nan)
    matrix[np.ix_(is_found, is_found)] = covariance.matrix
    return MarginalAverages(
        table=table.select([change.name for change in changes]),
        matrix=matrix,
        covariance=covariance,
        discrete={change.name: change.note for change in found if change.note},
        dropped=dropped,
        separated_share=separated / (used + separated),
    )


def _require_long_levels(likelihood: Likelihood) -> None:
    """Refuse a choice whose levels are too short, unless the user asked for the plain fit."""
    estimate = likelihood.regression.estimate
    if likelihood.leftover is not None and (rows := estimate.nobs / estimate.design.absorbed_rank) < _FEWEST_ROWS:
        raise NotEstimable(
            f"Marginal effects are not identified by {rows:.1f} rows for each absorbed level: the data says too little "
            "of the levels whose outcome never varies, and the average may be too small by half or more. Report the "
            "coefficients, or the slopes of fwl.regress on the same formula. correction='none' gives the plain average."
        )


def _chosen(changes: Sequence[Change], variables: Sequence[str]) -> list[Change]:
    """The changes of the variables or levels that the user named, in that order."""
    chosen: dict[str, Change] = {}
    for name in variables:
        typed = name.replace(" ", "")
        own = [
            one
            for one in changes
            if typed in (text.replace(" ", "") for text in (one.name, one.variable, f"C({one.variable})"))
        ]
        if not own:
            raise unknown("variable with a marginal effect", name, dict.fromkeys(one.variable for one in changes))
        chosen |= {change.name: change for change in own}
    return list(chosen.values())


def _causes(dropped: dict[str, str]) -> str:
    return "; ".join(f"'{name}' is {reason}" for name, reason in list(dropped.items())[:_MOST_CAUSES])


def _require_some(changes: Sequence[Change], dropped: dict[str, str]) -> None:
    if not changes:
        raise NotEstimable(f"There is no marginal effect: {_causes(dropped) or 'the model has no terms'}.")


def _unidentified(regression: Regression, changes: Sequence[Change], sums: ChangeSums) -> dict[str, str]:
    """Why some changes have no effect after all: they move a regressor that has no coefficient, or are not finite."""
    lost, columns, reasons = regression.model.dropped, regression.design.columns, {}
    for k, change in enumerate(changes):
        moved = np.flatnonzero(sums.moved[:, k]).tolist() or change.columns
        names = [columns[j].name for j in moved if columns[j].name in lost]
        if names:
            reasons[change.name] = ("" if names[0] == change.name else f"in '{names[0]}', which is ") + lost[names[0]]
        elif not np.isfinite(sums.effects[k]):
            reasons[change.name] = "at a value in some rows where the model has no finite derivative"
    return reasons


def _covariance(regression: Regression, sums: ChangeSums) -> Covariance:
    """The covariance under the fit's estimator."""
    estimator, sample = regression.estimator, regression.design.sample
    scores, of_effects = scores_of(regression.estimate, sums)
    covariance = estimator.compute(scores)
    clusters = estimator.clusters_within
    if of_effects is not None and clusters and nested_effects(sample, scores.effects, sample.levels(clusters)):
        # The scores of an effect add up to zero in a cluster that holds it, so only single rows show its noise.
        covariance = replace(covariance, matrix=covariance.matrix + Hetero("hc1").compute(of_effects).matrix)
    untested = np.array(regression.estimate.reported, np.intp)[np.isnan(regression.covariance.matrix.diagonal())]
    return covariance.without(sums.moved[untested].any(axis=0), "a coefficient that it rests on has none")
