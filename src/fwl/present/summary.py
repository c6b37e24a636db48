"""A fit's summary, as text and as notebook HTML."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from fwl.errors import listing
from fwl.estimation.absorbed import count_sets
from fwl.estimation.separation.terms import NOT_FINITE
from fwl.inference.covariance.estimator import Covariance
from fwl.inference.table import CoefficientTable
from fwl.models.regress import Regression
from fwl.present.formats import Columns, format_value, records_of, render
from fwl.sample.partition import given_weight
from fwl.sample.sample import Sample
from fwl.sample.scan import MISSING

_MOST_DROPPED_LINES = 3


class Summary(str):
    """Text that shows as itself at a prompt, and as a table in a notebook."""

    html: str

    @classmethod
    def of(cls, columns: Columns, title: str, notes: Iterable[str]) -> Summary:
        """A titled table with notes beneath it."""
        notes = list(notes)
        summary = cls(render(columns, title=title, notes=notes))
        summary.html = render(columns, "html", title=title, notes=notes)
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def statistic_name(df: Iterable[float]) -> str:
    """The heading of statistics with these degrees of freedom: z if all that have any are normal, and otherwise t."""
    return "z" if {count for count in df if not math.isnan(count)} == {math.inf} else "t"


def headings(df: Iterable[float], level: float) -> dict[str, str]:
    """The heading for reading of each column that `tidy()` may have."""
    return {
        "term": "term",
        "estimate": "estimate",
        "std_error": "std error",
        "statistic": statistic_name(df),
        "p_value": "p",
        "p_adjusted": "adjusted p",
        "conf_low": f"{50 * (1 - level):g}%",
        "conf_high": f"{50 * (1 + level):g}%",
    }


def headed(table: CoefficientTable, level: float) -> dict[str, list[Any]]:
    """The columns of `tidy()` under headings for reading."""
    columns = table.columns(level)
    heading_of = headings(table.df, level)
    return {heading_of[name]: list(values) for name, values in columns.items()}


def count_cells(counts: Iterable[float]) -> list[str | None]:
    """A column of effective clusters or degrees of freedom, which need not be whole."""
    return [None if math.isnan(count) else f"{count:,.1f}" for count in counts]


def errors_line(covariance: Covariance) -> str:
    """The summary's line on the standard errors, and on the distribution of the tests."""
    if covariance.term_df is None:
        distribution = "normal" if math.isinf(covariance.df) else f"t({covariance.df:,})"
    elif covariance.effective_clusters is None:
        distribution = covariance.term_df_are
    else:
        distribution = "t on each term's effective clusters less one"
    return f"Standard errors: {covariance.label}; {distribution}"


def coefficient_records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """A table's rows as plain Python data."""
    return records_of({name: np.asarray(values).tolist() for name, values in columns.items()})


def dropped_rows_line(dropped: dict[str, int], details: dict[str, str] | None = None) -> list[str]:
    """The summary's line on the rows that were left out, if any were. `details` has more to say on some reasons."""
    counts = (f"{count:,} {reason}{(details or {}).get(reason, '')}" for reason, count in dropped.items())
    return [f"Rows dropped: {', '.join(counts)}"] if dropped else []


def sample_losses_line(sample: Sample) -> list[str]:
    """`dropped_rows_line` for a sample, which knows the variables whose values are missing."""
    where = {MISSING: f" (in {listing(variable.name for variable in sample.missing)})"}
    return dropped_rows_line(sample.dropped_rows, where)


def summarise(regression: Regression, level: float = 0.95) -> Summary:
    """The table, the covariance, the fit's statistics, and what was dropped and why."""
    method = "Two-stage least squares" if regression.spec.instruments else "Least squares"
    return Summary.of(summary_columns(regression, level), f"{method}: {regression.spec.formula}", describe(regression))


def summary_columns(regression: Regression, level: float) -> dict[str, list[Any]]:
    """The summary's table, with each term's clusters or degrees of freedom where it has its own."""
    columns = headed(regression.table, level)
    covariance = regression.covariance
    if covariance.term_df is not None:
        clustered = covariance.effective_clusters is not None
        counts = regression.by_term(covariance.effective_clusters) if clustered else regression.table.df
        columns["clusters" if clustered else "df"] = count_cells(counts)
    return columns


