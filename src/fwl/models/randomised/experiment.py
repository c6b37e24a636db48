"""The average effect of each arm of a randomised experiment."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl.columns.expansion import numeric_column
from fwl.data.read import File, as_file
from fwl.data.sources.opening import open_source
from fwl.data.sources.source import MemorySource
from fwl.errors import FwlError, NotEstimable, warn
from fwl.estimation.rows import values_in_rows
from fwl.formula.spec import Key, key_name
from fwl.inference.covariance.bias_reduced import BiasReduced
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.estimator import Estimator
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.models.model_sample import SampleOptions, model_rules
from fwl.models.randomised.arms import find_arms
from fwl.models.randomised.covariates import covariate_columns
from fwl.models.randomised.differences import Differences, differences
from fwl.models.randomised.effects import ArmEffects
from fwl.models.randomised.notes import notes_on_balance, notes_on_fit
from fwl.models.randomised.protocol import TrialProtocol
from fwl.models.randomised.regressions import arm_designs, ids_key
from fwl.models.randomised.strata import Assignment, count_clusters, find_assignment
from fwl.models.randomised.variances import TrialEstimator, effect_variances
from fwl.sample.build import build_sample
from fwl.sample.sample import Sample, needs_memory
from fwl.threads import single_blas, thread_count


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomisedTrial:
    """All that `experiment` knows. It holds none of the data."""

    protocol: TrialProtocol
    adjusted: ArmEffects
    unadjusted: ArmEffects  # the same without the covariates
    arms: dict[str, list[Any]]  # a column each of labels, observations and mean outcomes
    nobs: int
    strata: int
    small_strata: int
    clusters: dict[str, int]
    weights: str | None
    where: str | None
    dropped_rows: dict[str, int]
    missing: list[str]  # the variables for which rows were dropped
    missing_covariates: dict[str, int]
    notes: tuple[str, ...]

    @property
    def variance_saved(self) -> np.ndarray:
        """The share of each unadjusted effect's variance that the covariates take away."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return 1 - self.adjusted.variance.matrix.diagonal() / self.unadjusted.variance.matrix.diagonal()


def fit_experiment(
    protocol: TrialProtocol, data: Any, options: SampleOptions, *, control: Any, vcov: Vcov, cluster: Cluster
) -> RandomisedTrial:
    """Fix the rows, find the arms and strata, regress within each arm, and compare the arms' mean predictions."""
    estimator = _estimator(vcov, cluster, data)
    cluster_key = estimator.keys[0] if estimator.keys else ()
    sample = _sample(protocol, data, estimator, options)
    assignment = find_assignment(sample, find_arms(sample, protocol.treatment, control), protocol.strata, cluster_key)
    sample, arms = assignment.sample, assignment.arms
    covariates = covariate_columns(protocol.covariates, sample)
    outcome = numeric_column(protocol.outcome, sample)
    with single_blas(sample.size * arms.size * (len(covariates.columns) + 1)):
        designs = arm_designs(assignment, covariates.columns, outcome)
        fits = [differences(designs, arms, adjusted=False)]
        if covariates.columns:
            fits.append(differences(designs, arms, adjusted=True))
        effects = _with_variances(fits, assignment, estimator, protocol.strata)
    notes = (
        *assignment.notes,
        *notes_on_fit(sample, effects[-1], fits[-1].unseen),
        *notes_on_balance(effects[0], effects[-1]),
    )
    for note in notes:
        warn(note)
    rules = sample.rules
    return RandomisedTrial(
        protocol=protocol,
        adjusted=effects[-1],
        unadjusted=effects[0],
        arms=_arm_columns(assignment, values_in_rows(outcome, sample.partition())),
        nobs=sample.nobs,
        strata=assignment.stratum_count,
        small_strata=assignment.small_count,
        clusters={levels.name: levels.size for levels in sample.levels(estimator.keys)},
        weights=rules.weight.name if rules.weight else None,
        where=rules.beforehand.where.name if rules.beforehand.where else None,
        dropped_rows=sample.dropped_rows,
        missing=[variable.name for variable in sample.missing],
        missing_covariates=covariates.missing,
        notes=notes,
    )


def _estimator(vcov: Vcov, cluster: Cluster, data: Any) -> TrialEstimator:
    estimator = choose_estimator(("hc2" if cluster is None else "cr1") if vcov is None else vcov, cluster, data)
    if len(estimator.keys) > 1:
        raise FwlError("experiment takes one cluster: the groups of rows that were assigned together.")
    if isinstance(estimator, Clustered) and (vcov is None or estimator.effective):
        return BiasReduced(estimator.keys[0])
    if not isinstance(estimator, TrialEstimator):
        raise FwlError(
            "In an experiment each arm has its own variance, so vcov is 'hc0' to 'hc3', or with cluster= 'cr0' to "
            "'cr2'. Leave it out for HC2 or CR2."
        )
    return estimator


