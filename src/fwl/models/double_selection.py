"""Double selection (Belloni, Chernozhukov and Hansen, 2014): least squares on the controls that any lasso chose."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fwl.checks import formula_or_names
from fwl.columns.column import Column
from fwl.columns.expansion import offered_columns
from fwl.data.sources.opening import as_literal
from fwl.errors import FwlError, TooLarge
from fwl.estimation.level_checks import estimate_with_levels
from fwl.estimation.net_columns import NetColumns
from fwl.estimation.plug_in_lasso import choose, twins
from fwl.estimation.roles import checked_columns, model_columns
from fwl.estimation.shared_design import SharedDesign
from fwl.formula.exogeneity import refuse_derived_candidates
from fwl.formula.parse import parse_model
from fwl.formula.spec import MOST_COLUMNS, Spec, Term
from fwl.inference.covariance.after_selection import after_selection
from fwl.inference.covariance.clustered import cluster_levels
from fwl.inference.covariance.estimator import Estimator
from fwl.models.model_sample import SampleOptions, model_sample
from fwl.models.regress import Regression, blas_for, finished
from fwl.sample.sample import Sample

Controls = str | Iterable[str] | None


@dataclass(frozen=True)
class Lassos:
    """What the lassos chose, and from what. All are names of columns."""

    chosen: dict[str, list[str]]  # by the outcome, each term and each instrument
    selected: list[str]  # by any of them, in the order of the candidates
    kept: list[str]
    candidates: int
    redundant: list[str]  # candidates that are spanned by what is always in the model, or that repeat another
    clusters: list[str]  # that the penalty allows for


def select_and_fit(
    formula: str,
    data: Any,
    estimator: Estimator,
    options: SampleOptions,
    *,
    controls: Controls,
    keep: Controls,
    widen: bool,
) -> tuple[Regression, Lassos]:
    """Fix the sample, sweep all the columns once, run the lassos, and fit the model on their choice.

    `widen` says that the standard errors are to allow for the choice.
    """
    spec, candidate_terms = _parsed(formula, data, controls, keep)
    sample = model_sample(replace(spec, controls=spec.controls + candidate_terms), data, estimator, options)
    columns, roles = model_columns(spec, sample)
    candidates = _candidate_columns(candidate_terms, sample)
    clusters = cluster_levels(sample, estimator.without_leverage.clusters_within)
    always = columns[: len(roles.constant + roles.controls)]
    targets = [columns[column] for column in (roles.outcome, *roles.focal, *roles.endogenous, *roles.instruments)]

    with blas_for(sample):
        shared = SharedDesign(sample, [columns, candidates], spec.effects)
        net = NetColumns.of(shared.swept, shared.places(always), shared.design(always, sample) if always else None)
        by_place = dict(zip(shared.places(candidates), candidates, strict=True))
        usable = _usable(net, by_place, outcome=shared.places(targets)[0])
        choices = choose(net, usable, shared.places(targets), clusters)
        selected = [by_place[place] for place in sorted(set().union(*choices))]
        spec = _with_chosen(spec, selected)
        final_columns, final_roles = checked_columns(spec, sample)
        model = estimate_with_levels(shared.design(final_columns, sample), final_roles)
        if widen:
            estimator = after_selection(estimator, model, len(selected))

    lassos = Lassos(
        chosen={one.name: [by_place[place].name for place in own] for one, own in zip(targets, choices, strict=True)},
        selected=[column.name for column in selected],
        kept=[columns[column].name for column in roles.controls],
        candidates=len(by_place),
        redundant=[by_place[place].name for place in sorted(by_place.keys() - usable)],
        clusters=[levels.name for levels in clusters],
    )
    return finished(spec, model, estimator), lassos


def _parsed(formula: str, data: Any, controls: Controls, keep: Controls) -> tuple[Spec, tuple[Term, ...]]:
    """The model with the kept controls, and the terms of the other candidates."""
    spec = parse_model(formula, as_literal(formula_or_names(keep, "keep"), data))
    offered = parse_model(formula, as_literal(controls, data))
    if not spec.focal and not spec.endogenous:
        raise FwlError(f"'{formula}' has no term to report. Name one after the ~.")
    candidates = tuple(term for term in offered.controls if not any(map(term.same_as, spec.controls)))
    if not candidates:
        raise FwlError(
            "Double selection needs candidates to choose from: name them in controls=, and in keep= only those that "
            "must stay. The formula has only the terms to report, and absorbed effects after a bar."
        )
    refuse_derived_candidates(spec, candidates)
    return replace(spec, intercept=spec.intercept and offered.intercept), candidates


def _candidate_columns(terms: Sequence[Term], sample: Sample) -> list[Column]:
    """The columns of each term on its own."""
    columns: list[Column] = []
    for term in terms:
        columns += offered_columns(term, sample)
        if len(columns) > MOST_COLUMNS:
            raise TooLarge(
                f"With '{term.name}' there are {len(columns):,} candidate columns, and the limit is {MOST_COLUMNS:,}. "
                "Offer fewer, and absorb categories with many levels by writing them right of the bar."
            )
    return columns


def _usable(net: NetColumns, candidates: dict[int, Column], outcome: int) -> list[int]:
    """The places of the candidates that add something. Of two that are alike, the first stays."""
    varying = [place for place in candidates if net.varies[place]]
    repeats = set()
    for first, second in twins(net.gram, [outcome, *varying] if net.varies[outcome] else varying):
        if first == outcome:
            raise FwlError(f"The candidate '{candidates[second].name}' repeats the outcome. Remove it.")
        # Of a category's two levels it is the second, as in any other fit.
        repeats.add(first if candidates[first].term is candidates[second].term and first not in repeats else second)
    return [place for place in varying if place not in repeats]


def _with_chosen(spec: Spec, selected: Sequence[Column]) -> Spec:
    """The model with these columns among its controls."""
    chosen = [(column.term, column.name) for column in selected if column.term]
    terms = dict.fromkeys(term for term, _ in chosen)
    return replace(spec, controls=(*spec.controls, *terms), chosen=frozenset(chosen))
