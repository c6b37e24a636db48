"""The average effect on the treated under staggered adoption."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fwl.checks import one_of
from fwl.data.sources.opening import as_literal, open_source
from fwl.data.sources.source import MemorySource
from fwl.errors import FwlError, warn
from fwl.estimation.identify import estimate_model
from fwl.estimation.roles import build_design
from fwl.formula.spec import Absorbed, Spec, Term, key_name
from fwl.formula.variable import column
from fwl.inference.covariance.clustered import Clustered, nested_effects
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.models.model_sample import SampleOptions, model_rules, model_sample
from fwl.models.regress import Regression, infer
from fwl.models.staggered.adoption import find_adoption
from fwl.models.staggered.bacon import BaconParts, decompose
from fwl.models.staggered.comparison import Averages, Comparison
from fwl.models.staggered.methods import SWITCHED_OFF, compare, imputation, sun_abraham
from fwl.models.staggered.panel import StaggeredPanel
from fwl.models.staggered.study import Study, parse_study
from fwl.sample.sample import needs_memory
from fwl.sample.time_steps import Step, parse_step
from fwl.threads import single_blas

IMPUTATION, SUN_ABRAHAM = "imputation", "sun-abraham"
_METHODS = {IMPUTATION: imputation, SUN_ABRAHAM: sun_abraham}
_ALIASES = {"sunab": SUN_ABRAHAM, "sun_abraham": SUN_ABRAHAM, "sa": SUN_ABRAHAM, "bjs": IMPUTATION}


@dataclass(frozen=True, eq=False, kw_only=True)
class StaggeredEffect:
    """All that `did` knows."""

    method: str
    whole: StaggeredPanel  # every complete row
    main: Comparison
    overall: Averages
    options: SampleOptions
    step: Step | None
    notes: tuple[str, ...]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A context for whatever reads the rows again. It refuses if they have changed since the fit."""
        with self.whole.sample.checked(), single_blas(np.inf):
            yield

    @cached_property
    def two_way(self) -> Regression:
        """The regression on the treatment itself, as `regress` gives it."""
        return self._two_way(singletons="drop")

    @cached_property
    def decomposition(self) -> BaconParts:
        """The comparisons of two cohorts that make up the two-way estimate."""
        _require_staying_on(self.whole, "bacon()")
        return decompose(self.whole, self._two_way(singletons="keep"))

    def _two_way(self, *, singletons: str) -> Regression:
        study, adoption = self.whole.study, self.whole.adoption
        table, treatment = self.whole.sample.partition().values.table, study.treatment
        if treatment is None:
            # A name of its own, since the data may have a column called "treated".
            table.add("(treated)", adoption.periods >= adoption.starts.take(adoption.units))
            treatment = Term((replace(column("(treated)"), name=study.treatment_name),))
        spec, estimator = replace(study.spec, focal=(treatment,)), self.main.estimator
        if estimator.effective:
            estimator = replace(estimator, kind="cr1")
        sample = model_sample(spec, MemorySource(table), estimator, replace(self.options, singletons=singletons))
        regression = infer(spec, estimate_model(*build_design(spec, sample)), estimator)
        sample.exposed = True
        return regression


def fit_did(
    formula: str,
    data: Any,
    options: SampleOptions,
    *,
    unit: str | None,
    method: str | None,
    controls: str | Iterable[str] | None,
    vcov: Vcov,
    cluster: Cluster,
) -> StaggeredEffect:
    """Fix the sample, date each unit's adoption, fit the untreated outcome, and average the treated rows' gaps."""
    study = parse_study(formula, as_literal(controls, data), unit=unit, time=options.time)
    method = _method_named(method, study)
    estimator = _clustered(vcov, cluster, data, study)
    step = parse_step(options.time_step)
    # Singletons are kept: a unit's one untreated row is all that its treated rows need.
    options = replace(options, singletons="keep", unit=key_name(study.unit), time=study.time.name)
    spec = replace(study.spec, focal=() if study.treatment is None else (study.treatment,))
    sample = model_sample(spec, _in_memory(study, spec, data, estimator, options), estimator, options)
    whole = StaggeredPanel(study, sample, find_adoption(study, sample))
    _require_units_in_clusters(whole, estimator)
    if method == SUN_ABRAHAM:
        _require_staying_on(whole, "Sun and Abraham's method")
    with single_blas(np.inf):
        main = compare(_METHODS[method], _first_spells(whole), estimator)
        overall = main.averages(main.panel.treated.astype(np.intp), [study.treatment_name])
    notes = (*_notes(whole, main, method), *overall.covariance.notes)
    for note in notes:
        warn(note)
    sample.exposed = True
    return StaggeredEffect(
        method=method, whole=whole, main=main, overall=overall, options=options, step=step, notes=notes
    )