def describe(regression: Regression, shares: dict[str, float] | None = None) -> list[str]:
    """The lines beneath the table. `shares` take the place of R²."""
    design, estimate, covariance = regression.design, regression.estimate, regression.covariance
    spec, sample, effects = regression.spec, design.sample, design.swept.effects
    if shares is None:
        shares = {"R²": regression.r2, "within R²": regression.r2_within}
    lines = [
        errors_line(covariance),
        f"Observations: {estimate.nobs:,}; residual degrees of freedom: {estimate.df_resid:,}"
        + "".join(f"; {name}: {format_value(share)}" for name, share in shares.items() if not math.isnan(share)),
    ]
    if effects:
        sizes = [levels.size for levels in sample.levels([effect.key for effect in spec.effects])]
        listed = ", ".join(f"{effect.name} ({size:,} levels)" for effect, size in zip(spec.effects, sizes, strict=True))
        bound = "" if effects.rank.exact else "at most "
        caution = "" if effects.rank.exact else " (a conservative count: standard errors err on the large side)"
        lines.append(f"Absorbed: {listed}; rank {bound}{effects.rank.value:,}{caution}")
    if (sets := count_sets(design)) and sets.count > 1:
        lines.append(f"Connected sets of {sets.names}: {sets.count:,}; their effects compare only within a set")
    for label, terms in (("Controls", spec.controls), ("Instruments", spec.instruments)):
        if terms:
            lines.append(f"{label}: {listing(term.name for term in terms)}")
    for row in regression.stages.strength if spec.instruments else ():
        lines.append(_first_stage(row, several=len(regression.roles.endogenous) > 1, iid=covariance.label == "iid"))
    if sample.rules.lag_index:
        lines.append(f"Lags: {sample.rules.lag_index}")
    if sample.rules.beforehand.where:
        lines.append(f"Where: {sample.rules.beforehand.where.name}")
    if weight := given_weight(sample.rules.weight):
        lines.append(f"Weights: {weight.name} ({'frequency' if sample.rules.frequency else 'analytic'})")
    lines += sample_losses_line(sample)
    lines += dropped_terms_lines(regression.model.dropped, regression.terms, instruments=bool(spec.instruments))
    return [*lines, *covariance.notes]


def dropped_terms_lines(dropped: dict[str, str], reported: Collection[str], *, instruments: bool = False) -> list[str]:
    """The summary's lines on the columns that were left out: a line each for a few, and one line for many."""
    terms = {name: reason for name, reason in dropped.items() if name in reported}
    others = {name: reason for name, reason in dropped.items() if name not in terms}
    lines = []
    for kind, reasons in (("terms", terms), ("controls and instruments" if instruments else "controls", others)):
        if len(reasons) <= _MOST_DROPPED_LINES:
            lines += [f"Dropped '{name}': {reason}" for name, reason in reasons.items()]
            continue
        first, *more = set(reasons.values())
        causes = {
            NOT_FINITE if one.startswith(NOT_FINITE) else "collinear with other columns" for one in (first, *more)
        }
        reason = " or ".join(sorted(causes)) if more else first
        lines.append(f"Dropped {len(reasons):,} {kind}, {reason}: {listing(reasons, 3)}; see dropped_terms")
    return lines


def _first_stage(row: dict[str, Any], several: bool, iid: bool) -> str:
    figures = {"F": row["f"]} | ({} if iid else {"effective F": row["effective_f"]})
    figures |= {"conditional F": row["conditional_f"]} if several else {}
    shown = ", ".join(f"{name} = {value:,.1f}" for name, value in figures.items())
    weak = "; the instruments are weak, so rely on the Anderson-Rubin test" if min(figures.values()) < 10 else ""
    return f"First stage for {row['term']}: {shown}{weak}"


def as_dict(regression: Regression, level: float = 0.95, figures: dict[str, Any] | None = None) -> dict[str, Any]:
    """The fit as plain Python data. `figures` take the place of the sum of squares and R²."""
    estimate, effects = regression.estimate, regression.design.swept.effects
    figures = figures or {"rss": estimate.rss, "r2": regression.r2, "r2_within": regression.r2_within}
    counts = regression.covariance.effective_clusters
    per_term = {"df": regression.table.df} | (
        {} if counts is None else {"effective_clusters": regression.by_term(counts)}
    )
    return {
        "formula": regression.spec.formula,
        "coefficients": coefficient_records(regression.table.columns(level)),
        "nobs": estimate.nobs,
        "df_resid": estimate.df_resid,
        "rank_is_exact": effects is None or effects.rank.exact,
        "connected_sets": sets.count if (sets := count_sets(regression.design)) else None,
        **figures,
        "vcov": regression.covariance.label,
        **{name: dict(zip(regression.terms, values.tolist(), strict=True)) for name, values in per_term.items()},
        "level": float(level),
        "dropped_terms": dict(regression.model.dropped),
        "dropped_rows": regression.design.sample.dropped_rows,
        "notes": list(regression.covariance.notes),
    } | ({"first_stage": regression.stages.strength} if regression.spec.instruments else {})
