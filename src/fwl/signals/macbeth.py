"""Fama-MacBeth: a regression in each period, and the mean of their coefficients."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl.checks import column_name, whole_number
from fwl.data.ids import label_order, locate
from fwl.data.opening import as_literal
from fwl.errors import FwlError, listing, warn
from fwl.inference.distributions import t_critical, t_pvalue
from fwl.inference.long_run import LongRun
from fwl.inference.periods import group_periods
from fwl.model.chunk import Levels
from fwl.model.columns import CONSTANT, numeric_column
from fwl.model.fixing import weighting
from fwl.model.formula import parse_model
from fwl.model.sample import Sample
from fwl.model.spec import Spec
from fwl.model.survey import Recipe
from fwl.model.variable import column
from fwl.signals.columns import signal_of
from fwl.signals.finish import NO_VALUES, TOO_FEW, TOO_SMALL
from fwl.signals.moments import Found, Moments
from fwl.signals.panel import Model, fix_rows, make_plan


@dataclass(frozen=True)
class Premia:
    """All that a Fama-MacBeth regression knows. Arrays run over the periods in use, in time order, and over terms."""

    spec: Spec
    time: str
    weights: str | None
    covariances: list[str]  # how each term's error was found
    terms: list[str]
    labels: list[Any]
    slopes: np.ndarray  # NaN where a term is not identified in a period
    rows: np.ndarray
    r2: np.ndarray
    means: np.ndarray
    errors: np.ndarray
    df: np.ndarray
    skipped: dict[Any, str]
    dropped_rows: dict[str, int]

    @property
    def counts(self) -> np.ndarray:
        """The periods behind each term's mean."""
        return np.count_nonzero(~np.isnan(self.slopes), axis=0)

    @property
    def covariance(self) -> str:
        """How the errors were found, with the terms where that differs."""
        terms_by_kind: dict[str, list[str]] = {}
        for term, kind in zip(self.terms, self.covariances, strict=True):
            if kind:
                terms_by_kind.setdefault(kind, []).append(term)
        if len(terms_by_kind) <= 1:
            return next(iter(terms_by_kind), "none")
        return "; ".join(f"{kind} for {listing(terms, 4)}" for kind, terms in terms_by_kind.items())

    @property
    def mean_r2(self) -> float:
        """The mean R² of the periods in which the outcome varies."""
        known = self.r2[~np.isnan(self.r2)]
        return float(known.mean()) if len(known) else np.nan

    def table(self, level: float = 0.95) -> dict[str, Any]:
        """The columns of `tidy()`."""
        statistics = self.means / np.where(self.errors > 0, self.errors, np.nan)
        margins = t_critical(level, self.df) * self.errors
        return {
            "term": self.terms,
            "estimate": self.means,
            "std_error": self.errors,
            "statistic": statistics,
            "p_value": t_pvalue(statistics, self.df),
            "conf_low": self.means - margins,
            "conf_high": self.means + margins,
        }


