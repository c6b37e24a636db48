"""Betas: each group's own coefficients, in trailing windows or over all its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl.checks import column_name, described
from fwl.columns.column import CONSTANT
from fwl.data.ids import label_order
from fwl.data.raw import Raw, take
from fwl.data.sources.opening import as_literal
from fwl.errors import FwlError, listing, warn
from fwl.formula.parse import parse_model
from fwl.formula.spec import Spec
from fwl.formula.variable import column
from fwl.models.betas.categories import has_category_controls, refuse_later_categories
from fwl.models.betas.lags import apply_lag
from fwl.models.panel import build_panel_sample, parse_partialling
from fwl.models.window_rule import Length, parse_window
from fwl.projection.grouped.coefficients import Coefficients, coefficients_of
from fwl.projection.grouped.design import GroupedDesign, build_grouped_design
from fwl.projection.grouped.partialling import Partialling
from fwl.projection.grouped.window_bounds import WindowRule
from fwl.projection.grouped.window_fits import WindowFits
from fwl.projection.grouped.windows import Windows
from fwl.sample.row_filter import Where
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules
from fwl.threads import map_threads, useful_threads

_STATISTICS = ("nobs", "r2", "resid_sd")


@dataclass(frozen=True, kw_only=True)
class BetasModel:
    """What the public arguments ask for, before any data is read."""

    spec: Spec
    partialling: Partialling
    rule: WindowRule | None
    rules: SampleRules
    prefix: str


@dataclass(frozen=True, kw_only=True)
class BetasRecord:
    """The results, by input row or by group."""

    sample: Sample
    columns: dict[str, np.ndarray]
    labels: dict[str, Raw] | None  # for each column of `by`, the groups' labels; None if the results are by row


def parse_betas(
    formula: str,
    data: Any,
    *,
    by: str | Sequence[str] | None,
    time: str | None,
    window: Length | None,
    halflife: Length | None,
    lag: int,
    min_size: int | None,
    where: Where,
    time_step: float | str | None,
    weights: str | None,
    controls: str | Iterable[str] | None,
    prefix: str,
) -> BetasModel:
    """Check the public arguments."""
    spec = parse_model(formula, as_literal(controls, data))
    if spec.instruments:
        raise FwlError("betas takes no instruments. Use regress on each group.")
    if len(spec.effects) > 1 or any(effect.slopes for effect in spec.effects):
        raise FwlError(
            "betas absorbs at most one effect, without slopes. Put the others among the controls, as C(name)."
        )
    if not isinstance(prefix, str):
        raise FwlError(f"prefix must be text, not {described(prefix)}.")
    rolling = window is not None or halflife is not None
    if lag and not rolling:
        raise FwlError("lag= has no effect without window= or halflife=. For all earlier rows, say window='expanding'.")
    grouping = parse_partialling(
        data,
        controls=None,
        absorb=None,
        weights=weights,
        by=by,
        min_size=min_size,
        where=where,
        unit=None if time is None else by,
        time=time,
        time_step=time_step,
    )
    partialling = replace(
        grouping, terms=spec.controls + spec.focal, focal=spec.focal, intercept=spec.intercept, effects=spec.effects
    )
    rule = None
    if rolling:
        rule = parse_window(partialling, window=window, halflife=halflife, time=time, lag=lag, min_size=min_size)
    times = () if time is None else (column(column_name(time, "time")),)
    rules = partialling.rules(SampleRules(numbers=(spec.outcome,), times=times))
    return BetasModel(spec=spec, partialling=partialling, rule=rule, rules=rules, prefix=prefix)


def fit_betas(model: BetasModel, data: Any, threads: int | None) -> BetasRecord:
    """Fix the sample, and regress in each window or group."""
    sample = build_panel_sample(data, model.rules, threads)
    grouped = build_grouped_design(sample, model.partialling, outcome=model.spec.outcome, rolling=True)
    report = _Report.of(model, grouped)
    record = _by_group(sample, grouped, report) if model.rule is None else _by_row(sample, grouped, model.rule, report)
    _warn_of_losses(model, report, list(record.columns.values()))
    return record


@dataclass(frozen=True, kw_only=True)
class _Report:
    """Which results are reported, and under what names."""

    terms: list[str]
    places: list[int]  # of those among the controls, which the constant follows
    names: list[str]  # of the columns

    @classmethod
    def of(cls, model: BetasModel, grouped: GroupedDesign) -> _Report:
        spec, columns = model.spec, (*grouped.controls, CONSTANT)
        places = [c for c, one in enumerate(grouped.controls) if one.term in spec.focal]
        if spec.intercept and not spec.effects and not has_category_controls(grouped):
            places.insert(0, len(grouped.controls))
        if not places:
            raise FwlError(f"'{spec.formula}' has no term to report. Name one after the ~.")
        terms = [columns[c].name for c in places]
        names = [*terms, *(f"{term}_se" for term in terms), *_STATISTICS]
        if model.rule is not None and model.rule.halflife is not None:
            names.append("effective_nobs")
        names = [model.prefix + name for name in names]
        keys = [variable.name for variable in grouped.model.by if model.rule is None]
        if repeated := [name for name, count in Counter(names + keys).items() if count > 1]:
            raise FwlError(f"The result would have two columns called '{repeated[0]}'. Rename that one in the data.")
        return cls(terms=terms, places=places, names=names)

    def position(self, statistic: str) -> int:
        """Where a statistic comes among the columns."""
        return 2 * len(self.terms) + _STATISTICS.index(statistic)

    def values(self, found: Coefficients, rows: np.ndarray) -> list[np.ndarray]:
        """The columns, in the order of their names, up to those that only decay has."""
        estimates, errors = [found.estimates[c] for c in self.places], [found.errors[c] for c in self.places]
        return [*estimates, *errors, rows, found.r2, found.resid_sd]


def _by_row(sample: Sample, grouped: GroupedDesign, rule: WindowRule, report: _Report) -> BetasRecord:
    # Windows serve only the usable rows, so if there are others, the lag is applied afterwards.
    later_lag = rule.lag if sample.dropped_rows else 0
    windows, partition = Windows(sample, grouped, replace(rule, lag=rule.lag - later_lag)), sample.partition()
    intercepts = int(grouped.model.constant)

    def results(fits: WindowFits) -> list[np.ndarray]:
        rows = fits.bounds.sizes.astype(np.float64)
        values = report.values(coefficients_of(fits.stack, rows=rows, intercepts=intercepts, decay=fits.decay), rows)
        return values if rule.halflife is None else [*values, fits.effective_rows]

    out = np.empty((len(report.names), partition.values.table.size))
    # Fresh memory is slow to touch, so the threads share that.
    map_threads(lambda values: values.fill(np.nan), list(out), useful_threads(sample.threads, out.size))
    windows.roll(partition, grouped.outcome, results, list(out), with_errors=True)
    refuse_later_categories(windows, is_fitted=~np.isnan(out[report.position("resid_sd")]))
    if later_lag:
        apply_lag(windows, out, later_lag)
    return BetasRecord(sample=sample, columns=dict(zip(report.names, out, strict=True)), labels=None)


def _by_group(sample: Sample, grouped: GroupedDesign, report: _Report) -> BetasRecord:
    from fwl.projection.grouped.group_stack import stack_of_groups

    model, rows = grouped.model, grouped.sizes.astype(np.float64)
    stack, groups = stack_of_groups(grouped, sample)
    intercepts = grouped.cell_counts[groups] if model.effects else int(model.constant)
    with np.errstate(all="ignore"):
        found = coefficients_of(stack, rows=rows[groups], intercepts=intercepts, decay=None)
    for values in found:
        values[..., rows[groups] < model.min_size] = np.nan

    labels = grouped.levels[model.by].labels if model.by else ()
    in_order = label_order(labels) if model.by else np.zeros(1, np.intp)
    places = np.argsort(groups)[in_order]
    columns = [values[places] for values in report.values(found, grouped.sizes[groups])]
    return BetasRecord(
        sample=sample,
        columns=dict(zip(report.names, columns, strict=True)),
        labels={variable.name: take(raw, in_order) for variable, raw in zip(model.by, labels, strict=True)},
    )


def _warn_of_losses(model: BetasModel, report: _Report, columns: list[np.ndarray]) -> None:
    """Say why a term has no coefficient anywhere."""
    never = [term for term, values in zip(report.terms, columns, strict=False) if np.isnan(np.fmax.reduce(values))]
    if not never:
        return
    place, min_size = ("group", model.partialling.min_size) if model.rule is None else ("window", model.rule.min_size)
    most_rows = np.fmax.reduce(columns[report.position("nobs")])
    if not most_rows >= min_size:
        warn(f"The result is NaN throughout: no {place} has {min_size:,} usable rows. See min_size=.")
    else:
        warn(
            f"Not identified in any {place}, so NaN throughout: {listing(never)}. A term must vary there, net of the "
            "others, and there must be more rows than parameters."
        )