def _sample(protocol: TrialProtocol, data: Any, estimator: Estimator, options: SampleOptions) -> Sample:
    """The rows that have an outcome, an arm, a stratum and a cluster. Covariates are read, but drop no row."""
    if isinstance(data, str | os.PathLike | File) and (file := as_file(data)).stream is None and not file.scheduler:
        data = replace(file, stream=False)
    rules = model_rules(protocol.spec, data, estimator, options, ())
    treatment = protocol.treatment.plain
    rules = replace(rules, terms=(), keys=(*rules.keys, *filter(None, [protocol.strata]), (treatment,)))
    read = (treatment, *(variable for term in protocol.covariates for variable in term.variables))
    needs = replace(rules, terms=read).needs
    source = open_source(data, needs)
    if not isinstance(source, MemorySource):
        raise FwlError(f"{needs_memory('experiment', source)}.")
    # A source of its own, since cells and clusters are added to the table as columns that no file has.
    source = MemorySource(source.table(needs))
    return build_sample(source, rules, drop_singletons=False, threads=thread_count(options.threads))


def _with_variances(
    fits: Sequence[Differences], assignment: Assignment, estimator: TrialEstimator, strata: Key
) -> list[ArmEffects]:
    sample = assignment.sample
    if sample.nobs <= fits[-1].rank:
        raise NotEstimable(
            f"{sample.nobs:,} observations are too few: a mean for each arm and stratum, and a slope for each arm and "
            "covariate, fit them all exactly."
        )
    estimator, label = _as_assigned(estimator, assignment, strata)
    variances = effect_variances(fits, estimator, sample.nobs)
    for fit, variance in zip(fits, variances, strict=True):
        if not any(part.rss for part in fit.parts):  # the residuals are all rounding error
            variance.matrix[np.isfinite(variance.matrix)] = 0.0
    terms = assignment.arms.terms
    return [ArmEffects(terms, fit.estimates, variance, label) for fit, variance in zip(fits, variances, strict=True)]


def _as_assigned(estimator: TrialEstimator, assignment: Assignment, strata: Key) -> tuple[TrialEstimator, str]:
    """The estimator in which small strata are clusters, and its label."""
    clusters, arms = assignment.clusters, assignment.arms
    if clusters is None:
        return estimator, estimator.kind.upper()
    if estimator.kind == "hc3":
        raise FwlError("Small strata are treated as clusters, which have no HC3. Leave vcov out.")
    kind, count = estimator.kind.replace("hc", "cr"), int(clusters.max()) + 1
    name = _cluster_name(assignment, estimator, strata, count)
    if count < 2:
        raise NotEstimable(f"All the rows are in one cluster of '{name}', so nothing shows the variance.")
    if kind != "cr2" and (by_arm := count_clusters(clusters, arms.codes, arms.size)).min() < 2:
        raise NotEstimable(
            f"The arm '{arms.labels[by_arm.argmin()]}' is in one cluster of '{name}', so nothing shows its variance."
        )
    key = estimator.keys[0] if assignment.small is None else ids_key(assignment.sample, "cluster", clusters)
    label = f"{kind.upper()} clustered by {name} ({count:,} clusters)"
    return BiasReduced(key) if kind == "cr2" else Clustered(kind, (key,)), label


def _cluster_name(assignment: Assignment, estimator: Estimator, strata: Key, count: int) -> str:
    """What the `count` clusters are, where small strata may be among them."""
    if count == assignment.small_count and assignment.strata is None:
        return key_name(strata)
    small = [f"small strata of {key_name(strata)}"] if assignment.small_count else []
    return " and ".join([*small, *map(key_name, estimator.keys)])


def _arm_columns(assignment: Assignment, outcomes: np.ndarray) -> dict[str, list[Any]]:
    arms, sample = assignment.arms, assignment.sample
    weights, nobs, means = sample.partition().weights, [], []
    for arm in range(arms.size):
        rows = arms.codes == arm
        counts = rows if weights is None else rows * weights
        mass = np.count_nonzero(rows) if weights is None else counts.sum()
        nobs.append(int(mass if sample.rules.frequency else np.count_nonzero(rows)))
        means.append(float(np.einsum("i,i", outcomes, counts) / mass))
    return {"arm": arms.labels, "nobs": nobs, "mean": means}