def _method_named(method: str | None, study: Study) -> str:
    if method is None:
        return SUN_ABRAHAM if study.names_sun_abraham else IMPUTATION
    if isinstance(method, str):
        method = _ALIASES.get(method.lower(), method.lower())
    return one_of(method, "method", _METHODS)


def _clustered(vcov: Vcov, cluster: Cluster, data: Any, study: Study) -> Clustered:
    """The estimator. The default corrects the residuals themselves, so it has no small-sample factor."""
    estimator = choose_estimator("cluster" if vcov is None else vcov, cluster, data, default_clusters=(study.unit,))
    if not isinstance(estimator, Clustered):
        raise FwlError(
            "did clusters its standard errors, and corrects them for small cohorts. Leave vcov out, or pass 'cr0' or "
            "'cr1' for the textbook formulas."
        )
    return replace(estimator, kind="cr0") if estimator.effective else estimator


def _in_memory(study: Study, spec: Spec, data: Any, estimator: Clustered, options: SampleOptions) -> MemorySource:
    """The data, with the cohorts read too: they drop no row, so they are no part of the sample's rules."""
    rules = model_rules(spec, data, estimator, options, ())
    read = replace(rules, terms=(*rules.terms, *filter(None, [study.cohort])))
    source = open_source(data, read.needs)
    if not isinstance(source, MemorySource):
        raise FwlError(f"{needs_memory('did', source)}.")
    return source


def _require_units_in_clusters(panel: StaggeredPanel, estimator: Clustered) -> None:
    unit = Absorbed(panel.study.unit)
    for levels in panel.sample.levels(estimator.keys):
        if not nested_effects(panel.sample, [unit], [levels]):
            raise FwlError(
                f"Some '{unit.name}' lies in several clusters of '{levels.name}'. A unit adopts as a whole, so cluster "
                "by the unit, which is the default, or by groups of units."
            )


def _switched_off(panel: StaggeredPanel) -> np.ndarray | None:
    """The rows from a unit's first return to no treatment on; None if there is no such return."""
    stops = panel.adoption.stops
    return panel.periods >= stops.take(panel.units) if stops.min() < panel.adoption.never else None


def _first_spells(panel: StaggeredPanel) -> StaggeredPanel:
    """The panel without the rows after a treatment ends. Its effect may linger, so they are no comparison."""
    rows = _switched_off(panel)
    return panel if rows is None else panel.keeping(~rows, SWITCHED_OFF)


def _require_staying_on(panel: StaggeredPanel, purpose: str) -> None:
    rows = _switched_off(panel)
    if rows is not None and rows.any():
        study, partition = panel.study, panel.sample.partition()
        place = partition.place(int(rows.argmax()))
        raise FwlError(
            f"{purpose} needs a treatment that stays on, but '{study.treatment_name}' switches off in "
            f"{panel.units_with(rows).sum():,} of '{key_name(study.unit)}', as at {place}. The imputation method "
            "gives the effect of each unit's first spell. For that of ever having been treated, write "
            "cohort(first_treated)."
        )


def _notes(whole: StaggeredPanel, main: Comparison, method: str) -> list[str]:
    """What the user should hear of the units, beyond the counts of dropped rows."""
    notes, unit = [], key_name(whole.study.unit)
    if (rows := _switched_off(whole)) is not None and rows.any():
        notes.append(
            f"'{whole.study.treatment_name}' switches off in {whole.units_with(rows).sum():,} of '{unit}'. An effect "
            "may linger, so their rows from then on are dropped, and the estimate is that of first spells."
        )
    if not whole.adoption.is_dated.all():
        undated = whole.units_with(~whole.treated & ~whole.is_dated)
        if undated.any():
            consequence = "are dropped" if method == SUN_ABRAHAM else "count in no average by event time or cohort"
            notes.append(
                f"{undated.sum():,} of '{unit}' adopt during a gap in their rows. Their cohort is unknown, so they "
                f"{consequence}. If you know the times of adoption, write cohort(first_treated)."
            )
    return notes
