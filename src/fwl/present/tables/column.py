"""What a result tells a table about itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

from fwl.estimation.solve import Estimate
from fwl.formula.parse import parse_model
from fwl.formula.spec import Spec, key_name
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.table import CoefficientTable
from fwl.models.regress import Regression
from fwl.present.term_names import parts_of

# A number, or one for each of some names. A function is called only if its row is shown.
Statistic = float | Mapping[str, float] | Callable[[], float | Mapping[str, float]]


@dataclass(frozen=True, kw_only=True)
class TableColumn:
    """One result's column of a table."""

    coefficients: CoefficientTable
    method: str
    covariance: str  # how the standard errors were found
    outcome: str = ""
    controls: Sequence[str] = ()
    effects: Sequence[str] = ()  # as `effect_names` gives them
    instruments: Sequence[str] = ()
    weights: str = ""
    offset: str = ""
    statistics: Mapping[str, Statistic] = field(default_factory=dict)  # by the names that `stats=` takes
    owners: Mapping[str, str] = field(default_factory=dict)  # the term of the formula that gave each coefficient
    variables: Sequence[str] = ()  # the formula's variables, whose names are not taken apart
    adjusted: Mapping[str, float] = field(default_factory=dict)  # by term, p-values adjusted for multiple testing


class TableContents(NamedTuple):
    """Some results' columns under their headings, with the rows and notes that they have together."""

    headings: list[str]
    columns: list[TableColumn]
    rows: dict[str, list[Any]]
    notes: list[str]


def regression_column(regression: Regression) -> TableColumn:
    """The column of a least squares or two-stage fit."""
    estimate, spec = regression.estimate, regression.spec
    statistics: dict[str, Statistic] = {
        "nobs": estimate.nobs,
        "df_resid": estimate.df_resid,
        "r2": regression.r2,
        "r2_adjusted": regression.r2_adjusted,
        "r2_within": regression.r2_within,
        "rmse": (estimate.rss / estimate.nobs) ** 0.5,
        "rss": estimate.rss,
        "mean": lambda: outcome_mean(estimate),
        "clusters": lambda: _cluster_counts(regression),
    }
    if spec.instruments:
        strength = regression.stages.strength
        for name, key in (("first_stage_f", "robust_f"), ("effective_f", "effective_f")):
            statistics[name] = {row["term"]: row[key] for row in strength}
        if len(strength) > 1:
            statistics["conditional_f"] = {row["term"]: row["conditional_f"] for row in strength}
    weight = regression.design.sample.rules.weight
    return TableColumn(
        coefficients=regression.table,
        method="2SLS" if spec.instruments else "OLS",
        covariance=regression.covariance.label,
        weights=weight.name if weight else "",
        statistics=statistics,
        owners={column.name: column.term.name for column in regression.design.columns if column.term},
        **_parts_of_model(spec),
    )


def general_column(
    coefficients: CoefficientTable,
    about: Mapping[str, Any],
    *,
    method: str,
    spec: Spec | None = None,
    weights: str | None = None,
) -> TableColumn:
    """The column of any result, from its `to_dict()`, each of whose numbers is a statistic.

    Without `spec`, the model is read from the formula, which does not tell of `controls=`.
    """
    statistics = {name: float(value) for name, value in about.items() if _is_number(value) and name != "level"}
    if "periods" in statistics and "r2" in statistics:
        statistics["mean_r2"] = statistics.pop("r2")
    if spec is None and "formula" in about:
        spec = parse_model(about["formula"])
    if spec is not None:
        # An effect whose levels are reported, as a factor model's industries are, is not absorbed.
        reported = {term.partition("::")[0] for term in coefficients.terms if "::" in term and len(parts_of(term)) == 1}
        spec = replace(spec, effects=tuple(effect for effect in spec.effects if effect.name not in reported))
    return TableColumn(
        coefficients=coefficients,
        method=method,
        covariance=about.get("vcov", ""),
        weights=weights or "",
        statistics=statistics,
        **({} if spec is None else _parts_of_model(spec)),
    )


def effect_names(spec: Spec) -> list[str]:
    """A model's absorbed intercepts and slopes, one by one."""
    names = []
    for effect in spec.effects:
        name = key_name(effect.key)
        if effect.intercepts:
            names.append(name)
        names += [f"{name}[{slope.name}]" for slope in effect.slopes]
    return names


def outcome_mean(estimate: Estimate) -> float:
    """The weighted mean of the outcome in the rows used."""
    design, column = estimate.design, estimate.outcome_column
    centre = design.swept.reader.centres[column]
    if design.swept.totals is not None:
        return float(centre + design.swept.totals[column] / design.total_weight)
    if design.constant:
        return float(centre + design.factor.r[0, column] / design.factor.r[0, 0])
    with design.sample.checked():
        return float(centre + design.weighted_sums[column] / design.weighted_sums[-1])


def _parts_of_model(spec: Spec) -> dict[str, Any]:
    return {
        "outcome": spec.outcome.name,
        "controls": [term.name for term in spec.controls],
        "effects": effect_names(spec),
        "instruments": [term.name for term in spec.instruments],
        "variables": [variable.name for term in spec.terms for variable in term.variables],
    }


def _cluster_counts(regression: Regression) -> dict[str, float]:
    estimator, sample = regression.estimator.without_leverage, regression.design.sample
    if not isinstance(estimator, Clustered):
        return {}
    return {
        key_name(key): levels.size for key, levels in zip(estimator.keys, sample.levels(estimator.keys), strict=True)
    }


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