def run_fama_macbeth(
    formula: str,
    data: Any,
    time: str,
    controls: str | Iterable[str] | None,
    weights: str | None,
    long_run: LongRun,
    min_size: int | None,
    threads: int | None,
) -> Premia:
    """From start to end."""
    from fwl.signals.engine import project

    spec = parse_model(formula, as_literal(controls, data))
    if spec.instruments:
        raise FwlError("fama_macbeth takes no instruments. Use regress, with cluster= or DriscollKraay.")
    by = (column(column_name(time, "time")),)
    least = 1 if min_size is None else whole_number(min_size, "min_size", least=1)
    weight = weighting(weights)[0]
    model = Model(spec.controls + spec.focal, spec.intercept, spec.effects, by, weight, least, spec.focal)
    sample = fix_rows(data, model.recipe(Recipe((spec.outcome,), times=by)), threads)
    plan = replace(make_plan(sample, model), keep_slopes=True)
    groups, focal = plan.levels[by], np.array([one.term in spec.focal for one in plan.controls], bool)
    periods = _periods(sample, groups, long_run)
    found = project(sample, plan, [signal_of(numeric_column(spec.outcome, sample))]).found
    moments = Moments(*found.moments[:, :, 0])
    fitted = (moments.rows >= least) & ((moments.rows > moments.singletons) | (not plan.controls))
    coefficients = _identified(found, fitted, focal)
    reported = np.append(focal, spec.intercept and not spec.effects)
    names = [*(one.name for one in plan.controls), CONSTANT.name]
    columns = np.roll(np.flatnonzero(reported), int(reported[-1]))
    if not len(columns):
        raise FwlError(f"'{formula}' has no term to report. Name one after the ~.")
    terms, coefficients = [names[c] for c in columns], coefficients[:, columns]
    used = ~np.isnan(coefficients[:, int(reported[-1] and focal.any()) :]).all(axis=1)
    order, labels = np.argsort(periods), groups.names()
    reasons = np.select(
        [moments.rows < least, ~fitted | (moments.xx == 0) & (moments.total > 0)],
        [TOO_SMALL, TOO_FEW],
        "no term varies net of the controls and effects",
    )
    skipped = {labels[g]: str(reasons[g]) for g in order[~used[order]]} | _emptied(sample, groups)
    if not used.any():
        raise FwlError(
            f"No term is identified in any period of '{time}': {next(iter(skipped.values()))}. A term must vary "
            "within a period, net of the controls and effects."
        )
    order = order[used[order]]
    long_run.check(len(order), time)
    slopes = coefficients[order]
    averaged = [long_run.of_mean(series, periods[order]) for series in slopes.T]
    means, errors, df = np.array([(mean, found.error, found.df) for mean, found in averaged]).T
    with np.errstate(all="ignore"):
        r2 = np.where(moments.total > 0, 1 - moments.xx / moments.total, np.nan)[order]
    described = (spec, time, weights, [found.label for _, found in averaged], terms, [labels[g] for g in order])
    counts = moments.rows[order].astype(np.int64)
    premia = Premia(*described, slopes, counts, r2, means, errors, df, skipped, sample.dropped_rows)
    _warn_of_losses(premia)
    return premia


def _periods(sample: Sample, groups: Levels, long_run: LongRun) -> np.ndarray:
    """Each period's position. The classical estimator does not depend on it, and so takes any labels."""
    try:
        return group_periods(sample, groups)
    except FwlError:
        if long_run.lags != 0:
            raise
        return np.argsort(label_order(groups.labels))


def _identified(found: Found, fitted: np.ndarray, focal: np.ndarray) -> np.ndarray:
    """Each period's slopes and then its intercept, with NaN for those that mean something else than in the others.

    A column that is redundant in every period is left out, as `regress` would. One that is redundant in only some
    takes with it, there, all that makes it up: without the base category, say, no category has its usual meaning.
    """
    assert found.slopes is not None
    moments = Moments(*found.moments[:, :, 0])
    coefficients = np.column_stack([found.slopes[:, 0], moments.intercept])
    coefficients[~fitted] = np.nan
    roomy = [found.dependent.get(g, {}) for g in np.flatnonzero(fitted & (moments.xx > 0)).tolist()]
    everywhere = set.intersection(*map(set, roomy)) if roomy else set()
    always = {c: set.intersection(*(set(one[c][0]) for one in roomy)) for c in everywhere}
    for g, relations in found.dependent.items():
        for c, (parts, constant) in relations.items():
            chosen = c in always and focal[parts].all()  # among focal terms it is a choice of base
            lost = [part for part in parts if not chosen or part not in always[c]]
            coefficients[g, [c, *lost, *[-1] * (constant and c not in always)]] = np.nan
    return coefficients


def _emptied(sample: Sample, groups: Levels) -> dict[Any, str]:
    """The periods that lost all their rows."""
    if not sample.dropped_rows:
        return {}
    everything = fix_rows(sample.source, Recipe(times=groups.key), sample.threads)
    (times,) = everything.levels([groups.key])
    names, gone = times.names(), locate(times.labels, groups.labels, groups.name) < 0
    return {names[t]: NO_VALUES for t in label_order(times.labels) if gone[t]}


def _warn_of_losses(premia: Premia) -> None:
    never = [term for term, count in zip(premia.terms, premia.counts, strict=True) if not count]
    if never:
        warn(f"Not identified in any period, so reported as NaN: {listing(never)}. The other columns span it.")
    lost = [(label, reason) for label, reason in premia.skipped.items() if reason not in (NO_VALUES, TOO_SMALL)]
    if lost:
        count, (label, reason) = len(lost), lost[0]
        warn(f"Skipped {count:,} period{'s' * (count > 1)} of '{premia.time}', such as {label} ({reason}).")
